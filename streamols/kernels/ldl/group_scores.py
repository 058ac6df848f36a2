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
        if not get(sums, 0) > 0.0:  # no weight, so no means
            continue
        # Going backwards leaves the earlier columns' totals in place while they are needed.
        for i in range(k - 1, 0, -1):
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
    """For each record, the weighted sum of each of `columns` times the residual.

    `residual` gives that as a double-double combination of `columns`, the first of which is the
    constant. The sums are about each record's origin, whose share is added back here.
    """
    size = len(columns)
    for slot in range(len(records)):
        record = records[slot]
        constant = get_pair(residual, 0)
        for b in range(1, size):
            constant += get_pair(residual, b) * record[columns[b]]
        residual_sum = pair(0.0, 0.0)
        for a in range(size):
            i = columns[a]
            total = get_pair(record[k:], packed(columns[a], 0)) * constant + 0.0
            for b in range(1, size):
                j = columns[b]
                total += get_pair(record[k:], packed(max(i, j), min(i, j))) * get_pair(residual, b)
            if a == 0:
                residual_sum = total
            store(out, slot * size + a, total + residual_sum * record[i])
