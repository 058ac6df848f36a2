"""The rows that a source gives at one time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from streamols.data.faults import Fault
from streamols.sources.files.file_mark import FileMark
from streamols.sources.kafka.partition_mark import PartitionMark
from streamols.sources.selection import ColumnContent


class Unconverted(NamedTuple):
    """Rows as a parser gave them, kept in case a column proves to hold something else.

    Attributes:
        frame: The cells.
        count_contents: Tells how many values of a column look like numbers, dates and text.
        convert_again: Converts the rows by what the columns are now taken to hold.
    """

    frame: pl.DataFrame
    count_contents: Callable[[pl.Series], dict[ColumnContent, int]]
    convert_again: Callable[[], SourceBatch]


@dataclass
class SourceBatch:
    """Some good rows of a source, and the faults of the bad rows among them.

    Attributes:
        frame: The good rows. Numbers and dates are float64, and labels are text.
        places: Each good row's line, row number or offset in the source.
        faults: One for each bad row.
        source: The name of the source.
        unit: The word for a place, such as "line".
        live: Whether the source may go on for ever.
        mark: How far the source has been read once these rows are counted.
        size: How many of the source's stored bytes the rows took.
        bad_rows: The text or cells of each bad row by its place, if the settings ask for them.
        unconverted: The same rows before conversion, while the columns are on trial.
        overturns: The columns that a trial found to hold something else, from this batch on.
    """

    frame: pl.DataFrame
    places: np.ndarray
    faults: list[Fault] = field(default_factory=list)
    source: str = ""
    unit: str = "line"
    live: bool = False
    mark: FileMark | PartitionMark | None = None
    size: int = 0
    bad_rows: dict[int, object] = field(default_factory=dict)
    unconverted: list[Unconverted] = field(default_factory=list)
    overturns: dict[str, ColumnContent] = field(default_factory=dict)

    @classmethod
    def empty(cls) -> SourceBatch:
        return cls(pl.DataFrame(), np.empty(0, np.int64))

    @classmethod
    def joined(cls, batches: list[SourceBatch]) -> SourceBatch:
        """The rows of several batches that a parser has just given, in order."""
        frames = [batch.frame for batch in batches if len(batch.frame)] or [batches[0].frame]
        return cls(
            pl.concat(frames, how="vertical_relaxed"),
            np.concatenate([batch.places for batch in batches]),
            [fault for batch in batches for fault in batch.faults],
            unconverted=[rows for batch in batches for rows in batch.unconverted],
        )

    def reject(self, faults: list[Fault]) -> None:
        """Take out the rows with these faults. A row with several keeps the first."""
        if not faults:
            return
        by_place = {fault.place: fault for fault in reversed(faults)}
        self.faults += by_place.values()
        is_good = ~np.isin(self.places, list(by_place))
        self.frame = self.frame.filter(is_good)
        self.places = self.places[is_good]

    def keep_bad_lines(self, data: bytes, lines_before: int) -> None:
        """Fill `bad_rows` from the text that was parsed into this batch."""
        if not self.faults:
            return
        lines = data.split(b"\n")
        for fault in self.faults:
            line = lines[fault.place - lines_before - 1]
            self.bad_rows[fault.place] = line.decode(errors="replace").strip()

    def describe(self, fault: Fault) -> str:
        """A fault for a message, such as "a.csv, line 7, column 'x': the value is infinite"."""
        column = "" if fault.column is None else f", column {fault.column!r}"
        return f"{self.source}, {self.unit} {fault.place}{column}: {fault.cause}"


class Parsed(NamedTuple):
    """The batch that a parser made of some text, and the bytes and lines that it took."""

    batch: SourceBatch
    size: int
    lines: int
