"""What the start of a text file shows, so that any later part can be parsed by itself."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from streamols.sources.files.file_system import FileAccess, FileStatus
from streamols.sources.files.partitions import cells_of, own_columns
from streamols.sources.files.streams import Stream
from streamols.sources.formats import is_blank, is_json_lines
from streamols.sources.selection import WantedColumns
from streamols.sources.text.dialect import LONGEST_RECORD
from streamols.sources.text.header import find_header
from streamols.sources.text.json_lines import JsonLines
from streamols.sources.text.parsers import TextParser, parser_for
from streamols.sources.text.record_bounds import with_last_newline

_HEAD_BYTES = 1 << 20


class TextHead(NamedTuple):
    """The start of a text file.

    Attributes:
        parser: It has learned from the first rows what the columns hold and how they are spelt.
        size, lines: Those of the header and any title above it.
        is_plain: Whether the file can be entered at any byte.
    """

    parser: TextParser
    size: int
    lines: int
    is_plain: bool


def read_head(
    file: FileStatus, columns: WantedColumns, access: FileAccess, *, live: bool
) -> TextHead:
    """Read the start of a file. Unless it is `live`, refuse one that lacks a column."""
    settings = access.settings
    columns = own_columns(file, columns)
    with Stream(file.path, access) as stream:
        blocks = _whole_lines(stream)
        data = next(blocks, b"")
        header = None
        if not is_json_lines(data, settings.spell) and not is_blank(data):
            header = find_header(data, columns, settings, final=True)
        parser = parser_for(
            header, cells_of(columns, settings), file.name, access.notify, live=live
        )
        size, lines = (header.size, header.lines) if header else (0, 0)

        if live:  # The last line may be only half written.
            data = data[: data.rfind(b"\n") + 1]
        if rows := data[size:]:
            parser.parse(with_last_newline(rows), lines, False)
        if isinstance(parser, JsonLines) and not live:
            # No one piece could tell that the whole file lacks a key.
            while not parser.has_every_key and (block := next(blocks, b"")):
                parser.parse(with_last_newline(block), 0, False)
            parser.check_keys()
        return TextHead(parser, size, lines, stream.is_plain)


def _whole_lines(stream: Stream) -> Iterator[bytes]:
    """The text in blocks that end with a line. The last line may have no newline."""
    data = stream.read(_HEAD_BYTES)
    while more := stream.read(_HEAD_BYTES):
        end = data.rfind(b"\n") + 1
        if end:
            yield data[:end]
        elif len(data) > LONGEST_RECORD:
            raise ValueError(f"a line is over {LONGEST_RECORD >> 20} MB long")
        data = data[end:] + more
    yield data
