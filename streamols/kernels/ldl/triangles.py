"""Packed records as full matrices, and with their columns moved."""

import numpy as np

from streamols.kernels.gram.records import record_size
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.simd.arrays import Array


def triangle_places(columns: Array) -> Array:
    """Where each pair of `columns` sits in a packed triangle, as a square."""
    starts = columns * (columns + 1) // 2
    return np.where(
        columns[:, None] >= columns, starts[:, None] + columns, columns[:, None] + starts
    )


def diagonal(records: Array, k: int) -> Array:
    """Each column's sum of squares about its origin, rounded, for one record or for many."""
    columns = np.arange(k)
    return records[..., k + columns * (columns + 3) // 2]


def square(record: Array, k: int, columns: Array) -> Doubled:
    """A record's sums about its origin, as a full matrix."""
    return Doubled(record[k:].reshape(2, -1)[:, triangle_places(columns)])


def rearranged(records: Array, k: int, places: Array, new_k: int) -> Array:
    """Records with column j moved to `places[j]`, or dropped if that is negative."""
    out = np.zeros((len(records), record_size(new_k)))
    kept = np.flatnonzero(places >= 0)
    out[:, places[kept]] = records[:, kept]
    lower = np.tri(len(kept), dtype=bool)
    source = triangle_places(kept)[lower]
    target = triangle_places(places[kept])[lower]
    out[:, new_k + target] = records[:, k + source]  # the high parts
    out[:, new_k * (new_k + 3) // 2 + target] = records[
        :, k * (k + 3) // 2 + source
    ]  # the low parts
    return out


def record_of(origin: Array, matrix: Doubled) -> Array:
    """The reverse of `square`."""
    return np.concatenate([origin, *matrix.parts[:, np.tri(len(origin), dtype=bool)]])
