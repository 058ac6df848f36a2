"""Analysis of variance."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamols.analyses.model_state import state_of
from streamols.data.method import Method
from streamols.data.names import Names
from streamols.data.schema import label_of
from streamols.data.table import new_frame
from streamols.estimators.least_squares import solve_state
from streamols.inference import figures
from streamols.inference.hypotheses import NO_NOISE, Test
from streamols.kernels.ldl import decomposition
from streamols.models.single import SingleModel
from streamols.results.coefficients import PENALISED
from streamols.results.fit import Fit
from streamols.results.summary import Summary
from streamols.text import json_ready, number, p_value


@dataclass(frozen=True)
class Anova:
    """A `Test` and a sum of squares for each feature; `anova[name]` gives the test."""

    fit: Fit
    marginal: bool
    tests: dict[Hashable, Test]
    sum_sq: dict[Hashable, float]

    def __getitem__(self, feature: Hashable) -> Test:
        return self.tests[feature]

    def _columns(self) -> dict[str, list[Any]]:
        tests = self.tests.values()
        return {
            "term": [*map(str, self.tests), "Residual"],
            "df": [float(df) for df in [*(test.df_num for test in tests), self.fit.df_resid]],
            "sum_sq": [*self.sum_sq.values(), self.fit.rss],
            "fvalue": [*(test.fvalue for test in tests), math.nan],
            "pvalue": [*(test.pvalue for test in tests), math.nan],
        }

    def to_frame(self, library: str = "polars") -> Any:
        return new_frame(self._columns(), library)

    def to_dict(self) -> dict[str, Any]:
        """Each column of the table, by term, ready for JSON."""
        columns = self._columns()
        terms = columns.pop("term")
        by_term = {name: dict(zip(terms, values, strict=True)) for name, values in columns.items()}
        by_term["reason"] = {str(name): test.reason for name, test in self.tests.items()}
        return json_ready(by_term | {"marginal": self.marginal, "cov_type": self.fit.cov_type})

    def summary(self) -> Summary:
        table = [["", "df", "sum sq", "F", "P>F"]]
        for term, df, squares, f, p in zip(*self._columns().values(), strict=True):
            cells = [f"{df:,.10g}", number(squares), f"{f:,.2f}", p_value(p)]
            table.append([term, *("" if cell.lower() == "nan" else cell for cell in cells)])
        order = "all the others" if self.marginal else "those above it"
        notes = [f"Each feature is tested after {order}.", f"Standard errors: {self.fit.cov_type}."]
        for name, test in self.tests.items():
            if test.reason:
                notes.append(f"{name} has no F: {test.reason}.")
        return Summary.of(f"Analysis of variance: {self.fit.target}", [], table, notes)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html


def anova(
    acc: SingleModel | Fit,
    features: Names | None = None,
    *,
    target: Hashable = None,
    cov: str | None = None,
    marginal: bool | None = None,
) -> Anova:
    """An F test for each feature of a model, or of a `Fit`; a category is one test.

    Terms that make up a constant are tested after that constant.

    Args:
        acc: An `Accumulator`, a `Window` or a `Fit`.
        features, target, cov: As for `Accumulator.solve`.
        marginal: Test each feature after all the others, and not, as R's `anova` does, after those
            before it. It is the only kind for errors that are not classical, and then there are
            no sums of squares.

    >>> import streamols as so
    >>> acc = so.Accumulator(["x"])
    >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> round(so.anova(acc)["x"].fvalue, 12)
    4.5
    """
    if not isinstance(acc, Fit):
        fit = Fit(solve_state(state_of(acc), Method(cov=cov), features, target))
    elif features is None and target is None and cov is None:
        fit = acc
    else:
        raise ValueError("a Fit has its features, target and errors already; pass those to solve")
    estimate = fit.estimate
    if fit.cov_type is None:
        raise ValueError(PENALISED)
    if marginal is False and not estimate.is_classical:
        raise ValueError("tests in sequence need a classical least-squares fit; pass marginal=True")
    marginal = marginal or not estimate.is_classical

    factor = estimate.factor_of_slopes
    # What each term adds to the explained sum of squares, after the terms before it.
    pivots = factor.row(decomposition.PIVOT).rounded()[:-1]
    gains = (factor.lower().rounded()[-1, :-1] * np.sqrt(pivots)) ** 2
    contrasts = estimate.slope_contrasts()
    tests = {}
    sum_sq = {}
    for feature in dict.fromkeys(estimate.design.owners[1:]):
        span = estimate.design.span(feature)
        terms = span.start + np.flatnonzero(factor.kept[span])
        noise = len(terms) * fit.sigma**2
        if marginal and len(terms):
            test = fit.uncertainty.test(contrasts[terms])
            squares = test.fvalue * noise if estimate.is_classical else math.nan
        else:
            squares = float(gains[span].sum())
            test = Test(float(figures.ratio(squares, noise)), len(terms), fit.df_resid)
            test = test.explained_by(NO_NOISE if len(terms) else "it is constant or collinear")
        tests[label_of(feature)] = test
        sum_sq[label_of(feature)] = squares
    return Anova(fit, marginal, tests, sum_sq)
