"""Dates as people write them, as seconds since 1970. One with no zone is in UTC."""

from __future__ import annotations

from dataclasses import dataclass, field

import polars as pl

from streamols.data.description import TICKS_PER_SECOND
from streamols.sources.text.periods import MONTHS, PERIOD_LIKE, first_days

_MONTH = rf"({'|'.join(MONTHS)})[a-z]*\.?"
DAY_LIKE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)|\d{8}T\d+Z?"
    rf"|([a-z]{{3,9}},? )?(\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?,? )(\d{{4}}|\d\d))([T ,].*)?$"
)
_MONTH_AND_NUMBER = rf"(?i)^({'|'.join(MONTHS)})-\d\d$"  # A spreadsheet's "Jan-23" may be a day.
DATE_LIKE = f"{DAY_LIKE}|{PERIOD_LIKE}|{_MONTH_AND_NUMBER}"
_THREE_NUMBERS = r"^(?<first>\d\d?)(?<gap>[-/.])(?<second>\d\d?)[-/.](?<third>\d{4}|\d\d)"
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%d %B %Y", "%B %d, %Y", "%B %d %Y", "%a, %d %B %Y", "%A, %B %d, %Y"),
)
_ORDERED_DAYS = {
    None: (),
    "dmy": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y", "%d.%m.%y"),
    "mdy": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y", "%m.%d.%y"),
    "ymd": ("%y/%m/%d", "%y-%m-%d", "%y.%m.%d"),
}
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_ZONES = ("", "%#z", " %#z", " UTC", " GMT")
_TIMES_OF_DAY = [
    gap + clock + zone for zone in _ZONES for gap in ("T", " ", ", ") for clock in _CLOCKS
]
_COMPACT = ("%Y%m%dT%H%M%S", "%Y%m%dT%H%M%S%#z")
_YEAR_1000 = -3.1e10  # %Y also reads "24", as the year 24
_MOST_ATTEMPTS = 20


def seconds(times: pl.Series) -> pl.Series:
    """Dates, datetimes or durations as float seconds."""
    if times.dtype == pl.Date:
        return times.to_physical().cast(pl.Float64) * 86_400.0
    unit = "ns"  # as for a time of day
    if isinstance(times.dtype, pl.Datetime | pl.Duration):
        unit = times.dtype.time_unit
    per_second = int(TICKS_PER_SECOND[unit])  # A float would round the ticks.
    ticks = times.to_physical()
    return (ticks // per_second).cast(pl.Float64) + (ticks % per_second) / per_second


def _parsed(text: pl.Series, form: str) -> pl.Series:
    times = seconds(text.str.to_datetime(form, time_unit="us", strict=False, cache=False))
    return times.set(times < _YEAR_1000, None)


@dataclass
class Dates:
    """One source's order of day, month and year, and the formats that it has used."""

    order: str | None = None
    _used: list[str] = field(default_factory=list)

    def _learn_order(self, text: pl.Series) -> None:
        """Settle the order if some values rule out the others, as 23-01-28 does not."""
        parts = text.str.extract_groups(_THREE_NUMBERS).struct.unnest().drop_nulls()
        has_long_year = parts["third"].str.len_bytes() == 4
        has_dots = parts["gap"] == "."
        first, second, third = (
            parts[name].cast(pl.Int32, strict=False) for name in ("first", "second", "third")
        )
        starts_with_year = ~first.is_between(1, 31) & ~has_long_year
        ends_with_year = ~third.is_between(1, 31) | (parts["first"].str.len_bytes() == 1)
        # With dots the day comes before the month, which says nothing of dates with slashes.
        has_day_first = (first.is_between(13, 31) & ~has_dots) | (has_dots & ~has_long_year)
        votes = {
            "dmy": (has_day_first & (second <= 12)).sum() if ends_with_year.any() else 0,
            "mdy": ((second > 12) & ~(has_dots & has_long_year)).sum(),
            "ymd": starts_with_year.sum(),
        }
        leaders = [order for order, count in votes.items() if count == max(votes.values())]
        if len(leaders) == 1:
            self.order = leaders[0]

    def _form_of(self, value: pl.Series) -> str | None:
        """The format in which a series of one value is written, if it is a known one."""
        endings = _TIMES_OF_DAY if ":" in value[0] else [""]
        for day in (*_DAYS, *_ORDERED_DAYS[self.order]):
            if value.str.to_date(day, strict=False, exact=False)[0] is None:
                continue
            for ending in endings:
                if _parsed(value, day + ending)[0] is not None:
                    return day + ending
        for form in _COMPACT:
            if _parsed(value, form)[0] is not None:
                return form
        return None

    def read(self, text: pl.Series) -> pl.Series:
        """Seconds, null where a value is not surely a date."""
        times = pl.repeat(None, len(text), dtype=pl.Float64, eager=True).alias(text.name)
        for form in self._used:
            times = times.fill_null(_parsed(text, form))
            if times.null_count() == text.null_count():
                return times
        times = times.fill_null(self._periods(text))
        if self.order is None:
            self._learn_order(text)
        untried = text.str.contains(DAY_LIKE).fill_null(False)
        for _ in range(_MOST_ATTEMPTS):
            rows = (untried & times.is_null()).arg_true()
            if rows.is_empty():
                break
            if found := self._form_of(text[rows[:1]]):
                self._used.append(found)
                times = times.fill_null(_parsed(text, found))
            untried &= text != text[rows[0]]
        return times

    def _periods(self, text: pl.Series) -> pl.Series:
        times = seconds(first_days(text))
        if self.order in ("dmy", "mdy"):  # The year comes last.
            months = text.set(~text.str.contains(_MONTH_AND_NUMBER).fill_null(False), None)
            times = times.fill_null(_parsed("1-" + months, "%d-%b-%y"))
        return times

    def have_two_readings(self, text: pl.Series) -> pl.Series:
        """Which values could be read in more than one order."""
        return text.str.contains(f"{_THREE_NUMBERS}|{_MONTH_AND_NUMBER}") & (self.order is None)
