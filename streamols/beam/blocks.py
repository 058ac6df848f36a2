"""Many rows at once, as columns that the kernel takes with no Python work for each row.

Whole columns are screened for anything doubtful. Only those rows go through `Formula.clean`, which
has the last word and gives the reason.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from streamols.beam.formula import NEEDS_TIME, STAMP, Formula, Row, key_text, label, number
from streamols.beam.outcomes import Rejected
from streamols.data.column import Distinct, as_numbers, distinct, library_of
from streamols.data.keys import read_keys
from streamols.data.names import locate
from streamols.data.roles import Roles
from streamols.data.schema import Schema
from streamols.data.screen import read_slabs
from streamols.data.table import Table
from streamols.data.values import latest_live_time
from streamols.errors import DataError
from streamols.kernels.pyobjects.fields import EventField, FieldReader
from streamols.state.state import State

ROWS_AT_ONCE = 2048

Values = np.ndarray | Distinct


def is_table(element: Any) -> bool:
    return hasattr(type(element), "columns") and library_of(element) in (
        "pandas",
        "polars",
        "pyarrow",
    )


@dataclass
class Block:
    """The good rows by column, their keys as `key_text`, and the bad rows."""

    formula: Formula
    length: int
    columns: dict[Hashable, Any] = field(default_factory=dict)
    keys: Any = None
    rejected: list[Rejected] = field(default_factory=list)

    def arguments(self) -> tuple[Any, Any, Any, Any]:
        """X, y, w and t."""
        formula, columns = self.formula, self.columns
        y = {name: columns[name] for name in formula.targets}
        X = {name: columns[name] for name in formula.features if name in columns}
        w, t = columns.get(formula.weight), columns.get(formula.time)
        return X or np.empty((self.length, 0)), y, w, t

    def added_to(self, state: State) -> State:
        """As `update_many`, but a column that is tiny in these rows alone is no error."""
        X, y, w, t = self.arguments()
        for schema, start, rows in read_slabs(state.schema, Roles.of(X, y, w, t), whole=True):
            state = state.with_rows(schema, rows, start)
        return state


def empty_state(formula: Formula) -> State:
    """It knows its targets, so it refuses to merge with a fit of something else."""
    return block_of_rows(formula, []).added_to(State.empty(Schema.start(formula.description)))


def block_of_rows(formula: Formula, rows: list[Row], keys: list[Any] | None = None) -> Block:
    """`keys` are given for (key, row) pairs; else they come from the formula's `by` columns."""
    fields = FieldReader(
        EventField(name, _number_or_infinity, formula.absent.get(name, math.nan))
        for name in formula.numbers
    )
    columns = dict(zip(formula.numbers, fields.read(rows).T, strict=True))
    for name in formula.categories:
        columns[name] = np.fromiter([row.get(name) for row in rows], object, len(rows))
    if formula.by:
        keys = list(map(formula.key_of, rows))
    found = None if keys is None else np.fromiter(keys, object, len(keys))
    return _screened(formula, len(rows), columns, found, lambda places: [rows[i] for i in places])


def _number_or_infinity(name: Hashable, value: Any) -> float:
    """What is no number becomes infinite, and so doubtful."""
    try:
        return number(value, name)
    except DataError:
        return math.inf


def block_of_table(formula: Formula, data: Any, key: Any = ()) -> Block:
    """An Arrow table or a frame. `key`, if given, is that of all its rows."""
    if formula.time == STAMP:
        raise ValueError(NEEDS_TIME.format("a block has only one timestamp"))
    data = pa.table(data) if isinstance(data, pa.RecordBatch) else data
    table = Table(data, "the block")
    names = table.names or []
    required = [name for name in formula.columns if name not in formula.absent]
    places = locate(required, names, False) | locate(list(formula.absent), names, True)

    def column(name: Hashable, exact: bool) -> Values:
        return table.column(places[name], exact=exact) if name in places else np.zeros(table.length)

    columns = {name: column(name, False) for name in formula.numbers}
    columns |= {name: column(name, True) for name in formula.categories}
    keys: Values | None = None
    if len(formula.by) == 1:
        keys = column(formula.by[0], True)
    elif formula.by:
        found = read_keys(table.select(formula.by))
        keys = Distinct(found.codes, found.values)
    elif key != ():
        keys = Distinct(np.zeros(table.length, np.int64), [key])
    return _screened(
        formula, table.length, columns, keys, lambda at: nw.from_native(data)[at].rows(named=True)
    )


def _screened(
    formula: Formula,
    length: int,
    given: dict[Hashable, Any],
    keys: Values | None,
    rows_at: Callable[[list[int]], Iterable[Row]],
) -> Block:
    block, doubtful = Block(formula, length), np.zeros(length, bool)
    for name in formula.numbers:
        values = block.columns[name] = _as_numbers(given[name], name)
        most = formula.description.safe_size
        least = 0.0 if name == formula.weight else -most
        if formula.live and name == formula.time:
            most = latest_live_time()
        if length and (
            float(np.fmin.reduce(values)) < least or float(np.fmax.reduce(values)) > most
        ):
            doubtful |= (values < np.float64(least)) | (values > np.float64(most))
    for name in formula.categories:
        block.columns[name], faults = _as_text(given[name], partial(label, column=name))
        doubtful[list(faults)] = True
    key_faults: dict[int, DataError] = {}
    if keys is not None:
        block.keys, key_faults = _as_text(keys, key_text)
        doubtful[list(key_faults)] = True
    if not (places := np.flatnonzero(doubtful).tolist()):
        return block
    good = np.ones(length, bool)
    for at, row in zip(places, rows_at(places), strict=True):
        fault = key_faults.get(at)
        try:
            formula.clean(row)
        except DataError as error:
            fault = error
        if fault:
            good[at] = False
            key = None
            if keys is not None and not formula.by:
                key = keys.values[keys.codes[at]] if isinstance(keys, Distinct) else keys[at]
            block.rejected.append(Rejected(row, str(fault), key))

    def kept(values: Any) -> Any:
        return values[good] if isinstance(values, np.ndarray) else values.filter(good)

    block.length -= len(block.rejected)
    block.columns = {name: kept(values) for name, values in block.columns.items()}
    block.keys = None if keys is None else kept(block.keys)
    return block


def _distinct(values: Values) -> Distinct:
    if isinstance(values, Distinct):
        return values
    return distinct(values)


def _as_numbers(values: Values, name: Hashable) -> np.ndarray:
    if isinstance(values, np.ndarray) and (numbers := as_numbers(values)) is not None:
        return numbers
    codes, found, _ = _distinct(values)
    return np.array([*(_number_or_infinity(name, value) for value in found), math.nan])[codes]


def _as_text(
    values: Values, convert: Callable[[Any], str | None]
) -> tuple[pa.Array, dict[int, DataError]]:
    """Each distinct value converted once, and the error of each row whose value could not be."""
    codes, found, _ = _distinct(values)
    texts: list[str | None] = [None] * (len(found) + 1)
    errors = {}
    for code, value in enumerate(found):
        try:
            texts[code] = convert(value)
        except DataError as error:
            errors[code] = error
    bad_rows = np.flatnonzero(np.isin(codes, list(errors))).tolist() if errors else []
    column = pa.array(texts, pa.large_string()).take(np.where(codes < 0, len(found), codes))
    return column, {row: errors[codes[row]] for row in bad_rows}
