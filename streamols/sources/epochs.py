"""Telling times in seconds since 1970 from times in a finer unit."""

import numpy as np

from streamols.data.spans import LAST_SECOND


def are_past_any_date(times: np.ndarray) -> bool:
    """Whether there are times, and all are too large to be seconds, as milliseconds are."""
    return bool(np.fmin.reduce(times, initial=np.nan, dtype=np.float64) > LAST_SECOND)
