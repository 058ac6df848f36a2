"""Running the accumulating kernel over threads, for one slot or many."""

import math
from collections.abc import Callable

import numpy as np

from streamols.kernels.columns.rows import Rows, address_table
from streamols.kernels.gram.accumulate import Shape, accumulate, work_space
from streamols.kernels.gram.fourth_moments import add_moments, new_space, pair_count
from streamols.kernels.gram.records import Array, merge_all, merging_space
from streamols.kernels.threads import in_parts


class Overflow(OverflowError):
    """A column's sums have grown too large. The layers above know its name."""

    def __init__(self, column: int) -> None:
        super().__init__(column)
        self.column = column


def check_overflow(column: int) -> None:
    if column >= 0:
        raise Overflow(column)


def check_pair_overflow(pair: int) -> None:
    """Blames the later of the two columns behind a product."""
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
        part = (np.zeros_like(records), np.zeros_like(tallies)) if start else (records, tallies)
        add(*part, slice(None), np.array([start, stop]))
        return part

    count, worst = int(edges[-1]), -1
    if len(records) > 1:
        in_parts(add_share_of_slots, count, nanoseconds + len(records) * 20.0 * k * k)
        return worst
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
    """Add rows `edges[slot]` to `edges[slot + 1]` to each record and tally, in place."""
    columns = rows.inputs(factors)
    table, k = address_table(columns), shape.columns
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
    records: Array, origins: Array, shape: Shape, rows: Rows, weights: Array, edges: Array
) -> None:
    """As `add_rows`, about the given origins. `weights` is 0 for a row that is not used."""
    table, size = address_table(rows.values), pair_count(shape.columns)

    def add(into: Array, _: Array, slots: slice, bounds: Array) -> None:
        space = new_space(shape.columns, table.width)
        check_pair_overflow(
            add_moments(into, origins[slots], bounds, table, shape.numbers, weights, space)
        )

    nanoseconds = rows.count * size * size / 50
    check_pair_overflow(_share_out(add, records, np.empty(0), size, edges, nanoseconds))
