"""A solved model. It is a snapshot: later updates do not change it."""

from __future__ import annotations

import math
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from streamols.data.schema import label_of
from streamols.data.table import new_frame
from streamols.estimators.estimate import Estimate, condition_number, inflation_factors, matrix_root
from streamols.estimators.new_rows import NewRows
from streamols.estimators.prediction import Prediction
from streamols.estimators.span import Span
from streamols.inference import figures
from streamols.inference.contrasts import read_hypotheses
from streamols.inference.degeneracy import each_unmeasured
from streamols.inference.hypotheses import Test
from streamols.inference.sequential import Sequential
from streamols.kernels.gram import tally
from streamols.kernels.ldl.doubled import Doubled
from streamols.results.reasons import PENALISED, reason_for
from streamols.results.summary import Summary, summarise
from streamols.text import json_ready

_FIGURES = (
    *("nobs", "n_missing", "n_late", "n_effective", "rank", "df_resid", "condition_number"),
    *("rss", "sigma", "r2", "adj_r2", "fvalue", "f_pvalue", "aic", "bic"),
)


class Fit:
    """Coefficients, their uncertainty, and predictions. Get one from a model's `solve()`.

    `coef`, `stderr`, `tvalues` and `pvalues` are dicts by term; `beta`, `cov` and `xtx_inv` are
    arrays in the order of `terms`. An undefined figure is NaN, and `reason` says why.

    >>> import streamols as so
    >>> acc = so.Accumulator(["x"])
    >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> fit = acc.solve()
    >>> round(fit.stderr["x"], 6), round(fit.r2, 6), fit.predict({"x": 10})
    (0.282843, 0.6, 8.2)
    """

    def __init__(self, estimate: Estimate) -> None:
        self._estimate, self._design = estimate, estimate.design
        self._kept = estimate.kept
        self.terms = self._design.terms
        self.nobs = figures.whole(estimate.tally[tally.COUNT])
        self.rss = estimate.rss if self.nobs else math.nan
        self.beta = np.where(self._kept, estimate.slopes.rounded(), np.nan)[self._design.shown]

    @property
    def target(self) -> Hashable:
        return label_of(self._design.target)

    @property
    def features(self) -> tuple[Hashable, ...]:
        """The columns that `predict` reads."""
        return tuple(map(label_of, self._design.features))

    @property
    def keys(self) -> tuple[Hashable, ...]:
        """The key columns of the fixed effects, which `predict` reads where a row has them."""
        effects = self._estimate.effects
        return () if effects is None else effects.key_names

    @property
    def cluster_keys(self) -> tuple[Hashable, ...]:
        """The key columns that the errors are clustered by."""
        return self._estimate.cluster_keys

    @property
    def reference(self) -> dict[Hashable, str]:
        """Each category's reference level."""
        return dict(self._design.references)

    @property
    def method(self) -> str:
        return self._estimate.method

    @property
    def cov_type(self) -> str | None:
        """Which standard errors these are; None for a penalised fit, which has none."""
        return self._estimate.cov_type

    @property
    def details(self) -> dict[str, float]:
        """Figures particular to the method, such as its penalty."""
        return dict(self._estimate.details)

    @property
    def first_stage_f(self) -> dict[Hashable, float]:
        """For each endogenous feature of an `iv` fit, the F statistic of its instruments."""
        return dict(self._estimate.first_stage_f)

    @property
    def conditional_f(self) -> dict[Hashable, float]:
        """The same given the other endogenous features: the Sanderson-Windmeijer F statistic."""
        return dict(self._estimate.conditional_f)

    @property
    def n_missing(self) -> int:
        return int(self._estimate.tally[tally.MISSING])

    @property
    def n_late(self) -> float:
        return figures.whole(self._estimate.tally[tally.LATE])

    @property
    def missing(self) -> dict[Hashable, int]:
        """How many skipped rows lacked each column. A row may lack several."""
        return figures.missing_by_column(self._estimate.tally, self._design.schema.input_labels)

    @property
    def n_effective(self) -> float:
        """The number of equally weighted rows that the decayed ones are worth."""
        return figures.whole(figures.effective_rows(self._estimate.tally, self._decays))

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self._kept))

    @property
    def aliased(self) -> tuple[str, ...]:
        """The terms that the data cannot tell apart from earlier ones."""
        kept = self._kept[self._design.shown]
        return tuple(term for term, is_kept in zip(self.terms, kept, strict=True) if not is_kept)

    @property
    def reason(self) -> str | None:
        """Why some figures are NaN, or None if the fit is whole."""
        return reason_for(self)

    @property
    def _decays(self) -> bool:
        return self._design.schema.description.half_life is not None

    @cached_property
    def _noise(self) -> tuple[float, float]:
        estimate = self._estimate
        used = estimate.rank + estimate.absorbed, estimate.trace + estimate.absorbed
        freedom, sigma = figures.noise(estimate.tally, self._decays, estimate.rss, *used)
        return figures.whole(max(freedom, 0)), float(sigma)

    @property
    def df_resid(self) -> float:
        return self._noise[0]

    @property
    def df_inference(self) -> float:
        """The degrees of freedom of tests and intervals."""
        own = self._estimate.df_inference
        return self.df_resid if own is None else own

    @property
    def sigma(self) -> float:
        return self._noise[1]

    @property
    def r2(self) -> float:
        """About the mean if there is an intercept, or terms that make one up; else uncentred."""
        return float(figures.r_squared(self.rss, self._estimate.explained))

    @property
    def adj_r2(self) -> float:
        total = self.n_effective - self._estimate.has_constant - self._estimate.absorbed
        return float(1 - (1 - self.r2) * figures.ratio(total, self.df_resid))

    @property
    def df_model(self) -> int:
        return int(np.count_nonzero(self._kept[1:])) - (self._estimate.constant is not None)

    @cached_property
    def fvalue(self) -> float:
        """The test that every slope is 0, under this fit's covariance."""
        estimate = self._estimate
        if self.cov_type is None or not self.df_model or math.isnan(self.r2 + self.sigma):
            return math.nan
        if estimate.meat is None and estimate.has_likelihood:
            return float(
                figures.t_values(np.float64(estimate.explained), self.df_model * self.sigma**2)
            )
        return self._test_of_slopes().fvalue

    def _test_of_slopes(self) -> Test:
        slopes = np.flatnonzero(self._estimate.factor_of_slopes.kept[1:]) + 1
        return Test.of(self, self._estimate.slope_contrasts().T[slopes], np.zeros(len(slopes)))

    @property
    def f_pvalue(self) -> float:
        return figures.f_p_value(self.fvalue, self.df_model, self.df_inference)

    @property
    def _sequential_f_pvalue(self) -> float:
        return float(self._looks().p_value(self.fvalue, self.df_model))

    @property
    def _deviance(self) -> float:
        if not (self._estimate.has_likelihood and self.rss > 0):
            return math.nan
        spread = math.log(2 * math.pi) + math.log(self.rss) - math.log(self.nobs)
        return self.nobs * (spread + 1) - float(self._estimate.tally[tally.LOG_WEIGHT])

    @property
    def aic(self) -> float:
        """As statsmodels counts it: the variance is not a parameter."""
        return self._deviance + 2 * (self.rank + self._estimate.absorbed)

    @property
    def bic(self) -> float:
        return self._deviance + math.log(self.nobs or 1) * (self.rank + self._estimate.absorbed)

    @cached_property
    def condition_number(self) -> float:
        """Of the kept terms, after centring and scaling."""
        return condition_number(self._estimate.factor)

    @cached_property
    def _root(self) -> Doubled:
        """R such that the covariance is R'R. Unlike R'R, it keeps its digits at a large offset."""
        estimate, basis = self._estimate, self._estimate.basis()
        if self.cov_type is None or not self.df_resid > 0 or not self.df_inference > 0:
            return Doubled.of(np.full((1, basis.shape[1]), np.nan))
        if estimate.meat is None:
            return basis * self.sigma
        root = Doubled.of(matrix_root(estimate.meat)) @ basis
        return root * self.sigma if estimate.scaled_meat else root

    def _shown_columns(self, root: Doubled) -> np.ndarray:
        columns = root.rounded() if root.shape[0] else np.full((1, root.shape[1]), np.nan)
        return np.where(self._kept, columns, np.nan)[:, self._design.shown]

    @cached_property
    def _unmeasured(self) -> np.ndarray:
        """Which of `design.names` the robust or clustered errors say nothing of."""
        if not self._estimate.is_sandwich:
            return np.zeros(len(self._kept), bool)
        return each_unmeasured(self._estimate, self.sigma, self._estimate.basis().rounded())

    def _shown_root(self) -> np.ndarray:
        root = self._shown_columns(self._root)
        root[:, self._unmeasured[self._design.shown]] = np.nan
        return root

    @property
    def cov(self) -> np.ndarray:
        root = self._shown_root()
        return root.T @ root

    @property
    def xtx_inv(self) -> np.ndarray:
        root = self._shown_columns(self._estimate.basis())
        return root.T @ root

    @cached_property
    def _errors(self) -> np.ndarray:
        return np.hypot.reduce(self._shown_root(), axis=0, initial=0.0)

    def _by_term(self, values: np.ndarray) -> dict[str, float]:
        return dict(zip(self.terms, values.tolist(), strict=True))

    @property
    def coef(self) -> dict[str, float]:
        return self._by_term(self.beta)

    @property
    def stderr(self) -> dict[str, float]:
        return self._by_term(self._errors)

    @property
    def tvalues(self) -> dict[str, float]:
        return self._by_term(figures.t_values(self.beta, self._errors))

    @property
    def pvalues(self) -> dict[str, float]:
        t = figures.t_values(self.beta, self._errors)
        return self._by_term(figures.two_sided_p(t, self.df_inference))

    @property
    def sequential_pvalues(self) -> dict[str, float]:
        """P-values that stay valid however often a growing stream is looked at."""
        squares = figures.t_values(self.beta, self._errors) ** 2
        return self._by_term(self._looks().p_value(squares, 1))

    def _looks(self) -> Sequential:
        if self._decays or self._estimate.is_window:
            raise ValueError("sequential inference needs every row: no half-life, and no window")
        clusters = self._estimate.clusters
        return Sequential(self.nobs, self.df_inference, clusters - self.rank if clusters else None)

    def _critical(self, level: float, sequential: bool) -> float:
        return (
            self._looks().critical(level)
            if sequential
            else figures.t_critical(level, self.df_inference)
        )

    def conf_int(
        self, level: float = 0.95, sequential: bool = False
    ) -> dict[str, tuple[float, float]]:
        """With `sequential`, the intervals hold at every look at a growing stream at once."""
        with np.errstate(invalid="ignore"):
            margin = self._critical(level, sequential) * self._errors
        bounds = zip((self.beta - margin).tolist(), (self.beta + margin).tolist(), strict=True)
        return dict(zip(self.terms, bounds, strict=True))

    def test(self, hypothesis: Any, value: Any = 0.0) -> Test:
        """Test linear hypotheses, jointly, under this fit's covariance.

        `hypothesis` is text such as `"a - 2*b = 1, c = 0"`, the name of a category, a mapping of
        term to multiple, a list of those, or a matrix with a column for each term. `value` is the
        right-hand side of those that have none.
        """
        if self.cov_type is None:
            raise ValueError(PENALISED)
        contrasts, values = read_hypotheses(self._design, self._kept, hypothesis, value)
        return Test.of(self, Doubled.of(contrasts), values)

    @property
    def vif(self) -> dict[str, float]:
        """Variance inflation factors: 1 / (1 - R^2) of each term on the others."""
        inflation = inflation_factors(self._estimate)[1:].tolist()
        return dict(zip(self._design.names[1:], inflation, strict=True))

    @cached_property
    def _span(self) -> Span | None:
        if self.cov_type is None:  # a penalty settles every coefficient
            return None
        return Span.of(self._estimate.rows_factor or self._estimate.factor, self.nobs)

    def _variance_of_mean(self, rows: NewRows, means: np.ndarray | None = None) -> np.ndarray:
        return rows.combine(self._root, squared=True, means=means)

    def predict(self, X: Any, *, keys: object = None) -> Any:
        """An array for a table, a float for one row.

        It is NaN for a missing value, an unseen level, or a row that breaks a relation which made
        a term aliased.

        Args:
            X: A table, or one row.
            keys: For a fit with fixed effects, each row's key, if `X` lacks the columns
                `fit.keys`. A row with no key, or an unseen one, takes the mean effect.
        """
        prediction = Prediction(self, X, keys)
        return prediction.rows.result(prediction.values())

    def residuals(self, X: Any, y: Any, *, keys: object = None) -> Any:
        """`y` less `predict(X)`, rounded once."""
        prediction = Prediction(self, X, keys)
        return prediction.rows.result(prediction.residuals(y))

    def leverage(self, X: Any, *, keys: object = None) -> Any:
        """x' (X'X)^-1 x for each row."""
        prediction = Prediction(self, X, keys)
        return prediction.rows.result(prediction.leverages())

    def predict_interval(
        self, X: Any, level: float = 0.95, *, w: Any = 1.0, mean: bool = False, keys: object = None
    ) -> tuple[Any, Any]:
        """(low, high) for a new outcome of precision weight `w`, or with `mean` for its mean."""
        return self.forecast(X, level, w=w, mean=mean, keys=keys)[1:]

    def forecast(
        self, X: Any, level: float = 0.95, *, w: Any = 1.0, mean: bool = False, keys: object = None
    ) -> tuple[Any, Any, Any]:
        """(prediction, low, high): `predict` and `predict_interval` in one."""
        prediction = Prediction(self, X, keys)
        centre = prediction.values()
        margin = prediction.margins(level, w, mean=mean)
        result = prediction.rows.result
        return result(centre), result(centre - margin), result(centre + margin)

    def summary(self, level: float = 0.95, sequential: bool = False) -> Summary:
        """The usual table: print it, or leave it as a notebook cell's value."""
        return summarise(self, self._design.schema.description, level, sequential)

    def to_dict(self, level: float = 0.95, sequential: bool = False) -> dict[str, Any]:
        """Every figure under its attribute's name, ready for JSON: NaN becomes None."""
        names = (
            *("method", "terms", "coef", "stderr", "tvalues", "pvalues", "aliased", "reference"),
            *(*_FIGURES, "missing", "cov_type", "details", "reason"),
            *("keys", "cluster_keys", "first_stage_f", "conditional_f"),
        )
        found = {"target": str(self.target)} | {name: getattr(self, name) for name in names}
        arrays = {name: getattr(self, name).tolist() for name in ("beta", "cov", "xtx_inv")}
        found["conf_int"], found["sequential"] = self.conf_int(level, sequential), sequential
        if sequential:
            found["pvalues"], found["f_pvalue"] = self.sequential_pvalues, self._sequential_f_pvalue
        return json_ready(found | arrays)

    def to_frame(self, library: str = "polars", level: float = 0.95) -> Any:
        """A row for each term, as a "polars", "pandas" or "pyarrow" table."""
        columns = figures.coefficient_columns(self.beta, self._errors, self.df_inference, level)
        return new_frame({"term": list(self.terms)} | columns, library)

    def __repr__(self) -> str:
        return f"<Fit of {self.target!r}: {len(self.terms)} terms, {self.nobs:,} rows>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
