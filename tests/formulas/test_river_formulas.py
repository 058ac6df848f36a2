"""river's models with a formula."""

import pickle

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx
from river import checks

import streamols as so
from streamols.river import MultiOLSRegressor, OLSRegressor
from tests.formulas.made_up import fitted, made_up_rows

ROWS = made_up_rows(150)
NEW = made_up_rows(10, seed=1)


def taught(model, rows, targets):
    for x, y in zip(rows.drop(columns="y").to_dict("records"), targets, strict=True):
        model.predict_one(x)
        model.learn_one(x, y)
    return model


def assert_predicts(model, expected):
    assert_allclose([model.predict_one(x) for x in NEW.to_dict("records")], expected.predict(NEW))
    assert_allclose(model.predict_many(NEW), expected.predict(NEW))


def test_rivers_own_checks():
    """But for one, whose tables lack columns that the formula reads. That is an error here."""
    model = OLSRegressor(formula="log(gallup) + ipsos:C(gallup > 40)")
    for check in checks.yield_checks(model):
        if check.__name__ != "check_learn_many_matches_learn_one":
            check(model.clone())


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, np.ones(150)),
        ({"window": 70}, np.arange(150) >= 80),
        ({"half_life": 40}, 2 ** (np.arange(150) / 40)),
    ],
)
def test_events_through_a_pickle_and_a_clone(options, weights):
    model = OLSRegressor(formula="log(x) * a + k", categories=["k"], **options).clone()
    model = pickle.loads(pickle.dumps(taught(model, ROWS[:50], ROWS["y"][:50])))
    model = taught(model, ROWS[50:100], ROWS["y"][50:100]).clone(include_attributes=True)
    taught(model, ROWS[100:], ROWS["y"][100:])
    assert_predicts(model, smf.wls("y ~ np.log(x) * a + C(k)", ROWS, weights=1.0 * weights).fit())


def test_a_state_with_a_left_side_and_a_filter_goes_on():
    model = OLSRegressor.from_state(fitted("log(y) ~ z * a", ROWS[:80], where="k > 0"))
    taught(model, ROWS[80:120], np.log(ROWS["y"][80:120]))
    model.learn_many(ROWS[120:].drop(columns="y"), np.log(ROWS["y"][120:]))
    assert model.clone().formula == "z * a"
    assert_predicts(model, smf.ols("np.log(y) ~ z * a", ROWS.query("k > 0")).fit())


def test_there_is_always_a_number():
    model = OLSRegressor(formula="log(x) * a")
    assert model.predict_one({"x": 2, "a": "p"}) == 0
    taught(model, ROWS, ROWS["y"])
    assert model.predict_one({}) == approx(ROWS["y"].mean())
    for row in [{"x": 0.0, "a": "q"}, {"x": 2.0, "a": "new"}, {"x": None, "a": "r"}]:
        (in_a_table,) = model.predict_many({name: [value] for name, value in row.items()})
        assert model.predict_one(row) == approx(in_a_table)
        assert np.isfinite(model.predict_dist_one(row).sigma)
    assert "log(x):a[q]" in model.debug_one({"x": 2.0, "a": "q"})


def test_several_targets():
    model = taught(MultiOLSRegressor(formula="z * a"), ROWS, ROWS[["y", "u"]].to_dict("records"))
    expected = {name: smf.ols(f"{name} ~ z * a", ROWS).fit().predict(NEW)[0] for name in "yu"}
    assert model.predict_one(NEW.iloc[0].to_dict()) == approx(expected)


def test_a_left_side_and_instruments_are_refused():
    with pytest.raises(ValueError, match="no left side"):
        OLSRegressor(formula="y ~ x")
    with pytest.raises(ValueError, match="the formula has instruments"):
        OLSRegressor(formula="a | z ~ x")
    with pytest.raises(ValueError, match="the formula has instruments"):
        OLSRegressor.from_state(so.Accumulator(formula="y ~ a | z ~ x"))
