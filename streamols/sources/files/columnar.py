"""Parquet and Arrow IPC files, a slice of the needed columns at a time."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from streamols.sources.batch import SourceBatch
from streamols.sources.files.file import BLOCK, File
from streamols.sources.files.file_mark import FileMark, digest, first_lines
from streamols.sources.files.file_system import FileAccess, FileStatus
from streamols.sources.files.seen import StoredFile
from streamols.sources.formats import ColumnarFormat
from streamols.sources.selection import WantedColumns
from streamols.sources.text.cells import Cells

if TYPE_CHECKING:
    from streamols.sources.files.arrow_tables import ColumnarTable

_CELLS_AT_ONCE = 1_400_000
_FEWEST_ROWS_AT_ONCE = 1024


class ColumnarFile(File):
    """Such a file cannot grow, so its mark covers every byte from the start, and counts rows."""

    def __init__(self, status: FileStatus, access: FileAccess, form: ColumnarFormat) -> None:
        super().__init__(status, access)
        self._form = form

    def stored(self) -> StoredFile:
        undecoded = self.access._replace(settings=replace(self.access.settings, encoding=None))
        return StoredFile(self.name, undecoded, can_grow=False)

    def batches(self, columns: WantedColumns) -> Iterator[SourceBatch | None]:
        mark = self.mark
        if self.tracked:
            mark = replace(mark, stamp=self.access.file_system.status(self.path).stamp)
            if not mark.size:
                mark = self._with_checksums(mark)
        cells = Cells(columns, self.access.settings, mark.spelling, typed=True)
        if not mark.done:
            for batch in self.rows(cells, mark.place):
                place = mark.place + len(batch.places) + len(batch.faults)
                mark = replace(mark, place=place, spelling=cells.spelling, has_rows=True)
                yield replace(batch, mark=mark)
        yield replace(SourceBatch.empty(), mark=replace(mark, done=True))

    def boundaries(self, columns: WantedColumns) -> list[int]:
        """The rows at which the file can be split, once it is known to have the columns."""
        with self._table() as table:
            columns.locate(table.header)
            return table.boundaries

    def rows(self, cells: Cells, start: int, stop: int | None = None) -> Iterator[SourceBatch]:
        """The rows from `start`, counted from 0, up to one of the `boundaries` or to the end."""
        from streamols.sources.files.arrow_tables import as_frame

        with self._table() as table:
            places = cells.columns.locate(table.header)
            step = max(_CELLS_AT_ONCE // len(places), _FEWEST_ROWS_AT_ONCE)
            n_before = start
            bytes_before = 0
            for part in table.tables(list(places.values()), start, stop, step):
                frame = as_frame(part, places)
                numbers = np.arange(n_before + 1, n_before + len(frame) + 1)
                batch = cells.convert(SourceBatch(frame, numbers, unit="row"))
                if self.access.settings.keep_bad_rows:
                    for fault in batch.faults:
                        row = frame.row(fault.place - n_before - 1, named=True)
                        batch.bad_rows[fault.place] = row
                n_before += len(frame)
                bytes_read = round(table.share_before(n_before) * (self.size or 0))
                yield replace(batch, size=bytes_read - bytes_before)
                bytes_before = bytes_read

    @contextmanager
    def _table(self) -> Iterator[ColumnarTable]:
        from streamols.sources.files.arrow_tables import naming_damage, open_table

        with self.access.file_system.open(self.path) as file, naming_damage():
            yield open_table(file, self._form)

    def _with_checksums(self, mark: FileMark) -> FileMark:
        checksum = 0
        with self.stored().open() as stream:
            while data := stream.read(BLOCK):
                checksum = zlib.crc32(data, checksum)
        return replace(
            mark,
            size=stream.position,
            checksum=checksum,
            opening=digest(stream.head),
            first=first_lines(stream.head),
        )
