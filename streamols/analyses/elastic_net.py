"""The lasso and the elastic net."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamols.analyses.model_state import state_of
from streamols.data.names import Names
from streamols.data.table import new_frame
from streamols.estimators.design_choice import design_of
from streamols.estimators.net_problem import NetProblem
from streamols.models.single import SingleModel
from streamols.results.fit import Fit


def elastic_net(
    acc: SingleModel,
    alpha: float,
    l1_ratio: float = 0.5,
    *,
    standardize: bool = False,
    features: Names | None = None,
    target: Hashable = None,
) -> Fit:
    """scikit-learn's `ElasticNet`, from the sums; `l1_ratio=1` is the lasso.

    It minimises RSS / 2n + alpha * (l1_ratio * |b|_1 + (1 - l1_ratio) * |b|^2 / 2).

    Args:
        acc: An `Accumulator` or a `Window`.
        alpha: The size of the penalty.
        l1_ratio: The lasso's share of the penalty, from 0 to 1.
        standardize: Penalise the slopes of features scaled to unit variance. The coefficients are
            still in the features' own units.
        features, target: As for `Accumulator.solve`.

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
        terms = list(self.terms) * len(self)
        alphas = np.repeat(self.alphas, len(self.terms))
        return new_frame({"alpha": alphas, "term": terms, "coef": self.beta.ravel()}, library)


def elastic_net_path(
    acc: SingleModel,
    l1_ratio: float = 0.5,
    alphas: Sequence[float] | int = 100,
    *,
    standardize: bool = False,
    features: Names | None = None,
    target: Hashable = None,
) -> PenaltyPath:
    """`elastic_net` at many penalties.

    Args:
        alphas: The penalties, or a count of them. Given a count, they fall a thousandfold from the
            smallest at which every slope is 0.
        acc, l1_ratio, standardize, features, target: As for `elastic_net`.

    >>> import streamols as so
    >>> acc = so.Accumulator()
    >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> so.elastic_net_path(acc, 1.0, [2.0, 0.2]).beta[:, 1].round(12)
    array([0. , 0.5])
    """
    state = state_of(acc)
    design = design_of(state, features, target, penalised=True)
    problem = NetProblem(state, design, l1_ratio, standardize)
    if isinstance(alphas, int | np.integer):
        if not l1_ratio:
            raise ValueError("with l1_ratio=0 no penalty makes a slope 0, so list the alphas")
        alphas = (problem.largest_alpha() * np.geomspace(1, 1e-3, alphas)).tolist()
    if not np.ndim(alphas) or not len(alphas):
        raise ValueError("alphas must be a count, or a list of penalties")
    fits = [Fit(estimate) for estimate in problem.estimates(alphas)]
    return PenaltyPath(np.array(alphas, np.float64), fits)
