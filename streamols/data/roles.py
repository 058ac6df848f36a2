"""Rows cut into their roles: the features, the targets, the weight, the time and the keys."""

from __future__ import annotations

from collections.abc import Container, Hashable
from typing import Any, NamedTuple

import numpy as np

from streamols.data.description import Description
from streamols.data.formula.factors import FactorKind
from streamols.data.names import name_list, positional_names
from streamols.data.schema import TIME, WEIGHT, Schema
from streamols.data.table import ColumnLike, Table, TableLike, shared_index
from streamols.data.values import to_number
from streamols.errors import DataError

NEEDS_Y = "this model does not know the name of its target, so it needs y"


def parallel_table(
    data: TableLike | float, what: str, length: int, *, single: bool = True
) -> Table:
    """A table with a row for each row of X. If it is a `single` column, one number will do."""
    if single and not hasattr(data, "__len__") and data is not None:
        data = np.broadcast_to(to_number(data, what), length)
    table = Table(data, what)
    if table.length != length:
        raise DataError(f"{what} has the wrong shape: {table.length} rows, where X has {length}")
    if not table.width or (single and table.width > 1):
        raise DataError(f"{what} has the wrong shape: {table.width} columns")
    return table


def key_table(keys: TableLike, length: int) -> Table:
    """A column of keys, or a table whose rows are tuple keys."""
    if isinstance(keys, list | tuple) and keys and isinstance(keys[0], tuple):
        keys = np.fromiter(keys, object, len(keys))
    table = Table(keys, "keys")
    if table.length != length or not table.width:
        shape = (table.length, table.width)
        raise DataError(f"keys has the wrong shape: {shape}, where X has {length} rows")
    return table


class Roles(NamedTuple):
    """Tables of one length, whose rows match by position.

    Attributes:
        features: For a model with a formula, the raw rows.
        targets: None if a formula works them out.
        raw: The table that a filter reads.
        ticks: How many of the numbers in `times` make a second, or a unit of the model's own.
        row_numbers: Of these rows among those given, if they are only some.
    """

    features: Table
    targets: Table | None
    weights: Table | None = None
    times: Table | None = None
    keys: Table | None = None
    raw: Table | None = None
    ticks: float = 1.0
    row_numbers: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        description: Description,
        X: TableLike,
        y: TableLike | None = None,
        w: ColumnLike | float | None = None,
        t: ColumnLike | float | None = None,
        keys: TableLike | None = None,
    ) -> Roles:
        """From parts that are each given, or named as columns of X, or left to the description."""
        table = Table(X, "X")
        names = table.names or []
        if y is None and not description.reads_raw_rows:
            raise DataError(NEEDS_Y)
        if y is not None:
            check_y_may_be_given(description, names)
        is_raw = y is None or _names_in(table, y, "y") is not None
        if w is None and reads_own_column(description, description.weight, names, is_raw):
            w = ColumnNames([description.weight])
        if t is None and reads_own_column(description, description.time, names, is_raw):
            t = ColumnNames([description.time])
        if y is None and not description.computes_targets:
            y = ColumnNames(description.targets)

        parts: dict[str, Table] = {}
        named: dict[str, tuple[Hashable, ...]] = {}
        for what, given in (("y", y), (WEIGHT, w), (TIME, t), ("keys", keys)):
            if given is None:
                continue
            if (columns := _names_in(table, given, what)) is None:
                parts[what] = _beside(table, given, what)
            else:
                parts[what] = _columns_of(table, columns, what)
                named[what] = columns
        shared_index({"X": table, **parts})
        features = table
        if named and (description.features is None or description.awaits_columns):
            taken = {name for columns in named.values() for name in columns}
            features = table.select([name for name in names if name not in taken])
        ticks = description.ticks_per_second if named.get(TIME) == (description.time,) else 1.0
        get = parts.get
        return cls(features, get("y"), get(WEIGHT), get(TIME), get("keys"), table, ticks)

    @classmethod
    def of_raw_rows(cls, description: Description, data: TableLike) -> Roles:
        """From one table that has every column which the description names."""
        return cls.of(description, data, keys=ColumnNames(description.keys) or None)

    @property
    def length(self) -> int:
        return self.features.length

    def take(self, rows: np.ndarray) -> Roles:
        """Some rows, by number."""
        parts: list[Any] = [part.take(rows) if isinstance(part, Table) else part for part in self]
        return Roles(*parts)._replace(row_numbers=rows)


class ColumnNames(tuple[Hashable, ...]):
    """The names of some columns of X, as opposed to values."""


def _names_in(table: Table, given: object, what: str) -> tuple[Hashable, ...] | None:
    """The columns that a part names, or None if it is values."""
    if not isinstance(given, (str, list, tuple)):
        return None
    if isinstance(given, str | ColumnNames):
        return name_list(given)
    if not (given and table.names):
        return None
    if what == "keys" and len(given) == table.length:  # keys may well be text
        return None
    are_names = all(type(name) is str and name in table.names for name in given)
    return name_list(given) if are_names else None


def _columns_of(table: Table, names: tuple[Hashable, ...], what: str) -> Table:
    if table.names is None:
        raise DataError(f"{what} is the column {names[0]!r}, but the columns of X have no names")
    return table.select(names)


def _beside(table: Table, values: Any, what: str) -> Table:
    if what == "keys":
        return key_table(values, table.length)
    return parallel_table(values, what, table.length, single=what != "y")


def reads_own_column(
    description: Description, name: Hashable, present: Container[Hashable], is_raw: bool
) -> bool:
    """Whether rows that were given no weight, or no time, take it from the model's column `name`.

    The exception is a model of raw rows that is given X and y apart, with no such column in X.
    """
    if name is None:
        return False
    return is_raw or name in present or bool(description.formula) or not description.targets


def check_y_may_be_given(description: Description, present: Container[Hashable]) -> None:
    """A `y` is on the scale of the formula's left side. That is too easily forgotten to allow where
    the row could give the left side itself.
    """
    for target in description.formula.targets if description.formula else ():
        if target.kind is not FactorKind.COLUMN and all(name in present for name in target.columns):
            raise DataError(f"the formula works out {target.name} from the row, so leave y out")


def feature_names(schema: Schema, width: int) -> list[Hashable]:
    """The names of features that come by position. A sparse model's may grow, as x0, x1, ..."""
    known = schema.features
    if not schema.is_fixed and all(name == f"x{at}" for at, name in enumerate(known)):
        known = []
    return positional_names(known, width, "x", "X")


def column_names(schema: Schema, table: Table) -> list[Hashable]:
    """The names of a table of features. A series has its own, unless the model never had one."""
    if isinstance(table.label, str) and schema.features != ["x0"]:
        return [table.label]
    if table.names is None:
        return feature_names(schema, table.width)
    return table.names


def target_names(schema: Schema, width: int) -> list[Hashable]:
    """The names of targets that come by position. A lone one needs no name."""
    known = [target.name for target in schema.targets]
    if not known and width == 1:
        return [None]
    return positional_names(known, width, "y", "y")
