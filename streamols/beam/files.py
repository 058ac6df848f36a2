"""Files as Arrow tables, in pieces that workers read side by side."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Unpack

import apache_beam as beam

from streamols.beam.reader import FileReader, NotationOptions
from streamols.data.names import Names
from streamols.sources.files.pieces import Piece, may_be_split_by_lines, numbered
from streamols.state.saved.envelope import FilePath


class ReadBlocks(beam.PTransform):
    """Files in any of the formats as Arrow tables, for `FitGlobally` and `FitPerKey`.

    A bad line comes out as a `Rejected`, which those transforms send to their dead letters.
    The blocks have no timestamps, so for windows use `ReadEvents`.

    Args:
        patterns: One path, folder or glob on any of Beam's file systems, or several.
        columns: The columns to read.
        text: Those that hold levels or keys. The rest hold numbers, dates or times.
        piece_bytes: The size of a worker's share of a file. None reads each file whole.
        **notation: `sep`, `decimal`, `date_order`, `encoding`, `missing`, `names`, `comment`,
            `tables` and `sheet`, as the command line takes them. They are needed only where an
            error asks for one.

    Example:
        >>> read = ReadBlocks("gs://trips/*.parquet", ["fare", "miles"], text=["zone"])
    """

    def __init__(
        self,
        patterns: FilePath | Iterable[FilePath],
        columns: Names,
        *,
        text: Names = (),
        piece_bytes: int | None = 32 << 20,
        **notation: Unpack[NotationOptions],
    ) -> None:
        super().__init__()
        if piece_bytes is not None and piece_bytes < 1:
            raise ValueError(f"piece_bytes must be positive or None, not {piece_bytes!r}")
        if isinstance(patterns, str | os.PathLike):
            patterns = [patterns]
        self._patterns = [os.fspath(pattern) for pattern in patterns]
        self._reader = FileReader(columns, text, **notation)
        self._piece_bytes = piece_bytes

    def expand(self, pipeline: beam.pvalue.PBegin) -> beam.PCollection:
        reader = self._reader
        piece_bytes = self._piece_bytes
        files = reader.find(self._patterns)
        if files:  # A misspelt column stops the job at its launch.
            reader.split(files[0], piece_bytes)

        pieces = pipeline | beam.Create(files) | "Plan" >> beam.FlatMap(reader.split, piece_bytes)
        if any(may_be_split_by_lines(file, piece_bytes) for file in files):
            pieces |= "NumberLines" >> _NumberLines(reader)
        blocks = pieces | beam.Reshuffle() | "Read" >> beam.FlatMap(reader.blocks)
        blocks.holds_file_blocks = True  # for `refuse_windowed_files`
        return blocks


class _NumberLines(beam.PTransform):
    """Tells each piece of a text file how many lines come before it. Workers share the counting."""

    def __init__(self, reader: FileReader) -> None:
        super().__init__()
        self._reader = reader

    def expand(self, pieces: beam.PCollection) -> beam.PCollection:
        return (
            pieces
            | beam.Reshuffle()
            | beam.Map(_counted, self._reader)
            | beam.GroupByKey()
            | beam.Values()
            | beam.FlatMap(numbered)
        )


def _counted(piece: Piece, reader: FileReader) -> tuple[str, tuple[Piece, int]]:
    return piece.file.path, (piece, reader.count_lines(piece))
