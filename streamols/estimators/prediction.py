"""What a fit says of new rows: predictions, residuals, leverages and intervals."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from streamols.estimators.effects import Membership
from streamols.estimators.estimate import Estimate
from streamols.estimators.new_rows import NewRows, RowsLike
from streamols.estimators.span import RowSpan
from streamols.inference import figures
from streamols.inference.sandwich import leans_on_blind
from streamols.inference.uncertainty import Uncertainty
from streamols.kernels.ldl.doubled import Doubled


def predict_anywhere(estimate: Estimate, X: RowsLike) -> np.ndarray:
    """Predictions that take each aliased coefficient as 0, even outside the span of the data."""
    return NewRows(estimate.design, X).combine(estimate.regression.slopes[None])


def fitted_variance(
    estimate: Estimate,
    uncertainty: Uncertainty,
    squares: Callable[[Doubled, float], np.ndarray],
    *,
    mean: bool,
) -> np.ndarray:
    """The variance of each row's prediction, for the interval of its `mean` or of a new outcome.

    `squares(root, noise)` gives those variances for a covariance root' root and a row's noise.
    """
    noise = uncertainty.sigma**2
    variance = squares(uncertainty.root, noise)
    if (blind := estimate.covariance.blind) is not None:
        basis = estimate.regression.basis()
        unseen = squares(Doubled.of(blind) @ basis, 0.0)
        if mean:
            variance[leans_on_blind(unseen, squares(basis, 1.0))] = np.nan
        else:  # this interval already takes the noise to be alike in every row
            variance += noise * unseen
    return variance


class Prediction:
    """A fit applied to the rows of `X`. Each figure is an array with a value for each row."""

    def __init__(
        self, estimate: Estimate, span: RowSpan | None, X: RowsLike, keys: object = None
    ) -> None:
        self._estimate = estimate
        self._regression = estimate.regression
        self.rows = NewRows(estimate.design, X)
        self._groups = self._find_groups(keys)
        self._undefined = self._find_undefined(span)

    def _find_groups(self, given: object) -> Membership | None:
        effects = self._estimate.effects
        if effects is None:
            if given is not None:
                raise ValueError("keys= is for a fit with fixed effects, and this one has none")
            return None
        keys = self.rows.read_keys(effects.key_names, given)
        if keys is None:
            return None
        return effects.membership(keys, self._regression.residual())

    def _find_undefined(self, span: RowSpan | None) -> np.ndarray | bool:
        """Which rows the data say nothing of."""
        if not self._estimate.sample.counts.rows:
            return True
        if span is None:
            return False
        effects = self._estimate.effects
        if effects is None:
            return span.excludes(self.rows)
        outside = effects.pooled_span is not None and effects.pooled_span.excludes(self.rows)
        if self._groups is None:
            return outside
        outside_group = span.excludes_within(self.rows, self._groups.centres, self._groups.weights)
        return np.where(self._groups.is_known, outside_group, outside)

    def _where_defined(self, values: np.ndarray) -> np.ndarray:
        if self._undefined is not False:
            values[self._undefined] = np.nan
        return values

    def _squares(self, root: Doubled, noise: float) -> np.ndarray:
        """The variance of each prediction, for a covariance root' root and a row's `noise`."""
        pooled = self.rows.squares(root)
        if self._groups is None:
            return pooled
        own = self.rows.squares(root, self._groups.centres) + noise / self._groups.weights
        return np.where(self._groups.is_known, own, pooled)

    def values(self) -> np.ndarray:
        values = self.rows.combine(self._regression.slopes[None])
        if self._groups is not None:
            values += self._groups.effects
        return self._where_defined(values)

    def residuals(self, y: object) -> np.ndarray:
        values = self.rows.combine(-self._regression.slopes[None], outcomes=self.rows.outcomes(y))
        if self._groups is not None:
            values -= self._groups.effects
        return self._where_defined(values)

    def leverages(self) -> np.ndarray:
        return self._where_defined(self._squares(self._regression.basis(), 1.0))

    def margins(
        self, uncertainty: Uncertainty, level: float, w: object, *, mean: bool
    ) -> np.ndarray:
        """Half the width of the interval for a new outcome of weight `w`, or for its `mean`."""
        noise = uncertainty.sigma**2
        variance = fitted_variance(self._estimate, uncertainty, self._squares, mean=mean)
        if not mean:
            variance += figures.ratio(noise, self.rows.weights(w))
        margins = figures.t_critical(level, uncertainty.freedom) * np.sqrt(variance)
        if self._estimate.effects is not None:
            unknown = np.ones(len(margins), bool)
            if self._groups is not None:
                unknown = ~self._groups.is_known
            if unknown.any():
                margins[unknown] = self._margins_of_new_groups(
                    uncertainty, variance[unknown], level, mean
                )
        return margins

    def _margins_of_new_groups(
        self, uncertainty: Uncertainty, variance: np.ndarray, level: float, mean: bool
    ) -> np.ndarray:
        """The margins once the spread of the effects is added to each variance."""
        assert self._estimate.effects is not None
        spread = self._estimate.effects.spread(self._regression.residual())
        between = spread.variance
        # For a mean the noise stays in, since what is left without it could be 0 by chance.
        if not mean:
            between = float(np.maximum(between - uncertainty.sigma**2 * spread.noise, 0.0))
        total = variance + between
        # Satterthwaite's degrees of freedom, rounded down so that few quantiles are needed.
        most = max(uncertainty.freedom, spread.freedom)
        share = np.minimum(np.nan_to_num(figures.ratio(spread.variance, total)), 1.0)
        freedom = 1 / (share**2 / spread.freedom + (1 - share) ** 2 / most)
        distinct, which = np.unique(np.floor(np.minimum(freedom, most) + 1e-9), return_inverse=True)
        return figures.t_critical(level, distinct)[which] * np.sqrt(total)
