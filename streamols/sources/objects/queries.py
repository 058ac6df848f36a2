"""Sources that another engine reads for us, and that are told which columns to read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol

from streamols.data.description import Description
from streamols.data.table import TableLike
from streamols.sources.objects.object_source import ObjectSource, rows_at_once

if TYPE_CHECKING:
    import duckdb
    import polars as pl
    import pyarrow as pa
    import pyarrow.dataset


class ExportsArrow(Protocol):
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


class LazyFrameSource(ObjectSource):
    """A Polars query, run by its streaming engine."""

    name = "a LazyFrame"
    can_be_read_again = True

    def __init__(self, query: pl.LazyFrame) -> None:
        self._query = query
        self.header = query.collect_schema().names()

    def tables(self, wanted: Description) -> Iterator[TableLike]:
        import polars as pl

        # By position, since Polars takes a name such as "^a$" for a pattern.
        places = [self.header.index(name) for name in self._columns_for(wanted)]
        query = self._query.select(pl.nth(places))
        yield from query.collect_batches(chunk_size=rows_at_once(len(places)))


class DatasetSource(ObjectSource):
    name = "an Arrow dataset"
    can_be_read_again = True

    def __init__(self, dataset: pyarrow.dataset.Dataset) -> None:
        self._dataset = dataset
        self.header = dataset.schema.names

    def tables(self, wanted: Description) -> Iterator[TableLike]:
        names = self._columns_for(wanted)
        yield from self._dataset.to_batches(
            columns=names,
            batch_size=rows_at_once(len(names)),
            batch_readahead=1,
            fragment_readahead=1,
            use_threads=False,  # Its threads would read on however slowly the batches are taken.
        )


class ArrowStreamSource(ObjectSource):
    """A stream has chosen its columns already, so the others are only let go."""

    name = "an Arrow stream"
    can_be_read_again = False

    def __init__(self, stream: ExportsArrow) -> None:
        self._reader = _reader_of(stream)
        self.header = self._reader.schema.names

    def tables(self, wanted: Description) -> Iterator[TableLike]:
        names = self._columns_for(wanted)
        for batch in self._reader:
            yield batch.select(names)


class RelationSource(ObjectSource):
    name = "a DuckDB relation"
    can_be_read_again = True

    def __init__(self, relation: duckdb.DuckDBPyRelation) -> None:
        self._relation = relation
        self.header = relation.columns

    def tables(self, wanted: Description) -> Iterator[TableLike]:
        names = [str(name).replace('"', '""') for name in self._columns_for(wanted)]
        yield from _reader_of(self._relation.project(", ".join(f'"{name}"' for name in names)))


def _reader_of(stream: ExportsArrow) -> pa.RecordBatchReader:
    import pyarrow as pa

    if isinstance(stream, pa.RecordBatchReader):
        return stream
    return pa.RecordBatchReader.from_stream(stream)
