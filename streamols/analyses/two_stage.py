"""Regression with instruments."""

from collections.abc import Hashable

from streamols.analyses.model_state import state_of
from streamols.data.method import Method
from streamols.data.names import Names, name_list
from streamols.estimators.design import Reference
from streamols.estimators.instruments import solve_with_instruments
from streamols.models.single import SingleModel
from streamols.results.fit import Fit


def iv(
    acc: SingleModel,
    *,
    endogenous: Names,
    instruments: Names,
    features: Names | None = None,
    target: Hashable = None,
    reference: Reference = None,
    cov: str | None = None,
) -> Fit:
    """Two-stage least squares.

    `fit.first_stage_f` has the F statistic of the instruments for each endogenous feature, under
    the fit's own covariance. With several, judge the instruments by `fit.conditional_f`, which
    allows for the others.

    Args:
        acc: An `Accumulator` or a `Window`.
        endogenous: The numeric features that may be correlated with the noise.
        instruments: Features of the state that the model leaves out.
        features: The model's features; by default, all but the instruments.
        target, reference, cov: As for `Accumulator.solve`.

    >>> import streamols as so
    >>> acc = so.Accumulator()
    >>> acc.update_many({"z": [0, 0, 1, 1], "x": [1, 2, 3, 6]}, [1, 5, 7, 11])
    >>> round(so.iv(acc, endogenous=["x"], instruments=["z"]).coef["x"], 12)
    2.0
    """
    method = Method(
        reference=reference or {},
        cov=cov,
        endogenous=name_list(endogenous),
        instruments=name_list(instruments),
    )
    return Fit(solve_with_instruments(state_of(acc), method, features, target))
