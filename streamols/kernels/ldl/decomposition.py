"""Factoring the sums as L D L' in double-double, and reading regressions off the factor.

Columns are taken in order: the constant, the terms, the targets. The relative error of a solution
is near 2^-100 times the square of the centred and scaled condition number. There are no square
roots, so scaling the columns by powers of two would change no digit.

A term is aliased when its residual norm on the earlier kept terms is at most t[j] + sum |c[i]| t[i]
for that regression's slopes c. Each t is 4 * 2^-53 of a column's uncentred norm, the rounding of
the inputs, plus 2^-46 of its norm about the origin, the rounding of the sums.

Without an intercept, the centred sums are factored all the same and the row of means is rotated in
on the way (Gentleman 1973), so a large offset is never squared.

`work` is a double-double matrix. On and above its diagonal are the eliminated sums; below it is L,
in uncentred coordinates; the rows named here follow. It has `size` columns, and its
rows are `pitch` entries apart. See `simd/memory.py` for `problems`.
"""

import numpy as np

from streamols.kernels.compiler import helper, inlined
from streamols.kernels.gram.records import packed
from streamols.kernels.limits import SMALLEST_SUM
from streamols.kernels.simd.arrays import Array
from streamols.kernels.simd.memory import Problems, entry, entry_pair, load_pair, set_entry, store
from streamols.kernels.simd.vectors import (
    LANES,
    Number,
    exact_sum,
    high_part,
    if_above,
    lane_max,
    larger,
    less_product,
    low_part,
    magnitude,
    pair,
    root,
    splat,
)

# The rows of `work` below the square, each with an entry for every column.
ORIGIN = 0
PEAK_BEFORE_SUBTRACTION = 1  # the largest sum of squares that rows were subtracted from
PIVOT = 2  # D: the residual sum of squares on the earlier kept terms
INVERSE = 3  # 1 / PIVOT, or 0 for an aliased term
TOTAL = 4  # the total sum of squares, centred if there is an intercept
SLOPES = 5  # the result of the last `regress`
TOLERANCE = 6  # the t above
NORM = 7  # the uncentred norm
LIMIT = 8  # the PIVOT at or below which a term is aliased
_REACH = 9  # the square root of LIMIT, or an upper bound on it
_CENTRED_INVERSE = 10
# Without an intercept, the rotation that brings in the row of means.
_KEEP = 11
_GAIN = 12
_LEAD = 13
_PENDING = 14  # scratch
_CENTRED_TOTAL = 15
EXTRA_ROWS = 16

INPUT_ROUNDING = 4 * 2.0**-53
SUMS_ROUNDING = 2.0**-46

# For a row in the span of the earlier ones, rounding leaves an aliased term a squared residual of
# at most 4 h LIMIT, where h is the row's leverage on the kept terms before it (Cauchy-Schwarz).
# A row is outside the span when it has more than this many times h LIMIT.
SPAN_MARGIN = 64.0


def row_pitch(size: int, problems: Problems) -> int:
    """A lone problem's rows are padded, because its vectors run along them and overshoot."""
    return size if len(problems) > 1 else size + LANES


def factoring_space(size: int, problems: Problems) -> Array:
    """A blank `work` for `size` columns."""
    return np.zeros(2 * (size + EXTRA_ROWS) * row_pitch(size, problems) * len(problems))


@inlined
def gather(
    work: Array, pitch: int, record: Array, k: int, order: Array, problems: Problems
) -> None:
    """Copy the columns `order` of a record, or of several side by side, into `work`."""
    size = len(order)
    sums = record[k * len(problems) :]
    for b in range(size):
        j = order[np.uintp(b)]
        set_entry(work, (size + ORIGIN) * pitch + b, problems, entry(record, j, problems))
        for a in range(b + 1):
            i = order[np.uintp(a)]
            at = packed(j, i) if i <= j else packed(i, j)
            set_entry(work, a * pitch + b, problems, entry_pair(sums, at, problems))


@helper
def drop(work: Array, size: int, lane: int, dropped: Array) -> None:
    """Zero some columns of one of many problems, so that they come out as aliased."""
    for a in range(len(dropped)):
        if dropped[a]:
            for b in range(size):
                at = a * size + b if a < b else b * size + a
                store(work, at * LANES + lane, pair(0.0, 0.0))


@inlined
def subtract_multiple(
    out: Array, at: int, factor: Number, source: Array, start: int, count: int, problems: Problems
) -> None:
    """Subtract `factor` times `count` entries of `source[start:]` from those of `out[at:]`."""
    width = len(problems)
    for offset in range(0, count * width, LANES):
        change = factor * load_pair(source, start * width + offset)
        store(out, at * width + offset, load_pair(out, at * width + offset) - change)


@inlined
def _substitute_back(
    work: Array, size: int, pitch: int, row: int, j: int, problems: Problems
) -> None:
    """Turn a row's multiples of the first j orthogonal columns into SLOPES on the terms."""
    pending = (size + _PENDING) * pitch
    slopes = (size + SLOPES) * pitch
    for i in range(j):
        set_entry(work, pending + i, problems, entry_pair(work, row * pitch + i, problems))
    for i in range(j - 1, -1, -1):
        slope = entry_pair(work, pending + i, problems)
        set_entry(work, slopes + i, problems, slope)
        subtract_multiple(work, pending, slope, work, i * pitch, i, problems)


@helper
def regress(work: Array, size: int, pitch: int, j: int, problems: Problems) -> None:
    """Leave in the SLOPES row the regression of column j on the kept terms before it."""
    _substitute_back(work, size, pitch, j, j, problems)


@inlined
def _eliminate(
    work: Array, multiples: int, j: int, size: int, pitch: int, problems: Problems
) -> None:
    """Take the multiples of the earlier rows from row j, two vectors at a time."""
    width = len(problems)
    for a_at in range(j * width, size * width, 2 * LANES):
        b_at = a_at + LANES
        if b_at >= size * width:  # an odd vector at the end is done twice
            b_at = a_at
        own = j * pitch * width
        a, b = load_pair(work, own + a_at), load_pair(work, own + b_at)
        for i in range(j):
            multiple = entry_pair(work, multiples + i, problems)
            row = i * pitch * width
            a = less_product(a, multiple, load_pair(work, row + a_at))
            b = less_product(b, multiple, load_pair(work, row + b_at))
        store(work, own + a_at, exact_sum(high_part(a), low_part(a)))
        store(work, own + b_at, exact_sum(high_part(b), low_part(b)))


@inlined
def _weighted_size(work: Array, slopes: int, sizes: int, j: int, problems: Problems) -> Number:
    """The sum of |slope| * size over the first j entries of two rows of `work`."""
    total = splat(0.0)
    for i in range(j):
        total += magnitude(entry(work, slopes + i, problems)) * entry(work, sizes + i, problems)
    return total


@helper
def factor(
    work: Array,
    size: int,
    pitch: int,
    terms: int,
    intercept: bool,
    ridge: float,
    problems: Problems,
) -> None:
    """Factor in place, a column at a time, and fill in the named rows.

    Args:
        work: The sums, as `gather` leaves them.
        terms: How many columns are terms, the constant included. The rest are targets, whose PIVOT
            is a residual sum of squares.
        ridge: What to add to the diagonal of each term but the constant.
    """
    named_rows = size * pitch
    zero = splat(pair(0.0, 0.0))
    pending = named_rows + _PENDING * pitch
    weight = mean_weight = entry_pair(work, 0, problems)
    penalty = if_above(high_part(weight), 0.0, splat(ridge), 0.0)
    for j in range(size):
        # Measure the column, to know how much of it may be rounding.
        row = j * pitch
        own = named_rows + j
        origin = entry(work, own + ORIGIN * pitch, problems)
        shifted_sum = entry_pair(work, j, problems)
        shifted_squares = entry_pair(work, row + j, problems)
        squares = shifted_squares + (shifted_sum * 2.0 + weight * origin) * origin
        norm = root(magnitude(high_part(squares)))
        peak = entry(work, own + PEAK_BEFORE_SUBTRACTION * pitch, problems)
        scale = magnitude(high_part(shifted_squares)) + peak
        tolerance = norm * INPUT_ROUNDING + root(scale) * (SUMS_ROUNDING if j else 0.0)
        set_entry(work, own + TOLERANCE * pitch, problems, tolerance)
        set_entry(work, own + NORM * pitch, problems, norm)

        # Find row j of L, and eliminate the earlier columns from this one.
        mean = zero
        centred_total = squares
        for i in range(j):
            inverse = entry_pair(work, named_rows + _CENTRED_INVERSE * pitch + i, problems)
            multiple = entry_pair(work, i * pitch + j, problems) * inverse
            set_entry(work, pending + i, problems, multiple)
            if i == 0:
                mean = multiple + origin
                centred_total = shifted_squares - multiple * shifted_sum
                multiple = mean if intercept else zero
            elif not intercept:
                gained = entry_pair(work, named_rows + _GAIN * pitch + i, problems) * mean
                mean -= entry_pair(work, named_rows + _LEAD * pitch + i, problems) * multiple
                multiple = (
                    entry_pair(work, named_rows + _KEEP * pitch + i, problems) * multiple + gained
                )
            set_entry(work, row + i, problems, multiple)
        _eliminate(work, pending, j, size, pitch, problems)

        # What is left is the pivot. Anything below the noise of the sums counts as 0.
        centred = entry_pair(work, row + j, problems) + (penalty if 0 < j < terms else splat(0.0))
        noise = larger(scale * 2.0**-100, SMALLEST_SUM)
        pivot = centred = if_above(high_part(centred), noise, centred, 0.0)
        if not intercept:
            pivot += mean_weight * mean * mean
        set_entry(work, own + PIVOT * pitch, problems, pivot)
        total = centred_total = if_above(high_part(centred_total), noise, centred_total, 0.0)
        if not intercept:
            set_entry(work, own + _CENTRED_TOTAL * pitch, problems, centred_total)
            total = if_above(high_part(squares), noise, squares, 0.0)
        set_entry(work, own + TOTAL * pitch, problems, total)
        if j >= terms:
            continue

        # A cheap upper bound clears most columns without finding their slopes.
        reach = tolerance + _weighted_size(work, row, named_rows + _REACH * pitch, j, problems)
        is_doubtful = if_above(high_part(pivot), reach * reach * 1e6, splat(0.0), 1.0)
        if lane_max(is_doubtful * norm) > 0.0:
            regress(work, size, pitch, j, problems)
            slopes = named_rows + SLOPES * pitch
            tolerances = named_rows + TOLERANCE * pitch
            reach = tolerance + _weighted_size(work, slopes, tolerances, j, problems)
        set_entry(work, own + _REACH * pitch, problems, reach)
        limit = larger(reach * reach, SMALLEST_SUM)
        set_entry(work, own + LIMIT * pitch, problems, limit)
        centred_inverse = inverse = if_above(high_part(pivot), limit, 1.0 / pivot, 0.0)
        if j and not intercept:
            centred_inverse = if_above(high_part(centred), 0.0, 1.0 / centred, 0.0)
            centred_inverse = if_above(high_part(inverse), 0.0, centred_inverse, 0.0)
            set_entry(work, own + _KEEP * pitch, problems, centred * inverse)
            set_entry(work, own + _GAIN * pitch, problems, mean_weight * mean * inverse)
            set_entry(work, own + _LEAD * pitch, problems, mean)
            mean_weight = mean_weight * if_above(high_part(inverse), 0.0, centred * inverse, 1.0)
        set_entry(work, own + _CENTRED_INVERSE * pitch, problems, centred_inverse)
        set_entry(work, own + INVERSE * pitch, problems, inverse if j or intercept else zero)


@helper
def centre_total(work: Array, size: int, pitch: int, terms: int, problems: Problems) -> None:
    """After factoring with no intercept, centre the target's TOTAL if the terms span a constant.

    They do when the constant, taken as one more term, would be aliased. Its row of L is the gains
    of the rotations, and its residual sum is the weight that they left. This overwrites SLOPES.
    """
    named_rows = size * pitch
    residual = entry(work, 0, problems)
    for j in range(1, terms):
        keep = entry(work, named_rows + _KEEP * pitch + j, problems)
        residual *= if_above(
            entry(work, named_rows + INVERSE * pitch + j, problems), 0.0, keep, 1.0
        )
    _substitute_back(work, size, pitch, size + _GAIN, terms, problems)
    tolerances = named_rows + TOLERANCE * pitch
    reach = entry(work, tolerances, problems)
    reach += _weighted_size(work, named_rows + SLOPES * pitch, tolerances, terms, problems)
    total = named_rows + TOTAL * pitch + terms
    uncentred = entry_pair(work, total, problems)
    centred = entry_pair(work, named_rows + _CENTRED_TOTAL * pitch + terms, problems)
    set_entry(work, total, problems, if_above(residual, reach * reach, uncentred, centred))


@helper
def mark_strays(
    row: Array, rows: Problems, work: Array, size: int, pitch: int, terms: int, problems: Problems
) -> Number:
    """Replace a new row's terms by flags: 1 where it breaks the relation that aliased the term.

    `row` holds as many side by side as `rows` says, so one problem can serve a row in each lane.
    Returns the leverage of each.
    """
    named_rows = size * pitch
    for j in range(1, terms):
        residual = entry_pair(row, j, rows)
        for i in range(j):
            residual -= entry_pair(work, j * pitch + i, problems) * entry_pair(row, i, rows)
        set_entry(row, j, rows, residual)
    leverage = splat(0.0)
    for j in range(terms):
        square = entry(row, j, rows) * entry(row, j, rows)
        inverse = entry(work, named_rows + INVERSE * pitch + j, problems)
        allowed = leverage * entry(work, named_rows + LIMIT * pitch + j, problems) * SPAN_MARGIN
        is_stray = if_above(square, allowed, splat(1.0), 0.0)
        set_entry(row, j, rows, if_above(inverse, 0.0, splat(0.0), is_stray))
        leverage += square * inverse
    return leverage


@helper
def invert(out: Array, work: Array, size: int, pitch: int, terms: int, problems: Problems) -> None:
    """Write the inverse of L, whose rows combine the terms into orthogonal columns."""
    for j in range(terms):
        regress(work, size, pitch, j, problems)
        for i in range(j):
            slope = entry_pair(work, (size + SLOPES) * pitch + i, problems)
            set_entry(out, j * pitch + i, problems, slope * -1.0)
        set_entry(out, j * pitch + j, problems, pair(1.0, 0.0))


@helper
def multiply(
    out: Array,
    left: Array,
    left_steps: tuple[int, int],
    right: Array,
    shape: tuple[int, int, int],
    pitch: int,
    problems: Problems,
) -> None:
    """out = left @ right, for `shape` (rows, inner, columns). `left` may have any strides."""
    rows, inner, columns = shape
    for i in range(rows):
        for j in range(columns):
            set_entry(out, i * pitch + j, problems, pair(0.0, 0.0))
        for j in range(inner):
            scale = entry_pair(left, i * left_steps[0] + j * left_steps[1], problems) * -1.0
            if lane_max(magnitude(high_part(scale))) != 0.0:
                subtract_multiple(out, i * pitch, scale, right, j * pitch, columns, problems)
