"""Months, quarters, half-years and weeks, each of which stands for its first day."""

import datetime as dt
import re

import polars as pl

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

# The years and the names are narrow, so that "1000-10" and "Market 2023" stay levels.
_YEAR = r"(1[5-9]\d\d|2[01]\d\d)"
_MONTH_NUMBER = r"(0?[1-9]|1[0-2])"
_PART = (
    r"(q[1-4]|[hs][12]|m\d\d?|w\d\d?|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?"
    r"|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR_FIRST = (rf"{_YEAR}[-/]{_MONTH_NUMBER}", rf"{_YEAR}[-/:. ]?{_PART}")
_YEAR_LAST = (rf"{_MONTH_NUMBER}[-/]{_YEAR}", rf"{_PART}[.,]?[-/ ]?{_YEAR}")
PERIOD_LIKE = rf"(?i)^({'|'.join(_YEAR_FIRST + _YEAR_LAST)})$"

_MONTHS_IN = {"m": 1, "q": 3, "h": 6, "s": 6}


def first_days(text: pl.Series) -> pl.Series:
    """The day on which each period starts, null where a value is no period. Weeks are ISO's.

    Example:
        >>> first_days(pl.Series(["2023Q2", "2023-W05", "soon"])).cast(pl.String).to_list()
        ['2023-04-01', '2023-01-30', None]
    """
    values = text.unique()
    periods = values.filter(values.str.contains(PERIOD_LIKE))
    days = pl.Series([_first_day(period.lower()) for period in periods], dtype=pl.Date)
    if periods.is_empty():
        return days.extend_constant(None, len(text))
    return text.replace_strict(periods, days, default=None, return_dtype=pl.Date)


def _first_day(period: str) -> dt.date | None:
    for pattern in _YEAR_FIRST:
        if found := re.fullmatch(pattern, period):
            return _start_of(found[2], int(found[1]))
    for pattern in _YEAR_LAST:
        if found := re.fullmatch(pattern, period):
            return _start_of(found[1], int(found[2]))
    return None


def _start_of(part: str, year: int) -> dt.date | None:
    """The first day of a part of a year, such as "q2", or None if the year has no such part."""
    if part.isdigit():
        return dt.date(year, int(part), 1)
    if part[:3] in MONTHS:
        return dt.date(year, MONTHS.index(part[:3]) + 1, 1)
    unit = part[0]
    number = int(part[1:])
    try:
        if unit == "w":
            return dt.date.fromisocalendar(year, number, 1)
        return dt.date(year, (number - 1) * _MONTHS_IN[unit] + 1, 1)
    except ValueError:
        return None
