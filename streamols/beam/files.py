"""Files as Arrow tables, in pieces that workers read side by side."""

from __future__ import annotations

import copy
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from ..errors import DataError
from ..models.storage import FilePath
from ..reading.delimited import LONGEST_RECORD, ends_lines_with_returns
from .formula import Names
from .parsing import Parser, Wanted

_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_FORMATS |= {".json": "jsonl", ".csv": "csv", ".tsv": "csv", ".txt": "csv"}
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_HEAD_BYTES, _BLOCK_BYTES, _PARQUET_ROWS = 1 << 18, 8 << 20, 131_072


@dataclass(frozen=True)
class Piece:
    """Row groups of a Parquet file, or the lines that begin within some bytes of a text file."""

    path: str
    format: str
    start: int = 0
    stop: int | None = None  # None for the whole file
    parser: Parser | None = None
    encoding: str | None = None  # of a file that must be decoded, and so read whole


def format_of(path: str, given: str | None) -> str:
    if given not in (None, *_FORMATS.values()):
        raise ValueError(f"format must be 'parquet', 'csv' or 'jsonl', not {given!r}")
    name = PurePath(path.lower())
    suffix = (name.with_suffix("") if name.suffix in _CODECS else name).suffix
    if given is None and suffix not in _FORMATS:
        raise DataError(f"{path}: its name does not tell its format; pass format=")
    return given or _FORMATS[suffix]


def codec_of(path: str) -> str | None:
    return _CODECS.get(PurePath(path.lower()).suffix)


@contextmanager
def opened(path: str) -> Iterator[Any]:
    """The file, decompressed. An error in reading it names it."""
    with FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED) as file:
        try:
            codec = codec_of(path)
            yield io.BufferedReader(pa.CompressedInputStream(file, codec)) if codec else file
        except UnicodeError as error:
            raise DataError(f"{path}: {error}; name the right encoding") from None
        except ValueError as error:
            raise DataError(f"{path}: {error}") from None


def matching_files(patterns: Iterable[str]) -> dict[str, int]:
    """Each file's size. A file that two patterns match is there once."""
    sizes = {}
    for match in FileSystems.match(list(patterns)):
        if not match.metadata_list:
            raise FileNotFoundError(f"no file matches {match.pattern}")
        for file in match.metadata_list:
            is_local = FileSystems.get_scheme(file.path) is None
            sizes[os.path.realpath(file.path) if is_local else file.path] = file.size_in_bytes
    return dict(sorted(sizes.items()))


def plan(
    path: str, size: int, wanted: Wanted, given: str | None, step: int | None, live: bool = False
) -> list[Piece]:
    """Pieces of about `step` bytes, or one for the whole file."""
    kind, encoding = format_of(path, given), wanted.notation.encoding
    with opened(path) as file:
        if kind == "parquet":
            parquet = pq.ParquetFile(file)
            wanted.columns().locate(parquet.schema_arrow.names)
            count = parquet.num_row_groups
            stride = max(1, count * (step or size) // size)
            return [Piece(path, kind, i, min(i + stride, count)) for i in range(0, count, stride)]
        encoding = encoding or ("utf-8" if ends_lines_with_returns(file.peek(1)) else None)
        head = next(_blocks(file, encoding, _HEAD_BYTES), b"")
        if kind == "csv" and not head.strip():
            return []
        parser = Parser(head, wanted, kind == "csv", live)
    if step is None or size <= step or codec_of(path) or encoding:
        return [Piece(path, kind, parser.start, None, parser, encoding)]
    return [Piece(path, kind, at, at + step, parser) for at in range(parser.start, size, step)]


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
            parquet = pq.ParquetFile(file)
            header = parquet.schema_arrow.names
            places = wanted.columns().locate(header)
            names, groups = (
                [header[at] for at in places.values()],
                range(piece.start, piece.stop or 0),
            )
            for batch in parquet.iter_batches(_PARQUET_ROWS, groups, names):
                yield pa.table(batch.select(names).columns, list(places))
        elif piece.stop is not None:
            yield from parser.parse(_lines_of(file, piece, piece.start == parser.start), True)[0]
        else:
            rest, start = b"", piece.start
            for block in _blocks(file, piece.encoding, _BLOCK_BYTES):
                if len(rest) > LONGEST_RECORD:
                    raise DataError(f"a quoted cell is over {LONGEST_RECORD >> 20} MB long")
                records, size = parser.parse(data := rest + block[start:], False)
                rest, start = data[size:], 0
                yield from records
            yield from parser.parse(rest, True)[0]


def _lines_of(file: Any, piece: Piece, is_first: bool) -> bytes:
    file.seek(piece.start if is_first else piece.start - 1)
    if not is_first:
        file.readline()  # it began in the piece before
    data = file.read(max(piece.stop - file.tell(), 0))
    if data and not data.endswith(b"\n"):
        data += file.readline()
    # The first piece to end inside a quoted cell began outside one, so its count is odd.
    if piece.format == "csv" and data.count(b'"') % 2:
        raise DataError(
            "a quoted cell spans lines, or a quote is unmatched, so the file cannot be read in "
            "pieces; pass piece_bytes=None (--whole_files in a job)"
        )
    return data


class ReadBlocks(beam.PTransform):
    """Parquet, CSV or JSON Lines files as Arrow tables, for `FitGlobally` and `FitPerKey`.

    A bad line comes out as a `Rejected`, which those transforms send to their dead letters.

    Args:
        patterns: One path or glob on any of Beam's file systems, or several.
        columns: The columns to read.
        text: Those that hold levels or keys. The rest hold numbers, dates or times.
        format: "parquet", "csv" or "jsonl"; by default, as each file's name says.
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
        format: str | None = None,
        piece_bytes: int | None = 32 << 20,
        **notation: Any,
    ) -> None:
        super().__init__()
        if piece_bytes is not None and piece_bytes < 1:
            raise ValueError(f"piece_bytes must be positive or None, not {piece_bytes!r}")
        listed = [patterns] if isinstance(patterns, str | os.PathLike) else patterns
        self._patterns = [os.fspath(pattern) for pattern in listed]
        self._settings = Wanted.of(columns, text, **notation), format, piece_bytes

    def expand(self, pipeline: Any) -> Any:
        files, settings = matching_files(self._patterns), self._settings
        for path, size in list(files.items())[:1]:  # a misspelt column stops the job at its launch
            plan(path, size, *settings)
        return (
            pipeline
            | beam.Create(files.items())
            | "Plan" >> beam.FlatMapTuple(lambda path, size: plan(path, size, *settings))
            | beam.Reshuffle()
            | "Read" >> beam.FlatMap(read_piece, settings[0])
        )
