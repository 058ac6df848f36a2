"""Errors that the data cannot estimate are NaN, and every NaN F says why."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import streamols as so
from tests.oracles import BX, BY, learned, values


def sample(clusters):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.standard_normal((400, 3)), columns=["x", "z", "y"])
    firm = np.arange(400) % clusters
    return rows.assign(firm=firm, lone=firm == 0, pair=firm < 2, once=np.arange(400) == 7)


def clustered(rows, features, **choices):
    groups = so.Grouped(features, categories=[name for name in features if name == "firm"])
    groups.update_many(rows["firm"], rows, rows["y"])
    return so.pooled(groups, cluster=True, **choices)


def test_a_feature_that_equals_one_of_two_clusters():
    fit = clustered(sample(2), ["lone"])
    assert np.isnan([*values(fit.stderr), *values(fit.pvalues), *fit.cov.flat, fit.fvalue]).all()
    assert "single cluster" in fit.reason
    assert np.isnan(fit.predict_interval({"lone": 1}, mean=True)).all()
    assert np.isfinite(fit.predict_interval({"lone": 1})).all()


@pytest.mark.parametrize("clusters", [5, 40])
@pytest.mark.parametrize("feature", ["lone", "firm"])
def test_dummies_for_single_clusters_leave_the_other_errors_alone(clusters, feature):
    rows = sample(clusters)
    fit = clustered(rows, ["x", feature])
    peer = smf.ols(f"y ~ x + C({feature})", rows).fit(
        cov_type="cluster", cov_kwds={"groups": rows["firm"]}
    )
    assert fit.stderr["x"] == fit.test("x").stderr == approx(peer.bse["x"])
    assert np.isnan([*values(fit.stderr)[2:], fit.fvalue, fit.test(feature).pvalue]).all()
    assert fit.terms[2] in fit.reason
    assert "cluster" in fit.test(feature).reason
    assert clustered(rows, ["x", "pair"]).reason is None


def test_a_feature_that_varies_within_one_absorbed_cluster():
    rows = sample(40)
    fit = clustered(rows.assign(z=rows["z"] * rows["lone"]), ["x", "z"], fixed_effects=True)
    assert np.isnan([fit.stderr["x"], fit.stderr["z"]]).tolist() == [False, True]


@pytest.mark.parametrize("cov", ["HC0", "HC1"])
def test_a_dummy_for_a_single_row(cov):
    rows = sample(2)
    acc = learned(rows, rows["y"], rows["z"] ** 2, features=["x", "once"], robust=True)
    fit = acc.solve(cov=cov)
    peer = smf.wls("y ~ x + once", rows, weights=rows["z"] ** 2).fit(cov_type=cov)
    assert fit.stderr["x"] == approx(peer.bse["x"])
    assert np.isnan([fit.stderr["once"], fit.fvalue]).all()
    assert "single row" in fit.reason
    assert "single row" in so.chow_test(acc, acc).reason
    assert "single row" in repr(so.anova(fit))


def test_a_contrast_of_rows_that_are_fitted_exactly():
    rows = sample(2)
    fit = learned(rows, rows["y"].where(rows["lone"], 3), features=["firm"], robust=True).solve()
    assert fit.reason is None
    test = fit.test("Intercept + firm = 3.001")
    assert (test.estimate, math.isnan(test.pvalue)) == (approx(3), True)
    assert "fitted exactly" in test.to_dict()["reason"]


def test_every_nan_f_has_a_reason():
    for fit, words in [
        (clustered(sample(2), ["x", "z"]), "too few clusters"),
        (clustered(sample(1), ["x"]), "two or more clusters"),
        (learned(BX, BY).solve([]), "no slopes"),
        (learned(BX, BY).solve(ridge=1), "penalised"),
        (learned(BX, [7] * 5).solve(), "constant"),
        (learned(np.vander(BX, 3)[:, :2], BX, robust=True).solve(), "singular"),
        (learned([0] * 5, BY, robust=True, intercept=False).solve(), "collinear"),
    ]:
        assert math.isnan(fit.fvalue)
        assert words in fit.reason
        assert fit.to_dict()["reason"] == fit.reason
        assert fit.summary()


def test_a_zero_column_in_a_robust_fit_through_the_origin():
    fit = learned({"zero": [0] * 5, "x": BX}, BY, robust=True, intercept=False).solve()
    alone = learned({"x": BX}, BY, robust=True, intercept=False).solve()
    assert (fit.aliased, fit.stderr["x"]) == (("zero",), approx(alone.stderr["x"]))
