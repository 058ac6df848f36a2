"""A constant that the terms make up between them, in a model with no intercept.

A column of ones does this, and so do the levels of a category. Such a model is one with an
intercept under other names, so R² and the F tests measure what it explains beyond the mean.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from streamols.estimators.span import aliased_places, relations
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.one_solve import Factor


@dataclass(frozen=True)
class ImpliedConstant:
    """`plain` is the factor of the terms alone, and `centred` that with an intercept before them.

    In `centred`, the last of the terms that make up the constant is aliased.
    """

    plain: Factor
    centred: Factor

    @classmethod
    def find(cls, plain: Factor, centred: Factor) -> ImpliedConstant | None:
        """The constant is in the span if an intercept adds nothing to the rank."""
        if 0 < np.count_nonzero(centred.kept) <= np.count_nonzero(plain.kept):
            return cls(plain, centred)
        return None

    def slope_contrasts(self) -> Doubled:
        """Column j combines the coefficients into term j's slope in the model with an intercept."""
        contrasts = Doubled.of(np.eye(self.centred.terms))
        aliased = aliased_places(self.centred)
        contrasts[aliased] = contrasts[aliased] - relations(self.centred)
        return contrasts

    def squares_of_means(self) -> Doubled:
        """The part of each column's sum of squares that centring takes away."""
        return self.plain.row(decomposition.TOTAL) - self.centred.row(decomposition.TOTAL)
