"""The rows that `sliding` goes through, and the records that it works in.

Each record here has three more floats: the weight that sits at its origin, its count of rows, and
their summed decay factors. Under decay, errors need a second layer with the factors squared.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamols.kernels.columns.rows import Rows, columns_of
from streamols.kernels.gate import Floats, Ints
from streamols.kernels.gram.accumulate import Shape
from streamols.kernels.gram.clocks import decay_factors
from streamols.kernels.gram.parallel import add_rows
from streamols.kernels.gram.records import merging_space, padded
from streamols.kernels.gram.tally import COUNT, FACTORS
from streamols.kernels.simd.vectors import LANES
from streamols.state.sums import Sums

ANCHOR, ROWS, DECAYS = -3, -2, -1
EMPTY, BACK, SINGLE, WHOLE = range(4)
STACK = WHOLE + LANES


class History(NamedTuple):
    """Rows of numbers, codes, weight and time, in the order they are learned."""

    rows: Annotated[Floats, "row_count", ">= numbers + 2"]
    weights: Annotated[Floats, "row_count"]  # 0 for a row that is not used
    # The time of the last used row; empty without decay.
    clocks: Annotated[Floats, ">= row_count if half_life else 0"]
    starts: Annotated[Ints, "row_count"]  # the first row of each row's window
    places: Annotated[Ints, "row_count"]  # where each row's results go
    numbers: int
    k: int
    half_life: float
    frequency: bool


def _plane(k: int) -> int:
    """A packed triangle, rounded up to whole vectors."""
    return padded(k * (k + 1) // 2)


class Space(NamedTuple):
    k: int
    # By layer: the three named above, each lane's WHOLE, the stack, the checkpoints.
    records: Annotated[Floats, "layers", ">= STACK + stretch + 2", "k + 2 * _plane(k) + 3"]
    stretch: int
    row: Annotated[Floats, "padded(k)"]
    shifted: Annotated[Floats, "2 * padded(k)"]
    products: Annotated[Floats, "2 * (_plane(k) + LANES)"]
    merging: Annotated[Floats, ">= 9 * k"]
    upcoming: Annotated[Floats, "(k + 1) * LANES"]


def new_space(k: int, longest_window: int, layers: int) -> Space:
    """`longest_window` is 0 where rows never leave."""
    stretch = max(2, min(longest_window, max(256, math.isqrt(longest_window))))
    plane = _plane(k)
    count = STACK + stretch + longest_window // stretch + 2
    return Space(
        k,
        np.zeros((layers, count, k + 2 * plane + 3)),
        stretch,
        np.zeros(padded(k)),
        np.zeros(2 * padded(k)),
        np.zeros(2 * (plane + LANES)),
        merging_space(k),
        np.zeros((k + 1) * LANES),
    )


def prime(space: Space, history: History, first: int) -> None:
    """For rows that never leave: sum those before `first` at once, so a thread can start there."""
    k, span = history.k, slice(history.starts[first], first)
    if span.start == first:
        return
    matrix, factors = history.rows[span], np.ones(first - span.start)
    shape = Shape(history.numbers, matrix.shape[1] - 2 - history.numbers, k - 1 - history.numbers)
    if history.half_life:
        used, clocks = history.weights[span] > 0.0, history.clocks[span]
        decay_factors(
            factors,
            np.subtract(clocks[-1], clocks, np.zeros(len(used)), where=used),
            history.half_life,
        )
    rows = Rows(len(matrix), columns_of(matrix)[:-2], history.weights[span])
    for layer, records in enumerate(space.records, 1):
        sums, back = Sums.empty(shape, None, False), records[BACK]
        add_rows(
            sums.gram,
            sums.tally,
            shape,
            rows,
            factors**layer,
            np.array([0, rows.count]),
            history.frequency,
        )
        back[:k] = sums.origin[0]
        back[k:ANCHOR].reshape(2, -1)[:, : k * (k + 1) // 2] = sums.gram[0, k:].reshape(2, -1)
        back[ANCHOR:] = back[k], *sums.tally[0, [COUNT, FACTORS]]
