"""Choosing the origin that a block's columns are summed about.

x - origin must be exact, so an origin is either 0 or within a factor of two of every value
(Sterbenz's lemma). It must also be near the weighted mean, or centring would cancel the digits
that the sums were kept for. A run of blocks shares an origin for as long as both hold.

`stats` has six rows of one entry per column: the block's sums of w d and w d^2 for
d = x - origin, the same two for the run so far, the block's origin, and its least |d|.
"""

import math

from streamols.kernels.compiler import helper, inlined
from streamols.kernels.limits import LARGEST_VALUE
from streamols.kernels.simd.arrays import Array
from streamols.kernels.simd.memory import get, load, store
from streamols.kernels.simd.vectors import (
    LANES,
    exact_product,
    fma,
    high_part,
    if_above,
    lane_max,
    lane_sum,
    larger,
    low_part,
    magnitude,
    root,
    smaller,
    splat,
)

BLOCK_TOTAL, BLOCK_SQUARES, RUN_TOTAL, RUN_SQUARES, BLOCK_ORIGIN, LEAST_DISTANCE = range(6)

# The flags that `choose_origin` returns.
NEW_ORIGIN = 1  # the run so far must be closed
ROWS_DEFERRED = 2  # some rows need another pass
NEEDS_SCREENING = 4  # a plain block has a missing value, or one out of range

_OFF_CENTRE = 1 - 2.0**-6  # centring would cancel six bits: look for a better origin
_FAR_OFF_CENTRE = 1 - 2.0**-14  # only very uneven weights get here


@helper
def _measure(
    column: Array, weights: Array, rows: int, origin: float, plain: bool
) -> tuple[float, float, float, float]:
    """The sums of w d and w d^2, and the largest and least |d|, taken as 0 without weight."""
    total = squares = peak = splat(0.0)
    least = splat(LARGEST_VALUE)
    start = 0
    if plain:  # two vectors a turn, since each sum waits for its last addition
        other_total = other_squares = splat(0.0)
        start = rows - rows % (2 * LANES)
        for row in range(0, start, 2 * LANES):
            d = load(column, row) - origin
            next_d = load(column, row + LANES) - origin
            total = total + d
            other_total = other_total + next_d
            squares = fma(d, d, squares)
            other_squares = fma(next_d, next_d, other_squares)
            peak = larger(larger(magnitude(d), magnitude(next_d)), peak)
            least = smaller(smaller(magnitude(d), magnitude(next_d)), least)
        total = total + other_total
        squares = squares + other_squares
    for row in range(start, rows, LANES):
        weight = load(weights, row)
        d = if_above(weight, 0.0, load(column, row) - origin, 0.0)
        total = fma(weight, d, total)
        squares = fma(weight * d, d, squares)
        peak = larger(magnitude(d), peak)
        least = smaller(magnitude(d), least)
    return lane_sum(total), lane_sum(squares), lane_max(peak), -lane_max(least * -1.0)


@inlined
def _is_off_centre(weight: float, total: float, squares: float, share: float) -> bool:
    """Whether centring would cancel more than `share` of the sum of squares."""
    return total / weight * total > share * squares


@helper
def _heaviest_row(weights: Array, rows: int) -> int:
    heaviest = 0
    for row in range(rows):
        if get(weights, row) > get(weights, heaviest):
            heaviest = row
    return heaviest


@helper
def choose_origin(
    run: Array,
    stats: Array,
    dense: int,
    block: Array,
    pitch: int,
    weights: Array,
    deferred: Array,
    rows: int,
    plain: bool,
) -> int:
    """Fill in the block's `stats`, and say what the caller must do about them.

    A `plain` block has equal weights and has not been screened. Where light rows alone keep the
    heavy ones from a good origin, their weights move to `deferred`, for a pass of their own.
    """
    outcome = 0
    heaviest = 0 if plain else -1  # -1 until it is needed
    j = 0
    while j < dense:
        column = block[j * pitch :]
        old = get(run, j)
        total, squares, peak, least = _measure(column, weights, rows, old, plain)
        if plain and not (peak + abs(old) <= LARGEST_VALUE and not math.isnan(total)):
            return NEEDS_SCREENING
        new = old
        weight = stats[BLOCK_TOTAL, 0]
        inexact = old != 0.0 and peak >= 0.5 * abs(old)
        run_total = total + stats[RUN_TOTAL, j]
        run_squares = squares + stats[RUN_SQUARES, j]
        off_centre = _is_off_centre(
            weight + stats[RUN_TOTAL, 0], run_total, run_squares, _OFF_CENTRE
        )
        if j and weight and (inexact or off_centre):
            if heaviest < 0:
                heaviest = _heaviest_row(weights, rows)
            new = get(column, heaviest)
            total, squares, peak, least = _measure(column, weights, rows, new, plain)
            if peak > 0.35 * abs(new):  # short of a half, so that it does not flip every block
                new = 0.0
                total, squares, peak, least = _measure(column, weights, rows, new, plain)
                if not outcome & ROWS_DEFERRED and _is_off_centre(
                    weight, total, squares, _FAR_OFF_CENTRE
                ):
                    for row in range(rows):
                        light = get(weights, row) < 0.5 * get(weights, heaviest)
                        store(deferred, row, get(weights, row) if light else 0.0)
                        store(weights, row, 0.0 if light else get(weights, row))
                    outcome = ROWS_DEFERRED
                    j = 0  # the weights have changed, so measure every column again
                    continue
        stats[BLOCK_TOTAL, j] = total
        stats[BLOCK_SQUARES, j] = squares
        stats[BLOCK_ORIGIN, j] = new
        stats[LEAST_DISTANCE, j] = least
        if new != old:
            outcome |= NEW_ORIGIN
        j += 1
    return outcome


@helper
def extend_run(run: Array, stats: Array, dense: int, restart: int) -> None:
    """Count the block into the run, and leave its columns' norms in `stats[BLOCK_SQUARES]`."""
    for j in range(dense):
        store(run, j, stats[BLOCK_ORIGIN, j])
        if restart:
            stats[RUN_TOTAL, j] = 0.0
            stats[RUN_SQUARES, j] = 0.0
        stats[RUN_TOTAL, j] += stats[BLOCK_TOTAL, j]
        stats[RUN_SQUARES, j] += stats[BLOCK_SQUARES, j]
        stats[BLOCK_SQUARES, j] = root(stats[BLOCK_SQUARES, j])


@helper
def shift_block(
    block: Array, pitch: int, origin: Array, weights: Array, rows: int, plain: bool, weighted: int
) -> None:
    """Subtract the origin, zero the rows with no weight, and store w * column if `weighted`."""
    for j in range(len(origin)):
        shift = origin[j]
        start = 0
        if plain and shift == 0.0:  # only the last, partial vector can change
            start = rows - rows % LANES
        for row in range(start, rows, LANES):
            at = j * pitch + row
            weight = load(weights, row)
            d = if_above(weight, 0.0, load(block, at) - shift, 0.0)
            store(block, at, d)
            if weighted:
                product = exact_product(weight, d)
                store(block, weighted + at, high_part(product))
                store(block, 2 * weighted + at, low_part(product))
