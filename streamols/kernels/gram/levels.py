"""The sums of a category's indicators, which are never expanded.

A row adds its numbers to its own levels' sums alone, so more levels cost no more time. The block is
that of `accumulate.py`: `dense` columns, the first of them the weight or 1, and then the codes.
Each addition is in double-double, with an error near 2^-105 of the sum.
"""

import numpy as np

from streamols.kernels.compiler import helper
from streamols.kernels.gram.records import packed
from streamols.kernels.simd.arrays import Array, aligned_zeros, fill, padded
from streamols.kernels.simd.memory import copy_transposed, get, get_pair, load_pair, store
from streamols.kernels.simd.vectors import LANES


def levels_space(dense: int, levels: int) -> tuple[Array, Array]:
    """Each level's sums with the dense columns, and a vector's worth of rows."""
    width = padded(dense)
    if not levels:
        return np.empty(0), np.empty(0)
    return aligned_zeros(2 * levels * width), aligned_zeros(2 * LANES * width)


@helper
def add_levels(
    sums: Array,
    level_sums: Array,
    by_row: Array,
    block: Array,
    pitch: int,
    dense: int,
    categories: int,
    rows: int,
    weighted: int,
) -> None:
    """Add to `level_sums`, and for levels of different categories to the packed `sums`.

    `by_row` is scratch for a few transposed rows. The rest are as in `accumulate.Scratch`.
    """
    if len(level_sums) == 0:
        return
    width = padded(dense)
    lows = len(by_row) >> 1
    for first in range(0, rows, LANES):
        for part in range(2 if weighted else 1):  # weighted values have a low part too
            for j in range(0, width, LANES):  # whatever lies past `dense` is summed but never read
                at = (1 + part) * weighted + j * pitch + first
                address = np.intp(block.ctypes.data) + 8 * at
                copy_transposed(by_row, part * lows + j, width, address, 8 * pitch)
        for row in range(first, min(first + LANES, rows)):
            weight = get(block, weighted + row)
            if not weight > 0.0:
                continue
            values = (row - first) * width
            for category in range(categories):
                code = int(get(block, (dense + category) * pitch + row))
                if not code:
                    continue
                for j in range(0, width, LANES):
                    at = (code - 1) * width + j
                    store(level_sums, at, load_pair(level_sums, at) + load_pair(by_row, values + j))
                for earlier in range(category):
                    other = int(get(block, (dense + earlier) * pitch + row))
                    if other:
                        at = packed(dense - 1 + max(code, other), dense - 1 + min(code, other))
                        store(sums, at, get_pair(sums, at) + weight)


@helper
def move_level_sums(sums: Array, level_sums: Array, dense: int, k: int) -> None:
    """Write `level_sums` into a packed triangle, and empty them."""
    for level in range(dense, k):
        start = (level - dense) * padded(dense)
        for j in range(dense):
            store(sums, packed(level, j), get_pair(level_sums, start + j))
        store(sums, packed(level, level), get_pair(level_sums, start))
    fill(level_sums, 0, len(level_sums), 0.0)
