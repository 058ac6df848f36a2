"""Parquet and Arrow IPC through pyarrow. It is slow to import, so only such a file imports this."""

from __future__ import annotations

import bisect
import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from typing import Protocol

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from streamols.sources.formats import ColumnarFormat


class ColumnarTable(Protocol):
    """An open file of typed columns.

    Attributes:
        header: The names of its columns.
        boundaries: The rows at which reading can start at no cost, and lastly the number of rows.
            It is empty if the file can only be read from its start.
    """

    header: list[str]
    boundaries: list[int]

    def tables(
        self, places: list[int], start: int, stop: int | None, step: int
    ) -> Iterator[pa.Table]:
        """Some columns from row `start` up to the boundary `stop`, about `step` rows at a time."""

    def share_before(self, row: int) -> float:
        """Roughly how much of the file has been read, now that this row has been reached."""


class _Parquet:
    def __init__(self, file: io.BufferedReader) -> None:
        # Buffering ahead would hold every row group that is asked for in memory at once.
        self._file = pq.ParquetFile(file, pre_buffer=False)
        metadata = self._file.metadata
        lengths = (metadata.row_group(at).num_rows for at in range(metadata.num_row_groups))
        self.header: list[str] = self._file.schema_arrow.names
        self.boundaries = [0, *accumulate(lengths)]

    def tables(
        self, places: list[int], start: int, stop: int | None, step: int
    ) -> Iterator[pa.Table]:
        if stop is None:
            stop = self.boundaries[-1]
        if start >= stop:
            return
        first = bisect.bisect_right(self.boundaries, start) - 1
        groups = range(first, bisect.bisect_left(self.boundaries, stop))
        names = [self.header[at] for at in places]
        batches = (batch.select(names) for batch in self._file.iter_batches(step, groups, names))
        yield from _regrouped(batches, start - self.boundaries[first], step)

    def share_before(self, row: int) -> float:
        return row / self.boundaries[-1]


class _ArrowIpc:
    def __init__(self, file: io.BufferedReader, is_stream: bool) -> None:
        self._file = file
        self._is_stream = is_stream
        self._size = file.seek(0, io.SEEK_END)
        self.header: list[str] = self._reader().schema.names
        self.boundaries: list[int] = []

    def _reader(
        self, options: pa.ipc.IpcReadOptions | None = None
    ) -> pa.RecordBatchStreamReader | pa.RecordBatchFileReader:
        self._file.seek(0)
        if self._is_stream:
            return pa.ipc.open_stream(self._file, options=options)
        return pa.ipc.open_file(self._file, options=options)

    def tables(
        self, places: list[int], start: int, stop: int | None, step: int
    ) -> Iterator[pa.Table]:
        reader = self._reader(pa.ipc.IpcReadOptions(included_fields=sorted(places)))
        batches = reader
        if not self._is_stream:
            batches = map(reader.get_batch, range(reader.num_record_batches))
        names = [self.header[at] for at in places]
        return _regrouped((batch.select(names) for batch in batches), start, step)

    def share_before(self, row: int) -> float:
        return self._file.tell() / self._size


def open_table(file: io.BufferedReader, form: ColumnarFormat) -> ColumnarTable:
    if form is ColumnarFormat.PARQUET:
        return _Parquet(file)
    return _ArrowIpc(file, is_stream=form is ColumnarFormat.ARROW_STREAM)


def _regrouped(batches: Iterable[pa.RecordBatch], skip: int, step: int) -> Iterator[pa.Table]:
    """The rows after the first `skip`, with long batches cut and short ones joined."""
    held = []
    n_held = 0
    for batch in batches:
        for first in range(skip, len(batch), step):
            held.append(batch.slice(first, step))
            n_held += len(held[-1])
            if 2 * n_held >= step:
                yield pa.Table.from_batches(held)
                held = []
                n_held = 0
        skip = max(skip - len(batch), 0)
    if held:
        yield pa.Table.from_batches(held)


def as_frame(table: pa.Table, places: Mapping[str, int]) -> pl.DataFrame:
    """A table that `tables` gave, under the names by which its columns were asked for."""
    columns = zip(places, table.columns, strict=True)
    return pl.DataFrame([pl.Series(name, _for_polars(column)) for name, column in columns])


def _for_polars(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Polars has no zones that are offsets in minutes, and no decimals of 256 bits."""
    if pa.types.is_timestamp(column.type) and (column.type.tz or "").startswith(("+", "-")):
        return column.cast(pa.timestamp(column.type.unit, "UTC"))
    if pa.types.is_decimal256(column.type):
        return column.cast(pa.float64())
    return column


@contextmanager
def naming_damage() -> Iterator[None]:
    """Around the reading of a table, so that a library's error says what it means for the file."""
    try:
        yield
    except (pa.ArrowInvalid, OSError, pl.exceptions.PolarsError) as error:
        # pyarrow reports damage as a bare OSError. One from the disk or the network says more.
        if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
            raise
        cause = str(error).partition("\n")[0]
        raise ValueError(f"it is cut short or damaged: {cause}") from None
