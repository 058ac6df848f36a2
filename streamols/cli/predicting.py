"""`predict`: one row out for each row in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from ..inputs.keys import plain_key
from ..reading.columns import Columns, Kind
from .solving import Method
from .sources.feed import Feed
from .sources.settings import Settings
from .spec import keys_of, table_of
from .states import Saved
from .tables import Destination, beside, stream_rows

_RESULTS = ("prediction", "low", "high")
_FITS_KEPT = 10_000


def _columns(
    saved: Saved, features: list[str], keys: Sequence[str], kept: Sequence[str], weight: str | None
) -> Columns:
    levels = saved.model.state().schema.level_columns
    kinds = {name: Kind.LABEL if name in levels else Kind.MEASURE for name in features}
    roles = dict.fromkeys(keys, Kind.LABEL) | kinds | ({weight: Kind.NUMBER} if weight else {})
    if not roles and not kept:
        raise ValueError("the model has no features, so name a column to read with --keep")
    columns = Columns([], roles, kept=kept, weight=weight)
    saved.prime(columns)
    return columns


def predict(
    saved: Saved,
    sources: Sequence[str],
    method: Method,
    settings: Settings,
    destination: Destination,
    *,
    keep: Sequence[str],
    level: float,
    mean: bool,
    weight: str | None,
) -> int:
    if method.absorb:
        raise ValueError("--absorb leaves out each group's own level, so it cannot predict")
    solved = method.solve(saved.model)
    keys = saved.keys if isinstance(solved, Mapping) else ()
    if isinstance(solved, Mapping) and not (keys and solved):
        raise ValueError("the state has no groups, or its keys have no column names")
    features = list((next(iter(solved.values())) if keys else solved).features)
    if not all(isinstance(name, str) for name in features):
        raise ValueError("the state's features must have text for names, to be found in a source")
    columns = _columns(saved, features, keys, keep, weight)

    @lru_cache(_FITS_KEPT)
    def fit_of(key: Any) -> Any:
        """A source's 7 is a number, where a state that was made in Python may have "7"."""
        as_text = tuple(map(str, key)) if isinstance(key, tuple) else str(key)
        return solved.get(key) or (solved.get(as_text) if plain_key(key) is not None else None)

    def figures(fit: Any, rows: pl.DataFrame) -> np.ndarray:
        X, w = table_of(rows, features), rows[weight].to_numpy() if weight else 1.0
        return np.array(fit.forecast(X, level, w=w, mean=mean))

    def by_group(rows: pl.DataFrame) -> np.ndarray:
        found, members = np.full((len(_RESULTS), len(rows)), np.nan), dict[Any, list[int]]()
        for at, key in enumerate(zip(*keys_of(rows, keys).values(), strict=True)):
            members.setdefault(key if len(keys) > 1 else key[0], []).append(at)
        for key, places in members.items():
            if (fit := fit_of(key)) is not None:
                found[:, places] = figures(fit, rows[places])
        return found

    def results(batches: Iterator[Any]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            found = by_group(batch.frame) if keys else figures(solved, batch.frame)
            order = [*columns.kept, *keys, *features]
            yield beside(batch.frame, order, columns, dict(zip(_RESULTS, found, strict=True)))

    return stream_rows(Feed(sources, settings, columns), results, destination)
