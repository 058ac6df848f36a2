"""Small matrices in double-double, for the algebra that follows a factoring."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from streamols.kernels.compiler import kernel
from streamols.kernels.gate import Floats
from streamols.kernels.gram.records import Array
from streamols.kernels.ldl.decomposition import multiply
from streamols.kernels.simd.memory import ONE_PROBLEM, Problems, get_pair, store
from streamols.kernels.simd.vectors import LANES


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
        store(out, at, x + y if operation == 0 else (x * y if operation == 1 else x / y) + 0.0)


class Doubled:
    """An array of double-double numbers: `parts[0]` is high and `parts[1]` low."""

    __array_ufunc__ = None  # numpy must not take one apart

    def __init__(self, parts: Array) -> None:
        self.parts = parts

    @classmethod
    def of(cls, values: Doubled | Array | float) -> Doubled:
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
        return self._apply(other, 0)

    def __sub__(self, other: Doubled | Array | float) -> Doubled:
        return self._apply(-other, 0)

    def __mul__(self, other: Doubled | Array | float) -> Doubled:
        return self._apply(other, 1)

    def __truediv__(self, other: Doubled | Array | float) -> Doubled:
        return self._apply(other, 2)

    def __matmul__(self, other: Doubled | Array) -> Doubled:
        (rows, inner), columns = self.shape, other.shape[1]
        right, out = np.zeros((2, inner, columns + LANES)), np.zeros((2, rows, columns + LANES))
        right[:, :, :columns] = Doubled.of(other).parts
        shape = (rows, inner, columns)
        _product(out.ravel(), self.parts.flatten(), right.ravel(), shape, ONE_PROBLEM)
        return Doubled(out[:, :, :columns])
