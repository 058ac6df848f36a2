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


def inflation_by_term(estimate: Estimate) -> dict[str, float]:
    """For a formula: the generalised factor of Fox and Monette (1992) for each of its terms.

    It does not depend on how a term's columns are coded, and for one column is the usual factor.
    """
    design = estimate.design
    by_column = inflation_factors(estimate)
    kept, root = _scaled_root(estimate.factor_of_slopes)
    inverse = np.linalg.inv(root)
    found = {}
    for term in design.features:
        span = design.span(term)
        own = (span.start <= kept) & (kept < span.stop)
        values = by_column[kept[own]]
        if len(values) > 1 and not np.isnan(values).any():
            found[str(term)] = (_volume(root[own].T) * _volume(inverse[:, own])) ** 2
        else:
            found[str(term)] = float(values[0]) if len(values) else math.nan
    return found


def _volume(columns: np.ndarray) -> float:
    return float(np.prod(np.linalg.svd(columns, compute_uv=False)))


def _scaled_root(factor: Factor) -> tuple[np.ndarray, np.ndarray]:
    """The kept terms but the constant, and a triangular root of their correlation matrix."""
    kept = np.flatnonzero(factor.kept[1:]) + 1
    lower = factor.lower().rounded()[np.ix_(kept, kept)] + np.eye(len(kept))
    root = lower / np.sqrt(factor.inverse_pivots[kept])
    return kept, root / np.linalg.norm(root, axis=1, keepdims=True)


def condition_number(factor: Factor) -> float:
    """Of the kept terms, centred if there is an intercept, and scaled to unit length."""
    kept, root = _scaled_root(factor)
    if not len(kept):
        return 1.0 if factor.kept[0] else math.nan
    return float(np.linalg.cond(root))
