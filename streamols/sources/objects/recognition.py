"""Which source a Python object is. No library is imported to ask about its types."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from streamols.data.column import library_of
from streamols.data.table import TableLike
from streamols.sources.objects.cursors import Cursor, CursorSource
from streamols.sources.objects.frames import FrameSource, is_named_table
from streamols.sources.objects.iterables import DictsSource, TablesSource
from streamols.sources.objects.object_source import ObjectSource
from streamols.sources.objects.queries import (
    ArrowStreamSource,
    DatasetSource,
    ExportsArrow,
    LazyFrameSource,
    RelationSource,
)

# A file, a folder, a glob or a URL.
Location: TypeAlias = str | os.PathLike[str]
# Anything that gives rows. A LazyFrame, a dataset and a relation count among the tables.
DataLike: TypeAlias = (
    "TableLike | Location | Cursor | ExportsArrow "
    "| Iterable[Location] | Iterable[TableLike] | Iterable[Mapping[Any, Any]]"
)

_NUMBERS = (float, int)
_NEVER_STREAMED = frozenset([dict, np.ndarray, *_NUMBERS])
_NOTHING = object()


def is_streamed(data: object) -> bool:
    """Whether it is to be read a table at a time, and is not one table or one row in memory.

    Nothing is taken from it. Text counts as a location, though a caller may know it for a level.
    """
    if type(data) in _NEVER_STREAMED or isinstance(data, Mapping):
        return False
    if type(data) is list and data and type(data[0]) in _NUMBERS:
        return False
    if _is_location(data):
        return True
    if library_of(data) in ("pandas", "polars", "pyarrow") and hasattr(data, "__len__"):
        return False
    if _query_kind(data) is not None:
        return True
    if hasattr(data, "__array__") or hasattr(data, "toarray") or hasattr(data, "_asdict"):
        return False
    if isinstance(data, Collection):
        first = next(iter(data), None)
        if isinstance(first, str):
            return all(map(_is_location, data))
        return _is_location(first) or isinstance(first, Mapping) or is_named_table(first)
    return isinstance(data, Iterable)


def is_source_to_learn(X: object, y: object) -> bool:
    """As `is_streamed`, but a list of words beside the target's values is a column of levels."""
    if not is_streamed(X):
        return False
    has_values = y is not None and not _is_text(y)
    return isinstance(X, str) or not (has_values and _is_text(X))


def _is_text(data: object) -> bool:
    """Whether it is a word, or a list that starts with one."""
    if isinstance(data, Sequence) and data:
        return isinstance(data[0], str)
    return False


def source_of(data: Any) -> ObjectSource | list[str]:
    """The source that an object is, or else the names to give to `find_sources`.

    >>> source_of([{"x": 1, "y": 2}]).header, source_of("trips/")
    (['x', 'y'], ['trips/'])
    """
    if _is_location(data):
        return [os.fspath(data)]
    if isinstance(data, Mapping) or is_named_table(data):
        return FrameSource(data)
    if (kind := _query_kind(data)) is not None:
        return kind(data)
    if not isinstance(data, Iterable) or hasattr(data, "__array__") or hasattr(data, "read"):
        raise _not_a_source(f"a {type(data).__name__}")
    return _source_of_items(data)


def _source_of_items(items: Iterable[Any]) -> ObjectSource | list[str]:
    rest = iter(items)
    first: Any = next(rest, _NOTHING)
    if first is _NOTHING:
        return DictsSource([], {})
    if isinstance(items, Iterator) or not isinstance(items, Collection):
        items = chain([first], rest)  # A second `iter` might not start from the first again.
    if _is_location(first):
        return [os.fspath(location) for location in items]
    if is_named_table(first) or getattr(first, "ndim", 0) == 2:
        return TablesSource(items, first)
    if isinstance(first, Mapping):
        return DictsSource(items, first)
    raise _not_a_source(f"an iterable of {type(first).__name__}")


def _is_location(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _query_kind(data: object) -> Any:
    """The class of source for a query, a stream or a cursor, or None for anything else."""
    kind = type(data)
    library = library_of(data)
    if library == "polars" and hasattr(kind, "collect_batches"):
        return LazyFrameSource
    if library == "pyarrow" and hasattr(kind, "get_fragments"):
        return DatasetSource
    if kind.__name__ == "DuckDBPyRelation":
        return RelationSource
    if hasattr(kind, "__arrow_c_stream__"):
        return ArrowStreamSource
    if hasattr(data, "fetchmany") and hasattr(data, "description"):
        return CursorSource
    return None


def _not_a_source(what: str) -> TypeError:
    return TypeError(
        f"{what} is not a source of named columns; pass a frame, a mapping of columns, a path, a "
        "LazyFrame, an Arrow dataset or stream, a DuckDB relation, a cursor, or an iterable of "
        "tables or of dicts"
    )
