"""Lengths of time, such as a half-life, and whether they suit the times of the rows.

A span with a unit, such as "7d", is held in seconds and needs times that are datetimes or seconds.
A bare number is in the units of the times themselves, and datetimes have none.
"""

import enum
import math
import re
from collections.abc import Collection, Hashable
from datetime import timedelta
from numbers import Integral

import numpy as np

from streamols.data.values import is_in_months, is_time, to_number
from streamols.errors import DataError

Span = float | timedelta | np.timedelta64 | str

FIRST_SECOND = -62_135_596_800.0  # the start of the year 1
LAST_SECOND = 253_402_300_800.0  # the end of the year 9999

_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SPAN = re.compile(rf"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d)?)\s*({'|'.join(_SECONDS)})?")
_MONTHS = ("M", "MS")  # as numpy and pandas write them
_NO_FIXED_LENGTH = "which have no fixed length, so write it in days, such as '180d'"


class Unit(enum.StrEnum):
    SECONDS = "seconds"
    OWN = "own"  # whatever the times are counted in


def read_span(text: str) -> float | timedelta:
    """A timedelta if the text has a unit, as 7d does, and else a number."""
    parts = _SPAN.fullmatch(text.strip().lower())
    if not parts:
        raise ValueError(f"{text!r} is not a number, or one with ms, s, m, h, d or w")
    if text.rstrip().endswith(_MONTHS):
        raise ValueError(f"{text!r} reads as months, {_NO_FIXED_LENGTH}; minutes are 'm' or 'min'")
    amount, unit = parts.groups()
    if not unit:
        return float(amount)
    try:
        return timedelta(seconds=float(amount) * _SECONDS[unit])
    except OverflowError:
        raise ValueError(f"{text!r} is too long a time") from None


def has_unit(span: object) -> bool:
    return isinstance(span, str) or is_time(span)


def units_of(span: Span | None) -> frozenset[Unit]:
    """What a span requires of the times: one unit, or nothing."""
    if span is None:
        return frozenset()
    return frozenset([Unit.SECONDS if has_unit(span) else Unit.OWN])


def positive_span(span: Span, option: str) -> float:
    """A span as a number, which is in seconds if the span had a unit."""
    length = math.nan
    if isinstance(span, str):
        parts = _SPAN.fullmatch(span.strip().lower())
        if parts and parts[2]:
            length = to_number(read_span(span), option)
    elif is_in_months(span):
        raise ValueError(f"{option} is in months or years, {_NO_FIXED_LENGTH}")
    elif not isinstance(span, bool):
        length = to_number(span, option)
    if not 0 < length < math.inf:
        raise ValueError(
            f"{option} must be a positive number, a timedelta or text such as '7d', not {span!r}"
        )
    return length


def window_lengths(size: int | None, duration: Span | None, option: str) -> tuple[int, float]:
    """A window's length in rows and in time; the one not given is 0."""
    if size is not None and duration is not None:
        raise ValueError(f"pass {option}= or duration=, not both")
    if size is not None and (isinstance(size, bool) or not isinstance(size, Integral) or size < 1):
        raise ValueError(f"{option} must be a positive whole number of rows, not {size!r}")
    span = 0.0 if duration is None else positive_span(duration, "duration")
    return min(int(size or 0), 2**52), span


def check_datetimes_suit(units: Collection[Unit], column: Hashable) -> None:
    """For times that came as dates, datetimes or timedeltas."""
    if Unit.OWN in units:
        raise DataError(
            "it holds dates or times, so a half-life or duration needs a unit: "
            "write it as '7d', '12h' or '30s', or as a timedelta",
            column,
        )


def not_in_seconds(time: float, column: Hashable) -> DataError:
    """For a number past `LAST_SECOND`, where the span had a unit."""
    return DataError(
        f"{time:.17g} is past the year 9999 if it is in seconds, as a span with a unit needs; "
        "convert it to seconds or to a datetime, or give the span as a number in its units",
        column,
    )


def check_is_date(seconds: float, column: Hashable) -> None:
    """For a time that must be a moment in the calendar, as an event's timestamp must."""
    if math.isnan(seconds):
        raise DataError("the time is missing", column)
    if not FIRST_SECOND <= seconds < LAST_SECOND:
        raise DataError(f"{seconds:g} is no date in seconds since 1970", column)
