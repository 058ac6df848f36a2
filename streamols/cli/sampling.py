"""The part of a path that is kept to draw."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from streamols.cli.tables import stacked

_PLOTTED_ROWS = 2_000


class PathSample:
    """Evenly spaced rows of each key's path, few enough to hold and to draw."""

    def __init__(self, by: Sequence[str]) -> None:
        self.frame, self._by, self._step = pl.DataFrame(), by, 1
        self._seen: dict[str, int] = {}

    def add(self, rows: pl.DataFrame, path: Any, known: int, times: pl.Series | None) -> None:
        from streamols.plot import MOST_PATHS, path_frame

        key = pl.concat_str(self._by, separator=", ") if self._by else pl.lit("")
        keys = rows.with_columns(key.alias("\0"))["\0"]
        frame = path_frame(path)[known:]
        for name in keys.drop_nulls().unique(maintain_order=True).head(MOST_PATHS + 1):
            if name not in self._seen and len(self._seen) > MOST_PATHS:
                continue
            places, start = (keys == name).arg_true(), self._seen.get(name, 0)
            count = pl.Series(np.arange(start, start + len(places)))
            at = (count + 1).alias("row") if times is None else times[places]
            part = frame[places].with_columns(key=pl.lit(name), count=count, at=at)
            self._seen[name] = start + len(places)
            self.frame = stacked([self.frame, part])
        while max(self._seen.values(), default=0) > self._step * _PLOTTED_ROWS:
            self._step *= 2
        if self._seen:
            self.frame = self.frame.filter(pl.col("count") % self._step == 0)
