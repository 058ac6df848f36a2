"""Tables that are in memory already: frames, structured arrays and mappings of columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sized
from typing import Any, TypeGuard

import numpy as np

from streamols.data.column import library_of
from streamols.data.description import Description
from streamols.data.table import Table, TableLike
from streamols.sources.objects.object_source import ObjectSource, rows_at_once

# A slice copies nothing, so it need only be short enough for a progress bar to move.
_TABLES_IN_A_SLICE = 8


def is_named_table(data: object) -> bool:
    """Whether it is a table in memory whose columns have names. One row as a dict is not."""
    if isinstance(data, Mapping):
        return bool(data) and all(map(is_column, data.values()))
    if isinstance(data, np.ndarray):
        return data.ndim == 1 and bool(data.dtype.names)
    is_frame = hasattr(type(data), "columns") and hasattr(data, "__len__")
    return is_frame and library_of(data) in ("pandas", "polars", "pyarrow")


def is_column(value: object) -> TypeGuard[Sized]:
    if isinstance(value, str | bytes | Mapping):
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


class FrameSource(ObjectSource):
    """Its tables are views of the frame, so the columns that are not wanted cost nothing."""

    name = "a table in memory"
    can_be_read_again = True
    length: int

    def __init__(self, frame: TableLike) -> None:
        table = Table(frame, "the data")
        self._frame = frame
        self.header = table.names or []
        self.length = table.length

    def tables(self, wanted: Description) -> Iterator[TableLike]:
        step = _TABLES_IN_A_SLICE * rows_at_once(len(wanted.columns))
        if self.length <= step:
            yield self._frame
            return
        for start in range(0, self.length, step):
            yield sliced(self._frame, slice(start, start + step))


def sliced(data: Any, rows: slice) -> Any:
    """Some rows of a table or a column, by position."""
    if isinstance(data, Mapping):
        return {name: sliced(column, rows) for name, column in data.items()}
    return data.iloc[rows] if library_of(data) == "pandas" and hasattr(data, "iloc") else data[rows]
