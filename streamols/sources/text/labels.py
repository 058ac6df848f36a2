"""Levels and keys that are the same whichever format held them."""

import numpy as np
import polars as pl

from streamols.sources.text.dates import seconds


def as_labels(column: pl.Series) -> pl.Series:
    """A column as text in which 1, 1.0 and "1" are one label."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
    text = (seconds(column) if column.dtype == pl.Duration else column).cast(pl.String)
    if column.dtype.is_decimal():
        text = text.str.replace(r"\.0+$", "")
    levels = text.unique().drop_nulls()
    tidy = (
        levels.str.normalize("NFC")
        .str.replace(r"^(-?\d+)[.,](0|00|0{4,})$", "$1")  # 1.000 may be a thousand
        .str.replace(r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.0+)?(Z|\+00:00)?$", "$1 $2")
        .replace({"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"})
    )
    return text if tidy.equals(levels) else text.replace(levels, tidy)


def as_keys(labels: pl.Series) -> pl.Series | np.ndarray:
    """Labels as Python would give them: 7 is a number, but 007 is text. A mix is an array."""
    numbers = labels.cast(pl.Int64, strict=False)
    is_number = numbers.cast(pl.String) == labels
    if is_number.sum() == labels.count():
        return numbers
    if not is_number.any():
        return labels
    cells = zip(is_number, numbers, labels, strict=True)
    return np.array([number if whole else text for whole, number, text in cells], object)
