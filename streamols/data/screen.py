"""The screen: rows go in, and good rows and faults come out.

`screen` sets the bad rows of a table aside, for a caller that counts them or passes them on.
One that stops at the first bad row has the same rules from `slab_reader` or `event_screen`.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from streamols.data.description import Description
from streamols.data.faults import Fault, FaultPolicy, NoteEach
from streamols.data.formula.row_filter import passing_rows
from streamols.data.keys import Keys, read_keys
from streamols.data.roles import Roles
from streamols.data.schema import TIME, WEIGHT, Schema
from streamols.data.slab_reader import MOST_COMPUTED_CELLS, Slab, read_slabs
from streamols.data.time_sizes import TimeSizes
from streamols.data.values import latest_live_time, out_of_range
from streamols.errors import DataError
from streamols.kernels.columns.rows import OutOfRange, Rows
from streamols.kernels.gram.parallel import Overflow
from streamols.kernels.limits import LARGEST_VALUE

WOULD_OVERFLOW = "its sums would overflow; rescale it or the weights"
AHEAD_OF_THE_CLOCK = "the time is more than a day ahead of the clock"


class Screened(NamedTuple):
    """The good rows of a table, with their keys, and the faults of the others.

    Attributes:
        schema: `old_schema`, with whatever was new in the table.
        slabs: Gives the good rows, numbered from 0.
        length, times: How many those are, and their times if they have any.
        passing: The numbers of the rows that passed the filter, bad ones too; None if all did.
    """

    old_schema: Schema
    schema: Schema
    slabs: Callable[[], Iterable[Slab]]
    length: int
    times: np.ndarray | None
    keys: Keys | None
    faults: list[Fault]
    passing: np.ndarray | None = None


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
    grown, kept, times = _look_through(schema, roles, policy)
    keys = None if roles.keys is None else read_keys(roles.keys, schema.description.keys, policy)
    if times is not None:
        _check_times(schema.description, times, live, time_sizes, policy)

    faults = [
        fault._replace(column=own_name(fault.column, schema.description)) for fault in policy.faults
    ]
    length = roles.length - len(faults)
    if faults:
        is_good = np.ones(roles.length, bool)
        is_good[[fault.place for fault in faults]] = False
        roles = roles.take(np.flatnonzero(is_good))
        kept = kept and _good_rows(kept, is_good)
        times = None if times is None else times[is_good]
        keys = None if keys is None else keys.filter(is_good)
    if passing is not None:
        faults = [fault._replace(place=int(passing[fault.place])) for fault in faults]
        faults = sorted([*of_filter.faults, *faults], key=lambda fault: fault.place)

    def good_slabs() -> Iterable[Slab]:
        return kept or read_slabs(grown, roles)

    return Screened(schema, grown, good_slabs, length, times, keys, faults, passing)


def _look_through(
    schema: Schema, roles: Roles, policy: FaultPolicy
) -> tuple[Schema, list[Slab], np.ndarray | None]:
    """Note the bad values, and give the grown schema, the slabs and the times.

    A formula can make far more columns than the table has. If the slabs are too large to keep, none
    is given, and they must be worked out again.
    """
    is_whole = schema.description.formula is None or not roles.length
    kept = []
    times = []
    cells = 0
    for slab in read_slabs(schema, roles, whole=is_whole, policy=policy):
        schema = slab.schema
        _check_sizes(slab, policy)
        if slab.rows.times is not None:
            times.append(slab.rows.times)
        cells += slab.cells
        kept.append(slab)
        if cells > MOST_COMPUTED_CELLS and not is_whole:
            kept.clear()
    return schema, kept, np.concatenate(times) if times else None


def _good_rows(slabs: list[Slab], is_good: np.ndarray) -> list[Slab]:
    good = []
    count = 0
    for schema, start, rows in slabs:
        matrix = rows.matrix()[is_good[start : start + rows.count]]
        weighted = rows.weights is not None
        timed = rows.times is not None
        good.append(Slab(schema, count, Rows.from_matrix(matrix, weighted=weighted, timed=timed)))
        count += len(matrix)
    return good


def largest_weighted_square(description: Description) -> float:
    """The most that one row may add to a sum, so that 1e15 such rows do not overflow it."""
    return 1e144 if description.robust else 1e288


def _check_sizes(slab: Slab, policy: FaultPolicy) -> None:
    schema, start, rows = slab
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
        policy.blame(np.array([start + row]), out_of_range(matrix[row, column], labels[column]))
    with np.errstate(over="ignore", invalid="ignore"):
        squares = weights[:, None] * matrix[:, : len(schema.numbers)] ** 2
    for row, column in np.argwhere(squares > largest_weighted_square(schema.description)):
        policy.blame(np.array([start + row]), DataError(WOULD_OVERFLOW, labels[column]))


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
