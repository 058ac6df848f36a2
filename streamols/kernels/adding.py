"""Running the accumulating kernel over threads, for one slot or many."""

import math

import numpy as np

from .accumulating import Shape, accumulate, work_space
from .fourth_moments import BLOCK, pair_count, pair_products
from .products import tile_space, whole_tiles
from .records import Array, aligned_zeros, merge_all, merging_space
from .rows import OutOfRange, Rows, address_table, columns_of
from .tally import TOTALS
from .threads import in_parts
from .vectors import LANES

_PRODUCTS_AT_ONCE = 400_000


class Overflow(OverflowError):
    """A column's sums have grown too large. The layers above know its name."""

    def __init__(self, column: int) -> None:
        super().__init__(column)
        self.column = column


def check_overflow(column: int) -> None:
    if column >= 0:
        raise Overflow(column)


def add_rows(
    records: Array,
    tallies: Array,
    shape: Shape,
    rows: Rows,
    factors: Array | None,
    edges: Array | None,
    frequency: bool,
) -> None:
    """Add rows to records in place, on as many threads as pay. No `edges` means one slot."""
    columns = rows.inputs(factors)
    table, k = address_table(columns), shape.columns
    weighted = rows.weights is not None or factors is not None

    def add(into: Array, tally: Array, bounds: Array, count: int) -> None:
        space = work_space(shape, count, weighted)
        row, column = accumulate(into, tally, bounds, table, shape.numbers, k, frequency, *space)
        if row >= 0:
            raise rows.out_of_range(row, column)
        check_overflow(column)

    def add_share_of_rows(start: int, stop: int) -> tuple[Array, Array]:
        part = (np.zeros_like(records), np.zeros_like(tallies)) if start else (records, tallies)
        add(*part, np.array([start, stop]), stop - start)
        return part

    def add_share_of_slots(start: int, stop: int) -> None:
        assert edges is not None
        first, last = np.searchsorted(edges[:-1], [start, stop])
        add(records[first:last], tallies[first:last], edges[first : last + 1], stop - start)

    nanoseconds = rows.count * (1.0 + len(columns) * (0.3 + len(columns) / 60))
    if edges is not None and len(records) > 1:
        in_parts(add_share_of_slots, rows.count, nanoseconds + len(records) * 20.0 * k * k)
        return
    for other, tally in in_parts(add_share_of_rows, rows.count, nanoseconds)[1:]:
        check_overflow(merge_all(records[0], other, np.ones(1), k, merging_space(k)))
        tallies += tally


def add_pair_products(
    records: Array, origins: Array, shape: Shape, rows: Rows, weights: Array, edges: Array | None
) -> None:
    """Add the rows' pairwise products about `origins` to records in place. See `fourth_moments`.

    `weights` is 0 for a row that is not used.
    """
    k, table = shape.columns, address_table(rows.values)
    pairs = Shape(pair_count(k) - 1, 0, 0)
    size, is_weighted = pairs.columns, rows.weights is not None
    a, b = np.tril_indices(size)

    def add(into: Array, about: Array, bounds: Array) -> None:
        step = max(min(_PRODUCTS_AT_ONCE // size, bounds[-1] - bounds[0]), 1)
        products, dense = np.empty((size, step + 2 * LANES)), whole_tiles(size)
        lengths = len(table) * BLOCK, 2 * k * BLOCK, 2 * dense * (BLOCK + LANES), tile_space(size)
        space, highs = [aligned_zeros(length) for length in lengths], columns_of(products[1:].T)
        for start in range(bounds[0], bounds[-1], step):
            stop = min(start + step, bounds[-1])
            slots = slice(
                np.searchsorted(bounds, start, "right") - 1, np.searchsorted(bounds, stop)
            )
            cuts, part = np.clip(bounds[slots.start : slots.stop + 1], start, stop), into[slots]
            given, corrections = weights[start:stop], np.zeros((len(part), 2 * len(a)))
            pair_products(
                products, corrections, table, shape.numbers, about[slots], cuts, given, *space
            )
            chunk = Rows(stop - start, highs, given if is_weighted or not given.all() else None)
            tallies = np.zeros((len(part), TOTALS + pairs.inputs + size))
            add_rows(part, tallies, pairs, chunk, None, cuts - start, frequency=True)
            lows, own = corrections[:, : len(a)], part[:, :size]
            if own.any():  # the products have origins of their own
                first = lows[:, b == 0]
                lows = lows - own[:, a] * first[:, b] - own[:, b] * first[:, a]
            part[:, size + len(a) :] += lows

    def add_share_of_rows(start: int, stop: int) -> Array:
        part = np.zeros_like(records) if start else records
        add(part, origins, np.array([start, stop]))
        return part

    try:
        if edges is not None and len(records) > 1:
            add(records, origins, edges)
            return
        for other in in_parts(add_share_of_rows, rows.count, rows.count * size * size / 30)[1:]:
            check_overflow(merge_all(records[0], other, np.ones(1), size, merging_space(size)))
    except Overflow as error:
        raise Overflow(larger_column(error.column)) from None
    except OutOfRange as error:  # a product, which inputs count from 0, or else a squared weight
        pair = error.column + 1 if error.column < pairs.numbers else 0
        raise Overflow(larger_column(pair)) from None


def larger_column(pair: int) -> int:
    """The later of the two columns behind a product."""
    return (math.isqrt(8 * pair + 1) - 1) // 2
