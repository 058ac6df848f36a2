"""Why some of a fit's figures are NaN."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from streamols.errors import listing
from streamols.inference.degeneracy import explanation

if TYPE_CHECKING:
    from streamols.results.fit import Fit

PENALISED = "a penalised fit has no standard errors, so it cannot be tested"


def reason_for(fit: Fit) -> str | None:
    """The one cause that undoes the whole fit, or else each cause that undoes a part of it."""
    if fit._estimate.fault:
        return fit._estimate.fault
    if not fit.nobs:
        always = [name for name, count in fit.missing.items() if count == fit.n_missing]
        if always:
            return f"no usable rows: none had a value for {listing(always)}"
        return "no usable rows" + (": each had a missing value" if fit.n_missing else "")
    if fit.n_effective < len(fit.terms) or not fit.df_resid > 0:
        return f"too few rows: {fit.n_effective:g} for {len(fit.terms)} terms"
    if not fit.df_inference > 0:
        return "clustered errors need two or more clusters"
    return "; ".join(_partial_causes(fit)) or None


def _partial_causes(fit: Fit) -> Iterator[str]:
    if fit.aliased:
        yield f"constant or collinear: {listing(fit.aliased)}"
    names = zip(fit._design.names, fit._unmeasured, strict=True)
    if unmeasured := [name for name, is_unmeasured in names if is_unmeasured]:
        yield explanation(fit._estimate, f"each of {listing(unmeasured)}")
    elif math.isnan(fit.r2):
        yield "the target is constant"
    elif fit.cov_type is None:
        yield PENALISED
    elif not fit.df_model:
        if not fit.aliased:
            yield "there are no slopes for the F statistic to test"
    elif math.isnan(fit.fvalue):
        yield str(fit._test_of_slopes().reason)
    if weak := [name for name, f in fit.conditional_f.items() if math.isnan(f)]:
        yield f"the instruments of {listing(weak)} have a singular covariance, so no F statistic"
