"""What robust errors need: sums over each row's pairwise products.

A squared residual times two columns is a combination of products of four columns, whatever the
coefficients turn out to be. So the products of two, taken about the sums' origin, go through the
usual kernel as columns of a second record, in the order of a packed triangle. Rounding each to
float64 costs 2^-53 of the signal, not of its square.
"""

from typing import Any

from .compiling import helper, kernel
from .loading import load_block
from .memory import get, get_pair, load, store
from .records import Array, fill, packed
from .vectors import LANES, exact_sum, high_part

BLOCK = 256


def pair_count(columns: int) -> int:
    return columns * (columns + 1) // 2


@kernel
def pair_products(
    out: Array,
    columns: Array,
    numbers: int,
    k: int,
    records: Array,
    edges: Array,
    start: int,
    block: Array,
) -> None:
    """Write a row of `out` for each pair, from row `start` on. `edges` count from there."""
    loaded, slot = block[k * BLOCK :], 0
    for first in range(0, edges[-1], BLOCK):
        rows = min(BLOCK, edges[-1] - first)
        load_block(loaded, BLOCK, columns, start + first, rows)
        fill(block, 0, BLOCK, 1.0)
        fill(block, (1 + numbers) * BLOCK, k * BLOCK, 0.0)
        for row in range(rows):
            while first + row >= edges[slot + 1]:
                slot += 1
            origin = records[slot]
            for j in range(numbers):
                store(
                    block, (1 + j) * BLOCK + row, get(loaded, j * BLOCK + row) - get(origin, 1 + j)
                )
            for j in range(numbers, len(columns)):
                code = get(loaded, j * BLOCK + row)
                if code > 0.0:
                    store(block, (numbers + int(code)) * BLOCK + row, 1.0)
                elif code != 0.0:
                    store(block, row, code)  # a missing level makes the whole row missing
        for a in range(k):
            for b in range(a + 1):
                product = out[packed(a, b)]
                for row in range(0, rows, LANES):
                    store(
                        product,
                        first + row,
                        load(block, a * BLOCK + row) * load(block, b * BLOCK + row),
                    )


@helper
def _add_column(sums: Array, size: int, target: int, source: int, factor: Any) -> None:
    """Rewrite sums of products as if column `target` had `factor` times column `source` added."""
    own, cross = packed(target, target), packed(target, source)
    store(sums, own, get_pair(sums, own) + factor * get_pair(sums, cross))
    for other in range(size):
        at = packed(max(target, other), min(target, other))
        addition = get_pair(sums, packed(max(source, other), min(source, other)))
        if other != target:
            store(sums, at, get_pair(sums, at) + factor * addition)
    store(sums, own, get_pair(sums, own) + factor * get_pair(sums, cross))


@kernel
def move_origins(records: Array, old: Array, new: Array, k: int) -> None:
    """Rewrite records of products taken about `old` origins as if taken about `new` ones."""
    size = packed(k, 0)
    for slot in range(len(records)):
        record = records[slot]
        for j in range(1, k if record[size] else 0):
            shift = exact_sum(old[slot, j], -new[slot, j])
            # The square gains the column once before that moves and once after: 2 d u + d^2.
            for step in range(-1, k if high_part(shift) else -1):
                a = j if step < 0 else step
                target, source = packed(max(a, j), min(a, j)), packed(a, 0)
                _add_column(record[size:], size, target, source, shift)
                _add_column(record[size:], size, target, 0, shift * record[source] + 0.0)
