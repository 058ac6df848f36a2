"""No kernel gets an array that it did not declare."""

from typing import Annotated, NamedTuple

import numpy as np
import pytest

from streamols.kernels.columns.rows import Rows, column_of, columns_of
from streamols.kernels.compiler import entry_point, kernel
from streamols.kernels.gate import Floats, GateError
from streamols.kernels.gram.clocks import decay_factors
from streamols.kernels.gram.records import merge_all
from streamols.kernels.ldl.many_solves import new_batch, solve_records
from streamols.kernels.pyobjects.fields import EventField, FieldReader, event_reader


class Loose(NamedTuple):
    values: np.ndarray


@pytest.mark.parametrize("define", [kernel, entry_point])
@pytest.mark.parametrize(
    "annotation", [None, np.ndarray, Floats, Annotated[np.ndarray, "n"], Loose, tuple[Floats, int]]
)
def test_an_undeclared_array_is_refused_when_the_kernel_is_defined(define, annotation):
    def total(values):
        return values.sum()

    if annotation is not None:
        total.__annotations__["values"] = annotation
    with pytest.raises(GateError, match="does not declare values"):
        define(total)


@pytest.mark.parametrize(
    "ages",
    [
        np.ones(4, np.float32),
        np.ones(4, np.int64),
        np.ones(4, ">f8"),
        np.ones(8)[::2],
        np.ones(4)[::-1],
        np.broadcast_to(1.0, 4),
        np.zeros(33, np.uint8)[1:].view(np.float64),
        np.ones((4, 1)),
        np.ones(3),
        np.ones(5),
        [1.0] * 4,
    ],
)
def test_a_wrong_dtype_layout_or_length_is_refused(ages):
    out = np.zeros(4)
    with pytest.raises(GateError, match=r"decay_factors needs .* but ages is"):
        decay_factors(out, ages, 1.0)
    assert not out.any()


def test_sizes_follow_from_the_other_arguments():
    record, records, factors = np.zeros(8), np.zeros((3, 8)), np.ones(3)
    assert merge_all(record, records, factors, 2, np.empty(18)) == -1
    with pytest.raises(GateError, match="but out is"):
        merge_all(record, records, factors, 3, np.empty(27))
    with pytest.raises(GateError, match="but space is"):
        merge_all(record, records, factors, 2, np.empty(17))


def test_arrays_inside_a_named_tuple_are_checked():
    batch = new_batch(np.arange(2), 2, True, 0.0, False, False)
    sums = np.zeros((1, 8))
    arguments = np.empty((1, 4)), sums, sums, np.zeros((0, 1), bool), np.arange(1)
    solve_records(*arguments, batch)
    with pytest.raises(GateError, match=r"LaneSolver needs .* but records is"):
        solve_records(*arguments, batch._replace(records=batch.records[:-1]))
    with pytest.raises(GateError, match=r"LaneSolver needs .* but order is"):
        solve_records(*arguments, batch._replace(order=np.arange(2, dtype=np.int32)))


@pytest.mark.parametrize("read", [Rows.usable, Rows.matrix])
def test_a_short_column_behind_an_address_table_is_refused(read):
    whole = column_of(np.ones(5))
    for rows in [
        Rows(5, [whole, column_of(np.ones(4))]),
        Rows(5, columns_of(np.ones((4, 2)))),
        Rows(5, [whole], weights=np.ones(4)),
    ]:
        with pytest.raises(GateError, match=r"table\.rows"):
            read(rows)


def test_an_entry_point_s_arrays_are_checked_when_they_are_bound():
    fields = FieldReader(EventField(name, lambda key, value: 0.0, 0.0) for name in "wtyx")
    matrix = np.zeros((1, 4))
    read = event_reader.bind(matrix=matrix, fields=fields.table, first_feature=3)
    assert read(matrix, fields.table, 3, False, 1e9, 0, {"x": 4.0}, 3.0, 1.0, 2.0)
    assert matrix.tolist() == [[1, 2, 3, 4]]
    for wrong in (np.zeros((1, 3)), np.zeros((1, 4), np.float32), np.zeros((2, 4), order="F")):
        with pytest.raises(GateError, match="but matrix is"):
            event_reader.bind(matrix=wrong, fields=fields.table, first_feature=3)
