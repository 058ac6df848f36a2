"""The part of a path that is kept to draw."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from streamols.plot import MOST_PATHS, path_frame, paths_from_frame
from streamols.results.path import Path
from streamols.sources.source_columns import stacked

_PLOTTED_ROWS = 2_000


class PathSample:
    """Evenly spaced rows of each key's path, few enough to hold and to draw."""

    def __init__(self, key_names: Sequence[str]) -> None:
        self._key_names = key_names
        self._frame = pl.DataFrame()
        self._step = 1
        self._rows_by_key: dict[str, int] = {}

    def add(self, path: Path, rows: pl.DataFrame, times: pl.Series | None) -> None:
        """Take the end of a path, which belongs to these rows and times."""
        keys = pl.repeat("", len(rows), eager=True)
        if self._key_names:
            keys = rows.select(pl.concat_str(self._key_names, separator=", ")).to_series()
        figures = path_frame(path).tail(len(rows))
        # One key more than is drawn lets the picture say that there are others.
        for key in keys.drop_nulls().unique(maintain_order=True).head(MOST_PATHS + 1):
            if key not in self._rows_by_key and len(self._rows_by_key) > MOST_PATHS:
                continue
            places = (keys == key).arg_true()
            start = self._rows_by_key.get(key, 0)
            count = pl.Series(np.arange(start, start + len(places)))
            at = (count + 1).alias("row") if times is None else times[places]
            part = figures[places].with_columns(key=pl.lit(key), count=count, at=at)
            self._rows_by_key[key] = start + len(places)
            self._frame = stacked([self._frame, part])
        self._thin_out()

    def _thin_out(self) -> None:
        if not self._rows_by_key:
            return
        while max(self._rows_by_key.values()) > self._step * _PLOTTED_ROWS:
            self._step *= 2
        self._frame = self._frame.filter(pl.col("count") % self._step == 0)

    def draw(self, file: str, target: str) -> None:
        paths_from_frame(self._frame, file, target)
