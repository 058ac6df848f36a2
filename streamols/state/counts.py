"""The counts of rows that are kept beside the sums, by name."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from streamols.kernels.gram.tally import (
    COUNT,
    FACTORS,
    KEYLESS,
    LATE,
    LOG_WEIGHT,
    MISSING,
    SQUARED_FACTORS,
    TOTALS,
)


def whole(count: float | np.ndarray) -> float:
    """A count as an int, unless fractional frequency weights have made it otherwise."""
    if float(count).is_integer():
        return int(count)
    return float(count)


class Counts:
    """A view of one tally, whose counts are numbers, or of many, whose counts are arrays."""

    def __init__(self, tally: np.ndarray) -> None:
        self._tally = tally

    @classmethod
    def of_used_rows(
        cls, rows: np.ndarray, decay_factors: np.ndarray, squared_decay_factors: np.ndarray
    ) -> Counts:
        """The counts of many fits that keep no record of skipped rows."""
        tally = np.zeros((len(rows), TOTALS))
        tally[:, COUNT] = rows
        tally[:, FACTORS] = decay_factors
        tally[:, SQUARED_FACTORS] = squared_decay_factors
        return cls(tally)

    @property
    def rows(self) -> np.ndarray:
        """The rows used; under frequency weights, the sum of their weights."""
        return self._tally[..., COUNT]

    @property
    def missing(self) -> np.ndarray:
        return self._tally[..., MISSING]

    @property
    def late(self) -> np.ndarray:
        return self._tally[..., LATE]

    @property
    def log_weights(self) -> np.ndarray:
        """The sum of the logarithms of the precision weights."""
        return self._tally[..., LOG_WEIGHT]

    @property
    def decay_factors(self) -> np.ndarray:
        """The sum of the rows' decay factors."""
        return self._tally[..., FACTORS]

    @property
    def squared_decay_factors(self) -> np.ndarray:
        return self._tally[..., SQUARED_FACTORS]

    def missing_by_column(self, labels: Sequence[Hashable]) -> dict[Hashable, int]:
        """How many skipped rows lacked each of the input columns, or their key."""
        by_input = zip(labels, self._tally[TOTALS:], strict=False)
        found: dict[Hashable, int] = {}
        for label, count in [*by_input, ("(key)", self._tally[KEYLESS])]:
            if (
                count and label is not None
            ):  # added up, because a feature may have the target's label
                found[label] = found.get(label, 0) + int(count)
        return found

    def total(self) -> Counts:
        """Many slots' counts as one."""
        return Counts(self._tally.sum(axis=0))

    def add_keyless(self, rows: float) -> None:
        """Count, in place, rows that were skipped because they had no key."""
        self._tally[..., [MISSING, KEYLESS]] += rows
