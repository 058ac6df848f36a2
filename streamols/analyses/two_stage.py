"""Regression with instruments."""

from collections.abc import Hashable

from streamols.analyses.model_state import state_of
from streamols.data.method import Method
from streamols.data.names import Names, name_list
from streamols.errors import listing
from streamols.estimators.design import Reference, design_of
from streamols.estimators.instruments import TwoStages
from streamols.inference.compatibility import check_estimator, covariance_kind, refuse_decay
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
    state = state_of(acc)
    description = state.schema.description
    method = Method(cov=cov)
    refuse_decay(description, "two-stage least squares")
    check_estimator(method, description)
    endogenous = name_list(endogenous)
    instruments = name_list(instruments)
    if features is None:
        everything = design_of(state, None, target).features
        features = [name for name in everything if name not in instruments]
    chosen = list(dict.fromkeys([*name_list(features), *endogenous]))
    if both := [name for name in instruments if name in chosen]:
        raise ValueError(f"{listing(both)} cannot be both an instrument and a feature of the model")
    if not endogenous or any(name in state.schema.level_columns for name in endogenous):
        raise ValueError(
            "endogenous must name one or more numeric features; code a category as 0 and 1"
        )
    stages = TwoStages(
        state,
        features=chosen,
        endogenous=endogenous,
        instruments=instruments,
        target=target,
        reference=reference or {},
        kind=covariance_kind(method, description),
    )
    return Fit(stages.estimate())
