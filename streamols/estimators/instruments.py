"""Two-stage least squares."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from streamols.data.names import name_list
from streamols.data.schema import label_of
from streamols.errors import listing
from streamols.estimators.design import Design, Reference
from streamols.estimators.estimate import (
    Estimate,
    factor_of,
    find_constant,
    matrix_root,
    products,
    residual_combination,
    score_slopes,
)
from streamols.inference import figures
from streamols.inference.hypotheses import wald_statistic
from streamols.inference.robust import (
    make_robust,
    over_all_columns,
    robust_meat,
    small_sample_factor,
)
from streamols.kernels.gram.tally import COUNT
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.one_solve import Factor
from streamols.kernels.ldl.triangles import record_of
from streamols.results.fit import Fit
from streamols.state.state import State, state_of


def iv(
    acc: Any,
    *,
    endogenous: Iterable[Hashable],
    instruments: Iterable[Hashable],
    features: Iterable[Hashable] | None = None,
    target: Hashable = None,
    reference: Reference = None,
    cov: str | None = None,
) -> Fit:
    """Two-stage least squares. `instruments` are features of the state that the model leaves out.

    `features` are the model's, by default all but the instruments. `fit.first_stage_f` has the F
    statistic of the instruments for each endogenous feature, under the fit's own covariance.
    With several, judge the instruments by `fit.conditional_f`, which allows for the others.

    >>> import streamols as so
    >>> acc = so.Accumulator()
    >>> acc.update_many({"z": [0, 0, 1, 1], "x": [1, 2, 3, 6]}, [1, 5, 7, 11])
    >>> round(so.iv(acc, endogenous=["x"], instruments=["z"]).coef["x"], 12)
    2.0
    """
    state = state_of(acc)
    state.refuse_decay("two-stage least squares")
    kind, inner, outer = state.covariance_kind(cov), name_list(endogenous), name_list(instruments)
    if features is None:
        features = [name for name in state.design(None, target).features if name not in outer]
    chosen = list(name_list(features))
    chosen += [name for name in inner if name not in chosen]
    if both := [name for name in outer if name in chosen]:
        raise ValueError(f"{listing(both)} cannot be both an instrument and a feature of the model")
    if not inner or any(name in state.schema.level_columns for name in inner):
        raise ValueError(
            "endogenous must name one or more numeric features; code a category as 0 and 1"
        )

    def design_of(names: list[Hashable], outcome: Hashable) -> Design:
        levels = {
            name: level
            for name, level in (reference or {}).items()
            if name in names or name not in outer
        }
        return state.design(names, outcome, levels)

    exogenous = [name for name in chosen if name not in inner]
    design, first = design_of(chosen, target), design_of([*exogenous, *outer], target)
    first_factor = factor_of(first, state.sums)
    excluded = [
        name
        for name, owner, kept in zip(first.names, first.owners, first_factor.kept, strict=True)
        if kept and owner is not None and label_of(owner) in outer
    ]
    if len(excluded) < len(inner) and first_factor.kept.any():
        raise ValueError(
            f"the model is not identified: {len(inner)} endogenous features need as many "
            f"instruments that vary apart from the other features, and there are {len(excluded)}"
        )
    estimate, regressors = _second_stage(state, design, first, first_factor)
    estimate.is_window = state.is_window
    if kind != "classical":
        make_robust(estimate, state.sums, kind, regressors)
    for name in inner if excluded else ():
        stage = state.solve([*exogenous, *outer], name, 0.0, reference, cov)
        estimate.first_stage_f[name] = stage.test([{term: 1.0} for term in excluded]).fvalue
        estimate.details[f"first-stage F, {name}"] = estimate.first_stage_f[name]
        conditional = estimate.first_stage_f[name]
        if len(inner) > 1 and math.isfinite(conditional):
            others = design_of([other for other in chosen if other != name], name)
            wald = _conditional_wald(state, others, first, first_factor, len(excluded), kind)
            conditional = wald / (len(excluded) - len(inner) + 1)
        estimate.conditional_f[name] = estimate.details[f"conditional F, {name}"] = conditional
    return Fit(estimate)


def _conditional_wald(
    state: State, others: Design, first: Design, first_factor: Factor, excluded: int, kind: str
) -> float:
    """The statistic of Sanderson and Windmeijer (2016), before it is divided by its freedom.

    One endogenous feature, the target of `others`, is regressed on the model's other terms by
    two-stage least squares. This is the Wald statistic of the instruments for what is left of it.
    """
    sums = state.sums
    k = sums.shape.columns
    slopes = _second_stage(state, others, first, first_factor)[0].slopes
    left = over_all_columns(residual_combination(slopes), others.order, k)
    instruments = over_all_columns(first_factor.basis(), first.order[:-1], k)
    explained = products(left, sums.gram[0], k, np.arange(k), instruments)
    residual = left - explained @ instruments
    gains = explained[0, -excluded:]  # the excluded instruments come last
    count = sums.tally[0, COUNT]
    rank = instruments.shape[0]
    if kind == "classical":
        rss = products(residual, sums.gram[0], k, np.arange(k)).rounded().item()
        noise = figures.ratio(max(rss, 0.0), count - rank)
        return float(figures.t_values(np.sum(gains.rounded() ** 2), noise))
    meat, is_accurate = robust_meat(sums, instruments[-excluded:], residual)
    if not is_accurate:
        return math.nan
    root = matrix_root(meat * small_sample_factor(kind, count, rank))
    return excluded * wald_statistic(Doubled.of(root), gains)


def _second_stage(
    state: State, design: Design, first: Design, first_factor: Factor
) -> tuple[Estimate, Doubled]:
    """Regress on the terms as projected on the instruments; also give those, made orthonormal."""
    sums, k, size = state.sums, state.schema.shape.columns, len(design.order)
    instruments = over_all_columns(first_factor.basis(), first.order[:-1], k)
    origin = sums.origin[0, design.order] * design.intercept
    shifted = Doubled.of(np.eye(size))
    shifted.parts[0, 1:, 0], shifted.parts[0, 0, 0] = -origin[1:], design.intercept
    columns = over_all_columns(shifted, design.order, k)
    projected = products(columns, sums.gram[0], k, np.arange(k), instruments)
    gram = projected @ projected.T
    if not design.intercept:
        gram[0, 0] = 1.0
    worn = sums.diagonal[0, design.order]
    factor = Factor(
        record_of(origin, gram),
        size,
        np.arange(size),
        intercept=design.intercept,
        peak_before_subtraction=worn,
    )
    estimate = Estimate.of(design, sums, factor)
    estimate.method, estimate.has_likelihood = "Two-stage least squares", False
    plain = factor_of(design, sums)
    if np.array_equal(plain.kept, factor.kept):
        estimate.rows_factor = plain
    estimate.constant = find_constant(design, sums, plain)
    about_mean = plain if estimate.constant is None else estimate.constant.centred
    score_slopes(estimate, sums, about_mean.row(decomposition.TOTAL)[-1])
    basis = over_all_columns(factor.basis(), design.order[:-1], k)
    return estimate, products(basis, sums.gram[0], k, np.arange(k), instruments) @ instruments
