"""Where a table goes: to a file, to a pipe, or to a person at a terminal."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import polars as pl

from streamols.flags import DOCUMENT_SUFFIXES
from streamols.results import table_files
from streamols.text import aligned, number, printable

_ROWS_ON_SCREEN_AT_ONCE = 1000


def cell_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return number(value)
    return printable(value)


@dataclass(frozen=True)
class Destination:
    """The file `output`, or else standard output."""

    output: str | None = None
    as_json: bool = False

    @property
    def is_terminal(self) -> bool:
        return not self.output and sys.stdout.isatty()

    @property
    def document(self) -> str | None:
        """The output, if it is a table for people to read and not one of data."""
        if self.output and Path(self.output).suffix.lower() in DOCUMENT_SUFFIXES:
            return self.output
        return None

    def refuse_to_overwrite(self, inputs: Iterable[str | None]) -> None:
        """Refuse an output that is an input, or that the same command would read next time."""
        if not self.output:
            return
        output = Path(self.output).resolve()
        for name in filter(None, inputs):
            path = Path(name).resolve()
            if output.is_relative_to(path) or fnmatch(str(output), str(path)):
                raise ValueError(f"-o {self.output} would be among the inputs ({name})")

    def write(
        self, frames: Iterable[pl.DataFrame], *, live: bool = False, varying: bool = False
    ) -> None:
        """Write one table. The options are those of `write_table`."""
        frames = (frame.fill_nan(None) for frame in frames)
        if self.output:
            table_files.write_table(frames, self.output, live=live, varying=varying)
        elif varying and not live:
            with table_files.with_every_column(frames) as alike:
                self._print(alike)
        else:
            self._print(frames)

    def _print(self, frames: Iterable[pl.DataFrame]) -> None:
        # sys.stdout may be unbuffered, and then silently takes only part of a long write.
        with open(sys.stdout.fileno(), "wb", closefd=False) as out:
            for text in self._texts(frames):
                out.write(text.encode())
                out.flush()

    def _texts(self, frames: Iterable[pl.DataFrame]) -> Iterator[str]:
        if self.is_terminal:
            return _json_for_people(frames) if self.as_json else _table_for_people(frames)
        return table_files.as_json_lines(frames) if self.as_json else table_files.as_csv(frames)


def _json_for_people(frames: Iterable[pl.DataFrame]) -> Iterator[str]:
    """Unlike polars, `json.dumps` also escapes the control characters beyond ASCII."""
    for frame in frames:
        for piece in frame.iter_slices(_ROWS_ON_SCREEN_AT_ONCE):
            yield "".join(f"{json.dumps(row, default=str)}\n" for row in piece.to_dicts())


def _table_for_people(frames: Iterable[pl.DataFrame]) -> Iterator[str]:
    widest: list[str] = []  # each column's longest cell so far, which keeps later rows in line
    for frame in table_files.under_one_header(frames):
        for piece in frame.iter_slices(_ROWS_ON_SCREEN_AT_ONCE):
            rows = [widest or list(map(printable, piece.columns))]
            rows += [list(map(cell_text, row)) for row in piece.iter_rows()]
            lines = aligned(rows, left=())
            if widest:
                del lines[0]
            widest = [max(column, key=len) for column in zip(*rows, strict=True)]
            yield "".join(f"{line}\n" for line in lines)
