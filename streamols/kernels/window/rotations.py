"""A factor kept up to date row by row, so that a prediction costs O(p^2).

Rows are rotated into L D L' without square roots (Gentleman 1973). It is all double-double, so the
factor needs no origin and never drifts from the sums, which stay the truth: whenever a term would
become aliased, or stop being so, the kernel gives up and the factor is rebuilt from them.

A row that leaves a window is rotated out of this copy, though never out of the sums. That magnifies
rounding errors by a known amount, the wear, and the kernel gives up once the wear reaches 2^16.

`work` is the header below, the slots of the row to predict, a plan with three entries for each
slot and one for each level, and last a double-double matrix: L' and then the rows named below.
"""

from typing import Any, NamedTuple

import numpy as np

from streamols.kernels.compiler import helper, inlined
from streamols.kernels.gram.records import Array, padded
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.one_solve import Factor
from streamols.kernels.limits import SMALLEST_SUM
from streamols.kernels.simd.memory import get, get_pair, load, load_pair, store
from streamols.kernels.simd.vectors import LANES, high_part, lane_max, larger, pair, rounded, splat

(SLOTS, MATRIX_START, SIZE, TERMS, INTERCEPT, HALF_LIFE, BY_ROWS, FREQUENCY) = range(8)
(CLOCK, WEIGHT, COUNT, WEAR, LENGTH, DURATION, NOW, UNLISTED) = range(8, 16)
(LEVEL_PLAN, FOLLOWED, DEPARTED, LEVERAGE, GUESSED) = range(16, 21)
HEADER = 24
_MOST_WEAR, _MARGIN = 2.0**16, 256.0
# A kept term's pivot is held as its inverse. _LIMIT and _PER_SQUARE date from the last rebuild.
_PIVOT, _ROW, _SQUARES, _TOTALS, _LIMIT, _PER_SQUARE, _KEPT = range(7)
# For an aliased term: the factor's own LIMIT at the last rebuild, and the squared residual of the
# row last predicted, over its leverage.
_SPAN_LIMIT, _STRAY = range(7, 9)
EXTRA_ROWS = 9

# In the plan, a slot has the start and end of its terms, and one of these. Every row so far has a
# level of a complete category, so one with none changes the terms.
NUMBER, CATEGORY, COMPLETE_CATEGORY = range(3)
# A level has its term's place, or one of these.
REFERENCE, UNSEEN = -1, -2


class Departures(NamedTuple):
    """The rows that will leave a window first, in order, each as its weight, position and slots.

    A position is a time, or counts the rows offered. `now` is the greatest so far, and `unlisted`
    the least among the window's other rows.
    """

    rows: Array = np.empty((0, 0))
    length: int = 0
    duration: float = 0.0
    now: float = 0.0
    unlisted: float = np.inf


def new_work(
    factor: Factor,
    slot_plan: list[tuple[int, int, int]],
    level_plan: list[int],
    totals: Array,
    settings: tuple[bool, float, bool, bool],
    clock: float,
    count: float,
    departures: Departures,
) -> tuple[Array, Array]:
    """`work`, and a view of its pivots (inverted where kept).

    `settings` are the intercept, the half-life, whether that is in rows, and frequency weights.
    """
    size, pitch, slots = factor.size, padded(factor.size), len(slot_plan)
    levels = HEADER + 4 * slots
    start = levels + len(level_plan)
    work = np.zeros(start + 2 * (size + EXTRA_ROWS) * pitch)
    work[:CLOCK] = slots, start, size, factor.terms, *settings
    work[CLOCK:LENGTH] = clock, totals[0], count, 1.0
    work[LENGTH], work[DURATION], work[NOW] = departures.length, departures.duration, departures.now
    work[UNLISTED], work[LEVEL_PLAN] = departures.unlisted, levels
    work[HEADER + slots : start] = [*(item for plan in slot_plan for item in plan), *level_plan]
    matrix = work[start:].reshape(2, -1, pitch)[:, :, :size]
    matrix[:, :size] = factor.lower().T.parts
    inverses = factor.row(decomposition.INVERSE).parts
    matrix[:, size + _PIVOT] = np.where(
        inverses[0], inverses, factor.row(decomposition.PIVOT).parts
    )
    extra, squares = matrix[0, size:], factor.row(decomposition.NORM).parts[0] ** 2
    extra[_SQUARES], extra[_TOTALS], extra[_KEPT, : factor.terms] = squares, totals, factor.kept
    # A limit depends on slopes that later rows will move, so a term near it is looked at again.
    limits, pivots = (
        factor.row(name).parts[0] for name in (decomposition.LIMIT, decomposition.PIVOT)
    )
    extra[_SPAN_LIMIT] = limits
    limits = np.where(
        inverses[0],
        np.clip(pivots / 2, limits, limits * _MARGIN),
        np.clip(pivots * 2, limits / _MARGIN, limits),
    )
    is_underflow = limits <= SMALLEST_SUM * _MARGIN  # a floor, which will not grow with the rows
    extra[_LIMIT] = np.where(is_underflow, decomposition.SUMS_ROUNDING**2 * squares, limits)
    np.divide(1.0, squares, extra[_PER_SQUARE], where=squares > SMALLEST_SUM)
    return work, extra[_PIVOT]


def is_surely_in_span(work: Array) -> bool:
    """Whether the row last predicted keeps every relation that aliased a term.

    The limits are taken to have grown as little as they can have since the last rebuild. So True is
    always right, and False is right straight after a rebuild.
    """
    size = int(work[SIZE])
    matrix = work[int(work[MATRIX_START]) :].reshape(2, -1, padded(size))
    extra = matrix[0, size:, : int(work[TERMS])]
    kept = extra[_KEPT] > 0.0
    with np.errstate(over="ignore"):
        grown = extra[_SQUARES] * extra[_PER_SQUARE]
    least = np.minimum(grown, grown[kept].min(initial=np.inf))
    allowed = decomposition.SPAN_MARGIN * np.maximum(extra[_SPAN_LIMIT] * least, SMALLEST_SUM)
    return not (extra[_STRAY] > allowed).any()


@helper
def expand(work: Array, matrix: Array, values: Array, pitch: int, learning: bool) -> bool:
    """Spread an event's slots over the terms. False if learning it would change the terms.

    Means stand in for a missing value or an unseen level, and then GUESSED is set.
    """
    work[GUESSED] = 0.0
    slots, size = int(work[SLOTS]), int(work[SIZE])
    row, totals = (size + _ROW) * pitch, (size + _TOTALS) * pitch
    for at in range(0, pitch, LANES):
        store(matrix, row + at, splat(pair(0.0, 0.0)))
    store(matrix, row, work[INTERCEPT])
    for slot in range(slots):
        plan, value = HEADER + slots + 3 * slot, get(values, slot)
        start, kind = int(get(work, plan)), get(work, plan + 2)
        if kind == NUMBER and value == value:
            store(matrix, row + start, value)
            continue
        place = REFERENCE if value == 0.0 else UNSEEN
        if value > 0.0:
            place = int(get(work, int(work[LEVEL_PLAN] + value) - 1))
        if learning and (place == UNSEEN or (value == 0.0 and kind == COMPLETE_CATEGORY)):
            return False
        if place >= 0:
            store(matrix, row + place, 1.0)
        elif place == UNSEEN and work[WEIGHT] > 0.0:
            work[GUESSED] = 1.0
            for j in range(start, int(get(work, plan + 1))):
                store(matrix, row + j, get(matrix, totals + j) / work[WEIGHT])
    return True


@inlined
def _shrinkage(before: Any, after: Any, floor: float) -> Any:
    return (before + floor) / (larger(after, 0.0) + floor)


@helper
def rotate_in(work: Array, matrix: Array, pitch: int, row_weight: float, decay: float) -> bool:
    """Add the expanded row, or with a negative weight remove it. False if the factor is spoilt.

    The row's remaining weight is carried as its inverse, and so are the kept pivots: then only a
    sum, not a division, stands between one term and the next.
    """
    size, terms = int(work[SIZE]), int(work[TERMS])
    extra, growth, removes = size * pitch, 1.0 / decay, row_weight < 0.0
    row, squares, totals = extra + _ROW * pitch, extra + _SQUARES * pitch, extra + _TOTALS * pitch
    wear = _shrinkage(work[WEIGHT], work[WEIGHT] + row_weight, SMALLEST_SUM) if removes else 1.0
    work[WEIGHT] = work[WEIGHT] * decay + row_weight
    for at in range(0, pitch, LANES):
        x, before = load(matrix, row + at), load(matrix, squares + at)
        after = before * decay + x * x * row_weight
        wear = max(wear, lane_max(_shrinkage(before, after, SMALLEST_SUM))) if removes else wear
        store(matrix, squares + at, after)
        store(matrix, totals + at, load(matrix, totals + at) * decay + x * row_weight)
    spread, weight = pair(1.0 / row_weight, 0.0), row_weight
    # A limit is a sum over the norms of its term and the kept ones before it. So it has grown no
    # more than the `most` of theirs, and no less than the `least`.
    least, most = np.inf, 0.0
    for j in range(0 if work[INTERCEPT] else 1, size):
        value = get_pair(matrix, row + j)
        grown = get(matrix, squares + j) * get(matrix, extra + _PER_SQUARE * pitch + j)
        limit = get(matrix, extra + _LIMIT * pitch + j)
        if not get(matrix, extra + _KEPT * pitch + j):
            limit = limit * min(least, grown) + SMALLEST_SUM
            pivot = get(matrix, extra + j) * decay + weight * high_part(value) * high_part(value)
            wear = max(wear, _shrinkage(get(matrix, extra + j), pivot, limit)) if removes else wear
            store(matrix, extra + j, max(pivot, 0.0))
            if j < terms and not pivot <= limit:
                return False
            continue
        least, most = min(least, grown), max(most, grown)
        limit, inverse = limit * most + SMALLEST_SUM, get_pair(matrix, extra + j) * growth
        if high_part(value) != 0.0:
            scaled = inverse * value
            wider = spread + scaled * value
            share = 1.0 / wider
            keep, gain = spread * share, scaled * share
            spread, weight, inverse = wider, high_part(share), inverse * keep
            # Starting on a whole vector spoils only entries that are never read.
            for at in range((j + 1) // LANES * LANES, pitch, LANES):
                x, lower = load_pair(matrix, row + at), load_pair(matrix, j * pitch + at)
                store(matrix, row + at, x - value * lower)
                store(matrix, j * pitch + at, keep * lower + gain * x)
        store(matrix, extra + j, inverse + 0.0)
        if not (0.0 < high_part(inverse) * limit < 1.0 and abs(weight) > 1e-250):
            return False
    work[WEAR] *= max(wear, weight / row_weight)
    return work[WEAR] < _MOST_WEAR


@inlined
def predict_expanded(work: Array, matrix: Array, pitch: int) -> float:
    """Put each target's prediction in its slot, and return the first."""
    size, terms = int(work[SIZE]), int(work[TERMS])
    extra, leverage = size * pitch, 0.0
    row = extra + _ROW * pitch
    for j in range(terms):
        value = get_pair(matrix, row + j)
        if not get(matrix, extra + _KEPT * pitch + j):
            square = high_part(value) * high_part(value)
            store(matrix, extra + _STRAY * pitch + j, square / leverage if square else 0.0)
        elif high_part(value) != 0.0:
            leverage += high_part(value) * get(matrix, extra + j) * high_part(value)
            for at in range((j + 1) // LANES * LANES, pitch, LANES):
                lower = load_pair(matrix, j * pitch + at)
                store(matrix, row + at, load_pair(matrix, row + at) - value * lower)
    work[LEVERAGE] = leverage
    for j in range(terms, size):
        store(work, HEADER + j - terms, 0.0 - rounded(get_pair(matrix, row + j)))
    return work[HEADER]
