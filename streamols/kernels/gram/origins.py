"""Choosing the origin that a block's columns are summed about.

x - origin must be exact, so an origin is either 0 or within a factor of two of every value
(Sterbenz's lemma). It must also be near the weighted mean, or centring would cancel the digits
that the sums were kept for. A run of blocks shares an origin for as long as both hold.

`stats` has six rows of one entry per column: the block's sums of w d and w d^2 for
d = x - origin, the same two for the run so far, the block's origin, and its least |d|.
"""

from streamols.kernels.compiler import helper, inlined
from streamols.kernels.gram.records import Array
from streamols.kernels.limits import LARGEST_VALUE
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

FIRST, SECOND, RUN_FIRST, RUN_SECOND, ORIGIN, LEAST = range(6)
NEW_ORIGIN, ROWS_DEFERRED, NEEDS_SCREENING = 1, 2, 4

_OFF = 1 - 2.0**-6  # centring would cancel six bits: look for a better origin
_FAR_OFF = 1 - 2.0**-14  # only very uneven weights get here


@helper
def _measure(
    column: Array, weights: Array, rows: int, origin: float, plain: bool
) -> tuple[float, float, float, float]:
    """The sums of w d and w d^2, and the largest and least |d|, taken as 0 without weight."""
    first = second = peak = splat(0.0)
    least, start = splat(LARGEST_VALUE), 0
    if plain:  # two vectors a turn, since each sum waits for its last addition
        other_first = other_second = splat(0.0)
        start = rows - rows % (2 * LANES)
        for row in range(0, start, 2 * LANES):
            d, e = load(column, row) - origin, load(column, row + LANES) - origin
            first, other_first = first + d, other_first + e
            second, other_second = fma(d, d, second), fma(e, e, other_second)
            peak = larger(larger(magnitude(d), magnitude(e)), peak)
            least = smaller(smaller(magnitude(d), magnitude(e)), least)
        first, second = first + other_first, second + other_second
    for row in range(start, rows, LANES):
        weight = load(weights, row)
        d = if_above(weight, 0.0, load(column, row) - origin, 0.0)
        first, second = fma(weight, d, first), fma(weight * d, d, second)
        peak, least = larger(magnitude(d), peak), smaller(magnitude(d), least)
    return lane_sum(first), lane_sum(second), lane_max(peak), -lane_max(least * -1.0)


@inlined
def _is_off_centre(weight: float, first: float, second: float, share: float) -> bool:
    return first / weight * first > share * second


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
    outcome, heaviest, j = 0, 0 if plain else -1, 0
    while j < dense:
        column, old = block[j * pitch :], get(run, j)
        first, second, peak, least = _measure(column, weights, rows, old, plain)
        if plain and not (peak + abs(old) <= LARGEST_VALUE and first == first):
            return NEEDS_SCREENING
        new, weight = old, stats[FIRST, 0]
        inexact = old != 0.0 and peak >= 0.5 * abs(old)
        run_first, run_second = first + stats[RUN_FIRST, j], second + stats[RUN_SECOND, j]
        off_centre = _is_off_centre(weight + stats[RUN_FIRST, 0], run_first, run_second, _OFF)
        if j and weight and (inexact or off_centre):
            heaviest = _heaviest_row(weights, rows) if heaviest < 0 else heaviest
            new = get(column, heaviest)
            first, second, peak, least = _measure(column, weights, rows, new, plain)
            if peak > 0.35 * abs(new):  # short of a half, so that it does not flip every block
                new = 0.0
                first, second, peak, least = _measure(column, weights, rows, new, plain)
                if not outcome & ROWS_DEFERRED and _is_off_centre(weight, first, second, _FAR_OFF):
                    for row in range(rows):
                        light = get(weights, row) < 0.5 * get(weights, heaviest)
                        store(deferred, row, get(weights, row) if light else 0.0)
                        store(weights, row, 0.0 if light else get(weights, row))
                    outcome, j = ROWS_DEFERRED, 0
                    continue
        stats[FIRST, j], stats[SECOND, j], stats[ORIGIN, j] = first, second, new
        stats[LEAST, j] = least
        outcome |= NEW_ORIGIN if new != old else 0
        j += 1
    return outcome


@helper
def extend_run(run: Array, stats: Array, dense: int, restart: int) -> None:
    """Count the block into the run, and leave its columns' norms in `stats[SECOND]`."""
    for j in range(dense):
        store(run, j, stats[ORIGIN, j])
        stats[RUN_FIRST, j] = stats[FIRST, j] + (0.0 if restart else stats[RUN_FIRST, j])
        stats[RUN_SECOND, j] = stats[SECOND, j] + (0.0 if restart else stats[RUN_SECOND, j])
        stats[SECOND, j] = root(stats[SECOND, j])


@helper
def shift_block(
    block: Array, pitch: int, origin: Array, weights: Array, rows: int, plain: bool, weighted: int
) -> None:
    """Subtract the origin, zero the rows with no weight, and store w * column if `weighted`."""
    for j in range(len(origin)):
        shift = origin[j]
        start = rows - rows % LANES if plain and shift == 0.0 else 0
        for row in range(start, rows, LANES):
            at, weight = j * pitch + row, load(weights, row)
            d = if_above(weight, 0.0, load(block, at) - shift, 0.0)
            store(block, at, d)
            if weighted:
                product = exact_product(weight, d)
                store(block, weighted + at, high_part(product))
                store(block, 2 * weighted + at, low_part(product))
