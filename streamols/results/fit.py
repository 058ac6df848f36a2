"""A solved model. To the figures that it inherits, it adds predictions and reports."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import Any, cast

import numpy as np

from streamols.data.table import ColumnLike, new_frame
from streamols.estimators.new_rows import NewRows, RowsLike
from streamols.estimators.prediction import Prediction
from streamols.estimators.span import RowSpan
from streamols.inference import figures
from streamols.results.fit_statistics import FitStatistics
from streamols.results.model_behind import HasModelBehind
from streamols.results.predictor import Predictor
from streamols.results.source_rows import is_source, over_source
from streamols.results.summary import Summary, summarise
from streamols.sources.objects.recognition import DataLike
from streamols.text import json_ready

_ATTRIBUTES_IN_A_DICT = (
    *("method", "terms", "coef", "stderr", "tvalues", "pvalues", "aliased", "reference"),
    *("nobs", "n_missing", "n_late", "n_effective", "rank", "df_resid", "condition_number"),
    *("rss", "sigma", "r2", "adj_r2", "fvalue", "f_pvalue", "aic", "bic"),
    *("missing", "cov_type", "details", "reason"),
    *("formula", "where", "keys", "cluster_keys", "first_stage_f", "conditional_f"),
)


class Fit(FitStatistics, Predictor, HasModelBehind):
    """Coefficients, their uncertainty, and predictions. Get one from a model's `solve()`.

    It is a snapshot: later updates do not change it. `coef`, `stderr`, `tvalues` and `pvalues` are
    dicts by term; `beta`, `cov` and `xtx_inv` are arrays in the order of `terms`. An undefined
    figure is NaN, and `reason` says why.

    >>> import streamols as so
    >>> acc = so.Accumulator(["x"])
    >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> fit = acc.solve()
    >>> round(fit.stderr["x"], 6), round(fit.r2, 6), fit.predict({"x": 10})
    (0.282843, 0.6, 8.2)
    """

    def leverage(self, X: RowsLike | DataLike, *, keys: object = None) -> Any:
        """x' (X'X)^-1 x for each row. The arguments are those of `predict`."""
        if is_source(X, self._design):
            return over_source(self.leverage, X, self._design, self.keys, keys=keys)
        prediction = self._prediction(X, keys)
        return prediction.rows.result(prediction.leverages())

    def summary(self, level: float = 0.95, sequential: bool = False) -> Summary:
        """The usual table, to print or to show in a notebook. See `conf_int` for the arguments."""
        return summarise(self, level, sequential)

    def to_dict(self, level: float = 0.95, sequential: bool = False) -> dict[str, Any]:
        """Every figure under its attribute's name, ready for JSON: NaN becomes None."""
        found: dict[str, Any] = {"target": str(self.target)}
        found |= {name: getattr(self, name) for name in _ATTRIBUTES_IN_A_DICT}
        found["conf_int"] = self.conf_int(level, sequential)
        found["sequential"] = sequential
        if sequential:
            found["pvalues"] = self.sequential_pvalues
            found["f_pvalue"] = self.sequential_f_pvalue
        found |= {name: getattr(self, name).tolist() for name in ("beta", "cov", "xtx_inv")}
        return json_ready(found)

    def to_frame(self, library: str = "polars", level: float = 0.95) -> Any:
        """A row for each term, as a "polars", "pandas" or "pyarrow" table."""
        columns = figures.coefficient_columns(self.beta, self._errors, self.df_inference, level)
        return new_frame({"term": list(self.terms), **columns}, library)

    @cached_property
    def _span(self) -> RowSpan | None:
        factor = self.estimate.rows_factor
        return None if factor is None else RowSpan.of(factor)

    def _prediction(self, X: RowsLike | DataLike, keys: object) -> Prediction:
        return Prediction(self.estimate, self._span, cast("RowsLike", X), keys)

    def _with_margins(
        self, X: RowsLike | DataLike, keys: object, level: float, w: ColumnLike, mean: bool
    ) -> tuple[NewRows, np.ndarray, np.ndarray]:
        prediction = self._prediction(X, keys)
        centre = prediction.values()
        return prediction.rows, centre, prediction.margins(self.uncertainty, level, w, mean=mean)

    @property
    def _key_names(self) -> tuple[Hashable, ...]:
        return self.keys

    def __repr__(self) -> str:
        return f"<Fit of {self.target!r}: {len(self.terms)} terms, {self.nobs:,} rows>"

    def _repr_html_(self) -> str:
        return self.summary().html
