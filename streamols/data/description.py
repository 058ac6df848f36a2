"""The one description of a model, which Python, river, Beam and the command line all share."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

from streamols.data.method import Method
from streamols.data.names import Names, name_list
from streamols.data.spans import Span, Unit, positive_span, units_of
from streamols.errors import StateError, listing
from streamols.kernels.limits import MOST_COLUMNS, MOST_ROBUST_COLUMNS

# These shape the sums, so states merge only if they agree in them.
SHAPES_THE_SUMS = ("intercept", "sparse", "weights", "half_life", "robust", "categories")
# These say which columns of a raw row the model reads.
NAMES_THE_COLUMNS = ("targets", "features", "keys", "weight", "time", "time_unit")

TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


@dataclass(frozen=True)
class Description:
    """What to fit. It is saved in the state, so a state knows how to read a raw row.

    Make one with `checked`, which takes the options of `Accumulator`, and then `with_columns` or
    `with_duration` where they apply.

    Attributes:
        half_life, duration: In rows, in the units of the times, or in seconds.
        time_units: The units that those two were given in, which the times must suit.
        targets, weight, time: The columns of a raw row that hold these. With no targets, they are
            passed beside the features instead, as `y`, `w` and `t`.
        time_unit: That of a `time` column of numbers, which are then turned into seconds.
        keys: The columns that say which group a row is in.
        patterns: The features and the categories as they were typed, such as "lag_*".
        method: The defaults for solving.
    """

    features: tuple[Hashable, ...] | None = None
    intercept: bool = True
    categories: tuple[Hashable, ...] = ()
    sparse: bool = False
    weights: str = "precision"
    robust: bool = False

    half_life: float | None = None
    duration: float | None = None
    time_units: frozenset[Unit] = frozenset()

    targets: tuple[Hashable, ...] = ()
    weight: Hashable = None
    time: Hashable = None
    time_unit: str | None = None
    keys: tuple[Hashable, ...] = ()
    patterns: tuple[tuple[str, ...], ...] = ()

    method: Method = field(default_factory=Method, compare=False)

    @classmethod
    def checked(
        cls,
        features: Names | None = None,
        *,
        intercept: bool = True,
        categories: Names = (),
        sparse: bool = False,
        weights: str = "precision",
        half_life: Span | None = None,
        robust: bool = False,
    ) -> Description:
        names = None if features is None else name_list(features)
        declared = name_list(categories)
        if weights not in ("precision", "frequency"):
            raise ValueError(f"weights must be 'precision' or 'frequency', not {weights!r}")
        if names is not None and (strays := [name for name in declared if name not in names]):
            raise ValueError(f"categories names {listing(strays)}, which is not among the features")
        if robust and half_life is not None:
            raise ValueError("robust errors are not supported together with half_life")
        return cls(
            features=names,
            intercept=bool(intercept),
            categories=declared,
            sparse=bool(sparse),
            weights=weights,
            robust=bool(robust),
            half_life=None if half_life is None else positive_span(half_life, "half_life"),
            time_units=units_of(half_life),
        )

    def with_columns(
        self,
        targets: Names,
        *,
        weight: Hashable = None,
        time: Hashable = None,
        time_unit: str | None = None,
        keys: Names = (),
    ) -> Description:
        """The description of a model that reads raw rows, which hold all of these by name."""
        outcomes = name_list(targets)
        if self.features is None:
            raise ValueError("name the features: a model of raw rows cannot tell them by itself")
        if not outcomes:
            raise ValueError("name a target")
        for name in self.categories:
            if name in (*outcomes, weight, time):
                raise ValueError(f"{name!r} cannot be a category: it is the target, weight or time")
        if time_unit is not None and time_unit not in TICKS_PER_SECOND:
            raise ValueError(f"time_unit must be one of {listing(TICKS_PER_SECOND)}")
        if time_unit is not None and time is None:
            raise ValueError("time_unit is the unit of a time column, so it needs one")
        return replace(
            self,
            targets=outcomes,
            weight=weight,
            time=time,
            time_unit=time_unit,
            keys=name_list(keys),
        )

    def with_duration(self, duration: Span | None) -> Description:
        """The description of a window that goes by time, unless `duration` is None."""
        if duration is None:
            return self
        return replace(
            self,
            duration=positive_span(duration, "duration"),
            time_units=self.time_units | units_of(duration),
        )

    def in_any_unit(self) -> Description:
        """The same, but a span is in the units of any numeric times, or seconds for datetimes."""
        return replace(self, time_units=frozenset())

    @property
    def reads_raw_rows(self) -> bool:
        return bool(self.targets)

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """Every column that the model reads from a raw row."""
        named = [*(self.features or ()), *self.targets, self.weight, self.time, *self.keys]
        return tuple(name for name in dict.fromkeys(named) if name is not None)

    @property
    def needs_time(self) -> bool:
        """Whether every row must have a time, since a span cannot be counted in rows."""
        return self.duration is not None or Unit.SECONDS in self.time_units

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

    def differences(self, other: Description, among: Iterable[str]) -> list[str]:
        """Which of some attributes differ. The order of features and categories does not count."""
        found = []
        for attribute in among:
            mine = getattr(self, attribute)
            theirs = getattr(other, attribute)
            if attribute in ("features", "categories"):
                mine = set(mine or ())
                theirs = set(theirs or ())
            if mine != theirs:
                found.append(attribute)
        return found

    def require_same_sums(self, other: Description, categories_in_both: Iterable[Hashable]) -> None:
        """Refuse a merge, unless the two differ at most in declaring what both hold as levels."""
        only_one_declares = set(self.categories) ^ set(other.categories)
        for attribute in self.differences(other, SHAPES_THE_SUMS):
            if attribute == "categories" and only_one_declares <= set(categories_in_both):
                continue
            values = f"{getattr(self, attribute)!r} and {getattr(other, attribute)!r}"
            raise StateError(f"the states differ in {attribute}: {values}")
