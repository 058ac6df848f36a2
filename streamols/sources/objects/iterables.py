"""Any iterable of tables, or of rows as dicts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from streamols.data.description import Description
from streamols.data.dict_rows import RawRow, table_of_dicts
from streamols.data.table import Table, TableLike
from streamols.errors import DataError
from streamols.sources.objects.object_source import ObjectSource, rows_at_once


class TablesSource(ObjectSource):
    """Each table is passed on as it comes. `first` is the first of `tables`."""

    name = "an iterable of tables"

    def __init__(self, tables: Iterable[TableLike], first: TableLike) -> None:
        self._tables = tables
        self.header = Table(first, "the first table").names or []
        self.can_be_read_again = not isinstance(tables, Iterator)

    def tables(self, wanted: Description) -> Iterator[TableLike]:
        return iter(self._tables)


class DictsSource(ObjectSource):
    """A key that a row lacks is a missing value. `first` is the first of `rows`."""

    name = "an iterable of dicts"

    def __init__(self, rows: Iterable[Mapping[Any, Any]], first: Mapping[Any, Any]) -> None:
        self._rows = rows
        self.header = list(first)
        self.can_be_read_again = not isinstance(rows, Iterator)

    def tables(self, wanted: Description) -> Iterator[TableLike]:
        rows = map(_copy_of, self._rows)
        step = rows_at_once(len(self.header), of_python_values=True)
        while some := list(islice(rows, step)):
            yield table_of_dicts(self._with_features(wanted, some), some)

    def _with_features(self, wanted: Description, rows: list[RawRow]) -> Description:
        if wanted.features is not None:
            return wanted.with_header(self.header)
        return replace(wanted, features=tuple(dict.fromkeys(chain(self.header, *rows))))


def _copy_of(row: object) -> RawRow:
    """A generator may yield one dict again and again, with new values in it."""
    if type(row) is not dict and not isinstance(row, Mapping):
        raise DataError(f"the rows began as dicts, but one is a {type(row).__name__}")
    return dict(row)
