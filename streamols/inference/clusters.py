"""Clustered errors, from each cluster's own sums."""

import numpy as np

from streamols.estimators.estimate import Estimate, products, residual_combination
from streamols.inference import figures
from streamols.inference.degeneracy import FULL_LEVERAGE, fully_leveraged, quiet_directions
from streamols.kernels.gram.tally import COUNT
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.group_scores import scores
from streamols.state.sums import Sums


def make_clustered(estimate: Estimate, sums: Sums, count: int) -> None:
    """Give an estimate errors that are clustered by the slots of `sums`, `count` of them used."""
    rows = estimate.tally[COUNT]
    by_cluster = _cross_sums(sums, estimate.design.order, residual_combination(estimate.slopes))
    whitened = (by_cluster[:, :-1] @ estimate.basis().T).rounded()
    correction = figures.ratio(count, count - 1) * figures.ratio(rows - 1, rows - estimate.rank)
    meat = whitened.T @ whitened * correction * (estimate.rss > 0)
    if estimate.effects is not None and count:
        # Each group's residuals add up to 0, so they say nothing of the noise in the mean effect.
        meat[0, 0] = figures.ratio(estimate.rss, rows - estimate.rank - estimate.absorbed)
    estimate.meat = meat
    estimate.blind = _blind_directions(estimate, sums, quiet_directions(meat, estimate, rows))
    estimate.cov_type = "clustered"
    estimate.clusters = estimate.details["clusters"] = count
    estimate.df_inference = max(count - 1, 0)


def _cross_sums(sums: Sums, columns: np.ndarray, combination: Doubled) -> Doubled:
    """For each cluster, the sum of each of `columns` times one combination of them."""
    found = np.zeros((2, len(sums), len(columns)))
    scores(found.ravel(), sums.gram, sums.shape.columns, columns, combination.parts.flatten())
    return Doubled(found)


def _blind_directions(estimate: Estimate, sums: Sums, quiet: np.ndarray) -> np.ndarray | None:
    """The directions, among the quiet ones, that are nonzero in a single cluster."""
    if not len(quiet):
        return None
    columns = estimate.design.order[:-1]
    combinations = Doubled.of(quiet) @ estimate.basis()
    found = [quiet[:0]]
    for slot in _suspects(sums, columns, combinations):
        cluster = sums.take([slot])
        used = (cluster.diagonal[0, columns] != 0) | (cluster.origin[0, columns] != 0)
        leverages = products(
            combinations[:, used], cluster.first[0], sums.shape.columns, columns[used]
        )
        found.append(fully_leveraged(leverages.rounded(), quiet))
    blind = np.concatenate(found)
    return blind if len(blind) else None


def _suspects(sums: Sums, columns: np.ndarray, combinations: Doubled) -> np.ndarray:
    """The clusters that may have a direction to themselves. Among many, very few can."""
    if len(sums) <= 2 * len(columns):
        return np.flatnonzero(sums.tally[:, COUNT])
    leverage = np.zeros(len(sums))
    for at in range(combinations.shape[0]):
        combination = combinations[at, None]
        leverage += (_cross_sums(sums, columns, combination) @ combination.T).rounded()[:, 0]
    return np.flatnonzero(leverage > FULL_LEVERAGE)
