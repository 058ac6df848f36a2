"""Small matrices in double-double, for the algebra that follows a factoring.

Each operation has the error given in `simd/arithmetic.py`, near 2^-104.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from streamols.kernels.compiler import kernel
from streamols.kernels.gate import Floats
from streamols.kernels.ldl.decomposition import multiply
from streamols.kernels.simd.arrays import Array
from streamols.kernels.simd.memory import ONE_PROBLEM, Problems, get_pair, store
from streamols.kernels.simd.vectors import LANES

_ADD, _MULTIPLY, _DIVIDE = range(3)


@kernel
def _product(
    out: Annotated[Floats, "2 * shape[0] * (shape[2] + LANES)"],
    left: Annotated[Floats, "2 * shape[0] * shape[1]"],
    right: Annotated[Floats, "2 * shape[1] * (shape[2] + LANES)"],
    shape: tuple[int, int, int],
    problems: Problems,
) -> None:
    multiply(out, left, (shape[1], 1), right, shape, shape[2] + LANES, problems)


@kernel
def _elementwise(
    out: Annotated[Floats, "size"],
    a: Annotated[Floats, "size"],
    b: Annotated[Floats, "size"],
    operation: int,
) -> None:
    for at in range(len(out) >> 1):
        x, y = get_pair(a, at), get_pair(b, at)
        if operation == _ADD:
            store(out, at, x + y)
        elif operation == _MULTIPLY:
            store(out, at, x * y + 0.0)  # adding 0 normalises the pair
        else:
            store(out, at, x / y + 0.0)


class Doubled:
    """An array of double-double numbers: `parts[0]` is high and `parts[1]` low.

    >>> float((Doubled.of(1e20) + 1.0 - 1e20).rounded())
    1.0
    """

    __array_ufunc__ = None  # numpy must not take one apart

    def __init__(self, parts: Array) -> None:
        self.parts = parts

    @classmethod
    def of(cls, values: Doubled | Array | float) -> Doubled:
        """Floats as double-doubles. A `Doubled` is returned as it is."""
        if isinstance(values, Doubled):
            return values
        parts = np.zeros((2, *np.shape(values)))
        parts[0] = values
        return cls(parts)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts.shape[1:]

    @property
    def T(self) -> Doubled:
        return Doubled(self.parts.swapaxes(-1, -2))

    def rounded(self) -> Array:
        """The nearest floats."""
        return self.parts[0] + self.parts[1]

    def __getitem__(self, index: Any) -> Doubled:
        return Doubled(np.array([self.parts[0][index], self.parts[1][index]]))

    def __setitem__(self, index: Any, values: Doubled | Array | float) -> None:
        self.parts[0][index], self.parts[1][index] = Doubled.of(values).parts

    def _apply(self, other: Doubled | Array | float, operation: int) -> Doubled:
        parts = np.array(np.broadcast_arrays(*self.parts, *Doubled.of(other).parts))
        out = np.empty(parts[:2].shape)
        _elementwise(out.ravel(), parts[:2].ravel(), parts[2:].ravel(), operation)
        return Doubled(out)

    def __neg__(self) -> Doubled:
        return Doubled(-self.parts)

    def __add__(self, other: Doubled | Array | float) -> Doubled:
        return self._apply(other, _ADD)

    def __sub__(self, other: Doubled | Array | float) -> Doubled:
        return self._apply(-other, _ADD)

    def __mul__(self, other: Doubled | Array | float) -> Doubled:
        return self._apply(other, _MULTIPLY)

    def __truediv__(self, other: Doubled | Array | float) -> Doubled:
        return self._apply(other, _DIVIDE)

    def __matmul__(self, other: Doubled | Array) -> Doubled:
        rows, inner = self.shape
        columns = other.shape[1]
        # The kernel's vectors overshoot the end of a row, so the rows are padded.
        right = np.zeros((2, inner, columns + LANES))
        out = np.zeros((2, rows, columns + LANES))
        right[:, :, :columns] = Doubled.of(other).parts
        shape = (rows, inner, columns)
        _product(out.ravel(), self.parts.flatten(), right.ravel(), shape, ONE_PROBLEM)
        return Doubled(out[:, :, :columns])
