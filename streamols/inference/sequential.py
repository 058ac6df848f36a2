"""Tests and intervals that stay valid however often a growing sample is looked at.

From Lindon, Ham, Tingley and Bojinov (arXiv 2210.08589), with their g-prior at g = 1, which needs
no units. For an F statistic on q and v degrees of freedom from n rows, and r = 1 / (1 + n),

    E = r^(q/2) ((1 + qF/v) / (1 + rqF/v))^((v + q)/2)

is asymptotically an e-process: under the null hypothesis, the chance that it ever passes 1 / alpha
is at most alpha.

Clustered errors need more. Clusters may keep arriving, or the same few may keep growing, and the
sums cannot tell which. In the second case the covariance never settles: it is estimated afresh from
d = G - K - q + 1 directions at worst, for G clusters and K terms. A wandering point in d dimensions
comes within a distance e of 0 at a rate near e^(d - 2) for each unit of log n. So n stays the
number of rows, and the exponent is lowered to (d - 2)/2. The rate of false rejections then falls as
alpha / sqrt(n), which adds up to less than alpha. A lower exponent only makes E smaller, so the
first case holds too. With d of 2 or less nothing is ever rejected.
"""

import math
from typing import NamedTuple

import numpy as np

from streamols.inference.figures import Numbers, check_level


class Sequential(NamedTuple):
    """The sequential tests of one fit."""

    rows: float
    freedom: float
    spare_clusters: float | None = None  # G - K, where errors are clustered

    def _twice_exponent(self, hypotheses: int) -> float:
        if self.spare_clusters is None:
            return self.freedom + hypotheses
        return max(self.spare_clusters - hypotheses - 1, 0)

    def p_value(self, f: Numbers, hypotheses: int) -> np.ndarray:
        if not self.freedom > 0:
            return np.multiply(f, math.nan)
        share = 1 / (1 + self.rows)
        scaled = np.minimum(hypotheses * f / self.freedom, 1e300)
        gain = np.log1p(scaled) - np.log1p(share * scaled)
        log_e = (hypotheses * math.log(share) + self._twice_exponent(hypotheses) * gain) / 2
        return np.exp(-np.maximum(log_e, 0.0))

    def critical(self, level: float) -> float:
        """The |t| at which the p-value is 1 - level; infinite while the sample is too small."""
        check_level(level)
        if not self.freedom > 0:
            return math.nan
        if not self._twice_exponent(1):
            return math.inf
        needed = math.log1p(self.rows) - 2 * math.log1p(-level)
        growth = math.expm1(needed / self._twice_exponent(1))
        room = 1 - (1 + growth) / (1 + self.rows)
        return math.sqrt(self.freedom * growth / room) if room > 0 else math.inf
