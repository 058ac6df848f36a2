"""Files as Arrow tables, in pieces that workers read side by side."""

from __future__ import annotations

import copy
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from streamols.beam.parsing import Parser, Wanted
from streamols.data.names import Names
from streamols.errors import DataError
from streamols.sources.batch import SourceBatch
from streamols.sources.formats import PARQUET, codec_of, columnar_magic, ends_lines_with_returns
from streamols.sources.selection import ColumnContent
from streamols.sources.text.cells import Cells
from streamols.sources.text.delimited import LONGEST_RECORD
from streamols.state.saved.envelope import FilePath

_HEAD_BYTES, _BLOCK_BYTES, _PARQUET_ROWS = 1 << 20, 8 << 20, 131_072


@dataclass(frozen=True)
class Piece:
    """Row groups of a Parquet file, or the lines that begin within some bytes of a text file."""

    path: str
    start: int = 0
    stop: int | None = None  # None for the whole file
    parser: Parser | None = None  # None for Parquet
    encoding: str | None = None
    is_plain: bool = True  # neither compressed nor in need of decoding, so it can be split


@contextmanager
def opened(path: str) -> Iterator[io.BufferedReader]:
    """The file, as it is stored. An error in reading it names it."""
    stored: Any = FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
    # Cloud Storage's own reader cannot peek, and it reads a line one byte at a time.
    with stored, io.BufferedReader(stored) as file:
        try:
            yield file
        except UnicodeError as error:
            raise DataError(f"{path}: {error}; name the right encoding") from None
        except ValueError as error:
            raise DataError(f"{path}: {error}") from None
        except OSError as error:
            raise OSError(f"{path}: {error}") from error


def _decompressed(file: Any) -> Any:
    codec = codec_of(file.peek(1))
    return io.BufferedReader(pa.CompressedInputStream(file, codec)) if codec else file


def matching_files(patterns: Iterable[str]) -> dict[str, int]:
    """Each file's size. A file that two patterns match is there once."""
    sizes: dict[str, int] = {}
    for pattern in patterns:
        is_local = FileSystems.get_scheme(pattern) is None
        if is_local and Path(pattern).is_file():  # its name may have brackets
            found = {pattern: Path(pattern).stat().st_size}
        else:
            found = {f.path: f.size_in_bytes for f in FileSystems.match([pattern])[0].metadata_list}
        if not found:
            raise FileNotFoundError(f"no file matches {pattern}")
        sizes |= {os.path.realpath(p) if is_local else p: size for p, size in found.items()}
    return dict(sorted(sizes.items()))


def plan(path: str, size: int, wanted: Wanted, step: int | None, live: bool = False) -> list[Piece]:
    """Pieces of about `step` bytes, or one for the whole file."""
    with opened(path) as stored:
        if magic := columnar_magic(stored.peek(1), path):
            if magic != PARQUET:
                raise ValueError("Arrow files are not read here; save it as Parquet")
            parquet = pq.ParquetFile(stored)
            wanted.cells().columns.locate(parquet.schema_arrow.names)
            count = parquet.num_row_groups
            stride = max(1, count * (step or size) // size)
            return [Piece(path, at, min(at + stride, count)) for at in range(0, count, stride)]
        file, encoding = _decompressed(stored), wanted.notation.encoding
        encoding = encoding or ("utf-8" if ends_lines_with_returns(file.peek(1)) else None)
        blocks = _blocks(file, encoding, _HEAD_BYTES)
        parser = Parser(next(blocks, b""), blocks, wanted, live)
    is_plain = file is stored and not encoding
    if step is None or size <= step or not is_plain:
        return [Piece(path, parser.start, None, parser, encoding, is_plain)]
    return [Piece(path, at, at + step, parser) for at in range(parser.start, size, step)]


def _blocks(file: Any, encoding: str | None, size: int) -> Iterator[bytes]:
    """Whole lines in UTF-8, about `size` bytes at a time."""
    source: Any = io.TextIOWrapper(file, encoding) if encoding else file
    while data := source.read(size):
        if len(ending := source.readline(LONGEST_RECORD)) == LONGEST_RECORD:
            raise DataError(f"a line is over {LONGEST_RECORD >> 20} MB long")
        yield (data + ending).encode() if encoding else data + ending


def read_piece(piece: Piece, wanted: Wanted) -> Iterator[Any]:
    with opened(piece.path) as file:
        if (parser := copy.deepcopy(piece.parser)) is None:
            yield from _row_groups(pq.ParquetFile(file), piece, wanted, wanted.cells(typed=True))
        elif piece.stop is not None:
            lines = _lines_of(file, piece, parser)
            if file.read(4096).strip(b' \t\r\n",;|'):
                parser.expect_more_rows()
            yield from parser.parse(lines, True)[0]
        else:
            rest, start = b"", piece.start
            for block in _blocks(_decompressed(file), piece.encoding, _BLOCK_BYTES):
                if len(rest) > LONGEST_RECORD:
                    raise DataError(f"a quoted cell is over {LONGEST_RECORD >> 20} MB long")
                records, size = parser.parse(data := rest + block[start:], False)
                rest, start = data[size:], 0
                yield from records
            yield from parser.parse(rest, True)[0]


def first_times(
    path: str, size: int, wanted: Wanted, column: str
) -> tuple[ColumnContent, np.ndarray]:
    """What a column of times holds, and its values in the file's first block."""
    pieces = plan(path, size, wanted, None)
    if not pieces:
        return ColumnContent.MEASURE, np.empty(0)
    piece = pieces[0]
    if piece.parser is None:
        cells = wanted.cells(typed=True)
        with opened(path) as file:
            first = next(_row_groups(pq.ParquetFile(file), piece, wanted, cells), None)
        kind = cells.columns.contents[column]
    else:
        first = next(read_piece(piece, wanted), None)
        kind = piece.parser.columns.contents[column]
    return kind, first[column].to_numpy() if isinstance(first, pa.Table) else np.empty(0)


def _row_groups(parquet: Any, piece: Piece, wanted: Wanted, cells: Cells) -> Iterator[Any]:
    header = parquet.schema_arrow.names
    places = cells.columns.locate(header)
    names = [header[at] for at in places.values()]
    for batch in parquet.iter_batches(_PARQUET_ROWS, range(piece.start, piece.stop or 0), names):
        frame = pl.DataFrame(pa.table([_for_polars(batch[name]) for name in names], list(places)))
        converted = cells.convert(SourceBatch(frame, np.arange(len(frame))))
        yield from wanted.records(converted, partial(frame.row, named=True))


def _for_polars(column: Any) -> Any:
    """It has no zones that are offsets in minutes, and no decimals of 256 bits."""
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp(column.type.unit, column.type.tz and "UTC"))
    return column.cast(pa.float64()) if pa.types.is_decimal256(column.type) else column


def _lines_of(file: Any, piece: Piece, parser: Parser) -> bytes:
    if piece.start == parser.start:
        file.seek(piece.start)
    else:
        file.seek(piece.start - 1)
        file.readline()  # it began in the piece before
    data = file.read(max(piece.stop - file.tell(), 0))
    if data and not data.endswith(b"\n"):
        data += file.readline()
    # The first piece to end inside a quoted cell began outside one, so its count is odd.
    if parser.is_csv and data.count(b'"') % 2:
        raise DataError(
            "a quoted cell spans lines, or a quote is unmatched, so the file cannot be read in "
            "pieces; pass piece_bytes=None (--whole_files in a job)"
        )
    return data


class ReadBlocks(beam.PTransform):
    """Parquet, CSV or JSON Lines files as Arrow tables, for `FitGlobally` and `FitPerKey`.

    A bad line comes out as a `Rejected`, which those transforms send to their dead letters.
    The blocks have no timestamps, so for windows use `ReadEvents`.

    Args:
        patterns: One path or glob on any of Beam's file systems, or several.
        columns: The columns to read.
        text: Those that hold levels or keys. The rest hold numbers, dates or times.
        piece_bytes: The size of a worker's share of a file. None reads each file whole.
        **notation: `sep`, `decimal`, `date_order`, `encoding` and `missing`, as the command line
            takes them. They are needed only where an error asks for one.
    """

    def __init__(
        self,
        patterns: FilePath | Iterable[FilePath],
        columns: Names,
        *,
        text: Names = (),
        piece_bytes: int | None = 32 << 20,
        **notation: Any,
    ) -> None:
        super().__init__()
        if piece_bytes is not None and piece_bytes < 1:
            raise ValueError(f"piece_bytes must be positive or None, not {piece_bytes!r}")
        listed = [patterns] if isinstance(patterns, str | os.PathLike) else patterns
        self._patterns = [os.fspath(pattern) for pattern in listed]
        self._settings = Wanted.of(columns, text, **notation), piece_bytes

    def expand(self, pipeline: Any) -> Any:
        files, settings = matching_files(self._patterns), self._settings
        for path, size in list(files.items())[:1]:  # a misspelt column stops the job at its launch
            plan(path, size, *settings)
        blocks = (
            pipeline
            | beam.Create(files.items())
            | "Plan" >> beam.FlatMapTuple(lambda path, size: plan(path, size, *settings))
            | beam.Reshuffle()
            | "Read" >> beam.FlatMap(read_piece, settings[0])
        )
        blocks.holds_file_blocks = True  # for `refuse_windowed_files`
        return blocks
