"""The counts kept beside a record of sums.

A tally is a row of floats that all add when states merge: the totals named below, then the rows
missing by input column, then the count of nonzero values by column of the sums.
"""

from streamols.kernels.compiler import helper
from streamols.kernels.simd.arithmetic import Float
from streamols.kernels.simd.arrays import Array
from streamols.kernels.simd.memory import get, load, store
from streamols.kernels.simd.vectors import (
    LANES,
    if_above,
    lane_max,
    lane_sum,
    larger,
    magnitude,
    operation,
    splat,
)

COUNT = 0  # used rows; under frequency weights a row counts `w` times
MISSING = 1  # rows left out for a missing value
KEYLESS = 2  # the part of MISSING that lacked a group's key
LATE = 3  # rows that came too late to have any weight
LOG_WEIGHT = 4  # the sum of the weights' logarithms, for the likelihood
FACTORS = 5  # the sum of the rows' decay factors
SQUARED_FACTORS = 6
TOTALS = 7  # how many totals there are

_SMALLEST_FLOAT = 5e-324


@operation()
def _log(x: Float) -> Float:
    return x.call("log")


@helper
def weigh_rows(
    tally: Array, counts: Array, weights: Array, factors: Array, rows: int, frequency: bool
) -> None:
    """Turn the flags in `counts` into each row's count, and `weights` into weight times factor."""
    count_sum = factor_sum = missing = splat(0.0)
    product = splat(1.0)
    for row in range(0, rows, LANES):
        used = load(counts, row)
        given = load(weights, row)
        # A row of weight 0 does not count as missing.
        missing += if_above(_SMALLEST_FLOAT, given, splat(0.0), 1.0 - used)
        given = if_above(used, 0.0, given, 0.0)
        factor = if_above(given, 0.0, load(factors, row), 0.0)
        count = given if frequency else if_above(given, 0.0, splat(1.0), 0.0)
        store(counts, row, count)
        store(weights, row, given * factor)
        count_sum = count_sum + count
        factor_sum = factor_sum + count * factor
        if not frequency:
            # A logarithm for each row would cost more than its products do, so the weights are
            # multiplied together until the product nears the end of float64's range.
            given = if_above(given, 0.0, given, 1.0)
            next_product = product * given
            if lane_max(larger(next_product, 1.0 / next_product)) > 1e200:
                tally[LOG_WEIGHT] += lane_sum(_log(product))
                next_product = given
            product = next_product
    tally[COUNT] += lane_sum(count_sum)
    tally[MISSING] += lane_sum(missing)
    tally[FACTORS] += lane_sum(factor_sum)
    tally[LOG_WEIGHT] += lane_sum(_log(product))


@helper
def count_nonzero(
    filled: Array, block: Array, pitch: int, least: Array, categories: int, counts: Array, rows: int
) -> None:
    """Add to `filled` each column's count of rows that are not zero.

    A column whose `least` distance from its origin is positive has no zero to look for.
    """
    dense = len(least)
    all_rows = 0.0
    for j in range(dense):
        count = all_rows
        if j == 0 or not least[j] > 0.0:
            column = block[j * pitch :]
            total = splat(0.0)
            for row in range(0, rows, LANES):
                total += if_above(magnitude(load(column, row)), 0.0, load(counts, row), 0.0)
            count = lane_sum(total)
        if j == 0:  # the constant is nonzero in every row
            all_rows = count
        filled[j] += count
    for j in range(dense, dense + categories):
        for row in range(rows):
            if get(block, j * pitch + row) > 0.0:
                filled[dense - 1 + int(get(block, j * pitch + row))] += get(counts, row)
