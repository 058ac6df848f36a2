"""Heteroskedasticity-robust errors, from the fourth moments."""

import numpy as np

from ..kernels.doubled import Doubled
from ..kernels.fourth_moments import pair_count
from ..kernels.sums import Sums
from ..kernels.tally import COUNT
from ..kernels.triangles import diagonal, triangle_places
from . import figures
from .estimate import Estimate, about_origin, products, residual_combination


def over_all_columns(combinations: Doubled, columns: np.ndarray, k: int) -> Doubled:
    """Combinations of some of the sums' columns, as combinations of all k."""
    wide = Doubled.of(np.zeros((combinations.shape[0], k)))
    wide[:, columns] = combinations
    return wide


def make_robust(
    estimate: Estimate, sums: Sums, kind: str, regressors: Doubled | None = None
) -> None:
    """Give an estimate HC0 or HC1 errors.

    `regressors` are the orthonormal columns that the residuals were made orthogonal to, as
    combinations of all the columns. They are the estimate's basis unless there are instruments.
    """
    k, order, origin = sums.shape.columns, estimate.design.order, sums.origin[0]
    if regressors is None:
        regressors = over_all_columns(estimate.basis(), order[:-1], k)
    residual = about_origin(
        over_all_columns(residual_combination(estimate.slopes), order, k), origin
    )
    times_residual = Doubled.of(np.zeros((k, pair_count(k))))
    times_residual[np.arange(k)[:, None], triangle_places(np.arange(k))] = residual
    scores = about_origin(regressors, origin) @ times_residual
    moments, pairs = sums.second[0], pair_count(k)
    meat = products(scores, moments, pairs, np.arange(pairs)).rounded()
    # The sums' rounding is felt to the fourth power of the condition number.
    sizes = np.sqrt(np.abs(diagonal(moments, pairs)))
    moved = about_origin(scores, moments[:pairs]).rounded()
    if (
        estimate.rss
        and (2.0**-52 * (np.abs(moved) @ sizes) > 0.01 * np.sqrt(np.abs(meat).max())).any()
    ):
        meat *= np.nan
        estimate.fault = "the fit is too ill-conditioned, or too exact, for robust errors"
    count = sums.tally[0, COUNT]
    correction = figures.ratio(count, count - estimate.rank) if kind == "HC1" else 1.0
    # An exact fit's residuals would be nothing but the rounding of the products.
    estimate.meat, estimate.cov_type = meat * correction * (estimate.rss > 0), kind
