"""A model whose terms make up a constant is measured about the mean, as in statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from linearmodels import IV2SLS
from pytest import approx
from sklearn.metrics import r2_score

import streamols as so
from tests.oracles import learned


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.standard_normal((200, 3)) + 3, columns=["x", "z", "p"])
    return rows.assign(
        one=1.0,
        q=1 - rows["p"],
        twice=2 * rows["x"],
        z=rows["z"] + rows["x"],
        g=rng.choice(list("abc"), 200),
        y=100 + rng.standard_normal(200),
        w=rng.random(200) + 0.5,
    )


def without_intercept(frame, features, **options):
    return learned(frame, frame["y"], frame["w"], features=features, intercept=False, **options)


def with_intercept(frame, features, **options):
    return learned(frame, frame["y"], frame["w"], features=features, **options)


CONSTANTS = [["one", "x"], ["x", "twice", "one"], ["g", "x"], ["x", "g", "one"], ["p", "x", "q"]]


@pytest.mark.parametrize("features", CONSTANTS)
def test_r_squared_and_f_match_statsmodels(frame, features):
    fit = without_intercept(frame, features).solve()
    kept = [name for name in features if name not in fit.aliased]
    peer = smf.wls("y ~ 0 + " + " + ".join(kept), frame, weights=frame["w"]).fit()
    assert [fit.r2, fit.adj_r2, fit.fvalue, fit.f_pvalue, fit.df_model] == approx(
        [peer.rsquared, peer.rsquared_adj, peer.fvalue, peer.f_pvalue, peer.df_model]
    )
    assert "uncentred" not in fit.summary()


@pytest.mark.parametrize("features", CONSTANTS)
@pytest.mark.parametrize("options", [{}, {"robust": True}, {"half_life": 50}])
def test_tests_are_those_of_the_model_with_an_intercept(frame, features, options):
    ours = without_intercept(frame, features, **options).solve()
    usual = with_intercept(frame, features, **options).solve()
    assert [ours.r2, ours.fvalue, ours.vif["x"]] == approx([usual.r2, usual.fvalue, usual.vif["x"]])
    for marginal in (None, True):
        found, expected = (
            so.anova(fit, marginal=marginal).to_frame("pandas")[["df", "sum_sq", "fvalue"]]
            for fit in (ours, usual)
        )
        assert found.to_numpy() == approx(expected.to_numpy(), nan_ok=True)


def test_a_large_offset_is_no_constant(frame):
    fit = without_intercept(frame.assign(x=frame["x"] + 1e12), ["x"]).solve()
    assert fit.df_model == 1
    assert "uncentred" in fit.summary()


def test_penalised_fits(frame):
    acc = without_intercept(frame, ["g", "x"])
    for fit in (acc.solve(ridge=0.5), so.elastic_net(acc, 0.001)):
        expected = r2_score(frame["y"], fit.predict(frame), sample_weight=frame["w"])
        assert fit.r2 == approx(expected)


def test_instruments(frame):
    roles = {"endogenous": ["x"], "instruments": ["z"]}
    fit = so.iv(without_intercept(frame, ["g", "x", "z"]), **roles)
    usual = so.iv(with_intercept(frame, ["g", "x", "z"]), **roles)
    peer = IV2SLS.from_formula("y ~ 1 + g + [x ~ z]", frame, weights=frame["w"]).fit(
        cov_type="unadjusted", debiased=True
    )
    assert [fit.r2, fit.adj_r2, fit.fvalue, fit.vif["x"]] == approx(
        [peer.rsquared, peer.rsquared_adj, peer.f_statistic.stat, usual.vif["x"]]
    )
