"""`predict`: one row out for each row in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from streamols.cli.solving import Method
from streamols.cli.spec import keys_of, table_of
from streamols.cli.states import Saved
from streamols.cli.tables import Destination, beside, stream_rows
from streamols.data.keys import plain_key
from streamols.sources.feed import Feed
from streamols.sources.selection import ColumnContent, WantedColumns
from streamols.sources.settings import Settings

_RESULTS = ("prediction", "low", "high")
_KEYS_KEPT = 10_000


def _columns(
    saved: Saved, features: list[str], keys: Sequence[str], kept: Sequence[str], weight: str | None
) -> WantedColumns:
    levels = saved.model.state().schema.level_columns
    kinds = {
        name: ColumnContent.LABEL if name in levels else ColumnContent.MEASURE for name in features
    }
    roles = (
        dict.fromkeys(keys, ColumnContent.LABEL)
        | kinds
        | ({weight: ColumnContent.NUMBER} if weight else {})
    )
    if not roles and not kept:
        raise ValueError("the model has no features, so name a column to read with --keep")
    columns = WantedColumns([], roles, kept=kept, weight=weight)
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
    solved = method.solve(saved.model)
    is_grouped = isinstance(solved, Mapping)
    keys = saved.keys if is_grouped else solved.keys
    if (is_grouped and not solved) or ((is_grouped or method.absorb) and not keys):
        raise ValueError("the state has no groups, or its keys have no column names")
    features = list((next(iter(solved.values())) if is_grouped else solved).features)
    if not all(isinstance(name, str) for name in features):
        raise ValueError("the state's features must have text for names, to be found in a source")
    columns = _columns(saved, features, keys, keep, weight)

    @lru_cache(_KEYS_KEPT)
    def state_key(key: Any) -> Any:
        """A source's 7 is a number, where a state that was made in Python may have "7"."""
        if plain_key(key) is None or key in saved.model:
            return key
        return tuple(map(str, key)) if isinstance(key, tuple) else str(key)

    @lru_cache(_KEYS_KEPT)
    def fit_of(key: Any) -> Any:
        return solved.get(key)

    def row_keys(rows: pl.DataFrame) -> Iterator[Any]:
        for parts in zip(*keys_of(rows, keys).values(), strict=True):
            yield state_key(parts if len(keys) > 1 else parts[0])

    def figures(fit: Any, rows: pl.DataFrame) -> np.ndarray:
        X, w = table_of(rows, features), rows[weight].to_numpy() if weight else 1.0
        absorbed = np.fromiter(row_keys(rows), object, len(rows)) if fit.keys else None
        return np.array(fit.forecast(X, level, w=w, mean=mean, keys=absorbed))

    def by_group(rows: pl.DataFrame) -> np.ndarray:
        found, members = np.full((len(_RESULTS), len(rows)), np.nan), dict[Any, list[int]]()
        for at, key in enumerate(row_keys(rows)):
            members.setdefault(key, []).append(at)
        for key, places in members.items():
            if (fit := fit_of(key)) is not None:
                found[:, places] = figures(fit, rows[places])
        return found

    def results(batches: Iterator[Any]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            found = by_group(batch.frame) if is_grouped else figures(solved, batch.frame)
            order = [*columns.kept, *keys, *features]
            yield beside(batch.frame, order, columns, dict(zip(_RESULTS, found, strict=True)))

    return stream_rows(Feed(sources, settings, columns), results, destination)
