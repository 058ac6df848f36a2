"""A schema that grows as rows are read, and the rules for what a feature's value means.

A schema is never changed once a model holds it. Reading goes through a `Draft`, which makes a new
schema when it meets something new, so a call that fails leaves no trace.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace

from streamols.data.description import Description
from streamols.data.formula.factors import FactorKind
from streamols.data.schema import (
    CATEGORICAL,
    INTERCEPT,
    NUMERIC,
    ColumnType,
    Label,
    Schema,
    Target,
    label_of,
)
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


class Draft:
    """`schema` is the schema that the draft began with, unless something has been new."""

    def __init__(self, schema: Schema) -> None:
        self.description = schema.description
        self.column_types = schema.column_types
        self.levels = schema.levels
        self.timed = schema.timed
        self.level_orders = schema.level_orders
        self._schema: Schema | None = schema  # None while there are changes that no schema has

    @property
    def schema(self) -> Schema:
        if self._schema is None:
            self._schema = Schema(
                self.description, self.column_types, self.levels, self.timed, self.level_orders
            )
        return self._schema

    def _edit(self) -> None:
        """Call before any change. The dicts may still belong to a schema."""
        if self._schema is not None:
            self.column_types = dict(self.column_types)
            self.levels = dict(self.levels)
            self._schema = None

    def check_size(self, newest: Hashable) -> None:
        """Refuse too many columns. The category with the most levels, or `newest`, is to blame."""
        most = self.description.most_columns
        if len(self.column_types) + len(self.levels) <= most:
            return
        numbers = [name for name, held in self.column_types.items() if held not in CATEGORICAL]
        has_target = any(isinstance(name, Target) for name in numbers)  # the first is not counted
        if len(numbers) + len(self.levels) - has_target <= most:
            return
        blamed = newest
        if len(self.levels) > len(numbers):
            ((blamed, _),) = Counter(category for category, _ in self.levels).most_common(1)
        why = " (the limit with robust=True)" if self.description.robust else ""
        raise LimitError(
            f"it takes the model past {most:,} columns, levels included{why}; "
            "to fit one model for each of its values, use groups, with it as their key",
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
            is_declared = name in self.description.categories
            held = ColumnType.CATEGORY if is_declared else ColumnType.UNKNOWN
            self.column_types[plain_name(name)] = held
        self.check_size(name)

    def add_derived(self, names: Sequence[Hashable], held: ColumnType) -> None:
        """Add whichever are new of some features that a formula works out from others."""
        if new := [name for name in names if name not in self.column_types]:
            self._edit()
            self.column_types.update(dict.fromkeys(new, held))
            self.check_size(new[-1])

    def order_levels(self, name: Hashable, labels: Sequence[str]) -> None:
        """Record the order of a formula's category. Of two orders the longer wins, since a shard
        may list only its own levels, and then the lesser, so that it does not matter which came
        first.
        """
        order = tuple(labels[: self.description.most_columns])
        known = self.level_orders.get(name, ())
        if self.description.formula and (-len(order), order) < (-len(known), known):
            self._edit()
            self.level_orders = self.level_orders | {name: order}

    def match_features(self, names: Collection[Hashable]) -> None:
        """Take in the names of a row or a table, as the description allows."""
        if self.description.features is not None:
            return
        new = [name for name in names if name not in self.column_types]
        if not self.description.sparse:
            if new and self.column_types:
                cause = "not one of the features, which the first rows fixed"
                hint = suggestion(new[0], self.schema.features)
                raise DataError(f"{cause}{hint} (sparse=True lets new features appear)", new[0])
            for name in self.description.categories:
                if not self.column_types and name not in new:
                    hint = suggestion(name, new)
                    raise DataError(f"in categories, but not in the data{hint}", name)
        self.add_features(new)

    def match_targets(self, names: list[Hashable], *, whole: bool) -> list[Target]:
        """The target for each name. An unnamed one is the only target, whatever that is called.

        With `whole`, the names must include every target.
        """
        known = self.schema.targets
        given = [Target(plain_name(name)) for name in names]
        if not known and given:
            self._edit()
            self.column_types.update(dict.fromkeys(given, ColumnType.NUMBER))
            self.check_size(given[-1])
            return given
        if len(known) == len(given) == 1:
            if given[0].name is None:
                return known
            if known[0].name is None:
                self._rename(known[0], given[0])
                return given
        has_strays = any(target not in self.column_types for target in given)
        if has_strays or (whole and given and len(given) != len(known)):
            expected = listing(target.label for target in known)
            found = listing(target.label for target in given)
            raise DataError(f"the targets are {expected}, not {found}")
        return given

    def _rename(self, old: Hashable, new: Hashable) -> None:
        self._edit()
        renamed = [new if name == old else name for name in self.column_types]
        self.column_types = dict(zip(renamed, self.column_types.values(), strict=True))

    def match_clock(self, timed: bool) -> None:
        """Record whether rows come with times, which cannot change under a half-life."""
        if self.timed is None:
            if self.description.half_life:
                self._edit()
                self.timed = timed
        elif self.timed != timed:
            how = "by time, so every row needs t" if self.timed else "in rows, so no row may have t"
            raise DataError(f"timed and untimed rows cannot mix: this model counts {how}")

    def settle(self, name: Hashable, found: ColumnType, example: str) -> None:
        """Record what a feature holds, or refuse a mix of text and numbers."""
        known = self.column_types[name]
        if found in (known, ColumnType.UNKNOWN):
            return
        self._refuse_mix(name, found, example)
        if known is ColumnType.UNKNOWN or found in (ColumnType.TIME, ColumnType.CATEGORY):
            self._edit()
            self.column_types[name] = found

    def _refuse_mix(self, name: Hashable, found: ColumnType, example: str) -> None:
        known = self.column_types[name]
        if known is not ColumnType.UNKNOWN and (known in CATEGORICAL) != (found in CATEGORICAL):
            mix = "a number among text" if known in CATEGORICAL else "text among numbers"
            raise DataError(f"{example} is {mix}; {self._how_to_declare(name)}", name)

    def _how_to_declare(self, name: Hashable) -> str:
        if self.description.formula:
            return "convert it, or make the column a category with C(...) or categories"
        return "convert it, or list the column in categories"

    def code(self, name: Hashable, label: Label) -> float:
        """A level's code, which is a new one if the level is."""
        if (name, label) not in self.levels:
            self._edit()
            self.levels[name, label] = len(self.levels) + 1
            self.check_size(name)
        return float(self.levels[name, label])

    def cell(self, name: Hashable, value: object) -> float:
        """A feature's value as kernels take it: a number, a level's code, or NaN."""
        # The first three cases are only shortcuts, for what events mostly hold.
        if type(value) is str and (name, value) in self.levels:
            return self.code(name, value)
        known = self.column_types[name]
        if known is ColumnType.NUMBER and type(value) in (float, int):
            return checked_number(value, name)
        if known is ColumnType.CATEGORY and type(value) is int:
            return self.code(name, str(value))

        if is_missing(value):
            return math.nan
        if known is ColumnType.CATEGORY:
            return self.code(name, to_label(value, name))
        if isinstance(value, str):
            text = str.__str__(value)  # the text itself, even of an Enum that is also a str
            if known not in NUMERIC and reads_as_number(text):
                remedy = self._how_to_declare(name)
                raise DataError(f"{text!r} is a number written as text; {remedy}", name)
            self.settle(name, ColumnType.TEXT, repr(text))
            return self.code(name, text)
        number = checked_number(value, name)
        found = ColumnType.TIME if is_time(value) else ColumnType.NUMBER
        self.settle(name, found, repr(plain(value)))
        return number


class Settled(Draft):
    """Reads data that leave the schema as it is, and refuses any other."""

    def _edit(self) -> None:
        raise DataError("something is new")


class Lookup(Draft):
    """Reads data for a prediction. A level that is not among the `known` ones is NaN."""

    def __init__(self, schema: Schema, known: Collection[tuple[Hashable, Label]]) -> None:
        super().__init__(schema)
        self._known = known

    def settle(self, name: Hashable, found: ColumnType, example: str) -> None:
        self._refuse_mix(name, found, example)

    def code(self, name: Hashable, label: Label) -> float:
        if (name, label) not in self._known:
            return math.nan
        return float(self.levels[name, label])


def first_schema(description: Description, *, numeric: bool = False) -> Schema:
    """A model's schema before any row. With `numeric`, only declared categories may hold text."""
    draft = Draft(Schema(description, timed=description.needs_time or None))
    if description.awaits_columns:
        return draft.schema
    draft.add_features(description.features or ())
    for feature, factor in description.formula.features.items() if description.formula else ():
        if factor.kind is not FactorKind.COLUMN:
            is_numeric = factor.kind is FactorKind.NUMBERS
            draft.settle(feature, ColumnType.NUMBER if is_numeric else ColumnType.CATEGORY, "")
    draft.match_targets(list(description.targets), whole=True)
    if numeric:
        for name in draft.schema.features:
            if draft.column_types[name] is ColumnType.UNKNOWN:
                draft.settle(name, ColumnType.NUMBER, "")
    return draft.schema


def with_dot_explained(schema: Schema, columns: Iterable[Hashable]) -> Schema:
    """The schema that a model takes on seeing the `columns` of its first rows."""
    if not schema.description.awaits_columns:
        return schema
    return replace(first_schema(schema.description.with_dot(columns)), timed=schema.timed)


def union(first: Schema, second: Schema) -> Schema:
    """The schema of a merge, or a `StateError` that names what differs."""
    # Text is a category whether or not it was declared one.
    categories = [name for name in first.level_columns if name in second.level_columns]
    first.description.require_same_sums(second.description, categories)
    has_formula = first.description.formula is not None
    if not (first.description.sparse or has_formula) and first.is_fixed and second.is_fixed:
        odd = [name for name in first.features if name not in second.column_types]
        odd += [name for name in second.features if name not in first.column_types]
        if odd:
            raise StateError(f"the states differ in their features: only one has {listing(odd)}")
    if not first.column_types and second.column_types:
        return union(second, first)

    if _has_better_description(second, first):
        first = replace(first, description=second.description)
    draft = Draft(first)
    try:
        new = [name for name in second.features if name not in first.column_types]
        if has_formula:
            for name in new:
                draft.add_derived([name], second.column_types[name])
        else:
            draft.add_features(new)
        for name, labels in second.level_orders.items():
            draft.order_levels(name, labels)
        draft.match_targets([target.name for target in second.targets], whole=True)
        for name in second.features:
            draft.settle(name, second.column_types[name], "a value of the other state")
        for name, label in second.levels:
            draft.code(name, label)
        if second.timed is not None:
            draft.match_clock(second.timed)
    except DataError as error:
        raise StateError(f"the states cannot be merged: {error}") from None
    return draft.schema


def _has_better_description(schema: Schema, other: Schema) -> bool:
    """Whether a merge should take this schema's description, whichever of the two came first."""
    mine = schema.description
    theirs = other.description
    if mine.reads_raw_rows and not theirs.reads_raw_rows:
        return True
    takes_new_features = mine.sparse and not mine.features and bool(schema.column_types)
    return takes_new_features and bool(theirs.features)
