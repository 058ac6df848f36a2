"""The counts kept beside a record of sums.

A tally is a row of floats that all add when states merge: the totals named below, then the rows
missing by input column, then the count of nonzero values by column of the sums.
"""

from streamols.kernels.compiler import helper
from streamols.kernels.gram.records import Array
from streamols.kernels.simd.arithmetic import Float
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

# Under frequency weights a row counts `w` times. KEYLESS is the part of MISSING that lacked
# a group's key. FACTORS sums each row's decay factor.
COUNT, MISSING, KEYLESS, LATE, LOG_WEIGHT, FACTORS, SQUARED_FACTORS = range(7)
TOTALS = 7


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
        used, given = load(counts, row), load(weights, row)
        missing += if_above(5e-324, given, splat(0.0), 1.0 - used)  # weight 0 is not missing
        given = if_above(used, 0.0, given, 0.0)
        factor = if_above(given, 0.0, load(factors, row), 0.0)
        count = given if frequency else if_above(given, 0.0, splat(1.0), 0.0)
        store(counts, row, count)
        store(weights, row, given * factor)
        count_sum, factor_sum = count_sum + count, factor_sum + count * factor
        if not frequency:  # a logarithm a row would cost more than the row's products
            given = if_above(given, 0.0, given, 1.0)
            longer = product * given
            if lane_max(larger(longer, 1.0 / longer)) > 1e200:
                tally[LOG_WEIGHT] += lane_sum(_log(product))
                longer = given
            product = longer
    tally[COUNT] += lane_sum(count_sum)
    tally[MISSING] += lane_sum(missing)
    tally[FACTORS] += lane_sum(factor_sum)
    tally[LOG_WEIGHT] += lane_sum(_log(product))


@helper
def count_nonzero(
    filled: Array, block: Array, pitch: int, least: Array, categories: int, counts: Array, rows: int
) -> None:
    """A column whose `least` distance from its origin is positive has no zero to look for."""
    dense, whole = len(least), 0.0
    for j in range(dense):
        count = whole
        if j == 0 or not least[j] > 0.0:
            column, total = block[j * pitch :], splat(0.0)
            for row in range(0, rows, LANES):
                total += if_above(magnitude(load(column, row)), 0.0, load(counts, row), 0.0)
            count = lane_sum(total)
        whole = whole if j else count
        filled[j] += count
    for j in range(dense, dense + categories):
        for row in range(rows):
            if get(block, j * pitch + row) > 0.0:
                filled[dense - 1 + int(get(block, j * pitch + row))] += get(counts, row)
