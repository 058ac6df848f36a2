"""The names behind the sums: features, targets and levels, and where each one's column is.

A schema is never changed once a model holds it. Reading data goes through a `Draft`, which makes a
new schema when it meets something new, so a failed call leaves no trace.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from streamols.data.description import Description
from streamols.data.values import (
    checked_number,
    is_missing,
    is_time,
    plain,
    plain_name,
    reads_as_number,
    to_label,
)
from streamols.errors import DataError, LimitError, StateError, listing, suggestion
from streamols.kernels.gram.accumulate import Shape

INTERCEPT, WEIGHT, TIME = "Intercept", "w", "t"


class ColumnType(enum.StrEnum):
    UNKNOWN = "u"  # only missing values so far
    NUMBER = "n"
    TIME = "d"  # a number that arrives as a datetime
    TEXT = "t"  # a category because its values are text
    CATEGORY = "c"  # a category by declaration or dtype


NUMERIC, CATEGORICAL = (ColumnType.NUMBER, ColumnType.TIME), (ColumnType.TEXT, ColumnType.CATEGORY)


@dataclass(frozen=True)
class Target:
    """A target's name, kept apart from the features': a feature may well be called "y"."""

    name: Hashable = None

    @property
    def label(self) -> Hashable:
        return "y" if self.name is None else self.name


def label_of(name: Hashable) -> Hashable:
    return name.label if isinstance(name, Target) else name


@dataclass(frozen=True)
class Schema:
    """`column_types` and `levels` are in order of arrival. A level's code counts from 1."""

    description: Description
    column_types: dict[Hashable, ColumnType] = field(default_factory=dict)
    levels: dict[tuple[Hashable, str], int] = field(default_factory=dict)
    timed: bool | None = None  # whether rows come with times, where that must not change

    @classmethod
    def start(cls, description: Description, *, numeric: bool = False) -> Schema:
        """The schema before any row. With `numeric`, only declared categories may hold text."""
        draft = Draft(cls(description, timed=description.needs_time or None))
        draft.add_features(description.features or ())
        draft.match_targets(list(description.targets), whole=True)
        if numeric:
            for name in draft.schema.features:
                if name not in description.categories:
                    draft.settle(name, ColumnType.NUMBER, "")
        return draft.schema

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
    def columns(self) -> dict[Hashable, int]:
        """Each number's column in the sums."""
        return {name: at for at, name in enumerate(self.numbers, 1)}

    @cached_property
    def level_columns(self) -> dict[Hashable, dict[str, int]]:
        """For each category, each level's column in the sums."""
        found: dict[Hashable, dict[str, int]] = {n: {} for n in self.inputs[len(self.numbers) :]}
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

    def union(self, other: Schema) -> Schema:
        """The schema of a merge, or an error that names what differs."""
        # Text is a category whether or not it was declared one.
        agreed = [name for name in self.level_columns if name in other.level_columns]
        self.description.require_same_sums(other.description, agreed)
        if (
            not self.description.sparse
            and self.is_fixed
            and other.is_fixed
            and set(self.features) != set(other.features)
        ):
            odd = [
                f
                for f in self.features + other.features
                if (f in self.column_types) != (f in other.column_types)
            ]
            raise StateError(f"the states differ in their features: only one has {listing(odd)}")
        if not self.column_types and other.column_types:
            return other.union(self)
        draft = Draft(self)
        if (
            self.description.sparse
            and self.description.features
            and other.column_types
            and not other.description.features
        ):
            draft = Draft(
                replace(self, description=other.description)
            )  # new keys are taken, whichever is first
        if other.description.reads_raw_rows and not self.description.reads_raw_rows:
            draft = Draft(replace(draft.schema, description=other.description))  # it knows more
        try:
            draft.add_features([name for name in other.features if name not in self.column_types])
            draft.match_targets([target.name for target in other.targets], whole=True)
            for name in other.features:
                draft.settle(name, other.column_types[name], "a value of the other state")
            for name, label in other.levels:
                draft.code(name, label)
            if other.timed is not None:
                draft.match_clock(other.timed)
        except DataError as error:
            raise StateError(f"the states cannot be merged: {error}") from None
        return draft.schema


class Draft:
    """A schema that grows as data are read. `schema` is the original unless something was new."""

    def __init__(self, schema: Schema) -> None:
        self._schema: Schema | None = schema
        self._shared = True
        self.description, self.timed = schema.description, schema.timed
        self.column_types, self.levels = schema.column_types, schema.levels

    @property
    def schema(self) -> Schema:
        if self._schema is None:
            self._schema = Schema(self.description, self.column_types, self.levels, self.timed)
            self._shared = True
        return self._schema

    def _edit(self) -> None:
        if self._shared:
            self.column_types, self.levels = dict(self.column_types), dict(self.levels)
        self._schema, self._shared = None, False

    def check_size(self, name: Hashable) -> None:
        most = self.description.most_columns
        if len(self.column_types) + len(self.levels) <= most:
            return
        owners = [owner for owner, _ in self.levels]
        numbers = [n for n, kind in self.column_types.items() if kind not in CATEGORICAL]
        has_target = any(isinstance(n, Target) for n in numbers)  # the first is not counted
        if len(numbers) + len(owners) - has_target <= most:
            return
        blamed = max(set(owners), key=owners.count) if len(owners) > len(numbers) else name
        raise LimitError(
            f"it takes the model past {most:,} columns, levels included"
            f"{' (the limit with robust=True)' if self.description.robust else ''}; "
            "to fit one model for each of its values, use groups (so.Grouped, or --by)",
            label_of(blamed),
        )

    def add_features(self, names: Collection[Hashable]) -> None:
        if not names:
            return
        self._edit()
        taken = set(map(str, self.column_types))
        for name in names:
            if name == INTERCEPT and self.description.intercept:
                raise DataError("the name is taken; rename it, or pass intercept=False", name)
            if str(name) in taken:
                raise DataError(f"another column is called {str(name)!r}; rename one", name)
            taken.add(str(name))
            declared = name in self.description.categories
            self.column_types[plain_name(name)] = (
                ColumnType.CATEGORY if declared else ColumnType.UNKNOWN
            )
        self.check_size(name)

    def match_features(self, keys: Collection[Hashable]) -> None:
        """Take in the keys of a row or table, as the description says."""
        if self.description.features is not None:
            return
        new = [key for key in keys if key not in self.column_types]
        if new and self.column_types and not self.description.sparse:
            cause = "not one of the features, which the first rows fixed"
            hint = suggestion(new[0], self.schema.features)
            raise DataError(f"{cause}{hint} (sparse=True lets new features appear)", new[0])
        if not self.column_types and not self.description.sparse:
            for name in self.description.categories:
                if name not in new:
                    raise DataError(
                        f"in categories, but not in the data{suggestion(name, new)}", name
                    )
        self.add_features(new)

    def match_targets(self, names: list[Hashable], *, whole: bool) -> list[Target]:
        """The target for each name. An unnamed one is the only target, whatever that is called."""
        known, given = self.schema.targets, [Target(plain_name(name)) for name in names]
        if not known and given:
            self._edit()
            self.column_types.update(dict.fromkeys(given, ColumnType.NUMBER))
            self.check_size(given[-1])
            return given
        if len(known) == len(given) == 1 and None in (known[0].name, given[0].name):
            if given[0].name is None:
                return known
            self._edit()
            self.column_types = {
                given[0] if n == known[0] else n: k for n, k in self.column_types.items()
            }
            return given
        strays = [target for target in given if target not in self.column_types]
        if strays or (whole and given and len(given) != len(known)):
            have, got = listing(t.label for t in known), listing(t.label for t in given)
            raise DataError(f"the targets are {have}, not {got}")
        return given

    def match_clock(self, timed: bool) -> None:
        if self.timed is None and self.description.half_life:
            self._edit()
            self.timed = timed
        elif self.timed is not None and self.timed != timed:
            have = (
                "by time, so every row needs t" if self.timed else "in rows, so no row may have t"
            )
            raise DataError(f"timed and untimed rows cannot mix: this model counts {have}")

    def settle(self, name: Hashable, kind: ColumnType, example: str) -> None:
        """Record what a feature holds, or refuse a mix of text and numbers."""
        known = self.column_types[name]
        if kind in (known, ColumnType.UNKNOWN):
            return
        if known is not ColumnType.UNKNOWN and (known in CATEGORICAL) != (kind in CATEGORICAL):
            mix = "a number among text" if known in CATEGORICAL else "text among numbers"
            raise DataError(
                f"{example} is {mix}; convert it, or list the column in categories", name
            )
        if known is ColumnType.UNKNOWN or kind in (ColumnType.TIME, ColumnType.CATEGORY):
            self._edit()
            self.column_types[name] = kind

    def code(self, name: Hashable, label: str) -> float:
        if (name, label) not in self.levels:
            self._edit()
            self.levels[name, label] = len(self.levels) + 1
            self.check_size(name)
        return float(self.levels[name, label])

    def cell(self, name: Hashable, value: Any) -> float:
        """A feature's value as kernels take it: a number, a level's code, or NaN."""
        if type(value) is str and (name, value) in self.levels:
            return self.code(name, value)
        kind = self.column_types[name]
        if kind is ColumnType.NUMBER and type(value) in (float, int):
            return checked_number(value, name)
        if kind is ColumnType.CATEGORY and type(value) is int:
            return self.code(name, str(value))
        if is_missing(value):
            return math.nan
        if kind is ColumnType.CATEGORY:
            return self.code(name, to_label(value, name))
        if isinstance(value, str):
            text = str.__str__(value)
            if kind not in NUMERIC and reads_as_number(text):
                raise DataError(
                    f"{text!r} is a number written as text; convert it, "
                    "or list the column in categories",
                    name,
                )
            self.settle(name, ColumnType.TEXT, repr(text))
            return self.code(name, text)
        number = checked_number(value, name)
        self.settle(
            name, ColumnType.TIME if is_time(value) else ColumnType.NUMBER, repr(plain(value))
        )
        return number


class Settled(Draft):
    """Reads data that leave the schema as it is, and refuses any other."""

    def _edit(self) -> None:
        raise DataError("something is new")


class Lookup(Draft):
    """Reads data for a prediction. A level that the model has no figure for is NaN."""

    def __init__(self, schema: Schema, known: Collection[tuple[Hashable, str]]) -> None:
        super().__init__(schema)
        self._known = known

    def settle(self, name: Hashable, kind: ColumnType, example: str) -> None:
        if self.column_types[name] is not ColumnType.UNKNOWN and (kind in CATEGORICAL) != (
            self.column_types[name] in CATEGORICAL
        ):
            super().settle(name, kind, example)  # which refuses it

    def code(self, name: Hashable, label: str) -> float:
        return float(self.levels[name, label]) if (name, label) in self._known else math.nan
