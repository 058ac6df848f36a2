"""What passes from the sources to the commands."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Settings:
    """The flags that say how to read."""

    sep: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    skip_bad: bool = False
    follow: bool | None = None
    kafka: tuple[str, ...] = field(default=(), repr=False)
    kafka_config: str | None = None
    allow_gaps: bool = False


class Fault(NamedTuple):
    """A bad row. It is `ambiguous` if a flag would make it good, so skipping it would be a loss."""

    place: int
    cause: str
    column: str | None = None
    ambiguous: bool = False


@dataclass
class Batch:
    """Rows, each one's place in its source (such as its line), and the rows that were bad.

    `mark` says how far the source is read once they are counted, and `size` how many bytes of it
    they took.
    """

    frame: pl.DataFrame
    places: np.ndarray
    faults: list[Fault] = field(default_factory=list)
    source: str = ""
    unit: str = "line"
    live: bool = False
    mark: Any = None
    size: int = 0

    @classmethod
    def empty(cls) -> Batch:
        return cls(pl.DataFrame(), np.empty(0, np.int64))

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
