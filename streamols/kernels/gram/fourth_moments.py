"""What robust errors need: sums over each row's pairwise products.

A squared residual times two columns is a combination of products of four columns, whatever the
coefficients turn out to be. So the products of two, taken about the sums' origin in double-double,
are the columns of a second record, in the order of a packed triangle.

That record holds most products of four columns three times. Each is summed once: for columns
a >= b >= c >= d, as the left pair (a, b) times the right pair (c, d). The error is
that of `tiles.py`, near 2^-100 of the product of the two pairs' norms.
"""

from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np

from streamols.kernels.columns.block_loader import AddressTable, load_block
from streamols.kernels.compiler import helper, kernel
from streamols.kernels.gate import Floats, Ints, Requires
from streamols.kernels.gram.products import load_tile, whole_tiles
from streamols.kernels.gram.records import (
    merge,
    merging_space,
    overflowing_column,
    packed,
    record_size,
)
from streamols.kernels.gram.tiles import TALL, WIDE, tile_summer
from streamols.kernels.simd.arrays import Array, aligned_zeros, fill
from streamols.kernels.simd.memory import get, get_pair, load, load_pair, store
from streamols.kernels.simd.vectors import (
    LANES,
    Number,
    exact_sum,
    fma,
    high_part,
    if_above,
    lane_sum,
    pair,
    root,
    splat,
)

_ROWS = 256
_PITCH = _ROWS + LANES

_tile = tile_summer(left_parts=2, right_parts=2)


def pair_count(columns: int) -> int:
    """How many products of two columns there are, squares included."""
    return columns * (columns + 1) // 2


def _padded_pairs(k: int) -> int:
    return whole_tiles(pair_count(k))


class MomentSpace(NamedTuple):
    """Scratch for `add_moments`, for `k` columns made from `inputs` numbers and codes."""

    k: int
    inputs: int
    # Each left pair, and how many right pairs it takes.
    lefts: Annotated[Ints, "_padded_pairs(k)", "2"]
    # Where in `tiles` each of the record's sums is.
    places: Annotated[Ints, "pair_count(pair_count(k))"]
    loaded: Annotated[Floats, "inputs * _ROWS"]
    shifted: Annotated[Floats, "2 * k * _ROWS"]
    # One tile's left pairs times the weights, then all the pairs.
    pairs: Annotated[Floats, "2 * (TALL + _padded_pairs(k)) * _PITCH"]
    norms: Annotated[Floats, "TALL + _padded_pairs(k)"]
    tiles: Annotated[Floats, "2 * _padded_pairs(k) ** 2"]
    run: Annotated[Floats, "record_size(pair_count(k))"]
    merging: Annotated[Floats, ">= 9 * pair_count(k)"]


@lru_cache(maxsize=4)
def _layout(k: int) -> tuple[Array, Array]:
    """The `lefts` and `places` of a `MomentSpace`."""
    # Left pairs are ordered by their smaller column, so that neighbours take the same right pairs.
    smaller, larger = np.triu_indices(k)
    size = len(smaller)
    position = np.zeros((k, k), np.int64)
    position[larger, smaller] = np.arange(size)
    left_pairs = larger * (larger + 1) // 2 + smaller
    right_counts = (smaller + 1) * (smaller + 2) // 2
    lefts = np.column_stack([left_pairs, right_counts])

    # Each sum of the record is of four columns. Sorting them finds the one product that is summed.
    members = np.column_stack(np.tril_indices(k))
    d, c, b, a = np.sort(np.hstack([members[side] for side in np.tril_indices(size)])).T
    left = position[a, b]
    right = c * (c + 1) // 2 + d
    places = (left - left % TALL) * whole_tiles(size) + right * TALL + left % TALL
    return np.pad(lefts, [(0, whole_tiles(size) - size), (0, 0)], "edge"), places


def new_moment_space(k: int, inputs: int) -> MomentSpace:
    size = pair_count(k)
    padded = _padded_pairs(k)
    lefts, places = _layout(k)
    return MomentSpace(
        k=k,
        inputs=inputs,
        lefts=lefts,
        places=places,
        loaded=aligned_zeros(inputs * _ROWS),
        shifted=aligned_zeros(2 * k * _ROWS),
        pairs=aligned_zeros(2 * (TALL + padded) * _PITCH),
        norms=aligned_zeros(TALL + padded),
        tiles=aligned_zeros(2 * padded * padded),
        run=np.zeros(record_size(size)),
        merging=merging_space(size),
    )


@helper
def _shifted_columns(
    shifted: Array, loaded: Array, inputs: int, numbers: int, origin: Array, rows: int
) -> None:
    """The constant, the numbers less their origin, and the indicators."""
    for at in range(0, len(shifted) >> 1, LANES):
        store(shifted, at, splat(pair(1.0 if at < _ROWS else 0.0, 0.0)))
    for j in range(numbers):
        for row in range(0, rows, LANES):
            values = exact_sum(load(loaded, j * _ROWS + row), -origin[1 + j])
            store(shifted, (1 + j) * _ROWS + row, values)
    for j in range(numbers, inputs):
        for row in range(rows):
            code = get(loaded, j * _ROWS + row)
            if code > 0.0:
                store(shifted, (numbers + int(code)) * _ROWS + row, 1.0)


@helper
def _form_pairs(space: MomentSpace, k: int, weights: Array, rows: int) -> None:
    """Store the product of every two shifted columns, and its weighted norm."""
    for a in range(k):
        for b in range(a + 1):
            column = TALL + packed(a, b)
            squares = splat(0.0)
            for row in range(0, rows, LANES):
                left = load_pair(space.shifted, a * _ROWS + row)
                right = load_pair(space.shifted, b * _ROWS + row)
                product = if_above(load(weights, row), 0.0, left * right, 0.0)
                store(space.pairs, column * _PITCH + row, product)
                squares = fma(high_part(product) * load(weights, row), high_part(product), squares)
            store(space.norms, column, root(lane_sum(squares)))


@helper
def _add_pairs_products(space: MomentSpace, weights: Array, rows: int) -> None:
    """Add each left pair's weighted products with its right pairs to `space.tiles`."""
    lefts = space.lefts
    pairs = space.pairs
    norms = space.norms
    lows = len(space.pairs) >> 1
    for i in range(0, len(lefts), TALL):
        for a in range(TALL):
            column = TALL + lefts[i + a, 0]
            store(norms, a, get(norms, column))
            for row in range(0, rows, LANES):
                weighted = load_pair(pairs, column * _PITCH + row) * load(weights, row)
                store(pairs, a * _PITCH + row, weighted)
        for j in range(0, lefts[i + TALL - 1, 1], WIDE):
            at = i * len(lefts) + j * TALL
            right = TALL + j
            part = _tile(pairs, _PITCH, rows, 0, right * _PITCH, lows, norms, 0, right, 0, 0)
            store(space.tiles, at, load_tile(space.tiles, at) + part)


@kernel
def add_moments(
    fourth_moments: Annotated[Floats, "slots", "record_size(pair_count(space.k))"],
    origins: Annotated[Floats, "slots", "space.k"],
    edges: Annotated[Ints, "slots + 1", Requires("0 <= edges[0] <= edges[-1] <= table.rows")],
    table: AddressTable,
    numbers: Annotated[int, Requires("0 <= numbers < space.k and numbers <= table.width")],
    weights: Annotated[Floats, ">= edges[-1]"],
    space: Annotated[MomentSpace, Requires("space.inputs == table.width")],
) -> int:
    """Add rows `edges[slot]` to `edges[slot + 1]` to each record.

    `weights` is 0 for a row that is not used. Returns an overflowing pair, or -1.
    """
    k = space.k
    loaded = space.loaded
    columns = table.addresses
    size = packed(k, 0)
    for slot in range(len(fourth_moments)):
        fill(space.tiles, 0, len(space.tiles), 0.0)
        for first in range(edges[slot], edges[slot + 1], _ROWS):
            rows = min(_ROWS, edges[slot + 1] - first)
            load_block(loaded, _ROWS, columns, first, rows)
            _shifted_columns(space.shifted, loaded, len(columns), numbers, origins[slot], rows)
            for row in range(_ROWS):
                store(loaded, row, get(weights, first + row) if row < rows else 0.0)
            _form_pairs(space, k, loaded, rows)
            _add_pairs_products(space, loaded, rows)
        for at in range(len(space.places)):
            store(space.run[size:], at, get_pair(space.tiles, space.places[at]))
        if overflowing_column(space.run, size) >= 0:
            return overflowing_column(space.run, size)
        merge(fourth_moments[slot], fourth_moments[slot], 1.0, space.run, 1.0, size, space.merging)
        if overflowing_column(fourth_moments[slot], size) >= 0:
            return overflowing_column(fourth_moments[slot], size)
    return -1


@helper
def _add_column(sums: Array, size: int, target: int, source: int, factor: Number) -> None:
    """Rewrite sums of products as if column `target` had `factor` times column `source` added."""
    own = packed(target, target)
    cross = packed(target, source)
    store(sums, own, get_pair(sums, own) + factor * get_pair(sums, cross))
    for other in range(size):
        at = packed(max(target, other), min(target, other))
        addition = get_pair(sums, packed(max(source, other), min(source, other)))
        if other != target:
            store(sums, at, get_pair(sums, at) + factor * addition)
    store(sums, own, get_pair(sums, own) + factor * get_pair(sums, cross))


@kernel
def move_origins(
    fourth_moments: Annotated[Floats, "slots", "record_size(pair_count(k))"],
    old: Annotated[Floats, "slots", "k"],
    new: Annotated[Floats, "slots", "k"],
    k: int,
) -> None:
    """Rewrite records of products taken about `old` origins as if taken about `new` ones."""
    size = packed(k, 0)
    for slot in range(len(fourth_moments)):
        record = fourth_moments[slot]
        if not record[size]:  # it has no weight
            continue
        for j in range(1, k):
            shift = exact_sum(old[slot, j], -new[slot, j])
            if not high_part(shift):
                continue
            # Each product with column j gains the shift d times its other column. The square of j
            # does so twice, before j itself moves (step -1) and after, which makes 2 d u + d^2.
            for step in range(-1, k):
                a = j if step < 0 else step
                target = packed(max(a, j), min(a, j))
                source = packed(a, 0)
                _add_column(record[size:], size, target, source, shift)
                _add_column(record[size:], size, target, 0, shift * record[source] + 0.0)
