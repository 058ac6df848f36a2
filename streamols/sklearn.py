"""Exact least squares as a scikit-learn estimator, with an exact `partial_fit`."""

from __future__ import annotations

import pickle
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamols.data.column import library_of, without_masks
from streamols.data.names import Names
from streamols.data.table import shared_index
from streamols.errors import missing_extra
from streamols.estimators.prediction import predict_anywhere
from streamols.models.accumulator import Accumulator
from streamols.results.fit import Fit

with missing_extra("sklearn"):
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data

# The only modules of ours that a pickled model may name.
_PICKLED_MODULES = ("streamols.sklearn", "streamols.river", "streamols.models.model")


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


def _check_indexes(**parts: Any) -> None:
    """Refuse pandas objects whose rows are in different orders."""
    shared_index(
        {
            name: part
            for name, part in parts.items()
            if library_of(part) == "pandas" and hasattr(type(part), "iloc")
        }
    )


class OLSRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Linear or ridge regression whose `partial_fit` gives exactly what one `fit` would.

    As in scikit-learn, NaN is an error, and so is a masked value. An aliased feature has a
    coefficient of 0.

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

    accumulator_: Accumulator
    coef_: np.ndarray
    intercept_: np.ndarray | float
    _fits: list[Fit]

    def __init__(self, alpha: float = 0.0, *, fit_intercept: bool = True) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Forget any earlier rows, and learn these."""
        return self._learn(X, y, sample_weight, restart=True)

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn more rows. If it fails, the estimator is as it was."""
        return self._learn(X, y, sample_weight, restart="accumulator_" not in vars(self))

    def _learn(self, X: Any, y: Any, weights: Any, restart: bool) -> Self:
        if restart:  # a fit that fails must not leave old coefficients beside new feature names
            for name in ("accumulator_", "coef_", "intercept_", "_fits", "_fitted_alpha"):
                self.__dict__.pop(name, None)
        # scikit-learn's validation drops indexes and masks without a look at them.
        _check_indexes(X=X, y=y, sample_weight=weights)
        X, y, weights = map(without_masks, (X, y, weights))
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
        self._commit(accumulator, self.alpha, has_flat_target=y.ndim == 1)
        return self

    def _commit(self, accumulator: Accumulator, alpha: float, *, has_flat_target: bool) -> None:
        """Solve, and then set every fitted attribute in one step that no interrupt can split."""
        fits = [accumulator.solve(target=name, ridge=alpha) for name in accumulator.targets]
        beta = np.nan_to_num([fit.beta for fit in fits])
        if has_flat_target:
            beta = beta[0]
        has_intercept = accumulator.description.intercept
        self.__dict__.update(
            accumulator_=accumulator,
            coef_=beta[..., 1:] if has_intercept else beta,
            intercept_=beta.T[0] if has_intercept else 0.0,
            _fits=fits,
            _fitted_alpha=alpha,
        )

    def __getstate__(self) -> dict[str, Any]:
        """The fits are left out, so that a pickle names nothing that a later version may move."""
        return {name: value for name, value in super().__getstate__().items() if name != "_fits"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "accumulator_" in state:
            alpha = state.get("_fitted_alpha", self.alpha)
            self._commit(self.accumulator_, alpha, has_flat_target=self.coef_.ndim == 1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """A prediction for each row, with a column for each target if `y` had columns."""
        check_is_fitted(self, "accumulator_")
        X = validate_data(self, without_masks(X), reset=False)
        predictions = np.column_stack([predict_anywhere(fit.estimate, X) for fit in self._fits])
        return predictions[:, 0] if self.coef_.ndim == 1 else predictions

    def solve(self, features: Names | None = None, **choices: Any) -> Fit:
        """The full fit, with standard errors and a summary. See `Accumulator.solve`."""
        check_is_fitted(self, "accumulator_")
        choices.setdefault("ridge", self.alpha)
        return self.accumulator_.solve(features, **choices)


class _Discarded:
    """Takes the place of a solved fit and its parts while an old pickle is read."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass

    basis = None  # the pickle asks for this method of one part by name


class _OldUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_ours = module.partition(".")[0] == "streamols"
        if is_ours and module not in _PICKLED_MODULES:
            return _Discarded
        return super().find_class(module, name)


def load_old_pickle(path: str | PathLike[str]) -> Any:
    """Open a pickle of an `OLSRegressor`, or of anything that holds one, from streamols 0.1.0.

    The estimator keeps its accumulator and is solved again with its `alpha`. Pickle the result to
    get a file that `pickle.load` opens. As with any pickle, open only a file that you trust.

    Parameters
    ----------
    path : str or path
        A file that `pickle.dump` wrote.
    """
    with Path(path).open("rb") as file:
        return _OldUnpickler(file).load()
