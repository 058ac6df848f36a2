"""From rows to a record of sums and its tally: the one path that every update takes.

Inputs come in the order: numbers, category codes, weight, factor. The factor is a row's decay; it
multiplies the weight but not the count. The record's columns are the constant, the numbers, and
one indicator for each code; codes start at 1, and 0 is no level.

A block of rows is loaded, screened if it holds anything odd, shifted to an origin (`origins.py`)
and multiplied out (`products.py`, `levels.py`). Blocks that share an origin form a run, which is
merged into the record when it ends. The shift is exact, so the error is that of `tiles.py`: near
2^-100 of the product of two columns' norms.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streamols.kernels.columns.block_loader import AddressTable, load_block, screen
from streamols.kernels.compiler import helper, kernel
from streamols.kernels.gate import Floats, Ints, Requires
from streamols.kernels.gram.levels import add_levels, levels_space, move_level_sums
from streamols.kernels.gram.origins import (
    BLOCK_ORIGIN,
    BLOCK_SQUARES,
    BLOCK_TOTAL,
    LEAST_DISTANCE,
    NEEDS_SCREENING,
    NEW_ORIGIN,
    ROWS_DEFERRED,
    RUN_SQUARES,
    RUN_TOTAL,
    choose_origin,
    extend_run,
    shift_block,
)
from streamols.kernels.gram.products import add_products, tile_space, unpack_tiles, whole_tiles
from streamols.kernels.gram.records import merge, merging_space, overflowing_column, record_size
from streamols.kernels.gram.tally import COUNT, FACTORS, MISSING, TOTALS, count_nonzero, weigh_rows
from streamols.kernels.limits import LARGEST_VALUE
from streamols.kernels.simd.arrays import Array, aligned_zeros, fill, padded
from streamols.kernels.simd.memory import get, store
from streamols.kernels.simd.vectors import LANES


class Shape(NamedTuple):
    """How many numeric inputs, category inputs and levels there are."""

    numbers: int
    categories: int
    levels: int

    @property
    def inputs(self) -> int:
        return self.numbers + self.categories + 2

    @property
    def columns(self) -> int:
        return 1 + self.numbers + self.levels


def _block_span(numbers: int, inputs: int, k: int, pitch: int) -> int:
    """The floats in a block: the dense columns, then the codes, weights, factors and counts."""
    others = inputs - numbers + 1
    if k > 1 + numbers:  # levels read a whole vector of columns at a time
        others = max(others, LANES)
    return (whole_tiles(1 + numbers) + others) * pitch


class Scratch(NamedTuple):
    """The last arguments of `accumulate`, which hold nothing between calls."""

    block: Array  # the loaded rows, by columns
    pitch: int  # the floats from one column of `block` to the next
    weighted: int  # 0, or where in `block` the columns times their weights start
    tiles: Array  # the run's products of dense columns: the constant and the numbers
    level_sums: Array  # the run's sums of the dense columns within each level
    level_rows: Array  # a few rows of `block`, transposed
    run: Array  # the run, as a record
    stats: Array  # see `origins.py`
    merging: Array
    upcoming: Array  # the memory that the next block will read


def work_space(shape: Shape, rows: int, weighted: bool) -> Scratch:
    """Scratch for one thread that adds `rows` rows."""
    dense = whole_tiles(1 + shape.numbers)
    # Narrow blocks fit the first-level cache; wide ones must be long to repay summing each tile.
    if dense <= 4:
        longest = 768
    elif dense <= 12:
        longest = 384
    else:
        longest = 512
    pitch = min(longest, padded(max(rows, 1))) + LANES
    span = _block_span(shape.numbers, shape.inputs, shape.columns, pitch)
    level_sums, level_rows = levels_space(1 + shape.numbers, shape.levels)
    return Scratch(
        block=aligned_zeros((3 if weighted else 1) * span),
        pitch=pitch,
        weighted=span if weighted else 0,
        tiles=np.zeros(tile_space(dense)),
        level_sums=level_sums,
        level_rows=level_rows,
        run=np.zeros(record_size(shape.columns)),
        stats=np.zeros((6, dense)),
        merging=merging_space(shape.columns),
        upcoming=np.empty((shape.inputs, 2), np.int64),
    )


@helper
def _list_upcoming(upcoming: Array, columns: Array, start: int, rows: int) -> int:
    """List the runs of memory that hold the given rows, and return how many there are."""
    if rows <= 0:
        return 0
    runs = 0
    for column in range(len(columns)):
        stride = columns[column, 1]
        address = columns[column, 0] + start * stride
        # The columns of a row-major matrix all lie in one run.
        is_listed = runs > 0 and upcoming[runs - 1, 0] <= address < upcoming[runs - 1, 1]
        if stride > 0 and not is_listed:
            upcoming[runs, 0] = address
            upcoming[runs, 1] = address + rows * stride
            runs += 1
    return runs


@helper
def _close_run(
    record: Array, run: Array, tiles: Array, level_sums: Array, dense: int, k: int, merging: Array
) -> None:
    """Add the run of blocks that shared an origin to the record, and empty it."""
    unpack_tiles(run[k:], tiles, dense)
    move_level_sums(run[k:], level_sums, dense, k)
    merge(record, record, 1.0, run, 1.0, k, merging)
    fill(tiles, 0, len(tiles), 0.0)
    fill(run, k, len(run), 0.0)


@kernel
def accumulate(
    records: Annotated[Floats, "slots", "record_size(k)"],
    tallies: Annotated[Floats, "slots", "TOTALS + table.width + k"],
    edges: Annotated[Ints, "slots + 1", Requires("0 <= edges[0] <= edges[-1] <= table.rows")],
    table: AddressTable,
    numbers: Annotated[int, Requires("0 <= numbers < min(k, table.width - 1)")],
    k: int,
    frequency: bool,
    block: Annotated[Floats, ">= 2 * weighted + _block_span(numbers, table.width, k, pitch)"],
    pitch: int,
    weighted: int,
    tiles: Annotated[Floats, "tile_space(1 + numbers)"],
    level_sums: Annotated[Floats, "2 * (k - 1 - numbers) * padded(1 + numbers)"],
    level_rows: Annotated[Floats, "2 * LANES * padded(1 + numbers) if len(level_sums) else 0"],
    run: Annotated[Floats, "record_size(k)"],
    stats: Annotated[Floats, "6", "whole_tiles(1 + numbers)"],
    merging: Annotated[Floats, ">= 9 * k"],
    upcoming: Annotated[Ints, "table.width", "2"],
) -> tuple[int, int]:
    """Add rows `edges[slot]` to `edges[slot + 1]` to each slot's record and tally.

    Args:
        table: The inputs, of which the first `numbers` are numeric.
        k: The columns of a record.
        frequency: Whether a row counts as many times as its weight.
        block: This and the rest are the fields of a `Scratch`.

    Returns:
        (row, input) for a bad value, (-1, column) for an overflow, or else (-1, -1).
    """
    columns = table.addresses
    inputs = len(columns)
    dense = 1 + numbers
    longest = pitch - LANES
    categories = inputs - 2 - numbers
    values = columns[: inputs - 2]
    # The columns of `block` are the constant, the inputs, and each row's count.
    loaded = block[pitch:]
    weights = block[(inputs - 1) * pitch :]
    factors = block[inputs * pitch :]
    counts = block[(inputs + 1) * pitch :]
    origin = stats[BLOCK_ORIGIN, :dense]
    norms = stats[BLOCK_SQUARES]
    least = stats[LEAST_DISTANCE, :dense]
    for slot in range(len(records)):
        record = records[slot]
        tally = tallies[slot]
        stop = edges[slot + 1]
        fill(run, 0, dense, 0.0)
        missing = tally[MISSING]
        for start in range(edges[slot], stop, longest):
            rows = min(longest, stop - start)
            # A plain block has no weights or levels, and is screened only if its sums look wrong.
            # After a block with missing rows, the next is likely to have some too.
            plain = not (weighted or categories) and tally[MISSING] == missing
            is_first_pass = True
            missing = tally[MISSING]
            # The steps share a dozen arrays, so they stay in one loop and do not pass them on.
            while True:  # once, unless the block has to be screened or split
                load_block(loaded, pitch, values, start, rows)
                fill(block, 0, pitch, 1.0)
                if is_first_pass:
                    fill(counts, 0, rows, 1.0)
                    fill(counts, rows, pitch, 0.0)
                if is_first_pass and not plain:
                    load_block(weights, pitch, columns[inputs - 2 :], start, rows)
                    bad = screen(
                        loaded,
                        pitch,
                        inputs,
                        inputs - 2,
                        rows,
                        counts,
                        tally[TOTALS:],
                        LARGEST_VALUE,
                    )
                    if bad >= 0:
                        return start + bad % pitch, bad // pitch
                    weigh_rows(tally, counts, weights, factors, rows, frequency)
                row_weights = counts if plain else weights
                deferred = factors  # free to reuse, since the weights now include the factors
                outcome = choose_origin(
                    run, stats, dense, block, pitch, row_weights, deferred, rows, plain
                )
                if outcome == NEEDS_SCREENING:
                    plain = False
                    continue
                if is_first_pass:
                    count_nonzero(
                        tally[TOTALS + inputs :], block, pitch, least, categories, counts, rows
                    )
                    if plain:
                        tally[COUNT] += rows
                        tally[FACTORS] += rows
                if outcome & NEW_ORIGIN and stats[RUN_TOTAL, 0] > 0.0:
                    _close_run(record, run, tiles, level_sums, dense, k, merging)
                extend_run(run, stats, dense, outcome & NEW_ORIGIN)
                shift_block(block, pitch, origin, row_weights, rows, plain, weighted)
                if stats[BLOCK_TOTAL, 0] > 0.0:
                    ahead = min(longest, edges[-1] - start - rows)
                    runs = upcoming[: _list_upcoming(upcoming, columns, start + rows, ahead)]
                    add_products(tiles, block, pitch, dense, rows, norms, weighted, runs)
                    if categories:
                        add_levels(
                            run[k:],
                            level_sums,
                            level_rows,
                            block,
                            pitch,
                            dense,
                            categories,
                            rows,
                            weighted,
                        )
                if not outcome & ROWS_DEFERRED:
                    break
                is_first_pass = False
                for row in range(rows):
                    store(weights, row, get(deferred, row))
        _close_run(record, run, tiles, level_sums, dense, k, merging)
        fill(stats[RUN_TOTAL], 0, dense, 0.0)
        fill(stats[RUN_SQUARES], 0, dense, 0.0)
        column = overflowing_column(record, k)
        if column >= 0:
            return -1, column
    return -1, -1
