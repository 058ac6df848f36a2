"""Running the accumulating kernel over threads, for one slot or many."""

import math
from collections.abc import Callable

import numpy as np

from streamols.kernels.columns.rows import Rows, address_table
from streamols.kernels.gram.accumulate import Shape, accumulate, work_space
from streamols.kernels.gram.fourth_moments import add_moments, new_moment_space, pair_count
from streamols.kernels.gram.records import merge_all, merging_space
from streamols.kernels.simd.arrays import Array
from streamols.kernels.threads import in_parts


class Overflow(OverflowError):
    """A column's sums have grown too large. The layers above know its name."""

    def __init__(self, column: int) -> None:
        super().__init__(column)
        self.column = column


def check_overflow(column: int) -> None:
    """Raise if a kernel returned a column, and not -1."""
    if column >= 0:
        raise Overflow(column)


def check_pair_overflow(pair: int) -> None:
    """As `check_overflow` for a product of two columns. The later of the two is named."""
    if pair >= 0:
        raise Overflow((math.isqrt(8 * pair + 1) - 1) // 2)


def _share_out(
    add: Callable[[Array, Array, slice, Array], None],
    records: Array,
    tallies: Array,
    k: int,
    edges: Array,
    nanoseconds: float,
) -> int:
    """Run `add(records, tallies, slots, edges)` on as many threads as pay, and join their sums.

    Returns an overflowing column, or -1.
    """

    def add_share_of_slots(start: int, stop: int) -> None:
        first, last = np.searchsorted(edges[:-1], [start, stop])
        slots = slice(first, last)
        add(records[slots], tallies[slots], slots, edges[first : last + 1])

    def add_share_of_rows(start: int, stop: int) -> tuple[Array, Array]:
        if start == 0:
            part = records, tallies
        else:  # the other threads sum into blanks, which are merged in afterwards
            part = np.zeros_like(records), np.zeros_like(tallies)
        add(*part, slice(None), np.array([start, stop]))
        return part

    count = int(edges[-1])
    if len(records) > 1:
        in_parts(add_share_of_slots, count, nanoseconds + len(records) * 20.0 * k * k)
        return -1
    worst = -1
    for other, tally in in_parts(add_share_of_rows, count, nanoseconds)[1:]:
        worst = max(worst, merge_all(records[0], other, np.ones(1), k, merging_space(k)))
        tallies += tally
    return worst


def add_rows(
    records: Array,
    tallies: Array,
    shape: Shape,
    rows: Rows,
    factors: Array | None,
    edges: Array,
    frequency: bool,
) -> None:
    """Add rows `edges[slot]` to `edges[slot + 1]` to each record and tally, in place.

    Args:
        records: A record for each slot, of `gram` or of `gram_decay_squared`.
        tallies: A tally for each slot.
        factors: Each row's decay factor, or None without decay.
        frequency: Whether a row counts as many times as its weight.

    Raises:
        OutOfRange: A value is too large, or a weight is negative.
        Overflow: A sum has grown too large.
    """
    columns = rows.inputs(factors)
    table = address_table(columns)
    k = shape.columns
    weighted = rows.weights is not None or factors is not None

    def add(into: Array, tally: Array, slots: slice, bounds: Array) -> None:
        space = work_space(shape, int(bounds[-1] - bounds[0]), weighted)
        row, column = accumulate(into, tally, bounds, table, shape.numbers, k, frequency, *space)
        if row >= 0:
            raise rows.out_of_range(row, column)
        check_overflow(column)

    nanoseconds = rows.count * (1.0 + len(columns) * (0.3 + len(columns) / 60))
    check_overflow(_share_out(add, records, tallies, k, edges, nanoseconds))


def add_fourth_moments(
    fourth_moments: Array, origins: Array, shape: Shape, rows: Rows, weights: Array, edges: Array
) -> None:
    """As `add_rows`, about the given origins. `weights` is 0 for a row that is not used."""
    table = address_table(rows.values)
    size = pair_count(shape.columns)

    def add(into: Array, _: Array, slots: slice, bounds: Array) -> None:
        space = new_moment_space(shape.columns, table.width)
        check_pair_overflow(
            add_moments(into, origins[slots], bounds, table, shape.numbers, weights, space)
        )

    nanoseconds = rows.count * size * size / 50
    check_pair_overflow(_share_out(add, fourth_moments, np.empty(0), size, edges, nanoseconds))
