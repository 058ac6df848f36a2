"""How nearly the terms of a fit depend on one another."""

import math

import numpy as np

from streamols.estimators.estimate import Estimate
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.one_solve import Factor


def inflation_factors(estimate: Estimate) -> np.ndarray:
    """1 / (1 - R^2) of each of `design.names` on the others; NaN for one that has no slope."""
    basis = estimate.regression.basis()
    squares = estimate.regression.factor.row(decomposition.TOTAL)
    if estimate.constant is not None:
        basis = basis @ estimate.constant.slope_contrasts()
        squares = squares - estimate.constant.squares_of_means()
    spread = np.sqrt(np.maximum(squares.rounded()[:-1], 0.0))
    inflation = np.sum((basis.rounded() * spread) ** 2, axis=0)
    is_defined = estimate.factor_of_slopes.kept & (estimate.covariance.name is not None)
    return np.where(is_defined, inflation, np.nan)


def condition_number(factor: Factor) -> float:
    """Of the kept terms, centred if there is an intercept, and scaled to unit length."""
    kept = np.flatnonzero(factor.kept[1:]) + 1
    if not len(kept):
        return 1.0 if factor.kept[0] else math.nan
    lower = factor.lower().rounded()[np.ix_(kept, kept)] + np.eye(len(kept))
    root = lower / np.sqrt(factor.inverse_pivots[kept])
    return float(np.linalg.cond(root / np.linalg.norm(root, axis=1, keepdims=True)))
