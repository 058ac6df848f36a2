"""Levels and keys that are the same whichever format held them."""

import datetime as dt
from collections.abc import Collection, Hashable

import numpy as np
import polars as pl

from streamols.data.keys import key_from_label
from streamols.sources.text.dates import seconds

# Only these labels need a look in Python, since any other can only mean itself.
_MAY_MEAN_A_VALUE = r"^(-?\d[-+\d.:eE TZ]*|True|False)$"
_LARGEST_EXACT_INTEGER = 2**53


def as_labels(column: pl.Series) -> pl.Series:
    """A column as text in which 1, 1.0 and "1" are one label."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif column.dtype == pl.Duration:
        column = seconds(column)
    text = column.cast(pl.String)
    if column.dtype.is_decimal():
        text = text.str.replace(r"\.0+$", "")
    levels = text.unique().drop_nulls()
    tidy = (
        levels.str.normalize("NFC")
        .str.replace(r"^(-?\d+)[.,](0|00|0{4,})$", "$1")  # 1.000 may be a thousand.
        .str.replace(r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.0+)?(Z|\+00:00)?$", "$1 $2")
        .replace({"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"})
    )
    if tidy.equals(levels):
        return text
    return text.replace(levels, tidy)


def as_keys(labels: pl.Series) -> pl.Series | np.ndarray:
    """The keys that labels mean, as Python would give them.

    Args:
        labels: What `as_labels` gave.

    Returns:
        A series if one type can hold the keys, and otherwise an array of objects.

    Example:
        >>> as_keys(pl.Series(["7", "007", "True", "0.00001"])).tolist()
        [7, '007', True, 1e-05]
    """
    labels = labels.cast(pl.String)
    integers = labels.cast(pl.Int64, strict=False)
    if (integers.cast(pl.String) == labels).sum() == labels.count():
        return integers

    levels = labels.unique().drop_nulls()
    candidates = levels.filter(levels.str.contains(_MAY_MEAN_A_VALUE))
    keys = {label: key_from_label(label) for label in candidates}
    if all(key == label for label, key in keys.items()):
        return labels
    if len(keys) == len(levels) and (typed := _in_one_type(keys.values())) is not None:
        return labels.replace_strict(candidates, typed, return_dtype=typed.dtype)

    table = np.array([*(keys.get(label, label) for label in levels), None], object)
    codes = labels.cast(pl.Enum(levels)).to_physical().cast(pl.Int64).fill_null(-1)
    return table[codes.to_numpy()]


def _in_one_type(keys: Collection[Hashable]) -> pl.Series | None:
    """The keys as a series, if that changes the meaning of none of them."""
    types = set(map(type, keys))
    if types in ({bool}, {dt.date}):
        return pl.Series(list(keys))
    if types <= {dt.date, dt.datetime}:  # A midnight means its date.
        return pl.Series([dt.datetime.fromisoformat(str(key)) for key in keys])
    is_too_large = any(isinstance(key, int) and abs(key) > _LARGEST_EXACT_INTEGER for key in keys)
    if types <= {int, float} and not is_too_large:  # A whole float means its integer.
        return pl.Series(list(keys), dtype=pl.Float64)
    return None
