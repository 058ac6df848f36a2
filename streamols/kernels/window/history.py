"""The rows that `slide.py` goes through, and the records that it works in.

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
from streamols.kernels.gram.records import merging_space, record_size
from streamols.kernels.gram.tally import COUNT, FACTORS, TOTALS
from streamols.kernels.simd.arrays import padded
from streamols.kernels.simd.vectors import LANES

# The three floats at the end of a record.
ANCHOR, ROWS, DECAYS = -3, -2, -1

# The records of a layer.
EMPTY = 0  # no rows, about the split row as origin
BACK = 1  # the rows from the split on
SINGLE = 2  # scratch for one row
WHOLE = 3  # the whole window, one for each lane
STACK = WHOLE + LANES  # the rows before the split, one for each start; checkpoints follow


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


class WindowSpace(NamedTuple):
    """Scratch for one thread of `slide`."""

    k: int
    # By layer, the records named above.
    records: Annotated[Floats, "layers", ">= STACK + stretch + 2", "k + 2 * _plane(k) + 3"]
    stretch: int  # how many records the stack holds
    row: Annotated[Floats, "padded(k)"]
    shifted: Annotated[Floats, "2 * padded(k)"]
    products: Annotated[Floats, "2 * (_plane(k) + LANES)"]
    merging: Annotated[Floats, ">= 9 * k"]
    upcoming: Annotated[Floats, "(k + 1) * LANES"]  # the row that each lane forecasts


def new_space(k: int, longest_window: int, layers: int) -> WindowSpace:
    """`longest_window` is 0 where rows never leave."""
    stretch = max(2, min(longest_window, max(256, math.isqrt(longest_window))))
    plane = _plane(k)
    count = STACK + stretch + longest_window // stretch + 2
    return WindowSpace(
        k=k,
        records=np.zeros((layers, count, k + 2 * plane + 3)),
        stretch=stretch,
        row=np.zeros(padded(k)),
        shifted=np.zeros(2 * padded(k)),
        products=np.zeros(2 * (plane + LANES)),
        merging=merging_space(k),
        upcoming=np.zeros((k + 1) * LANES),
    )


def prime(space: WindowSpace, history: History, first: int) -> None:
    """For rows that never leave: sum those before `first` at once, so a thread can start there."""
    k = history.k
    span = slice(history.starts[first], first)
    if span.start == first:
        return
    matrix = history.rows[span]
    rows = Rows(len(matrix), columns_of(matrix)[:-2], history.weights[span])
    categories = len(rows.values) - history.numbers
    shape = Shape(history.numbers, categories, levels=k - 1 - history.numbers)
    factors = np.ones(rows.count)
    if history.half_life:
        clocks = history.clocks[span]
        is_used = history.weights[span] > 0.0
        ages = np.subtract(clocks[-1], clocks, np.zeros(rows.count), where=is_used)
        decay_factors(factors, ages, history.half_life)
    edges = np.array([0, rows.count])
    for power, records in enumerate(space.records, 1):
        gram = np.zeros((1, record_size(k)))
        tally = np.zeros((1, TOTALS + shape.inputs + k))
        add_rows(gram, tally, shape, rows, factors**power, edges, history.frequency)
        back = records[BACK]
        back[:k] = gram[0, :k]
        back[k:ANCHOR].reshape(2, -1)[:, : k * (k + 1) // 2] = gram[0, k:].reshape(2, -1)
        back[ANCHOR] = back[k]
        back[ROWS] = tally[0, COUNT]
        back[DECAYS] = tally[0, FACTORS]
