"""Predictions from a saved state, through Beam's `RunInference`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from apache_beam.ml.inference.base import ModelHandler, PredictionResult

from streamols.beam.elements import as_row, not_a_row
from streamols.beam.state_io import read_state
from streamols.data.description import Description
from streamols.data.dict_rows import RawRow, table_of_dicts
from streamols.errors import StateError
from streamols.inference.figures import check_level
from streamols.models.accumulator import Accumulator
from streamols.models.grouped import Grouped
from streamols.models.window import Window
from streamols.state.saved.envelope import FilePath


def _with_columns_named(model: Accumulator | Grouped | Window) -> Description:
    """The model's description, with the columns and categories that it learned from its rows."""
    description = replace(model.description, categories=tuple(model.state().schema.level_columns))
    if description.reads_raw_rows:
        return description
    return replace(description, features=model.features, targets=model.targets)


class _SolvedState:
    """A saved state's fit, or its fit for each key."""

    def __init__(self, model: Accumulator | Grouped | Window, choices: dict[str, Any]) -> None:
        self._description = _with_columns_named(model)
        if isinstance(model, Grouped) and not model.key_names:
            raise StateError("the state does not name its key columns; save it with by=")
        self._solved = model.solve(**choices)

    def predict(self, rows: list[RawRow], level: float | None) -> np.ndarray:
        """A row of figures for each row: its forecast, and with a `level` also the interval."""
        table = table_of_dicts(self._description, rows)
        if level is None:
            return np.column_stack([self._solved.predict(table)])
        return np.column_stack(self._solved.forecast(table, level))


class OLSModelHandler(ModelHandler):
    """For `RunInference`: predicts dicts, `beam.Row`s and NamedTuples from a saved state.

    A state that was fitted by key uses each row's own fit. A missing value, or an unseen level or
    key, gives NaN.

    Args:
        path: The saved state, on any of Beam's file systems.
        level: That of a prediction interval. With it, each `inference` is (forecast, low, high)
            instead of one float.
        **choices: The arguments of `Accumulator.solve`.

    Example:
        rows | RunInference(OLSModelHandler("monday.ols", level=0.95))
    """

    def __init__(self, path: FilePath, *, level: float | None = None, **choices: Any) -> None:
        super().__init__()
        if level is not None:
            check_level(level)
        self._path = os.fspath(path)
        self._level = level
        self._choices = choices

    def load_model(self) -> _SolvedState:
        return _SolvedState(read_state(self._path), self._choices)

    def update_model_path(self, model_path: str | None = None) -> None:
        self._path = model_path or self._path

    def get_metrics_namespace(self) -> str:
        return "streamols"

    def run_inference(
        self,
        batch: Sequence[object],
        model: _SolvedState,
        inference_args: dict[str, Any] | None = None,
    ) -> list[PredictionResult]:
        rows = []
        for element in batch:
            row = as_row(element)
            if row is None:
                raise not_a_row(element)
            rows.append(row)
        results = []
        for element, figures in zip(batch, model.predict(rows, self._level).tolist(), strict=True):
            inference = figures[0] if self._level is None else tuple(figures)
            results.append(PredictionResult(element, inference, self._path))
        return results
