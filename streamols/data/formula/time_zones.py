"""A time zone as a table that a kernel can read."""

import datetime as dt
import math
from bisect import bisect_left
from functools import cache
from zoneinfo import ZoneInfo

_FIRST_SECOND = -2_208_988_800  # 1900
_LAST_SECOND = 4_133_980_800  # 2101
_STEP = 5 * 86_400  # no zone has changed its offset and changed it back in less


@cache
def offset_changes(name: str) -> tuple[list[float], list[float]]:
    """The times from which a zone has each offset, and those offsets, both in seconds.

    Before 1900 and after 2100 the offset is infinite, which makes such a time a bad one.
    """
    zone = ZoneInfo(name)
    epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)

    def offset_at(second: int) -> float:
        offset = (epoch + dt.timedelta(seconds=second)).astimezone(zone).utcoffset()
        return (offset or dt.timedelta()).total_seconds()

    times = [-math.inf, float(_FIRST_SECOND)]
    offsets = [math.inf, offset_at(_FIRST_SECOND)]
    for start in range(_FIRST_SECOND, _LAST_SECOND, _STEP):
        if offset_at(start + _STEP) != offsets[-1]:
            seconds = range(start, start + _STEP + 1)
            change = seconds[bisect_left(seconds, True, key=lambda s: offset_at(s) != offsets[-1])]
            times.append(float(change))
            offsets.append(offset_at(change))
    return [*times, float(_LAST_SECOND)], [*offsets, math.inf]
