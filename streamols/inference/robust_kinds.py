"""The kinds of heteroskedasticity-robust errors. They differ only by a factor."""

import math
from collections.abc import Callable

# What each kind multiplies HC0's covariance by, given the rows and the rank.
ROBUST_KINDS: dict[str, Callable[[float, float], float]] = {
    "HC0": lambda rows, rank: 1.0,
    "HC1": lambda rows, rank: rows / (rows - rank) if rows > rank else math.nan,
}
COVARIANCE_KINDS = ("classical", *ROBUST_KINDS)


def small_sample_factor(kind: str, rows: float, rank: float) -> float:
    """What a kind of robust errors multiplies HC0's covariance by."""
    if kind not in ROBUST_KINDS:
        raise ValueError(f"{kind!r} is not a kind of robust errors: {', '.join(ROBUST_KINDS)}")
    return ROBUST_KINDS[kind](rows, rank)
