"""The screen: rows go in, and good rows and faults come out.

There are three ways in, with the same rules behind them:

- `screen` sets the bad rows of a table aside, for a caller that counts them or passes them on.
- `read_slabs` raises at a table's first bad row. It copies as little as it can, and leaves the
  check of each value's size to the kernel that reads the value anyway.
- `event_screen.screen_event` raises for one bad row.
"""

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from streamols.data.conversion import number_column, read_features, time_column
from streamols.data.description import Description
from streamols.data.draft import Draft, with_dot_explained
from streamols.data.faults import STOP_AT_FIRST, Fault, FaultPolicy, NoteEach
from streamols.data.formula.evaluator import Evaluator
from streamols.data.formula.programs import TableInputs
from streamols.data.formula.row_filter import passing_rows
from streamols.data.keys import Keys, read_keys
from streamols.data.names import locate
from streamols.data.roles import Roles, column_names, target_names
from streamols.data.schema import TIME, WEIGHT, Schema, Target
from streamols.data.table import Table, slabs
from streamols.data.time_sizes import TimeSizes
from streamols.data.values import latest_live_time, out_of_range
from streamols.errors import DataError
from streamols.kernels.columns.rows import ZEROS, Column, OutOfRange, Rows, column_of
from streamols.kernels.gram.parallel import Overflow
from streamols.kernels.limits import LARGEST_VALUE

_ROWS_IN_A_FIRST_LOOK = 8192
_FORMULA_SLAB_SHRINK = 4  # computed columns are summed quickest while they are still in the cache

WOULD_OVERFLOW = "its sums would overflow; rescale it or the weights"
AHEAD_OF_THE_CLOCK = "the time is more than a day ahead of the clock"

# Each start and stop of a stretch of rows, with its features.
_Stretches = Iterator[tuple[int, int, dict[Hashable, Column]]]


class Slab(NamedTuple):
    """Some rows of a table, the schema that covers them, and the number of the first."""

    schema: Schema
    start: int
    rows: Rows


class Screened(NamedTuple):
    """The good rows of a table, with their keys, and the faults of the others.

    `schema` is `old_schema` with whatever was new in the table. `passing` has the numbers of the
    rows that passed the model's filter, bad ones too, or is None if all did.
    """

    old_schema: Schema
    schema: Schema
    rows: Rows
    keys: Keys | None
    faults: list[Fault]
    passing: np.ndarray | None = None


def read_slabs(
    schema: Schema, roles: Roles, *, whole: bool = False, policy: FaultPolicy = STOP_AT_FIRST
) -> Iterator[Slab]:
    """A table as kernels read it, a slab at a time, or with `whole` in exactly one."""
    table = roles.features
    if not table.length and not table.names and not whole:
        return
    draft = Draft(with_dot_explained(schema, table.names or ()))
    reader = _read_formula if schema.description.formula else _read_columns
    stretches = reader(draft, roles, whole, policy)
    for start, stop, found in stretches:
        draft.match_clock(roles.times is not None)
        if roles.targets is not None:
            for at, target in enumerate(_match_targets(draft, roles.targets)):
                values = roles.targets.column(at, start, stop)
                found[target] = column_of(number_column(values, target.label, start, policy))
        rows = Rows(stop - start, [found.get(name, ZEROS) for name in draft.schema.inputs])
        if roles.weights is not None:
            values = roles.weights.column(0, start, stop)
            rows.weights = number_column(values, WEIGHT, start, policy)
        if roles.times is not None:
            values = roles.times.column(0, start, stop)
            units = schema.description.time_units
            rows.times = time_column(values, units, roles.ticks, start, policy)
        yield Slab(draft.schema, start, rows)


def _read_columns(draft: Draft, roles: Roles, whole: bool, policy: FaultPolicy) -> _Stretches:
    table = roles.features
    names = column_names(draft.schema, table)
    draft.match_features(names)
    places = locate(draft.schema.features, names, draft.description.sparse)
    is_long = table.length > 32 * _ROWS_IN_A_FIRST_LOOK
    is_in_place = (is_long or not whole) and table.is_in_place()  # asked only where it matters
    if is_long and not is_in_place:  # so that a column of ids is refused at once
        read_features(draft, table, places, 0, _ROWS_IN_A_FIRST_LOOK, policy)
    is_plain = roles.weights is None and roles.times is None
    needs_no_copy = is_in_place and is_plain and roles.targets and roles.targets.is_in_place()
    stretches = [(0, table.length)] if whole or needs_no_copy else slabs(table.length, len(places))
    for start, stop in stretches:
        yield start, stop, read_features(draft, table, places, start, stop, policy)


def _read_formula(draft: Draft, roles: Roles, whole: bool, policy: FaultPolicy) -> _Stretches:
    table = roles.features
    evaluator = Evaluator(draft, with_targets=roles.targets is None)

    def read(start: int, stop: int) -> dict[Hashable, Column]:
        inputs = TableInputs(draft, table, start, stop, policy)
        found = evaluator.evaluate(inputs, stop - start, start, policy)
        return {name: column_of(values) for name, values in found.items()}

    if table.length > 8 * _ROWS_IN_A_FIRST_LOOK:  # which shows how wide the slabs will be
        read(0, _ROWS_IN_A_FIRST_LOOK)
    width = _FORMULA_SLAB_SHRINK * len(draft.column_types)
    for start, stop in [(0, table.length)] if whole else slabs(table.length, width):
        yield start, stop, read(start, stop)


def _match_targets(draft: Draft, table: Table) -> list[Target]:
    names = table.names or target_names(draft.schema, table.width)
    if table.label is not None and not draft.schema.targets:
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
    of_filter = NoteEach()
    passing = passing_rows(schema.description, roles, of_filter)
    if of_filter.faults:  # one side of an `or` may pass a row whose other side is bad
        candidates = np.arange(roles.length) if passing is None else passing
        passing = np.setdiff1d(candidates, [fault.place for fault in of_filter.faults])
    if passing is not None:
        roles = roles.take(passing)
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
    if passing is not None:
        faults = [fault._replace(place=int(passing[fault.place])) for fault in faults]
        faults = sorted([*of_filter.faults, *faults], key=lambda fault: fault.place)
    return Screened(schema, slab.schema, rows, keys, faults, passing)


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
