"""The fits of every group: each one on demand, or all at once in kernels."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from streamols.data.keys import plain_key
from streamols.data.table import new_frame
from streamols.errors import DataError
from streamols.estimators.design import Reference, choose_design
from streamols.estimators.estimate import check_penalty, least_squares
from streamols.inference import figures
from streamols.kernels.gram.tally import COUNT, MISSING
from streamols.kernels.ldl.many_solves import new_batch, result_size, solve_records
from streamols.kernels.threads import in_parts
from streamols.results.fit import Fit
from streamols.results.many_fits import Results
from streamols.state.state import State


class GroupFits(Mapping[Hashable, Fit]):
    """A mapping of key to `Fit`. It is a snapshot: later updates do not change it.

    `beta`, `stderr`, `r2` and `nobs` are arrays with a row for each key, in the mapping's order,
    and columns in the order of `terms`. A group's reference, or a level it lacks, is NaN.
    """

    def __init__(
        self,
        state: State,
        slots: Mapping[Hashable, int],
        key_names: tuple[Hashable, ...],
        features: Iterable[Hashable] | None,
        target: Hashable,
        ridge: float,
        reference: Reference,
        cov: str | None,
    ) -> None:
        features = features if features is None or isinstance(features, str) else list(features)
        self._state, self._slots, self._key_names = state, slots, key_names
        self._design = choose_design(state.schema, features, target)
        self._ridge, self._cov = check_penalty(ridge, "ridge"), cov
        self._is_robust = state.covariance_kind(cov) != "classical" and not ridge
        self._features, self._target, self._reference = features, target, reference
        self._dropped = np.zeros((0, len(self._design.names)), bool)
        if self._design.labels or reference:
            self._dropped = self._design.unused_levels(
                state.sums.filled, state.sums.diagonal, penalised=ridge > 0, reference=reference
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
        state = State(self._state.schema, self._state.sums.take([self._slots[plain_key(key)]]))
        try:
            state.check_scale()
        except DataError as error:  # one group never fails the others
            estimate = least_squares(self._design, State.empty(state.schema).sums)
            return Fit(replace(estimate, fault=str(error)))
        return state.solve(
            self._features, self._target, self._ridge, self._reference, self._cov, one_of_many=True
        )

    def _solve(self, ridge: float, errors: bool) -> Results:
        design, sums, count = self._design, self._state.sums, len(self)
        values = np.empty((count, result_size(len(design.names), errors)))

        def work(start: int, stop: int) -> None:
            slots, k, decays = np.arange(start, stop), sums.shape.columns, bool(sums.half_life)
            batch = new_batch(design.order, k, design.intercept, ridge, errors, decays)
            solve_records(values, sums.gram, sums.gram_decay_squared, self._dropped, slots, batch)

        in_parts(work, count, count * 5.0 * len(design.order) ** 2)
        if len(self._dropped):
            values[:, : len(design.names)][self._dropped] = np.nan
        values[self._is_tiny] = np.nan
        return Results(design, values, self._dropped, ridge)

    @cached_property
    def _is_tiny(self) -> Any:
        return self._state.too_tiny().any(axis=1)

    @cached_property
    def _results(self) -> Results:
        return self._solve(self._ridge, errors=False)

    @cached_property
    def _unpenalised(self) -> Results:
        return self._solve(0.0, errors=False)

    @cached_property
    def _errors(self) -> tuple[np.ndarray, np.ndarray]:
        errors, freedom = self._solve(self._ridge, errors=True).errors(self._state.sums.tally)
        errors = errors[:, self._shown]
        if self._is_robust:  # each is a product of p^4 sums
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
        if self._ridge and not self._design.intercept:
            return self._results.r2_against(self._unpenalised)
        return self._results.r2

    @property
    def nobs(self) -> np.ndarray:
        counts = self._state.sums.tally[:, COUNT]
        return (
            counts.copy() if self._design.schema.description.frequency else counts.astype(np.int64)
        )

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
        table = {"term": np.array(self.terms, object)[terms].tolist()}
        table |= figures.coefficient_columns(
            self.beta[has_term], errors[has_term], freedom[slots], level
        )
        table |= {
            "nobs": self.nobs[slots],
            "n_missing": self._state.sums.tally[slots, MISSING].astype(np.int64),
            "r2": self.r2[slots],
            "reason": self._reasons(has_term)[slots].tolist(),
        }
        return new_frame(self._key_columns(slots, table) | table, library)

    def _key_columns(self, slots: np.ndarray, taken: Mapping[str, Any]) -> dict[str, list[Any]]:
        keys = np.fromiter(self._slots, object, len(self))[slots].tolist()
        widths = {len(key) if isinstance(key, tuple) else 0 for key in self._slots}
        if len(widths) > 1:
            keys = list(map(str, keys))
        parts = (
            list(map(list, zip(*keys, strict=True)))
            if len(widths) == 1 and 0 not in widths
            else [keys]
        )
        kinds = [{float if type(key) is int else type(key) for key in part} for part in parts]
        parts = [
            p if len(kind) < 2 else list(map(str, p)) for p, kind in zip(parts, kinds, strict=True)
        ]
        names = [str(name) for name in self._key_names]
        if len(names) != len(parts):
            names = ["key"] if len(parts) == 1 else [f"key{at}" for at in range(len(parts))]
        return {f"key_{n}" if n in taken else n: part for n, part in zip(names, parts, strict=True)}

    def __repr__(self) -> str:
        return f"<GroupFits: {len(self):,} groups, {len(self.terms)} terms>"
