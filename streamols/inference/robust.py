"""Heteroskedasticity-robust errors, from the fourth moments."""

import numpy as np

from streamols.estimators.estimate import Estimate, about_origin, products, residual_combination
from streamols.inference import figures
from streamols.inference.degeneracy import fully_leveraged, quiet_directions
from streamols.kernels.gram.fourth_moments import pair_count
from streamols.kernels.gram.tally import COUNT
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.triangles import diagonal, triangle_places
from streamols.state.sums import Sums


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
    k = sums.shape.columns
    order = estimate.design.order
    count = sums.tally[0, COUNT]
    if regressors is None:
        regressors = over_all_columns(estimate.basis(), order[:-1], k)
    residual = over_all_columns(residual_combination(estimate.slopes), order, k)
    meat, is_accurate = robust_meat(sums, regressors, residual)
    if estimate.rss and not is_accurate:
        meat *= np.nan
        estimate.fault = "the fit is too ill-conditioned, or too exact, for robust errors"
    estimate.blind = _blind_directions(sums, regressors, quiet_directions(meat, estimate, count))
    # An exact fit's residuals would be nothing but the rounding of the products.
    estimate.meat = meat * small_sample_factor(kind, count, estimate.rank) * (estimate.rss > 0)
    estimate.cov_type = kind


def small_sample_factor(kind: str, count: float, rank: float) -> float:
    """What HC1 multiplies HC0's covariance by."""
    return float(figures.ratio(count, count - rank)) if kind == "HC1" else 1.0


def robust_meat(sums: Sums, regressors: Doubled, residual: Doubled) -> tuple[np.ndarray, bool]:
    """HC0's meat for combinations of all the columns, and whether rounding has spared it."""
    scores = _times(sums, regressors, residual)
    moments, pairs = sums.fourth_moments[0], pair_count(sums.shape.columns)
    meat = products(scores, moments, pairs, np.arange(pairs)).rounded()
    # The sums' rounding is felt to the fourth power of the condition number.
    sizes = np.sqrt(np.abs(diagonal(moments, pairs)))
    moved = about_origin(scores, moments[:pairs]).rounded()
    rounding = 2.0**-52 * (np.abs(moved) @ sizes)
    return meat, not (rounding > 0.01 * np.sqrt(np.abs(meat).max(initial=0.0))).any()


def _times(sums: Sums, combinations: Doubled, other: Doubled) -> Doubled:
    """Each combination times one `other`, as a combination of the columns' pairwise products."""
    k, origin = sums.shape.columns, sums.origin[0]
    times_other = Doubled.of(np.zeros((k, pair_count(k))))
    times_other[np.arange(k)[:, None], triangle_places(np.arange(k))] = about_origin(other, origin)
    return about_origin(combinations, origin) @ times_other


def _blind_directions(sums: Sums, regressors: Doubled, quiet: np.ndarray) -> np.ndarray | None:
    """The directions, among the quiet ones, that are nonzero in a single row.

    With q a row's values in the quiet directions, the sum of |q|^2 q q' reaches 1 only in those.
    """
    if not len(quiet):
        return None
    combinations = Doubled.of(quiet) @ regressors
    leverages = sum(
        robust_meat(sums, combinations, combinations[at, None])[0] for at in range(len(quiet))
    )
    blind = fully_leveraged(np.asarray(leverages), quiet)
    return blind if len(blind) else None
