"""Numbering distinct values, and bringing equal ones together."""

from typing import Annotated

import numpy as np

from streamols.kernels.compiler import kernel
from streamols.kernels.gate import Ints
from streamols.kernels.simd.arrays import Array


@kernel
def _number(
    codes: Annotated[Ints, "rows"],
    first_rows: Annotated[Ints, "rows"],
    values: Annotated[Ints, "rows"],
    table: Annotated[Ints, "1 << bits", "2"],
    bits: int,
) -> int:
    """Number by open addressing. Returns the count of values, or -1 if the table got crowded."""
    # An entry of `table` is a value and its code plus 1, so that 0 marks a free entry.
    count = 0
    mask = len(table) - 1
    for row in range(len(values)):
        value = np.uint64(values[row])
        mixed = (value ^ (value >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        at = np.int64(mixed >> np.uint64(64 - bits))
        while table[at, 1] and table[at, 0] != values[row]:
            at = (at + 1) & mask
        if not table[at, 1]:
            if 2 * count > mask:
                return -1
            first_rows[count] = row
            count += 1
            table[at, 0] = values[row]
            table[at, 1] = count
        codes[row] = table[at, 1] - 1
    return count


def number_values(values: Array) -> tuple[Array, Array]:
    """Each int64 value's code, in order of first appearance, and each code's first row."""
    values = np.require(values, np.int64, ["C", "A", "W"])
    codes = np.empty(len(values), np.int64)
    first_rows = np.empty(len(values), np.int64)
    enough = len(values).bit_length() + 1
    bits = min(14, enough)  # most keys repeat, so start with a table that fits the cache
    while (
        count := _number(codes, first_rows, values, np.zeros((1 << bits, 2), np.int64), bits)
    ) < 0:
        bits = min(bits + 3, enough)
    return codes, first_rows[:count]


@kernel
def _assign_places(
    places: Annotated[Ints, "rows"],
    codes: Annotated[Ints, "rows"],
    next_place: Annotated[Ints, "code_count"],
) -> None:
    for row in range(len(codes)):
        places[row] = next_place[codes[row]]
        next_place[codes[row]] += 1


def sort_by_code(codes: Array, count: int) -> tuple[Array, Array]:
    """Each row's place in a stable sort by code, and the edges between the codes there."""
    codes = np.require(codes, np.int64, ["C", "A", "W"])
    edges = np.zeros(count + 1, np.int64)
    np.cumsum(np.bincount(codes, minlength=count), out=edges[1:])
    places = np.empty(len(codes), np.int64)
    _assign_places(places, codes, edges.copy())
    return places, edges
