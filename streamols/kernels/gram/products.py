"""The products of a block's columns with each other, a tile at a time.

The lower triangle is cut into tiles of TALL by WIDE products. `tiles.py` sums each over the block's
rows, with an error near 2^-100 of the two columns' norms, and the result joins a double-double
total. Wide tables are taken in panels of columns that fit the cache.
"""

from streamols.kernels.compiler import helper, inlined
from streamols.kernels.gram.records import packed
from streamols.kernels.gram.tiles import TALL, TILE, WIDE, tile_summer
from streamols.kernels.simd.arrays import Array
from streamols.kernels.simd.memory import get_pair, reader, store
from streamols.kernels.simd.vectors import HAS_AVX512, LANES

_PANEL = 64 if HAS_AVX512 else 32  # columns that stay in the second-level cache together

load_tile = reader(TILE, doubled=True)
_whole_tile = tile_summer()
_weighted_tile = tile_summer(left_parts=2)
_upper_tile = tile_summer(range(TALL // 2))
_lower_tile = tile_summer(range(TALL // 2, TALL))


def whole_tiles(columns: int) -> int:
    """Columns rounded up to whole tiles."""
    return -(-columns // TALL) * TALL


def tile_space(columns: int) -> int:
    """The floats that hold every tile of the lower triangle, in double-double."""
    return whole_tiles(columns) * (whole_tiles(columns) + TALL)


@inlined
def _tile_at(i: int, j: int) -> int:
    """Where the tile whose first product is that of columns i and j starts."""
    return (i * (i + TALL) >> 1) + j * TALL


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

    Args:
        tiles: The running totals, `tile_space(columns)` floats.
        block: The shifted columns, one every `pitch` floats, each of `rows` values.
        norms: Each column's weighted norm over the block.
        weighted: 0, or where in `block` the high parts of w * column start. The low parts start
            at twice that.
        upcoming: Runs of the next block's memory as (address, end), to be fetched while the
            arithmetic runs.
    """
    run = 0
    address = 0
    end = 0
    upcoming_bytes = 0
    for at in range(len(upcoming)):
        upcoming_bytes += upcoming[at, 1] - upcoming[at, 0]
    # Fetching evenly over the block's turns keeps the memory busy without making the sums wait.
    pace = 1 + upcoming_bytes * TILE * LANES * 5 // (columns * (columns + TALL) * rows)
    if pace > 64:  # more than one cache line a turn, so fetch two whole ones
        pace = 128
    for panel in range(0, columns, _PANEL):
        for i in range(panel, columns, TALL):
            for j in range(panel, min(panel + _PANEL, i + TALL, columns), WIDE):
                if address >= end and run < len(upcoming):
                    address, end = upcoming[run, 0], upcoming[run, 1]
                    run += 1
                step = pace if address < end else 0
                left = weighted + i * pitch
                task = block, pitch, rows, left, j * pitch, weighted, norms, i, j, address, step
                if weighted:
                    part = _weighted_tile(*task)
                elif j > i:  # the upper half is above the diagonal
                    part = _lower_tile(*task)
                elif columns - i <= TALL // 2:
                    part = _upper_tile(*task)
                else:
                    part = _whole_tile(*task)
                store(tiles, _tile_at(i, j), load_tile(tiles, _tile_at(i, j)) + part)
                address += step * (rows // (2 * LANES))


@helper
def unpack_tiles(sums: Array, tiles: Array, columns: int) -> None:
    """Write the tiles into the first rows of a packed triangle."""
    for i in range(columns):
        first = _tile_at(i - i % TALL, 0) + i % TALL
        for j in range(i + 1):
            store(sums, packed(i, j), get_pair(tiles, first + j * TALL))
