"""The screen for one row that is given as `x`, `y`, `w` and `t`. It raises if the row is bad."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamols.data.description import Description
from streamols.data.draft import Draft, with_dot_explained
from streamols.data.faults import STOP_AT_FIRST
from streamols.data.formula.evaluator import Evaluator
from streamols.data.formula.programs import NEEDS_NAMES, RowInputs
from streamols.data.formula.row_filter import EventFilter
from streamols.data.roles import (
    NEEDS_Y,
    check_y_may_be_given,
    feature_names,
    reads_own_column,
    target_names,
)
from streamols.data.schema import TIME, WEIGHT, Schema, label_of
from streamols.data.spans import LAST_SECOND, Unit, check_datetimes_suit, not_in_seconds
from streamols.data.values import checked_number, is_time, out_of_range, to_number
from streamols.errors import DataError
from streamols.kernels.columns.rows import Rows, columns_of


class _InRow:
    def __repr__(self) -> str:
        return "IN_ROW"

    def __reduce__(self) -> str:
        return "IN_ROW"


# The defaults of `y` and `w`, told by identity. None will not do, since it is a missing value.
IN_ROW: Any = _InRow()
UNIT_WEIGHT = float("1")


class Event(NamedTuple):
    """A row that has passed every rule, and the schema that covers it."""

    schema: Schema
    cells: dict[Hashable, float]
    weight: float
    time: float | None
    has_targets_in_row: bool = False

    def as_rows(self) -> Rows:
        values = np.array([[self.cells.get(name, 0.0) for name in self.schema.inputs]])
        times = None if self.time is None else np.array([self.time])
        return Rows(1, columns_of(values), np.array([self.weight]), times)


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
        # Whether a row needs it even if `y`, `w` and `t` are not names.
        self.is_needed = bool(self._filter) or (description.weight, description.time) != (
            None,
            None,
        )

    def split(self, x: Any, y: Any, w: Any, t: Any) -> RowParts | None:
        """None for a row that fails the filter."""
        description = self.description
        is_raw = y is IN_ROW or type(y) is str
        if type(x) is not dict:
            if not _has_names(x):
                if y is IN_ROW or self._filter or description.formula:
                    raise DataError(
                        NEEDS_NAMES if description.targets or y is not IN_ROW else NEEDS_Y
                    )
                if description.targets or not self.is_needed:
                    return RowParts(x, y, w, t)
            x = dict(as_mapping(x, _no_names, "x"))
        if self._filter and not self._filter.passes(x):
            return None
        taken: list[Hashable] = []
        if y is IN_ROW and not description.computes_targets:
            if not description.targets:
                raise DataError(NEEDS_Y)
            y = {name: x.get(name) for name in description.targets}
        elif type(y) is str and y in x:
            taken.append(y)
            y = {y: x[y]}
        if type(w) is str and w in x:
            taken.append(w)
            w = x[w]
        elif w is UNIT_WEIGHT and reads_own_column(description, description.weight, x, is_raw):
            taken.append(description.weight)
            w = x.get(description.weight)
        if type(t) is str and t in x:
            taken.append(t)
            t = time_in_column(description, t, x[t])
        elif t is None and reads_own_column(description, description.time, x, is_raw):
            taken.append(description.time)
            t = time_in_column(description, description.time, x.get(description.time))
        if taken and (description.features is None or description.awaits_columns):
            x = {name: value for name, value in x.items() if name not in taken}
        return RowParts(x, y, w, t)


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


def screen_event(schema: Schema, x: object, y: object, w: object, t: object) -> Event:
    """Apply every rule to one row."""
    if schema.description.formula:
        row = named_row(x)
        draft = Draft(with_dot_explained(schema, row))
        cells = _formula_cells(draft, row, with_targets=y is IN_ROW)
    else:
        draft = Draft(schema)
        cells = _feature_cells(
            draft, as_mapping(x, lambda width: feature_names(schema, width), "x")
        )
    if type(y) is float and len(schema.targets) == 1:
        cells[schema.targets[0]] = checked_number(y, schema.targets[0].label)
    elif y is not IN_ROW:
        cells |= _target_cells(draft, as_mapping(y, lambda n: target_names(draft.schema, n), "y"))
    draft.match_clock(t is not None)
    weight = checked_number(w, WEIGHT)
    if weight < 0.0:
        raise out_of_range(weight, WEIGHT)
    time = None if t is None else event_time(schema.description, t)
    return Event(draft.schema, cells, weight, time, y is IN_ROW)


def _feature_cells(draft: Draft, row: Mapping[Any, Any]) -> dict[Hashable, float]:
    draft.match_features(row)
    cells = {
        name: draft.cell(name, value) for name, value in row.items() if name in draft.column_types
    }
    if not draft.description.sparse and len(cells) < len(draft.schema.features):
        cells = dict.fromkeys(draft.schema.features, math.nan) | cells
    return cells


def _formula_cells(
    draft: Draft, row: dict[Any, Any], *, with_targets: bool
) -> dict[Hashable, float]:
    if not with_targets:
        check_y_may_be_given(draft.description, row)
    evaluator = Evaluator(draft, with_targets=with_targets)
    try:
        found = evaluator.evaluate(RowInputs(draft, row.get), 1, 0, STOP_AT_FIRST)
    except DataError as error:
        raise type(error)(error.cause, error.column) from None
    return {name: checked_number(value.item(), label_of(name)) for name, value in found.items()}


def _target_cells(draft: Draft, outcomes: Mapping[Any, Any]) -> dict[Hashable, float]:
    targets = draft.match_targets(list(outcomes), whole=False)
    if not draft.schema.targets:
        raise DataError("y has no targets")
    cells: dict[Hashable, float] = dict.fromkeys(draft.schema.targets, math.nan)
    for target, value in zip(targets, outcomes.values(), strict=True):
        cells[target] = checked_number(value, target.label)
    return cells


def event_time(description: Description, t: object) -> float:
    """One row's time as a number, if it suits the model's spans."""
    time = checked_number(t, TIME)
    if is_time(t):
        check_datetimes_suit(description.time_units, TIME)
    elif Unit.SECONDS in description.time_units and time > LAST_SECOND:
        raise not_in_seconds(time, TIME)
    return time
