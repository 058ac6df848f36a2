"""Records of sums, and how two of them add.

A record for k columns is `[origin | high | low]`: k floats, then the lower triangle, by rows and
in double-double, of S = sum of w (z - origin)(z - origin)'. Column 0 is the constant 1 with
origin 0, so S[0, 0] is the total weight and S[j, 0] a first moment.

An origin stays put while it is within about four deviations of its column's mean, and otherwise
moves there. Centring therefore cancels at most four of the bits that the sums carry.
"""

from typing import Annotated

import numpy as np

from streamols.kernels.compiler import anywhere, helper, inlined, kernel
from streamols.kernels.gate import Floats
from streamols.kernels.limits import LARGEST_SUM
from streamols.kernels.simd.memory import get, get_pair, load_pair, store
from streamols.kernels.simd.vectors import LANES, exact_sum, high_part

Array = np.ndarray


def aligned_zeros(count: int) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(count + 8)
    start = -raw.ctypes.data % 64 // 8
    return raw[start : start + count]


@anywhere
def padded(count: int) -> int:
    """The least count that is not smaller and fills whole vectors."""
    return (count + LANES - 1) // LANES * LANES


def record_size(columns: int) -> int:
    return columns * (columns + 2)


@inlined
def packed(row: int, column: int) -> int:
    """Where an entry on or below the diagonal sits."""
    return (row * (row + 1) >> 1) + column


@inlined
def fill(values: Array, start: int, stop: int, value: float) -> None:
    for at in range(start, stop):
        store(values, at, value)


@inlined
def combine(out: Array, a: Array, a_factor: float, b: Array, b_factor: float) -> None:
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
    weight, first = get(record, k) * factor, get(record, k + packed(j, 0)) * factor
    offset = get(record, j) - origin
    moved = first + weight * offset
    return moved, get(record, k + packed(j, j)) * factor + offset * (first + moved)


@helper
def _plan_move(move: Array, record: Array, factor: float, k: int, origin: Array) -> None:
    """Moving adds d u' + u d' to S, for the shift d and u = S[0] + S[0, 0] d / 2. Store both."""
    sums = record[k:]
    half_weight = get_pair(sums, 0) * (0.5 * factor)
    for j in range(k):
        shift = exact_sum(get(record, j) if factor else get(origin, j), -get(origin, j))
        store(move, j, shift)
        store(move, k + j, get_pair(sums, packed(j, 0)) * factor + half_weight * shift)


@helper
def _apply_move(sums: Array, move: Array, k: int) -> None:
    for j in range(1, k):
        shift = get_pair(move, j)
        if high_part(shift) != 0.0:
            for i in range(k):
                at = packed(max(i, j), min(i, j))
                change = shift * get_pair(move, k + i) * (2.0 if i == j else 1.0)
                store(sums, at, get_pair(sums, at) + change)


def merging_space(columns: int) -> Array:
    return np.empty(9 * columns)


@helper
def merge(
    out: Array, a: Array, a_factor: float, b: Array, b_factor: float, k: int, space: Array
) -> None:
    """Set `out`, which may be either input, to a_factor * a + b_factor * b."""
    a_weight, b_weight = get(a, k) * a_factor, get(b, k) * b_factor
    a_factor, b_factor = a_factor if a_weight else 0.0, b_factor if b_weight else 0.0
    weight, moves = a_weight + b_weight, False
    for j in range(k):
        origin = get(a, j) if a_weight >= b_weight else get(b, j)
        if a_weight and b_weight and get(a, j) != get(b, j):
            moves = True
            a_first, a_second = _moments_about(a, a_factor, k, j, origin)
            b_first, b_second = _moments_about(b, b_factor, k, j, origin)
            mean = (a_first + b_first) / weight
            if weight > 0.0 and mean * (a_first + b_first) > 15 / 16 * (a_second + b_second):
                # The lighter's origin is better still if it will do: a column stuck there adds 0s.
                lighter = get(b, j) if a_weight >= b_weight else get(a, j)
                gap, spread = lighter - origin - mean, a_second + b_second - mean * mean * weight
                origin = lighter if gap * gap * weight <= spread else origin + mean
        store(space, j, origin)
    a_move, b_move = space[k : 5 * k], space[5 * k : 9 * k]
    if moves:
        _plan_move(a_move, a, a_factor, k, space)
        _plan_move(b_move, b, b_factor, k, space)
    combine(out[k:], a[k:], a_factor, b[k:], b_factor)
    if moves:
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
