"""Reading a caller's columns, in any layout, into a block that fits the cache.

A column is described by its address, stride and element type, so one compiled kernel serves C and
Fortran order, frames, and read-only Arrow memory, with no copy of the whole.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from llvmlite import ir

from streamols.kernels.compiler import helper, inlined, kernel
from streamols.kernels.gate import Floats, Ints, Requires
from streamols.kernels.simd.arrays import Array, fill
from streamols.kernels.simd.memory import copy_transposed, get, load, store, strided_reader
from streamols.kernels.simd.vectors import LANES, lane_max, lane_sum, magnitude, smaller, splat

FLOAT64, FLOAT32, INT64, INT32 = range(4)
ELEMENT_TYPES = {
    np.dtype("f8"): FLOAT64,
    np.dtype("f4"): FLOAT32,
    np.dtype("i8"): INT64,
    np.dtype("i4"): INT32,
}
SCREENED_ROWS = 128  # at a time, by `find_complete_rows`

_adjacent_float64 = strided_reader(ir.DoubleType(), LANES, contiguous=True)
_strided_float64 = strided_reader(ir.DoubleType(), LANES)
_strided_float32 = strided_reader(ir.FloatType(), LANES)
_strided_int64 = strided_reader(ir.IntType(64), LANES)
_strided_int32 = strided_reader(ir.IntType(32), LANES)
_one_int32 = strided_reader(ir.IntType(32), 1)
_one_float64 = strided_reader(ir.DoubleType(), 1)
_one_float32 = strided_reader(ir.FloatType(), 1)
_one_int64 = strided_reader(ir.IntType(64), 1)


class AddressTable(NamedTuple):
    """Each column's address, stride and element type. `rows` is the length of the shortest."""

    addresses: Annotated[Ints, "width", "3"]
    width: int
    rows: int


@inlined
def read_value(columns: Array, column: int, row: int) -> float:
    """One value as a float. `columns` are the addresses of an `AddressTable`."""
    address = columns[column, 0] + row * columns[column, 1]
    kind = columns[column, 2]
    if kind == FLOAT64:
        return _one_float64(address, 0)
    if kind == FLOAT32:
        return _one_float32(address, 0)
    if kind == INT64:
        return _one_int64(address, 0)
    return _one_int32(address, 0)


@inlined
def _adjacent_columns(columns: Array) -> int:
    """How many leading columns lie side by side, as those of a C-ordered float64 matrix do."""
    count = 1
    while count < len(columns) and columns[count, 0] == columns[0, 0] + 8 * count:
        same_stride = columns[count, 1] == columns[0, 1]
        if not (same_stride and columns[count, 2] == columns[0, 2] == FLOAT64):
            break
        count += 1
    return count


@helper
def load_block(block: Array, pitch: int, columns: Array, start: int, rows: int) -> None:
    """Copy rows into `block`, a column every `pitch` floats, padded with 0 to whole vectors."""
    whole = rows - rows % LANES
    adjacent = _adjacent_columns(columns)
    if adjacent < LANES:  # too few to transpose a square at a time
        adjacent = 0
    if adjacent:
        for row in range(0, whole, LANES):
            for first in range(0, adjacent, LANES):
                column = min(first, adjacent - LANES)  # the last square may overlap
                address = columns[0, 0] + 8 * column + (start + row) * columns[0, 1]
                copy_transposed(block, column * pitch + row, pitch, address, columns[0, 1])
    for column in range(adjacent, len(columns)):
        stride = columns[column, 1]
        kind = columns[column, 2]
        address = columns[column, 0] + start * stride
        for row in range(0, whole, LANES):
            if kind == FLOAT64 and stride == 8:
                values = _adjacent_float64(address, stride)
            elif kind == FLOAT64:
                values = _strided_float64(address, stride)
            elif kind == FLOAT32:
                values = _strided_float32(address, stride)
            elif kind == INT64:
                values = _strided_int64(address, stride)
            else:
                values = _strided_int32(address, stride)
            store(block, column * pitch + row, values)
            address += LANES * stride
    if whole < rows:
        for column in range(len(columns)):
            store(block, column * pitch + whole, splat(0.0))
            for row in range(whole, rows):
                store(block, column * pitch + row, read_value(columns, column, start + row))


@helper
def screen(
    block: Array,
    pitch: int,
    columns: int,
    weight: int,
    rows: int,
    used: Array,
    missing: Array,
    limit: float,
) -> int:
    """Clear `used` for rows with a NaN, and count those by column.

    Returns the place in `block` of a value that is out of range, or -1. `weight` is the column
    that must not be negative. Rows of weight 0 count for nothing, not even as missing.
    """
    for column in range(columns):
        sizes = splat(0.0)
        least = splat(0.0)
        for first in range(0, rows, LANES):
            values = load(block, column * pitch + first)
            sizes = sizes + magnitude(values)
            least = smaller(values, least)
        has_negative_weight = column == weight and lane_max(least * -1.0) > 0.0
        # A NaN or a huge value spoils the sum of sizes, so most columns need no closer look.
        if lane_sum(sizes) <= limit and not has_negative_weight:
            continue
        for first in range(0, rows, LANES):
            size = lane_sum(magnitude(load(block, column * pitch + first)))
            if size <= limit and not has_negative_weight:
                continue
            for row in range(first, min(first + LANES, rows)):
                value = get(block, column * pitch + row)
                if abs(value) > limit or (column == weight and value < 0.0):
                    return column * pitch + row
                if math.isnan(value):
                    store(used, row, 0.0)
                    if weight < 0 or get(block, weight * pitch + row) != 0.0:
                        missing[column] += 1.0
    return -1


@kernel
def find_complete_rows(
    used: Annotated[Floats, ">= stop"],
    table: AddressTable,
    weight: int,
    start: int,
    stop: Annotated[int, Requires("0 <= start <= stop <= table.rows")],
    block: Annotated[Floats, "table.width * SCREENED_ROWS"],
    missing: Annotated[Floats, "table.width"],
    limit: float,
) -> tuple[int, int]:
    """Set `used` to 1 for rows with no NaN. Return the row and column of a bad value, or -1s."""
    columns = table.addresses
    pitch = SCREENED_ROWS
    fill(used, start, stop, 1.0)
    for first in range(start, stop, pitch):
        rows = min(pitch, stop - first)
        load_block(block, pitch, columns, first, rows)
        bad = screen(block, pitch, len(columns), weight, rows, used[first:], missing, limit)
        if bad >= 0:
            return first + bad % pitch, bad // pitch
    return -1, -1


@kernel
def scatter_rows(
    out: Annotated[Floats, "rows", ">= table.width"],
    places: Annotated[Ints, "rows"],
    table: AddressTable,
    start: int,
    stop: Annotated[int, Requires("0 <= start <= stop <= min(rows, table.rows)")],
) -> None:
    """Copy each row to `out[places[row]]`, which keeps a row's values together in memory."""
    columns = table.addresses
    for row in range(start, stop):
        target = out[places[row]]
        for column in range(len(columns)):
            store(target, column, read_value(columns, column, row))
