"""Predictions with fixed effects, outside the span of the data, and from structured arrays."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import streamols as so
from tests.oracles import BX, BY, learned


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    firm = rng.integers(20, size=300)
    x = rng.standard_normal(300) + firm / 5
    return pd.DataFrame(
        {
            "firm": firm,
            "x": x,
            "same": x,
            "g": rng.choice(list("ab"), 300),
            "size": np.sqrt(firm),
            "y": x + firm + rng.standard_normal(300),
            "w": rng.random(300) + 0.5,
        }
    )


def absorbed(panel, keys, features=("x", "g"), **choices):
    groups = so.Grouped(features)
    groups.update_many(keys, panel, panel["y"], panel["w"])
    return so.pooled(groups, fixed_effects=True, **choices)


@pytest.mark.parametrize("offset", [0, 2.0**20])
def test_a_row_with_its_key_is_predicted_as_by_a_dummy_for_each_group(panel, offset):
    peer = smf.wls("y ~ x + g + C(firm)", panel, weights=panel["w"]).fit()
    expected = peer.get_prediction(panel, weights=panel["w"])
    rows = panel.assign(x=panel["x"] + offset)
    fit = absorbed(rows, rows["firm"])
    assert fit.predict(rows) == approx(peer.fittedvalues.to_numpy())
    assert np.transpose(fit.predict_interval(rows, mean=True)) == approx(expected.conf_int())
    assert np.transpose(fit.predict_interval(rows, w=rows["w"])) == approx(
        expected.conf_int(obs=True)
    )
    assert rows["w"] @ fit.residuals(rows, rows["y"]) ** 2 == approx(fit.rss)
    assert rows["w"] @ fit.leverage(rows) == approx(22)


def test_every_way_to_give_a_key(panel):
    fit = absorbed(panel, panel["firm"])
    expected = fit.predict(panel)
    assert fit.keys == ("firm",)
    assert fit.predict(pl.from_pandas(panel)) == approx(expected)
    assert fit.predict(panel.iloc[3]) == fit.predict(panel.iloc[3].to_dict()) == approx(expected[3])
    assert fit.predict(panel[:0]).shape == (0,)
    unnamed = absorbed(panel, panel["firm"].to_numpy())
    assert unnamed.predict(panel, keys=panel["firm"]) == approx(expected)
    assert unnamed.predict(panel.iloc[3], keys=panel["firm"][3]) == approx(expected[3])
    split = panel.assign(tens=panel["firm"] // 10, units=panel["firm"] % 10)
    pair = absorbed(split, split[["tens", "units"]])
    assert pair.predict(split) == approx(expected)
    assert pair.predict(split.iloc[3]) == approx(expected[3])
    with pytest.raises(ValueError, match="fixed effects"):
        learned(BX, BY).solve().predict(BX, keys=BX)


def test_columns_in_another_order_than_the_rows_are_refused(panel):
    fit = absorbed(panel, panel["firm"])
    rows = panel.sort_values("x")
    for call in [
        lambda: fit.predict(rows, keys=panel["firm"]),
        lambda: fit.residuals(rows, panel["y"]),
        lambda: fit.forecast(rows, w=panel["w"]),
    ]:
        with pytest.raises(so.DataError, match="another order"):
            call()


def test_a_row_of_no_known_group_takes_the_mean_effect_and_a_wide_interval(panel):
    fit = absorbed(panel, panel["firm"])
    centre, low, high = fit.forecast({"x": [0, 0, 0], "g": ["a"] * 3, "firm": [99, None, 3]})
    assert centre[:2] == approx(fit.coef["Intercept"])
    assert fit.forecast({"x": 0, "g": "a"}) == approx((centre[0], low[0], high[0]))
    assert high[2] - low[2] < 5 < 20 < high[0] - low[0]


@pytest.mark.parametrize("cluster", [False, True])
def test_a_feature_that_the_effects_absorb(panel, cluster):
    fit = absorbed(panel, panel["firm"], ["x", "g", "size", "same"], cluster=cluster)
    plain = absorbed(panel, panel["firm"], cluster=cluster)
    for rows in (panel, panel.drop(columns="firm")):
        assert np.array(fit.forecast(rows)) == approx(np.array(plain.forecast(rows)))
        assert np.isnan(fit.predict(rows.assign(same=100))).all()
    assert np.isnan(fit.predict(panel.assign(size=100))).all()


@pytest.mark.parametrize("features", [["p", "q"], ["q", "p"]])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_row_outside_the_span_has_no_prediction(features, intercept):
    acc = learned({"p": BX, "q": BX}, BY, features=features, intercept=intercept)
    fit = acc.solve()
    rows = {"p": [1, 1, 1e9], "q": [0, 1, 1e9]}
    for found in (*fit.forecast(rows), fit.residuals(rows, [0, 0, 0]), fit.leverage(rows)):
        assert np.isnan(found).tolist() == [True, False, False]
    assert math.isfinite(acc.solve(ridge=1).predict({"p": 1, "q": 0}))


@pytest.mark.parametrize("seed", range(24))
def test_every_training_row_is_in_the_span(seed):
    rng = np.random.default_rng(seed)
    count = rng.choice([3, 50, 2000])
    X = rng.standard_normal((count, 3)) + rng.choice([0, 1e6, 1.7e12], 3)
    X = np.column_stack([X, X @ rng.standard_normal(3), 0.1 * X[:, 0], np.zeros(count)])
    X *= 10.0 ** rng.integers(-20, 20, 6)
    w = 10.0 ** (rng.uniform(-6, 0, count) + rng.integers(-20, 20))
    fit = learned(X, rng.standard_normal(count), w, intercept=bool(seed % 2)).solve()
    assert np.isfinite(fit.predict(X)).all()
    assert np.isnan(fit.predict(X * [1, 1, 1, 1, 2, 1])).all()
    assert np.isnan(fit.predict(X + np.eye(6)[5] * 1e-50)).all()


def test_structured_arrays():
    rows = np.array(list(zip(BX, "ababa", strict=True)), [("x", float), ("g", "U1")])
    for features in (["x"], ["x", "g"]):
        fit = learned(rows, BY, features=features).solve()
        expected = fit.predict({"x": BX, "g": list("ababa")})
        assert fit.predict(rows) == approx(expected)
        assert fit.predict(rows.view(np.recarray)) == approx(expected)
        assert fit.predict(rows[1]) == approx(expected[1])
