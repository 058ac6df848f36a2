"""The options that every kind of model shares, checked once."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral
from typing import Any

from ..errors import StateError, listing
from ..kernels.limits import MOST_COLUMNS, MOST_ROBUST_COLUMNS
from .values import is_time, plain_name, to_number

Span = float | timedelta

# States merge only if they agree in these.
SHARED_OPTIONS = ("intercept", "sparse", "weights", "half_life", "robust", "categories")


def name_list(names: Iterable[Hashable] | str) -> tuple[Hashable, ...]:
    listed = (names,) if isinstance(names, str) else tuple(map(plain_name, names))
    if repeated := [name for name, count in Counter(listed).items() if count > 1]:
        raise ValueError(f"{listing(repeated)} is named more than once")
    return listed


def positive_span(value: Any, option: str) -> float:
    """A length of time as a number; a timedelta gives seconds."""
    span = math.nan if isinstance(value, str | bool) else to_number(value, option)
    if not 0 < span < math.inf:
        raise ValueError(f"{option} must be a positive number or timedelta, not {value!r}")
    return span


def window_lengths(size: Any, duration: Any, option: str) -> tuple[int, float]:
    """A window's length in rows and in time; the one not given is 0."""
    if size is not None and duration is not None:
        raise ValueError(f"pass {option}= or duration=, not both")
    if size is not None and (isinstance(size, bool) or not isinstance(size, Integral) or size < 1):
        raise ValueError(f"{option} must be a positive whole number of rows, not {size!r}")
    span = 0.0 if duration is None else positive_span(duration, "duration")
    return min(int(size or 0), 2**52), span


@dataclass(frozen=True)
class Options:
    """See `Accumulator`. `needs_time` is set when a span was given as a timedelta."""

    features: tuple[Hashable, ...] | None = None
    intercept: bool = True
    categories: tuple[Hashable, ...] = ()
    sparse: bool = False
    weights: str = "precision"
    half_life: float | None = None
    robust: bool = False
    needs_time: bool = False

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
        timed = is_time(half_life)
        return cls(
            names, bool(intercept), declared, bool(sparse), weights, span, bool(robust), timed
        )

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
