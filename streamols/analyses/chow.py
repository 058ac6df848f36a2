"""Whether two sets of rows follow one model."""

import math
from collections.abc import Hashable

import numpy as np

from streamols.analyses.model_state import state_of
from streamols.data.method import Method
from streamols.data.names import Names, name_list
from streamols.estimators.least_squares import solve_state
from streamols.inference import figures
from streamols.inference.compatibility import check_estimator, covariance_kind, refuse_decay
from streamols.inference.hypotheses import NO_NOISE, SINGULAR, Test, wald_statistic
from streamols.inference.robust_kinds import ROBUST_KINDS, small_sample_factor
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.doubled import Doubled
from streamols.models.single import SingleModel
from streamols.results.fit import Fit
from streamols.state.state import State


def chow_test(
    a: SingleModel,
    b: SingleModel,
    features: Names | None = None,
    *,
    target: Hashable = None,
    cov: str | None = None,
) -> Test:
    """Test whether two periods or shards have the same coefficients.

    With robust states it is the Wald test of the fully interacted model, which allows the two to
    differ in their noise.

    Args:
        a, b: The two parts, each an `Accumulator` or a `Window`.
        features, target, cov: As for `Accumulator.solve`.

    >>> import streamols as so
    >>> before, after = so.Accumulator(), so.Accumulator()
    >>> before.update_many([1, 2, 3, 4], [1, 2, 3, 5])
    >>> after.update_many([1, 2, 3, 4], [9, 6, 3, 1])
    >>> so.chow_test(before, after).pvalue < 0.001
    True
    """
    first, second = state_of(a), state_of(b)
    refuse_decay(first.schema.description, "the Chow test")
    both = first.merged(second)
    method = Method(cov=cov)
    check_estimator(method, both.schema.description)
    kind = covariance_kind(method, both.schema.description)
    names = None if features is None else name_list(features)

    def fit_of(state: State, errors: str) -> Fit:
        laid_out = State(both.schema, state.sums_under(both.schema, copy=False))
        return Fit(solve_state(laid_out, Method(cov=errors), names, target))

    whole = fit_of(both, "classical")
    errors = "HC0" if kind in ROBUST_KINDS else "classical"
    one, other = fit_of(first, errors), fit_of(second, errors)
    count = one.rank + other.rank - whole.rank
    freedom = one.df_resid + other.df_resid
    if kind not in ROBUST_KINDS:
        test = Test(_classical_f(whole, one, other, count, freedom), count, freedom)
        return test.explained_by(NO_NOISE if count else "the two parts determine no term in common")

    if any(part.terms != whole.terms or part.aliased != whole.aliased for part in (one, other)):
        raise ValueError("a robust Chow test needs both parts to determine the same terms")
    for part in (one, other):
        covariance = part.estimate.covariance
        if covariance.blind is not None:
            return Test(math.nan, count, freedom, reason=covariance.why_unmeasured("one part"))
    f = _robust_f(whole.estimate.regression.kept, one, other)
    if freedom:  # the parts have HC0 errors, so the factor is that of both together
        f /= small_sample_factor(kind, whole.nobs, one.rank + other.rank)
    return Test(f, count, freedom).explained_by(SINGULAR)


def _unrounded_rss(fit: Fit) -> Doubled:
    return fit.estimate.regression.factor.row(decomposition.PIVOT)[-1]


def _classical_f(whole: Fit, one: Fit, other: Fit, count: int, freedom: float) -> float:
    if not (count > 0 and freedom > 0):
        return math.nan
    apart = _unrounded_rss(one) + _unrounded_rss(other)
    gain = max(float((_unrounded_rss(whole) - apart).rounded()), 0.0)
    return float(figures.t_values(gain * freedom / count, apart.rounded()))


def _robust_f(kept: np.ndarray, one: Fit, other: Fit) -> float:
    """The parts are independent, so the covariance of their difference is the sum of theirs."""
    roots = [part.uncertainty.root[:, kept].parts for part in (one, other)]
    gaps = one.estimate.regression.slopes - other.estimate.regression.slopes
    return wald_statistic(Doubled(np.concatenate(roots, axis=1)), gaps[kept])
