"""The arguments that go with the rows of a source: `y`, `w`, `t` and `keys`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence, Sized
from typing import Any

from streamols.data.roles import ColumnNames
from streamols.errors import DataError
from streamols.sources.objects.frames import is_column, sliced


class Companions:
    """Each argument is the name of a column of the source, one number, or a value for every row.

    Args:
        header: The source's columns, unless it is files. A list of words is taken for the names of
            columns if it could be that.

    Attributes:
        names: The columns of each argument that names any.

    Example:
        >>> Companions(["fare"], y="fare", w=[1, 2, 3], t=None).of_rows(1, 2)
        {'y': 'fare', 'w': [2, 3], 't': None}
    """

    def __init__(self, header: Sequence[Hashable] | None, **given: object) -> None:
        self._given = given
        self.names: dict[str, tuple[Hashable, ...]] = {}
        for what, value in given.items():
            if isinstance(value, str):
                self.names[what] = (value,)
            elif isinstance(value, ColumnNames):
                self.names[what] = value
            elif isinstance(value, list | tuple) and _could_be_names(value, header):
                self.names[what] = tuple(value)
        self._lengths = {
            what: _length(value)
            for what, value in given.items()
            if what not in self.names and (is_column(value) or isinstance(value, Mapping))
        }

    def columns_for(self, what: str, own: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        """The columns to read for an argument: those that it names, or `own` if it is left out."""
        return own if self._given.get(what) is None else self.names.get(what, ())

    def column_for(self, what: str, own: Hashable = None) -> Hashable:
        return next(iter(self.columns_for(what, (own,))), None)

    def of_rows(self, start: int, length: int) -> dict[str, Any]:
        """The arguments for one table of the source."""
        rows = slice(start, start + length)
        return self._given | {what: sliced(self._given[what], rows) for what in self._lengths}

    def check_length(self, n_rows: int) -> None:
        """Call it at the end of the source, in case some values were left over."""
        for what, length in self._lengths.items():
            if length != n_rows:
                raise DataError(f"{what} has the wrong shape: {length} rows, where X has {n_rows}")


def _could_be_names(values: Sequence[object], header: Sequence[Hashable] | None) -> bool:
    if not values or not all(isinstance(value, str) for value in values):
        return False
    return header is None or set(values) <= set(header)


def _length(values: Sized) -> int:
    if isinstance(values, Mapping):
        return max(map(len, values.values()), default=0)
    return len(values)
