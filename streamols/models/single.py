"""What the models that hold one fit share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np

from streamols.data.screen import Event, screen_event
from streamols.estimators.design import Reference, choose_design
from streamols.estimators.estimate import products
from streamols.kernels.ldl.doubled import Doubled
from streamols.models.model import Held, Model
from streamols.results.fit import Fit


class SingleModel(Model[Held]):
    @abstractmethod
    def update_many(self, X: Any, y: Any, w: Any = None, *, t: Any = None) -> None: ...

    @abstractmethod
    def clear(self) -> None:
        """Forget every row, but keep the options and the columns."""

    def as_sparse(self) -> Self:
        """A copy in which, from now on, an absent feature is 0."""
        with self.lock:
            self._flush()
            header, arrays = self.encode()
            header["description"]["sparse"] = True
            return self.decode(header, arrays)

    def update(self, x: Any, y: Any, w: Any = 1.0, *, t: Any = None) -> None:
        """Learn one row. `x` is a mapping, a sequence or one number; so is `y`."""
        if not self.events.add_plain(x, y, w, t):
            with self.lock:
                self._add_carefully(self._read_event(x, y, w, t))

    def _read_event(self, x: Any, y: Any, w: Any, t: Any) -> Event:
        return screen_event(self.events.schema, x, y, w, t)

    def check(self, x: Any, y: Any, w: Any = 1.0, *, t: Any = None) -> None:
        """Raise `DataError` if a row breaks a rule for data, without learning it."""
        with self.lock:
            screen_event(self.events.schema, x, y, w, t)

    def solve(
        self,
        features: Iterable[Hashable] | None = None,
        *,
        target: Hashable = None,
        ridge: float = 0.0,
        reference: Reference = None,
        cov: str | None = None,
    ) -> Fit:
        """Fit the rows so far.

        Args:
            features: A sub-model's features. The rows are those of the whole model.
            target: Which target, where there are several. A numeric feature will also do.
            ridge: scikit-learn's `alpha`. The intercept is not penalised.
            reference: Reference levels, such as `{"arm": "placebo"}`.
            cov: "classical", or for a robust state "HC0" or "HC1" (its default).
        """
        return self.state().solve(features, target, ridge, reference, cov)

    def _normal_equations(self, with_sums: bool = True) -> tuple[tuple[str, ...], np.ndarray]:
        """The default terms, and the uncentred sums of them against the terms and the targets."""
        state = self.state()
        schema, targets = state.schema, state.schema.targets
        design = choose_design(schema, None, targets[0].label if targets else None)
        design = design.for_rows(state.sums)
        columns = np.append(design.order[:-1], [schema.columns[name] for name in targets] or [0])
        identity = Doubled.of(np.eye(len(columns) * with_sums, len(columns)))
        sums = products(identity, state.sums.gram[0], schema.shape.columns, columns).rounded()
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
        return sums[:, -1] if sums.shape[1] == len(terms) + 1 else sums[:, len(terms) :]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.features)} features, {self.nobs:,} rows>"
