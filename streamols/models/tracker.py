"""Predictions between updates, each reflecting every row so far, in O(p^2) an event."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from streamols.data.event_buffer import feature_fields
from streamols.data.names import positional_names
from streamols.data.schema import Lookup
from streamols.data.screen import as_mapping
from streamols.estimators.design import Design
from streamols.estimators.estimate import check_penalty, factor_of
from streamols.estimators.new_rows import NewRows
from streamols.inference import figures
from streamols.kernels.gram.tally import COUNT
from streamols.kernels.pyobjects.fields import FieldReader
from streamols.kernels.window import follow, rotations
from streamols.kernels.window.rotations import CATEGORY, COMPLETE_CATEGORY, SLOTS_START
from streamols.models.single import SingleModel
from streamols.models.window import Window
from streamols.state.state import State


class Tracker:
    """Follows a model's events, and predicts as `model.solve(ridge=ridge)` would.

    It always gives a number: a missing value or an unseen level takes its terms' training means,
    and before any row the prediction is 0. Decay together with ridge or a window takes a fresh
    solve after each event, in O(p^3).

    >>> import streamols as so
    >>> acc = so.Accumulator()
    >>> tracker = Tracker(acc)
    >>> for x, y in [(1, 3), (2, 5)]:
    ...     acc.update({"x": x}, y)
    >>> tracker.predict({"x": 10})
    21.0
    """

    def __init__(self, model: SingleModel, ridge: float = 0.0) -> None:
        self.model, self.ridge = model, check_penalty(ridge, "ridge")
        self._lock, self._events = model.lock, model.events
        self._follows = not (model.description.half_life and (ridge or isinstance(model, Window)))
        self._epoch = -1
        self._design: Design | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Tracker, (self.model, self.ridge)

    def predict(self, x: Any) -> float:
        """The prediction of the first target."""
        lock, events = self._lock, self._events
        lock.acquire()  # at half the cost of `with`
        try:
            if type(x) is not dict:
                x = self._as_dict(x)
            if self._epoch == events.epoch and (self._follows or not events.count):
                prediction = self._kernel(
                    self._work, events.buffer, events.count, self._leaving, self._table, x
                )
                if prediction == prediction:
                    return prediction
            self._rebuild()
            return self._kernel(self._work, events.buffer, 0, self._leaving, self._table, x)
        finally:
            lock.release()

    def determines(self, x: Any) -> bool:
        """Whether the rows so far determine the prediction for `x`, so that it is no guess.

        They do not if there are none, or if `x` has a missing value or an unseen level, or is
        outside their span. A row in the span costs no solve.

        Args:
            x: One row of features, as for `predict`.

        >>> import streamols as so
        >>> acc = so.Accumulator()
        >>> acc.update_many({"p": [1, 2, 3], "q": [1, 2, 3]}, [2, 4, 7])
        >>> Tracker(acc).determines({"p": 9, "q": 9}), Tracker(acc).determines({"p": 1, "q": 0})
        (True, False)
        """
        with self._lock:
            self.predict(x)
            if self._work[rotations.GUESSED] or not self._work[rotations.COUNT] > 0.0:
                return False
            if not self._has_aliased_terms or rotations.is_surely_in_span(self._work):
                return True
            self._rebuild()  # the limits of rounding may be out of date
            self.predict(x)
            return rotations.is_surely_in_span(self._work)

    def indicators(self) -> list[Hashable]:
        """The numeric features that have only ever been 0 or 1."""
        state = self.model.state()
        sums, columns = state.sums, state.schema.columns
        totals, squares = sums.totals[0], sums.squares[0]
        return [
            f
            for f in state.schema.features
            if f in columns and totals[columns[f]] == squares[columns[f]]
        ]

    def predict_each(self, x: Any) -> dict[Hashable, float]:
        """The prediction of every target."""
        with self._lock:
            self.predict(x)
            return dict(zip(self.model.targets, self._work[SLOTS_START:].tolist(), strict=False))

    def distribution(self, x: Any, target: Hashable = None) -> tuple[float, float, float]:
        """A new outcome's mean, scale and degrees of freedom; the last two NaN until known.

        Under ridge the scale is that of the Bayesian reading of the penalty. Under ridge or decay
        it takes a full solve.
        """
        with self._lock:
            targets = self.model.targets
            at = 0 if target is None else targets.index(target)
            self.predict(x)
            work, terms = self._work, len(self._kept)
            mean, leverage = float(work[SLOTS_START + at]), float(work[rotations.LEVERAGE])
            if not (self.ridge or self.model.description.half_life):
                freedom = float(work[rotations.COUNT]) - self._rank
                if freedom <= 0:
                    return mean, math.nan, math.nan
                return mean, math.sqrt(self._pivots[terms + at] / freedom * (1 + leverage)), freedom
            state = self.model.state()
            fit = state.solve(
                target=targets[at] if targets else None, ridge=self.ridge, cov="classical"
            )
            if self.ridge or not fit.nobs:
                variance = fit.sigma**2 * leverage
            else:
                variance = fit._variance_of_mean(
                    NewRows(fit._design, x), _means(fit._design, state)
                )[0]
            return mean, math.sqrt(fit.sigma**2 + variance), fit.df_resid or math.nan

    def predict_many(self, X: Any, target: Hashable = None) -> np.ndarray:
        state = self.model.state()
        design = state.design(target=target, penalised=self.ridge > 0)
        slopes = factor_of(design, state.sums, self.ridge).slopes[None]
        rows = NewRows(design, X)
        predictions = rows.combine(slopes)
        has_gaps = np.isnan(predictions).any()
        return rows.combine(slopes, means=_means(design, state)) if has_gaps else predictions

    def contributions(self, x: Any, target: Hashable = None) -> list[tuple[str, float, float]]:
        """Each term, its value in this row, and its coefficient; aliased terms have 0."""
        state = self.model.state()
        design = state.design(target=target, penalised=self.ridge > 0)
        slopes = factor_of(design, state.sums, self.ridge).slopes
        rows, means, units = (
            NewRows(design, x),
            _means(design, state),
            slopes.of(np.eye(slopes.shape[0])),
        )
        values = [float(rows.combine(units[at, None], means=means)[0]) for at in range(len(means))]
        return list(zip(design.names, values, slopes.rounded().tolist(), strict=True))[design.shown]

    def _as_dict(self, x: Any) -> dict[Any, Any]:
        features = self._events.schema.features
        return dict(as_mapping(x, lambda width: positional_names(features, width, "x", "x"), "x"))

    def _rebuild(self) -> None:
        self._epoch, state = -1, self.model.state()
        schema, sums, options = state.schema, state.sums, state.schema.description
        design = self._design
        if design is None or design.schema is not schema or design.labels:
            first = schema.targets[0].label if schema.targets else None
            design = state.design(target=first, penalised=self.ridge > 0)
            self._plan(design)
        else:
            state.check_scale()
        targets = [schema.columns[target] for target in schema.targets] or [0]
        factor = factor_of(design, sums, self.ridge, targets)
        totals = np.append(sums.totals[0, design.order[:-1]], np.zeros(len(targets)))
        settings = options.intercept, options.half_life or 0.0, not schema.timed, options.frequency
        departures = rotations.Departures()
        if self._follows and isinstance(self.model, Window):
            departures = self.model.departures()
        self._leaving = departures.rows
        self._work, self._pivots = rotations.new_work(
            factor,
            self._slot_plan,
            self._level_plan,
            totals,
            settings,
            sums.clock[0],
            sums.tally[0, COUNT],
            departures,
        )
        self._kept, self._rank = factor.kept, int(np.count_nonzero(factor.kept))
        self._has_aliased_terms = self._rank < len(design.terms)
        # No event can be waiting until there is a target, and the first one starts a new epoch.
        events = self._events.buffer if schema.targets else self._events.buffer[:0]
        self._kernel = follow.predictor.bind(
            work=self._work, events=events, departures=self._leaving, fields=self._table
        )
        self._epoch = self._events.epoch

    def _plan(self, design: Design) -> None:
        """Say where each slot of an event goes among the terms. See `kernels.window.rotations`."""
        schema, terms = design.schema, len(design.names)
        features, targets = schema.features, max(len(schema.targets), 1)
        places = {column: at for at, column in enumerate(design.order[:-1].tolist())}
        self._slot_plan = [(terms + at, terms + at, rotations.NUMBER) for at in range(targets)]
        for name in features:
            if name in schema.columns:
                at = places[schema.columns[name]]
                self._slot_plan.append((at, at + 1, rotations.NUMBER))
            else:
                span = design.span(name)
                kind = COMPLETE_CATEGORY if name in design.complete else CATEGORY
                self._slot_plan.append((span.start, span.stop, kind))
        self._level_plan = [
            places.get(len(schema.numbers) + code, rotations.REFERENCE)
            if level in design.seen
            else rotations.UNSEEN
            for level, code in schema.levels.items()
        ]
        self._design = design
        self._fields = FieldReader(feature_fields(Lookup(schema, schema.levels)))
        self._table = self._fields.table


def _means(design: Design, state: State) -> np.ndarray:
    totals = state.sums.totals[0, design.order[:-1]]
    return np.nan_to_num(figures.ratio(totals, totals[0]))
