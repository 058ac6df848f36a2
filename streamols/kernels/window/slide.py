"""The sums of a window at every row, by additions only, and the fit of each.

A window is split at a row. The part from the split on is one growing record; for the part before
it there is a record for each possible start. When the start passes the split, the split moves to
the current row and those records are made again, so each row is added twice. A long window keeps
only a stretch of them, and checkpoints to make the next stretch from.

A row is subtracted from the origin exactly, as a double-double. Both parts start from the split
row as their origin, so they usually add entry by entry. That row is in every window they serve; the
origin moves on once it has under 2^-12 of the weight. Centring thus cancels at most 12 of the sums'
100 or so bits, and a row that has left leaves no error behind.
"""

from typing import Annotated

import numpy as np

from streamols.kernels.compiler import helper, inlined, kernel
from streamols.kernels.gate import Bools, Floats, Requires
from streamols.kernels.gram.clocks import decay_factor
from streamols.kernels.gram.records import combine, merge, overflowing_column, packed
from streamols.kernels.ldl.decomposition import INVERSE, SLOPES, mark_strays
from streamols.kernels.ldl.many_solves import GRAM, OUTPUT, LaneSolver, load_lanes, solve_lanes
from streamols.kernels.simd.arrays import Array, fill
from streamols.kernels.simd.memory import (
    entry,
    entry_pair,
    get,
    get_pair,
    load,
    load_pair,
    set_entry,
    store,
)
from streamols.kernels.simd.vectors import (
    LANES,
    exact_sum,
    if_above,
    lane_max,
    pair,
    rounded,
    splat,
)
from streamols.kernels.window.history import (
    ANCHOR,
    BACK,
    DECAYS,
    EMPTY,
    ROWS,
    SINGLE,
    STACK,
    WHOLE,
    History,
    WindowSpace,
)


@inlined
def _expand(out: Array, history: History, row: int) -> None:
    """Write a row as a record's columns: the constant, the numbers and the indicators."""
    values = history.rows[row]
    numbers = history.numbers
    store(out, 0, 1.0)
    for j in range(numbers):
        store(out, 1 + j, get(values, j))
    fill(out, 1 + numbers, history.k, 0.0)
    for j in range(numbers, len(values) - 2):
        if get(values, j) > 0.0:
            store(out, numbers + int(get(values, j)), 1.0)


@inlined
def _decay(history: History, layer: int, earlier: int, later: int) -> float:
    """The decay between two rows. It is squared in the second layer."""
    if not history.half_life:
        return 1.0
    factor = decay_factor(history.clocks[later] - history.clocks[earlier], history.half_life)
    return factor * factor if layer else factor


@helper
def _copy(out: Array, source: Array) -> None:
    whole = len(out) - len(out) % LANES
    for at in range(0, whole, LANES):
        store(out, at, load(source, at))
    for at in range(whole, len(out)):
        store(out, at, get(source, at))


@inlined
def _add_row(
    out: Array,
    held: Array,
    decay: float,
    history: History,
    row: int,
    factor: float,
    space: WindowSpace,
) -> None:
    """Set `out`, which may be `held`, to decay * held plus the row at `factor` times its weight."""
    k = history.k
    row_weight = history.weights[row]
    values = space.row
    weight = row_weight * factor
    count = row_weight
    if row_weight and not history.frequency:
        count = 1.0
    anchor = held[ANCHOR] * decay
    total = get(held, k) * decay + weight
    out[ROWS] = held[ROWS] + count
    out[DECAYS] = held[DECAYS] * decay + count * factor
    if weight:
        _expand(values, history, row)
    if weight and anchor >= 2.0**-12 * total:
        for j in range(0, k, LANES):
            store(space.shifted, j, exact_sum(load(values, j), load(held, j) * -1.0))
        for i in range(k):
            left = get_pair(space.shifted, i) * weight
            for j in range(0, i + 1, LANES):  # what overshoots is overwritten by the next row
                store(space.products, packed(i, j), left * load_pair(space.shifted, j))
        combine(out[k:ANCHOR], held[k:ANCHOR], decay, space.products, 1.0)
        for j in range(k):
            store(out, j, get(held, j))
    else:
        # The origin may have to move, which `merge` decides.
        single = space.records[0, SINGLE]
        for j in range(1, k):
            store(single, j, get(values, j))
        store(single, k, weight)
        merge(out[:ANCHOR], held[:ANCHOR], decay, single[:ANCHOR], 1.0, k, space.merging)
        if weight:
            anchor = total
        elif not get(out, k):
            anchor = 0.0
    out[ANCHOR] = anchor


@inlined
def _join(out: Array, front: Array, decay: float, back: Array, k: int, space: Array) -> None:
    """Set `out` to decay * front + back."""
    same_origin = True
    for j in range(k):
        same_origin &= get(front, j) == get(back, j)
        store(out, j, get(back, j))
    if same_origin:
        combine(out[k:], front[k:], decay, back[k:], 1.0)
    else:
        merge(out, front, decay, back, 1.0, k, space)


@helper
def _stack_up(
    records: Array,
    history: History,
    layer: int,
    base: int,
    split: int,
    span: tuple[int, int],
    space: WindowSpace,
) -> None:
    """Make the records of windows that start in `span`. Checkpoints count from `base`."""
    stretch = space.stretch
    checkpoints = records[STACK + stretch :]
    first, stop = span
    held = records[EMPTY] if stop == split else checkpoints[(stop - base) // stretch]
    slot = (stop - 1 - base) % stretch
    for row in range(stop - 1, first - 1, -1):
        out = records[STACK + slot]
        _add_row(out, held, 1.0, history, row, _decay(history, layer, row, split), space)
        if slot == 0:
            _copy(checkpoints[(row - base) // stretch], out)
            slot = stretch
        held = out
        slot -= 1


@inlined
def _forecast(forecasts: Array, rows: Array, solver: LaneSolver, upcoming: Array) -> None:
    """Predict each lane's upcoming row from its slopes, into `forecasts[rows[lane]]`."""
    size = len(solver.order)
    total = splat(pair(0.0, 0.0))
    for j in range(size - 1):
        slope = entry_pair(solver.spaces[GRAM], (size + SLOPES) * size + j, solver.problems)
        total += slope * entry(upcoming, solver.order[j], solver.problems)
    store(upcoming, 0, rounded(total))
    for lane in range(len(rows)):
        forecasts[rows[lane]] = get(upcoming, lane)


@inlined
def _has_aliased_terms(solver: LaneSolver) -> bool:
    size = len(solver.order)
    aliased = splat(0.0)
    for j in range(0 if solver.intercept else 1, size - 1):
        inverse = entry(solver.spaces[GRAM], (size + INVERSE) * size + j, solver.problems)
        aliased = if_above(inverse, 0.0, aliased, 1.0)
    return lane_max(aliased) > 0.0


@helper
def _blank_strays(
    forecasts: Array, rows: Array, solver: LaneSolver, upcoming: Array, dropped: Array
) -> None:
    """Withdraw the forecast of each row that is outside the span of its fit's rows."""
    size = len(solver.order)
    terms = size - 1
    flags = solver.spaces[OUTPUT]  # free again, now that the results are written
    set_entry(flags, 0, solver.problems, pair(1.0 if solver.intercept else 0.0, 0.0))
    for j in range(1, terms):
        value = entry(upcoming, solver.order[j], solver.problems)
        set_entry(flags, j, solver.problems, exact_sum(value, splat(0.0)))
    mark_strays(flags, solver.problems, solver.spaces[GRAM], size, size, terms, solver.problems)
    for lane in range(len(rows)):
        for j in range(terms):
            # A level that is left out, such as the reference, only looks aliased.
            if get(flags, j * LANES + lane) and not (len(dropped) and dropped[rows[lane], j]):
                forecasts[rows[lane]] = np.nan


@kernel
def slide(
    results: Annotated[Floats, "fits", "solver.result_size"],
    forecasts: Annotated[Floats, "fits"],
    counts: Annotated[
        Floats, "counted", ">= 1 + len(space.records)", Requires("counted in (0, fits)")
    ],
    dropped: Annotated[
        Bools, "dropped_count", "solver.terms", Requires("dropped_count in (0, fits)")
    ],
    history: Annotated[
        History, Requires("len(history.rows) == fits and history.k == solver.k == space.k")
    ],
    first: int,
    stop: Annotated[int, Requires("0 <= first <= stop <= fits")],
    expires: bool,
    solver: LaneSolver,
    space: WindowSpace,
) -> int:
    """Fit rows `first` to `stop`. Returns an overflowing column, or -1.

    Args:
        results: Gets each fit, as `ldl/many_solves.py` lays it out.
        forecasts: Gets each fit's prediction of the next row.
        counts: Unless empty, gets each fit's count of rows and each layer's summed factors.
        dropped: Unless empty, marks the terms to leave out of each fit.
        expires: Whether rows leave. If not, `space` must be primed with the rows before `first`.
    """
    k = history.k
    stretch = space.stretch
    starts = history.starts
    # `base` was the window's start when the split last moved, and `bottom` is the start that the
    # stack's first record serves.
    split = -1
    if first and not expires:
        split = starts[first]
    base = bottom = split
    for row in range(first, stop):
        start = starts[row]
        lane = (row - first) % LANES
        place = history.places[row]
        restart = start > split
        span = (0, 0)  # the starts whose records must be made now
        if restart:
            split = row
            base = start
            bottom = start
            span = (start, split)
        elif start >= bottom + stretch and start < split:
            bottom = start - (start - base) % stretch
            span = (bottom, min(bottom + stretch, split))
        for layer in range(len(space.records)):
            records = space.records[layer]
            back = records[BACK]
            whole = records[WHOLE + lane]
            empty = records[EMPTY]
            if restart:
                fill(back, 0, len(back), 0.0)
                empty[ANCHOR] = history.weights[split]
                if history.weights[split]:
                    _expand(empty, history, split)
                    store(empty, 0, 0.0)
            if span[1] > span[0]:
                _stack_up(records, history, layer, base, split, span, space)
            decay = _decay(history, layer, row - 1, row) if row > split else 1.0
            _add_row(back, back, decay, history, row, 1.0, space)
            if start < split:
                front = records[STACK + start - bottom]
                decay = _decay(history, layer, split, row)
                _join(whole[:ANCHOR], front[:ANCHOR], decay, back[:ANCHOR], k, space.merging)
                whole[ROWS] = front[ROWS] + back[ROWS]
                whole[DECAYS] = front[DECAYS] * decay + back[DECAYS]
            else:
                _copy(whole, back)
            if len(counts):
                counts[place, 0] = whole[ROWS]
                counts[place, 1 + layer] = whole[DECAYS]
        if overflowing_column(space.records[0, WHOLE + lane], k) >= 0:
            return overflowing_column(space.records[0, WHOLE + lane], k)
        _expand(space.row, history, min(row + 1, len(starts) - 1))
        for j in range(k):
            store(space.upcoming, j * LANES + lane, get(space.row, j))
        if lane == LANES - 1 or row == stop - 1:  # the lanes are full, so solve them
            places = history.places[row - lane : row + 1]
            end = WHOLE + lane + 1
            gram = space.records[0][WHOLE:end]
            gram_decay_squared = space.records[-1][WHOLE:end]
            load_lanes(solver, gram, gram_decay_squared, gram.shape[1] + ANCHOR, k, dropped, places)
            solve_lanes(results, places, solver)
            _forecast(forecasts, places, solver, space.upcoming)
            if _has_aliased_terms(solver):
                _blank_strays(forecasts, places, solver, space.upcoming, dropped)
    return -1
