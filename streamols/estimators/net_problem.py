"""The lasso and the elastic net, by coordinate descent on a Gram matrix."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamols.estimators.design import Design
from streamols.estimators.estimate import Estimate, Estimator
from streamols.estimators.least_squares import least_squares, total_squares
from streamols.inference.compatibility import check_penalty
from streamols.inference.covariance import Withheld
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.coordinate_descent import minimise
from streamols.kernels.ldl.doubled import Doubled
from streamols.state.state import State


class NetProblem:
    """One design's Gram matrix, centred and scaled, for any number of penalties."""

    def __init__(self, state: State, design: Design, l1_ratio: float, standardize: bool) -> None:
        if not 0 <= l1_ratio <= 1:
            raise ValueError(f"l1_ratio must be from 0 to 1, not {l1_ratio!r}")
        self._l1_ratio = l1_ratio
        self._gram = state.sums.slot_gram()
        self._plain = least_squares(design, state)
        self._means = self._gram.means(design.order) * float(design.intercept)

        weight = self._gram.weight or 1.0
        centred = Doubled.of(np.eye(len(design.order)))
        centred[:, 0] = -self._means
        moments = self._gram.products(centred[1:], design.order).rounded() / weight
        factor = self._plain.regression.factor
        spread = np.sqrt(factor.row(decomposition.TOTAL).rounded()[1:-1])
        self._varies = spread > 2 * factor.row(decomposition.TOLERANCE).rounded()[1:-1]
        self._scales = spread[self._varies] / np.sqrt(weight)
        among_terms = moments[:-1, :-1][np.ix_(self._varies, self._varies)]
        self._correlations = among_terms / self._scales / self._scales[:, None]
        self._with_target = moments[-1, :-1][self._varies] / self._scales
        # What the penalty multiplies each scaled slope by.
        self._units = np.ones(len(self._scales)) if standardize else 1 / self._scales

    def largest_alpha(self) -> float:
        """The smallest penalty at which every slope is 0."""
        return float(np.max(np.abs(self._with_target) / self._units, initial=0.0)) / self._l1_ratio

    def estimates(self, alphas: Iterable[float]) -> Iterator[Estimate]:
        """Each search starts from the last one's answer, so falling penalties are the quickest."""
        scaled = np.zeros(len(self._scales))
        for given in alphas:
            alpha = check_penalty(given, "alpha")
            l1 = alpha * self._l1_ratio
            l2 = alpha * (1 - self._l1_ratio)
            matrix = np.ascontiguousarray(self._correlations + np.diag(l2 * self._units**2))
            scaled = minimise(matrix, self._with_target, l1 * self._units, scaled)
            yield self._estimate(alpha, scaled)

    def _estimate(self, alpha: float, scaled: np.ndarray) -> Estimate:
        plain = self._plain.regression
        slopes = Doubled.of(np.zeros(len(plain.kept)))
        slopes.parts[0, 1:][self._varies] = scaled / self._scales
        slopes[:1] = self._means[-1:] - (slopes[None] @ self._means[:-1, None])[0]
        has_rows = plain.factor.row(decomposition.NORM).parts[0, 0] > 0
        kept = np.full(len(plain.kept), has_rows)
        kept[0] = plain.kept[0]
        used = int(np.count_nonzero(scaled) + kept[0])
        regression = replace(plain, slopes=slopes, kept=kept, rank=used, trace=used)
        total = total_squares(plain.factor, self._plain.constant)
        name = "Lasso" if self._l1_ratio == 1 else "Elastic net"
        return replace(
            self._plain,
            regression=regression.rescored(self._gram, total),
            covariance=Withheld(),
            estimator=Estimator(name, {"alpha": alpha, "l1_ratio": self._l1_ratio}),
            rows_factor=None,
        )
