"""What a kind of standard error is, and the kinds that take the noise to be alike in every row.

A regression's basis B combines its terms into orthonormal columns, so every covariance is B' M B
for some *meat* M. A kind is a class that says what M is. Those that estimate M from the residuals
derive from `Sandwich`: see `Robust` and `Clustered`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable

import numpy as np

from streamols.kernels.ldl.doubled import Doubled


def matrix_root(matrix: np.ndarray) -> np.ndarray:
    """R with R'R = matrix, which may be singular. Scaling first keeps its small rows' digits."""
    if not np.isfinite(matrix).all():
        return matrix * np.nan
    scales = np.sqrt(np.maximum(matrix.diagonal(), 0.0))
    divisors = np.where(scales > 0.0, scales, np.inf)
    sizes, directions = np.linalg.eigh(matrix / divisors / divisors[:, None])
    sizes[sizes < 2.0**-50 * len(sizes)] = 0.0
    return np.sqrt(sizes)[:, None] * directions.T * scales


def undefined_root(basis: Doubled) -> Doubled:
    """The root that makes every error NaN."""
    return Doubled.of(np.full((1, basis.shape[1]), np.nan))


class Covariance(ABC):
    """One kind of standard error, for one regression.

    Attributes:
        name: What a fit reports as `cov_type`; None if there are no errors.
        keys: The key columns that the errors are clustered by.
        fault: Why no error could be computed, if so.
        blind: The directions whose noise the errors cannot see, if any. See `Sandwich`.
    """

    name: str | None
    keys: tuple[Hashable, ...] = ()
    fault: str | None = None
    blind: np.ndarray | None = None

    @abstractmethod
    def root(self, basis: Doubled, sigma: float) -> Doubled:
        """R such that the covariance is R'R. Unlike R'R, it keeps its digits at a large offset."""

    def freedom(self, df_resid: float) -> float:
        """The degrees of freedom of tests and intervals."""
        return df_resid

    def details(self) -> dict[str, float]:
        """Figures for a summary to show."""
        return {}

    def spare_clusters(self, rank: int) -> int | None:
        """How many more clusters there are than terms, which sequential tests allow for."""
        return None

    def unmeasured_terms(self, basis: Doubled, sigma: float) -> np.ndarray:
        """For each term, whether these errors say nothing of it."""
        return np.zeros(basis.shape[1], bool)

    def why_untestable(self, contrasts: Doubled, basis: Doubled, sigma: float) -> str | None:
        """The reason that these errors cannot test some contrasts jointly, or None if they can."""
        return None

    def why_unmeasured(self, what: str) -> str:
        return f"{self.name} errors cannot be estimated for {what}"


class Withheld(Covariance):
    """No errors: a penalty biases the coefficients, so any error would mislead."""

    name = None

    def root(self, basis: Doubled, sigma: float) -> Doubled:
        return undefined_root(basis)


class Classical(Covariance):
    """The meat is sigma^2 times the identity."""

    name = "classical"

    def root(self, basis: Doubled, sigma: float) -> Doubled:
        return basis * sigma


class UnderDecay(Covariance):
    """The meat is sigma^2 times the basis's sums of products under squared decay factors."""

    name = "classical, under decay"

    def __init__(self, products: np.ndarray) -> None:
        self._products = products

    def root(self, basis: Doubled, sigma: float) -> Doubled:
        return (Doubled.of(matrix_root(self._products)) @ basis) * sigma
