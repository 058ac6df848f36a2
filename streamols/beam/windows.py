"""Checks that Beam's windows, which go by each element's timestamp, hold the right rows."""

from __future__ import annotations

from collections.abc import Hashable

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import Sessions, WindowFn
from apache_beam.utils.timestamp import Timestamp

from streamols.data.spans import FIRST_SECOND, LAST_SECOND


def unstamped(what: str) -> ValueError:
    return ValueError(
        f"windows go by timestamps, and {what} have none, so every row would fall in one window; "
        "read the rows with ReadEvents, or wrap each in a TimestampedValue before WindowInto"
    )


def refuse_windowed_files(rows: beam.PCollection) -> None:
    """Refuse blocks that came from `ReadBlocks` with no step that could have stamped them."""
    if getattr(rows, "holds_file_blocks", False):
        raise unstamped("the blocks of ReadBlocks")
    step = rows.producer
    if step is not None and isinstance(step.transform, beam.WindowInto | beam.Flatten):
        for source in step.inputs:
            refuse_windowed_files(source)


def check_block_fits(
    windows: WindowFn, stamp: Timestamp, times: np.ndarray, column: Hashable
) -> None:
    """Refuse a block whose timestamp puts some of its rows in windows that are not theirs."""
    known = times[~np.isnan(times)]
    if not len(known):
        return
    for time in (float(known.min()), float(known.max())):
        if not FIRST_SECOND <= time < LAST_SECOND:
            raise ValueError(
                f"a block has a row whose {column!r} is {time:.15g}, which is no date in seconds "
                "since 1970, so its window cannot be told; name the unit with time_unit=, and "
                "give any half_life in seconds or with a unit"
            )
        if not _share_windows(windows, stamp, Timestamp(time)):
            raise ValueError(
                f"a block stamped {float(stamp):.15g} has a row whose {column!r} is {time:.15g} "
                "seconds, which belongs in another window; stamp each row by itself, or split "
                "the block by window first"
            )


def _share_windows(windows: WindowFn, one: Timestamp, other: Timestamp) -> bool:
    if isinstance(windows, Sessions):  # those that overlap become one
        return abs(float(one) - float(other)) < float(windows.gap_size)
    these = windows.assign(WindowFn.AssignContext(one))
    those = windows.assign(WindowFn.AssignContext(other))
    return list(these) == list(those)
