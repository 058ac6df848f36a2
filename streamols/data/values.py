"""What a single value means: a number, a level, a key, or nothing."""

import datetime as dt
import enum
import math
import numbers
import re
import time
from abc import ABC
from collections.abc import Hashable
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from streamols.errors import DataError
from streamols.kernels.limits import LARGEST_VALUE

# What a key may be made of. Each can be saved.
KEY_TYPES = (str, bytes, int, float, Decimal, dt.date, dt.timedelta, UUID)

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_NUMERAL = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*")


class ForeignTime(ABC):  # noqa: B024
    """An adapter registers here a library's own type of time, whose `float` is in seconds."""


_TIME_TYPES = (dt.date, dt.timedelta, np.datetime64, np.timedelta64, ForeignTime)


def reads_as_number(text: str) -> bool:
    return _NUMERAL.fullmatch(text) is not None


def is_missing(value: object) -> bool:
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return True
    if isinstance(value, Decimal):
        return value.is_nan()
    return isinstance(value, float | np.generic) and bool(value != value)


def is_time(value: object) -> bool:
    return isinstance(value, _TIME_TYPES)


def is_in_months(value: object) -> bool:
    """Whether it is numpy timedeltas of months or years, which are no set number of seconds."""
    if not isinstance(value, np.ndarray | np.timedelta64) or value.dtype.kind != "m":
        return False
    return np.datetime_data(value.dtype)[0] in ("M", "Y")


def seconds(times: Any) -> Any:
    """numpy datetimes as seconds since 1970, or timedeltas as seconds. NaT becomes NaN."""
    if is_in_months(times):
        raise DataError("timedeltas of months or years have no fixed length; convert them to days")
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")


def to_number(value: Any, column: Hashable) -> float:
    """A value as a float64, NaN if it is missing. Naive datetimes are taken to be in UTC."""
    if type(value) is float:
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if is_missing(value):
        return math.nan
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(seconds(value))
    if isinstance(value, numbers.Real | Decimal | np.bool_):
        try:
            return float(value)
        except OverflowError:
            return math.inf
    if isinstance(value, dt.timedelta):
        return value / dt.timedelta(seconds=1)
    if isinstance(value, dt.date):
        moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
        aware = moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)
        return (aware - _EPOCH) / dt.timedelta(seconds=1)
    if isinstance(value, ForeignTime):
        return float(value)  # type: ignore[arg-type]
    shown = repr(str(value)) if isinstance(value, str) else repr(value)
    kind = "text" if isinstance(value, str) else f"a {type(value).__name__}"
    cause = f"{shown[:60]} is {kind}, not a number"
    if isinstance(value, str) and _ISO_DAY.match(value):
        cause += "; convert the column to dates"
    raise DataError(cause, column)


def latest_live_time() -> float:
    """A day ahead of the clock. A live row from after it would age every other row away."""
    return time.time() + 86_400.0


def out_of_range(value: float, column: Hashable, row: int | None = None) -> DataError:
    """The error for a value that is infinite or too large, or else for a negative weight."""
    if math.isinf(value):
        return DataError(f"the value is infinite ({value})", column, row)
    if abs(value) > LARGEST_VALUE:
        return DataError(f"{value:g} is over the size limit of {LARGEST_VALUE:g}", column, row)
    return DataError(f"the weight {value:g} is negative", column, row)


def checked_number(value: object, column: Hashable) -> float:
    """As `to_number`, but it refuses a value that is too large to sum."""
    number = to_number(value, column)
    if abs(number) > LARGEST_VALUE:
        raise out_of_range(number, column)
    return number


def plain(value: Any) -> Any:
    """A name, key or level as a built-in value, the same whichever library it came from."""
    value = _without_numpy(value)
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    # A column of integers turns to floats when it gains a null.
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return int(value)
    if isinstance(value, dt.datetime):
        utc = value.astimezone(dt.UTC) if value.tzinfo else value
        if utc.time() == dt.time():  # a column of dates turns to midnights in pandas
            return utc.date()
        return dt.datetime.combine(utc.date(), utc.time())
    if type(value).__name__ in ("Interval", "Period"):
        return str(value)
    if isinstance(value, enum.Enum):
        return value.value
    return value


def _without_numpy(value: Any) -> Any:
    """A time with nanoseconds becomes text, since Python's own times cannot hold them."""
    if getattr(value, "nanosecond", 0):
        value = value.to_datetime64()
    if isinstance(value, np.datetime64 | np.timedelta64):
        coarse = value if value.dtype == "M8[D]" else value.astype(f"{value.dtype.kind}8[us]")
        return coarse.item() if coarse == value else str(value)
    if isinstance(value, np.floating):  # a long double has no item
        return float(value)
    if isinstance(value, np.generic):
        return value.item()
    return value


def plain_name(name: Any) -> Any:
    """A column's name as `plain` gives it, unless rows would then not find it, as with an Enum."""
    simple = plain(name)
    return simple if simple in {name} else name


def to_label(value: Any, column: Hashable) -> str:
    """A level's label. 1, 1.0 and "1" are one level."""
    value = plain(value)
    if not isinstance(value, KEY_TYPES) or isinstance(value, bytes):
        raise DataError(f"a {type(value).__name__} cannot be a level of a category", column)
    if isinstance(value, float) and math.isinf(value):
        raise out_of_range(value, column)
    label = str(value)
    try:
        label.encode()
    except UnicodeEncodeError:  # half of a surrogate pair, which could be neither shown nor sent
        raise DataError(f"{label!r} is not valid Unicode", column) from None
    return label


def sorted_labels(labels: list[str]) -> list[str]:
    """Labels in numeric order if they are all numbers, else in text order."""
    by_text = sorted(labels)
    return sorted(by_text, key=float) if all(map(reads_as_number, labels)) else by_text
