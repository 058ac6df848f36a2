"""The screen: rows go in, and good rows and faults come out.

There are three ways in, with the same rules behind them:

- `screen` sets the bad rows of a table aside, for a caller that counts them or passes them on.
- `read_slabs` raises at a table's first bad row. It copies as little as it can, and leaves the
  check of each value's size to the kernel that reads the value anyway.
- `screen_event` raises for one bad row.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from streamols.data.conversion import number_column, read_features, time_column
from streamols.data.description import TICKS_PER_SECOND, Description
from streamols.data.draft import Draft
from streamols.data.faults import STOP_AT_FIRST, Fault, FaultPolicy, NoteEach
from streamols.data.keys import Keys, read_keys
from streamols.data.names import locate
from streamols.data.roles import Roles, column_names, feature_names, target_names
from streamols.data.schema import TIME, WEIGHT, Schema, Target
from streamols.data.spans import LAST_SECOND, Unit, check_datetimes_suit, not_in_seconds
from streamols.data.time_sizes import TimeSizes
from streamols.data.values import checked_number, is_time, latest_live_time, out_of_range
from streamols.errors import DataError
from streamols.kernels.columns.rows import ZEROS, OutOfRange, Rows, column_of, columns_of
from streamols.kernels.gram.parallel import Overflow
from streamols.kernels.limits import LARGEST_VALUE

_CELLS_IN_A_SLAB = 8_000_000
_ROWS_IN_A_FIRST_LOOK = 8192

WOULD_OVERFLOW = "its sums would overflow; rescale it or the weights"
AHEAD_OF_THE_CLOCK = "the time is more than a day ahead of the clock"


class Slab(NamedTuple):
    """Some rows of a table, the schema that covers them, and the number of the first."""

    schema: Schema
    start: int
    rows: Rows


class Screened(NamedTuple):
    """The good rows of a table, with their keys, and the faults of the others.

    `schema` is `old_schema` with whatever was new in the table.
    """

    old_schema: Schema
    schema: Schema
    rows: Rows
    keys: Keys | None
    faults: list[Fault]


class Event(NamedTuple):
    """A row that has passed every rule, and the schema that covers it."""

    schema: Schema
    cells: dict[Hashable, float]
    weight: float
    time: float | None

    def as_rows(self) -> Rows:
        values = np.array([[self.cells.get(name, 0.0) for name in self.schema.inputs]])
        times = None if self.time is None else np.array([self.time])
        return Rows(1, columns_of(values), np.array([self.weight]), times)


def slabs(length: int, width: int) -> list[tuple[int, int]]:
    """The start and stop of each stretch of rows that is small enough to copy."""
    step = max(_CELLS_IN_A_SLAB // (width + 1), 8192)
    return [(start, min(start + step, length)) for start in range(0, length, step)] or [(0, 0)]


def read_slabs(
    schema: Schema, roles: Roles, *, whole: bool = False, policy: FaultPolicy = STOP_AT_FIRST
) -> Iterator[Slab]:
    """A table as kernels read it, a slab at a time, or with `whole` in exactly one."""
    table = roles.features
    if not table.length and not table.names and not whole:
        return
    draft = Draft(schema)
    names = column_names(schema, table)
    draft.match_features(names)
    places = locate(draft.schema.features, names, schema.description.sparse)
    targets = _match_targets(draft, schema, roles)
    draft.match_clock(roles.times is not None)

    is_long = table.length > 32 * _ROWS_IN_A_FIRST_LOOK
    is_in_place = (is_long or not whole) and table.is_in_place()  # asked only where it matters
    if is_long and not is_in_place:  # so that a column of ids is refused at once
        read_features(draft, table, places, 0, _ROWS_IN_A_FIRST_LOOK, policy)
    needs_no_copy = (
        is_in_place and roles.targets.is_in_place() and roles.weights is roles.times is None
    )
    stretches = [(0, table.length)] if whole or needs_no_copy else slabs(table.length, len(places))

    for start, stop in stretches:
        found = read_features(draft, table, places, start, stop, policy)
        for at, target in enumerate(targets):
            values = roles.targets.column(at, start, stop)
            found[target] = column_of(number_column(values, target.label, start, policy))
        rows = Rows(stop - start, [found.get(name, ZEROS) for name in draft.schema.inputs])
        if roles.weights is not None:
            values = roles.weights.column(0, start, stop)
            rows.weights = number_column(values, WEIGHT, start, policy)
        if roles.times is not None:
            values = roles.times.column(0, start, stop)
            ticks = TICKS_PER_SECOND[schema.description.time_unit or "s"]
            rows.times = time_column(values, schema.description.time_units, ticks, start, policy)
        yield Slab(draft.schema, start, rows)


def _match_targets(draft: Draft, schema: Schema, roles: Roles) -> list[Target]:
    table = roles.targets
    names = table.names or target_names(schema, table.width)
    if table.label is not None and not schema.targets:
        names = [table.label]
    return draft.match_targets(names, whole=True)


def screen(
    schema: Schema, roles: Roles, *, live: bool = False, time_sizes: TimeSizes | None = None
) -> Screened:
    """Part a table into its good rows and its faults. The good rows cannot fail to be added.

    What is wrong with the table as a whole, such as a column that it lacks, is still an error.

    Args:
        live: Whether the rows are happening now, so that none can be from the future.
        time_sizes: Those of the model's earlier rows. Without them each row is judged by itself,
            as it must be on a worker that sees only some of the rows.
    """
    policy = NoteEach()
    (slab,) = read_slabs(schema, roles, whole=True, policy=policy)
    rows = slab.rows
    keys = None if roles.keys is None else read_keys(roles.keys, schema.description.keys, policy)
    _check_sizes(slab.schema, rows, policy)
    if rows.times is not None:
        _check_times(schema.description, rows.times, live, time_sizes, policy)

    faults = [
        fault._replace(column=own_name(fault.column, schema.description)) for fault in policy.faults
    ]
    if faults:
        is_good = np.ones(rows.count, bool)
        is_good[[fault.place for fault in faults]] = False
        rows = Rows.from_matrix(
            rows.matrix()[is_good], weighted=rows.weights is not None, timed=rows.times is not None
        )
        keys = None if keys is None else keys.filter(is_good)
    return Screened(schema, slab.schema, rows, keys, faults)


def largest_weighted_square(description: Description) -> float:
    """The most that one row may add to a sum, so that 1e15 such rows do not overflow it."""
    return 1e144 if description.robust else 1e288


def _check_sizes(schema: Schema, rows: Rows, policy: FaultPolicy) -> None:
    try:
        rows.usable(schema.description.safe_size)
        return
    except OutOfRange:
        matrix = rows.matrix()
    weights = matrix[:, -2]
    labels = schema.input_labels
    is_out_of_range = np.abs(matrix) > LARGEST_VALUE
    is_out_of_range[:, -2] |= weights < 0.0
    for row, column in np.argwhere(is_out_of_range):
        policy.blame(np.array([row]), out_of_range(matrix[row, column], labels[column]))
    with np.errstate(over="ignore", invalid="ignore"):
        squares = weights[:, None] * matrix[:, : len(schema.numbers)] ** 2
    for row, column in np.argwhere(squares > largest_weighted_square(schema.description)):
        policy.blame(np.array([row]), DataError(WOULD_OVERFLOW, labels[column]))


def _check_times(
    description: Description,
    times: np.ndarray,
    live: bool,
    time_sizes: TimeSizes | None,
    policy: FaultPolicy,
) -> None:
    if live:
        is_ahead = times > np.float64(latest_live_time())
        policy.blame(np.flatnonzero(is_ahead), DataError(AHEAD_OF_THE_CLOCK, TIME))
    if time_sizes is not None and description.time_span < math.inf:
        sizes = time_sizes + TimeSizes.of(times)
        sizes.blame_false_rows(times, description.time_span, 0, policy)


def own_name(label: Hashable, description: Description) -> Hashable:
    """A raw row's weight and time have names of their own, where Python's are w and t."""
    own_names: dict[Hashable, Hashable] = {WEIGHT: description.weight, TIME: description.time}
    if label in description.columns or own_names.get(label) is None:
        return label
    return own_names[label]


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
    draft = Draft(schema)
    row = as_mapping(x, lambda width: feature_names(schema, width), "x")
    draft.match_features(row)
    cells = {
        name: draft.cell(name, value) for name, value in row.items() if name in draft.column_types
    }
    if not schema.description.sparse and len(cells) < len(draft.schema.features):
        cells = dict.fromkeys(draft.schema.features, math.nan) | cells
    if type(y) is float and len(schema.targets) == 1:
        cells[schema.targets[0]] = checked_number(y, schema.targets[0].label)
    else:
        cells |= _target_cells(draft, as_mapping(y, lambda n: target_names(schema, n), "y"))
    draft.match_clock(t is not None)
    weight = checked_number(w, WEIGHT)
    if weight < 0.0:
        raise out_of_range(weight, WEIGHT)
    time = None if t is None else event_time(schema.description, t)
    return Event(draft.schema, cells, weight, time)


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


def named(error: OutOfRange | Overflow, schema: Schema, start: int = 0) -> DataError:
    """A kernel's error, with the name of its column."""
    if isinstance(error, OutOfRange):
        return out_of_range(error.value, schema.input_labels[error.column], start + error.row)
    return DataError(WOULD_OVERFLOW, schema.column_labels[error.column])


@contextmanager
def naming_errors(schema: Schema, start: int = 0) -> Iterator[None]:
    """Around a kernel, which knows a column only by its number."""
    try:
        yield
    except (OutOfRange, Overflow) as error:
        raise named(error, schema, start) from None
