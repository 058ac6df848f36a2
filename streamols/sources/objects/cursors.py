"""The result of a query, from a cursor of any database driver that follows the DB-API."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, Protocol

import numpy as np

from streamols.data.description import Description
from streamols.data.table import TableLike
from streamols.sources.objects.object_source import ObjectSource, rows_at_once


class Cursor(Protocol):
    @property
    def description(self) -> Sequence[Sequence[Any]] | None: ...

    def fetchmany(self, size: int, /) -> Sequence[Any]: ...


class CursorSource(ObjectSource):
    """The query has chosen the columns. Values stay as the driver gave them, and NULL is None."""

    name = "a cursor"
    can_be_read_again = False

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        # A cursor on the server's side may describe its columns only once it has fetched a row.
        self._rows = cursor.fetchmany(1)
        if cursor.description is None:
            raise ValueError("the cursor has no result; execute a SELECT on it first")
        self.header = [column[0] for column in cursor.description]

    def tables(self, wanted: Description) -> Iterator[TableLike]:
        names = self._columns_for(wanted)
        step = rows_at_once(len(self.header), of_python_values=True)
        rows = [*self._rows, *self._cursor.fetchmany(step)]
        self._rows = []
        while rows:
            places = names if isinstance(rows[0], Mapping) else map(self.header.index, names)
            yield {
                name: np.fromiter(map(itemgetter(place), rows), object, len(rows))
                for name, place in zip(names, places, strict=True)
            }
            rows = list(self._cursor.fetchmany(step))
