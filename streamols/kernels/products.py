"""Sums of products over a block of rows, to about 100 bits, in four instructions a product.

Start a sum at an anchor of 4 |a| |b|, which by Cauchy-Schwarz is four times anything the block
can add. The sum then stays within a factor of two of its last value, so in

    new  = fma(a, b, high)
    low += fma(a, b, high - new)

the subtraction is exact and the second fma is what the first one lost. Only `low` rounds: a block's
error is near 2^-100 |a| |b|. The lanes of a vector run across rows, and a tile of several columns
by two is held in registers. A weight costs one more fma, for the low part of w * a.
"""

from typing import Any

from llvmlite import ir

from .arithmetic import Float
from .compiling import helper, inlined, intrinsic
from .memory import get_pair, load, prefetch, reader, store
from .records import Array, packed
from .vectors import HAS_AVX512, LANES, fma, high_part, lanes_of, number, operation, pair

TALL, WIDE = LANES // 2, 2  # as many running sums as the registers hold
TILE = TALL * WIDE
_PANEL = 64 if HAS_AVX512 else 32  # columns that stay in the second-level cache together

_load_tall, _load_wide = reader(TALL, doubled=False), reader(WIDE, doubled=False)
_load_tile = reader(TILE, doubled=True)


@intrinsic
def _joined(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        picks = list(range(2 * lanes_of(a)))
        return Float(builder, args[0]).shuffled(picks, Float(builder, args[1])).value

    return number(2 * lanes_of(a))(a, b), emit


@operation(lanes=lambda lanes: lanes * LANES)
def _spread(x: Float) -> Float:
    """Give each lane a whole vector."""
    return x.shuffled([lane // LANES for lane in range(x.lanes * LANES)])


@operation(lanes=lambda _: TILE)
def _across_tile(x: Float) -> Float:
    return x.shuffled([lane // TALL for lane in range(TILE)])


@operation(lanes=lambda lanes: lanes // LANES)
def _gathered(x: Float) -> Float:
    """Sum each vector's lanes: the reverse of `_spread`."""
    for _ in range(LANES.bit_length() - 1):
        x = x.shuffled(list(range(0, x.lanes, 2))) + x.shuffled(list(range(1, x.lanes, 2)))
    return x


@operation(lanes=lambda lanes: lanes * TALL)
def _for_each_left(x: Float) -> Float:
    """Repeat each of the two right-hand vectors for every left-hand column."""
    return x.shuffled(
        [lane // (TALL * LANES) * LANES + lane % LANES for lane in range(TILE * LANES)]
    )


@inlined
def _two_columns(block: Array, at: int, pitch: int) -> Any:
    return _joined(load(block, at), load(block, at + pitch))


@inlined
def _four_columns(block: Array, at: int, pitch: int) -> Any:
    return _joined(_two_columns(block, at, pitch), _two_columns(block, at + 2 * pitch, pitch))


_left_columns = _four_columns if TALL == 4 else _two_columns


def whole_tiles(columns: int) -> int:
    """Columns rounded up to whole tiles."""
    return -(-columns // TALL) * TALL


def tile_space(columns: int) -> int:
    return whole_tiles(columns) * (whole_tiles(columns) + TALL)


@inlined
def _tile_at(i: int, j: int) -> int:
    return (i * (i + TALL) >> 1) + j * TALL


@inlined
def _step(a: Any, b: Any, high: Any, low: Any) -> tuple[Any, Any]:
    new = fma(a, b, high)
    return new, low + fma(a, b, high - new)


@inlined
def _fetch(address: int, step: int) -> int:
    prefetch(address)
    prefetch(address + (step >> 1))
    return address + step


@helper
def add_products(
    tiles: Array,
    block: Array,
    pitch: int,
    columns: int,
    rows: int,
    norms: Array,
    weighted: int,
    upcoming: Array,
) -> None:
    """Add the block's products, on and below the diagonal, to `tiles`.

    `weighted` is 0, or where in `block` the high parts of w * column start; the low parts start
    at twice that. `upcoming` lists runs of the next block's memory as (address, end), to be
    fetched while the arithmetic runs.
    """
    run, address, end, size = 0, 0, 0, 0
    for at in range(len(upcoming)):
        size += upcoming[at, 1] - upcoming[at, 0]
    # Fetching evenly over the block's turns keeps the memory busy without making the sums wait.
    pace = 1 + size * TILE * LANES * 5 // (columns * (columns + TALL) * rows)
    pace = 128 if pace > 64 else pace
    for panel in range(0, columns, _PANEL):
        for i in range(panel, columns, TALL):
            for j in range(panel, min(panel + _PANEL, i + TALL, columns), WIDE):
                anchor = _spread(_load_tall(norms, i) * _across_tile(_load_wide(norms, j)) * 4.0)
                high, low = anchor, anchor * 0.0
                left, right = weighted + i * pitch, j * pitch
                if address >= end and run < len(upcoming):
                    address, end = upcoming[run, 0], upcoming[run, 1]
                    run += 1
                step = pace if address < end else 0
                # Two steps a turn spare the processor a copy of every running sum.
                paired = 0 if weighted else rows - rows % (2 * LANES)
                for row in range(0, paired, 2 * LANES):
                    b = _for_each_left(_two_columns(block, right + row, pitch))
                    high, low = _step(_left_columns(block, left + row, pitch), b, high, low)
                    b = _for_each_left(_two_columns(block, right + row + LANES, pitch))
                    high, low = _step(_left_columns(block, left + row + LANES, pitch), b, high, low)
                    address = _fetch(address, step)
                for row in range(paired, rows, LANES):
                    b = _for_each_left(_two_columns(block, right + row, pitch))
                    if weighted:
                        low = fma(_left_columns(block, weighted + left + row, pitch), b, low)
                    high, low = _step(_left_columns(block, left + row, pitch), b, high, low)
                    address = _fetch(address, step)
                # Every lane is a multiple of the anchor's last place, so they add exactly.
                part = pair(_gathered(high - anchor), _gathered(low))
                store(tiles, _tile_at(i, j), _load_tile(tiles, _tile_at(i, j)) + part)


@helper
def add_cross_products(tiles: Array, block: Array, pitch: int, columns: int, rows: int) -> None:
    """Add A'B + B'A to `tiles` in plain float64, where A and B are the halves of `block`."""
    half = len(block) >> 1
    for i in range(0, columns, TALL):
        for j in range(0, min(i + TALL, columns), WIDE):
            one = other = _spread(high_part(_load_tile(tiles, 0)) * 0.0)
            for row in range(0, rows, LANES):
                left, right = i * pitch + row, j * pitch + row
                b = _for_each_left(_two_columns(block, half + right, pitch))
                one = fma(_left_columns(block, left, pitch), b, one)
                a = _for_each_left(_two_columns(block, right, pitch))
                other = fma(_left_columns(block, half + left, pitch), a, other)
            at = _tile_at(i, j)
            store(tiles, at, _load_tile(tiles, at) + _gathered(one + other))


@helper
def unpack_tiles(sums: Array, tiles: Array, columns: int) -> None:
    """Write the tiles into the first rows of a packed triangle."""
    for i in range(columns):
        first = _tile_at(i - i % TALL, 0) + i % TALL
        for j in range(i + 1):
            store(sums, packed(i, j), get_pair(tiles, first + j * TALL))
