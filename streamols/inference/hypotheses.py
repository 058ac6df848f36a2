"""Tests of linear hypotheses."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from streamols.inference import figures
from streamols.inference.sequential import Sequential
from streamols.kernels.ldl.doubled import Doubled
from streamols.text import json_ready, number, p_value

SINGULAR = "the covariance of the estimates is singular, so there is no F statistic"
NO_NOISE = "there are too few rows, or no noise, to test against"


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
        root = root @ whitening
        gaps = gaps @ whitening
    if sizes[-1] < 1e-6 or scales.min() < 1e-6:
        return math.nan
    return float(np.mean(gaps.rounded() ** 2))


class NullDistribution(NamedTuple):
    """What a fit's statistics are compared with. `looks` is None if the fit forgets rows."""

    freedom: float
    looks: Sequential | None

    def critical(self, level: float, sequential: bool) -> float:
        """The number of standard errors on each side of an interval."""
        if sequential:
            return self._sequential().critical(level)
        return float(figures.t_critical(level, self.freedom))

    def sequential_p(self, f: figures.Numbers, hypotheses: int) -> np.ndarray:
        return self._sequential().p_value(f, hypotheses)

    def _sequential(self) -> Sequential:
        if self.looks is None:
            raise ValueError("sequential inference needs every row: no half-life, and no window")
        return self.looks


@dataclass(frozen=True)
class Test:
    """An F test. One of a single contrast also has its `estimate`, `stderr` and `tvalue`.

    If F is NaN, `reason` says why.

    >>> import streamols as so
    >>> acc = so.Accumulator(["x"])
    >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> print(acc.solve().test("x = 1").df_resid)
    3
    """

    __test__ = False  # pytest would otherwise collect it

    fvalue: float
    df_num: float
    df_resid: float
    estimate: float = math.nan
    stderr: float = math.nan
    tvalue: float = math.nan
    null: NullDistribution | None = field(default=None, repr=False, compare=False)
    reason: str | None = None

    def explained_by(self, reason: str) -> Test:
        """This test, with the reason if its F is NaN."""
        if math.isnan(self.fvalue):
            return replace(self, reason=reason)
        return self

    @property
    def pvalue(self) -> float:
        return figures.f_p_value(self.fvalue, self.df_num, self.df_resid)

    @property
    def sequential_pvalue(self) -> float:
        """A p-value that stays valid however often a growing stream is looked at."""
        return float(self._null().sequential_p(self.fvalue, int(self.df_num)))

    def conf_int(self, level: float = 0.95, sequential: bool = False) -> tuple[float, float]:
        """The interval of a single contrast. The arguments are those of `Fit.conf_int`."""
        margin = self._null().critical(level, sequential) * self.stderr
        return self.estimate - margin, self.estimate + margin

    def _null(self) -> NullDistribution:
        if self.null is None:
            raise ValueError("only a result of Fit.test has intervals and sequential p-values")
        return self.null

    def to_dict(self) -> dict[str, Any]:
        """Every figure under its attribute's name, ready for JSON."""
        names = ("fvalue", "df_num", "df_resid", "pvalue", "estimate", "stderr", "tvalue", "reason")
        return json_ready({name: getattr(self, name) for name in names})

    def __str__(self) -> str:
        freedom = f"{self.df_num:g}, {self.df_resid:.10g}"
        why = f" ({self.reason})" if self.reason else ""
        text = f"F({freedom}) = {self.fvalue:,.4f}{why}, p: {p_value(self.pvalue)}"
        if math.isnan(self.estimate):
            return text
        return f"estimate {number(self.estimate)}, std err {number(self.stderr)}, {text}"
