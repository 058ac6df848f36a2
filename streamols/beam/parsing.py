"""From a file's rows to Arrow tables and dead letters, by the command line's rules."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import polars as pl

from streamols.beam.outcomes import Rejected
from streamols.data.names import Names, name_list
from streamols.errors import DataError
from streamols.sources.batch import Notation, SourceBatch
from streamols.sources.formats import is_blank, is_json_lines
from streamols.sources.selection import ColumnContent, WantedColumns
from streamols.sources.text.cells import Cells
from streamols.sources.text.delimited import Delimited, find_header
from streamols.sources.text.json_lines import JsonLines
from streamols.sources.text.labels import as_keys


class Wanted(NamedTuple):
    """The columns to read: `numbers`, which may be dates, and `text`."""

    numbers: tuple[Any, ...]
    text: tuple[Any, ...]
    notation: Notation

    @classmethod
    def of(cls, columns: Names, text: Names, **notation: Any) -> Wanted:
        labels = name_list(text)
        numbers = tuple(name for name in name_list(columns) if name not in labels)
        return cls(numbers, labels, Notation(**notation))

    def cells(self, *, typed: bool = False) -> Cells:
        kinds = dict.fromkeys(self.numbers, ColumnContent.MEASURE) | dict.fromkeys(
            self.text, ColumnContent.LABEL
        )
        columns = WantedColumns([], kinds)
        columns.features = list(self.numbers)  # any of them may be a category left undeclared
        return Cells(columns, self.notation, typed=typed)

    def records(
        self, batch: SourceBatch, row_at: Callable[[int], Any], live: bool = False
    ) -> list[Any]:
        """A converted batch's good rows, then its bad ones, which `row_at` finds by place."""
        records = self._rows(batch.frame) if len(batch.frame) else []
        for fault in sorted(batch.faults, key=lambda fault: fault.place):
            error = DataError(fault.cause, fault.column)
            if fault.ambiguous and not live:  # the rows are good, so leaving them is a loss
                raise error
            records.append(Rejected(row_at(fault.place), str(error)))
        return records

    def _rows(self, frame: pl.DataFrame) -> list[Any]:
        columns: dict[str, Any] = {name: frame[name] for name in self.numbers}
        columns |= {name: as_keys(frame[name]) for name in self.text}
        if all(isinstance(column, pl.Series) for column in columns.values()):
            return [pl.DataFrame(columns).to_arrow()]
        # Arrow has no column for a mix of numbers and text.
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class Parser:
    """Parses any part of one text file, having learned from its start how it spells its values.

    `start` is the byte at which the rows begin.
    """

    def __init__(self, head: bytes, rest: Iterable[bytes], wanted: Wanted, live: bool) -> None:
        cells, self._wanted, self._live = wanted.cells(), wanted, live
        self.columns = cells.columns
        self._lines: Delimited | JsonLines
        self.is_csv = not (is_json_lines(head) or is_blank(head))
        if self.is_csv:
            header = find_header(head, cells.columns, wanted.notation.sep, final=True)
            assert header is not None
            self._lines, self.start = Delimited(header, cells, live), header.size
        else:
            warn = logging.getLogger(__package__).warning
            self._lines, self.start = JsonLines(cells, warn if live else None), 0
        if rows := head[self.start : head.rfind(b"\n") + 1 if live else None]:
            self._lines.parse(_ended(rows), 0, False)
        if isinstance(self._lines, JsonLines) and not live:
            blocks = iter(rest)  # no one piece could tell that the whole file lacks a key
            while not self._lines.has_every_key and (block := next(blocks, b"")):
                self._lines.parse(_ended(block), 0, False)
            self._lines.check_keys()

    def expect_more_rows(self) -> None:
        """For a piece that is not the file's last."""
        if isinstance(self._lines, Delimited):
            self._lines.may_end = False

    def parse(self, data: bytes, final: bool) -> tuple[list[Any], int]:
        """The records of some lines, and the bytes they took: all, if the lines are `final`."""
        if not data:
            return [], 0
        batch, size, _ = self._lines.parse(_ended(data), 0, final)
        lines = data.split(b"\n") if batch.faults else []

        def line_at(place: int) -> str:
            return lines[place - 1].decode(errors="replace").strip()

        return self._wanted.records(batch, line_at, self._live), min(size, len(data))


def _ended(lines: bytes) -> bytes:
    return lines if lines.endswith(b"\n") else lines + b"\n"
