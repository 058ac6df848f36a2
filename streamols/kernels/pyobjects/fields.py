"""Reading Python's dicts, lists and numbers into rows of floats.

Only plain numbers within range are read here. Every other value goes to its field's `convert`, so
the rules for data stay with the layer above.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Annotated, Any, NamedTuple

import numpy as np

from streamols.kernels.compiler import entry_point, inlined
from streamols.kernels.gate import Floats, Ints, Requires
from streamols.kernels.limits import LARGEST_VALUE
from streamols.kernels.pyobjects.cpython import (
    address_of,
    as_float,
    call_for_float,
    dict_item,
    dict_type,
    length,
    list_item,
    list_type,
    tuple_item,
    tuple_type,
    type_of,
)
from streamols.kernels.simd.arrays import Array
from streamols.kernels.simd.memory import get, store

PLAIN_NUMBERS = (float, int, np.float64, bool, np.float32, np.int64, np.int32)

_KEY, _CONVERT, _ABSENT, _TYPES = range(4)
_WRONG_LENGTH = -1

FieldTable = Annotated[Ints, "field_count", str(_TYPES + len(PLAIN_NUMBERS))]


class EventField(NamedTuple):
    """How to read one value of an event.

    Args:
        key: The value's key in a dict.
        convert: Takes the key and a value that is not a plain number, and returns a float.
        absent: What stands for a key that a dict lacks.
        numeric: If False, plain numbers go to `convert` too.
    """

    key: Hashable
    convert: Callable[[Any, Any], float]
    absent: float
    numeric: bool = True


class FieldReader:
    """Reads dicts by their fields. `table` has the fields' addresses, valid while this lives."""

    def __init__(self, fields: Iterable[EventField]) -> None:
        self._fields = list(fields)
        plain_types = [*map(id, PLAIN_NUMBERS)]
        no_types = [0] * len(PLAIN_NUMBERS)
        rows = [
            [id(key), id(convert), id(absent), *(plain_types if numeric else no_types)]
            for key, convert, absent, numeric in self._fields
        ]
        self.table = np.array(rows, np.int64).reshape(-1, _TYPES + len(plain_types))

    def __reduce__(self) -> tuple[object, ...]:
        return FieldReader, (self._fields,)

    def read(self, rows: list[dict[Hashable, object]]) -> Array:
        """A matrix with a row for each dict and a column for each field."""
        matrix = np.empty((len(rows), len(self._fields)))
        _read_dicts.bind(matrix=matrix, fields=self.table)(matrix, self.table, rows)
        return matrix


@inlined
def read_field(field: Array, value: int) -> float:
    """The object at the address `value`, as a float."""
    kind = type_of(value)
    for at in range(_TYPES, len(field)):
        if field[at] == kind:
            number = as_float(value)
            if not abs(number) > LARGEST_VALUE:
                return number
    return call_for_float(field[_CONVERT], field[_KEY], value)


@inlined
def read_dict(out: Array, fields: Array, source: int) -> int:
    """Read the dict at the address `source`. Returns how many of its keys are not fields.

    No two fields may have one key, since it stops looking once it has found as many as there are.
    """
    unread = length(source)
    for at in range(len(fields)):
        field = fields[at]
        value = dict_item(source, field[_KEY]) if unread else 0
        if value:
            store(out, at, read_field(field, value))
            unread -= 1
        else:
            store(out, at, as_float(field[_ABSENT]))
    return unread


@inlined
def read_each_field(out: Array, fields: Array, source: int) -> None:
    """As `read_dict`, for fields that may read one key in several ways."""
    for at in range(len(fields)):
        field = fields[at]
        value = dict_item(source, field[_KEY])
        store(out, at, read_field(field, value) if value else as_float(field[_ABSENT]))


@inlined
def read_any(out: Array, fields: Array, source: int) -> int:
    """As `read_dict`, or by position from a list, a tuple or a lone value, which must fit."""
    kind = type_of(source)
    if kind == dict_type():
        return read_dict(out, fields, source)
    is_list = kind == list_type()
    is_tuple = kind == tuple_type()
    count = length(source) if is_list or is_tuple else 1
    if count != len(fields):
        return _WRONG_LENGTH
    for at in range(len(fields)):
        if is_list:
            value = list_item(source, at)
        elif is_tuple:
            value = tuple_item(source, at)
        else:
            value = source
        store(out, at, read_field(fields[at], value))
    return 0


@entry_point
def _read_dicts(
    matrix: Annotated[Floats, "row_count", "field_count"], fields: FieldTable, rows: object
) -> None:
    for row in range(len(matrix)):
        read_dict(matrix[row], fields, list_item(address_of(rows), row))


@entry_point
def event_reader(
    matrix: Annotated[Floats, "row_count", ">= field_count"],
    fields: FieldTable,
    first_feature: Annotated[int, Requires("2 <= first_feature <= field_count")],
    ignores_strays: bool,
    limit: float,
    row: int,
    x: object,
    y: object,
    w: object,
    t: object,
) -> bool:
    """Read the weight, the time, the targets and the features into `matrix[row]`.

    The fields are in that order. A stray is a key of `x` that is not among them. Returns
    False for a stray that is not ignored, a wrong shape, a negative weight, or a value that
    reaches `limit`.
    """
    out = matrix[row]
    store(out, 0, read_field(fields[0], address_of(w)))
    store(out, 1, read_field(fields[1], address_of(t)))
    if get(out, 0) < 0.0 or read_any(out[2:], fields[2:first_feature], address_of(y)) != 0:
        return False
    strays = read_any(out[first_feature:], fields[first_feature:], address_of(x))
    is_large = False
    for at in range(len(fields)):
        is_large |= abs(get(out, at)) >= limit
    if is_large or strays == _WRONG_LENGTH:
        return False
    return ignores_strays or strays == 0
