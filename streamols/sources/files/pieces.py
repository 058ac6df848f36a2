"""Files in pieces that can be read side by side, in any order and by any process.

There are three steps. `split` cuts a file into pieces. `count_lines` and `numbered` then tell each
piece of a text file how many lines come before it. Lastly `read_piece` gives a piece's rows.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from streamols.sources.batch import SourceBatch
from streamols.sources.files.columnar import ColumnarFile
from streamols.sources.files.file_system import FileAccess, FileStatus
from streamols.sources.files.head import TextHead, read_head
from streamols.sources.files.workbook import WorkbookFile
from streamols.sources.formats import is_named_as_parquet
from streamols.sources.locate import file_source
from streamols.sources.selection import WantedColumns
from streamols.sources.text.delimited import Delimited
from streamols.sources.text.record_bounds import count_newlines, with_last_newline

_LOOK_AHEAD = 4096
_NOT_A_ROW = b' \t\r\n",;|'


class CannotSplitError(ValueError):
    """A file that must be read whole."""


@dataclass(frozen=True)
class Piece:
    """Some rows of a Parquet file, or the lines that begin within some bytes of a text file.

    Attributes:
        file: The file.
        start, stop: The rows or bytes. With no `stop`, the piece is the whole file.
        head: What the start of a text file showed, if the file is in several pieces.
        lines_before: The number of such a file's lines above the piece.
    """

    file: FileStatus
    start: int = 0
    stop: int | None = None
    head: TextHead | None = None
    lines_before: int = 0


def split(
    file: FileStatus, columns: WantedColumns, access: FileAccess, piece_bytes: int | None
) -> list[Piece]:
    """Cut a file into pieces of about `piece_bytes`, having checked that it has the columns.

    Only Parquet, and plain CSV and JSON Lines in UTF-8, are ever cut.
    """
    columns = copy.deepcopy(columns)
    source = file_source(file, access)
    size = file.size or 0
    step = piece_bytes or size

    if isinstance(source, ColumnarFile):
        boundaries = source.boundaries(columns)
        if size <= step or len(boundaries) <= 2:
            return [Piece(file)]
        stride = max(1, (len(boundaries) - 1) * step // size)
        cuts = [*boundaries[:-1:stride], boundaries[-1]]
        return [Piece(file, start, stop) for start, stop in pairwise(cuts)]

    if isinstance(source, WorkbookFile):
        source.check_columns(columns)
        return [Piece(file)]

    head = read_head(file, columns, access, live=False)
    may_end_early = access.settings.tables == "first"  # No piece could tell that it lies beyond.
    if may_end_early or not head.is_plain or not may_be_split_by_lines(file, piece_bytes):
        return [Piece(file)]
    return [Piece(file, start, start + step, head) for start in range(head.size, size, step)]


def may_be_split_by_lines(file: FileStatus, piece_bytes: int | None) -> bool:
    """Whether a file's pieces may need to be `numbered`, which is told without opening it."""
    if piece_bytes is None or is_named_as_parquet(file.path):
        return False
    return (file.size or 0) > piece_bytes


def count_lines(piece: Piece, access: FileAccess) -> int:
    """The lines of a piece of text. Other pieces know their places already, and are not read."""
    if piece.head is None:
        return 0
    return count_newlines(_lines_of(piece, piece.head, access)[0])


def numbered(counted: Iterable[tuple[Piece, int]]) -> Iterator[Piece]:
    """Give each piece its `lines_before`, from all the pieces of one file and their counts."""
    n_lines = 0
    for piece, count in sorted(counted, key=lambda pair: pair[0].start):
        if piece.head is None:
            yield piece
        else:
            yield replace(piece, lines_before=piece.head.lines + n_lines)
        n_lines += count


def read_piece(piece: Piece, columns: WantedColumns, access: FileAccess) -> Iterator[SourceBatch]:
    """A piece's rows, with their places in the whole file. `columns` is left as it is."""
    if piece.head is not None:
        yield _read_lines(piece, piece.head, access)
        return
    columns = copy.deepcopy(columns)
    source = file_source(piece.file, access)
    if isinstance(source, ColumnarFile):
        yield from source.rows(source.cells(columns), piece.start, piece.stop)
    else:
        yield from filter(None, source.batches(columns))


def _read_lines(piece: Piece, head: TextHead, access: FileAccess) -> SourceBatch:
    data, has_rows_below = _lines_of(piece, head, access)
    if not data:
        return SourceBatch.empty()
    parser = copy.deepcopy(head.parser)
    if isinstance(parser, Delimited):
        # The first piece to end inside a quoted cell began outside one, so its count is odd.
        if b'"' in data and data.count(b'"') % 2:
            raise CannotSplitError(
                "a quoted cell spans lines, or a quote is unmatched, so the file cannot be read in "
                "pieces"
            )
        if above := _lines_above(piece, head, access):  # A second table may start among them.
            parser.may_end = False
            parser.parse(above, piece.lines_before - count_newlines(above), True)
        parser.may_end = not has_rows_below
    return parser.parse(with_last_newline(data), piece.lines_before, True).batch


def _lines_above(piece: Piece, head: TextHead, access: FileAccess) -> bytes:
    """The last few lines that begin before a piece."""
    start = max(head.size, piece.start - _LOOK_AHEAD)
    return _lines_of(replace(piece, start=start, stop=piece.start), head, access)[0]


def _lines_of(piece: Piece, head: TextHead, access: FileAccess) -> tuple[bytes, bool]:
    """The lines that begin within a piece, and whether any row follows them."""
    assert piece.stop is not None
    with access.file_system.open(piece.file.path) as file:
        if piece.start == head.size:
            file.seek(piece.start)
        else:
            file.seek(piece.start - 1)
            file.readline()  # This line began in the piece before.
        data = file.read(max(piece.stop - file.tell(), 0))
        if data and not data.endswith(b"\n"):
            data += file.readline()
        return data, bool(file.read(_LOOK_AHEAD).strip(_NOT_A_ROW))
