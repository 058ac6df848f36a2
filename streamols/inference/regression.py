"""The two values that inference starts from: the rows behind a fit, and its coefficients."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.one_solve import Factor
from streamols.state.counts import Counts
from streamols.state.gram import Gram


class Sample(NamedTuple):
    """The rows behind a fit. `fault` says why they cannot be used, if the counts do not show it."""

    counts: Counts
    decays: bool = False
    is_window: bool = False
    fault: str | None = None


@dataclass(frozen=True)
class Regression:
    """Coefficients on some columns of the sums, and how much of the target they explain.

    Attributes:
        order: The columns: the constant, the terms, and the target.
        kept, slopes: For the constant and each term. A term that is not kept has a slope of 0.
        rank: The degrees of freedom that the terms use, which a penalty lowers.
        trace: That of the hat matrix. It differs from the rank only under decay.
        absorbed: The fixed effects, which use degrees of freedom but are not terms.
    """

    order: np.ndarray
    factor: Factor
    kept: np.ndarray
    slopes: Doubled
    rss: float
    explained: float
    rank: float
    trace: float
    absorbed: int = 0

    @classmethod
    def of(cls, order: np.ndarray, factor: Factor) -> Regression:
        """The factor's own regression."""
        rank = int(np.count_nonzero(factor.kept))
        rss, explained = factor.squares()
        return cls(order, factor, factor.kept, factor.slopes, rss, explained, rank, rank)

    def basis(self) -> Doubled:
        """A row for each kept term. The rows combine the terms into orthonormal columns."""
        return self.factor.basis()

    def residual(self) -> Doubled:
        """The residual, as one combination of the terms and the target."""
        combination = Doubled.of(np.ones((1, len(self.order))))
        combination[0, :-1] = -self.slopes
        return combination

    def residual_squares(self, gram: Gram) -> Doubled:
        """The sum of the squared residuals of any rows that have the same columns."""
        return gram.products(self.residual(), self.order)[0, 0]

    def rescored(self, gram: Gram, total: Doubled) -> Regression:
        """With the true sums of squares of slopes that are not the least-squares ones."""
        squares = self.residual_squares(gram)
        rss = max(float(squares.rounded()), 0.0)
        if not total.rounded():  # the target is constant, so R² must come out as NaN
            return replace(self, rss=rss, explained=-rss)
        return replace(self, rss=rss, explained=float((total - squares).rounded()))
