"""The lasso and the elastic net."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamols.data.table import new_frame
from streamols.estimators.design import Design
from streamols.estimators.estimate import (
    Estimate,
    check_penalty,
    least_squares,
    mark_penalised,
    products,
)
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.coordinate_descent import minimise
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.triangles import square
from streamols.results.fit import Fit
from streamols.state.state import State, state_of


class NetProblem:
    """One design's Gram matrix, centred and scaled, for any number of penalties."""

    def __init__(self, state: State, design: Design, l1_ratio: float, standardize: bool) -> None:
        if not 0 <= l1_ratio <= 1:
            raise ValueError(f"l1_ratio must be from 0 to 1, not {l1_ratio!r}")
        self._sums, self._l1_ratio = state.sums, l1_ratio
        self._plain = least_squares(design, state.sums)
        record, k, order = state.sums.gram[0], state.sums.shape.columns, design.order
        weight = record[k] or 1.0
        first = square(record, k, order)[0]
        self._means = (first / first[:1] + record[order] if record[k] else first) * float(
            design.intercept
        )
        centred = Doubled.of(np.eye(len(order)))
        centred[:, 0] = -self._means
        gram = products(centred[1:], record, k, order).rounded() / weight
        factor = self._plain.factor
        spread = np.sqrt(factor.row(decomposition.TOTAL).rounded()[1:-1])
        self._varies = spread > 2 * factor.row(decomposition.TOLERANCE).rounded()[1:-1]
        self._scales = spread[self._varies] / np.sqrt(weight)
        self._gram = (
            gram[:-1, :-1][np.ix_(self._varies, self._varies)]
            / self._scales
            / self._scales[:, None]
        )
        self._correlations = gram[-1, :-1][self._varies] / self._scales
        self._units = np.ones(len(self._scales)) if standardize else 1 / self._scales

    def largest_alpha(self) -> float:
        """The smallest penalty at which every slope is 0."""
        return float(np.max(np.abs(self._correlations) / self._units, initial=0.0)) / self._l1_ratio

    def estimates(self, alphas: Iterable[float]) -> Iterator[Estimate]:
        """Each starts from the last, so falling penalties are the quickest."""
        scaled, plain = np.zeros(len(self._scales)), self._plain
        for alpha in alphas:
            l1, l2 = check_penalty(alpha, "alpha") * self._l1_ratio, alpha * (1 - self._l1_ratio)
            gram = np.ascontiguousarray(self._gram + np.diag(l2 * self._units**2))
            scaled = minimise(gram, self._correlations, l1 * self._units, scaled)
            slopes = Doubled.of(np.zeros(len(plain.kept)))
            slopes.parts[0, 1:][self._varies] = scaled / self._scales
            slopes[:1] = self._means[-1:] - (slopes[None] @ self._means[:-1, None])[0]
            kept = np.full(len(plain.kept), plain.factor.row(decomposition.NORM).parts[0, 0] > 0)
            kept[0] = plain.kept[0]
            used = int(np.count_nonzero(scaled) + kept[0])
            estimate = replace(plain, slopes=slopes, kept=kept, rank=used, trace=used, meat=None)
            estimate.method = "Lasso" if self._l1_ratio == 1 else "Elastic net"
            estimate.details = {"alpha": float(alpha), "l1_ratio": self._l1_ratio}
            mark_penalised(estimate, self._sums)
            yield estimate


def elastic_net(
    acc: Any,
    alpha: float,
    l1_ratio: float = 0.5,
    *,
    standardize: bool = False,
    features: Iterable[Hashable] | None = None,
    target: Hashable = None,
) -> Fit:
    """scikit-learn's `ElasticNet`, from the sums; `l1_ratio=1` is the lasso.

    It minimises RSS / 2n + alpha * (l1_ratio * |b|_1 + (1 - l1_ratio) * |b|^2 / 2). With
    `standardize`, the penalty is on the slopes of features scaled to unit variance; the
    coefficients are still in the features' own units.

    >>> import streamols as so
    >>> acc = so.Accumulator()
    >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> round(so.elastic_net(acc, 0.2, 1.0).coef["x0"], 12)
    0.5
    """
    return elastic_net_path(
        acc, l1_ratio, [alpha], standardize=standardize, features=features, target=target
    )[0]


@dataclass(frozen=True)
class PenaltyPath:
    """The fit at each of `alphas`. `beta` has a row for each, in the order of `terms`."""

    alphas: np.ndarray
    fits: list[Fit]

    @property
    def terms(self) -> tuple[str, ...]:
        return self.fits[0].terms

    @property
    def beta(self) -> np.ndarray:
        return np.array([fit.beta for fit in self.fits])

    def __len__(self) -> int:
        return len(self.fits)

    def __getitem__(self, at: int) -> Fit:
        return self.fits[at]

    def to_frame(self, library: str = "polars") -> Any:
        """A row for each term at each penalty."""
        terms, alphas = list(self.terms) * len(self), np.repeat(self.alphas, len(self.terms))
        return new_frame({"alpha": alphas, "term": terms, "coef": self.beta.ravel()}, library)


def elastic_net_path(
    acc: Any,
    l1_ratio: float = 0.5,
    alphas: Sequence[float] | int = 100,
    *,
    standardize: bool = False,
    features: Iterable[Hashable] | None = None,
    target: Hashable = None,
) -> PenaltyPath:
    """`elastic_net` at many penalties.

    Given a count, they fall a thousandfold from the smallest at which every slope is 0.
    """
    state = state_of(acc)
    problem = NetProblem(
        state, state.design(features, target, penalised=True), l1_ratio, standardize
    )
    if isinstance(alphas, int | np.integer):
        if not l1_ratio:
            raise ValueError("with l1_ratio=0 no penalty makes a slope 0, so list the alphas")
        alphas = (problem.largest_alpha() * np.geomspace(1, 1e-3, alphas)).tolist()
    if not np.ndim(alphas) or not len(alphas):
        raise ValueError("alphas must be a count, or a list of penalties")
    fits = [Fit(estimate) for estimate in problem.estimates(alphas)]
    return PenaltyPath(np.array(alphas, np.float64), fits)
