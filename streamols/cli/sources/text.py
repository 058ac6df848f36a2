"""CSV and JSON Lines, from a file that may be growing or from a pipe, in blocks of whole lines."""

from __future__ import annotations

import os
import zlib
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...reading.batch import Batch
from ...reading.cells import Cells
from ...reading.columns import Columns
from ...reading.delimited import LONGEST_RECORD, Delimited, Header, find_header
from ...reading.formats import is_blank, is_json_lines
from ...reading.json_lines import JsonLines
from ..terminal import tell
from .files import BLOCK, File, read_past, stamp_of
from .ledger import OPENING, FileMark, digest, first_lines
from .settings import Settings
from .streams import Stream

_FIRST_BLOCK = 1 << 20  # read as text, to learn what the columns hold and how it is spelt
_LINES_AT_ONCE = 200_000  # short lines take far more memory than their bytes


class TextFile(File):
    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        self.live = bool(settings.follow)

    def batches(self, columns: Columns) -> Iterator[Batch | None]:
        mark = self.mark
        if mark.done and not self.live and mark.stamp == stamp_of(Path(self.path).stat()):
            yield replace(Batch.empty(), size=self.size or 0)
            return
        while True:
            with self.open() as stream:
                reading = _Reading(self, stream, mark)
                yield from reading.batches(columns)
            if not reading.is_replaced:
                return
            tell(f"{self.name} was replaced; following the new file")
            mark = self.new_mark()


class _Reading:
    """One pass over one open file. `_data` is what has been read but not yet parsed."""

    def __init__(self, file: TextFile, stream: Stream, mark: FileMark) -> None:
        self._file, self._stream, self._mark = file, stream, mark
        self._waits = file.live and not file.is_pipe and not stream.is_compressed
        stream.may_grow = self._waits
        self._data, self._ended, self._reported = b"", False, 0
        self.is_replaced = False

    def _more(self, size: int) -> Generator[None, None, None]:
        """Add to `_data`, or reach the end. Yields while a followed file is idle."""
        while not (data := self._stream.read(size)) and self._waits and not self.is_replaced:
            yield None
            self._look_again()
        self._data, self._ended = self._data + data, not data
        if len(self._data) > LONGEST_RECORD + 2 * BLOCK:
            raise ValueError(
                f"the record after line {self._mark.place} is over {LONGEST_RECORD >> 20} MB long"
            )

    def _look_again(self) -> None:
        try:
            now = Path(self._file.path).stat()
        except FileNotFoundError:
            return  # midway through a rotation
        stream = self._stream
        self.is_replaced = not os.path.samestat(now, stream.status) and now.st_size > 0
        if os.path.samestat(now, stream.status) and now.st_size != stream.stored_position:
            with self._file.open() as again:
                is_same = again.read(4 * OPENING).startswith(stream.head)
            if now.st_size < stream.stored_position or not is_same:
                raise ValueError("it was cut short or rewritten while being followed")

    def _header(self, columns: Columns) -> Generator[None, None, Header | None]:
        """The header of a CSV file, or None for JSON or for no text at all."""
        while True:
            yield from self._more(_FIRST_BLOCK)
            is_empty, sep = is_blank(self._data), self._file.settings.sep
            if is_json_lines(self._data) or (self._ended and is_empty):
                return None
            if not is_empty and (header := find_header(self._data, columns, sep, self._ended)):
                return header

    def _recognise(self) -> Generator[None, None, None]:
        """A pipe has no name to go by, but it may repeat what an earlier run read."""
        while self._data.count(b"\n", 0, OPENING) < 2 and len(self._data) < OPENING:
            if self._ended:
                break
            yield from self._more(_FIRST_BLOCK)
        first = first_lines(self._data)
        for mark in sorted(self._file.earlier, key=lambda mark: -mark.size):
            if mark.first == first:
                while len(self._data) < min(mark.size, OPENING) and not self._ended:
                    yield from self._more(_FIRST_BLOCK)
                if mark.opens(self._data):
                    tell(f"{self._file.name} starts with rows that the state has; skipping those")
                    self._mark = mark
                    return

    def _skip_what_was_read(self) -> Generator[None, None, None]:
        mark = self._mark
        while len(self._data) < min(mark.size, OPENING) and not self._ended:
            yield from self._more(_FIRST_BLOCK)  # later marks need the whole opening
        if not self._file.is_pipe and mark.size > len(self._data) and self._stream.seek(mark.size):
            self._data = b""
        elif (rest := read_past(self._stream, self._data, mark)) is not None:
            self._data = rest
        else:
            raise ValueError("it starts like what the state has read, but then differs from it")
        while mark.open_ended and b"\n" not in self._data and not self._ended:
            yield from self._more(_FIRST_BLOCK)
        if mark.open_ended and self._data:
            ending, newline, _ = self._data.partition(b"\n")
            if ending.strip():
                raise ValueError(
                    f"line {mark.place} was counted before it was finished; start a new state, "
                    "and use --follow for a file that is being written"
                )
            self._advance(len(ending + newline), 0)

    def _advance(self, size: int, lines: int, **changes: object) -> None:
        mark, taken = self._mark, memoryview(self._data)[:size]
        head = self._stream.head[: mark.size + size]
        self._mark = replace(
            mark,
            size=mark.size + size,
            place=mark.place + lines,
            checksum=zlib.crc32(taken, mark.checksum) if self._file.tracked else 0,
            opening=digest(head),
            first=first_lines(head),
            stamp=stamp_of(self._stream.status),
            open_ended=taken[-1] != ord("\n") if size else mark.open_ended,
            done=self._ended,
            **changes,  # type: ignore[arg-type]
        )
        self._data = self._data[size:]

    def batches(self, columns: Columns) -> Iterator[Batch | None]:
        file = self._file
        header = yield from self._header(columns)
        if file.is_pipe and file.earlier:
            yield from self._recognise()
        cells = Cells(columns, file.settings, self._mark.spelling)
        warn = partial(tell, about=file.name) if file.live else None
        parser = Delimited(header, cells, file.live) if header else JsonLines(cells, warn)
        if self._mark.size:
            if isinstance(parser, Delimited):
                parser.first_rows = self._data[: self._mark.size]
            yield from self._skip_what_was_read()
        elif header:
            self._advance(header.size, header.lines)
        wanted = _FIRST_BLOCK
        while True:
            position = self._stream.stored_position
            if not self._ended and not file.live:
                self._stream.read_ahead(wanted)
            whole = len(self._data) if self._ended else self._data.rfind(b"\n") + 1
            batch, size, lines = Batch.empty(), 0, 0
            if block := self._data[:whole]:
                block += b"" if block.endswith(b"\n") else b"\n"
                batch, size, lines = parser.parse(block, self._mark.place, self._ended)
            if self._ended and isinstance(parser, JsonLines) and not file.live:
                parser.check_keys()
            has_rows = self._mark.has_rows or bool(len(batch.places) or batch.faults)
            self._advance(min(size, whole), lines, spelling=cells.spelling, has_rows=has_rows)
            yield replace(batch, mark=self._mark, size=position - self._reported)
            if self._ended:
                return
            self._reported = position
            wanted = min(BLOCK, size // lines * _LINES_AT_ONCE) if lines else BLOCK
            yield from self._more(wanted)
