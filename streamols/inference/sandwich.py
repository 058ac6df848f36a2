"""What robust and clustered errors share, and what they cannot measure.

They judge the noise by the residuals. Where a combination of the terms is nonzero in one row or
one cluster only, the fit makes its residual 0 whatever the noise was. That direction is *blind*:
an estimate that leans on it gets an error that is far too small, or is nothing but rounding.

Directions are in the coordinates of the regression's orthonormal basis, where the classical
covariance is sigma^2 times the identity and the robust one is the meat.
"""

from __future__ import annotations

import numpy as np

from streamols.inference.covariance import Covariance, matrix_root
from streamols.kernels.ldl.doubled import Doubled

FULL_LEVERAGE = 1 - 1e-9

_BLIND_SHARE = 0.01  # of an estimate's classical variance, past which its error is withheld
_CANCELLED = 1e-7  # the meat is in float64, so an error keeps half of its digits
_VANISHED = 1e-10  # of the classical error


def quiet_directions(meat: np.ndarray, rss: float, rows: float) -> np.ndarray:
    """Rows that span the directions with next to no variance. Every blind one is among them."""
    if not (meat.size and rss > 0 and np.isfinite(meat).all()):
        return np.empty((0, len(meat)))
    sizes, directions = np.linalg.eigh(meat)
    return directions.T[sizes < 1e-8 * max(sizes[-1], rss / rows)]


def fully_leveraged(leverages: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The combinations of `directions` in which their matrix of `leverages` reaches 1."""
    sizes, combinations = np.linalg.eigh(leverages)
    return combinations.T[sizes > FULL_LEVERAGE] @ directions


def leans_on_blind(blind_variance: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    """Whether too much of a classical variance comes from blind directions."""
    return blind_variance > _BLIND_SHARE * variance


class Sandwich(Covariance):
    """A covariance whose meat is estimated from the residuals.

    A new kind works out its meat and its blind directions, and says what those rest on.
    """

    blind_cause: str

    def __init__(self, meat: np.ndarray, blind: np.ndarray) -> None:
        self._meat = meat
        self.blind = blind if len(blind) else None

    def root(self, basis: Doubled, sigma: float) -> Doubled:
        return Doubled.of(matrix_root(self._meat)) @ basis

    def unmeasured_terms(self, basis: Doubled, sigma: float) -> np.ndarray:
        return self._are_unmeasured(basis.rounded(), sigma)

    def why_untestable(self, contrasts: Doubled, basis: Doubled, sigma: float) -> str | None:
        if not np.isfinite(self._meat).all():
            return None
        # A joint test fails if any combination of its contrasts does, so try the worst ones.
        frame = np.linalg.qr((contrasts @ basis.T).T.rounded()).Q
        worst = [np.linalg.svd(matrix_root(self._meat) @ frame).Vh[-1]]
        if self.blind is not None:
            worst.append(np.linalg.svd(self.blind @ frame).Vh[0])
        if self._are_unmeasured(frame @ np.transpose(worst), sigma).any():
            return self.why_unmeasured("the hypothesis")
        return None

    def why_unmeasured(self, what: str) -> str:
        return f"{super().why_unmeasured(what)}, which rests on {self.blind_cause}"

    def _are_unmeasured(self, directions: np.ndarray, sigma: float) -> np.ndarray:
        """For each column of `directions`, whether its error is blind or is only rounding."""
        lengths = np.hypot.reduce(directions, axis=0, initial=0.0)
        units = directions / np.where(lengths > 0, lengths, 1.0)
        errors = np.hypot.reduce(matrix_root(self._meat) @ units, axis=0, initial=0.0)
        uncancelled = np.sqrt(np.abs(self._meat.diagonal())) @ np.abs(units)
        found = errors < np.maximum(_CANCELLED * uncancelled, _VANISHED * sigma)
        if self.blind is not None:
            found |= leans_on_blind(np.sum((self.blind @ units) ** 2, axis=0), 1.0)
        return found & (lengths > 0)
