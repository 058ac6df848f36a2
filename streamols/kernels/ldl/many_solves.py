"""Many small fits at once, one in each lane of a vector.

Each gives a row of results: the coefficients, NaN where aliased; the figures named below; and on
request each coefficient's variance for unit noise. Under decay that variance is the diagonal of
A^-1 B A^-1, and TRACE is that of A^-1 B. EXPLAINED is about the mean wherever the terms span a
constant. `decomposition.py` has the algorithm and its error bound.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streamols.kernels.compiler import helper, inlined, kernel
from streamols.kernels.gate import Bools, Floats, Ints, Requires
from streamols.kernels.gram.records import record_size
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
from streamols.kernels.simd.arrays import Array, aligned_zeros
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

# The matrices of `LaneSolver.spaces`.
GRAM, _DECAY_SQUARED, _INVERSE_OF_L, _SCALED, _PRODUCT, OUTPUT = range(6)


class LaneSolver(NamedTuple):
    """What to solve, and the space to do it in."""

    order: Annotated[Ints, "size"]  # the constant, the terms and the target
    k: int  # the columns of a record
    intercept: bool
    ridge: float
    errors: bool  # whether to find the variances
    decays: bool  # whether they need B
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
) -> LaneSolver:
    """A `LaneSolver` with space of its own. Each thread needs one."""
    length = len(decomposition.factoring_space(len(order), MANY_PROBLEMS))
    spaces = aligned_zeros(6 * length).reshape(6, length)
    records = aligned_zeros((record_size(k) + 2 * LANES) * LANES)
    return LaneSolver(order, k, intercept, ridge, errors, decays and errors, spaces, records)


def result_size(terms: int, errors: bool) -> int:
    return terms + FIGURES + (terms if errors else 0)


@helper
def _unit_variances(out: Array, solver: LaneSolver) -> None:
    """Leave the variances in `out` after the figures, and set TRACE."""
    size = len(solver.order)
    problems = solver.problems
    work = solver.spaces[GRAM]
    squared = solver.spaces[_DECAY_SQUARED]
    inverse = solver.spaces[_INVERSE_OF_L]
    scaled = solver.spaces[_SCALED]
    product = solver.spaces[_PRODUCT]
    terms = size - 1
    zero = splat(pair(0.0, 0.0))
    invert(inverse, work, size, size, terms, problems)
    # `scaled` is D^-1 L^-1, moved to B's origin. B is made symmetric on the way.
    for j in range(terms):
        scale = entry_pair(work, (size + INVERSE) * size + j, problems)
        constant = zero
        for i in range(j, -1, -1):
            value = entry_pair(inverse, j * size + i, problems) * scale
            constant += value * entry(squared, (size + ORIGIN) * size + i, problems)
            set_entry(scaled, j * size + i, problems, value if i else value + constant)
            set_entry(squared, j * size + i, problems, entry_pair(squared, i * size + j, problems))
        for i in range(j + 1, terms):
            set_entry(scaled, j * size + i, problems, zero)
    # The variances are the diagonal of left' right.
    left = inverse
    right = scaled
    trace = zero
    if solver.decays:
        shape = (terms, terms, terms)
        multiply(product, scaled, (size, 1), squared, shape, size, problems)
        for j in range(terms):
            pivot = entry_pair(work, (size + PIVOT) * size + j, problems)
            for at in range(j * size, j * size + j + 1):
                value = entry_pair(scaled, at, problems) * pivot
                trace += entry_pair(product, at, problems) * value
        multiply(squared, product, (1, size), inverse, shape, size, problems)
        multiply(product, scaled, (1, size), inverse, shape, size, problems)
        left = squared
        right = product
    set_entry(out, terms + TRACE, problems, rounded(trace))
    for i in range(terms):
        total = zero
        for at in range(i, terms * size, size):
            total += entry_pair(left, at, problems) * entry_pair(right, at, problems)
        set_entry(out, terms + FIGURES + i, problems, rounded(total))


@helper
def solve_lanes(results: Array, rows: Array, solver: LaneSolver) -> None:
    """Solve the gathered lanes, and write lane i to `results[rows[i]]`."""
    size = len(solver.order)
    problems = solver.problems
    work = solver.spaces[GRAM]
    out = solver.spaces[OUTPUT]
    terms = size - 1
    factor(work, size, size, terms, solver.intercept, solver.ridge, problems)
    if not solver.intercept:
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
    if solver.errors:
        _unit_variances(out, solver)
    for lane in range(len(rows)):
        result = results[rows[lane]]
        for i in range(len(result)):
            store(result, i, get(out, i * LANES + lane))


@helper
def _load(work: Array, records: Array, length: int, k: int, solver: LaneSolver) -> None:
    """Put each record in a lane, and gather the solver's columns into `work`."""
    side_by_side = solver.records[: length * LANES]
    whole = 0
    if len(records) == LANES:  # every lane is in use, so squares can be transposed
        whole = length - length % LANES
    for at in range(0, whole, LANES):
        address = np.intp(records.ctypes.data) + 8 * at
        copy_transposed(side_by_side, at * LANES, LANES, address, records.strides[0])
    for lane in range(len(records)):
        for at in range(whole, length):
            store(side_by_side, at * LANES + lane, get(records[lane], at))
    gather(work, len(solver.order), side_by_side, k, solver.order, solver.problems)


@inlined
def load_lanes(
    solver: LaneSolver,
    gram: Array,
    gram_decay_squared: Array,
    length: int,
    k: int,
    dropped: Array,
    rows: Array,
) -> None:
    """Put the first `length` floats of each record in a lane.

    `dropped[rows[lane]]`, if there are any, marks columns to leave out.
    """
    _load(solver.spaces[GRAM], gram, length, k, solver)
    if solver.decays:
        _load(solver.spaces[_DECAY_SQUARED], gram_decay_squared, length, k, solver)
    if len(dropped):
        for lane in range(len(rows)):
            drop(solver.spaces[GRAM], len(solver.order), lane, dropped[rows[lane]])


@kernel
def solve_records(
    results: Annotated[Floats, "fits", "solver.result_size"],
    gram: Annotated[Floats, "fits", "record_size(solver.k)"],
    gram_decay_squared: Annotated[
        Floats, "fits", ">= record_size(solver.k) if solver.decays else 0"
    ],
    dropped: Annotated[
        Bools, "dropped_count", "solver.terms", Requires("dropped_count in (0, fits)")
    ],
    slots: Annotated[Ints, "chosen", Requires("chosen == 0 or 0 <= slots[0] <= slots[-1] < fits")],
    solver: LaneSolver,
) -> None:
    """Fit the records `slots`, which must be consecutive, into the same rows of `results`.

    `dropped` is empty, or marks for each fit the terms to leave out.
    """
    k = solver.k
    for start in range(0, len(slots), LANES):
        rows = slots[start : start + LANES]
        low, high = rows[0], rows[-1] + 1
        load_lanes(
            solver, gram[low:high], gram_decay_squared[low:high], gram.shape[1], k, dropped, rows
        )
        solve_lanes(results, rows, solver)
