"""Per-group steps of clustered errors and fixed effects, in double-double."""

from typing import Annotated

from streamols.kernels.compiler import kernel
from streamols.kernels.gate import Floats, Ints
from streamols.kernels.gram.records import packed
from streamols.kernels.simd.memory import get, get_pair, store
from streamols.kernels.simd.vectors import pair


@kernel
def move_means(
    records: Annotated[Floats, "slots", "k * (k + 2)"], k: int, means: Annotated[Floats, "k"]
) -> None:
    """Rewrite each record as if its columns had been shifted to have the given means."""
    for record in records:
        sums = record[k:]
        for i in range(k - 1, 0 if get(sums, 0) > 0.0 else k, -1):
            mean = get_pair(sums, packed(i, 0)) / get_pair(sums, 0)
            for j in range(1, i + 1):
                at = packed(i, j)
                store(sums, at, get_pair(sums, at) - mean * get_pair(sums, packed(j, 0)))
            store(sums, packed(i, 0), pair(0.0, 0.0))
            record[i] = means[i]


@kernel
def scores(
    out: Annotated[Floats, "2 * slots * size"],
    records: Annotated[Floats, "slots", "k * (k + 2)"],
    k: int,
    columns: Annotated[Ints, "size"],
    residual: Annotated[Floats, "2 * size"],
) -> None:
    """For each record, the weighted sum of each of `columns` times a combination of them."""
    size = len(columns)
    for slot in range(len(records)):
        record, constant = records[slot], get_pair(residual, 0)
        for b in range(1, size):
            constant += get_pair(residual, b) * record[columns[b]]
        first = pair(0.0, 0.0)
        for a in range(size):
            i, total = columns[a], get_pair(record[k:], packed(columns[a], 0)) * constant + 0.0
            for b in range(1, size):
                j = columns[b]
                total += get_pair(record[k:], packed(max(i, j), min(i, j))) * get_pair(residual, b)
            first = first if a else total
            store(out, slot * size + a, total + first * record[i])
