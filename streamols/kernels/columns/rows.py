"""Columns of a caller's memory, described so that kernels can read them in place."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from streamols.kernels.columns.block_loader import (
    ELEMENT_TYPES,
    FLOAT64,
    SCREENED_ROWS,
    AddressTable,
    find_complete_rows,
    scatter_rows,
)
from streamols.kernels.limits import LARGEST_VALUE
from streamols.kernels.simd.arrays import Array
from streamols.kernels.threads import in_parts

# Address, stride, element type, length, and the array that keeps the memory alive.
Column = tuple[int, int, int, int, Array]


class OutOfRange(ValueError):
    """A value that no sum may take in. The layers above know the column's name."""

    def __init__(self, row: int, column: int, value: float) -> None:
        super().__init__(row, column, value)
        self.row = row
        self.column = column
        self.value = value


def readable(values: Array) -> Array:
    """The array itself if kernels can read its element type, else a float64 copy."""
    return values if values.dtype in ELEMENT_TYPES else values.astype(np.float64)


def column_of(values: Array) -> Column:
    """Describe a 1-D array."""
    values = readable(values)
    (stride,) = values.strides
    return values.ctypes.data, stride, ELEMENT_TYPES[values.dtype], len(values), values


def columns_of(matrix: Array) -> list[Column]:
    """Describe each column of a 2-D array."""
    matrix = readable(matrix)
    address = matrix.ctypes.data
    down, across = matrix.strides
    kind = ELEMENT_TYPES[matrix.dtype]
    length, width = matrix.shape
    return [(address + j * across, down, kind, length, matrix) for j in range(width)]


def constant(value: float) -> Column:
    """A column of any length, since its stride is 0."""
    held = np.array([value], np.float64)
    return held.ctypes.data, 0, FLOAT64, sys.maxsize, held


ZEROS = constant(0.0)
ONES = constant(1.0)


def address_table(columns: list[Column]) -> AddressTable:
    """The columns as kernels take them. It is valid for as long as `columns` is alive."""
    # Slicing one flat list is quicker than a loop over the columns.
    flat: list[Any] = list(chain.from_iterable(columns))
    del flat[4::5]  # the arrays
    shortest = min(flat[3::4], default=0)
    del flat[3::4]  # the lengths
    return AddressTable(np.array(flat, np.int64).reshape(-1, 3), len(columns), shortest)


def value_at(column: Column, row: int) -> float:
    """Read one value back, to quote it in an error."""
    address, stride, kind, length, owner = column
    rest = (address + row * stride, stride, kind, length - row, owner)
    out = np.empty((1, 1))
    scatter_rows(out, np.zeros(1, np.int64), address_table([rest]), 0, 1)
    return float(out[0, 0])


@dataclass
class Rows:
    """Rows to learn from. `values` are the numbers, then the category codes."""

    count: int
    values: list[Column]
    weights: Array | None = None
    times: Array | None = None

    def inputs(self, last: Array | None) -> list[Column]:
        """The values, the weight, and `last`: the times or the factors made from them."""
        extras = [ONES if part is None else column_of(part) for part in (self.weights, last)]
        return self.values + extras

    def out_of_range(self, row: int, column: int) -> OutOfRange:
        return OutOfRange(row, column, value_at(self.inputs(self.times)[column], row))

    def usable(self, limit: float = LARGEST_VALUE) -> Array:
        """Each row's weight, or 0 where it has a missing value. Checks every value's range."""
        columns = self.inputs(self.times)
        table = address_table(columns)
        used = np.empty(self.count)
        width = len(columns)

        def work(start: int, stop: int) -> tuple[int, int]:
            space = np.empty(width * SCREENED_ROWS), np.zeros(width)
            return find_complete_rows(used, table, width - 2, start, stop, *space, limit)

        for row, column in in_parts(work, self.count, self.count * width):
            if row >= 0:
                raise self.out_of_range(row, column)
        if self.weights is None:
            return used
        return np.where(used, self.weights.astype(np.float64, copy=False), 0.0)

    def matrix(self, places: Array | None = None, spare: int = 0) -> Array:
        """A row-major copy of the inputs, with row i moved to `places[i]`."""
        columns = self.inputs(self.times)
        out = np.empty((self.count, len(columns) + spare))
        table = address_table(columns)
        if places is None:
            places = np.arange(self.count)
        in_parts(partial(scatter_rows, out, places, table), self.count, 2.0 * out.size)
        return out

    @classmethod
    def from_matrix(cls, matrix: Array, *, weighted: bool, timed: bool) -> Rows:
        """The reverse of `matrix`: the last two columns are the weight and the time."""
        weights = matrix[:, -2] if weighted else None
        times = matrix[:, -1] if timed else None
        return cls(len(matrix), columns_of(matrix)[:-2], weights, times)
