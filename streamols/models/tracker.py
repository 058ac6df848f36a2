"""Predictions between updates, each reflecting every row so far, in O(p^2) an event."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from streamols.data.draft import Lookup
from streamols.data.event_buffer import feature_fields
from streamols.data.formula.evaluator import calculation_to_predict
from streamols.data.formula.programs import EventCalculation
from streamols.data.names import positional_names
from streamols.data.row_parts import as_mapping, named_row
from streamols.estimators.design import Design
from streamols.estimators.design_choice import design_of
from streamols.estimators.least_squares import least_squares
from streamols.estimators.new_rows import NewRows, RowsLike
from streamols.inference import figures
from streamols.inference.compatibility import check_penalty
from streamols.kernels.ldl.doubled import Doubled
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

    Args:
        model: The `Accumulator` or `Window` to follow.
        ridge: The penalty, as for `solve`.

    >>> import streamols as so
    >>> acc = so.Accumulator()
    >>> tracker = Tracker(acc)
    >>> for x, y in [(1, 3), (2, 5)]:
    ...     acc.update({"x": x}, y)
    >>> tracker.predict({"x": 10})
    21.0
    """

    def __init__(self, model: SingleModel, ridge: float = 0.0) -> None:
        self.model = model
        self.ridge = check_penalty(ridge, "ridge")
        self._lock = model.lock
        self._events = model.events
        self._follows = not (model.description.half_life and (ridge or isinstance(model, Window)))
        self._epoch = -1
        self._design: Design | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Tracker, (self.model, self.ridge)

    def predict(self, x: object) -> float:
        """The prediction of the first target."""
        lock = self._lock
        events = self._events
        try:
            lock.acquire()  # as in `Events.add_plain`
            if type(x) is not dict:
                x = self._as_dict(x)
            if self._epoch == events.epoch and (self._follows or not events.count):
                if self._fill is not None:
                    self._fill(x)
                prediction = self._kernel(
                    self._work, events.buffer, events.count, self._leaving, self._table, x
                )
                if prediction == prediction:
                    return prediction
            self._rebuild()
            if self._fill is not None:
                self._fill(x)
            return self._kernel(self._work, events.buffer, 0, self._leaving, self._table, x)
        finally:
            lock.release()

    def determines(self, x: object) -> bool:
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
        is_indicator = state.sums.totals[0] == state.sums.squares[0]
        columns = state.schema.columns
        return [
            name
            for name in state.schema.features
            if name in columns and is_indicator[columns[name]]
        ]

    def predict_each(self, x: object) -> dict[Hashable, float]:
        """The prediction of every target."""
        with self._lock:
            self.predict(x)
            return dict(zip(self.model.targets, self._work[SLOTS_START:].tolist(), strict=False))

    def distribution(self, x: object, target: Hashable = None) -> tuple[float, float, float]:
        """A new outcome's mean, scale and degrees of freedom; the last two NaN until known.

        Under ridge the scale is that of the Bayesian reading of the penalty. Under ridge or decay
        it takes a full solve.
        """
        with self._lock:
            targets = self.model.targets
            at = 0 if target is None else targets.index(target)
            self.predict(x)
            work = self._work
            terms = len(self._kept)
            mean = float(work[SLOTS_START + at])
            leverage = float(work[rotations.LEVERAGE])
            if not (self.ridge or self.model.description.half_life):
                freedom = float(work[rotations.COUNT]) - self._rank
                if freedom <= 0:
                    return mean, math.nan, math.nan
                return mean, math.sqrt(self._pivots[terms + at] / freedom * (1 + leverage)), freedom
            state = self.model.state()
            design = self._design_of(state, targets[at] if targets else None)
            estimate = least_squares(design, state, self.ridge)
            uncertainty = estimate.uncertainty()
            noise = uncertainty.sigma**2
            if self.ridge or not estimate.sample.counts.rows:
                variance = noise * leverage
            else:
                rows = NewRows(design, x)
                means = _means(design, state)
                variance = rows.combine(uncertainty.root, squared=True, means=means)[0]
            return mean, math.sqrt(noise + variance), uncertainty.df_resid or math.nan

    def predict_many(self, X: RowsLike, target: Hashable = None) -> np.ndarray:
        """The prediction of one target for each row of a table, from a full solve."""
        state = self.model.state()
        design = self._design_of(state, target)
        slopes = design.factor(state.sums.slot_gram(), self.ridge).slopes[None]
        rows = NewRows(design, X)
        predictions = rows.combine(slopes)
        if np.isnan(predictions).any():
            return rows.combine(slopes, means=_means(design, state))
        return predictions

    def contributions(self, x: RowsLike, target: Hashable = None) -> list[tuple[str, float, float]]:
        """Each term, its value in this row, and its coefficient; aliased terms have 0."""
        state = self.model.state()
        design = self._design_of(state, target)
        slopes = design.factor(state.sums.slot_gram(), self.ridge).slopes
        rows = NewRows(design, x)
        means = _means(design, state)
        units = Doubled.of(np.eye(len(means)))
        values = [float(rows.combine(units[at, None], means=means)[0]) for at in range(len(means))]
        return list(zip(design.names, values, slopes.rounded().tolist(), strict=True))[design.shown]

    def _design_of(self, state: State, target: Hashable) -> Design:
        return design_of(state, target=target, penalised=self.ridge > 0)

    def _as_dict(self, x: object) -> dict[Any, Any]:
        if self.model.description.formula:
            return named_row(x)
        features = self._events.schema.features
        return dict(as_mapping(x, lambda width: positional_names(features, width, "x", "x"), "x"))

    def _rebuild(self) -> None:
        """Start again from a fresh factor of the model's sums."""
        self._epoch = -1
        state = self.model.state()
        schema = state.schema
        sums = state.sums
        options = schema.description
        design = self._design
        if design is None or design.schema is not schema or design.labels:
            first = schema.targets[0].label if schema.targets else None
            design = self._design_of(state, first)
            self._plan(design)
        else:
            state.check_scale()
        targets = [schema.columns[target] for target in schema.targets] or [0]
        factor = sums.slot_gram().factor(
            np.append(design.order[:-1], targets),
            intercept=design.intercept,
            ridge=self.ridge,
            targets=len(targets),
        )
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
            float(sums.slot_counts().rows),
            departures,
        )
        self._kept = factor.kept
        self._rank = int(np.count_nonzero(factor.kept))
        self._has_aliased_terms = self._rank < len(design.terms)
        # No event can be waiting until there is a target, and the first one starts a new epoch.
        events = self._events.buffer if schema.targets else self._events.buffer[:0]
        self._kernel = follow.predictor.bind(
            work=self._work, events=events, departures=self._leaving, fields=self._table
        )
        self._fill = None  # a formula writes a row's slots into the work space itself
        if self._formula is not None:
            self._fill = self._formula.filler(self._work[SLOTS_START + len(targets) :])
        self._epoch = self._events.epoch

    def _plan(self, design: Design) -> None:
        """Say where each slot of an event goes among the terms. See `kernels.window.rotations`."""
        schema = design.schema
        terms = len(design.names)
        features = schema.features
        targets = max(len(schema.targets), 1)
        places = {column: at for at, column in enumerate(design.order[:-1].tolist())}
        self._slot_plan = [(terms + at, terms + at, rotations.NUMBER) for at in range(targets)]
        for name in features:
            if name in schema.columns and schema.columns[name] not in places:
                self._slot_plan.append((0, 0, rotations.IGNORED))
            elif name in schema.columns:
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
        lookup = Lookup(schema, schema.levels)
        self._formula = None
        if schema.formula:
            self._formula = EventCalculation(calculation_to_predict(lookup, features), lookup)
        self._fields = FieldReader([] if schema.formula else feature_fields(lookup))
        self._table = self._fields.table


def _means(design: Design, state: State) -> np.ndarray:
    totals = state.sums.totals[0, design.order[:-1]]
    return np.nan_to_num(figures.ratio(totals, totals[0]))
