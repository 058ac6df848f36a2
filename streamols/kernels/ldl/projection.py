"""Linear combinations of each row's columns, in double-double, rounded once at the end.

Predictions, residuals and leverages are all of this kind. Rounded coefficients would lose them to
cancellation whenever a column has a large offset. Before that last rounding, the error is near
2^-104 of the combination's largest term.
"""

from typing import Annotated

import numpy as np

from streamols.kernels.columns.block_loader import AddressTable, load_block, screen
from streamols.kernels.compiler import kernel
from streamols.kernels.gate import Floats, Requires
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.limits import LARGEST_VALUE
from streamols.kernels.simd.arrays import Array, fill
from streamols.kernels.simd.memory import get, get_pair, load, load_pair, store
from streamols.kernels.simd.vectors import LANES, rounded, splat
from streamols.kernels.threads import in_parts

_ROWS = 256
_NO_WEIGHT = -1  # tells `screen` that no column is a weight


@kernel
def _project(
    out: Annotated[Floats, ">= stop"],
    table: AddressTable,
    numbers: Annotated[int, Requires("0 <= numbers <= table.width")],
    combinations: Annotated[Floats, "combination_count", ">= 2 * (1 + numbers)"],
    squared: bool,
    start: int,
    stop: Annotated[int, Requires("0 <= start <= stop <= table.rows")],
    block: Annotated[Floats, "table.width * _ROWS"],
    sums: Annotated[Floats, "2 * _ROWS"],
    scratch: Annotated[Floats, "2 * _ROWS + table.width"],
) -> tuple[int, int]:
    columns = table.addresses
    totals = scratch[:_ROWS]
    used = scratch[_ROWS : 2 * _ROWS]
    missing = scratch[2 * _ROWS :]
    for first in range(start, stop, _ROWS):
        rows = min(_ROWS, stop - first)
        load_block(block, _ROWS, columns, first, rows)
        fill(totals, 0, _ROWS, 0.0)
        fill(used, 0, _ROWS, 1.0)
        bad = screen(block, _ROWS, len(columns), _NO_WEIGHT, rows, used, missing, LARGEST_VALUE)
        if bad >= 0:
            return first + bad % _ROWS, bad // _ROWS
        for combination in combinations:
            for row in range(0, rows, LANES):
                store(sums, row, splat(get_pair(combination, 0)))
            for j in range(numbers):
                slope = splat(get_pair(combination, 1 + j))
                for row in range(0, rows, LANES):
                    store(sums, row, load_pair(sums, row) + slope * load(block, j * _ROWS + row))
            for j in range(numbers, len(columns)):
                for row in range(rows):
                    code = get(block, j * _ROWS + row)
                    if code > 0.0:
                        effect = get_pair(combination, numbers + int(code))
                        store(sums, row, get_pair(sums, row) + effect)
            for row in range(0, rows, LANES):
                value = rounded(load_pair(sums, row))
                store(totals, row, load(totals, row) + (value * value if squared else value))
        for row in range(rows):
            store(out, first + row, get(totals, row) if get(used, row) else np.nan)
    return -1, -1


def project(
    out: Array, table: AddressTable, numbers: int, combinations: Doubled, *, squared: bool
) -> tuple[int, int]:
    """Sum the combinations, or their squares, for each row; NaN where the row has a NaN.

    The table holds numbers then codes, and a combination spans the constant, the numbers and the
    levels. Returns the row and column of a value that is out of range, or -1s.
    """
    count, width = combinations.shape
    flat = np.ascontiguousarray(combinations.parts.swapaxes(0, 1)).reshape(count, 2 * width)

    def work(start: int, stop: int) -> tuple[int, int]:
        space = (
            np.empty(table.width * _ROWS),
            np.empty(2 * _ROWS),
            np.zeros(2 * _ROWS + table.width),
        )
        return _project(out, table, numbers, flat, squared, start, stop, *space)

    outcomes = in_parts(work, len(out), len(out) * (2.0 + count * table.width / 2))
    return next((outcome for outcome in outcomes if outcome[0] >= 0), (-1, -1))
