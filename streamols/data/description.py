"""The one description of a model, which Python, river, Beam and the command line all share."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from streamols.data.formula.factors import Need
from streamols.data.formula.terms import Filter, Formula
from streamols.data.method import Method
from streamols.data.names import Names, name_list
from streamols.data.spans import Span, Unit, positive_span, units_of
from streamols.errors import StateError, listing
from streamols.kernels.limits import MOST_COLUMNS, MOST_ROBUST_COLUMNS

# These shape the sums, so states merge only if they agree in them.
SHAPES_THE_SUMS = (
    *("formula", "where", "intercept", "sparse"),
    *("weights", "half_life", "robust", "categories"),
)
# These say which columns of a raw row the model reads.
NAMES_THE_COLUMNS = ("targets", "features", "keys", "weight", "time", "time_unit")

TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def _text(value: object, option: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{option} must be text, not a {type(value).__name__}")
    return value


@dataclass(frozen=True)
class Description:
    """What to fit. It is saved in the state, so a state knows how to read a raw row.

    Make one with `checked`, which takes the options of `Accumulator`, and then `with_columns` or
    `with_duration` where they apply.

    Attributes:
        formula: If there is one, `features` and `targets` are its names in the sums, such as
            "log(fare)", and not columns of a raw row.
        where: The filter that a raw row must pass before anything else is read from it.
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
    formula: Formula | None = None
    where: Filter | None = None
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
        formula: str | Formula | None = None,
        where: str | None = None,
        weight: Hashable = None,
        time: Hashable = None,
        time_unit: str | None = None,
        intercept: bool = True,
        categories: Names = (),
        sparse: bool = False,
        weights: str = "precision",
        half_life: Span | None = None,
        robust: bool = False,
    ) -> Description:
        names = None if features is None else name_list(features)
        if weights not in ("precision", "frequency"):
            raise ValueError(f"weights must be 'precision' or 'frequency', not {weights!r}")
        if robust and half_life is not None:
            raise ValueError("robust errors are not supported together with half_life")
        description = cls(
            features=names,
            where=None if where is None else Filter.parse(_text(where, "where")),
            intercept=bool(intercept),
            categories=name_list(categories),
            sparse=bool(sparse),
            weights=weights,
            robust=bool(robust),
            half_life=None if half_life is None else positive_span(half_life, "half_life"),
            time_units=units_of(half_life),
            weight=weight,
            time=time,
            time_unit=time_unit,
        )
        if formula is None:
            return description._with_names_checked()
        if names is not None:
            raise ValueError("give either features or a formula, which names its own")
        if sparse:
            raise ValueError("a model with a formula cannot be sparse: its terms are fixed")
        if not isinstance(formula, Formula):
            formula = Formula.parse(_text(formula, "formula"))
        if formula.intercept and not intercept:
            raise ValueError("a formula says for itself that it has no intercept: add '- 1' to it")
        return description._with_formula(formula)

    def _with_formula(self, formula: Formula) -> Description:
        method = replace(
            self.method,
            endogenous=tuple(term.name for term in formula.endogenous) or self.method.endogenous,
            instruments=tuple(term.name for term in formula.instruments) or self.method.instruments,
        )
        return replace(
            self,
            formula=formula,
            features=tuple(formula.features),
            targets=tuple(target.name for target in formula.targets) or self.targets,
            intercept=formula.intercept,
            method=method,
        )._with_names_checked()

    def _with_names_checked(self) -> Description:
        if self.features is not None and not self.awaits_columns:
            known = self.features if self.formula is None else self.formula.columns
            if strays := [name for name in self.categories if name not in known]:
                raise ValueError(
                    f"categories names {listing(strays)}, which is not among the features"
                )
        for name in self.categories:
            if name in (*self.targets, self.weight, self.time):
                raise ValueError(f"{name!r} cannot be a category: it is the target, weight or time")
        if self.time_unit is not None and self.time_unit not in TICKS_PER_SECOND:
            raise ValueError(f"time_unit must be one of {listing(TICKS_PER_SECOND)}")
        if self.time_unit is not None and self.time is None:
            raise ValueError("time_unit is the unit of a time column, so it needs one")
        return self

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
        if self.formula and self.targets and outcomes != self.targets:
            raise ValueError("the formula's left side is the target, so name no other")
        return replace(
            self,
            targets=outcomes,
            weight=self.weight if weight is None else weight,
            time=self.time if time is None else time,
            time_unit=time_unit or self.time_unit,
            keys=name_list(keys) or self.keys,
        )._with_names_checked()

    def with_keys(self, names: Names) -> Description:
        return replace(self, keys=name_list(names))

    def with_dot(self, columns: Iterable[Hashable]) -> Description:
        """With a formula's `.` standing for those of the `columns` that have no other role."""
        if self.formula is None or not self.awaits_columns:
            return self
        taken = [*self.targets, self.weight, self.time, *self.keys]
        return self._with_formula(self.formula.with_dot(columns, taken))

    def with_header(self, header: Sequence[Hashable]) -> Description:
        """As `with_dot`, given all of a source's columns."""
        self.check_header(header)
        return self.with_dot(header)

    def check_header(self, header: Sequence[Hashable]) -> None:
        """Refuse a misspelt column that is taken from `.`, which would leave the real one in."""
        if self.formula is not None and self.awaits_columns and header:
            self.formula.check_removed_columns(header)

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
    def awaits_columns(self) -> bool:
        """Whether the formula has a `.` that the first rows are still to explain."""
        return self.formula is not None and self.formula.awaits_columns

    @property
    def computes_targets(self) -> bool:
        """Whether the targets are a formula's left side."""
        return self.formula is not None and bool(self.formula.targets)

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """Every column that the model reads from a raw row."""
        return tuple(self.column_needs)

    @cached_property
    def column_needs(self) -> dict[Hashable, Need]:
        """What each column of a raw row must hold."""
        uses: list[tuple[Hashable, Need]] = []
        if self.formula is None:
            uses += [(name, Need.EITHER) for name in self.features or ()]
        else:
            uses += self.formula.column_uses()
        if not self.computes_targets:
            uses += [(name, Need.NUMBER) for name in self.targets]
        uses += [(name, Need.NUMBER) for name in (self.weight, self.time) if name is not None]
        uses += [(name, Need.LABEL) for name in self.keys]
        uses += self.where.column_uses() if self.where else ()
        needs: dict[Hashable, Need] = {}
        for name, need in uses:
            if need is Need.EITHER and name in self.categories:
                need = Need.LABEL
            needs[name] = max(needs.get(name, need), need, key=list(Need).index)
        return needs

    @property
    def ticks_per_second(self) -> float:
        """Of the numbers in the `time` column."""
        return TICKS_PER_SECOND[self.time_unit or "s"]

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
            elif attribute == "formula" and (self.awaits_columns or other.awaits_columns):
                mine = str(mine)
                theirs = str(theirs)
            is_implied = attribute in ("features", "targets") and self.formula and other.formula
            if mine != theirs and not is_implied:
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
