"""Tests and intervals that stay valid however often a growing sample is looked at.

From Lindon, Ham, Tingley and Bojinov (arXiv 2210.08589), with their g-prior at g = 1, which needs
no units. For an F statistic on q and v degrees of freedom from n rows, and r = 1 / (1 + n),

    E = r^(q/2) ((1 + qF/v) / (1 + rqF/v))^((v + q)/2)

is asymptotically an e-process: under the null hypothesis, the chance that it ever passes 1 / alpha
is at most alpha.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .figures import check_level


class Sequential(NamedTuple):
    rows: float
    freedom: float

    def p_value(self, f: Any, hypotheses: int) -> Any:
        if not self.freedom > 0:
            return f * math.nan
        share, scaled = 1 / (1 + self.rows), np.minimum(hypotheses * f / self.freedom, 1e300)
        gain = np.log1p(scaled) - np.log1p(share * scaled)
        log_e = (hypotheses * math.log(share) + (self.freedom + hypotheses) * gain) / 2
        return np.exp(-np.maximum(log_e, 0.0))

    def critical(self, level: float) -> float:
        """The |t| at which the p-value is 1 - level; infinite while the rows are too few."""
        check_level(level)
        if not self.freedom > 0:
            return math.nan
        growth = math.expm1((math.log1p(self.rows) - 2 * math.log1p(-level)) / (self.freedom + 1))
        room = 1 - (1 + growth) / (1 + self.rows)
        return math.sqrt(self.freedom * growth / room) if room > 0 else math.inf
