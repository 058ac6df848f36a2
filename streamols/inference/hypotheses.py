"""Tests of linear hypotheses."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from streamols.inference import figures
from streamols.inference.degeneracy import any_unmeasured, explanation
from streamols.kernels.ldl.doubled import Doubled
from streamols.text import json_ready, number, p_value

if TYPE_CHECKING:
    from streamols.results.fit import Fit


SINGULAR = "the covariance of the estimates is singular, so there is no F statistic"


def wald_statistic(root: Doubled, gaps: Doubled) -> float:
    """F for estimates that miss their hypothesis by `gaps`, and whose covariance is root' root.

    It is NaN where that covariance is singular, as it is with fewer clusters than hypotheses.
    """
    gaps = gaps[None]
    for _ in range(2):  # the second pass whitens what rounding left of the first
        matrix = root.rounded()
        scales = np.hypot.reduce(matrix, axis=0, initial=0.0)
        if not 0 < len(scales) <= len(matrix) or not (scales > 0).all():
            return math.nan
        _, sizes, directions = np.linalg.svd(matrix / scales, full_matrices=False)
        whitening = directions.T / scales[:, None] / np.maximum(sizes, 1e-15)
        root, gaps = root @ whitening, gaps @ whitening
    if sizes[-1] < 1e-6 or scales.min() < 1e-6:
        return math.nan
    return float(np.mean(gaps.rounded() ** 2))


@dataclass(frozen=True)
class Test:
    """An F test. One of a single contrast also has its `estimate`, `stderr` and `tvalue`.

    If F is NaN, `reason` says why.
    """

    __test__ = False  # not one for pytest

    fvalue: float
    df_num: float
    df_resid: float
    estimate: float = math.nan
    stderr: float = math.nan
    tvalue: float = math.nan
    _fit: Fit | None = field(default=None, repr=False, compare=False)
    reason: str | None = None

    @classmethod
    def of(cls, fit: Fit, contrasts: Doubled, values: np.ndarray) -> Test:
        """Test that the rows of `contrasts`, times the coefficients, are `values`."""
        estimate = fit._estimate
        estimates = (contrasts @ estimate.slopes[:, None])[:, 0]
        gaps = estimates - values
        root = (contrasts @ fit._root.T).T
        reason = SINGULAR
        if np.isnan(fit._root.parts).any():
            reason = estimate.fault or "there are too few rows or clusters to estimate the errors"
        elif estimate.is_sandwich:
            directions = (contrasts @ estimate.basis().T).T.rounded()
            if any_unmeasured(estimate, fit.sigma, directions):
                root = root * math.nan
                reason = explanation(estimate, "the hypothesis")
                if len(values) >= estimate.clusters > 0:
                    reason = f"too few clusters: {estimate.clusters} to test {len(values)} at once"
        if len(values) > 1:
            test = cls(wald_statistic(root, gaps), len(values), fit.df_inference, _fit=fit)
        else:
            error = float(np.hypot.reduce(root.rounded()[:, 0], initial=0.0))
            t = float(figures.t_values(gaps.rounded()[0], error))
            test = cls(t * t, 1, fit.df_inference, float(estimates.rounded()[0]), error, t, fit)
        return test.explained_by(reason)

    def explained_by(self, reason: str) -> Test:
        """This test, with the reason if its F is NaN."""
        return replace(self, reason=reason) if math.isnan(self.fvalue) else self

    @property
    def pvalue(self) -> float:
        return figures.f_p_value(self.fvalue, self.df_num, self.df_resid)

    @property
    def sequential_pvalue(self) -> float:
        """A p-value that stays valid however often a growing stream is looked at."""
        return float(self._source()._looks().p_value(self.fvalue, int(self.df_num)))

    def conf_int(self, level: float = 0.95, sequential: bool = False) -> tuple[float, float]:
        """The interval of a single contrast."""
        margin = float(self._source()._critical(level, sequential)) * self.stderr
        return self.estimate - margin, self.estimate + margin

    def _source(self) -> Fit:
        if self._fit is None:
            raise ValueError("only a result of Fit.test has intervals and sequential p-values")
        return self._fit

    def to_dict(self) -> dict[str, Any]:
        names = ("fvalue", "df_num", "df_resid", "pvalue", "estimate", "stderr", "tvalue", "reason")
        return json_ready({name: getattr(self, name) for name in names})

    def __str__(self) -> str:
        freedom = f"{self.df_num:g}, {self.df_resid:.10g}"
        why = f" ({self.reason})" if self.reason else ""
        text = f"F({freedom}) = {self.fvalue:,.4f}{why}, p: {p_value(self.pvalue)}"
        if math.isnan(self.estimate):
            return text
        return f"estimate {number(self.estimate)}, std err {number(self.stderr)}, {text}"
