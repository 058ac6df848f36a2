"""From lines of CSV or JSON to Arrow tables and dead letters, by the command line's rules."""

from __future__ import annotations

import logging
from typing import Any, NamedTuple

import polars as pl

from ..errors import DataError
from ..inputs.options import name_list
from ..reading.batch import Batch, Notation
from ..reading.cells import Cells
from ..reading.columns import Columns, Kind
from ..reading.delimited import Delimited, find_header
from ..reading.json_lines import JsonLines
from ..reading.labels import as_keys
from .formula import Names
from .outcomes import Rejected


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

    def columns(self) -> Columns:
        kinds = dict.fromkeys(self.numbers, Kind.MEASURE) | dict.fromkeys(self.text, Kind.LABEL)
        return Columns([], kinds)


class Parser:
    """Parses any part of one file, having learned from its `head` how it spells its values.

    `start` is the byte at which the rows begin.
    """

    def __init__(self, head: bytes, wanted: Wanted, is_csv: bool, live: bool) -> None:
        cells, self._wanted, self._live = Cells(wanted.columns(), wanted.notation), wanted, live
        self._lines: Delimited | JsonLines
        if is_csv:
            header = find_header(head, cells.columns, wanted.notation.sep, final=True)
            assert header is not None
            self._lines, self.start = Delimited(header, cells, live), header.size
        else:
            warn = logging.getLogger(__package__).warning
            self._lines, self.start = JsonLines(cells, warn if live else None), 0
        if rows := head[self.start : head.rfind(b"\n") + 1]:
            self._lines.parse(rows, 0, False)

    def parse(self, data: bytes, final: bool) -> tuple[list[Any], int]:
        """The records of some lines, and the bytes they took: all, if the lines are `final`."""
        if not data:
            return [], 0
        batch, size, _ = self._lines.parse(data if data.endswith(b"\n") else data + b"\n", 0, final)
        return [*self._rows(batch.frame), *self._letters(batch, data)], min(size, len(data))

    def _rows(self, frame: pl.DataFrame) -> list[Any]:
        if not len(frame):
            return []
        columns: dict[str, Any] = {name: frame[name] for name in self._wanted.numbers}
        columns |= {name: as_keys(frame[name]) for name in self._wanted.text}
        if all(isinstance(column, pl.Series) for column in columns.values()):
            return [pl.DataFrame(columns).to_arrow()]
        # Arrow has no column for a mix of numbers and text.
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _letters(self, batch: Batch, data: bytes) -> list[Rejected]:
        lines, letters = data.split(b"\n") if batch.faults else [], []
        for fault in sorted(batch.faults, key=lambda fault: fault.place):
            error = DataError(fault.cause, fault.column)
            if fault.ambiguous and not self._live:  # the rows are good, so leaving them is a loss
                raise error
            line = lines[fault.place - 1].decode(errors="replace").strip()
            letters.append(Rejected(line, str(error)))
        return letters
