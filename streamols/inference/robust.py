"""Heteroskedasticity-robust errors, from the fourth moments."""

import numpy as np

from streamols.inference.regression import Regression
from streamols.inference.robust_kinds import small_sample_factor
from streamols.inference.sandwich import Sandwich, fully_leveraged, quiet_directions
from streamols.kernels.ldl.doubled import Doubled
from streamols.state.gram import FourthMoments
from streamols.state.sums import Sums


class Robust(Sandwich):
    """HC0 or HC1 errors.

    `regressors` are the orthonormal columns that the residuals were made orthogonal to, as
    combinations of all the columns. They are the regression's basis unless there are instruments.
    """

    blind_cause = "a single row, or on rows that are fitted exactly"

    def __init__(
        self, kind: str, regression: Regression, sums: Sums, regressors: Doubled | None = None
    ) -> None:
        self.name = kind
        gram = sums.slot_gram()
        moments = sums.slot_fourth_moments()
        rows = float(sums.slot_counts().rows)
        if regressors is None:
            regressors = gram.widened(regression.basis(), regression.order[:-1])
        residual = gram.widened(regression.residual(), regression.order)
        meat, is_accurate = moments.scaled_products(regressors, residual)
        if regression.rss and not is_accurate:
            meat *= np.nan
            self.fault = "the fit is too ill-conditioned, or too exact, for robust errors"
        quiet = quiet_directions(meat, regression.rss, rows)
        meat *= small_sample_factor(kind, rows, regression.rank)
        if not regression.rss > 0:  # an exact fit's residuals are nothing but rounding
            meat *= 0.0
        super().__init__(meat, _blind_directions(moments, regressors, quiet))


def _blind_directions(moments: FourthMoments, regressors: Doubled, quiet: np.ndarray) -> np.ndarray:
    """The directions, among the quiet ones, that are nonzero in a single row.

    With q a row's values in the quiet directions, the sum of |q|^2 q q' reaches 1 only in those.
    """
    if not len(quiet):
        return quiet
    combinations = Doubled.of(quiet) @ regressors
    leverages = np.zeros((len(quiet), len(quiet)))
    for at in range(len(quiet)):
        leverages += moments.scaled_products(combinations, combinations[at, None]).matrix
    return fully_leveraged(leverages, quiet)
