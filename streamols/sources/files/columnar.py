"""Parquet and Arrow IPC files, a slice of the needed columns at a time."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from streamols.sources.batch import SourceBatch
from streamols.sources.files.file import BLOCK, File
from streamols.sources.files.file_mark import FileMark, digest, first_lines, stamp_of
from streamols.sources.files.seen import StoredFile
from streamols.sources.formats import ARROW_STREAM, PARQUET
from streamols.sources.selection import WantedColumns
from streamols.sources.settings import Settings
from streamols.sources.source import Notify
from streamols.sources.text.cells import Cells

_CELLS_AT_ONCE = 1_400_000
_RECORD_BATCH = 3


class ColumnarFile(File):
    """Such a file cannot grow, so its mark covers every byte from the start, and counts rows."""

    def __init__(self, name: str, settings: Settings, notify: Notify, magic: bytes) -> None:
        super().__init__(name, settings, notify)
        self._magic = magic

    def stored(self) -> StoredFile:
        return StoredFile(self.name, None, can_grow=False)

    def _identified(self) -> FileMark:
        with self.stored().open() as stream:
            checksum = 0
            while data := stream.read(BLOCK):
                checksum = zlib.crc32(data, checksum)
        opening, first = digest(stream.head), first_lines(stream.head)
        return replace(
            self.mark, size=stream.position, checksum=checksum, opening=opening, first=first
        )

    def batches(self, columns: WantedColumns) -> Iterator[SourceBatch | None]:
        stamp = stamp_of(Path(self.path).stat())
        mark = self._identified() if self.tracked and not self.mark.size else self.mark
        cells = Cells(columns, self.settings, mark.spelling, typed=True)
        try:
            for frame, share in () if mark.done else self._frames(columns, mark.place):
                places = np.arange(mark.place + 1, mark.place + len(frame) + 1)
                batch = cells.convert(SourceBatch(frame, places, unit="row"))
                place, spelling = mark.place + len(frame), cells.spelling
                mark = replace(mark, place=place, spelling=spelling, has_rows=True, stamp=stamp)
                yield replace(batch, mark=mark, size=round(share * (self.size or 0)))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, struct.error) as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"it is cut short or damaged: {cause}") from None
        yield replace(SourceBatch.empty(), mark=replace(mark, done=True, stamp=stamp))

    def _frames(self, columns: WantedColumns, start: int) -> Iterator[tuple[pl.DataFrame, float]]:
        """The rows from `start` on, with the share of the file that each piece is."""
        for table, share in self._tables():
            header = table.collect_schema().names()
            needed = table.select(pl.nth(at).alias(n) for n, at in columns.locate(header).items())
            count = table.select(pl.len()).collect().item()
            step = max(_CELLS_AT_ONCE // len(columns.contents), 1024)
            for first in range(start, count, step):  # collect_batches would hold far more memory
                frame = needed.slice(first, step).collect()
                yield frame, share * len(frame) / count
            start = max(start - count, 0)

    def _tables(self) -> Iterator[tuple[pl.LazyFrame, float]]:
        if self._magic == ARROW_STREAM:
            for data in _arrow_batches(Path(self.path)):
                yield pl.read_ipc_stream(data).lazy(), len(data) / (self.size or 1)
        else:
            scan = pl.scan_parquet if self._magic == PARQUET else pl.scan_ipc
            yield scan(self.path, glob=False, hive_partitioning=False), 1.0


def _message_fields(metadata: bytes) -> tuple[int, int]:
    """The type and body length of an Arrow message: fields 1 and 3 of its flatbuffer."""
    (table,) = struct.unpack_from("<I", metadata)
    index = table - struct.unpack_from("<i", metadata, table)[0]
    (index_size,) = struct.unpack_from("<H", metadata, index)
    offsets = (*struct.unpack_from(f"<{index_size // 2 - 2}H", metadata, index + 4), 0, 0)
    length = struct.unpack_from("<q", metadata, table + offsets[3])[0] if offsets[3] else 0
    return metadata[table + offsets[1]], length


def _arrow_batches(path: Path) -> Iterator[bytes]:
    """An Arrow stream as several short ones, because polars reads a stream only whole."""
    definitions, pieces, size = b"", list[bytes](), 0
    with path.open("rb") as file:
        while (prefix := file.read(8)) and (length := struct.unpack("<4xi", prefix)[0]):
            metadata = file.read(length)
            kind, body_length = _message_fields(metadata)
            message = (
                prefix + metadata + struct.unpack(f"{body_length}s", file.read(body_length))[0]
            )
            if pieces and (kind != _RECORD_BATCH or size > BLOCK):
                yield b"".join([definitions, *pieces])
                pieces, size = [], 0
            if kind == _RECORD_BATCH:
                pieces.append(message)
                size += len(message)
            else:  # the schema, or a dictionary
                definitions += message
    yield b"".join([definitions, *pieces])
