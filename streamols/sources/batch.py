"""What a parser is told, and what it gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from streamols.data.faults import Fault
from streamols.sources.arguments import read_encoding, read_separator

if TYPE_CHECKING:
    from streamols.sources.selection import ColumnContent
    from streamols.sources.text.cells import Cells


@dataclass(frozen=True)
class Notation:
    """What a user says of how files are written, where that cannot be told from them."""

    sep: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    missing: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ",") or self.date_order not in (None, "dmy", "mdy"):
            raise ValueError("decimal must be '.' or ',', and date_order 'dmy' or 'mdy'")
        if isinstance(self.missing, str):
            raise ValueError("missing must be a list of words")
        object.__setattr__(self, "sep", self.sep and read_separator(self.sep))
        object.__setattr__(self, "encoding", self.encoding and read_encoding(self.encoding))


@dataclass
class SourceBatch:
    """Rows, each one's place in its source (such as its line), and the rows that were bad.

    `mark` says how far the source is read once they are counted, and `size` how many bytes of it
    they took. `unconverted` and `overturns` serve a `KindTrial`.
    """

    frame: pl.DataFrame
    places: np.ndarray
    faults: list[Fault] = field(default_factory=list)
    source: str = ""
    unit: str = "line"
    live: bool = False
    mark: Any = None
    size: int = 0
    unconverted: list[tuple[Cells, SourceBatch]] = field(default_factory=list)
    overturns: dict[str, ColumnContent] = field(default_factory=dict)

    @classmethod
    def empty(cls) -> SourceBatch:
        return cls(pl.DataFrame(), np.empty(0, np.int64))

    @classmethod
    def joined(cls, batches: list[SourceBatch]) -> SourceBatch:
        frames = [batch.frame for batch in batches if len(batch.frame)] or [batches[0].frame]
        places = np.concatenate([batch.places for batch in batches])
        faults = [fault for batch in batches for fault in batch.faults]
        unconverted = [piece for batch in batches for piece in batch.unconverted]
        frame = pl.concat(frames, how="vertical_relaxed")
        return cls(frame, places, faults, unconverted=unconverted)

    def reject(self, faults: list[Fault]) -> None:
        """Take out these rows. One with several faults keeps the first."""
        if faults:
            by_place = {fault.place: fault for fault in reversed(faults)}
            self.faults += by_place.values()
            good = ~np.isin(self.places, list(by_place))
            self.frame, self.places = self.frame.filter(good), self.places[good]

    def describe(self, fault: Fault) -> str:
        column = "" if fault.column is None else f", column {fault.column!r}"
        return f"{self.source}, {self.unit} {fault.place}{column}: {fault.cause}"
