"""Two-stage least squares, and the strength of its instruments."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamols.data.method import Method
from streamols.data.names import Names
from streamols.data.schema import label_of
from streamols.errors import listing
from streamols.estimators.design import Design
from streamols.estimators.design_choice import choose_design, design_of, own_names
from streamols.estimators.estimate import Estimate, Estimator, FirstStage
from streamols.estimators.formula_design import numeric_feature
from streamols.estimators.least_squares import (
    find_constant,
    least_squares,
    sample_of,
    total_squares,
)
from streamols.inference import figures
from streamols.inference.compatibility import check_estimator, covariance_kind, refuse_decay
from streamols.inference.covariance import Classical, Covariance, matrix_root
from streamols.inference.hypotheses import wald_statistic
from streamols.inference.regression import Regression
from streamols.inference.robust import Robust
from streamols.inference.robust_kinds import ROBUST_KINDS, small_sample_factor
from streamols.kernels.ldl.doubled import Doubled
from streamols.state.gram import Gram
from streamols.state.state import State


def solve_with_instruments(
    state: State, method: Method, features: Names | None = None, target: Hashable = None
) -> Estimate:
    """Two-stage least squares, with a method's instruments, reference levels and errors."""
    schema = state.schema
    refuse_decay(schema.description, "two-stage least squares")
    if method.ridge:
        raise ValueError("ridge cannot be combined with instruments")
    check_estimator(method, schema.description)
    endogenous = own_names(schema, method.endogenous)
    instruments = own_names(schema, method.instruments)
    if features is None:
        if schema.formula is None:
            everything = design_of(state, None, target, is_stage=True).features
        else:
            everything = [term.name for term in schema.formula.terms if term.name != target]
        features = [name for name in everything if name not in instruments]
    chosen = list(dict.fromkeys([*own_names(schema, features), *endogenous]))
    if both := [name for name in instruments if name in chosen]:
        raise ValueError(f"{listing(both)} cannot be both an instrument and a feature of the model")
    if not endogenous or not all(_is_one_number(state, name) for name in endogenous):
        advice = "code a category as 0 and 1"
        if schema.formula:
            advice = "write each column of a term apart, as in x + I(x * (arm == 'b'))"
        raise ValueError(f"endogenous must name one or more numeric features; {advice}")
    stages = TwoStages(
        state,
        features=chosen,
        endogenous=endogenous,
        instruments=instruments,
        target=target,
        reference=method.reference,
        kind=covariance_kind(method, schema.description),
    )
    return stages.estimate()


def _is_one_number(state: State, name: Hashable) -> bool:
    if state.schema.formula is None:
        return name not in state.schema.level_columns
    return numeric_feature(state.schema, name) is not None


class TwoStages:
    """One model with instruments. `features` are the model's own, endogenous or not."""

    def __init__(
        self,
        state: State,
        *,
        features: Sequence[Hashable],
        endogenous: Sequence[Hashable],
        instruments: Sequence[Hashable],
        target: Hashable,
        reference: Mapping[Hashable, object],
        kind: str,
    ) -> None:
        self._state = state
        self._gram = state.sums.slot_gram()
        self._features = features
        self._endogenous = endogenous
        whole = choose_design(state.schema, [*features, *instruments], target, is_stage=True)
        self._reference = {whole.category_called(name): level for name, level in reference.items()}
        self._kind = kind
        self._design = self._design_of(features, target)

        exogenous = [name for name in features if name not in endogenous]
        self._first_features = [*exogenous, *instruments]
        first = self._design_of(self._first_features, target)
        factor = first.factor(self._gram)
        # Orthonormal columns that span the first stage. The excluded instruments come last.
        self._first_basis = self._gram.widened(factor.basis(), first.order[:-1])
        self._excluded = [
            at
            for at, owner in enumerate(first.owners)
            if factor.kept[at] and owner is not None and label_of(owner) in instruments
        ]
        if len(self._excluded) < len(endogenous) and factor.kept.any():
            raise ValueError(
                f"the model is not identified: {len(endogenous)} endogenous features need as many "
                "instruments that vary apart from the other features, and there are "
                f"{len(self._excluded)}"
            )

    def estimate(self) -> Estimate:
        design = self._design
        gram = self._gram
        plain = design.factor(gram)
        constant = find_constant(design, gram, plain)
        regression = self._second_stage(design).rescored(gram, total_squares(plain, constant))
        covariance: Covariance = Classical()
        if self._kind in ROBUST_KINDS:
            basis = gram.widened(regression.basis(), design.order[:-1])
            regressors = self._projected(basis) @ self._first_basis
            covariance = Robust(self._kind, regression, self._state.sums, regressors)
        first_stage = self._first_stage()
        details = {}
        for name in first_stage.f:
            details[f"first-stage F, {name}"] = first_stage.f[name]
            details[f"conditional F, {name}"] = first_stage.conditional_f[name]
        has_same_terms = np.array_equal(plain.kept, regression.kept)
        return Estimate(
            design,
            sample_of(self._state),
            regression,
            covariance,
            Estimator("Two-stage least squares", details),
            rows_factor=plain if has_same_terms else regression.factor,
            constant=constant,
            first_stage=first_stage,
        )

    def _design_of(self, features: Sequence[Hashable], target: Hashable) -> Design:
        own = choose_design(self._state.schema, features, target, is_stage=True).labels
        reference = {name: level for name, level in self._reference.items() if name in own}
        return design_of(self._state, features, target, reference, is_stage=True)

    def _projected(self, combinations: Doubled) -> Doubled:
        """The coordinates of some combinations of all the columns in the first stage's basis."""
        return self._gram.products(combinations, others=self._first_basis)

    def _second_stage(self, design: Design) -> Regression:
        """Regress on the terms as projected on the instruments."""
        size = len(design.order)
        origin = self._gram.origin[design.order] * design.intercept
        about_origin = np.eye(size)
        about_origin[1:, 0] = -origin[1:]
        about_origin[0, 0] = design.intercept
        projected = self._projected(self._gram.widened(Doubled.of(about_origin), design.order))
        products = projected @ projected.T
        if not design.intercept:
            products[0, 0] = 1.0
        # The projections carry the rounding of the sums that they were taken from.
        gram = Gram.of(origin, products, self._gram.diagonal[design.order])
        return Regression.of(design.order, gram.factor(np.arange(size), intercept=design.intercept))

    def _first_stage(self) -> FirstStage:
        if not self._excluded:
            return FirstStage({}, {})
        plain = {name: self._first_stage_f(name) for name in self._endogenous}
        conditional = dict(plain)
        for name, f in plain.items():
            if len(plain) > 1 and math.isfinite(f):
                freedom = len(self._excluded) - len(plain) + 1
                conditional[name] = self._conditional_wald(name) / freedom
        return FirstStage(plain, conditional)

    def _first_stage_f(self, name: Hashable) -> float:
        stage = least_squares(self._design_of(self._first_features, name), self._state)
        if self._kind in ROBUST_KINDS:
            covariance = Robust(self._kind, stage.regression, self._state.sums)
            stage = replace(stage, covariance=covariance)
        contrasts = np.eye(len(stage.design.names))[self._excluded]
        return stage.uncertainty().test(Doubled.of(contrasts)).fvalue

    def _conditional_wald(self, name: Hashable) -> float:
        """The statistic of Sanderson and Windmeijer (2016), before it is divided by its freedom.

        One endogenous feature is regressed on the model's other terms by two-stage least squares.
        This is the Wald statistic of the instruments for what is left of it.
        """
        sums = self._state.sums
        basis = self._first_basis
        excluded = len(self._excluded)
        others = self._design_of([other for other in self._features if other != name], name)
        left = self._gram.widened(self._second_stage(others).residual(), others.order)
        explained = self._projected(left)
        residual = left - explained @ basis
        gains = explained[0, -excluded:]
        rows = float(sums.slot_counts().rows)
        rank = basis.shape[0]
        if self._kind not in ROBUST_KINDS:
            rss = self._gram.products(residual).rounded().item()
            noise = figures.ratio(max(rss, 0.0), rows - rank)
            return float(figures.t_values(np.sum(gains.rounded() ** 2), noise))
        meat, is_accurate = sums.slot_fourth_moments().scaled_products(basis[-excluded:], residual)
        if not is_accurate:
            return math.nan
        root = matrix_root(meat * small_sample_factor(self._kind, rows, rank))
        return excluded * wald_statistic(Doubled.of(root), gains)
