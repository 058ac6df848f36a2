"""Telling a false time, such as milliseconds among seconds, from the end of an idle gap.

Either one ages every other row away. But a clock that counts from 1970 cannot grow 64-fold, however
long a stream is idle. So a model counts its rows by the size of their time, in powers of two, and
sizes with such a gap between them are of different eras. New rows from another era than the model's
are refused, and a model that has come to hold two eras is not solved. The counts add up, so such
rows are an error in any order, and however they were split.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamols.data.faults import STOP_AT_FIRST, FaultPolicy
from streamols.data.schema import TIME
from streamols.errors import DataError
from streamols.kernels.limits import LARGEST_VALUE

# 1987 in seconds. A clock below it may have started from 0, and can then grow by any factor.
LEAST_CALENDAR_TIME = 2.0**29
FALSE_FACTOR = 64.0
# After so many half-lives, the rows from before a jump have no weight to speak of.
ERASING_SPANS = 64.0
# With fewer rows than this, it may well be the model's own clock that is false.
ROWS_TO_TRUST_A_CLOCK = 16


def _size_of(time: float) -> int:
    return math.frexp(time)[1]


def _are_calendar_times(times: np.ndarray) -> np.ndarray:
    return (times >= np.float64(LEAST_CALENDAR_TIME)) & (times <= np.float64(LARGEST_VALUE))


def are_impossibly_apart(earlier: float, later: float) -> bool:
    return earlier >= LEAST_CALENDAR_TIME and later > FALSE_FACTOR * earlier


class _Era(NamedTuple):
    """Times from `start` up to `stop`, with no impossible gap among them."""

    start: float
    stop: float
    rows: int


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
        are_all_counted = least >= LEAST_CALENDAR_TIME and most <= LARGEST_VALUE
        if are_all_counted and _size_of(least) == _size_of(most):
            return cls({_size_of(most): len(times)})
        sizes = np.frexp(times[_are_calendar_times(times)])[1]
        return cls({size: count for size, count in enumerate(np.bincount(sizes).tolist()) if count})

    def __add__(self, other: TimeSizes) -> TimeSizes:
        if not other.counts:
            return self
        return TimeSizes(Counter(self.counts) + Counter(other.counts))

    def _eras(self) -> list[_Era]:
        """The earliest first."""
        eras: list[_Era] = []
        for size, rows in sorted(self.counts.items()):
            start = 2.0 ** (size - 1)
            if eras and start < FALSE_FACTOR * eras[-1].stop:
                eras[-1] = _Era(eras[-1].start, 2 * start, eras[-1].rows + rows)
            else:
                eras.append(_Era(start, 2 * start, rows))
        return eras

    def blame_false_rows(
        self,
        times: np.ndarray | None,
        span: float,
        start: int = 0,
        policy: FaultPolicy = STOP_AT_FIRST,
    ) -> None:
        """Find the false times among those of new rows, which these counts include.

        The true era is that of the earlier rows. If there are none, it is that of most new rows.
        """
        if times is None or len(self.counts) < 2:
            return
        eras = self._eras()
        if len(eras) < 2 or eras[-1].stop <= ERASING_SPANS * span:
            return
        times = times.astype(np.float64, copy=False)
        earlier = Counter(self.counts) - Counter(TimeSizes.of(times).counts)
        if earlier:
            earliest = 2.0 ** (min(earlier) - 1)
            era = next(era for era in eras if earliest < era.stop)
        else:
            era = max(eras, key=lambda era: era.rows)

        is_false = times >= era.stop
        if not earlier or era.rows >= ROWS_TO_TRUST_A_CLOCK:
            is_false |= times < era.start
        for row in np.flatnonzero(is_false & _are_calendar_times(times)):
            policy.blame(np.array([start + row]), _false_time(times[row], era))

    def refuse_false_clock(self, clock: float, span: float) -> None:
        """Refuse to solve a model whose clock is of a later era than some of its rows."""
        if len(self.counts) < 2 or clock <= ERASING_SPANS * span:
            return
        first, *later = self._eras()
        if later and clock >= later[0].start:
            raise DataError(
                f"a row had the time {clock:.17g}, impossibly far past those of other rows, which "
                f"are under {first.stop:.3g}, and it has aged them all away; fit again with every "
                "time in one unit",
                TIME,
            )


def _false_time(time: float, era: _Era) -> DataError:
    if time < era.start:
        fault = f"before those of the other rows, which are at least {era.start:.3g}"
    else:
        fault = (
            f"past those of the other rows, which are under {era.stop:.3g}, "
            "and would age them all away"
        )
    return DataError(f"the time {time:.17g} is impossibly far {fault}; check its unit", TIME)
