"""Ages and decay factors.

A clock is the greatest time among a state's used rows, or their count where time is in rows.
Rounding a factor to float64 changes a row's weight by 2^-53, which moves a fit by that share of
its standard errors, whatever its condition.
"""

import math
from typing import Annotated

import numpy as np

from streamols.kernels.compiler import inlined, kernel
from streamols.kernels.gate import ANY_STRIDE, Floats, Ints, Requires

HORIZON = 1000.0  # half-lives, past which a weight is too small for a float64


@inlined
def decay_factor(age: float, half_life: float) -> float:
    """The share of its weight that a row keeps at this age."""
    return np.exp2(-age / half_life) if age <= HORIZON * half_life else 0.0


@kernel
def decay_factors(
    out: Annotated[Floats, "rows"], ages: Annotated[Floats, "rows"], half_life: float
) -> None:
    """Write the `decay_factor` of each age to `out`."""
    for at in range(len(out)):
        out[at] = decay_factor(ages[at], half_life)


@kernel
def advance_clocks(
    clocks: Annotated[Floats, "slots"],
    late: Annotated[Floats, "slots"],
    times: Annotated[Floats, "rows"],
    used: Annotated[Floats, "rows"],
    edges: Annotated[Ints, "slots + 1", Requires("0 <= edges[0] <= edges[-1] <= rows")],
    half_life: float,
    by_rows: bool,
) -> None:
    """Move each slot's clock over its rows, and turn their `times` into decay factors.

    `used` is each row's count, and `late` gains that of the rows past the horizon. With `by_rows`,
    each used row is one unit of time. A NaN time stays NaN, and so marks its row as missing.
    """
    for slot in range(len(clocks)):
        now = clocks[slot]
        for row in range(edges[slot], edges[slot + 1]):
            if used[row] > 0.0:
                if by_rows:
                    times[row] = now + 1.0 if now > 0.0 else 1.0
                if times[row] > now:
                    now = times[row]
                elif now - times[row] > HORIZON * half_life:
                    late[slot] += used[row]
        for row in range(edges[slot], edges[slot + 1]):
            if not math.isnan(times[row]):
                times[row] = decay_factor(now - times[row], half_life) if used[row] > 0.0 else 0.0
        clocks[slot] = now


@inlined
def cutoff(now: float, duration: float) -> float:
    """The latest time outside a window. One within a rounding of the boundary counts as on it."""
    return min(now - duration + abs(now) * 2.0**-52, np.nextafter(now, -np.inf))


@kernel
def cutoffs(
    out: Annotated[Floats, "rows"],
    times: Annotated[Floats, "rows", ANY_STRIDE],
    now: float,
    duration: float,
) -> float:
    """After each row, the latest time that is outside the window. Returns the greatest time."""
    for row in range(len(times)):
        if times[row] > now:
            now = times[row]
        out[row] = cutoff(now, duration) if now > -np.inf else now
    return now


@kernel
def scan_times(
    starts: Annotated[Ints, "rows"],
    clocks: Annotated[Floats, "rows"],
    times: Annotated[Floats, "rows"],
    weights: Annotated[Floats, "rows"],
    edges: Annotated[Ints, ">= 1", Requires("0 <= edges[0] <= edges[-1] <= rows")],
    duration: float,
) -> int:
    """Fill in each row's first row within `duration`, and the time of its last used row.

    A NaN time takes that of the row before. Returns the first row that is out of order, or -1.
    """
    for slot in range(len(edges) - 1):
        start = edges[slot]
        now = -np.inf
        clock = -np.inf
        for row in range(start, edges[slot + 1]):
            if times[row] < now:
                return row
            if times[row] > now:
                now = times[row]
            times[row] = now
            if weights[row] > 0.0:
                clock = now
            clocks[row] = clock
            if duration and now > -np.inf:
                while times[start] <= cutoff(now, duration):
                    start += 1
            starts[row] = start
    return -1


@kernel
def decayed_totals(
    values: Annotated[Floats, "rows"],
    clocks: Annotated[Floats, "rows"],
    edges: Annotated[Ints, ">= 1", Requires("0 <= edges[0] <= edges[-1] <= rows")],
    half_life: float,
) -> None:
    """Turn values into their running totals under decay, starting afresh at each edge."""
    for slot in range(len(edges) - 1):
        for row in range(edges[slot] + 1, edges[slot + 1]):
            values[row] += values[row - 1] * decay_factor(clocks[row] - clocks[row - 1], half_life)
