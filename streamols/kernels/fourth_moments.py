"""What robust errors need: sums over each row's pairwise products.

A squared residual times two columns is a combination of products of four columns, whatever the
coefficients turn out to be. So the products of two, taken about the sums' origin, go through the
usual kernel as columns of a second record, in the order of a packed triangle. That kernel takes
float64, so it gets their high parts. The sums of high times low parts are 2^-53 the size, so plain
float64 serves for them.
"""

from typing import Any

from .compiling import helper, kernel
from .loading import load_block
from .memory import get, get_pair, load, load_pair, store
from .products import add_cross_products, unpack_tiles
from .records import Array, fill, packed
from .vectors import LANES, exact_sum, high_part, if_above, low_part, pair, splat

BLOCK = 256


def pair_count(columns: int) -> int:
    return columns * (columns + 1) // 2


@helper
def _shifted_columns(
    shifted: Array, loaded: Array, inputs: int, numbers: int, origin: Array, rows: int
) -> None:
    """The constant, the numbers less their origin, and the indicators."""
    for at in range(0, len(shifted) >> 1, LANES):
        store(shifted, at, splat(pair(1.0 if at < BLOCK else 0.0, 0.0)))
    for j in range(numbers):
        for row in range(0, rows, LANES):
            store(
                shifted,
                (1 + j) * BLOCK + row,
                exact_sum(load(loaded, j * BLOCK + row), -origin[1 + j]),
            )
    for j in range(numbers, inputs):
        for row in range(rows):
            if get(loaded, j * BLOCK + row) > 0.0:
                store(shifted, (numbers + int(get(loaded, j * BLOCK + row))) * BLOCK + row, 1.0)


@kernel
def pair_products(
    out: Array,
    corrections: Array,
    columns: Array,
    numbers: int,
    origins: Array,
    edges: Array,
    weights: Array,
    loaded: Array,
    shifted: Array,
    parts: Array,
    tiles: Array,
) -> None:
    """Write each pair's high parts as a row of `out`, and each slot's sums of high times low.

    `weights` is 0 for a row that is not used. It and `out` start at the first of `edges`.
    """
    k, pitch = origins.shape[1], BLOCK + LANES
    for slot in range(len(origins)):
        fill(tiles, 0, len(tiles), 0.0)
        for first in range(edges[slot], edges[slot + 1], BLOCK):
            rows, done = min(BLOCK, edges[slot + 1] - first), first - edges[0]
            load_block(loaded, BLOCK, columns, first, rows)
            _shifted_columns(shifted, loaded, len(columns), numbers, origins[slot], rows)
            for row in range(BLOCK):
                store(loaded, row, get(weights, done + row) if row < rows else 0.0)
            for a in range(k):
                for b in range(a + 1):
                    highs, at = out[packed(a, b)], packed(a, b) * pitch
                    for row in range(0, rows, LANES):
                        weight = load(loaded, row)
                        product = load_pair(shifted, a * BLOCK + row) * load_pair(
                            shifted, b * BLOCK + row
                        )
                        product = if_above(weight, 0.0, product, 0.0)
                        store(highs, done + row, high_part(product))
                        store(parts, at + row, pair(high_part(product), low_part(product) * weight))
            add_cross_products(tiles, parts, pitch, packed(k, 0), rows)
        unpack_tiles(corrections[slot], tiles, packed(k, 0))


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
