"""Parquet, Arrow IPC and Stata files, a slice of the needed columns at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from streamols.sources.batch import SourceBatch
from streamols.sources.files.file_system import FileAccess, FileStatus
from streamols.sources.files.partitions import cells_of, own_columns
from streamols.sources.files.whole_file import WholeFile
from streamols.sources.formats import ColumnarFormat
from streamols.sources.selection import WantedColumns
from streamols.sources.text.cells import Cells

if TYPE_CHECKING:
    from streamols.sources.files.arrow_tables import ColumnarTable

_CELLS_AT_ONCE = 1_400_000
_FEWEST_ROWS_AT_ONCE = 1024


class ColumnarFile(WholeFile):
    """A file whose columns have types."""

    def __init__(self, status: FileStatus, access: FileAccess, form: ColumnarFormat) -> None:
        super().__init__(status, access)
        self._form = form

    def cells(self, columns: WantedColumns) -> Cells:
        """What converts the file's rows, for `rows`."""
        own = own_columns(self.status, columns)
        return cells_of(own, self.access.settings, self.mark.spelling, typed=True)

    def batches(self, columns: WantedColumns) -> Iterator[SourceBatch | None]:
        mark = self.starting_mark()
        cells = self.cells(columns)
        if not mark.done:
            for batch in self.rows(cells, mark.place):
                place = mark.place + len(batch.places) + len(batch.faults)
                mark = replace(mark, place=place, spelling=cells.spelling, has_rows=True)
                yield replace(batch, mark=mark)
        yield replace(SourceBatch.empty(), mark=replace(mark, done=True))

    def boundaries(self, columns: WantedColumns) -> list[int]:
        """The rows at which the file can be split, once it is known to have the columns."""
        with self._table() as table:
            _places(table, own_columns(self.status, columns))
            return table.boundaries

    def rows(self, cells: Cells, start: int, stop: int | None = None) -> Iterator[SourceBatch]:
        """The rows from `start`, counted from 0, up to one of the `boundaries` or to the end."""
        with self._table() as table:
            places = _places(table, cells.columns)
            step = max(_CELLS_AT_ONCE // len(places), _FEWEST_ROWS_AT_ONCE)
            n_before = start
            bytes_before = 0
            for frame in table.frames(places, cells.columns.contents, slice(start, stop, step)):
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
            if self._form is ColumnarFormat.STATA:
                from streamols.sources.files.stata import StataTable

                yield StataTable(file)
            else:
                yield open_table(file, self._form)


def _places(table: ColumnarTable, columns: WantedColumns) -> dict[str, int]:
    """Each column's place. A pandas index is read only if it is named."""
    columns.resolve([name for name in table.header if name not in table.index_names])
    return columns.locate(table.header)
