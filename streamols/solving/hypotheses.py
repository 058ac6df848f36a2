"""Tests of linear hypotheses."""

import math

import numpy as np


def wald_statistic(root: np.ndarray, gaps: np.ndarray) -> float:
    """F for estimates that miss their hypothesis by `gaps`, and whose covariance is root' root.

    It is NaN where that covariance is singular, as it is with fewer clusters than hypotheses.
    """
    scales = np.hypot.reduce(root, axis=0, initial=0.0)
    if len(root) < len(gaps) or not (scales > 0).all():
        return math.nan
    _, sizes, directions = np.linalg.svd(root / scales, full_matrices=False)
    if sizes[-1] <= 1e-14:
        return math.nan
    return float(np.mean((directions @ (gaps / scales) / sizes) ** 2))
