"""One model for all groups: clustered errors and fixed effects."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from streamols.data.screen import naming_errors
from streamols.estimators.design import Reference
from streamols.estimators.effects import GroupEffects
from streamols.estimators.estimate import factor_of, least_squares
from streamols.estimators.span import Span
from streamols.inference.clusters import make_clustered
from streamols.kernels.gram.tally import COUNT, KEYLESS, MISSING
from streamols.kernels.ldl.group_scores import move_means
from streamols.results.fit import Fit
from streamols.state.state import State
from streamols.state.sums import Sums


def pooled(
    groups: Any,
    *,
    cluster: bool | str = False,
    fixed_effects: bool | str = False,
    features: Iterable[Hashable] | None = None,
    target: Hashable = None,
    reference: Reference = None,
    cov: str | None = None,
) -> Fit:
    """Fit one model to the rows of every group of a `Grouped`.

    Args:
        cluster: Errors that allow any correlation within a group, with the correction
            G/(G-1) * (N-1)/(N-K) and t on G - 1 degrees of freedom.
        fixed_effects: Give each group its own intercept. As in Stata's `xtreg, fe`, `Intercept` is
            their mean, K is the slopes plus one, and `r2` is the within R^2.
            A prediction uses the row's own effect where the row has its key.

    Both mean the groups' own key; either may be given as its name. See `Accumulator.solve` for
    the other options.

    >>> import streamols as so
    >>> groups = so.Grouped()
    >>> groups.update_many(list("aabb"), [1, 2, 3, 4], [1, 3, -9, -7])
    >>> so.pooled(groups, fixed_effects=True).coef["x0"]
    2.0
    """
    if not hasattr(groups, "key_names"):
        raise TypeError(f"this needs a Grouped, not {type(groups).__name__}")
    groups = groups.copy()  # so that its keys and sums agree, and the sums are ours to shift
    state = groups.state()
    for key in (cluster, fixed_effects):
        if not isinstance(key, bool | np.bool_) and (key,) != groups.key_names:
            raise ValueError(
                f"clusters and fixed effects must both use the groups' own key, not {key!r}; "
                "different keys for the two are not supported"
            )
    if not (cluster or fixed_effects):
        return groups.total().solve(features, target=target, reference=reference, cov=cov)
    state.refuse_decay("clustering or absorbing groups")
    if cluster and cov is not None:
        raise ValueError(f"pass either cluster=True or cov={cov!r}, not both")
    if not cluster and state.covariance_kind(cov) != "classical":
        raise ValueError(
            "robust errors with fixed effects are not supported, since they are inconsistent for "
            "short groups; cluster by the groups, or ask for cov='classical'"
        )
    schema, sums = state.schema, replace(state.sums, robust=False)
    with naming_errors(schema):
        total = sums.total()
    count = int(np.count_nonzero(sums.tally[:, COUNT]))
    if fixed_effects:
        schema = replace(schema, description=replace(schema.description, intercept=True))
    design = State(schema, total).design(features, target, reference)
    keyless = groups.n_missing - total.tally[0, MISSING]
    effects = None
    if fixed_effects:
        span = Span.of(factor_of(design, total), total.tally[0, COUNT])
        effects = GroupEffects(sums, design.order, groups, groups.key_names, span)
    if fixed_effects and count:
        total = _absorb_groups(sums, total)
    total.tally[0, [MISSING, KEYLESS]] += keyless
    estimate = least_squares(design, total)
    if fixed_effects:
        estimate.method, estimate.absorbed = "Fixed effects", max(count - 1, 0)
        estimate.details["groups"] = count
        estimate.effects = effects
    if cluster:
        make_clustered(estimate, sums, count)
        estimate.cluster_keys = groups.key_names
    return Fit(estimate)


def _absorb_groups(sums: Sums, total: Sums) -> Sums:
    """Shift every group, in place, to the overall means, and return the new total."""
    move_means(sums.gram, sums.shape.columns, total.totals[0] / total.totals[0, 0])
    within = sums.total()
    within.peak_before_subtraction = total.diagonal * 2.0**-10
    return within
