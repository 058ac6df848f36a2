"""The products of a block's columns with each other, a tile at a time."""

from streamols.kernels.compiler import helper, inlined
from streamols.kernels.gram.records import Array, packed
from streamols.kernels.gram.tiles import TALL, TILE, WIDE, tile_summer
from streamols.kernels.simd.memory import get_pair, reader, store
from streamols.kernels.simd.vectors import HAS_AVX512, LANES

_PANEL = 64 if HAS_AVX512 else 32  # columns that stay in the second-level cache together

load_tile = reader(TILE, doubled=True)
_whole_tile, _weighted_tile = tile_summer(), tile_summer(left_parts=2)
_upper_tile, _lower_tile = tile_summer(range(TALL // 2)), tile_summer(range(TALL // 2, TALL))


def whole_tiles(columns: int) -> int:
    """Columns rounded up to whole tiles."""
    return -(-columns // TALL) * TALL


def tile_space(columns: int) -> int:
    return whole_tiles(columns) * (whole_tiles(columns) + TALL)


@inlined
def _tile_at(i: int, j: int) -> int:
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
                if address >= end and run < len(upcoming):
                    address, end = upcoming[run, 0], upcoming[run, 1]
                    run += 1
                step, left = pace if address < end else 0, weighted + i * pitch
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
