"""Classical figures against statsmodels and scikit-learn, and how a fit prints."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from sklearn.linear_model import Ridge

from tests.oracles import BX, BY, assert_digits, assert_same_fit, learned, values, weather


@pytest.fixture(scope="module")
def frame():
    return weather().dropna()[::40].assign(w=lambda rows: rows["wind_speed"] + 1)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_every_figure_matches_statsmodels(frame, intercept, weighted):
    w = frame["w"] if weighted else None
    formula = "humid ~ temp + dewp + pressure" + ("" if intercept else " - 1")
    peer = smf.wls(formula, frame, weights=frame["w"] if weighted else 1.0).fit()
    features = ["temp", "dewp", "pressure"]
    fit = learned(
        frame, frame["humid"], w, features=[*features, "origin"], intercept=intercept
    ).solve(features)
    prediction = peer.get_prediction(frame, weights=frame["w"])
    for ours, theirs in [
        (fit.beta, peer.params),
        (values(fit.stderr), peer.bse),
        (values(fit.tvalues), peer.tvalues),
        (values(fit.conf_int(0.9)), peer.conf_int(0.1)),
        (fit.cov, peer.cov_params()),
        (fit.xtx_inv, peer.normalized_cov_params),
        (
            [fit.rss, fit.sigma**2, fit.r2, fit.adj_r2],
            [peer.ssr, peer.scale, peer.rsquared, peer.rsquared_adj],
        ),
        (
            [fit.fvalue, fit.aic, fit.bic, fit.df_resid],
            [peer.fvalue, peer.aic, peer.bic, peer.df_resid],
        ),
        (fit.predict(frame), peer.fittedvalues),
        (fit.forecast(frame, mean=True), [peer.fittedvalues, *prediction.conf_int().T]),
        (np.transpose(fit.predict_interval(frame, w=frame["w"])), prediction.conf_int(obs=True)),
        (np.transpose(fit.predict_interval(frame, mean=True)), prediction.conf_int()),
    ]:
        assert_digits(ours, theirs, 9)
    assert [*values(fit.pvalues), fit.f_pvalue] == approx(
        [*peer.pvalues, peer.f_pvalue], rel=1e-6, abs=1e-300
    )
    assert fit.residuals(frame, frame["humid"]) == approx(peer.resid, abs=1e-8)


def test_frequency_weights_are_repeated_rows(frame):
    counts = frame["w"].round().astype(int)
    repeated = frame.loc[frame.index.repeat(counts)]
    fit = learned(
        frame, frame["humid"], counts, features=["temp", "origin"], weights="frequency"
    ).solve()
    expected = learned(repeated, repeated["humid"], features=["temp", "origin"]).solve()
    assert_same_fit(fit, expected)
    assert (fit.bic, fit.adj_r2) == approx((expected.bic, expected.adj_r2))


@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_matches_scikit_learn_and_offers_no_p_values(frame, intercept):
    X = pd.get_dummies(frame[["temp", "dewp", "origin"]]).astype(float)
    peer = Ridge(300.0, fit_intercept=intercept).fit(X, frame["humid"], frame["w"])
    fit = learned(
        frame, frame["humid"], frame["w"], features=["temp", "dewp", "origin"], intercept=intercept
    ).solve(ridge=300)
    assert_digits(fit.beta, [*[peer.intercept_] * intercept, *peer.coef_], 9)
    assert_digits(fit.rss, frame["w"] @ (frame["humid"] - peer.predict(X)) ** 2, 9)
    assert np.isnan([*values(fit.pvalues), *values(fit.stderr), fit.f_pvalue, fit.aic]).all()
    assert "P>|t|" not in fit.summary()


def test_the_condition_number_is_of_the_centred_and_scaled_terms():
    X = np.vander(np.linspace(5, 6, 50), 6)[:, :-1]
    centred = X - X.mean(axis=0)
    fit = learned(X, np.sin(X[:, -1])).solve()
    assert fit.condition_number == approx(
        np.linalg.cond(centred / np.linalg.norm(centred, axis=0)), rel=1e-4
    )
    assert "condition number is large" in fit.summary()


def test_names_from_the_data_stay_text():
    fit = learned({"<b>\x1b[2J\n": BX}, pd.Series(BY, name="<script>")).solve()
    assert "\x1b" not in fit.summary()
    assert "<b>\\x1b[2J\\n  0.600000" in " ".join(fit.summary().split(" ")).replace("   ", "  ")
    assert "<script>" not in fit._repr_html_()
    assert "&lt;script&gt;" in fit.summary()._repr_html_()


def test_dicts_and_frames():
    fit = learned({"x": BX, "same": BX}, BY).solve()
    found = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert found["coef"] == {"Intercept": 2.2, "x": 0.6, "same": None}
    assert (found["aliased"], found["nobs"]) == (["same"], 5)
    assert fit.to_frame("pandas").set_index("term")["stderr"]["x"] == fit.stderr["x"]


def test_a_misspelt_choice_gets_a_suggestion():
    acc = learned({"temp": BX, "arm": list("ababa")}, BY)
    for choices in ({"features": ["tmp"]}, {"target": "tempp"}):
        with pytest.raises(ValueError, match="did you mean 'temp'"):
            acc.solve(**choices)
    for choices in ({"ridge": -1}, {"cov": "HC1"}, {"cov": "HC3"}, {"reference": {"arm": "c"}}):
        with pytest.raises(ValueError, match=r"ridge|robust=True|cov must|no level"):
            acc.solve(**choices)
