"""Records of sums, and how two of them add.

A record for k columns is `[origin | high | low]`: k floats, then the lower triangle, by rows and
in double-double, of S = sum of w (z - origin)(z - origin)'. Column 0 is the constant 1 with
origin 0, so S[0, 0] is the total weight and S[j, 0] a first moment.

An origin stays put while it is within about four deviations of its column's mean, and otherwise
moves there. Centring therefore cancels at most four of the bits that the sums carry.
"""

from typing import Annotated

import numpy as np

from streamols.kernels.compiler import helper, inlined, kernel
from streamols.kernels.gate import Floats
from streamols.kernels.limits import LARGEST_SUM
from streamols.kernels.simd.arrays import Array
from streamols.kernels.simd.memory import get, get_pair, load_pair, store
from streamols.kernels.simd.vectors import LANES, exact_sum, high_part

# An origin moves once centring would cancel this share of its column's sum of squares.
_OFF_CENTRE = 15 / 16


def record_size(columns: int) -> int:
    """The floats in a record: the origin, and the high and low parts of a triangle."""
    return columns * (columns + 2)


@inlined
def packed(row: int, column: int) -> int:
    """Where an entry on or below the diagonal sits."""
    return (row * (row + 1) >> 1) + column


@inlined
def combine(out: Array, a: Array, a_factor: float, b: Array, b_factor: float) -> None:
    """Set the double-double array `out` to a_factor * a + b_factor * b."""
    count = len(out) >> 1
    whole = count - count % LANES
    for at in range(0, whole, LANES):
        store(out, at, load_pair(a, at) * a_factor + load_pair(b, at) * b_factor)
    for at in range(whole, count):
        store(out, at, get_pair(a, at) * a_factor + get_pair(b, at) * b_factor)


@inlined
def _moments_about(
    record: Array, factor: float, k: int, j: int, origin: float
) -> tuple[float, float]:
    """Column j's scaled sum and sum of squares about another origin, in plain float64."""
    weight = get(record, k) * factor
    total = get(record, k + packed(j, 0)) * factor
    offset = get(record, j) - origin
    moved_total = total + weight * offset
    moved_squares = get(record, k + packed(j, j)) * factor + offset * (total + moved_total)
    return moved_total, moved_squares


@helper
def _plan_move(move: Array, record: Array, factor: float, k: int, origin: Array) -> None:
    """Moving adds d u' + u d' to S, for the shift d and u = S[0] + S[0, 0] d / 2. Store both."""
    sums = record[k:]
    half_weight = get_pair(sums, 0) * (0.5 * factor)
    for j in range(k):
        old = get(record, j) if factor else get(origin, j)  # an empty record has nothing to move
        shift = exact_sum(old, -get(origin, j))
        store(move, j, shift)
        store(move, k + j, get_pair(sums, packed(j, 0)) * factor + half_weight * shift)


@helper
def _apply_move(sums: Array, move: Array, k: int) -> None:
    """Move packed sums to a new origin, by the vectors that `_plan_move` stored."""
    for j in range(1, k):
        shift = get_pair(move, j)
        if high_part(shift) != 0.0:
            for i in range(k):
                at = packed(max(i, j), min(i, j))
                change = shift * get_pair(move, k + i) * (2.0 if i == j else 1.0)
                store(sums, at, get_pair(sums, at) + change)


def merging_space(columns: int) -> Array:
    """Scratch for `merge`: the new origin, and a planned move for each input."""
    return np.empty(9 * columns)


@helper
def merge(
    out: Array, a: Array, a_factor: float, b: Array, b_factor: float, k: int, space: Array
) -> None:
    """Set `out`, which may be either input, to a_factor * a + b_factor * b."""
    a_weight = get(a, k) * a_factor
    b_weight = get(b, k) * b_factor
    if not a_weight:
        a_factor = 0.0
    if not b_weight:
        b_factor = 0.0
    weight = a_weight + b_weight
    origins_differ = False
    for j in range(k):
        origin = get(a, j) if a_weight >= b_weight else get(b, j)
        if a_weight and b_weight and get(a, j) != get(b, j):
            origins_differ = True
            a_total, a_squares = _moments_about(a, a_factor, k, j, origin)
            b_total, b_squares = _moments_about(b, b_factor, k, j, origin)
            total = a_total + b_total
            squares = a_squares + b_squares
            mean = total / weight
            if weight > 0.0 and mean * total > _OFF_CENTRE * squares:
                # Prefer the lighter record's origin if it is within a deviation of the mean:
                # a column that stays at that value then adds exact zeros.
                lighter = get(b, j) if a_weight >= b_weight else get(a, j)
                gap = lighter - origin - mean
                spread = squares - mean * mean * weight
                origin = lighter if gap * gap * weight <= spread else origin + mean
        store(space, j, origin)
    a_move = space[k : 5 * k]
    b_move = space[5 * k : 9 * k]
    if origins_differ:
        _plan_move(a_move, a, a_factor, k, space)
        _plan_move(b_move, b, b_factor, k, space)
    combine(out[k:], a[k:], a_factor, b[k:], b_factor)
    if origins_differ:
        _apply_move(out[k:], a_move, k)
        _apply_move(out[k:], b_move, k)
    for j in range(k):
        store(out, j, get(space, j))


@inlined
def overflowing_column(record: Array, k: int) -> int:
    """The first column whose sum of squares is too large to go on with, or -1."""
    for j in range(k):
        if not get(record, k + packed(j, j)) <= LARGEST_SUM:
            return j
    return -1


@kernel
def merge_each(
    out: Annotated[Floats, "slots", "record_size(k)"],
    factors: Annotated[Floats, "slots"],
    others: Annotated[Floats, "slots", "record_size(k)"],
    other_factors: Annotated[Floats, "slots"],
    k: int,
    space: Annotated[Floats, ">= 9 * k"],
) -> int:
    """Scale each record of `out` and add its scaled partner. Return an overflowing column or -1."""
    worst = -1
    for slot in range(len(out)):
        merge(out[slot], out[slot], factors[slot], others[slot], other_factors[slot], k, space)
        worst = max(worst, overflowing_column(out[slot], k))
    return worst


@kernel
def merge_all(
    out: Annotated[Floats, "record_size(k)"],
    records: Annotated[Floats, "slots", "record_size(k)"],
    factors: Annotated[Floats, "slots"],
    k: int,
    space: Annotated[Floats, ">= 9 * k"],
) -> int:
    """Add every scaled record to the one record `out`. Return an overflowing column or -1."""
    for slot in range(len(records)):
        merge(out, out, 1.0, records[slot], factors[slot], k, space)
    return overflowing_column(out, k)
