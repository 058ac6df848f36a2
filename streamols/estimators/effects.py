"""The groups' own effects in a fixed-effects fit. Each is worked out only when a row needs it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamols.data.keys import Keys, KeySlots
from streamols.estimators.new_rows import Centres
from streamols.estimators.span import RowSpan
from streamols.kernels.ldl.doubled import Doubled
from streamols.state.sums import Sums

_GROUPS_AT_ONCE = 65_536


class Membership(NamedTuple):
    """For each new row, whether its group is known, and that group's effect, weight and means.

    An effect is measured from the mean effect. Where the group is unknown it is 0.
    """

    is_known: np.ndarray
    effects: np.ndarray
    weights: np.ndarray
    centres: Centres


class Spread(NamedTuple):
    """The mean square by which a new group's estimated effect would miss the mean effect.

    `noise` times the residual variance is the part of that which is only error of estimation.
    """

    variance: float
    noise: float
    freedom: int


class GroupEffects:
    """Each group's means of the columns `order`, taken before the groups are absorbed.

    `pooled_span` is that of the rows as they were, which is what a row of no known group must
    keep to.
    """

    def __init__(
        self,
        sums: Sums,
        order: np.ndarray,
        keys: Iterable[Hashable],
        key_names: tuple[Hashable, ...],
        pooled_span: RowSpan | None,
    ) -> None:
        self.key_names = key_names
        self.pooled_span = pooled_span
        self._keys = list(keys)
        self._origins = sums.origin[:, order]
        self._totals = sums.totals_about_origin(order)
        self._weights = self._totals.parts[0, :, 0]
        self._spread: Spread | None = None

    @cached_property
    def _slots(self) -> KeySlots:
        """Only the groups that have rows."""
        slots = np.flatnonzero(self._weights > 0).tolist()
        return KeySlots({self._keys[slot]: slot for slot in slots})

    def _means(self, slots: np.ndarray) -> Doubled:
        totals = self._totals[slots]
        return totals / totals[:, :1] + self._origins[slots]

    def membership(self, keys: Keys, residual: Doubled) -> Membership:
        """Look up the rows' keys. `residual` combines the columns into the fit's residual."""
        found = self._slots.find_each(keys.values)
        slots = np.append(found, -1)  # a missing key has the code -1, so it lands here
        is_known = slots >= 0
        means = Doubled.of(np.zeros((len(slots), self._origins.shape[1])))
        means[is_known] = self._means(slots[is_known])
        weights = np.full(len(slots), np.inf)
        weights[is_known] = self._weights[slots[is_known]]
        effects = (means @ residual.T).rounded()[:, 0]
        codes = keys.codes
        centres = Centres(means[:, :-1], codes)
        return Membership(is_known[codes], effects[codes], weights[codes], centres)

    def spread(self, residual: Doubled) -> Spread:
        """How the effects vary from group to group. With fewer than two groups it is NaN."""
        if self._spread is None:
            self._spread = self._measure_spread(residual)
        return self._spread

    def _measure_spread(self, residual: Doubled) -> Spread:
        slots = np.flatnonzero(self._weights > 0)
        count = len(slots)
        if count < 2:
            return Spread(math.nan, math.nan, 1)
        pieces = np.array_split(slots, count // _GROUPS_AT_ONCE + 1)
        effects = np.concatenate([(self._means(piece) @ residual.T).rounded() for piece in pieces])
        # The mean effect weighs the groups by their size, so the plain mean may lie off it.
        variance = effects.var(ddof=1) * (1 + 1 / count) + effects.mean() ** 2
        return Spread(float(variance), float(np.mean(1 / self._weights[slots])), count - 1)
