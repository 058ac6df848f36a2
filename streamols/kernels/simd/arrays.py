"""Making and filling the flat arrays that kernels work in."""

import numpy as np

from streamols.kernels.compiler import anywhere, inlined
from streamols.kernels.simd.memory import store
from streamols.kernels.simd.vectors import LANES

Array = np.ndarray


def aligned_zeros(count: int) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(count + 8)
    start = -raw.ctypes.data % 64 // 8
    return raw[start : start + count]


@anywhere
def padded(count: int) -> int:
    """The least count that is not smaller and fills whole vectors."""
    return (count + LANES - 1) // LANES * LANES


@inlined
def fill(values: Array, start: int, stop: int, value: float) -> None:
    for at in range(start, stop):
        store(values, at, value)
