"""A table's columns as the numbers and level codes that kernels read.

Whole arrays of numbers pass as they are. Anything else goes through the rule for a single value,
once for each distinct value.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from streamols.data.column import Distinct, Values, as_numbers, distinct
from streamols.data.draft import Draft
from streamols.data.faults import STOP_AT_FIRST, FaultPolicy
from streamols.data.schema import NUMERIC, TIME, ColumnType
from streamols.data.spans import LAST_SECOND, Unit, check_datetimes_suit, not_in_seconds
from streamols.data.table import Table
from streamols.data.values import is_time, to_label, to_number
from streamols.errors import DataError, LimitError
from streamols.kernels.columns.rows import Column, column_of, columns_of


def each_distinct(
    values: Distinct, convert: Callable[[Any], float], start: int, policy: FaultPolicy
) -> np.ndarray:
    """`convert` of each row's value, or NaN where that is missing or bad."""
    numbers = np.full(len(values.values) + 1, np.nan)  # the last is for the code -1
    errors = {}
    for code, value in enumerate(values.values):
        try:
            numbers[code] = convert(value)
        except LimitError as error:
            row = start + int(np.argmax(values.codes == code))
            raise error.at_row(row) from None
        except DataError as error:
            errors[code] = error
            if policy is STOP_AT_FIRST:
                break
    if errors:
        for row in np.flatnonzero(np.isin(values.codes, list(errors))).tolist():
            policy.blame(np.array([start + row]), errors[values.codes[row]])
    return numbers[values.codes]


def number_column(
    values: Values, name: Hashable, start: int = 0, policy: FaultPolicy = STOP_AT_FIRST
) -> np.ndarray:
    """A column that must hold numbers. `start` is the number of its first row."""
    if isinstance(values, np.ndarray):
        numbers = as_numbers(values)
        if numbers is not None:
            return numbers
        values = distinct(values)
    return each_distinct(values, partial(to_number, column=name), start, policy)


def holds_times(values: Values) -> bool:
    """Whether a column has dates, datetimes or timedeltas, as opposed to bare numbers."""
    if isinstance(values, Distinct):
        return any(map(is_time, values.values))
    if values.dtype.kind == "O":
        return any(map(is_time, values))
    return values.dtype.kind in "mM"


def time_column(
    values: Values, units: frozenset[Unit], ticks: float, start: int, policy: FaultPolicy
) -> np.ndarray:
    """The rows' times, which must suit the `units` of the spans. Numbers are divided by `ticks`."""
    times = number_column(values, TIME, start, policy)
    if not len(times) or (not units and ticks == 1.0):
        return times
    if holds_times(values):
        check_datetimes_suit(units, TIME)
        return times
    if ticks != 1.0:
        times = times.astype(np.float64) / ticks
    if Unit.SECONDS in units and float(np.fmax.reduce(times)) > LAST_SECOND:
        for row in np.flatnonzero((times > LAST_SECOND) & np.isfinite(times)):
            policy.blame(np.array([start + row]), not_in_seconds(float(times[row]), TIME))
    return times


def feature_column(
    draft: Draft, name: Hashable, values: Values, start: int, policy: FaultPolicy
) -> np.ndarray:
    """A feature's numbers, or the codes of its levels."""
    if isinstance(values, Distinct):
        if values.order and draft.description.formula:
            draft.order_levels(name, [to_label(level, name) for level in values.order])
        if values.categorical and values.values:
            draft.settle(name, ColumnType.CATEGORY, f"the level {values.values[0]!r}")
        return each_distinct(values, partial(draft.cell, name), start, policy)
    numbers = None if draft.column_types[name] is ColumnType.CATEGORY else as_numbers(values)
    if numbers is None or draft.column_types[name] is ColumnType.TEXT:
        return each_distinct(distinct(values), partial(draft.cell, name), start, policy)
    if draft.column_types[name] not in NUMERIC and len(numbers):
        # The first value that is there shows what the column holds.
        first = 0 if not np.isnan(numbers[0]) else int(np.argmin(np.isnan(numbers)))
        if not np.isnan(numbers[first]):
            kind = ColumnType.TIME if is_time(values[first]) else ColumnType.NUMBER
            draft.settle(name, kind, f"{values[first]} in row {start + first}")
    return numbers


def read_features(
    draft: Draft,
    table: Table,
    places: dict[Hashable, int],
    start: int,
    stop: int,
    policy: FaultPolicy = STOP_AT_FIRST,
) -> dict[Hashable, Column]:
    """Some rows of each feature. `places` says which of the table's columns to read."""
    in_place = [] if table.matrix is None else columns_of(table.matrix[start:stop])
    found = {}
    for name, at in places.items():
        kind = draft.column_types[name]
        if in_place and kind is ColumnType.NUMBER:
            found[name] = in_place[at]
        else:
            values = table.column(at, start, stop, exact=kind is ColumnType.CATEGORY)
            found[name] = column_of(feature_column(draft, name, values, start, policy))
    return found
