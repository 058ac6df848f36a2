"""The lines of a growing file from any byte on, for a reader that can remember only that byte."""

from __future__ import annotations

import io
from typing import NamedTuple

from streamols.sources.batch import SourceBatch
from streamols.sources.files.file import BLOCK
from streamols.sources.files.file_system import FileAccess, FileStatus
from streamols.sources.files.head import read_head
from streamols.sources.files.whole_file import WholeFile
from streamols.sources.locate import file_source
from streamols.sources.selection import WantedColumns
from streamols.sources.text.json_lines import JsonLines
from streamols.sources.text.record_bounds import count_newlines, with_last_newline

_CHUNK_BYTES = 1 << 16
_CANNOT_FOLLOW = "only plain JSON Lines, or CSV with a header, can be followed"


class Appended(NamedTuple):
    """Some new rows, the bytes that they took, and whether more can be read at once."""

    batch: SourceBatch
    size: int
    has_more: bool


class Tail:
    """Reads a text file that only ever grows. `start` is the byte at which its rows begin."""

    def __init__(self, file: FileStatus, columns: WantedColumns, access: FileAccess) -> None:
        if isinstance(file_source(file, access), WholeFile):
            raise ValueError(_CANNOT_FOLLOW)
        self._head = read_head(file, columns, access, live=True)
        is_named_as_csv = file.path.lower().endswith((".csv", ".tsv"))
        lacks_header = is_named_as_csv and isinstance(self._head.parser, JsonLines)
        if lacks_header or not self._head.is_plain:
            raise ValueError(_CANNOT_FOLLOW)
        self._path = file.path
        self._file_system = access.file_system
        self.start = self._head.size
        self._counted_bytes = 0
        self._counted_lines = 0

    def read(self, start: int, *, is_finished: bool) -> Appended:
        """The next rows from a byte at which a line begins.

        Unless the file `is_finished`, a last line with no newline is left for later.
        """
        with self._file_system.open(self._path) as file:
            self._count_lines_before(start, file)
            data = file.read(_CHUNK_BYTES) + file.readline()
        has_more = len(data) >= _CHUNK_BYTES and data.endswith(b"\n")
        if not is_finished:
            data = data[: data.rfind(b"\n") + 1]
        if not data:
            return Appended(SourceBatch.empty(), 0, has_more)

        lines = with_last_newline(data)
        parsed = self._head.parser.parse(lines, self._counted_lines, is_finished and not has_more)
        if has_more and not parsed.size:  # The whole chunk does not close a quote.
            parsed = self._head.parser.parse(lines, self._counted_lines, True)
        size = min(parsed.size, len(data))
        self._counted_bytes += size
        self._counted_lines += parsed.lines
        return Appended(parsed.batch, size, has_more)

    def _count_lines_before(self, start: int, file: io.BufferedReader) -> None:
        """Move to `start`. This reads nothing unless another process read the lines before it."""
        if start < self._counted_bytes:
            self._counted_bytes = 0
            self._counted_lines = 0
        file.seek(self._counted_bytes)
        while data := file.read(min(start - self._counted_bytes, BLOCK)):
            self._counted_bytes += len(data)
            self._counted_lines += count_newlines(data)
