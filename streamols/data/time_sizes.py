"""Telling a false time, such as milliseconds among seconds, from the end of an idle gap.

Either one ages every other row away. But a clock that counts from 1970 cannot grow 64-fold, however
long a stream is idle. So a model counts its rows by the size of their time, in powers of two, and
a time is false if it is among a minority that stands so far above the rest. The counts add up, so
the verdict does not depend on the order of the rows or on how they were split.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from streamols.data.faults import STOP_AT_FIRST, FaultPolicy
from streamols.data.schema import TIME
from streamols.errors import DataError

# 1987 in seconds. A clock below it may have started from 0, and can then grow by any factor.
LEAST_CALENDAR_TIME = 2.0**29
FALSE_FACTOR = 64.0
# After so many half-lives, the rows from before a jump have no weight to speak of.
ERASING_SPANS = 64.0


def _size_of(time: float) -> int:
    return math.frexp(time)[1]


def are_impossibly_apart(earlier: float, later: float) -> bool:
    return earlier >= LEAST_CALENDAR_TIME and later > FALSE_FACTOR * earlier


@dataclass(frozen=True)
class TimeSizes:
    """`counts[n]` rows had a time from 2^(n-1) up to 2^n. Only calendar times are counted."""

    counts: Mapping[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, times: np.ndarray | None) -> TimeSizes:
        if times is None or not len(times):
            return cls()
        least = float(np.min(times))
        most = float(np.max(times))
        if least >= LEAST_CALENDAR_TIME and _size_of(least) == _size_of(most):
            return cls({_size_of(most): len(times)})
        sizes = np.frexp(times[times >= np.float64(LEAST_CALENDAR_TIME)])[1]
        return cls({size: count for size, count in enumerate(np.bincount(sizes).tolist()) if count})

    def __add__(self, other: TimeSizes) -> TimeSizes:
        if not other.counts:
            return self
        return TimeSizes(Counter(self.counts) + Counter(other.counts))

    def _usual_time(self, time: float, span: float) -> float | None:
        """Roughly the time of the other rows if `time` is false, and else None."""
        if not ERASING_SPANS * span < time < math.inf:
            return None
        sizes = sorted(size for size in self.counts if size <= _size_of(time))
        total = sum(self.counts[size] for size in sizes)
        below = 0
        for size, next_size in pairwise(sizes):
            below += self.counts[size]
            if 2.0 ** (next_size - size) > FALSE_FACTOR and below > total - below:
                return 2.0**size
        return None

    def blame_false_rows(
        self,
        times: np.ndarray | None,
        span: float,
        start: int = 0,
        policy: FaultPolicy = STOP_AT_FIRST,
    ) -> None:
        """Find the false times among those of new rows, which these counts include."""
        if times is None or len(self.counts) < 2 or not len(times):
            return
        usual = self._usual_time(float(np.fmax.reduce(times)), span)
        if usual is None:
            return
        for row in np.flatnonzero(times > usual):
            cause = (
                f"the time {times[row]:.17g} is impossibly far past those of the other rows, "
                f"which are under {usual:.3g}, and would age them all away; check its unit"
            )
            policy.blame(np.array([start + row]), DataError(cause, TIME))

    def refuse_false_clock(self, clock: float, span: float) -> None:
        """Refuse to solve a model whose clock was set by a false time."""
        if usual := self._usual_time(clock, span):
            raise DataError(
                f"a row had the time {clock:.17g}, impossibly far past those of the other rows, "
                f"which are under {usual:.3g}, and it has aged them all away; fit again without it",
                TIME,
            )
