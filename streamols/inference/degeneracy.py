"""What robust and clustered errors cannot measure.

They judge the noise by the residuals. Where a combination of the terms is nonzero in one row or
one cluster only, the fit makes its residual 0 whatever the noise was. That direction is *blind*:
an estimate that leans on it gets an error that is far too small, or is nothing but rounding.

Directions are in the coordinates of the estimate's orthonormal basis, where the classical
covariance is sigma^2 times the identity and the robust one is the meat.
"""

from __future__ import annotations

import numpy as np

from streamols.estimators.estimate import Estimate, matrix_root

FULL_LEVERAGE = 1 - 1e-9

_BLIND_SHARE = 0.01  # of an estimate's classical variance, past which its error is withheld
_CANCELLED = 1e-7  # the meat is in float64, so an error keeps half of its digits
_VANISHED = 1e-10  # of the classical error


def quiet_directions(meat: np.ndarray, estimate: Estimate, count: float) -> np.ndarray:
    """Rows that span the directions with next to no variance. Every blind one is among them."""
    if not (meat.size and estimate.rss > 0 and np.isfinite(meat).all()):
        return np.empty((0, len(meat)))
    sizes, directions = np.linalg.eigh(meat)
    return directions.T[sizes < 1e-8 * max(sizes[-1], estimate.rss / count)]


def fully_leveraged(leverages: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The combinations of `directions` in which their matrix of `leverages` reaches 1."""
    sizes, combinations = np.linalg.eigh(leverages)
    return combinations.T[sizes > FULL_LEVERAGE] @ directions


def leans_on_blind(blind_variance: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Whether too much of a classical variance comes from blind directions."""
    return blind_variance > _BLIND_SHARE * variance


def explanation(estimate: Estimate, what: str) -> str:
    """The reason that `what` has no error."""
    if estimate.clusters:
        cause = "a single cluster, or on too few clusters"
    else:
        cause = "a single row, or on rows that are fitted exactly"
    return f"{estimate.cov_type} errors cannot be estimated for {what}, which rests on {cause}"


def each_unmeasured(estimate: Estimate, sigma: float, directions: np.ndarray) -> np.ndarray:
    """For each column of `directions`, whether a sandwich estimate's error says nothing of it."""
    meat = estimate.meat
    assert meat is not None
    lengths = np.hypot.reduce(directions, axis=0, initial=0.0)
    units = directions / np.where(lengths > 0, lengths, 1.0)
    errors = np.hypot.reduce(matrix_root(meat) @ units, axis=0, initial=0.0)
    uncancelled = np.sqrt(np.abs(meat.diagonal())) @ np.abs(units)
    found = errors < np.maximum(_CANCELLED * uncancelled, _VANISHED * sigma)
    if estimate.blind is not None:
        found |= leans_on_blind(np.sum((estimate.blind @ units) ** 2, axis=0), np.ones(1))
    return found & (lengths > 0)


def any_unmeasured(estimate: Estimate, sigma: float, directions: np.ndarray) -> bool:
    """Whether that is so of any combination of the columns, which rules out their joint test."""
    meat = estimate.meat
    assert meat is not None
    if not np.isfinite(meat).all():
        return False
    frame = np.linalg.qr(directions).Q
    suspects = [np.linalg.svd(matrix_root(meat) @ frame).Vh[-1]]
    if estimate.blind is not None:
        suspects.append(np.linalg.svd(estimate.blind @ frame).Vh[0])
    return bool(each_unmeasured(estimate, sigma, frame @ np.transpose(suspects)).any())
