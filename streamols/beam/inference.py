"""Scoring with a saved state, through Beam's `RunInference`."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from apache_beam.ml.inference.base import ModelHandler, PredictionResult

from streamols.beam.formula import Row, as_row, not_a_row
from streamols.beam.states import read_state
from streamols.data.keys import plain_key
from streamols.errors import StateError
from streamols.inference.figures import check_level
from streamols.models.grouped import Grouped
from streamols.state.saved.envelope import FilePath


class _Solved:
    """A saved state's fit, or its fit for each key."""

    def __init__(self, model: Any, choices: dict[str, Any]) -> None:
        self.by: tuple[Hashable, ...] = model.key_names if isinstance(model, Grouped) else ()
        if isinstance(model, Grouped) and not self.by:
            raise StateError("the state does not name its key columns; save it with by=")
        self.fits = model.solve(**choices) if self.by else {(): model.solve(**choices)}
        self.absent = 0.0 if model.description.sparse else None

    def key_of(self, row: Row) -> Hashable:
        return plain_key(row.get(self.by[0]) if len(self.by) == 1 else tuple(map(row.get, self.by)))


class OLSModelHandler(ModelHandler):
    """For `RunInference`: predicts dicts, `beam.Row`s and NamedTuples from a saved state.

    Each `inference` is a float, or with `level` it is (forecast, low, high). A state that was
    fitted by key uses each row's own fit. A missing value, or an unseen level or key, gives NaN.
    `choices` are the arguments of `Accumulator.solve`.
    """

    def __init__(self, path: FilePath, *, level: float | None = None, **choices: Any) -> None:
        super().__init__()
        if level is not None:
            check_level(level)
        self._path, self._level, self._choices = os.fspath(path), level, choices

    def load_model(self) -> _Solved:
        return _Solved(read_state(self._path), self._choices)

    def update_model_path(self, model_path: str | None = None) -> None:
        self._path = model_path or self._path

    def get_metrics_namespace(self) -> str:
        return "streamols"

    def run_inference(
        self, batch: Sequence[Any], model: _Solved, inference_args: Any = None
    ) -> list[PredictionResult]:
        groups: dict[Hashable, dict[int, Row]] = defaultdict(dict)
        for at, element in enumerate(batch):
            if (row := as_row(element)) is None:
                raise not_a_row(element)
            groups[model.key_of(row)][at] = row
        figures = np.full((len(batch), 1 if self._level is None else 3), np.nan)
        for key, rows in groups.items():
            if key not in model.fits:
                continue
            fit, places = model.fits[key], list(rows)
            X = np.empty((len(rows), len(fit.features)), object)
            for at, name in enumerate(fit.features):
                X[:, at] = np.fromiter((r.get(name, model.absent) for r in rows.values()), object)
            found = [fit.predict(X)] if self._level is None else fit.forecast(X, self._level)
            figures[places] = np.column_stack(found)
        results = figures[:, 0].tolist() if self._level is None else map(tuple, figures.tolist())
        return [
            PredictionResult(element, result, self._path)
            for element, result in zip(batch, results, strict=True)
        ]
