"""What the fits of groups say of new rows, each row under the fit of its own key."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamols.data.keys import Keys, KeySlots
from streamols.estimators.design import Design, are_empty
from streamols.estimators.estimate import Estimate
from streamols.estimators.keyed_inputs import KeyedInputs
from streamols.estimators.new_rows import RowsLike
from streamols.estimators.prediction import fitted_variance
from streamols.inference import figures
from streamols.inference.uncertainty import Uncertainty
from streamols.kernels.columns.codes import sort_by_code
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.keyed_rows import apply_groups
from streamols.state.state import State

# Solves the group in a slot by itself.
SolveSlot = Callable[[int], tuple[Estimate, Uncertainty]]


@dataclass(frozen=True)
class GroupDesigns:
    """The design of every group. Each array has a row for each slot.

    Attributes:
        design: The terms of all the groups together.
        gram: Their sums.
        dropped: Which of `design.names` a group leaves out: its references, and levels it lacks.
        lacked: By code, the levels that a group lacks. A row with one has no prediction.
        is_solvable: Whether a group has a fit at all.
    """

    design: Design
    ridge: float
    slots: KeySlots
    gram: np.ndarray
    dropped: np.ndarray
    lacked: np.ndarray
    is_solvable: np.ndarray

    @classmethod
    def of(
        cls, design: Design, state: State, slots: KeySlots, ridge: float, dropped: np.ndarray
    ) -> GroupDesigns:
        """`dropped` has no rows if no group leaves anything out."""
        sums = state.sums
        lacked = are_empty(sums.filled, sums.diagonal, slice(len(state.schema.numbers), None))
        lacked[:, 0] = False  # the code for no level
        is_solvable = (sums.counts.rows > 0) & ~state.too_tiny().any(axis=1)
        design = replace(design, seen=frozenset(state.schema.levels))
        if not len(dropped):
            dropped = np.zeros((len(lacked), len(design.names)), bool)
        return cls(design, ridge, slots, sums.gram, dropped, lacked, is_solvable)

    def slots_of(self, keys: Keys) -> np.ndarray:
        """For each distinct key its slot, or -1 if it has no fit."""
        found = self.slots.find_each(keys.values)
        is_known = found >= 0
        found[is_known] = np.where(self.is_solvable[found[is_known]], found[is_known], -1)
        return found


class _Sorted(NamedTuple):
    """A stretch of the rows, sorted by group. Those that have no prediction come last.

    Row i of the stretch `part` is `matrix[places[i]]`, and the group `slots[j]` has the rows of
    the matrix from `edges[j]` to `edges[j + 1]`.
    """

    part: slice
    places: np.ndarray
    matrix: np.ndarray
    slots: np.ndarray
    edges: np.ndarray


class GroupPrediction:
    """The fits of groups applied to the rows of `X`. Each figure has a value for each row."""

    def __init__(
        self, groups: GroupDesigns, X: RowsLike, key_names: tuple[Hashable, ...], keys: object
    ) -> None:
        self._groups = groups
        self.rows = KeyedInputs(groups.design, X)
        self._terms = self.rows.terms(groups.ridge)
        row_keys = self.rows.keys(key_names, keys)
        found = groups.slots_of(row_keys)
        self._slots = found[found >= 0]
        # A row's code is its group's place in `_slots`, or their count if it has no group. A
        # missing key has the code -1 among the keys, so it takes the spare entry at the end.
        codes = np.full(len(found) + 1, len(self._slots))
        codes[np.flatnonzero(found >= 0)] = np.arange(len(self._slots))
        self._codes = codes[row_keys.codes]

    def values(self) -> np.ndarray:
        return self._excesses(np.zeros(len(self._codes)))

    def residuals(self, y: object) -> np.ndarray:
        return 0.0 - self._excesses(self.rows.outcomes(y))

    def forecast(
        self, noise: figures.Noise, solve: SolveSlot | None, level: float, w: object, *, mean: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The predictions, and half the width of their intervals.

        Args:
            noise: That of every slot.
            solve: For errors that are not classical, which the kernel does not know.
            level, w, mean: As for `Prediction.margins`.
        """
        both = np.empty((len(self._codes), 2))
        for rows in self._sorted(np.zeros(len(self._codes))):
            found = self._apply(rows, with_leverage=solve is None)
            if solve is not None:
                for slot, start, stop in zip(rows.slots, rows.edges, rows.edges[1:], strict=False):
                    own_rows = rows.matrix[start:stop]
                    found[start:stop, 1] = self._variances(own_rows, slot, solve, mean)
            both[rows.part] = found.take(rows.places, axis=0)

        row_noise = self._for_each_row(noise.sigma[self._slots] ** 2)
        variance = both[:, 1]
        if solve is None:
            variance = variance * row_noise
        if not mean:
            variance = variance + figures.ratio(row_noise, self.rows.weights(w))
        distinct, which = np.unique(noise.freedom[self._slots], return_inverse=True)
        critical = self._for_each_row(figures.t_critical(level, distinct)[which])
        return both[:, 0].copy(), critical * np.sqrt(variance)

    def _for_each_row(self, by_group: np.ndarray) -> np.ndarray:
        return np.append(by_group, np.nan)[self._codes]

    def _excesses(self, outcomes: np.ndarray) -> np.ndarray:
        """Each prediction less its outcome."""
        out = np.empty(len(self._codes))
        for rows in self._sorted(outcomes):
            out[rows.part] = self._apply(rows, with_leverage=False)[rows.places, 0]
        return out

    def _sorted(self, outcomes: np.ndarray) -> Iterator[_Sorted]:
        count = len(self._slots)
        for part, inputs, is_complete in self.rows.stretches(outcomes):
            codes = np.where(is_complete, self._codes[part], count)
            places, edges = sort_by_code(codes, count + 1)
            present = np.flatnonzero(np.diff(edges)[:count])
            edges = np.append(edges[present], edges[count])
            yield _Sorted(part, places, inputs.matrix(places), self._slots[present], edges)

    def _apply(self, rows: _Sorted, *, with_leverage: bool) -> np.ndarray:
        groups = self._groups
        found = apply_groups(
            rows.matrix,
            rows.edges,
            rows.slots,
            groups.gram,
            groups.dropped,
            self._terms,
            with_leverage=with_leverage,
        )
        if groups.lacked[rows.slots].any():
            found[self._with_lacked_levels(rows)] = np.nan
        return found

    def _with_lacked_levels(self, rows: _Sorted) -> np.ndarray:
        """The places in the matrix of the rows that have a level which their group lacks."""
        design = self._groups.design
        first = len(design.numbers) + 1
        slots = np.repeat(rows.slots, np.diff(rows.edges))
        is_lacked = np.zeros(len(slots), bool)
        for codes in rows.matrix[: len(slots), first : first + len(design.categories)].T:
            is_lacked |= self._groups.lacked[slots, codes.astype(np.int64)]
        return np.flatnonzero(is_lacked)

    def _variances(self, matrix: np.ndarray, slot: int, solve: SolveSlot, mean: bool) -> np.ndarray:
        """The variance of the predictions for some rows of one group, under its own errors."""
        used = np.flatnonzero(~self._groups.dropped[slot])
        codes = self._terms.codes[used]
        values = matrix[:, self._terms.places[used]]
        values = np.where(codes > 0, values == codes, values)
        values[:, 0] = 1.0

        def squares(root: Doubled, _noise: float) -> np.ndarray:
            return np.sum((root @ values.T).rounded() ** 2, axis=0)

        return fitted_variance(*solve(slot), squares, mean=mean)
