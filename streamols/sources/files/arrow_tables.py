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

from streamols.data.names import is_unnamed_index
from streamols.sources.formats import ColumnarFormat
from streamols.sources.selection import ColumnContent


class ColumnarTable(Protocol):
    """An open file of typed columns.

    Attributes:
        header: The names of its columns.
        index_names: Those that hold the index of a pandas frame.
        boundaries: The rows at which reading can start at no cost, and lastly the number of rows.
            It is empty if the file can only be read from its start.
    """

    header: list[str]
    index_names: list[str]
    boundaries: list[int]

    def frames(
        self, places: Mapping[str, int], contents: Mapping[str, ColumnContent], rows: slice
    ) -> Iterator[pl.DataFrame]:
        """Some columns, about `rows.step` rows at a time. `rows.stop` is a boundary, or None.

        The `contents` matter only where a column could be given as either numbers or levels.
        """

    def share_before(self, row: int) -> float:
        """Roughly how much of the file has been read, now that this row has been reached."""


class _Parquet:
    def __init__(self, file: io.BufferedReader) -> None:
        # Buffering ahead would hold every row group that is asked for in memory at once.
        # In nanoseconds, an INT96 time after the year 2262 would wrap around.
        self._file = pq.ParquetFile(file, pre_buffer=False, coerce_int96_timestamp_unit="us")
        metadata = self._file.metadata
        lengths = (metadata.row_group(at).num_rows for at in range(metadata.num_row_groups))
        self.header: list[str] = self._file.schema_arrow.names
        self.index_names = _index_names(self._file.schema_arrow)
        self.boundaries = [0, *accumulate(lengths)]

    def frames(
        self, places: Mapping[str, int], contents: Mapping[str, ColumnContent], rows: slice
    ) -> Iterator[pl.DataFrame]:
        start, stop, step = rows.indices(self.boundaries[-1])
        if start >= stop:
            return
        first = bisect.bisect_right(self.boundaries, start) - 1
        groups = range(first, bisect.bisect_left(self.boundaries, stop))
        names = [self.header[at] for at in places.values()]
        batches = (batch.select(names) for batch in self._file.iter_batches(step, groups, names))
        for table in regrouped(batches, start - self.boundaries[first], step):
            yield as_frame(table, places)

    def share_before(self, row: int) -> float:
        return row / self.boundaries[-1]


class _ArrowIpc:
    def __init__(self, file: io.BufferedReader, is_stream: bool) -> None:
        self._file = file
        self._is_stream = is_stream
        self._size = file.seek(0, io.SEEK_END)
        schema = self._reader().schema
        self.header: list[str] = schema.names
        self.index_names = _index_names(schema)
        self.boundaries: list[int] = []

    def _reader(
        self, options: pa.ipc.IpcReadOptions | None = None
    ) -> pa.RecordBatchStreamReader | pa.RecordBatchFileReader:
        self._file.seek(0)
        if self._is_stream:
            return pa.ipc.open_stream(self._file, options=options)
        return pa.ipc.open_file(self._file, options=options)

    def frames(
        self, places: Mapping[str, int], contents: Mapping[str, ColumnContent], rows: slice
    ) -> Iterator[pl.DataFrame]:
        reader = self._reader(pa.ipc.IpcReadOptions(included_fields=sorted(places.values())))
        batches = reader
        if not self._is_stream:
            batches = map(reader.get_batch, range(reader.num_record_batches))
        names = [self.header[at] for at in places.values()]
        for table in regrouped((batch.select(names) for batch in batches), rows.start, rows.step):
            yield as_frame(table, places)

    def share_before(self, row: int) -> float:
        return self._file.tell() / self._size


def open_table(file: io.BufferedReader, form: ColumnarFormat) -> ColumnarTable:
    if form is ColumnarFormat.PARQUET:
        return _Parquet(file)
    return _ArrowIpc(file, is_stream=form is ColumnarFormat.ARROW_STREAM)


def _index_names(schema: pa.Schema) -> list[str]:
    # A plain range of row numbers is described by a dict, and has no column.
    declared = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name in declared or is_unnamed_index(name)]


def regrouped(batches: Iterable[pa.RecordBatch], skip: int, step: int) -> Iterator[pa.Table]:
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
    """A table under the names by which its columns were asked for."""
    columns = zip(places, table.columns, strict=True)
    return pl.DataFrame([_as_series(name, column) for name, column in columns])


def _as_series(name: str, column: pa.ChunkedArray) -> pl.Series:
    if pa.types.is_dictionary(column.type) and _holds_bytes(column.type.value_type):
        column = column.cast(column.type.value_type)
    if column.type == pa.uuid():
        digits = pl.Series(name, column.cast(pa.binary(16))).bin.encode("hex")
        return digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    if pa.types.is_fixed_size_binary(column.type):
        return ("0x" + pl.Series(column).bin.encode("hex")).alias(name)
    if _holds_bytes(column.type):  # Older writers did not mark their strings as text.
        try:
            return pl.Series(name, column.cast(pa.large_string()))
        except pa.ArrowInvalid:
            raise ValueError(f"column {name!r} holds bytes that are not UTF-8 text") from None
    series = pl.Series(name, _for_polars(column))
    if series.dtype in (pl.Categorical, pl.Enum) and column.type.ordered:
        levels = pl.concat([pl.Series(chunk.dictionary) for chunk in column.chunks])
        return series.cast(pl.String).cast(pl.Enum(levels.drop_nulls().unique(maintain_order=True)))
    return series


def _holds_bytes(stored: pa.DataType) -> bool:
    return stored in (pa.binary(), pa.large_binary(), pa.binary_view())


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
    except pa.ArrowNotImplementedError as error:
        raise ValueError(f"it is written in a way that pyarrow cannot read: {error}") from None
    except (pa.ArrowInvalid, OSError, pl.exceptions.PolarsError) as error:
        # pyarrow reports damage as a bare OSError. One from the disk or the network says more.
        if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
            raise
        cause = str(error).partition("\n")[0]
        raise ValueError(f"it is cut short or damaged: {cause}") from None
