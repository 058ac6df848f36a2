"""The flags that decide what a state holds, and handing a batch's columns to a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from streamols.sources.epochs import are_past_any_date
from streamols.sources.selection import ColumnContent, WantedColumns, folded
from streamols.sources.text.labels import as_keys

if TYPE_CHECKING:
    from streamols.models.accumulator import Accumulator
    from streamols.models.grouped import Grouped

_PER_SECOND = {None: 1.0, "s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_FLAGS = {"target": "-y", "features": "-x", "intercept": "--no-intercept"}
_FEW_ROWS = 50_000  # below this, importing narwhals takes longer than numbering labels in Python


@dataclass(frozen=True)
class Spec:
    """`half_life` is in rows, or in the units of `time`: seconds for dates and with `time_unit`.

    `half_life_has_unit` says how it was typed. It is None in a state that did not record that.
    """

    target: str
    features: tuple[str, ...]
    categories: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    weight: str | None = None
    frequency: bool = False
    time: str | None = None
    time_unit: str | None = None
    half_life: float | None = None
    intercept: bool = True
    robust: bool = False
    half_life_has_unit: bool | None = field(default=None, compare=False)

    @classmethod
    def from_flags(cls, half_life: float | timedelta | None, **flags: Any) -> Spec:
        has_unit = None if half_life is None else isinstance(half_life, timedelta)
        if isinstance(half_life, timedelta):
            if not flags["time"]:
                raise ValueError("a --half-life with a unit needs --time")
            half_life = half_life.total_seconds()
        spec = cls(half_life=half_life, half_life_has_unit=has_unit, **flags)
        if spec.frequency and not spec.weight:
            raise ValueError("--frequency needs --weight")
        if spec.time_unit and not spec.time:
            raise ValueError("--time-unit needs --time")
        if folded(spec.target) in map(folded, spec.features):
            raise ValueError(f"{spec.target!r} cannot be both a feature and the target")
        if both := set(spec.by) & {spec.target, spec.weight, spec.time}:
            raise ValueError(f"{both.pop()!r} cannot be both a key and a number")
        return spec

    @classmethod
    def of(cls, description: Any) -> Spec:
        units = description.time_units
        return cls(
            target=description.targets[0],
            features=description.features,
            categories=description.categories,
            by=description.keys,
            weight=description.weight,
            frequency=description.frequency,
            time=description.time,
            time_unit=description.time_unit,
            half_life=description.half_life,
            intercept=description.intercept,
            robust=description.robust,
            half_life_has_unit="seconds" in units if units else None,
        )

    def require_same(self, other: Spec, ignoring: Sequence[str] = ()) -> None:
        for name in (one.name for one in fields(self) if one.compare and one.name not in ignoring):
            mine, theirs = getattr(self, name), getattr(other, name)
            is_set = name in ("features", "categories")
            if set(mine) != set(theirs) if is_set else mine != theirs:
                flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
                values = "" if isinstance(mine, bool) else f": {_shown(mine)} and {_shown(theirs)}"
                raise ValueError(f"they differ in {flag}{values}")

    def columns(self, kept: Sequence[str] = ()) -> WantedColumns:
        roles = dict.fromkeys(self.by, ColumnContent.LABEL) | {self.target: ColumnContent.MEASURE}
        roles |= {self.time: ColumnContent.MEASURE} if self.time else {}
        roles |= {self.weight: ColumnContent.NUMBER} if self.weight else {}
        categories = [*self.categories, *(key for key in self.by if key in self.features)]
        return WantedColumns(self.features, roles, categories, kept, self.weight)

    @property
    def clock(self) -> tuple[str, float] | None:
        return (self.time, _PER_SECOND[self.time_unit]) if self.time else None

    def options(self, columns: WantedColumns) -> dict[str, Any]:
        """The arguments that models and `rolling` share."""
        half_life: float | timedelta | None = self.half_life
        if self.half_life and self.half_life_has_unit:
            half_life = timedelta(seconds=self.half_life)
        return {
            "intercept": self.intercept,
            "categories": columns.categories,
            "weights": "frequency" if self.frequency else "precision",
            "half_life": half_life,
        }

    def new_model(self, columns: WantedColumns) -> Accumulator | Grouped:
        import streamols as so

        kind = so.Grouped if self.by else so.Accumulator
        model = kind(columns.features, robust=self.robust, **self.options(columns))
        if isinstance(model, so.Grouped):
            model.key_names = self.by
        return model

    def check_span(
        self, flag: str, has_unit: bool, frame: pl.DataFrame, columns: WantedColumns
    ) -> None:
        """Refuse a span whose unit is not that of these rows' times. No one row is to blame."""
        if not self.time or self.time_unit:
            return
        if columns.contents[self.time] is ColumnContent.DATE:
            if not has_unit:
                raise ValueError(
                    f"{self.time!r} holds dates, so {flag} needs a unit, such as 7d, 12h or 30s"
                )
        elif has_unit and are_past_any_date(frame[self.time].to_numpy()):
            raise ValueError(
                f"{flag} has a unit, but the times in {self.time!r} are too large to be seconds "
                "since 1970; name their unit with --time-unit ms, us or ns"
            )

    def arguments(self, frame: pl.DataFrame, columns: WantedColumns) -> dict[str, Any]:
        """X, y, w and t."""
        if self.time_unit and self.time and columns.contents[self.time] is ColumnContent.DATE:
            raise ValueError(f"--time-unit is for numbers, but {self.time!r} holds dates")
        if self.half_life_has_unit is not None:
            self.check_span("--half-life", self.half_life_has_unit, frame, columns)
        X = table_of(frame, columns.features)
        for name in columns.features:  # a category by its type in the source stays one by type
            if columns.contents[name] is ColumnContent.LABEL and name not in columns.categories:
                X[name] = frame[name].cast(pl.Categorical)
        return {
            "X": X,
            "y": {self.target: frame[self.target].to_numpy()},
            "w": frame[self.weight].to_numpy() if self.weight else None,
            "t": frame[self.time].to_numpy() / _PER_SECOND[self.time_unit] if self.time else None,
        }


def _shown(value: Any) -> str:
    return ",".join(value) or "none" if isinstance(value, tuple) else str(value or "none")


def table_of(frame: pl.DataFrame, names: Sequence[str]) -> Any:
    if not names:
        return np.empty((len(frame), 0))
    is_long = len(frame) >= _FEW_ROWS
    return {
        column.name: column if is_long and column.dtype == pl.String else column.to_numpy()
        for column in map(frame.get_column, names)
    }


def keys_of(frame: pl.DataFrame, names: Sequence[str]) -> dict[str, Any]:
    return {name: as_keys(frame[name]) for name in names}
