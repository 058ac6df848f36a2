"""Predictions for a row, a table or a source, from one fit or from the fits of groups."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from streamols.data.table import ColumnLike, TableLike
from streamols.estimators.design import Design
from streamols.estimators.group_prediction import GroupPrediction
from streamols.estimators.new_rows import NewRows, RowsLike
from streamols.estimators.prediction import Prediction
from streamols.results.source_rows import is_source, over_source
from streamols.sources.objects.recognition import DataLike


class Predictor(ABC):
    """What `Fit` and `GroupFits` share. The second applies to each row the fit of its own key."""

    _design: Design

    @property
    @abstractmethod
    def _key_names(self) -> tuple[Hashable, ...]:
        """The key columns that a prediction reads."""

    @abstractmethod
    def _prediction(self, X: RowsLike | DataLike, keys: object) -> Prediction | GroupPrediction: ...

    @abstractmethod
    def _with_margins(
        self, X: RowsLike | DataLike, keys: object, level: float, w: ColumnLike, mean: bool
    ) -> tuple[NewRows, np.ndarray, np.ndarray]:
        """The rows, their predictions, and half the width of their intervals."""

    def predict(self, X: RowsLike | DataLike, *, keys: object = None) -> Any:
        """An array for a table, a float for one row.

        It is NaN for a missing value, an unseen level, or a row that breaks a relation which made
        a term aliased. A row with no key, or an unseen one, takes the mean of any fixed effects,
        and is NaN for the fits of groups.

        Args:
            X: One row, a table, or any source that `streamols.fit` takes.
            keys: For fixed effects or groups, each row's key, if `X` lacks the key columns.

        >>> import streamols as so
        >>> shops = so.Grouped(["price"])
        >>> shops.update_many(["a", "a", "b", "b"], [1, 2, 1, 2], [9, 8, 5, 3])
        >>> shops.solve().predict([3, 3, 3], keys=["b", "a", "c"]).tolist()
        [1.0, 7.0, nan]
        """
        if is_source(X, self._design):
            return over_source(self.predict, X, self._design, self._key_names, keys=keys)
        prediction = self._prediction(X, keys)
        return prediction.rows.result(prediction.values())

    def residuals(
        self, X: RowsLike | DataLike, y: TableLike | None = None, *, keys: object = None
    ) -> Any:
        """`y` less `predict(X, keys=keys)`, rounded once. Without `y`, the target is in `X`."""
        if is_source(X, self._design):
            return over_source(self.residuals, X, self._design, self._key_names, y=y, keys=keys)
        prediction = self._prediction(X, keys)
        return prediction.rows.result(prediction.residuals(y))

    def predict_interval(
        self,
        X: RowsLike | DataLike,
        level: float = 0.95,
        *,
        w: ColumnLike = 1.0,
        mean: bool = False,
        keys: object = None,
    ) -> tuple[Any, Any]:
        """(low, high) for each row. The arguments are those of `forecast`."""
        return self.forecast(X, level, w=w, mean=mean, keys=keys)[1:]

    def forecast(
        self,
        X: RowsLike | DataLike,
        level: float = 0.95,
        *,
        w: ColumnLike = 1.0,
        mean: bool = False,
        keys: object = None,
    ) -> tuple[Any, Any, Any]:
        """(prediction, low, high): `predict` and `predict_interval` in one.

        Args:
            X, keys: As for `predict`.
            level: The share of outcomes that the interval covers.
            w: The precision weight of each new outcome.
            mean: Give the interval of the outcome's mean, not of one new outcome.
        """
        if is_source(X, self._design):
            of_table = partial(self.forecast, level=level, mean=mean)
            return over_source(
                of_table, X, self._design, self._key_names, n_figures=3, w=w, keys=keys
            )
        rows, centre, margin = self._with_margins(X, keys, level, w, mean)
        return rows.result(centre), rows.result(centre - margin), rows.result(centre + margin)
