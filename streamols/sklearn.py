"""Exact least squares as a scikit-learn estimator, with an exact `partial_fit`."""

from __future__ import annotations

from numbers import Number
from typing import Any, Self

import numpy as np

from streamols.errors import missing_extra
from streamols.estimators.prediction import predict_anywhere
from streamols.models.accumulator import Accumulator
from streamols.results.fit import Fit

with missing_extra("sklearn"):
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data


def _checked_weights(weights: object, rows: int, *, may_all_be_zero: bool) -> np.ndarray:
    """scikit-learn's rules for `sample_weight`: one finite number, or one for each row."""
    if isinstance(weights, Number):
        weights = np.full(rows, weights)
    checked = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if checked.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {checked.shape}, but X has {rows} rows")
    if not (may_all_be_zero or checked.any()):
        raise ValueError("every sample weight is zero, so there is nothing to fit")
    return checked


class OLSRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Linear or ridge regression whose `partial_fit` gives exactly what one `fit` would.

    As in scikit-learn, NaN is an error. An aliased feature has a coefficient of 0.

    Parameters
    ----------
    alpha : float, default=0.0
        The ridge penalty, as in `Ridge`.
    fit_intercept : bool, default=True

    Attributes
    ----------
    coef_, intercept_ : as in `LinearRegression`.
    accumulator_ : the sums so far, to save or to merge.

    Examples
    --------
    >>> model = OLSRegressor().partial_fit([[1], [2]], [2, 4])
    >>> model.partial_fit([[3], [4], [5]], [5, 4, 5]).coef_
    array([0.6])
    """

    def __init__(self, alpha: float = 0.0, *, fit_intercept: bool = True) -> None:
        self.alpha, self.fit_intercept = alpha, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._learn(X, y, sample_weight, restart=True)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._learn(X, y, sample_weight, restart=not hasattr(self, "accumulator_"))

    def _learn(self, X: Any, y: Any, weights: Any, restart: bool) -> Self:
        if restart:  # a fit that fails must not leave old coefficients beside new feature names
            for name in ("accumulator_", "coef_", "intercept_", "_fits"):
                self.__dict__.pop(name, None)
        X, y = validate_data(self, X, y, reset=restart, multi_output=True, y_numeric=True)
        if weights is not None:
            weights = _checked_weights(weights, len(y), may_all_be_zero=not restart)
        if restart:
            names = getattr(self, "feature_names_in_", None)
            accumulator = Accumulator(names, intercept=self.fit_intercept)
        else:
            accumulator = self.accumulator_.copy()
            if accumulator.description.intercept != self.fit_intercept:
                raise ValueError("fit_intercept has changed since the first rows; call fit")
        accumulator.update_many(X, y, weights)
        fits = [accumulator.solve(target=name, ridge=self.alpha) for name in accumulator.targets]
        beta = np.nan_to_num([fit.beta for fit in fits])
        beta = beta[0] if y.ndim == 1 else beta
        self.coef_ = beta[..., 1:] if self.fit_intercept else beta
        self.intercept_ = beta.T[0] if self.fit_intercept else 0.0
        self.accumulator_: Accumulator = accumulator
        self._fits = fits
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "accumulator_")
        X = validate_data(self, X, reset=False)
        predictions = np.column_stack([predict_anywhere(fit, X) for fit in self._fits])
        return predictions[:, 0] if self.coef_.ndim == 1 else predictions

    def solve(self, features: Any = None, **choices: Any) -> Fit:
        """The full fit, with standard errors and a summary. See `Accumulator.solve`."""
        check_is_fitted(self, "accumulator_")
        choices.setdefault("ridge", self.alpha)
        return self.accumulator_.solve(features, **choices)
