"""One model for all groups: clustered errors and fixed effects."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ..inputs.batches import naming_errors
from ..kernels.doubled import Doubled
from ..kernels.panels import move_means, scores
from ..kernels.sums import Sums
from ..kernels.tally import COUNT, KEYLESS, MISSING
from . import figures
from .design import Reference
from .estimate import Estimate, least_squares, residual_combination
from .fit import Fit
from .state import State, state_of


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

    Both mean the groups' own key; either may be given as its name. See `Accumulator.solve` for
    the other options.

    >>> import streamols as so
    >>> groups = so.Grouped()
    >>> groups.update_many(list("aabb"), [1, 2, 3, 4], [1, 3, -9, -7])
    >>> so.pooled(groups, fixed_effects=True).coef["x0"]
    2.0
    """
    state = state_of(groups, grouped=True)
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
        schema = replace(schema, options=replace(schema.options, intercept=True))
    design = State(schema, total).design(features, target, reference)
    if fixed_effects and count:
        total = _absorb_groups(sums, total)
    keyless = groups.n_missing - total.tally[0, MISSING]
    total.tally[0, [MISSING, KEYLESS]] += keyless
    estimate = least_squares(design, total)
    if fixed_effects:
        estimate.method, estimate.absorbed = "Fixed effects", max(count - 1, 0)
        estimate.details["groups"] = count
    if cluster:
        _cluster(estimate, sums, count)
    return Fit(estimate)


def _absorb_groups(sums: Sums, total: Sums) -> Sums:
    """Shift every group, in place, to the overall means, and return the new total."""
    move_means(sums.first, sums.shape.columns, total.totals[0] / total.totals[0, 0])
    within = sums.total()
    within.worn = total.diagonal * 2.0**-10  # the inputs were rounded at their full size
    return within


def _cluster(estimate: Estimate, sums: Sums, count: int) -> None:
    order, rows = estimate.design.order, estimate.tally[COUNT]
    by_group, residual = np.zeros((2, len(sums), len(order))), residual_combination(estimate.slopes)
    scores(by_group.ravel(), sums.first, sums.shape.columns, order, residual.parts.ravel())
    whitened = (Doubled(by_group[:, :, :-1]) @ estimate.basis().T).rounded()
    correction = figures.ratio(count, count - 1) * figures.ratio(rows - 1, rows - estimate.rank)
    estimate.meat = whitened.T @ whitened * correction * (estimate.rss > 0)
    estimate.cov_type, estimate.clusters = "clustered", count
    estimate.df_inference, estimate.details["clusters"] = max(count - 1, 0), count
