"""Exact least squares as river models."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self, cast

from river import base

from streamols.data.column import library_of
from streamols.data.names import Names, name_list
from streamols.data.spans import Span, Unit, has_unit, window_lengths
from streamols.errors import StateError
from streamols.estimators.formula_design import refuse_instruments
from streamols.kernels.limits import LARGEST_VALUE
from streamols.models.accumulator import Accumulator
from streamols.models.jumps import JumpGuard
from streamols.models.model import load
from streamols.models.single import SingleModel
from streamols.models.tracker import Tracker
from streamols.models.window import Window
from streamols.results.fit import Fit
from streamols.state.saved.envelope import FilePath
from streamols.text import aligned, printable

if TYPE_CHECKING:
    from river import proba


# These shape the sums.
_FIXED_OPTIONS = ("half_life", "window", "intercept", "formula", "categories")


def _series_like(X: Any, values: Any) -> Any:
    if not hasattr(X, "columns"):
        return values
    from river.utils import dataframe

    return dataframe.to_native_series(values, name=None, like=dataframe.into_frame(X))


class _LeastSquares(base.Estimator):
    formula: str | None = None
    categories: list[Hashable] | None = None

    def __init__(
        self,
        ridge: float = 0.0,
        half_life: Span | None = None,
        window: int | Span | None = None,
        intercept: bool = True,
        formula: str | None = None,
        categories: Names | None = None,
    ) -> None:
        self.ridge = ridge
        self.half_life = half_life
        self.window = window
        self.intercept = intercept
        self.formula = formula
        self.categories = list(name_list(categories or ())) or None  # river cannot clone ()
        options: dict[str, Any] = {
            "formula": formula,
            "sparse": formula is None,
            "categories": self.categories or (),
            "half_life": half_life,
            "intercept": intercept,
        }
        if window is not None and not has_unit(window):
            window_lengths(cast(int, window), None, "window")  # so that an error names this option
        if window is not None:
            options["duration" if has_unit(window) else "size"] = window
        self._hold(Accumulator(**options) if window is None else Window(**options))
        if self._state.description.computes_targets:
            raise ValueError("river passes y apart, so write the formula with no left side")
        refuse_instruments(self._state.description.formula)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"ridge"}

    def __setattr__(self, name: str, value: Any) -> None:
        """The penalty may change at any time. The other options have shaped the sums."""
        if "_state" in vars(self) and name == "ridge":
            self._tracker = Tracker(self._state, value)
        elif "_state" in vars(self) and name in _FIXED_OPTIONS:
            raise AttributeError(f"{name} cannot change on a model; use clone({{{name!r}: ...}})")
        super().__setattr__(name, value)

    def _hold(self, state: SingleModel, *guards: JumpGuard) -> None:
        """Go on from `state`, and from where some guards of the rows in it were."""
        self._state = state
        self._tracker = Tracker(state, self.ridge)
        self._guard = JumpGuard(state)
        self._add_plain = state.events.add_plain  # a call fewer is a tenth of an event's time
        for guard in guards:
            self._guard.resume(guard.progress())

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_tracker", "_guard", "_add_plain")
        attributes = {name: value for name, value in vars(self).items() if name not in derived}
        return attributes | {"_jumps": self._guard.progress()}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._hold(self._state)
        self._guard.resume(vars(self).pop("_jumps", {}))

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        twin = super().clone(new_params)
        if include_attributes:  # river would copy them one by one, and so part them
            for name in _FIXED_OPTIONS:
                if getattr(twin, name) != getattr(self, name):
                    raise ValueError(
                        f"{name} has shaped what this model has learnt, so a clone with another "
                        "cannot keep that; leave out include_attributes"
                    )
            twin._hold(copy.copy(self._state), self._guard)
        return twin

    @classmethod
    def from_state(cls, state: SingleModel | FilePath, ridge: float = 0.0) -> Self:
        """Go on from an `Accumulator` or `Window`, or from a file that one was saved to.

        The state is copied and, unless it has a formula, becomes sparse, as river's rows are. If it
        was built with a list of features, other keys are still ignored. `y` and the predictions are
        on the scale of a formula's left side.
        """
        held = state if isinstance(state, SingleModel) else load(state)
        if not isinstance(held, SingleModel):
            raise StateError("a grouped state holds many models; pick one with groups[key]")
        half_life: Span | None = held.description.half_life
        if held.description.half_life and held.description.time_units == {Unit.SECONDS}:
            half_life = timedelta(seconds=held.description.half_life)
        window = None
        if isinstance(held, Window):
            window = held.size or timedelta(seconds=held.duration)
        description = held.description
        formula = description.formula.right_side if description.formula else None
        model = cls(
            ridge, half_life, window, description.intercept, formula, description.categories
        )
        model._hold(held.as_sparse())
        return model

    @property
    def state(self) -> SingleModel:
        """The `Accumulator` or `Window` inside, to save or to merge."""
        return self._state

    @property
    def n_false_times(self) -> int:
        """How many events were dropped because later ones showed their time to be false."""
        return self._guard.n_dropped

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0, t: Any = None) -> None:
        if t is not None:
            self._guard.update(x, y, w, t)
        elif not self._add_plain(x, y, w, t):
            self._state.update(x, y, w)

    def learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> None:
        self._state.update_many(X, y, w, t=t)

    def solve(self, features: Any = None, **choices: Any) -> Fit:
        """The full fit of the events so far. See `Accumulator.solve`."""
        choices.setdefault("ridge", self.ridge)
        return self._state.solve(features, **choices)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, _LeastSquares):
            return NotImplemented
        if self.ridge != other.ridge:
            raise StateError(f"the models differ in ridge: {self.ridge!r} and {other.ridge!r}")
        merged = self.clone()
        merged._hold(self._state + other._state, self._guard, other._guard)  # type: ignore[operator]
        return merged

    def __radd__(self, other: object) -> Any:
        """Lets `sum` start from 0."""
        return self.clone(include_attributes=True) if other == 0 else NotImplemented

    def _gaussian(self, x: dict[Any, Any], target: Hashable) -> proba.Gaussian:
        from river import proba  # it loads scipy.stats, which takes a second

        mean, scale, _ = self._tracker.distribution(x, target)
        scale = scale if scale < LARGEST_VALUE else LARGEST_VALUE  # river takes no NaN or infinity
        return proba.Gaussian._from_state(1, mean, scale**2, 0)

    def _explain(self, x: dict[Any, Any], target: Hashable, decimals: int) -> str:
        parts = sorted(self._tracker.contributions(x, target), key=lambda p: -p[1] * p[2])
        rows = [
            [printable(term), *(f"{v:,.{decimals}f}" for v in (value, slope, value * slope))]
            for term, value, slope in parts
        ]
        return "\n".join(aligned([["Name", "Value", "Weight", "Contribution"], *rows]))


class OLSRegressor(_LeastSquares, base.Regressor):
    """Least squares that is exact after every event, with nothing to tune or to scale.

    Features may come and go, and text is a category. A missing value skips a row in learning, and
    takes its training mean in a prediction. Models merge with `+`.

    Parameters
    ----------
    ridge
        scikit-learn's `alpha`. The intercept is not penalised, and the penalty does not decay.
    half_life
        Forget old events. A number is in the units of `t`, or in events where no `t` is given.
        For datetimes it needs a unit, as in "7d" or a timedelta.
    window
        Use only the last so many events or, for "7d" or a timedelta, those within that time of `t`.
    intercept
        Whether to fit a constant term.
    formula
        The terms, as a formula with no left side: "log(miles) * borough + C(hour)".
    categories
        Features to treat as categories even though they hold numbers.

    Examples
    --------
    >>> model = OLSRegressor()
    >>> for x, y in [(1, 2), (2, 4), (3, 5), (4, 4), (5, 5)]:
    ...     model.learn_one({"x": x}, y)
    >>> model.predict_one({"x": 10})
    8.2
    """

    def predict_one(self, x: dict[Any, Any], t: Any = None) -> float:
        """river passes an event's time here too. It does not change the prediction."""
        return self._tracker.predict(x)

    def predict_many(self, X: Any) -> Any:
        """A series in the library of `X`, or an array for an array."""
        return _series_like(X, self._tracker.predict_many(X))

    def predict_dist_one(self, x: dict[Any, Any], t: Any = None) -> proba.Gaussian:
        """The next outcome's distribution. Its deviation is 1e100 until the noise is known."""
        return self._gaussian(x, None)

    def debug_one(self, x: dict[Any, Any], decimals: int = 5) -> str:
        """What each term adds to the prediction."""
        return self._explain(x, None, decimals)


class MultiOLSRegressor(_LeastSquares, base.MultiTargetRegressor):  # type: ignore[misc]
    """`OLSRegressor` for several targets, which share one set of sums and one factor.

    Examples
    --------
    >>> model = MultiOLSRegressor()
    >>> for x in (1, 2):
    ...     model.learn_one({"x": x}, {"up": 2 * x, "down": -x})
    >>> model.predict_one({"x": 4})
    {'up': 8.0, 'down': -4.0}
    """

    def learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> None:
        """`y` is a frame, or a mapping, with a column for each target."""
        if hasattr(y, "to_list") and len(y) and isinstance(next(iter(y)), dict):
            raise NotImplementedError("y is a series of dicts; pass a column for each target")
        super().learn_many(X, y, w, t)

    def predict_one(self, x: dict[Any, Any], t: Any = None) -> dict[Any, Any]:
        return self._tracker.predict_each(x)

    def predict_many(self, X: Any) -> Any:
        """A series of what `predict_one` gives for each row, which is the form river checks for."""
        targets, filled = self._state.targets, self._one_hot_filled(X)
        columns = [self._tracker.predict_many(filled, target).tolist() for target in targets]
        rows = [dict(zip(targets, row, strict=True)) for row in zip(*columns, strict=True)]
        return _series_like(X, rows or [{} for _ in range(len(X))])

    def _one_hot_filled(self, X: Any) -> Any:
        """pandas writes NaN for the keys that river's one-hot rows leave out, where 0 is meant.

        Such a column has nothing but 1 and NaN, for a feature that has only ever been 0 or 1.
        river's checks ask this reading of a model with several targets.
        """
        if library_of(X) != "pandas" or X.ndim != 2:
            return X
        names = [name for name in self._tracker.indicators() if name in X.columns]
        return X.fillna({name: 0.0 for name in names if set(X[name].dropna()) == {1}})

    def predict_dist_one(self, x: dict[Any, Any], t: Any = None) -> dict[Hashable, proba.Gaussian]:
        return {target: self._gaussian(x, target) for target in self._state.targets}

    def debug_one(self, x: dict[Any, Any], decimals: int = 5) -> str:
        return "\n\n".join(
            f"{printable(target)}\n{self._explain(x, target, decimals)}"
            for target in self._state.targets
        )
