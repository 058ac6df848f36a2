"""Sums with their names: the value that every model holds, merges and solves."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamols.data.layouts import places_in
from streamols.data.schema import Schema
from streamols.data.screen import named
from streamols.data.time_sizes import TimeSizes
from streamols.data.values import to_label
from streamols.errors import DataError, StateError
from streamols.estimators.design import Design, Reference, choose_design
from streamols.estimators.estimate import check_penalty, least_squares
from streamols.inference.robust import make_robust
from streamols.kernels.columns.rows import OutOfRange, Rows
from streamols.kernels.gram.parallel import Overflow
from streamols.kernels.limits import SMALLEST_SUM
from streamols.results.fit import Fit
from streamols.state.ledger import NOTHING_READ, Ledger
from streamols.state.room import room_for
from streamols.state.sums import Sums

_SMALLEST_SQUARES = SMALLEST_SUM * 1e10
_TOO_TINY = "its values are too tiny to square; rescale it"


def check_not_tiny(schema: Schema, matrix: np.ndarray) -> None:
    """Refuse rows, in the order of `schema.inputs`, where a column vanishes when squared."""
    smallest = _SMALLEST_SQUARES**0.5
    clear = (np.abs(matrix[:: len(matrix) // 64 + 1]) >= smallest).any(axis=0)
    for at in np.flatnonzero(~clear[: len(schema.numbers)]):
        if 0.0 < np.fmax.reduce(np.abs(matrix[:, at]), initial=0.0) < smallest:
            raise DataError(_TOO_TINY, schema.input_labels[at])


def _room_for_slots(schema: Schema, slots: int) -> AbstractContextManager[None]:
    if slots < 2:  # the limit on columns keeps one fit small enough
        return nullcontext()
    size = 8 * slots * State.empty(schema, 0).sums.floats_per_slot
    return room_for(schema, size, f"{slots:,} groups")


@dataclass(frozen=True)
class State:
    """`window_end` is the greatest time that a window has seen, used or not."""

    schema: Schema
    sums: Sums
    is_window: bool = False
    time_sizes: TimeSizes = field(default_factory=TimeSizes)
    window_end: float = -np.inf
    ledger: Ledger = NOTHING_READ

    @classmethod
    def empty(cls, schema: Schema, slots: int = 1) -> State:
        options = schema.description
        with _room_for_slots(schema, slots):
            return cls(schema, Sums.empty(schema.shape, options.half_life, options.robust, slots))

    @property
    def latest_time(self) -> float:
        """The time that rows age from; minus infinity before the first."""
        return max(float(self.sums.clock.max(initial=-np.inf)), self.window_end)

    def with_schema(self, schema: Schema) -> State:
        return replace(self, schema=schema)

    def with_ledger(self, ledger: Ledger) -> State:
        return replace(self, ledger=ledger)

    def slots(self, which: slice | list[int] | np.ndarray) -> State:
        return replace(self, sums=self.sums.take(which))

    def sums_under(self, schema: Schema, *, copy: bool) -> Sums:
        """The sums laid out for a schema that contains this one."""
        mine = self.schema
        is_laid_out = schema is mine or (
            schema.inputs == mine.inputs
            and schema.levels == mine.levels
            and schema.shape == mine.shape
        )
        if is_laid_out and not copy:
            return self.sums
        with _room_for_slots(schema, len(self.sums)):
            if is_laid_out:
                return self.sums.copy()
            if not self.sums.tally.any():
                return State.empty(schema, len(self.sums)).sums
            return self.sums.take(slice(len(self.sums))).rearranged(
                schema.shape, *places_in(mine, schema)
            )

    def with_rows(
        self, schema: Schema, rows: Rows, start: int = 0, edges: np.ndarray | None = None
    ) -> State:
        sums = self.sums_under(schema, copy=True)
        try:
            sums.add(rows, schema.description.frequency, edges)
        except (OutOfRange, Overflow) as error:
            raise named(error, schema, start) from None
        sizes = self.time_sizes
        if schema.description.half_life:
            sizes += TimeSizes.of(rows.times)
        return State(schema, sums, time_sizes=sizes, ledger=self.ledger)

    def merged(self, other: State, sign: float = 1.0) -> State:
        ledger = self.ledger.merged(other.ledger) if sign > 0 else self.ledger
        schema = self.schema if other.schema is self.schema else self.schema.union(other.schema)
        sums = self.sums_under(schema, copy=True)
        try:
            sums.merge(other.sums_under(schema, copy=False), sign)
        except Overflow as error:
            raise named(error, schema) from None
        return State(schema, sums, time_sizes=self.time_sizes + other.time_sizes, ledger=ledger)

    def check_clock(self) -> None:
        if self.time_sizes.counts:
            self.time_sizes.refuse_false_clock(self.latest_time, self.schema.description.time_span)

    def check_order_free(self, other: State) -> None:
        """Refuse to merge two histories whose decay is counted in rows."""
        untimed = self.schema.timed is False and other.schema.timed is False
        if untimed and self.schema.description.half_life:
            raise StateError(
                "a half-life counted in rows depends on their order, so these states cannot "
                "merge; pass t= to decay by time"
            )

    def too_tiny(self) -> np.ndarray:
        """By slot and column, whether its values are nonzero yet vanish when squared."""
        sums, squares = self.sums, self.sums.diagonal
        # Under decay a column may simply have faded away, and is then aliased.
        smallest = _SMALLEST_SQUARES ** (0.5 if sums.robust else 1.0)  # fourth powers, if robust
        tiny = squares < (-np.inf if sums.half_life else smallest)
        if tiny.any():
            origin = sums.origin
            tiny &= (sums.filled > 0.0) & (squares[:, :1] * origin * origin < smallest)
        return tiny

    def check_scale(self) -> None:
        if (tiny := self.too_tiny()).any():
            column = self.schema.column_labels[int(np.argmax(tiny.any(axis=0)))]
            raise DataError(_TOO_TINY, column)

    def covariance_kind(self, cov: str | None) -> str:
        robust = self.schema.description.robust
        if cov not in (None, "classical", "HC0", "HC1"):
            raise ValueError(f"cov must be 'classical', 'HC0' or 'HC1', not {cov!r}")
        if cov in ("HC0", "HC1") and not robust:
            raise ValueError(f"{cov} errors need a state that was built with robust=True")
        return cov or ("HC1" if robust else "classical")

    def design(
        self,
        features: Iterable[Hashable] | None = None,
        target: Hashable = None,
        reference: Reference = None,
        *,
        penalised: bool = False,
        one_of_many: bool = False,
    ) -> Design:
        """A group, as `one_of_many`, falls back to its first level if it lacks the reference."""
        self.check_scale()
        self.check_clock()
        design = choose_design(self.schema, features, target)
        design = design.for_rows(self.sums, penalised=penalised, reference=reference)
        for feature, level in () if one_of_many else (reference or {}).items():
            label = to_label(level, feature)
            if (feature, label) not in design.seen or design.references.get(
                feature, label
            ) != label:
                raise ValueError(
                    f"the level {level!r} of {feature!r} has no rows, or next to no weight"
                )
        return design

    def solve(
        self,
        features: Iterable[Hashable] | None = None,
        target: Hashable = None,
        ridge: float = 0.0,
        reference: Reference = None,
        cov: str | None = None,
        *,
        one_of_many: bool = False,
    ) -> Fit:
        ridge, kind = check_penalty(ridge, "ridge"), self.covariance_kind(cov)
        if ridge and cov in ("HC0", "HC1"):
            raise ValueError("a ridge fit has no standard errors, robust or not")
        design = self.design(
            features, target, reference, penalised=ridge > 0, one_of_many=one_of_many
        )
        estimate = least_squares(design, self.sums, ridge)
        estimate.is_window = self.is_window
        if kind != "classical" and not ridge:
            make_robust(estimate, self.sums, kind)
        return Fit(estimate)

    def refuse_decay(self, what: str) -> None:
        if self.sums.half_life:
            raise ValueError(f"{what} is not supported for a state with a half-life")


def state_of(model: Any, *, grouped: bool = False) -> State:
    """The state of a model of the kind that a function takes."""
    if (
        not hasattr(model, "solve")
        or not callable(getattr(model, "state", None))
        or hasattr(model, "total") != grouped
    ):
        wanted = "a Grouped" if grouped else "an Accumulator or Window (or a Grouped's total())"
        raise TypeError(f"this needs {wanted}, not {type(model).__name__}")
    return model.copy().state() if grouped else model.state()
