"""Least squares and ridge regression."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from streamols.data.method import Method
from streamols.data.names import Names
from streamols.estimators.constant import ImpliedConstant
from streamols.estimators.design import Design
from streamols.estimators.design_choice import design_of
from streamols.estimators.estimate import Estimate, Estimator
from streamols.inference.compatibility import check_estimator, covariance_kind
from streamols.inference.covariance import Classical, Covariance, UnderDecay, Withheld
from streamols.inference.regression import Regression, Sample
from streamols.inference.robust import Robust
from streamols.inference.robust_kinds import ROBUST_KINDS
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.one_solve import Factor
from streamols.state.gram import Gram
from streamols.state.state import State


def solve_state(
    state: State,
    method: Method,
    features: Names | None = None,
    target: Hashable = None,
    *,
    one_of_many: bool = False,
) -> Estimate:
    """Fit a state of one slot, with a method's ridge penalty, reference levels and errors."""
    description = state.schema.description
    check_estimator(method, description)
    design = design_of(
        state,
        features,
        target,
        method.reference,
        penalised=method.ridge > 0,
        one_of_many=one_of_many,
    )
    estimate = least_squares(design, state, method.ridge)
    kind = covariance_kind(method, description)
    if kind in ROBUST_KINDS:
        return replace(estimate, covariance=Robust(kind, estimate.regression, state.sums))
    return estimate


def least_squares(design: Design, state: State, ridge: float = 0.0) -> Estimate:
    """The fit with classical errors, or with none if there is a penalty."""
    gram = state.sums.slot_gram()
    factor = design.factor(gram, ridge)
    regression = Regression.of(design.order, factor)
    constant = None
    if not design.intercept:
        constant = find_constant(design, gram, design.factor(gram) if ridge else factor)
    if ridge:
        shrinkage = ridge * float(np.sum(factor.basis().rounded()[:, 1:] ** 2))
        rank = regression.rank - shrinkage
        regression = replace(regression, rank=rank, trace=rank)
        regression = regression.rescored(gram, total_squares(factor, constant))
    elif constant is not None:
        regression = replace(regression, explained=constant.centred.squares()[1])

    sample = sample_of(state)
    covariance: Covariance = Classical()
    if sample.decays:
        squared = state.sums.slot_gram_decay_squared()
        products = squared.products(factor.basis(), design.order[:-1]).rounded()
        regression = replace(regression, trace=float(np.trace(products)))
        covariance = UnderDecay(products)

    if ridge:
        estimator = Estimator("Ridge regression", {"ridge": ridge})
        return Estimate(design, sample, regression, Withheld(), estimator, constant=constant)
    estimator = Estimator("Least squares", {}, has_likelihood=not sample.decays)
    return Estimate(design, sample, regression, covariance, estimator, factor, constant)


def sample_of(state: State) -> Sample:
    return Sample(state.sums.slot_counts(), bool(state.sums.half_life), state.is_window)


def find_constant(design: Design, gram: Gram, plain: Factor) -> ImpliedConstant | None:
    """The constant that the terms make up, if any. `plain` is their unpenalised factor."""
    if design.intercept:
        return None
    return ImpliedConstant.find(plain, gram.factor(design.order, intercept=True))


def total_squares(factor: Factor, constant: ImpliedConstant | None) -> Doubled:
    """The target's sum of squares, about its mean if there is any kind of constant."""
    if constant is not None:
        factor = constant.centred
    return factor.row(decomposition.TOTAL)[-1]
