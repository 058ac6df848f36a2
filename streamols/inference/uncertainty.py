"""The errors and tests of one regression, under one kind of covariance."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from streamols.inference import figures
from streamols.inference.covariance import Covariance, undefined_root
from streamols.inference.hypotheses import SINGULAR, NullDistribution, Test, wald_statistic
from streamols.inference.regression import Regression, Sample
from streamols.inference.sequential import Sequential
from streamols.kernels.ldl.doubled import Doubled
from streamols.state.counts import whole

_TOO_FEW = "there are too few rows or clusters to estimate the errors"


class Uncertainty:
    """Its arrays have a place for the constant and then for each term.

    Attributes:
        freedom: The degrees of freedom of tests and intervals.
        fault: Why there are no errors, where the counts do not show it.
    """

    def __init__(self, sample: Sample, regression: Regression, covariance: Covariance) -> None:
        self._sample = sample
        self._regression = regression
        self._covariance = covariance
        rank = regression.rank + regression.absorbed
        trace = regression.trace + regression.absorbed
        noise = figures.noise(sample.counts, sample.decays, regression.rss, rank, trace)
        self.df_resid = whole(max(float(noise.freedom), 0.0))
        self.sigma = float(noise.sigma)
        self.freedom = covariance.freedom(self.df_resid)
        self.fault = sample.fault or covariance.fault

    @cached_property
    def root(self) -> Doubled:
        """R such that the covariance is R'R."""
        basis = self._regression.basis()
        if self.df_resid > 0 and self.freedom > 0:
            return self._covariance.root(basis, self.sigma)
        return undefined_root(basis)

    @cached_property
    def unmeasured(self) -> np.ndarray:
        """Which terms the errors say nothing of."""
        return self._covariance.unmeasured_terms(self._regression.basis(), self.sigma)

    @property
    def null(self) -> NullDistribution:
        sample = self._sample
        if sample.decays or sample.is_window:
            return NullDistribution(self.freedom, None)
        spare = self._covariance.spare_clusters(int(np.count_nonzero(self._regression.kept)))
        looks = Sequential(whole(sample.counts.rows), self.freedom, spare)
        return NullDistribution(self.freedom, looks)

    def test(self, contrasts: Doubled, values: np.ndarray | None = None) -> Test:
        """Test that the rows of `contrasts`, times the coefficients, are `values`, or else 0."""
        count = contrasts.shape[0]
        estimates = (contrasts @ self._regression.slopes[:, None])[:, 0]
        gaps = estimates if values is None else estimates - values
        root = (contrasts @ self.root.T).T
        if np.isnan(self.root.parts).any():
            reason = self.fault or _TOO_FEW
        elif why := self._covariance.why_untestable(
            contrasts, self._regression.basis(), self.sigma
        ):
            root = root * math.nan
            reason = why
        else:
            reason = SINGULAR
        if count > 1:
            test = Test(wald_statistic(root, gaps), count, self.freedom, null=self.null)
        else:
            error = float(np.hypot.reduce(root.rounded()[:, 0], initial=0.0))
            t = float(figures.t_values(gaps.rounded()[0], error))
            test = Test(t * t, 1, self.freedom, float(estimates.rounded()[0]), error, t, self.null)
        return test.explained_by(reason)
