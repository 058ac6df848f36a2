"""New rows, each under the fit of its own group.

The rows come sorted by group. Each group that has any is factored as a lone problem, over only the
terms that it uses, which is the very arithmetic of its `Fit`. Its rows then pass through in the
lanes of a vector, in double-double, and are rounded once, with the error of `projection.py`.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streamols.kernels.compiler import helper, kernel
from streamols.kernels.gate import Bools, Floats, Ints, Requires
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.decomposition import (
    INVERSE,
    SLOPES,
    factor,
    factoring_space,
    gather,
    mark_strays,
    regress,
)
from streamols.kernels.simd.arrays import Array, aligned_zeros, fill
from streamols.kernels.simd.memory import (
    MANY_PROBLEMS,
    ONE_PROBLEM,
    Problems,
    entry,
    entry_pair,
    get,
    load,
    set_entry,
    store,
)
from streamols.kernels.simd.vectors import LANES, exact_sum, if_above, rounded, splat
from streamols.kernels.threads import in_parts


class GroupTerms(NamedTuple):
    """The terms that the groups share, and where a row holds each.

    `order` has the columns of a record: the constant, the terms and the target. For each of those,
    `places` has its column among the rows, and `codes` its level's code, or 0 for a number.
    """

    order: Annotated[Ints, "size"]
    places: Annotated[Ints, "size"]
    codes: Annotated[Floats, "size"]
    k: int  # the columns of a record
    intercept: bool
    ridge: float

    @property
    def size(self) -> int:
        return len(self.order)


class _Space(NamedTuple):
    """What one thread works in."""

    used: Annotated[Ints, "size"]  # the places in `order` that a group uses
    order: Annotated[Ints, "size"]  # their columns of the record
    work: Annotated[Floats, "2 * (size + decomposition.EXTRA_ROWS) * (size + LANES)"]
    values: Annotated[Floats, "size * LANES"]  # a row in each lane
    doubled: Annotated[Floats, "2 * size * LANES"]  # the same, as double-doubles
    one: Problems = ONE_PROBLEM
    many: Problems = MANY_PROBLEMS

    @property
    def size(self) -> int:
        return len(self.order)


@helper
def _factor_group(record: Array, dropped: Array, terms: GroupTerms, space: _Space) -> int:
    """Factor one group without its dropped terms, and return how many columns that leaves."""
    size = 0
    for j in range(len(terms.order)):
        if j == len(dropped) or not dropped[j]:
            space.used[size] = j
            space.order[size] = terms.order[j]
            size += 1
    pitch = size + LANES
    work = space.work[: 2 * (size + decomposition.EXTRA_ROWS) * pitch]
    fill(work, 0, len(work), 0.0)
    gather(work, pitch, record, terms.k, space.order[:size], space.one)
    factor(work, size, pitch, size - 1, terms.intercept, terms.ridge, space.one)
    regress(work, size, pitch, size - 1, space.one)
    return size


@helper
def _load_rows(rows: Array, size: int, terms: GroupTerms, space: _Space) -> None:
    """Put the terms and the outcome of each row in a lane."""
    store(space.values, 0, splat(1.0 if terms.intercept else 0.0))
    for j in range(1, size):
        place = terms.places[space.used[j]]
        code = terms.codes[space.used[j]]
        for lane in range(len(rows)):
            value = rows[lane, place]
            if code:
                value = 1.0 if value == code else 0.0
            store(space.values, j * LANES + lane, value)


@helper
def _apply_group(
    out: Array, rows: Array, size: int, terms: GroupTerms, with_leverage: bool, space: _Space
) -> None:
    """Apply the group that has just been factored to its rows."""
    pitch = size + LANES
    target = size - 1
    work = space.work[: 2 * (size + decomposition.EXTRA_ROWS) * pitch]
    values = space.values
    has_aliased = False
    for j in range(1, target):
        has_aliased |= not get(work, (size + INVERSE) * pitch + j) > 0.0
    checks_span = has_aliased and not terms.ridge  # a penalty settles every coefficient

    for first in range(0, len(rows), LANES):
        some = rows[first : first + LANES]
        _load_rows(some, size, terms, space)
        total = exact_sum(load(values, target * LANES) * -1.0, splat(0.0))
        for j in range(target):
            slope = entry_pair(work, (size + SLOPES) * pitch + j, space.one)
            total += slope * load(values, j * LANES)
        excess = rounded(total)
        leverage = splat(np.nan)
        if with_leverage or checks_span:
            flags = space.doubled
            for j in range(target):
                set_entry(flags, j, space.many, exact_sum(load(values, j * LANES), splat(0.0)))
            leverage = mark_strays(flags, space.many, work, size, pitch, target, space.one)
            if checks_span:
                for j in range(1, target):
                    excess = if_above(entry(flags, j, space.many), 0.0, splat(np.nan), excess)
        store(values, 0, excess)
        store(values, LANES, leverage)
        for lane in range(len(some)):
            out[first + lane, 0] = get(values, lane)
            out[first + lane, 1] = get(values, LANES + lane)


@kernel
def _apply_groups(
    out: Annotated[Floats, "count", "2"],
    rows: Annotated[Floats, "count", ">= terms.places.max() + 1"],
    edges: Annotated[Ints, "groups + 1", Requires("0 <= edges[0] <= edges[-1] <= count")],
    slots: Annotated[Ints, "groups"],
    gram: Annotated[Floats, "fits", "terms.k * (terms.k + 2)"],
    dropped: Annotated[Bools, "fits", "terms.size - 1"],
    terms: GroupTerms,
    with_leverage: bool,
    space: Annotated[_Space, Requires("space.size == terms.size >= 2")],
) -> None:
    for at, slot in enumerate(slots):
        size = _factor_group(gram[slot], dropped[slot], terms, space)
        start = edges[at]
        stop = edges[at + 1]
        _apply_group(out[start:stop], rows[start:stop], size, terms, with_leverage, space)


def apply_groups(
    rows: Array,
    edges: Array,
    slots: Array,
    gram: Array,
    dropped: Array,
    terms: GroupTerms,
    *,
    with_leverage: bool,
) -> Array:
    """For each row, its prediction less its outcome, and on request its leverage.

    The first is NaN for a row that is outside the span of its group's, and both are NaN for the
    rows after the last edge.

    Args:
        rows: Those from `edges[i]` to `edges[i + 1]` belong to the group `slots[i]`.
        gram: The record of every group.
        dropped: For every group, which of the constant and the terms it leaves out.
    """
    out = np.full((len(rows), 2), np.nan)
    size = terms.size

    def work(start: int, stop: int) -> None:
        space = _Space(
            np.empty(size, np.int64),
            np.empty(size, np.int64),
            factoring_space(size, ONE_PROBLEM),
            aligned_zeros(size * LANES),
            aligned_zeros(2 * size * LANES),
        )
        own_edges = edges[start : stop + 1]
        own_slots = slots[start:stop]
        _apply_groups(out, rows, own_edges, own_slots, gram, dropped, terms, with_leverage, space)

    in_parts(work, len(slots), 3.0 * size * len(rows) + 40.0 * size**2 * len(slots))
    return out
