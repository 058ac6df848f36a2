"""Dates as people write them, as seconds since 1970. One with no zone is in UTC."""

from __future__ import annotations

from dataclasses import dataclass, field

import polars as pl

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE_LIKE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)|\d{8}T\d+Z?"
    rf"|([a-z]{{3,9}},? )?(\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?,? )(\d{{4}}|\d\d))([T ,].*)?$"
)
_DAY_OR_MONTH = r"^(\d\d?)[-/](\d\d?)[-/]\d\d"
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y"),
    *("%d %B %Y", "%B %d, %Y", "%B %d %Y", "%a, %d %B %Y", "%A, %B %d, %Y"),
)
_ORDERED_DAYS = {
    None: (),
    "dmy": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"),
    "mdy": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"),
}
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_ZONES = ("", "%#z", " %#z", " UTC", " GMT")
_YEAR_1000 = -3.1e10  # %Y also reads "24", as the year 24
_MOST_ATTEMPTS = 20


def seconds(times: pl.Series) -> pl.Series:
    """Dates, datetimes or durations as float seconds."""
    if times.dtype == pl.Date:
        return times.to_physical().cast(pl.Float64) * 86_400.0
    per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9}[getattr(times.dtype, "time_unit", "ns")]
    ticks = times.to_physical()
    return (ticks // per_second).cast(pl.Float64) + (ticks % per_second) / per_second


def _parsed(text: pl.Series, form: str) -> pl.Series:
    times = seconds(text.str.to_datetime(form, time_unit="us", strict=False, cache=False))
    return times.set(times < _YEAR_1000, None)


@dataclass
class Dates:
    """One source's order of day and month, and the formats that it has used."""

    order: str | None = None
    _used: list[str] = field(default_factory=list)

    def _learn_order(self, text: pl.Series) -> None:
        parts = text.str.extract_groups(_DAY_OR_MONTH).struct.unnest().cast(pl.Int32)
        day_first, month_first = (int((part > 12).sum()) for part in parts)
        if day_first != month_first:
            self.order = "dmy" if day_first > month_first else "mdy"

    def _form_of(self, value: pl.Series) -> str | None:
        has_clock = ":" in value[0]
        clocks = [gap + clock for gap in ("T", " ", ", ") for clock in _CLOCKS]
        endings = [clock + zone for zone in _ZONES for clock in clocks] if has_clock else [""]
        for day in (*_DAYS, *_ORDERED_DAYS[self.order]):
            start = value.str.to_date(day, strict=False, exact=False)[0]
            for ending in endings if start else ():
                if _parsed(value, day + ending)[0] is not None:
                    return day + ending
        compact = ("%Y%m%dT%H%M%S", "%Y%m%dT%H%M%S%#z")
        return next((form for form in compact if _parsed(value, form)[0] is not None), None)

    def read(self, text: pl.Series) -> pl.Series:
        """Seconds, null where a value is not surely a date."""
        times = pl.repeat(None, len(text), dtype=pl.Float64, eager=True).alias(text.name)
        for form in self._used:
            times = times.fill_null(_parsed(text, form))
            if times.null_count() == text.null_count():
                return times
        if self.order is None:
            self._learn_order(text)
        untried = text.str.contains(DATE_LIKE).fill_null(False)
        for _ in range(_MOST_ATTEMPTS):
            if not len(rows := (untried & times.is_null()).arg_true()):
                break
            if found := self._form_of(text[rows[:1]]):
                self._used.append(found)
                times = times.fill_null(_parsed(text, found))
            untried &= text != text[rows[0]]
        return times

    def have_two_readings(self, text: pl.Series) -> pl.Series:
        return text.str.contains(_DAY_OR_MONTH) & (self.order is None)
