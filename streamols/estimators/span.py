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

_MARGIN = 4.0  # on a squared tolerance, for the rounding of the check itself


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


class Span:
    """The rows that keep to a factor's relations, as closely as its training rows had to."""

    def __init__(self, factor: Factor, count: float) -> None:
        limits = factor.row(decomposition.LIMIT).rounded()[aliased_places(factor)]
        total_weight = factor.row(decomposition.NORM).rounded()[0] ** 2
        self._gaps = relations(factor) / np.sqrt(_MARGIN * len(limits) * limits)[:, None]
        self._basis = factor.basis()
        # The limits are on weighted sums of squares, all of which one ordinary row could make up.
        self._allowance = count / total_weight

    @classmethod
    def of(cls, factor: Factor, count: float) -> Span | None:
        """The span of `count` rows, or None if there is nothing to check."""
        if factor.kept[1:].all() or not factor.row(decomposition.NORM).rounded()[0] > 0:
            return None
        return cls(factor, count)

    def excludes(self, rows: NewRows, centres: Centres | None = None) -> np.ndarray:
        """Whether each row, less its centre if it has one, is outside the span."""
        gaps = rows.squares(self._gaps, centres)
        if (gaps > self._allowance).any():
            # The relations are rounded too, and a row feels that in proportion to its leverage.
            return ~(gaps <= self._allowance + rows.squares(self._basis, centres))
        return np.isnan(gaps)
