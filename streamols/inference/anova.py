"""Analysis of variance, and whether two sets of rows follow one model."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamols.data.names import name_list
from streamols.data.schema import label_of
from streamols.data.table import new_frame
from streamols.inference import figures
from streamols.inference.degeneracy import explanation
from streamols.inference.hypotheses import SINGULAR, Test, wald_statistic
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.doubled import Doubled
from streamols.results.fit import Fit
from streamols.results.reasons import PENALISED
from streamols.results.summary import Summary
from streamols.state.state import State, state_of
from streamols.text import json_ready, number, p_value

_NO_NOISE = "there are too few rows, or no noise, to test against"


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
        terms, *_ = (columns := self._columns()).values()
        by_term = {
            name: dict(zip(terms, values, strict=True))
            for name, values in columns.items()
            if name != "term"
        }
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
        return self.summary()._repr_html_()


def anova(
    acc: Any,
    features: Iterable[Hashable] | None = None,
    *,
    target: Hashable = None,
    cov: str | None = None,
    marginal: bool | None = None,
) -> Anova:
    """An F test for each feature of a model, or of a `Fit`; a category is one test.

    By default each is tested after those before it, as R's `anova` does. With `marginal` each is
    tested after all the others; that is the only kind for errors that are not classical, and then
    there are no sums of squares. Terms that make up a constant are tested after that constant.

    >>> import streamols as so
    >>> acc = so.Accumulator(["x"])
    >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> round(so.anova(acc)["x"].fvalue, 12)
    4.5
    """
    if isinstance(acc, Fit) and (features, target, cov) != (None, None, None):
        raise ValueError("a Fit has its features, target and errors already; pass those to solve")
    fit = acc if isinstance(acc, Fit) else state_of(acc).solve(features, target, cov=cov)
    estimate, design = fit._estimate, fit._design
    is_classical = fit.cov_type == "classical" and estimate.has_likelihood
    if fit.cov_type is None:
        raise ValueError(PENALISED)
    if marginal is False and not is_classical:
        raise ValueError("tests in sequence need a classical least-squares fit; pass marginal=True")
    marginal, factor = marginal or not is_classical, estimate.factor_of_slopes
    gains = (
        factor.lower().rounded()[-1, :-1] * np.sqrt(factor.row(decomposition.PIVOT).rounded()[:-1])
    ) ** 2
    contrasts = estimate.slope_contrasts().T
    tests, sums = {}, {}
    for feature in dict.fromkeys(design.owners[1:]):
        span, name = design.span(feature), label_of(feature)
        terms = span.start + np.flatnonzero(factor.kept[span])
        if marginal and len(terms):
            tests[name] = Test.of(fit, contrasts[terms], np.zeros(len(terms)))
            sums[name] = (
                tests[name].fvalue * len(terms) * fit.sigma**2 if is_classical else math.nan
            )
        else:
            sums[name] = float(gains[span].sum())
            tests[name] = Test(
                float(figures.ratio(sums[name], len(terms) * fit.sigma**2)),
                len(terms),
                fit.df_resid,
            ).explained_by(_NO_NOISE if len(terms) else "it is constant or collinear")
    return Anova(fit, marginal, tests, sums)


def chow_test(
    a: Any,
    b: Any,
    features: Iterable[Hashable] | None = None,
    *,
    target: Hashable = None,
    cov: str | None = None,
) -> Test:
    """Test whether two periods or shards have the same coefficients.

    With robust states it is the Wald test of the fully interacted model, which allows the two to
    differ in their noise.

    >>> import streamols as so
    >>> before, after = so.Accumulator(), so.Accumulator()
    >>> before.update_many([1, 2, 3, 4], [1, 2, 3, 5])
    >>> after.update_many([1, 2, 3, 4], [9, 6, 3, 1])
    >>> so.chow_test(before, after).pvalue < 0.001
    True
    """
    first, second = state_of(a), state_of(b)
    first.refuse_decay("the Chow test")
    both, names = first.merged(second), None if features is None else list(name_list(features))
    kind, whole = both.covariance_kind(cov), both.solve(names, target, cov="classical")
    part_kind = "classical" if kind == "classical" else "HC0"
    parts = [
        State(both.schema, state.sums_under(both.schema, copy=False)).solve(
            names, target, cov=part_kind
        )
        for state in (first, second)
    ]
    count, freedom = (
        parts[0].rank + parts[1].rank - whole.rank,
        parts[0].df_resid + parts[1].df_resid,
    )
    if kind == "classical":
        joint, one, other = (
            fit._estimate.factor.row(decomposition.PIVOT)[-1] for fit in (whole, *parts)
        )
        gain, noise = (
            max(float((joint - one - other).rounded()), 0.0),
            float((one + other).rounded()),
        )
        return Test(
            float(figures.t_values(figures.ratio(gain * freedom, count * (freedom > 0)), noise)),
            count,
            freedom,
        ).explained_by(_NO_NOISE if count else "the two parts determine no term in common")
    if any(part.terms != whole.terms or part.aliased != whole.aliased for part in parts):
        raise ValueError("a robust Chow test needs both parts to determine the same terms")
    for part in parts:
        if part._estimate.blind is not None:
            return Test(math.nan, count, freedom, reason=explanation(part._estimate, "one part"))
    kept = whole._kept
    root = Doubled(np.concatenate([part._root[:, kept].parts for part in parts], axis=1))
    f = wald_statistic(root, (parts[0]._estimate.slopes - parts[1]._estimate.slopes)[kept])
    if kind == "HC1" and freedom:
        f *= freedom / whole.nobs
    return Test(f, count, freedom).explained_by(SINGULAR)
