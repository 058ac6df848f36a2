"""Rows cut into their roles: the features, the targets, the weight, the time and the keys."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from streamols.data.description import Description
from streamols.data.names import positional_names
from streamols.data.schema import TIME, WEIGHT, Schema
from streamols.data.table import ColumnLike, Table, TableLike, shared_index
from streamols.data.values import to_number
from streamols.errors import DataError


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
    """Tables of one length, whose rows match by position."""

    features: Table
    targets: Table
    weights: Table | None = None
    times: Table | None = None
    keys: Table | None = None

    @classmethod
    def of(
        cls,
        X: TableLike,
        y: TableLike,
        w: ColumnLike | float | None = None,
        t: ColumnLike | float | None = None,
        keys: TableLike | None = None,
    ) -> Roles:
        """From the parts, given one by one."""
        features = Table(X, "X")
        length = features.length
        roles = cls(
            features,
            parallel_table(y, "y", length, single=False),
            None if w is None else parallel_table(w, WEIGHT, length),
            None if t is None else parallel_table(t, TIME, length),
            None if keys is None else key_table(keys, length),
        )
        shared_index(dict(zip(("X", "y", WEIGHT, TIME, "keys"), roles, strict=True)))
        return roles

    @classmethod
    def of_raw_rows(cls, description: Description, data: TableLike) -> Roles:
        """From one table that has every column which the description names."""
        if not description.reads_raw_rows:
            raise ValueError("this model does not know the name of its target, so it needs y")
        table = Table(data, "the table")

        def column(name: Hashable) -> Table | None:
            return None if name is None else table.select([name])

        return cls(
            table.select(description.features or (), sparse=description.sparse),
            table.select(description.targets),
            column(description.weight),
            column(description.time),
            table.select(description.keys) if description.keys else None,
        )

    @property
    def length(self) -> int:
        return self.features.length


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
