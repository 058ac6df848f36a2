"""Following a model's buffered events with a factor, and predicting from it.

`rotations.py` has the algorithm, its error bound and the layout of `work`. A function here that
returns False has spoilt the factor, which must then be rebuilt from the sums.
"""

import math
from typing import Annotated

import numpy as np

from streamols.kernels.compiler import entry_point, inlined
from streamols.kernels.gate import Floats, Requires
from streamols.kernels.gram.clocks import cutoff, decay_factor
from streamols.kernels.pyobjects.cpython import address_of
from streamols.kernels.pyobjects.fields import FieldTable, read_dict
from streamols.kernels.simd.arrays import Array, fill, padded
from streamols.kernels.simd.memory import get
from streamols.kernels.window.rotations import (
    BY_ROWS,
    CLOCK,
    COUNT,
    DEPARTED,
    DURATION,
    FOLLOWED,
    FREQUENCY,
    HALF_LIFE,
    LENGTH,
    MATRIX_START,
    NAMED_ROWS,
    NOW,
    SIZE,
    SLOTS,
    SLOTS_START,
    TERMS,
    UNLISTED,
    expand,
    predict_expanded,
    rotate_in,
)


@inlined
def _age(work: Array, time: float) -> tuple[float, float]:
    """Move the clock for a new row. Returns the decay of what is held, and the row's own."""
    clock = work[CLOCK]
    half_life = work[HALF_LIFE]
    if not half_life:
        return 1.0, 1.0
    if work[BY_ROWS]:
        return decay_factor(1.0, half_life), 1.0
    if time < clock:
        return 1.0, decay_factor(clock - time, half_life)
    work[CLOCK] = time
    return decay_factor(time - clock, half_life), 1.0


@inlined
def _learn(work: Array, matrix: Array, pitch: int, event: Array, sign: float) -> bool:
    """Add an event (`sign` 1) or remove it (-1), unless it has no weight or a missing value."""
    weight = event[0]
    time = event[1]
    total = 0.0  # NaN if any value is
    for slot in range(int(work[SLOTS]) + 2):
        total += get(event, slot)
    if math.isnan(total) or not weight > 0.0:
        return True
    decay, factor = _age(work, time)
    work[COUNT] += sign * (weight if work[FREQUENCY] else 1.0)
    if not factor or not expand(work, matrix, event[2:], pitch, True):
        return False
    return rotate_in(work, matrix, pitch, sign * weight * factor, decay)


@inlined
def _slide(work: Array, matrix: Array, pitch: int, time: float, departures: Array) -> bool:
    """Move a window on by one event, and remove the rows that then leave."""
    position = time if work[DURATION] else work[NOW] + 1.0
    if math.isnan(position):
        return True
    work[NOW] = max(work[NOW], position)
    work[UNLISTED] = min(work[UNLISTED], position)
    last_outside = cutoff(work[NOW], work[DURATION]) if work[DURATION] else position - work[LENGTH]
    at = int(work[DEPARTED])
    while at < len(departures) and departures[at, 1] <= last_outside < work[UNLISTED]:
        if not _learn(work, matrix, pitch, departures[at], -1.0):
            return False
        at += 1
        work[DEPARTED] = at
    return last_outside < work[UNLISTED]


def _work_length(work: Array) -> int:
    size = int(work[SIZE])
    return int(work[MATRIX_START]) + 2 * (size + NAMED_ROWS) * padded(size)


def _holds_events(rows: Array, work: Array) -> bool:
    return len(rows) == 0 or rows.shape[1] >= 2 + work[SLOTS]


@entry_point
def predictor(
    work: Annotated[Floats, ">= SLOTS_START", Requires("len(work) == _work_length(work)")],
    events: Annotated[Floats, "room", "event_width", Requires("_holds_events(events, work)")],
    count: int,
    departures: Annotated[
        Floats, "leaving", "leaving_width", Requires("_holds_events(departures, work)")
    ],
    fields: Annotated[
        FieldTable, Requires("field_count in (0, work[SLOTS] - work[SIZE] + work[TERMS])")
    ],
    x: object,
) -> float:
    """Learn the events not yet followed, then predict the dict `x`.

    NaN means that the factor must be rebuilt. An event is its weight, its time and its slots.
    With no `fields`, the caller has written the slots of `x` into `work` already.
    """
    size = int(work[SIZE])
    terms = int(work[TERMS])
    pitch = padded(size)
    matrix = work[int(work[MATRIX_START]) :]
    for at in range(int(work[FOLLOWED]), count):
        if not _learn(work, matrix, pitch, events[at], 1.0):
            return np.nan
        is_window = work[LENGTH] or work[DURATION]
        if is_window and not _slide(work, matrix, pitch, events[at, 1], departures):
            return np.nan
    work[FOLLOWED] = count

    fill(work, SLOTS_START, SLOTS_START + size - terms, 0.0)
    read_dict(work[SLOTS_START + size - terms :], fields, address_of(x))
    expand(work, matrix, work[SLOTS_START:], pitch, False)
    return predict_expanded(work, matrix, pitch)
