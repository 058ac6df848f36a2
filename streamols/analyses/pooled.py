"""One model for all groups: clustered errors and fixed effects."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from streamols.analyses.model_state import snapshot_of
from streamols.data.method import Method
from streamols.data.names import Names
from streamols.data.screen import naming_errors
from streamols.errors import as_argument
from streamols.estimators.design import Design, Reference
from streamols.estimators.design_choice import design_of
from streamols.estimators.effects import GroupEffects
from streamols.estimators.estimate import Estimate, Estimator
from streamols.estimators.least_squares import least_squares, solve_state
from streamols.estimators.span import RowSpan
from streamols.inference.clusters import Clustered
from streamols.inference.compatibility import check_estimator
from streamols.models.grouped import Grouped
from streamols.results.fit import Fit
from streamols.state.state import State
from streamols.state.sums import Sums


def pooled(
    groups: Grouped,
    *,
    cluster: bool | str = False,
    fixed_effects: bool | str = False,
    features: Names | None = None,
    target: Hashable = None,
    reference: Reference = None,
    cov: str | None = None,
) -> Fit:
    """Fit one model to the rows of every group.

    `cluster` and `fixed_effects` both mean the groups' own key; either may be given as its name.

    Args:
        groups: A `Grouped`.
        cluster: Errors that allow any correlation within a group, with the correction
            G/(G-1) * (N-1)/(N-K) and t on G - 1 degrees of freedom.
        fixed_effects: Give each group its own intercept. As in Stata's `xtreg, fe`, `Intercept` is
            their mean, K is the slopes plus one, and `r2` is the within R^2.
            A prediction uses the row's own effect where the row has its key.
        features, target, reference, cov: As for `Accumulator.solve`.

    >>> import streamols as so
    >>> groups = so.Grouped()
    >>> groups.update_many(list("aabb"), [1, 2, 3, 4], [1, 3, -9, -7])
    >>> so.pooled(groups, fixed_effects=True).coef["x0"]
    2.0
    """
    groups = snapshot_of(groups)  # fixed effects shift its sums in place
    for key in (cluster, fixed_effects):
        if not isinstance(key, bool | np.bool_) and (key,) != groups.key_names:
            raise ValueError(
                f"clusters and fixed effects must both use the groups' own key, not {key!r}; "
                "different keys for the two are not supported"
            )
    method = Method(
        reference=reference or {},
        cov=cov,
        cluster="key" if cluster else None,
        absorb="key" if fixed_effects else None,
    )
    check_estimator(method, groups.description, _as_pooled_argument)
    if not (cluster or fixed_effects):
        return Fit(solve_state(groups.total().state(), method, features, target))

    state = groups.state()
    schema = state.schema
    if fixed_effects:
        schema = replace(schema, description=replace(schema.description, intercept=True))
    sums = state.sums.without_fourth_moments()
    with naming_errors(schema):
        total = sums.total()
    design = design_of(State(schema, total), features, target, reference)
    keyless = groups.n_missing - float(total.slot_counts().missing)
    if fixed_effects:
        estimate = _within_groups(design, sums, total, groups, groups.key_names, keyless)
    else:
        total.counts.add_keyless(keyless)
        estimate = least_squares(design, State(schema, total))
    if cluster:
        covariance = Clustered(
            estimate.regression, sums, groups.key_names, has_fixed_effects=bool(fixed_effects)
        )
        estimate = replace(estimate, covariance=covariance)
    return Fit(estimate)


def _as_pooled_argument(option: str, value: object = None) -> str:
    return as_argument("fixed_effects" if option == "absorb" else option, value)


def _within_groups(
    design: Design,
    sums: Sums,
    total: Sums,
    keys: Iterable[Hashable],
    key_names: tuple[Hashable, ...],
    keyless: float,
) -> Estimate:
    """The fit with fixed effects. It shifts each group's sums, in place, to the overall means."""
    count = int(np.count_nonzero(sums.counts.rows))
    pooled_span = RowSpan.of(design.factor(total.slot_gram()))
    effects = GroupEffects(sums, design.order, keys, key_names, pooled_span)
    within = total
    if count:
        sums.move_slots_to(total.totals[0] / total.totals[0, 0])
        within = sums.total()
        # The inputs were rounded at their full size, before the groups' means were taken out.
        within.peak_before_subtraction = total.diagonal * 2.0**-10
    within.counts.add_keyless(keyless)
    estimate = least_squares(design, State(design.schema, within))
    return replace(
        estimate,
        regression=replace(estimate.regression, absorbed=max(count - 1, 0)),
        estimator=Estimator("Fixed effects", {"groups": count}, has_likelihood=True),
        effects=effects,
    )
