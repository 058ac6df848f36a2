"""Many small fits at once, one in each lane of a vector.

Each gives a row of results: the coefficients, NaN where aliased; the figures named below; and on
request each coefficient's variance for unit noise. Under decay that variance is the diagonal of
A^-1 B A^-1, and TRACE is that of A^-1 B. EXPLAINED is about the mean wherever the terms span a
constant.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streamols.kernels.compiler import helper, inlined, kernel
from streamols.kernels.gate import Bools, Floats, Ints, Requires
from streamols.kernels.gram.records import Array, aligned_zeros, record_size
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.decomposition import (
    INVERSE,
    ORIGIN,
    PIVOT,
    SLOPES,
    TOTAL,
    centre_total,
    drop,
    factor,
    gather,
    invert,
    multiply,
    regress,
)
from streamols.kernels.simd.memory import (
    MANY_PROBLEMS,
    Problems,
    copy_transposed,
    entry,
    entry_pair,
    get,
    set_entry,
    store,
)
from streamols.kernels.simd.vectors import LANES, if_above, larger, pair, rounded, splat

RESIDUAL, EXPLAINED, TRACE = range(3)
FIGURES = 3


class Batch(NamedTuple):
    """What to solve, and the space to do it in."""

    order: Annotated[Ints, "size"]
    k: int
    intercept: bool
    ridge: float
    errors: bool
    decays: bool
    # The sums A, the sums B, and four matrices of scratch.
    spaces: Annotated[Floats, "6", "2 * (size + decomposition.EXTRA_ROWS) * size * LANES"]
    records: Annotated[Floats, "(record_size(k) + 2 * LANES) * LANES"]  # one in each lane
    problems: Problems = MANY_PROBLEMS

    @property
    def terms(self) -> int:
        return len(self.order) - 1

    @property
    def result_size(self) -> int:
        return result_size(self.terms, self.errors)


def new_batch(
    order: Array, k: int, intercept: bool, ridge: float, errors: bool, decays: bool
) -> Batch:
    length = len(decomposition.factoring_space(len(order), MANY_PROBLEMS))
    spaces = aligned_zeros(6 * length).reshape(6, length)
    records = aligned_zeros((record_size(k) + 2 * LANES) * LANES)
    return Batch(order, k, intercept, ridge, errors, decays and errors, spaces, records)


def result_size(terms: int, errors: bool) -> int:
    return terms + FIGURES + (terms if errors else 0)


@helper
def _unit_variances(out: Array, batch: Batch) -> None:
    """Leave the variances in `out` after the figures, and set TRACE."""
    size, problems = len(batch.order), batch.problems
    work, squared, inverse = batch.spaces[0], batch.spaces[1], batch.spaces[2]
    scaled, product = batch.spaces[3], batch.spaces[4]
    terms, zero = size - 1, splat(pair(0.0, 0.0))
    invert(inverse, work, size, size, terms, problems)
    for j in range(terms):
        scale, constant = entry_pair(work, (size + INVERSE) * size + j, problems), zero
        for i in range(j, -1, -1):
            value = entry_pair(inverse, j * size + i, problems) * scale
            constant += value * entry(squared, (size + ORIGIN) * size + i, problems)
            set_entry(scaled, j * size + i, problems, value if i else value + constant)
            set_entry(squared, j * size + i, problems, entry_pair(squared, i * size + j, problems))
        for i in range(j + 1, terms):
            set_entry(scaled, j * size + i, problems, zero)
    left, right, trace = inverse, scaled, zero
    if batch.decays:
        shape = (terms, terms, terms)
        multiply(product, scaled, (size, 1), squared, shape, size, problems)
        for j in range(terms):
            pivot = entry_pair(work, (size + PIVOT) * size + j, problems)
            for at in range(j * size, j * size + j + 1):
                value = entry_pair(scaled, at, problems) * pivot
                trace += entry_pair(product, at, problems) * value
        multiply(squared, product, (1, size), inverse, shape, size, problems)
        multiply(product, scaled, (1, size), inverse, shape, size, problems)
        left, right = squared, product
    set_entry(out, terms + TRACE, problems, rounded(trace))
    for i in range(terms):
        total = zero
        for at in range(i, terms * size, size):
            total += entry_pair(left, at, problems) * entry_pair(right, at, problems)
        set_entry(out, terms + FIGURES + i, problems, rounded(total))


@helper
def solve_lanes(results: Array, rows: Array, batch: Batch) -> None:
    """Solve the gathered lanes, and write lane i to `results[rows[i]]`."""
    size, problems, work, out = len(batch.order), batch.problems, batch.spaces[0], batch.spaces[5]
    terms = size - 1
    factor(work, size, size, terms, batch.intercept, batch.ridge, problems)
    if not batch.intercept:
        centre_total(work, size, size, terms, problems)
    regress(work, size, size, terms, problems)
    for i in range(terms):
        slope = rounded(entry_pair(work, (size + SLOPES) * size + i, problems))
        kept = entry(work, (size + INVERSE) * size + i, problems)
        set_entry(out, i, problems, if_above(kept, 0.0, slope, np.nan))
    residual = entry_pair(work, (size + PIVOT) * size + terms, problems)
    explained = entry_pair(work, (size + TOTAL) * size + terms, problems) - residual
    set_entry(out, terms + RESIDUAL, problems, rounded(residual))
    set_entry(out, terms + EXPLAINED, problems, larger(rounded(explained), 0.0))
    if batch.errors:
        _unit_variances(out, batch)
    for lane in range(len(rows)):
        result = results[rows[lane]]
        for i in range(len(result)):
            store(result, i, get(out, i * LANES + lane))


@helper
def _load(work: Array, records: Array, length: int, k: int, batch: Batch) -> None:
    side_by_side = batch.records[: length * LANES]
    whole = length - length % LANES if len(records) == LANES else 0
    for at in range(0, whole, LANES):
        address = np.intp(records.ctypes.data) + 8 * at
        copy_transposed(side_by_side, at * LANES, LANES, address, records.strides[0])
    for lane in range(len(records)):
        for at in range(whole, length):
            store(side_by_side, at * LANES + lane, get(records[lane], at))
    gather(work, len(batch.order), side_by_side, k, batch.order, batch.problems)


@inlined
def load_lanes(
    batch: Batch, first: Array, second: Array, length: int, k: int, dropped: Array, rows: Array
) -> None:
    """Put the first `length` floats of each record in a lane.

    `dropped[rows[lane]]`, if there are any, marks columns to leave out.
    """
    _load(batch.spaces[0], first, length, k, batch)
    if batch.decays:
        _load(batch.spaces[1], second, length, k, batch)
    for lane in range(len(rows) if len(dropped) else 0):
        drop(batch.spaces[0], len(batch.order), lane, dropped[rows[lane]])


@kernel
def solve_records(
    results: Annotated[Floats, "fits", "batch.result_size"],
    first: Annotated[Floats, "fits", "record_size(batch.k)"],
    second: Annotated[Floats, "fits", ">= record_size(batch.k) if batch.decays else 0"],
    dropped: Annotated[
        Bools, "dropped_count", "batch.terms", Requires("dropped_count in (0, fits)")
    ],
    slots: Annotated[Ints, "chosen", Requires("chosen == 0 or 0 <= slots[0] <= slots[-1] < fits")],
    batch: Batch,
) -> None:
    """`slots` must be consecutive."""
    k = batch.k
    for start in range(0, len(slots), LANES):
        rows = slots[start : start + LANES]
        low, high = rows[0], rows[-1] + 1
        load_lanes(batch, first[low:high], second[low:high], first.shape[1], k, dropped, rows)
        solve_lanes(results, rows, batch)
