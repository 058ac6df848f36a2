"""The screen for one row that is given as `x`, `y`, `w` and `t`. It raises if the row is bad."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamols.data.description import Description
from streamols.data.draft import Draft, with_dot_explained
from streamols.data.faults import STOP_AT_FIRST
from streamols.data.formula.evaluator import Evaluator
from streamols.data.formula.programs import RowInputs
from streamols.data.roles import check_y_may_be_given, feature_names, target_names
from streamols.data.row_parts import IN_ROW, as_mapping, named_row
from streamols.data.schema import TIME, WEIGHT, Schema, label_of
from streamols.data.spans import LAST_SECOND, Unit, check_datetimes_suit, not_in_seconds
from streamols.data.values import checked_number, is_time, out_of_range
from streamols.errors import DataError
from streamols.kernels.columns.rows import Rows, columns_of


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


def screen_event(schema: Schema, x: object, y: object, w: object, t: object) -> Event:
    """Apply every rule to one row."""
    if schema.description.formula:
        row = named_row(x)
        schema.description.check_header(list(row))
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
        raise error.at_row(None) from None
    assert found is not None  # one row is never too many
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
