"""Files as Arrow tables, in pieces that workers read side by side."""

from __future__ import annotations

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
from ..inputs.options import name_list
from ..models.storage import FilePath
from .formula import Names
from .parsing import BLOCK_BYTES, Header, Wanted, find_header, parse_csv, parse_json_lines

_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_FORMATS |= {".json": "jsonl", ".csv": "csv", ".tsv": "csv", ".txt": "csv"}
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_HEAD_BYTES, _PARQUET_ROWS = 1 << 20, 131_072


def wanted_columns(columns: Names, text: Names) -> Wanted:
    labels = name_list(text)
    return Wanted(tuple(name for name in name_list(columns) if name not in labels), labels)


@dataclass(frozen=True)
class Piece:
    """Row groups of a Parquet file, or the lines that begin within some bytes of a text file."""

    path: str
    format: str
    start: int = 0
    stop: int | None = None  # None for the whole file
    header: Header | None = None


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
        except (DataError, pa.ArrowInvalid) as error:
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


def plan(path: str, size: int, wanted: Wanted, given: str | None, step: int | None) -> list[Piece]:
    """Pieces of about `step` bytes, or one for the whole file."""
    kind, header = format_of(path, given), None
    if not size and kind != "parquet":
        return []
    with opened(path) as file:
        if kind == "parquet":
            parquet = pq.ParquetFile(file)
            wanted.spelled_in(parquet.schema_arrow.names)
            count = parquet.num_row_groups
            stride = max(1, count * (step or size) // size)
            return [Piece(path, kind, i, min(i + stride, count)) for i in range(0, count, stride)]
        if kind == "csv":
            header = find_header(file.read(_HEAD_BYTES), wanted)
    start = header.start if header else 0
    if step is None or size <= step or codec_of(path):
        return [Piece(path, kind, start, None, header)]
    return [Piece(path, kind, at, at + step, header) for at in range(start, size, step)]


def parse_lines(data: bytes, header: Header | None, wanted: Wanted) -> Iterator[Any]:
    if not data or data.isspace():
        return iter(())
    if header is None:
        return parse_json_lines(data, wanted)
    return parse_csv(pa.BufferReader(data), header, wanted)


def read_piece(piece: Piece, wanted: Wanted) -> Iterator[Any]:
    with opened(piece.path) as file:
        if piece.format == "parquet":
            parquet = pq.ParquetFile(file)
            names = wanted.spelled_in(parquet.schema_arrow.names)
            groups = range(piece.start, piece.stop or 0)
            for batch in parquet.iter_batches(_PARQUET_ROWS, groups, names):
                yield pa.table(batch.select(names).columns, wanted.names)
        elif piece.stop is not None:
            yield from parse_lines(_lines_of(file, piece), piece.header, wanted)
        elif piece.header:
            file.read(piece.start)
            if file.peek(1):
                yield from parse_csv(file, piece.header, wanted)
        else:
            while data := file.read(BLOCK_BYTES) + file.readline():
                yield from parse_lines(data, None, wanted)


def _lines_of(file: Any, piece: Piece) -> bytes:
    if piece.start:
        file.seek(piece.start - 1)
        if not (piece.header and piece.start == piece.header.start):
            file.readline()  # it began in the piece before
        else:
            file.read(1)
    data = file.read(max(piece.stop - file.tell(), 0))
    if data and not data.endswith(b"\n"):
        data += file.readline()
    # The first piece to end inside a quoted cell began outside one, so its count is odd.
    if piece.header and data.count(b'"') % 2:
        raise DataError(
            "a quoted cell spans lines, or a quote is unmatched, so the file cannot be read in "
            "pieces; pass piece_bytes=None (--whole_files in a job)"
        )
    return data


class ReadBlocks(beam.PTransform):
    """Parquet, CSV or JSON Lines files as Arrow tables, for `FitGlobally` and `FitPerKey`.

    A row with text where a number belongs comes out alone as a dict, and a broken line as a
    `Rejected`; those transforms send both to their dead letters.

    Args:
        patterns: One path or glob on any of Beam's file systems, or several.
        columns: The columns to read.
        text: Those that hold levels or keys. The rest hold numbers, or ISO dates and times.
        format: "parquet", "csv" or "jsonl"; by default, as each file's name says.
        piece_bytes: The size of a worker's share of a file. None reads each file whole.
    """

    def __init__(
        self,
        patterns: FilePath | Iterable[FilePath],
        columns: Names,
        *,
        text: Names = (),
        format: str | None = None,
        piece_bytes: int | None = 32 << 20,
    ) -> None:
        super().__init__()
        if piece_bytes is not None and piece_bytes < 1:
            raise ValueError(f"piece_bytes must be positive or None, not {piece_bytes!r}")
        listed = [patterns] if isinstance(patterns, str | os.PathLike) else patterns
        self._patterns = [os.fspath(pattern) for pattern in listed]
        self._settings = wanted_columns(columns, text), format, piece_bytes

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
