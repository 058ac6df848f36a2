"""An Excel workbook, of which one sheet is read by the rules for CSV."""

from __future__ import annotations

import copy
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from streamols.errors import listing, suggestion
from streamols.sources.batch import SourceBatch
from streamols.sources.files.file_mark import digest
from streamols.sources.files.file_system import FileAccess, FileStatus
from streamols.sources.files.head import read_head
from streamols.sources.files.text_file import TextFile
from streamols.sources.files.whole_file import WholeFile
from streamols.sources.selection import HeaderIndex, WantedColumns
from streamols.sources.source import Notify

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

    from streamols.sources.files.sheets import Sheets


class WorkbookFile(WholeFile):
    """Its mark's `first` is a digest of the sheet's name, so that two sheets are two sources."""

    def batches(self, columns: WantedColumns) -> Iterator[SourceBatch | None]:
        with self._sheets() as sheets:
            name = self._chosen(sheets, columns)
            first = digest(name.encode())
            if self.mark.has_rows and self.mark.first != first:
                raise ValueError(
                    f"the state has read another sheet than {name!r}; "
                    "fit each sheet into a state of its own, and merge them"
                )
            mark = replace(self.starting_mark(), first=first)
            n_counted = mark.place
            if not mark.done:
                text = TextFile(self.status, self._as_csv(sheets, name), set())
                for batch in filter(None, text.batches(columns)):
                    _drop_rows_up_to(n_counted, batch)
                    places = [*batch.places[-1:].tolist(), *(one.place for one in batch.faults)]
                    if places:
                        mark = replace(mark, place=max(places), has_rows=True)
                        yield replace(batch, mark=mark, size=0, unit="row")
        yield replace(SourceBatch.empty(), mark=replace(mark, done=True), size=self.size or 0)

    def check_columns(self, columns: WantedColumns) -> None:
        """Refuse a workbook in which no one sheet is known to have the columns."""
        with self._sheets() as sheets:
            self._check_header(sheets, self._chosen(sheets, columns), columns)

    @contextmanager
    def _sheets(self) -> Iterator[Sheets]:
        from streamols.sources.files.sheets import Sheets

        with self.access.file_system.open(self.path) as file:
            yield Sheets(file)

    def _chosen(self, sheets: Sheets, columns: WantedColumns) -> str:
        """The sheet that was named, or the only one with data, or the only one with the columns."""
        settings = self.access.settings
        if settings.sheet is not None:
            if found := HeaderIndex(sheets.names).matching(settings.sheet)[:1]:
                return found[0]
            known = suggestion(settings.sheet, sheets.names)
            raise ValueError(f"there is no sheet {settings.sheet!r}{known}")

        filled = [name for name in sheets.visible if any(sheets.as_csv(name, "."))]
        if not filled:
            raise ValueError("none of its sheets has any data")
        if len(filled) == 1:
            return filled[0]
        fitting = [name for name in filled if self._has_columns(sheets, name, columns)]
        if len(fitting) == 1:
            return fitting[0]
        remedy = f"name one with {settings.spell('sheet')}"
        if fitting:
            raise ValueError(f"the sheets {listing(fitting)} all have the columns; {remedy}")
        raise ValueError(f"none of the sheets {listing(filled)} has all the columns; {remedy}")

    def _has_columns(self, sheets: Sheets, name: str, columns: WantedColumns) -> bool:
        try:
            self._check_header(sheets, name, columns)
        except ValueError:
            return False
        return True

    def _check_header(self, sheets: Sheets, name: str, columns: WantedColumns) -> None:
        read_head(self.status, copy.deepcopy(columns), self._as_csv(sheets, name), live=False)

    def _as_csv(self, sheets: Sheets, name: str) -> FileAccess:
        settings = replace(self.access.settings, sep=",", encoding=None, follow=False)
        sheet = _SheetAsFile(self.status, sheets, name, settings.decimal or ".")
        return FileAccess(sheet, settings, self.access.notify)


def _drop_rows_up_to(place: int, batch: SourceBatch) -> None:
    batch.faults = [fault for fault in batch.faults if fault.place > place]
    n_counted = int((batch.places <= place).sum())
    batch.frame = batch.frame.slice(n_counted)
    batch.places = batch.places[n_counted:]


class _SheetAsFile:
    """A `FileSystem` whose one file is a sheet in CSV. It cannot seek."""

    def __init__(self, status: FileStatus, sheets: Sheets, name: str, decimal: str) -> None:
        self._status = status
        self._sheets = sheets
        self._name = name
        self._decimal = decimal

    def match(self, pattern: str, notify: Notify) -> list[FileStatus]:
        return [self._status]

    def status(self, name: str) -> FileStatus:
        return self._status

    def open(self, path: str) -> io.BufferedReader:
        return io.BufferedReader(_Blocks(self._sheets.as_csv(self._name, self._decimal)))


class _Blocks(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._block = io.BytesIO()
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: WriteableBuffer) -> int:
        size = self._block.readinto(buffer)
        if not size:
            self._block = io.BytesIO(next(self._blocks, b""))
            size = self._block.readinto(buffer)
        self._position += size
        return size
