"""The second part of a `Fit`: the figures of the whole model, and why any of them is NaN."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from functools import cached_property

import numpy as np

from streamols.errors import listing
from streamols.estimators.collinearity import condition_number, inflation_by_term, inflation_factors
from streamols.inference import figures
from streamols.inference.hypotheses import Test
from streamols.results.coefficients import PENALISED, Coefficients
from streamols.state.counts import whole


class FitStatistics(Coefficients):
    """Everything that a summary shows."""

    @property
    def method(self) -> str:
        return self.estimate.estimator.name

    @property
    def details(self) -> dict[str, float]:
        """Figures particular to the method, such as its penalty."""
        return {**self.estimate.estimator.details, **self.estimate.covariance.details()}

    @property
    def keys(self) -> tuple[Hashable, ...]:
        """The key columns of the fixed effects, which `predict` reads where a row has them."""
        effects = self.estimate.effects
        return () if effects is None else effects.key_names

    @property
    def first_stage_f(self) -> dict[Hashable, float]:
        """For each endogenous feature of an `iv` fit, the F statistic of its instruments."""
        stage = self.estimate.first_stage
        return {} if stage is None else dict(stage.f)

    @property
    def conditional_f(self) -> dict[Hashable, float]:
        """The same given the other endogenous features: the Sanderson-Windmeijer F statistic."""
        stage = self.estimate.first_stage
        return {} if stage is None else dict(stage.conditional_f)

    @property
    def nobs(self) -> float:
        """Rows used; under frequency weights, the sum of their weights."""
        return whole(self.estimate.sample.counts.rows)

    @property
    def n_missing(self) -> int:
        return int(self.estimate.sample.counts.missing)

    @property
    def n_late(self) -> float:
        return whole(self.estimate.sample.counts.late)

    @property
    def missing(self) -> dict[Hashable, int]:
        """How many skipped rows lacked each column. A row may lack several."""
        return self.estimate.sample.counts.missing_by_column(self._design.schema.missing_labels)

    @property
    def n_effective(self) -> float:
        """The number of equally weighted rows that the decayed ones are worth."""
        sample = self.estimate.sample
        return whole(figures.effective_rows(sample.counts, sample.decays))

    @property
    def rss(self) -> float:
        return self._regression.rss if self.nobs else math.nan

    @property
    def df_resid(self) -> float:
        return self.uncertainty.df_resid

    @property
    def df_model(self) -> int:
        terms = int(np.count_nonzero(self._regression.kept[1:]))
        return terms if self.estimate.constant is None else terms - 1

    @property
    def sigma(self) -> float:
        return self.uncertainty.sigma

    @property
    def r2(self) -> float:
        """About the mean if there is an intercept, or terms that make one up; else uncentred."""
        return float(figures.r_squared(self.rss, self._regression.explained))

    @property
    def adj_r2(self) -> float:
        total = self.n_effective - self.estimate.has_constant - self._regression.absorbed
        return float(1 - (1 - self.r2) * figures.ratio(total, self.df_resid))

    @cached_property
    def fvalue(self) -> float:
        """The test that every slope is 0, under this fit's covariance."""
        if self.cov_type is None or not self.df_model or math.isnan(self.r2 + self.sigma):
            return math.nan
        if self.estimate.is_classical:
            expected = self.df_model * self.sigma**2
            return float(figures.t_values(self._regression.explained, expected))
        return self._test_of_slopes().fvalue

    @property
    def f_pvalue(self) -> float:
        return figures.f_p_value(self.fvalue, self.df_model, self.df_inference)

    @property
    def sequential_f_pvalue(self) -> float:
        """The same, valid however often a growing stream is looked at."""
        return float(self.uncertainty.null.sequential_p(self.fvalue, self.df_model))

    @property
    def aic(self) -> float:
        """As in statsmodels, the variance is not counted as a parameter."""
        return self._information_criterion(2.0)

    @property
    def bic(self) -> float:
        return self._information_criterion(math.log(self.nobs or 1))

    @cached_property
    def condition_number(self) -> float:
        """Of the kept terms, after centring and scaling."""
        return condition_number(self._regression.factor)

    @property
    def vif(self) -> dict[str, float]:
        """Variance inflation factors: 1 / (1 - R^2) of each term on the others.

        A formula's term with several columns has one generalised factor, as in R's `car::vif`.
        """
        if self._design.schema.formula:
            return inflation_by_term(self.estimate)
        inflation = inflation_factors(self.estimate)[1:].tolist()
        return dict(zip(self._design.names[1:], inflation, strict=True))

    @property
    def reason(self) -> str | None:
        """Why some figures are NaN, or None if the fit is whole."""
        return self._cause_for_all() or "; ".join(self._causes_for_parts()) or None

    def _test_of_slopes(self) -> Test:
        slopes = np.flatnonzero(self.estimate.factor_of_slopes.kept[1:]) + 1
        return self.uncertainty.test(self.estimate.slope_contrasts()[slopes])

    def _information_criterion(self, cost_of_parameter: float) -> float:
        if not (self.estimate.estimator.has_likelihood and self.rss > 0):
            return math.nan
        spread = math.log(2 * math.pi) + math.log(self.rss) - math.log(self.nobs)
        deviance = self.nobs * (spread + 1) - float(self.estimate.sample.counts.log_weights)
        return deviance + cost_of_parameter * (self.rank + self._regression.absorbed)

    def _cause_for_all(self) -> str | None:
        if self.uncertainty.fault:
            return self.uncertainty.fault
        if not self.nobs:
            always = [name for name, count in self.missing.items() if count == self.n_missing]
            if always:
                return f"no usable rows: none had a value for {listing(always)}"
            if self.n_missing:
                return "no usable rows: each had a missing value"
            if where := self._design.schema.description.where:
                return f"no usable rows: none has passed the filter {where!r}"
            return "no usable rows"
        if self.n_effective < len(self.terms) or not self.df_resid > 0:
            return f"too few rows: {self.n_effective:g} for {len(self.terms)} terms"
        if not self.df_inference > 0:
            return "clustered errors need two or more clusters"
        return None

    def _causes_for_parts(self) -> Iterator[str]:
        if self.aliased:
            yield f"constant or collinear: {listing(self.aliased)}"
            if self._design.schema.formula and any("poly(" in term for term in self.aliased):
                yield "if poly's values are far from 0, give it a center= near them"
        unmeasured = [self._design.names[at] for at in np.flatnonzero(self.uncertainty.unmeasured)]
        if unmeasured:
            yield self.estimate.covariance.why_unmeasured(f"each of {listing(unmeasured)}")
        elif math.isnan(self.r2):
            yield "the target is constant"
        elif self.cov_type is None:
            yield PENALISED
        elif not self.df_model:
            if not self.aliased:
                yield "there are no slopes for the F statistic to test"
        elif math.isnan(self.fvalue):
            yield str(self._test_of_slopes().reason)
        if weak := [name for name, f in self.conditional_f.items() if math.isnan(f)]:
            names = listing(weak)
            yield f"the instruments of {names} have a singular covariance, so no F statistic"
