"""Running the accumulating kernel over threads, for one slot or many."""

import math

import numpy as np

from .accumulating import Shape, accumulate, work_space
from .fourth_moments import BLOCK, pair_count, pair_products
from .records import Array, merge_all, merging_space
from .rows import OutOfRange, Rows, address_table, columns_of
from .tally import TOTALS
from .threads import in_parts
from .vectors import LANES

_PRODUCTS_AT_ONCE = 1_500_000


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
    records: Array,
    origins: Array,
    shape: Shape,
    rows: Rows,
    factors: Array | None,
    edges: Array | None,
) -> None:
    """Add the rows' pairwise products about `origins` to records in place. See `fourth_moments`."""
    k, table = shape.columns, address_table(rows.values)
    pairs = Shape(pair_count(k) - 1, 0, 0)
    edges = np.array([0, rows.count]) if edges is None else edges
    step = min(_PRODUCTS_AT_ONCE // pairs.columns, rows.count + 1) // BLOCK * BLOCK + BLOCK
    products, block = np.empty((pair_count(k), step + LANES)), np.zeros((k + len(table)) * BLOCK)
    for start in range(0, rows.count, step):
        part = slice(start, min(start + step, rows.count))
        first, last = np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, part.stop)
        bounds = np.clip(edges[first : last + 1], start, part.stop) - start
        pair_products(products, table, shape.numbers, k, origins[first:last], bounds, start, block)
        weights = None if rows.weights is None else rows.weights[part]
        chunk = Rows(part.stop - start, columns_of(products[1:].T), weights)
        tallies = np.zeros((last - first, TOTALS + pairs.inputs + pairs.columns))
        try:
            add_rows(
                records[first:last],
                tallies,
                pairs,
                chunk,
                None if factors is None else factors[part],
                bounds,
                True,
            )
        except (OutOfRange, Overflow) as error:
            raise Overflow(larger_column(error.column + isinstance(error, OutOfRange))) from None


def larger_column(pair: int) -> int:
    """The later of the two columns behind a product."""
    return (math.isqrt(8 * pair + 1) - 1) // 2
