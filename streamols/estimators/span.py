"""Which rows a fit with aliased terms can predict.

An aliased term equalled some combination of the earlier terms in every training row. A new row
that keeps to that relation has the same prediction whichever term is left out. For any other row
the prediction would depend on the order of the columns, so there is none.
"""

from __future__ import annotations

import numpy as np

from streamols.estimators.new_rows import Centres, NewRows
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.one_solve import Factor


def aliased_places(factor: Factor) -> np.ndarray:
    """Where the aliased terms are. Place 0 is the constant, which is never one."""
    return np.flatnonzero(~factor.kept[1:]) + 1


def relations(factor: Factor) -> Doubled:
    """For each aliased term, the combination of the terms that was 0 in every row."""
    aliased = aliased_places(factor)
    found = Doubled.of(np.eye(factor.terms)[aliased])
    if not factor.kept.any():
        return found
    orthogonal = factor.basis() / np.sqrt(factor.inverse_pivots[factor.kept, None])
    multiples = factor.lower()[np.ix_(aliased, np.flatnonzero(factor.kept))]
    return found - multiples @ orthogonal


class RowSpan:
    """The rows that keep to a factor's relations, by the rule of `decomposition.SPAN_MARGIN`."""

    def __init__(self, factor: Factor) -> None:
        aliased = aliased_places(factor)
        limits = factor.row(decomposition.LIMIT).rounded()[aliased]
        self._gaps = relations(factor) / np.sqrt(decomposition.SPAN_MARGIN * limits)[:, None]
        self._basis = factor.basis()
        self._kept_before = np.cumsum(factor.kept)[aliased].tolist()
        self._leverage_of_constant = factor.inverse_pivots[0]

    @classmethod
    def of(cls, factor: Factor) -> RowSpan | None:
        """The span of a factor's rows, or None if there is nothing to check."""
        if factor.kept[1:].all() or not factor.row(decomposition.NORM).rounded()[0] > 0:
            return None
        return cls(factor)

    def excludes(self, rows: NewRows) -> np.ndarray:
        """Whether each row is outside the span."""
        return self._excludes(rows, None, 0.0, least=self._leverage_of_constant)

    def excludes_within(self, rows: NewRows, centres: Centres, weights: np.ndarray) -> np.ndarray:
        """The same for rows that are measured from the means of groups that have these weights."""
        return self._excludes(rows, centres, 1 / weights, least=1 / weights)

    def _excludes(
        self,
        rows: NewRows,
        centres: Centres | None,
        leverage: np.ndarray | float,
        least: np.ndarray | float,
    ) -> np.ndarray:
        """`leverage` is what a row has apart from the terms, and no row has under the `least`."""
        gaps = rows.squares(self._gaps, centres)
        outside = np.isnan(gaps)
        if not (gaps > least).any():
            return outside
        counted = 0
        for at, kept_before in enumerate(self._kept_before):
            if kept_before > counted:
                leverage = leverage + rows.squares(self._basis[counted:kept_before], centres)
                counted = kept_before
            outside |= rows.squares(self._gaps[at, None], centres) > leverage
        return outside
