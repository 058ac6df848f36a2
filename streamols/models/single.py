"""What the models that hold one fit share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import replace
from typing import Self

import numpy as np

from streamols.data.event_screen import Event
from streamols.data.names import Names, name_list
from streamols.data.row_parts import IN_ROW, UNIT_WEIGHT
from streamols.data.table import ColumnLike, TableLike
from streamols.estimators.design import Reference
from streamols.estimators.design_choice import choose_design
from streamols.estimators.estimate import Estimate
from streamols.estimators.instruments import solve_with_instruments
from streamols.estimators.least_squares import solve_state
from streamols.inference.compatibility import with_saved_defaults
from streamols.kernels.ldl.doubled import Doubled
from streamols.models.model import Held, Model
from streamols.results.fit import Fit
from streamols.sources.objects.recognition import DataLike
from streamols.state.state import State


class SingleModel(Model[Held]):
    """An `Accumulator` or a `Window`."""

    @abstractmethod
    def update_many(
        self,
        X: DataLike,
        y: TableLike | None = None,
        w: ColumnLike | float | None = None,
        *,
        t: ColumnLike | float | None = None,
    ) -> None: ...

    @abstractmethod
    def clear(self) -> None:
        """Forget every row, but keep the options and the columns."""

    def as_sparse(self) -> Self:
        """A copy in which, from now on, an absent feature is 0, unless there is a formula."""
        with self.lock:
            self._flush()
            header, arrays = self.encode()
            header["description"]["sparse"] = self.description.formula is None
            return self.decode(header, arrays)

    def update(
        self, x: object, y: object = IN_ROW, w: object = UNIT_WEIGHT, *, t: object = None
    ) -> None:
        """Learn one row. `y`, `w` and `t` may each be the name of one of its columns.

        Args:
            x: The features, as a mapping, a sequence or one number; or a whole raw row.
            y: The target, or several in the same forms. Leave it out if the model names it.
            w: The row's weight.
            t: The row's time, as a number or a datetime.

        >>> import streamols as so
        >>> acc = so.Accumulator(formula="y ~ log2(x)")
        >>> acc.update({"x": 1, "y": 3})
        >>> acc.update({"x": 4, "y": 5})
        >>> acc.solve().coef
        {'Intercept': 3.0, 'log2(x)': 1.0}
        """
        if not self.events.add_plain(x, y, w, t):
            with self.lock:
                if event := self._read_event(x, y, w, t):
                    self._add_carefully(event)

    def _read_event(self, x: object, y: object, w: object, t: object) -> Event | None:
        return self.events.screen(x, y, w, t)

    def check(
        self, x: object, y: object = IN_ROW, w: object = UNIT_WEIGHT, *, t: object = None
    ) -> None:
        """Raise `DataError` if a row breaks a rule for data, without learning it."""
        with self.lock:
            self.events.screen(x, y, w, t)

    def solve(
        self,
        features: Names | None = None,
        *,
        target: Hashable = None,
        ridge: float | None = None,
        reference: Reference = None,
        cov: str | None = None,
    ) -> Fit:
        """Fit the rows so far.

        Where `ridge`, `reference` or `cov` is None, it comes from the saved `description.method`.

        Args:
            features: A sub-model's features or terms. The rows are those of the whole model.
            target: Which target, where there are several. A numeric feature will also do.
            ridge: scikit-learn's `alpha`. The intercept is not penalised.
            reference: Reference levels, such as `{"arm": "placebo"}`.
            cov: "classical", or for a robust state "HC0" or "HC1" (its default).

        >>> import streamols as so
        >>> acc = so.Accumulator(["x"])
        >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
        >>> acc.solve(ridge=2).coef["x"]
        0.5
        """
        state = self.state()
        names = None if features is None else name_list(features)
        saved = state.schema.description.method
        method = with_saved_defaults(saved, names, ridge=ridge, reference=reference, cov=cov)
        if state.schema.formula and state.schema.formula.instruments:
            method = replace(method, endogenous=saved.endogenous, instruments=saved.instruments)
            return self._fit_of(solve_with_instruments(state, method, names, target), state)
        return self._fit_of(solve_state(state, method, names, target), state)

    def _fit_of(self, estimate: Estimate, state: State) -> Fit:
        """By default it has no `state`, since a window's would keep all its rows alive."""
        return Fit(estimate)

    def _normal_equations(self, with_sums: bool = True) -> tuple[tuple[str, ...], np.ndarray]:
        """The default terms, and the uncentred sums of them against the terms and the targets."""
        state = self.state()
        schema = state.schema
        targets = schema.targets
        saved = schema.description.method
        design = choose_design(schema, None, targets[0].label if targets else None)
        design = design.for_rows(state.sums, penalised=saved.ridge > 0, reference=saved.reference)
        columns = np.append(design.order[:-1], [schema.columns[name] for name in targets] or [0])
        identity = Doubled.of(np.eye(len(columns) * with_sums, len(columns)))
        sums = state.sums.slot_gram().products(identity, columns).rounded()
        return design.terms, sums[design.shown, design.shown.start :]

    @property
    def terms(self) -> tuple[str, ...]:
        """The terms of `solve()`, which are also the order of `xtx` and `xty`."""
        return self._normal_equations(with_sums=False)[0]

    @property
    def xtx(self) -> np.ndarray:
        """X'WX, uncentred and rounded to float64."""
        terms, sums = self._normal_equations()
        return sums[:, : len(terms)]

    @property
    def xty(self) -> np.ndarray:
        """X'Wy, uncentred and rounded to float64; a column for each target if there are several."""
        terms, sums = self._normal_equations()
        by_target = sums[:, len(terms) :]
        return by_target[:, 0] if by_target.shape[1] == 1 else by_target

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.features)} features, {self.nobs:,} rows>"
