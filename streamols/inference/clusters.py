"""Clustered errors, from each cluster's own sums."""

from collections.abc import Hashable

import numpy as np

from streamols.inference import figures
from streamols.inference.regression import Regression
from streamols.inference.sandwich import FULL_LEVERAGE, Sandwich, fully_leveraged, quiet_directions
from streamols.kernels.ldl.doubled import Doubled
from streamols.state.sums import Sums


class Clustered(Sandwich):
    """Errors that allow any correlation among the rows of each slot of `clusters`."""

    name = "clustered"
    blind_cause = "a single cluster, or on too few clusters"

    def __init__(
        self,
        regression: Regression,
        clusters: Sums,
        keys: tuple[Hashable, ...],
        *,
        has_fixed_effects: bool,
    ) -> None:
        self.keys = keys
        self._count = count = int(np.count_nonzero(clusters.counts.rows))
        rows = float(clusters.counts.rows.sum())
        rank = regression.rank
        scores = clusters.totals_times(regression.order, regression.residual())
        whitened = (scores[:, :-1] @ regression.basis().T).rounded()
        correction = figures.ratio(count, count - 1) * figures.ratio(rows - 1, rows - rank)
        meat = whitened.T @ whitened * correction
        if not regression.rss > 0:  # an exact fit's residuals are nothing but rounding
            meat *= 0.0
        if has_fixed_effects and count:
            # Each group's residuals add up to 0, so they say nothing of the mean effect's noise.
            meat[0, 0] = figures.ratio(regression.rss, rows - rank - regression.absorbed)
        quiet = quiet_directions(meat, regression.rss, rows)
        super().__init__(meat, _blind_directions(regression, clusters, quiet))

    def freedom(self, df_resid: float) -> float:
        return max(self._count - 1, 0)

    def details(self) -> dict[str, float]:
        return {"clusters": self._count}

    def spare_clusters(self, rank: int) -> int | None:
        return self._count - rank

    def why_untestable(self, contrasts: Doubled, basis: Doubled, sigma: float) -> str | None:
        reason = super().why_untestable(contrasts, basis, sigma)
        hypotheses = contrasts.shape[0]
        if reason and hypotheses >= self._count:
            return f"too few clusters: {self._count} to test {hypotheses} at once"
        return reason


def _blind_directions(regression: Regression, clusters: Sums, quiet: np.ndarray) -> np.ndarray:
    """The directions, among the quiet ones, that are nonzero in a single cluster."""
    if not len(quiet):
        return quiet
    columns = regression.order[:-1]
    combinations = Doubled.of(quiet) @ regression.basis()
    found = [quiet[:0]]
    for slot in _suspects(clusters, columns, combinations):
        gram = clusters.slot_gram(slot)
        used = (gram.diagonal[columns] != 0) | (gram.origin[columns] != 0)
        leverages = gram.products(combinations[:, used], columns[used])
        found.append(fully_leveraged(leverages.rounded(), quiet))
    return np.concatenate(found)


def _suspects(clusters: Sums, columns: np.ndarray, combinations: Doubled) -> np.ndarray:
    """The clusters that may have a direction to themselves. Among many, very few can."""
    if len(clusters) <= 2 * len(columns):
        return np.flatnonzero(clusters.counts.rows)
    leverage = np.zeros(len(clusters))
    for at in range(combinations.shape[0]):
        combination = combinations[at, None]
        leverage += (clusters.totals_times(columns, combination) @ combination.T).rounded()[:, 0]
    return np.flatnonzero(leverage > FULL_LEVERAGE)
