"""A factor kept up to date row by row, so that a prediction costs O(p^2).

Rows are rotated into L D L' without square roots (Gentleman 1973). It is all double-double, so the
factor needs no origin and never drifts from the sums, which stay the truth: whenever a term would
become aliased, or stop being so, the kernel gives up and the factor is rebuilt from them.

A row that leaves a window is rotated out of this copy, though never out of the sums. That magnifies
rounding errors by a known amount, the wear, and the kernel gives up once the wear reaches 2^16.

`work` is the header below, the slots of the row to predict, a plan with three entries for each
slot and one for each level, and last a double-double matrix: L' and then the rows named below.
"""

import math
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streamols.kernels.compiler import helper, inlined
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.one_solve import Factor
from streamols.kernels.limits import SMALLEST_SUM
from streamols.kernels.simd.arrays import Array, padded
from streamols.kernels.simd.memory import get, get_pair, load, load_pair, store
from streamols.kernels.simd.vectors import LANES, high_part, lane_max, larger, pair, rounded, splat

# The header of `work`. An event has a slot for each target and each feature.
SLOTS = 0
MATRIX_START = 1
SIZE = 2  # the terms and the targets
TERMS = 3
INTERCEPT = 4
HALF_LIFE = 5
BY_ROWS = 6  # whether the half-life counts rows
FREQUENCY = 7
CLOCK = 8
WEIGHT = 9  # of all the rows held
COUNT = 10
WEAR = 11
# These four are as in `Departures`.
LENGTH = 12
DURATION = 13
NOW = 14
UNLISTED = 15
LEVEL_PLAN = 16  # where the levels' part of the plan starts
FOLLOWED = 17  # how many of the buffered events have been rotated in
DEPARTED = 18  # how many of the departures have been rotated out
LEVERAGE = 19  # of the row last predicted
GUESSED = 20  # whether a mean stood in for one of that row's values
SLOTS_START = 24

_MOST_WEAR = 2.0**16
_MARGIN = 256.0  # a term within this factor of its limit makes the factor be rebuilt

# The rows of the matrix below L'.
_PIVOT = 0  # held as its inverse for a kept term
_ROW = 1  # the row being learned or predicted
_SQUARES = 2
_TOTALS = 3
_LIMIT = 4  # the limit of aliasing at the last rebuild
_PER_SQUARE = 5  # 1 / _SQUARES at the last rebuild
_KEPT = 6
_SPAN_LIMIT = 7  # for an aliased term, the factor's own LIMIT at the last rebuild
_STRAY = 8  # and the squared residual of the row last predicted, over its leverage
NAMED_ROWS = 9

# In the plan, a slot has the start and end of its terms, and one of these. Every row so far has a
# level of a complete category, so one with none changes the terms.
NUMBER, CATEGORY, COMPLETE_CATEGORY, IGNORED = range(4)
# A level has its term's place, or one of these.
REFERENCE = -1
UNSEEN = -2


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


def _copy_factor(matrix: Array, factor: Factor) -> None:
    """Fill in L' and the named rows that come from the factor."""
    size = factor.size
    inverses = factor.row(decomposition.INVERSE).parts
    pivots = factor.row(decomposition.PIVOT).parts
    squares = factor.row(decomposition.NORM).parts[0] ** 2
    limits = factor.row(decomposition.LIMIT).parts[0]
    matrix[:, :size] = factor.lower().T.parts
    matrix[:, size + _PIVOT] = np.where(inverses[0], inverses, pivots)
    named_rows = matrix[0, size:]
    named_rows[_SQUARES] = squares
    named_rows[_KEPT, : factor.terms] = factor.kept
    named_rows[_SPAN_LIMIT] = limits
    # A limit depends on slopes that later rows will move, so a term near it is looked at again.
    if_kept = np.clip(pivots[0] / 2, limits, limits * _MARGIN)
    if_aliased = np.clip(pivots[0] * 2, limits / _MARGIN, limits)
    limits = np.where(inverses[0], if_kept, if_aliased)
    is_underflow = limits <= SMALLEST_SUM * _MARGIN  # a floor, which will not grow with the rows
    named_rows[_LIMIT] = np.where(is_underflow, decomposition.SUMS_ROUNDING**2 * squares, limits)
    np.divide(1.0, squares, named_rows[_PER_SQUARE], where=squares > SMALLEST_SUM)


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

    Args:
        factor: The factor of the rows so far.
        slot_plan: For each slot, the start and end of its terms, and its kind.
        level_plan: For each level, its term's place, REFERENCE or UNSEEN.
        totals: Each column's weighted sum.
        settings: The intercept, the half-life, whether that is in rows, and frequency weights.
        clock: The time of the rows so far.
        count: How many they are.
        departures: The rows that will leave, if the model is a window.
    """
    size = factor.size
    pitch = padded(size)
    slots = len(slot_plan)
    level_plan_start = SLOTS_START + 4 * slots
    matrix_start = level_plan_start + len(level_plan)
    work = np.zeros(matrix_start + 2 * (size + NAMED_ROWS) * pitch)
    work[SLOTS] = slots
    work[MATRIX_START] = matrix_start
    work[SIZE] = size
    work[TERMS] = factor.terms
    work[INTERCEPT], work[HALF_LIFE], work[BY_ROWS], work[FREQUENCY] = settings
    work[CLOCK] = clock
    work[WEIGHT] = totals[0]
    work[COUNT] = count
    work[WEAR] = 1.0
    work[LENGTH] = departures.length
    work[DURATION] = departures.duration
    work[NOW] = departures.now
    work[UNLISTED] = departures.unlisted
    work[LEVEL_PLAN] = level_plan_start
    work[SLOTS_START + slots : matrix_start] = [*chain.from_iterable(slot_plan), *level_plan]

    matrix = work[matrix_start:].reshape(2, -1, pitch)[:, :, :size]
    _copy_factor(matrix, factor)
    matrix[0, size + _TOTALS] = totals
    return work, matrix[0, size + _PIVOT]


def is_surely_in_span(work: Array) -> bool:
    """Whether the row last predicted keeps every relation that aliased a term.

    The limits are taken to have grown as little as they can have since the last rebuild. So True is
    always right, and False is right straight after a rebuild.
    """
    size = int(work[SIZE])
    matrix = work[int(work[MATRIX_START]) :].reshape(2, -1, padded(size))
    named_rows = matrix[0, size:, : int(work[TERMS])]
    kept = named_rows[_KEPT] > 0.0
    with np.errstate(over="ignore"):
        grown = named_rows[_SQUARES] * named_rows[_PER_SQUARE]
    least = np.minimum(grown, grown[kept].min(initial=np.inf))
    allowed = decomposition.SPAN_MARGIN * np.maximum(named_rows[_SPAN_LIMIT] * least, SMALLEST_SUM)
    return not (named_rows[_STRAY] > allowed).any()


@helper
def expand(work: Array, matrix: Array, values: Array, pitch: int, learning: bool) -> bool:
    """Spread an event's slots over the terms. False if learning it would change the terms.

    Means stand in for a missing value or an unseen level, and then GUESSED is set.
    """
    work[GUESSED] = 0.0
    slots = int(work[SLOTS])
    size = int(work[SIZE])
    row = (size + _ROW) * pitch
    totals = (size + _TOTALS) * pitch
    for at in range(0, pitch, LANES):
        store(matrix, row + at, splat(pair(0.0, 0.0)))
    store(matrix, row, work[INTERCEPT])
    for slot in range(slots):
        plan = SLOTS_START + slots + 3 * slot
        value = get(values, slot)
        start = int(get(work, plan))
        kind = get(work, plan + 2)
        if kind == IGNORED:
            continue
        if kind == NUMBER and not math.isnan(value):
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
    """By what factor a removal shrank a sum, for floats or for vectors of them."""
    return (before + floor) / (larger(after, 0.0) + floor)


@helper
def rotate_in(work: Array, matrix: Array, pitch: int, row_weight: float, decay: float) -> bool:
    """Add the expanded row, or with a negative weight remove it. False if the factor is spoilt.

    The row's remaining weight is carried as its inverse, and so are the kept pivots: then only a
    sum, not a division, stands between one term and the next.
    """
    size = int(work[SIZE])
    terms = int(work[TERMS])
    named_rows = size * pitch
    growth = 1.0 / decay
    removes = row_weight < 0.0
    row = named_rows + _ROW * pitch
    squares = named_rows + _SQUARES * pitch
    totals = named_rows + _TOTALS * pitch
    wear = 1.0
    if removes:
        wear = _shrinkage(work[WEIGHT], work[WEIGHT] + row_weight, SMALLEST_SUM)
    work[WEIGHT] = work[WEIGHT] * decay + row_weight
    for at in range(0, pitch, LANES):
        x = load(matrix, row + at)
        before = load(matrix, squares + at)
        after = before * decay + x * x * row_weight
        if removes:
            wear = max(wear, lane_max(_shrinkage(before, after, SMALLEST_SUM)))
        store(matrix, squares + at, after)
        store(matrix, totals + at, load(matrix, totals + at) * decay + x * row_weight)
    inverse_weight = pair(1.0 / row_weight, 0.0)
    weight = row_weight
    # A limit is a sum over the norms of its term and the kept ones before it. So it has grown no
    # more than the `most` of theirs, and no less than the `least`.
    least = np.inf
    most = 0.0
    for j in range(0 if work[INTERCEPT] else 1, size):
        value = get_pair(matrix, row + j)
        grown = get(matrix, squares + j) * get(matrix, named_rows + _PER_SQUARE * pitch + j)
        limit = get(matrix, named_rows + _LIMIT * pitch + j)
        if not get(matrix, named_rows + _KEPT * pitch + j):
            limit = limit * min(least, grown) + SMALLEST_SUM
            pivot = get(matrix, named_rows + j) * decay + weight * high_part(value) * high_part(
                value
            )
            if removes:
                wear = max(wear, _shrinkage(get(matrix, named_rows + j), pivot, limit))
            store(matrix, named_rows + j, max(pivot, 0.0))
            if j < terms and not pivot <= limit:
                return False
            continue
        least = min(least, grown)
        most = max(most, grown)
        limit = limit * most + SMALLEST_SUM
        inverse = get_pair(matrix, named_rows + j) * growth
        if high_part(value) != 0.0:
            scaled = inverse * value
            next_inverse_weight = inverse_weight + scaled * value
            next_weight = 1.0 / next_inverse_weight
            keep = inverse_weight * next_weight
            gain = scaled * next_weight
            inverse_weight = next_inverse_weight
            weight = high_part(next_weight)
            inverse = inverse * keep
            # Starting on a whole vector spoils only entries that are never read.
            for at in range((j + 1) // LANES * LANES, pitch, LANES):
                x = load_pair(matrix, row + at)
                lower = load_pair(matrix, j * pitch + at)
                store(matrix, row + at, x - value * lower)
                store(matrix, j * pitch + at, keep * lower + gain * x)
        store(matrix, named_rows + j, inverse + 0.0)  # adding 0 normalises the pair
        if not (0.0 < high_part(inverse) * limit < 1.0 and abs(weight) > 1e-250):
            return False
    work[WEAR] *= max(wear, weight / row_weight)
    return work[WEAR] < _MOST_WEAR


@inlined
def predict_expanded(work: Array, matrix: Array, pitch: int) -> float:
    """Put each target's prediction in its slot, and return the first."""
    size = int(work[SIZE])
    terms = int(work[TERMS])
    named_rows = size * pitch
    leverage = 0.0
    row = named_rows + _ROW * pitch
    for j in range(terms):
        value = get_pair(matrix, row + j)
        if not get(matrix, named_rows + _KEPT * pitch + j):
            square = high_part(value) * high_part(value)
            store(matrix, named_rows + _STRAY * pitch + j, square / leverage if square else 0.0)
        elif high_part(value) != 0.0:
            leverage += high_part(value) * get(matrix, named_rows + j) * high_part(value)
            for at in range((j + 1) // LANES * LANES, pitch, LANES):
                lower = load_pair(matrix, j * pitch + at)
                store(matrix, row + at, load_pair(matrix, row + at) - value * lower)
    work[LEVERAGE] = leverage
    for j in range(terms, size):
        store(work, SLOTS_START + j - terms, 0.0 - rounded(get_pair(matrix, row + j)))
    return work[SLOTS_START]
