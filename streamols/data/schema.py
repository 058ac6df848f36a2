"""The names behind the sums: features, targets and levels, and where each one's column is.

A schema is never changed once a model holds it. New ones are made in `draft`.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from streamols.data.description import Description
from streamols.data.formula.factors import FormulaFactor
from streamols.data.formula.terms import Formula
from streamols.kernels.gram.accumulate import Shape

INTERCEPT = "Intercept"
WEIGHT = "w"
TIME = "t"


class ColumnType(enum.StrEnum):
    """What a feature holds. The letters are those of the saved format."""

    UNKNOWN = "u"  # only missing values so far
    NUMBER = "n"
    TIME = "d"  # a number that arrives as a datetime
    TEXT = "t"  # a category because its values are text
    CATEGORY = "c"  # a category by declaration or dtype


NUMERIC = (ColumnType.NUMBER, ColumnType.TIME)
CATEGORICAL = (ColumnType.TEXT, ColumnType.CATEGORY)


@dataclass(frozen=True)
class Target:
    """A target's name, kept apart from the features': a feature may well be called "y"."""

    name: Hashable = None

    @property
    def label(self) -> Hashable:
        return "y" if self.name is None else self.name


# One level of each category in an interaction.
Cell = tuple[str, ...]
# A level's label. An interaction of categories alone has cells for its levels.
Label = str | Cell


class ProductName(NamedTuple):
    """The name of one numeric feature of an interaction. See `formula.interactions`."""

    term: str
    places: tuple[int, ...]
    cell: Cell


def label_of(name: Hashable) -> Hashable:
    if isinstance(name, ProductName):
        return name.term
    return name.label if isinstance(name, Target) else name


@dataclass(frozen=True)
class Schema:
    """The columns of a model's sums.

    Attributes:
        column_types: The features and the targets, in order of arrival.
        levels: The code of each (feature, label), counted from 1 in order of arrival.
        timed: Whether rows come with times, where that must not change; else None.
        level_orders: For a formula's ordered categoricals, the order of their labels.
    """

    description: Description
    column_types: dict[Hashable, ColumnType] = field(default_factory=dict)
    levels: dict[tuple[Hashable, Label], int] = field(default_factory=dict)
    timed: bool | None = None
    level_orders: dict[Hashable, tuple[str, ...]] = field(default_factory=dict)

    @property
    def formula(self) -> Formula | None:
        """The formula, once its columns are known."""
        return None if self.description.awaits_columns else self.description.formula

    @cached_property
    def features(self) -> list[Hashable]:
        return [name for name in self.column_types if not isinstance(name, Target)]

    @cached_property
    def targets(self) -> list[Target]:
        return [name for name in self.column_types if isinstance(name, Target)]

    @cached_property
    def numbers(self) -> list[Hashable]:
        return [name for name, kind in self.column_types.items() if kind not in CATEGORICAL]

    @cached_property
    def inputs(self) -> list[Hashable]:
        """The order that kernels take them in: numbers, then categories."""
        return self.numbers + [
            name for name, kind in self.column_types.items() if kind in CATEGORICAL
        ]

    @cached_property
    def input_labels(self) -> list[Hashable]:
        return [*map(label_of, self.inputs), WEIGHT, TIME]

    @cached_property
    def factors(self) -> dict[Hashable, FormulaFactor]:
        """The formula's factor behind each feature and target that is not an interaction's."""
        if self.formula is None:
            return {}
        targets = [(Target(factor.name), factor) for factor in self.formula.targets]
        return dict([*self.formula.features.items(), *targets])

    @cached_property
    def missing_labels(self) -> list[Hashable]:
        """What to blame where each input is missing; None if another input says the same."""
        if self.formula is None:
            return self.input_labels
        labels: list[Hashable] = []
        for name in self.inputs:
            label = name.label if isinstance(name, Target) else None
            if factor := self.factors.get(name):
                label = factor.columns[0] if len(factor.columns) == 1 else factor.name
            labels.append(None if label in labels else label)
        return [*labels, WEIGHT, TIME]

    @cached_property
    def columns(self) -> dict[Hashable, int]:
        """Each number's column in the sums."""
        return {name: at for at, name in enumerate(self.numbers, 1)}

    @cached_property
    def level_columns(self) -> dict[Hashable, dict[Any, int]]:
        """For each category, each level's column in the sums."""
        found: dict[Hashable, dict[Any, int]] = {n: {} for n in self.inputs[len(self.numbers) :]}
        for (name, label), code in self.levels.items():
            found[name][label] = len(self.numbers) + code
        return found

    @cached_property
    def column_labels(self) -> list[Hashable]:
        return [WEIGHT, *map(label_of, self.numbers), *(name for name, _ in self.levels)]

    @cached_property
    def shape(self) -> Shape:
        return Shape(
            len(self.numbers), len(self.column_types) - len(self.numbers), len(self.levels)
        )

    @property
    def is_fixed(self) -> bool:
        """Whether the features are settled."""
        return self.description.features is not None or (
            bool(self.column_types) and not self.description.sparse
        )

    def described_as(self, description: Description) -> Schema:
        """The same columns under another description, which must shape the sums alike."""
        return replace(self, description=description)
