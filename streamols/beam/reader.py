"""The reader in `streamols.sources`, set up for Beam: batches become tables and dead letters."""

from __future__ import annotations

import copy
import logging
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import TypedDict, Unpack

import numpy as np
import polars as pl
import pyarrow as pa

from streamols.beam.outcomes import Rejected
from streamols.beam.stores import BeamFileSystem
from streamols.data.description import Description
from streamols.data.names import Names, name_list
from streamols.errors import DataError, OptionSpelling, as_argument
from streamols.sources.batch import SourceBatch
from streamols.sources.files import pieces
from streamols.sources.files.file_system import FileAccess, FileStatus
from streamols.sources.files.pieces import CannotSplitError, Piece
from streamols.sources.files.tail import Tail
from streamols.sources.locate import file_source, find_files
from streamols.sources.ranges import reject_out_of_range
from streamols.sources.selection import ColumnContent, WantedColumns
from streamols.sources.settings import Notation, Settings
from streamols.sources.source_columns import columns_to_read, with_patterns_settled
from streamols.sources.text.labels import as_keys
from streamols.state.ledger import Ledger

FileRow = dict[str, Hashable]


class NotationOptions(TypedDict, total=False):
    """The fields of `Notation`, and `spell` for a job that takes them as flags."""

    sep: str | None
    decimal: str | None
    date_order: str | None
    encoding: str | None
    missing: Sequence[str] | None
    names: Sequence[str] | None
    comment: str | None
    tables: str | None
    sheet: str | None
    spell: OptionSpelling


_OPTIONS = {"spell", *(field.name for field in fields(Notation))}


def _as_reader_argument(option: str, value: object = None) -> str:
    """The readers learn from `text` which columns are categories."""
    return as_argument("text" if option == "categories" else option, value)


@contextmanager
def naming_file(path: str) -> Iterator[None]:
    """Around the reading of a file, so that an error names it."""
    try:
        yield
    except OSError as error:
        raise OSError(f"{path}: {error}") from error
    except CannotSplitError as error:
        remedy = "pass piece_bytes=None (--whole_files in a job)"
        raise DataError(f"{path}: {error}; {remedy}") from None
    except ValueError as error:
        raise DataError(f"{path}: {error}") from None


class FileReader:
    """Reads the same columns from any file or piece of one. It is sent to every worker.

    Args:
        columns, text, **notation: As for `ReadBlocks`.
    """

    def __init__(
        self, columns: Names, text: Names = (), **notation: Unpack[NotationOptions]
    ) -> None:
        if unknown := notation.keys() - _OPTIONS:
            raise TypeError(f"there is no option {min(unknown)!r}")
        notation.setdefault("spell", _as_reader_argument)
        settings = Settings(**notation, keep_bad_rows=True)
        self._access = FileAccess(
            BeamFileSystem(), settings, logging.getLogger(__package__).warning
        )

        self._text = [str(name) for name in name_list(text)]
        self._numbers = [str(name) for name in name_list(columns) if name not in self._text]
        contents = dict.fromkeys(self._numbers, ColumnContent.MEASURE)
        contents |= dict.fromkeys(self._text, ColumnContent.LABEL)
        self._columns = WantedColumns([], contents)
        self._columns.features = list(self._numbers)  # Any may be a category left undeclared.

    def find(self, patterns: Iterable[str]) -> list[FileStatus]:
        """The files that the patterns match, each once."""
        return find_files(patterns, self._access)

    def first_already_read(self, patterns: Iterable[str], ledger: Ledger) -> FileStatus | None:
        """The first of the matching files that has rows which the ledger covers."""
        if not ledger.files:
            return None
        for file in self.find(patterns):
            with naming_file(file.path):
                stored = file_source(file, self._access).stored()
                if any(map(stored.repeats, ledger.files.values())):
                    return file
        return None

    def split(self, file: FileStatus, piece_bytes: int | None) -> list[Piece]:
        with naming_file(file.path):
            return pieces.split(file, self._columns, self._access, piece_bytes)

    def count_lines(self, piece: Piece) -> int:
        with naming_file(piece.file.path):
            return pieces.count_lines(piece, self._access)

    def tail(self, file: FileStatus) -> Tail:
        with naming_file(file.path):
            return Tail(file, copy.deepcopy(self._columns), self._access)

    def batches(self, piece: Piece) -> Iterator[tuple[SourceBatch, list[Rejected]]]:
        """Each batch of a piece, with the dead letters of its bad rows."""
        with naming_file(piece.file.path):
            for batch in pieces.read_piece(piece, self._columns, self._access):
                yield batch, set_aside(batch, piece.file.path, live=False)

    def blocks(self, piece: Piece) -> Iterator[pa.Table | FileRow | Rejected]:
        """A piece's good rows as tables, or as dicts where Arrow has no type for their keys."""
        for batch, letters in self.batches(piece):
            if len(batch.frame):
                columns = self._typed_columns(batch)
                if all(isinstance(column, pl.Series) for column in columns.values()):
                    yield pl.DataFrame(columns).to_arrow()
                else:
                    yield from _as_rows(columns)
            yield from letters

    def rows(self, batch: SourceBatch) -> list[FileRow]:
        """A batch's good rows, one for each of its `places`."""
        if not len(batch.frame):
            return []
        return _as_rows(self._typed_columns(batch))

    def first_values(self, patterns: Iterable[str], name: str) -> tuple[ColumnContent, np.ndarray]:
        """What a column of numbers or dates holds, and its values in the first rows."""
        columns = copy.deepcopy(self._columns)
        rows = self._first_rows(patterns, columns)
        return columns.contents[name], np.empty(0) if rows is None else rows[name].to_numpy()

    def with_dot_explained(self, patterns: Iterable[str], description: Description) -> Description:
        """With a formula's `.` standing for the other columns of the first file."""
        columns = columns_to_read(description)
        self._first_rows(patterns, columns)
        return with_patterns_settled(description, columns)

    def _first_rows(self, patterns: Iterable[str], columns: WantedColumns) -> pl.DataFrame | None:
        """Some good rows of the first file, if it has any. Reading them settles `columns`."""
        for file in self.find(patterns)[:1]:
            with naming_file(file.path):
                for batch in file_source(file, self._access).batches(columns):
                    if batch and len(batch.frame):
                        return batch.frame
        return None

    def _typed_columns(self, batch: SourceBatch) -> dict[str, pl.Series | np.ndarray]:
        numbers = {name: batch.frame[name] for name in self._numbers}
        return {**numbers, **{name: as_keys(batch.frame[name]) for name in self._text}}


def _as_rows(columns: dict[str, pl.Series | np.ndarray]) -> list[FileRow]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def set_aside(batch: SourceBatch, path: str, *, live: bool) -> list[Rejected]:
    """The dead letters of a batch's bad rows, in order.

    Raises:
        DataError: If an option would make a row good, unless the file is `live`.
    """
    reject_out_of_range(batch)
    letters = []
    for fault in sorted(batch.faults, key=lambda fault: fault.place):
        if fault.ambiguous and not live:
            raise DataError(f"{batch.unit} {fault.place}: {fault.error()}")
        row = batch.bad_rows[fault.place]
        letters.append(Rejected(row, str(fault.error()), file=path, line=fault.place))
    return letters
