"""One pass over one open text file or pipe, in blocks of whole lines."""

from __future__ import annotations

import time
import zlib
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamols.sources.batch import Parsed, SourceBatch
from streamols.sources.files.file import BLOCK, File
from streamols.sources.files.file_mark import OPENING, FileMark, digest, first_lines, line_sums
from streamols.sources.files.partitions import cells_of, own_columns
from streamols.sources.files.seen import read_up_to
from streamols.sources.files.streams import Stream
from streamols.sources.formats import is_blank, is_json_lines
from streamols.sources.selection import WantedColumns
from streamols.sources.text.cells import Cells
from streamols.sources.text.delimited import Delimited
from streamols.sources.text.dialect import LONGEST_RECORD
from streamols.sources.text.header import Header, find_header
from streamols.sources.text.json_lines import JsonLines
from streamols.sources.text.parsers import TextParser, parser_for
from streamols.sources.text.record_bounds import with_last_newline

_FIRST_BLOCK = 1 << 20  # read as text, to learn what the columns hold and how it is spelt
_LINES_AT_ONCE = 200_000  # short lines take far more memory than their bytes
_QUIET_SECONDS = 5.0  # after which a rotated file's last line is taken to be finished

Waiting = Generator[None, None, None]  # yields while a followed file is idle


class Pass:
    """Reads on from `mark`. `_data` is what has been read but not yet parsed.

    Its follower sets `is_replaced` once the name leads elsewhere, and `is_abandoned` to end it.
    """

    def __init__(self, file: File, stream: Stream, mark: FileMark) -> None:
        self.stream = stream
        self.mark = mark
        self.is_replaced = False
        self.is_abandoned = False
        self._file = file
        self._resumed = mark
        self._waits = file.live and not file.is_pipe and stream.can_be_followed
        self._followed_as = str(Path(file.name).absolute()) if self._waits else mark.followed_as
        self._data = b""
        self._ended = False
        stream.may_grow = self._waits

    def _more(self, size: int) -> Waiting:
        """Add to `_data`, or reach the end."""
        quiet_since = time.monotonic()
        while not (data := self.stream.read(size)) and self._waits and not self.is_abandoned:
            if not self.is_replaced:
                quiet_since = time.monotonic()
            elif time.monotonic() > quiet_since + _QUIET_SECONDS:
                self.is_abandoned = self.stream.is_gone
                if self._data:
                    break
            yield None
        self._data += data
        self._ended = not data
        if len(self._data) > LONGEST_RECORD + 2 * BLOCK:
            raise ValueError(
                f"the record after line {self.mark.place} is over {LONGEST_RECORD >> 20} MB long"
            )

    def check_not_rewritten(self) -> None:
        """For an idle pass whose name still leads to its file."""
        stream = self.stream
        size = stream.status_now().st_size
        if size != stream.stored_position:
            is_same = self._file.stored().head.startswith(stream.head)
            if size < stream.stored_position or (not is_same and stream.is_at(self._file.name)):
                raise ValueError("it was cut short or rewritten while being followed")

    def _header(self, columns: WantedColumns) -> Generator[None, None, Header | None]:
        """The header of a CSV file, or None for JSON or for no text at all."""
        settings = self._file.access.settings
        while True:
            yield from self._more(_FIRST_BLOCK)
            if is_json_lines(self._data, settings.spell):
                return None
            if is_blank(self._data):
                if self._ended:
                    return None
            elif header := find_header(self._data, columns, settings, self._ended):
                return header

    def _marks_alike(self) -> Generator[None, None, list[FileMark]]:
        """A pipe has no name to go by, but it may repeat what an earlier run read."""
        alike = self._file.seen.unclaimed() if self._data else []
        while True:
            head = self._data[:OPENING]
            alike = [mark for mark in alike if mark.resembles(head, self._ended)]
            if not alike or self._ended or len(head) >= min(alike[0].size, OPENING):
                return alike
            yield from self._more(_FIRST_BLOCK)

    def _skip_what_was_read(self, alike: list[FileMark]) -> Generator[None, None, bool]:
        """Go to the mark. Returns False for a source that ends sooner, with nothing new."""
        mark = self.mark
        while len(self._data) < min(mark.size, OPENING) and not self._ended:
            yield from self._more(_FIRST_BLOCK)  # later marks need the whole opening
        may_jump = self.stream.is_plain and not self._file.is_pipe and mark.opens(self._data)
        if may_jump and mark.size > len(self._data):
            self.stream.seek(mark.size)
            self._data = b""
            return True
        version, self._data = read_up_to(self.stream, self._data, mark.size)
        if version == mark.version:
            return True
        if version[0] < mark.size and any(one.covers(self.stream.head, version) for one in alike):
            return False
        raise ValueError(
            "it starts like what the state has read, but then differs from it or ends sooner; "
            "give all that was read, or only the new rows"
        )

    def _finish_open_line(self) -> Waiting:
        """Pass over the newline of a line that was counted without one."""
        while self.mark.open_ended and b"\n" not in self._data and not self._ended:
            yield from self._more(_FIRST_BLOCK)
        if self.mark.open_ended and self._data:
            ending, newline, _ = self._data.partition(b"\n")
            if ending.strip():
                follow = self._file.access.settings.spell("follow")
                raise ValueError(
                    f"line {self.mark.place} was counted before it was finished; start a new "
                    f"state, and use {follow} for a file that is being written"
                )
            self._advance(len(ending + newline), 0)

    def _advance(self, size: int, lines: int) -> None:
        """Move the mark past the first bytes of `_data`, and drop them."""
        before = self.mark
        taken = memoryview(self._data)[:size]
        mark = replace(
            before,
            size=before.size + size,
            place=before.place + lines,
            stamp=self.stream.stamp or self._file.stamp,
            open_ended=taken[-1] != ord("\n") if size else before.open_ended,
            done=self._ended and not self._waits,
            followed_as=self._followed_as,
        )
        if self._file.tracked:
            mark = replace(mark, checksum=zlib.crc32(taken, before.checksum))
            if before.size < OPENING or not before.line_sums:
                head = self.stream.head[: mark.size]
                sums = line_sums(head, is_whole=True)
                mark = replace(mark, opening=digest(head), first=first_lines(head), line_sums=sums)
            if size and before.size == self._resumed.size and before.has_rows:
                mark = replace(mark, versions=mark.versions_with(before))
        self.mark = mark
        self._data = self._data[size:]

    def batches(self, columns: WantedColumns) -> Iterator[SourceBatch | None]:
        """The rows after the mark, and None whenever a followed file is idle."""
        file = self._file
        notify = file.access.notify
        columns = own_columns(file.status, columns)
        header = yield from self._header(columns)

        alike: list[FileMark] = []
        if file.is_pipe:
            alike = yield from self._marks_alike()
        if alike:
            notify(f"{file.name} starts with rows that the state has; skipping those")
            self.mark = alike[0]
            self._resumed = alike[0]
            self._followed_as = self.mark.followed_as

        cells = cells_of(columns, file.access.settings, self.mark.spelling)
        parser = parser_for(header, cells, file.name, notify, live=file.live)
        if self.mark.size:
            if isinstance(parser, Delimited):
                parser.first_rows = self._data[: self.mark.size]
            has_more = yield from self._skip_what_was_read(alike)
            if not has_more:
                return
        elif header:
            self._advance(header.size, header.lines)
        yield from self._blocks(parser, cells)

    def _blocks(self, parser: TextParser, cells: Cells) -> Iterator[SourceBatch | None]:
        wanted = _FIRST_BLOCK
        reported = 0
        while True:
            yield from self._finish_open_line()
            position = self.stream.stored_position
            if not self._ended and not self._file.live:
                self.stream.read_ahead(wanted)
            batch, size, lines = self._parse_whole_lines(parser)
            if self._ended and isinstance(parser, JsonLines) and not self._file.live:
                parser.check_keys()
            self._advance(size, lines)
            has_rows = self.mark.has_rows or bool(len(batch.places) or batch.faults)
            mark = self.amend(spelling=cells.spelling, has_rows=has_rows)
            yield replace(batch, mark=mark, size=position - reported, unit=self.stream.unit)

            if self._ended and (self.is_abandoned or not self._waits):
                return
            reported = position
            wanted = BLOCK
            if lines:
                wanted = min(BLOCK, size // lines * _LINES_AT_ONCE)
            yield from self._more(wanted)

    def _parse_whole_lines(self, parser: TextParser) -> Parsed:
        end = len(self._data) if self._ended else self._data.rfind(b"\n") + 1
        if not end:
            return Parsed(SourceBatch.empty(), 0, 0)
        parsed = parser.parse(with_last_newline(self._data[:end]), self.mark.place, self._ended)
        return parsed._replace(size=min(parsed.size, end))

    def amend(self, **changes: Any) -> FileMark:
        """Change some fields of the mark, and record it among those of all the files."""
        self.mark = replace(self.mark, **changes)
        self._file.seen.record(self.mark)
        return self.mark
