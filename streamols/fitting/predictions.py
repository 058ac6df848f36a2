"""A prediction, with its interval, for each row of some sources."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import count

import numpy as np
import polars as pl

from streamols.data.feature_screen import faults_of_features
from streamols.data.keys import KeySlots
from streamols.data.method import Method
from streamols.fitting.row_results import RowResults
from streamols.models.grouped import Grouped
from streamols.models.model import Model
from streamols.results.fit import Fit
from streamols.results.group_fits import GroupFits
from streamols.sources.bad_rows import set_aside
from streamols.sources.batch import SourceBatch
from streamols.sources.selection import ColumnContent, WantedColumns
from streamols.sources.settings import Settings
from streamols.sources.source import Notify
from streamols.sources.source_columns import (
    NamedColumns,
    as_text,
    holds_labels,
    key_columns,
    recall_contents,
    value_columns,
    with_input_columns,
)

_RESULTS = ("prediction", "low", "high")
_KEYS_KEPT = 10_000


class Predictions(RowResults):
    """Each row is predicted by its own group's fit or fixed effect, if the model has those.

    Args:
        model: Says what each column holds.
        method: How it was solved, and the coverage of the intervals.
        solved: Its fit, or the fits of its groups.
        settings, notify: As for `open_fit_run`.
        mean: Whether the intervals are for the mean, and not for a new outcome.
        weight: The column of the new rows' precision weights.
        keep: More columns, or patterns, to copy to the results.
    """

    def __init__(
        self,
        model: Model,
        method: Method,
        solved: Fit | GroupFits,
        settings: Settings,
        notify: Notify,
        *,
        mean: bool = False,
        weight: str | None = None,
        keep: Sequence[str] = (),
    ) -> None:
        self._solved = solved
        self._level = method.level
        self._mean = mean
        self._weight = weight
        self._keys = _key_names(model, method)
        self._features = _feature_names(solved)
        schema = model.state().schema
        self._numbers = [name for name in self._features if not holds_labels(schema, name)]
        if isinstance(solved, Fit) and isinstance(model, Grouped):
            self._state_key = lru_cache(_KEYS_KEPT)(_key_speller(model))

        roles = dict.fromkeys([*self._keys, *self._features], ColumnContent.LABEL)
        roles |= {name: ColumnContent.MEASURE for name in self._numbers if name not in self._keys}
        if weight:
            roles[weight] = ColumnContent.NUMBER
        if not roles and not keep:
            option = settings.spell("keep")
            raise ValueError(f"the model has no features, so name a column to read with {option}")
        columns = WantedColumns([], roles, kept=keep, weight=weight)
        recall_contents(columns, schema, model.ledger.contents, has_rows=model.nobs > 0)
        super().__init__(columns, settings, notify)

    def _values(self, rows: pl.DataFrame, names: list[str]) -> NamedColumns:
        """A number that was also a key of the model is read as a label, and gets its type back."""
        contents = self._columns.contents
        keys = [name for name in self._numbers if contents[name] is ColumnContent.LABEL]
        return value_columns(rows, names) | key_columns(rows, keys)

    def _screen(self, batch: SourceBatch) -> None:
        names = as_text([*self._numbers, self._weight])
        if names and len(batch.frame):
            values = self._values(batch.frame, names)
            set_aside(batch, faults_of_features(values, self._numbers, self._weight))

    def _tables(self, batches: Iterator[SourceBatch]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            results = dict(zip(_RESULTS, self._figures(batch.frame), strict=True))
            inputs = [*self._columns.kept, *self._keys, *self._features]
            yield with_input_columns(results, batch.frame, inputs, self._columns)

    def _row_keys(self, rows: pl.DataFrame) -> Iterator[Hashable]:
        parts = list(key_columns(rows, self._keys).values())
        if len(parts) == 1:
            return iter(parts[0])
        return zip(*parts, strict=True)

    def _figures(self, rows: pl.DataFrame) -> tuple[np.ndarray, ...]:
        solved = self._solved
        X = self._values(rows, self._features) or np.empty((len(rows), 0))
        weights = rows[self._weight].to_numpy() if self._weight else 1.0
        keys: object = None
        if isinstance(solved, GroupFits):
            keys = key_columns(rows, self._keys)
        elif solved.keys:
            keys = np.fromiter(map(self._state_key, self._row_keys(rows)), object, len(rows))
        return solved.forecast(X, self._level, w=weights, mean=self._mean, keys=keys)


def _key_speller(model: Grouped) -> Callable[[Hashable], Hashable]:
    """Turns a source's key into the model's own, which may be a date where the source has text."""
    keys = list(model)
    slots = KeySlots(zip(keys, count()))

    def state_key(key: Hashable) -> Hashable:
        slot = slots.find(key)
        return key if slot is None else keys[slot]

    return state_key


def _key_names(model: Model, method: Method) -> list[str]:
    """The columns that choose a row's fit or its fixed effect."""
    if not isinstance(model, Grouped) or (method.cluster and not method.absorb):
        return []
    if not model.key_names or not len(model):
        raise ValueError("the state has no groups, or its keys have no column names")
    return as_text(model.key_names)


def _feature_names(solved: Fit | GroupFits) -> list[str]:
    fit = next(iter(solved.values())) if isinstance(solved, GroupFits) else solved
    if not all(isinstance(name, str) for name in fit.features):
        raise ValueError("the state's features must have text for names, to be found in a source")
    return as_text(fit.features)
