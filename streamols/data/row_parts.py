"""One row cut into its roles, as `roles` cuts a table."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamols.data.description import Description
from streamols.data.formula.programs import NEEDS_NAMES
from streamols.data.formula.row_filter import EventFilter
from streamols.data.roles import NEEDS_Y, reads_own_column
from streamols.data.values import is_time, to_number
from streamols.errors import DataError


class _InRow:
    def __repr__(self) -> str:
        return "IN_ROW"

    def __reduce__(self) -> str:
        return "IN_ROW"


# The defaults of `y` and `w`, told by identity. None will not do, since it is a missing value.
IN_ROW: Any = _InRow()
UNIT_WEIGHT = float("1")


class RowParts(NamedTuple):
    """The arguments of a model's `update`. `y` is `IN_ROW` only if a formula works it out."""

    x: Any
    y: Any
    w: Any
    t: Any


class RowSplitter:
    """Applies a model's filter to one row, and takes from it the parts that are known by name."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self._filter = description.where and EventFilter(description.where, description)
        has_own_columns = description.weight is not None or description.time is not None
        # Whether a row needs it even if `y`, `w` and `t` are not names.
        self.is_needed = has_own_columns or description.where is not None

    def split(self, x: Any, y: Any, w: Any, t: Any) -> RowParts | None:
        """None for a row that fails the filter."""
        description = self.description
        if y is IN_ROW and not description.reads_raw_rows:
            raise DataError(NEEDS_Y)
        if type(x) is not dict:
            if not _has_names(x) and self._may_go_by_position(y):
                return RowParts(x, y, w, t)
            x = named_row(x)
        if self._filter and not self._filter.passes(x):
            return None

        is_raw = y is IN_ROW or type(y) is str
        y_name = _column_named(y, x)
        w_name = _column_named(w, x)
        t_name = _column_named(t, x)
        if w is UNIT_WEIGHT and reads_own_column(description, description.weight, x, is_raw):
            w_name = description.weight
        if t is None and reads_own_column(description, description.time, x, is_raw):
            t_name = description.time

        if y_name is not None:
            y = {y_name: x[y_name]}
        elif y is IN_ROW and not description.computes_targets:
            y = {name: x.get(name) for name in description.targets}
        if w_name is not None:
            w = x.get(w_name)
        if t_name is not None:
            t = time_in_column(description, t_name, x.get(t_name))
        if description.features is None or description.awaits_columns:
            taken = {y_name, w_name, t_name} - {None}
            x = {name: value for name, value in x.items() if name not in taken}
        return RowParts(x, y, w, t)

    def _may_go_by_position(self, y: object) -> bool:
        """Whether nothing has to be looked up in the row by name."""
        description = self.description
        if y is IN_ROW or description.where or description.formula:
            return False
        return description.reads_raw_rows or not self.is_needed


def _column_named(part: object, row: dict[Any, Any]) -> Hashable:
    return part if type(part) is str and part in row else None


def _has_names(row: object) -> bool:
    is_series = hasattr(row, "to_dict") and getattr(row, "ndim", 0) == 1
    return isinstance(row, Mapping) or hasattr(row, "_asdict") or is_series


def _no_names(width: int) -> list[Hashable]:
    raise DataError(NEEDS_NAMES)


def named_row(row: object) -> dict[Any, Any]:
    """A row that must name its columns, as a dict."""
    return row if type(row) is dict else dict(as_mapping(row, _no_names, "x"))


def key_in_row(row: Mapping[Any, Any], names: Sequence[Hashable]) -> object:
    """The value of a row's one key column, or a tuple of several."""
    return row.get(names[0]) if len(names) == 1 else tuple(map(row.get, names))


def time_in_column(description: Description, name: Hashable, value: object) -> object:
    """The time that a row's column gives. The model's `time_unit` is that of its own column."""
    if is_time(value):
        return value
    ticks = description.ticks_per_second if name == description.time else 1.0
    return to_number(value, name) / ticks


def as_mapping(
    values: object, names: Callable[[int], list[Hashable]], what: str
) -> Mapping[Any, Any]:
    """An event's features or targets by name, from a mapping, a sequence or one value."""
    if type(values) is dict or isinstance(values, Mapping):
        return values
    if hasattr(values, "_asdict"):
        return values._asdict()
    if hasattr(values, "to_dict") and getattr(values, "ndim", 0) == 1:
        return values.to_dict()
    if isinstance(values, np.ndarray):
        if values.ndim > 1:
            raise DataError(f"{what} has shape {values.shape}, not one row; use update_many")
        cells: Sequence[object] = list(np.atleast_1d(values))
    elif isinstance(values, Sequence) and not isinstance(values, str | bytes):
        cells = values
    else:
        cells = [values]
    return dict(zip(names(len(cells)), cells, strict=True))
