"""Telling times in seconds since 1970 from times in a finer unit."""

import numpy as np

YEAR_1 = -62_135_596_800
YEAR_9999 = 253_370_764_800


def are_past_any_date(times: np.ndarray) -> bool:
    """Whether there are times, and all are too large to be seconds, as milliseconds are."""
    return bool(np.fmin.reduce(times, initial=np.nan, dtype=np.float64) > YEAR_9999)
