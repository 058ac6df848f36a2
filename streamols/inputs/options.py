"""The options that every kind of model shares, checked once."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

from ..errors import StateError, listing
from ..kernels.limits import MOST_COLUMNS, MOST_ROBUST_COLUMNS
from .spans import Span as Span
from .spans import UncheckedSpan as UncheckedSpan
from .spans import Unit, has_unit, units_of
from .spans import positive_span as positive_span
from .spans import window_lengths as window_lengths
from .values import plain_name

# States merge only if they agree in these.
SHARED_OPTIONS = ("intercept", "sparse", "weights", "half_life", "robust", "categories")


def name_list(names: Iterable[Hashable] | str) -> tuple[Hashable, ...]:
    listed = (names,) if isinstance(names, str) else tuple(map(plain_name, names))
    if repeated := [name for name, count in Counter(listed).items() if count > 1]:
        raise ValueError(f"{listing(repeated)} is named more than once")
    return listed


@dataclass(frozen=True)
class Options:
    """See `Accumulator`. A window also has a `duration`.

    `needs_time` is set when a span cannot be in rows, and `time_units` are those that it had.
    """

    features: tuple[Hashable, ...] | None = None
    intercept: bool = True
    categories: tuple[Hashable, ...] = ()
    sparse: bool = False
    weights: str = "precision"
    half_life: float | None = None
    robust: bool = False
    needs_time: bool = False
    time_units: frozenset[Unit] = frozenset()
    duration: float | None = None

    @classmethod
    def checked(
        cls,
        features: Iterable[Hashable] | None = None,
        *,
        intercept: bool = True,
        categories: Iterable[Hashable] = (),
        sparse: bool = False,
        weights: str = "precision",
        half_life: Span | None = None,
        robust: bool = False,
    ) -> Options:
        names, declared = None if features is None else name_list(features), name_list(categories)
        if weights not in ("precision", "frequency"):
            raise ValueError(f"weights must be 'precision' or 'frequency', not {weights!r}")
        if names is not None and (strays := [name for name in declared if name not in names]):
            raise ValueError(f"categories names {listing(strays)}, which is not among the features")
        if robust and half_life is not None:
            raise ValueError("robust errors are not supported together with half_life")
        span = None if half_life is None else positive_span(half_life, "half_life")
        return cls(
            features=names,
            intercept=bool(intercept),
            categories=declared,
            sparse=bool(sparse),
            weights=weights,
            half_life=span,
            robust=bool(robust),
            needs_time=has_unit(half_life),
            time_units=units_of(half_life),
        )

    def with_duration(self, duration: Span | None) -> Options:
        if duration is None:
            return self
        return replace(
            self,
            duration=positive_span(duration, "duration"),
            needs_time=True,
            time_units=self.time_units | units_of(duration),
        )

    def in_any_unit(self) -> Options:
        """The same, but a span is in the units of any numeric times, or seconds for datetimes."""
        return replace(self, time_units=frozenset())

    @property
    def time_span(self) -> float:
        """The time over which the model forgets; infinite if it never does."""
        return min(self.half_life or math.inf, self.duration or math.inf)

    @property
    def frequency(self) -> bool:
        return self.weights == "frequency"

    @property
    def most_columns(self) -> int:
        """Levels included; the constant and the first target are not counted."""
        return MOST_ROBUST_COLUMNS if self.robust else MOST_COLUMNS

    @property
    def safe_size(self) -> float:
        """No number of rows with values under this size can overflow the sums."""
        return 1e35 if self.robust else 1e80

    def require_same(self, other: Options, categories_in_both: Iterable[Hashable]) -> None:
        for option in SHARED_OPTIONS:
            mine, theirs = getattr(self, option), getattr(other, option)
            differ = mine != theirs
            if option == "categories":
                differ = (set(mine) ^ set(theirs)).difference(categories_in_both)
            if differ:
                raise StateError(f"the states differ in {option}: {mine!r} and {theirs!r}")
