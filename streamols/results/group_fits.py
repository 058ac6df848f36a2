"""The fits of every group: each one on demand, or all at once in kernels."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from streamols.data.keys import KeySlots, plain_key
from streamols.data.method import Method
from streamols.data.table import ColumnLike, new_frame
from streamols.errors import DataError
from streamols.estimators.design_choice import choose_design
from streamols.estimators.estimate import Estimate
from streamols.estimators.group_prediction import GroupDesigns, GroupPrediction
from streamols.estimators.least_squares import least_squares, solve_state
from streamols.estimators.new_rows import NewRows, RowsLike
from streamols.inference import figures
from streamols.inference.compatibility import check_estimator, covariance_kind
from streamols.inference.regression import Sample
from streamols.inference.robust_kinds import ROBUST_KINDS
from streamols.inference.uncertainty import Uncertainty
from streamols.kernels.ldl.many_solves import new_batch, result_size, solve_records
from streamols.kernels.threads import in_parts
from streamols.results.fit import Fit
from streamols.results.many_fits import ManyFits
from streamols.results.model_behind import HasModelBehind
from streamols.results.predictor import Predictor
from streamols.sources.objects.recognition import DataLike
from streamols.state.state import State

_MOST_KEPT = 10_000  # fits that were solved one at a time for their intervals


def _of_one_type(keys: list[Any]) -> list[Any]:
    """Keys as a frame's column can hold them: as text, if they mix types other than numbers."""
    types = {float if type(key) is int else type(key) for key in keys}
    return keys if len(types) < 2 else list(map(str, keys))


class GroupFits(Mapping[Hashable, Fit], Predictor, HasModelBehind):
    """A mapping of key to `Fit`. It is a snapshot: later updates do not change it.

    `beta`, `stderr`, `r2` and `nobs` are arrays with a row for each key, in the mapping's order,
    and columns in the order of `terms`. A group's reference, or a level it lacks, is NaN.

    `predict`, `residuals` and `forecast` apply to each row the fit of its own key.
    """

    def __init__(
        self,
        state: State,
        slots: KeySlots,
        key_names: tuple[Hashable, ...],
        features: tuple[Hashable, ...] | None,
        target: Hashable,
        method: Method,
        model_of_group: Callable[[State], object],
    ) -> None:
        check_estimator(method, state.schema.description)
        self._state = state
        self._slots = slots
        self._names_of_keys = key_names
        self._features = features
        self._target = target
        self._method = method
        self._model_of_group = model_of_group
        self._kept: dict[int, tuple[Estimate, Uncertainty]] = {}
        self._design = choose_design(state.schema, features, target)
        self._dropped = np.zeros((0, len(self._design.names)), bool)
        if self._design.labels or method.reference:
            self._dropped = self._design.unused_levels(
                state.sums.filled,
                state.sums.diagonal,
                penalised=method.ridge > 0,
                reference=method.reference,
            )
        shown: Any = np.ones(len(self._design.terms), bool)
        if len(self._dropped):
            shown = ~self._dropped[:, self._design.shown].all(axis=0)
        self._shown = slice(None) if shown.all() else shown
        self.terms = tuple(np.array(self._design.terms, object)[self._shown])

    def __len__(self) -> int:
        return len(self._slots)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._slots)

    def __contains__(self, key: object) -> bool:
        return plain_key(key) in self._slots

    def __getitem__(self, key: Hashable) -> Fit:
        return self._fit_in(self._slots[plain_key(key)])

    @property
    def _key_names(self) -> tuple[Hashable, ...]:
        return self._names_of_keys

    def _with_margins(
        self, X: RowsLike | DataLike, keys: object, level: float, w: ColumnLike, mean: bool
    ) -> tuple[NewRows, np.ndarray, np.ndarray]:
        prediction = self._prediction(X, keys)
        solve = None
        if (self._decays or self._is_robust) and not self._method.ridge:
            solve = self._solve_alone
        centre, margin = prediction.forecast(self._noise, solve, level, w, mean=mean)
        return prediction.rows, centre, margin

    def _prediction(self, X: RowsLike | DataLike, keys: object) -> GroupPrediction:
        return GroupPrediction(self._designs, cast("RowsLike", X), self._key_names, keys)

    @cached_property
    def _designs(self) -> GroupDesigns:
        ridge = self._method.ridge
        return GroupDesigns.of(self._design, self._state, self._slots, ridge, self._dropped)

    @cached_property
    def _noise(self) -> figures.Noise:
        if self._method.ridge:  # a penalised fit has no intervals
            undefined = np.full(len(self), np.nan)
            return figures.Noise(undefined, undefined)
        return self._solve(0.0, errors=self._decays).noise(self._state.sums.counts)

    @property
    def _decays(self) -> bool:
        return bool(self._state.sums.half_life)

    @property
    def _is_robust(self) -> bool:
        return covariance_kind(self._method, self._state.schema.description) in ROBUST_KINDS

    def _solve_alone(self, slot: int) -> tuple[Estimate, Uncertainty]:
        solved = self._kept.get(slot)
        if solved is None:
            fit = self._fit_in(slot)
            solved = (fit.estimate, fit.uncertainty)
            if len(self._kept) < _MOST_KEPT:
                self._kept[slot] = solved
        return solved

    def _fit_in(self, slot: int) -> Fit:
        state = State(self._state.schema, self._state.sums.take([slot]))
        try:
            state.check_scale()
        except DataError as error:  # one group never fails the others
            empty = least_squares(self._design, State.empty(state.schema))
            return Fit(replace(empty, sample=Sample(empty.sample.counts, fault=str(error))))
        fit = Fit(solve_state(state, self._method, self._features, self._target, one_of_many=True))
        return fit.solved_from(partial(self._model_of_group, state))

    def _solve(self, ridge: float, errors: bool) -> ManyFits:
        design = self._design
        sums = self._state.sums
        count = len(self)
        values = np.empty((count, result_size(len(design.names), errors)))

        def work(start: int, stop: int) -> None:
            slots = np.arange(start, stop)
            k = sums.shape.columns
            batch = new_batch(design.order, k, design.intercept, ridge, errors, self._decays)
            solve_records(values, sums.gram, sums.gram_decay_squared, self._dropped, slots, batch)

        in_parts(work, count, count * 5.0 * len(design.order) ** 2)
        if len(self._dropped):
            values[:, : len(design.names)][self._dropped] = np.nan
        values[self._is_tiny] = np.nan
        return ManyFits(design, values, self._dropped, ridge)

    @cached_property
    def _is_tiny(self) -> np.ndarray:
        return np.asarray(self._state.too_tiny().any(axis=1))

    @cached_property
    def _results(self) -> ManyFits:
        return self._solve(self._method.ridge, errors=False)

    @cached_property
    def _unpenalised(self) -> ManyFits:
        return self._solve(0.0, errors=False)

    @cached_property
    def _errors(self) -> tuple[np.ndarray, np.ndarray]:
        errors, freedom = self._solve(self._method.ridge, errors=True).errors(
            self._state.sums.counts
        )
        errors = errors[:, self._shown]
        if self._is_robust:
            # The batched kernel does not read the fourth moments.
            for key, slot in self._slots.items():
                found = self[key].stderr
                errors[slot] = [found.get(term, np.nan) for term in self.terms]
        return errors, freedom

    @property
    def beta(self) -> np.ndarray:
        return self._results.beta[:, self._shown]

    @property
    def stderr(self) -> np.ndarray:
        return self._errors[0]

    @property
    def r2(self) -> np.ndarray:
        if self._method.ridge and not self._design.intercept:
            return self._results.r2_against(self._unpenalised)
        return self._results.r2

    @property
    def nobs(self) -> np.ndarray:
        rows = self._state.sums.counts.rows
        if self._design.schema.description.frequency:
            return rows.copy()
        return rows.astype(np.int64)

    def _reasons(self, has_term: np.ndarray) -> np.ndarray:
        reasons = np.full(len(self), None, object)
        reasons[(np.isnan(self.beta) & has_term).any(axis=1)] = "constant or collinear terms"
        too_few = (self.nobs < has_term.sum(axis=1)) | ~(self._errors[1] > 0)
        reasons[too_few] = "too few rows"
        reasons[self.nobs == 0] = "no usable rows"
        reasons[self._is_tiny] = "values too tiny to square"
        return reasons

    def to_frame(self, library: str = "polars", level: float = 0.95) -> Any:
        """A row for each term of each group, as a "polars", "pandas" or "pyarrow" table."""
        has_term = np.ones(self.beta.shape, bool)
        if len(self._dropped):
            has_term = ~self._dropped[:, self._design.shown][:, self._shown]
        slots, terms = np.nonzero(has_term)
        errors, freedom = self._errors
        table: dict[str, Any] = {"term": np.array(self.terms, object)[terms].tolist()}
        table |= figures.coefficient_columns(
            self.beta[has_term], errors[has_term], freedom[slots], level
        )
        table |= {
            "nobs": self.nobs[slots],
            "n_missing": self._state.sums.counts.missing[slots].astype(np.int64),
            "r2": self.r2[slots],
            "reason": self._reasons(has_term)[slots].tolist(),
        }
        return new_frame(self._key_columns(slots, table) | table, library)

    def _key_columns(self, slots: np.ndarray, taken: Mapping[str, Any]) -> dict[str, list[Any]]:
        keys = np.fromiter(self._slots, object, len(self))[slots].tolist()
        widths = {len(key) if isinstance(key, tuple) else 0 for key in self._slots}
        if len(widths) > 1:
            keys = list(map(str, keys))
        parts = [keys]
        if len(widths) == 1 and 0 not in widths:
            parts = [list(part) for part in zip(*keys, strict=True)]
        names = [str(name) for name in self._key_names]
        if len(names) != len(parts):
            names = ["key"] if len(parts) == 1 else [f"key{at}" for at in range(len(parts))]
        names = [f"key_{name}" if name in taken else name for name in names]
        return dict(zip(names, map(_of_one_type, parts), strict=True))

    def __repr__(self) -> str:
        return f"<GroupFits: {len(self):,} groups, {len(self.terms)} terms>"
