"""The river models."""

import datetime as dt
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from river import checks, compose, datasets, evaluate, metrics, preprocessing
from scipy import stats

import streamols as so
from streamols.estimators.prediction import predict_anywhere
from streamols.models.tracker import Tracker
from streamols.river import MultiOLSRegressor, OLSRegressor
from tests.oracles import BX, BY, exact_fit, inverse, learned, rational

OPTIONS = [{}, {"ridge": 0.5}, {"half_life": 30}, {"window": 40}, {"intercept": False}]


@pytest.mark.parametrize(
    "model", [MultiOLSRegressor(), *(OLSRegressor(**each) for each in OPTIONS)], ids=str
)
def test_rivers_own_checks(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize(
    "dataset", [datasets.TrumpApproval(), datasets.ChickWeights()], ids=["approval", "chicks"]
)
def test_every_prediction_matches_an_exact_refit(dataset):
    model, gram, moments, checked = OLSRegressor(), 0, 0, 0
    for step, (x, y) in enumerate(dataset):
        z, prediction = rational([1, *x.values()]), model.predict_one(x)
        try:
            exact = z @ inverse(gram) @ moments if step else 1 / 0
        except ZeroDivisionError:
            assert not checked
        else:
            assert prediction == approx(float(exact), rel=1e-13)
            checked += 1
        model.learn_one(x, y)
        gram, moments = gram + np.outer(z, z), moments + z * rational(y)
    assert checked > 0.85 * dataset.n_samples


def shifting_events(count, seed=0):
    """Features that come and go, levels that arrive late, collinear columns, gaps and a spike."""
    rng = np.random.default_rng(seed)
    for step in range(count):
        x = {"stamp": 1.7e12 + step + rng.random(), "a": rng.standard_normal()}
        x |= {"twice": 2 * x["a"] + (step > count / 2) * rng.random(), f"hot{rng.integers(3)}": 1}
        x |= {"arm": "zyx"[rng.integers(1 + min(step // 40, 2))]} if step < 200 or step % 7 else {}
        x |= (
            {"late": rng.standard_normal() * (1e30 if step == 170 else 1)}
            if step > 90 and step % 2
            else {}
        )
        yield (
            x,
            None if step % 31 == 5 else x["a"] + step / 9 + rng.standard_normal(),
            rng.choice([0, 0.3, 1, 4]),
        )


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("options", [*OPTIONS, {"ridge": 2.0, "half_life": 30}], ids=str)
def test_a_prediction_equals_that_of_a_full_solve(options, timed):
    model, twin, compared = OLSRegressor(**options), OLSRegressor(**options), 0
    for step, (x, y, w) in enumerate(shifting_events(300)):
        prediction, fit = model.predict_one(x), twin.solve()
        if not math.isnan(expected := fit.predict(x)):
            assert prediction == approx(expected, rel=1e-10)
            compared += 1
        if step % 50 == 49 and not model.ridge and not math.isnan(expected):
            spread = model.predict_dist_one(x).sigma * stats.t.ppf(0.975, fit.df_resid)
            assert prediction + spread == approx(fit.predict_interval(x)[1], rel=1e-9)
        for each in (model, twin):
            each.learn_one(x, y, w, t=step - step % 3 * 5 if timed else None)
    assert compared > 280


@pytest.mark.parametrize(
    "options", [{}, {"half_life": 50}, {"ridge": 1.0}, {"window": 900}], ids=str
)
def test_a_rank_deficient_design_is_seldom_solved_afresh(options, monkeypatch):
    rebuilds, rebuild = [], Tracker._rebuild
    monkeypatch.setattr(Tracker, "_rebuild", lambda self: (rebuilds.append(1), rebuild(self)))
    model, rng = OLSRegressor(**options), np.random.default_rng(0)
    for _ in range(6000):
        x = {
            f"a{rng.integers(5)}": 1,
            f"b{rng.integers(5)}": 1,
            "x": (v := rng.random()),
            "z": v * 3 + 0.1,
        }
        model.predict_one(x)
        model.learn_one(x, rng.random())
    assert len(rebuilds) < 40


def hostile_rows(kind, count=400):
    """Rows whose leaving a window costs a subtraction its digits."""
    rng = np.random.default_rng(1)
    X, noise, steps = rng.standard_normal((count, 2)), rng.standard_normal(count), np.arange(count)
    if kind == "spikes":
        X[::53, 0] *= 10.0 ** rng.integers(2, 40, len(X[::53]))
        noise[7::61] *= 10.0 ** rng.integers(2, 40, len(X[7::61]))
    elif kind == "fading":
        X[:, 0] *= 0.6**steps
        noise *= 0.7**steps
    elif kind == "converging":
        X[:, 1] = X[:, 0] + X[:, 1] * np.maximum(0.5 ** (steps % 100), 1e-6)
    elif kind == "offset":
        X[:, 0] = 1.7e12 + steps + X[:, 0]
    return X, X[:, 1] + noise


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("kind", ["plain", "spikes", "fading", "converging", "offset"])
def test_a_window_predicts_as_an_exact_fit_of_its_rows(kind, timed):
    X, y = hostile_rows(kind)
    times = np.arange(len(y)) - 9 * (np.arange(len(y)) % 11 == 0) - 40 * (np.arange(len(y)) == 90)
    model = OLSRegressor(window=dt.timedelta(seconds=25) if timed else 25)
    for step, row in enumerate(X):
        x = {"a": row[0], "b": row[1]}
        prediction = model.predict_one(x)
        if step > 5 and step % 3 == 0:
            positions = times[:step] if timed else np.arange(step)
            inside = np.flatnonzero(positions > positions.max() - 25)
            assert prediction == approx(exact_fit(X[inside], y[inside]).predict(row), 1e-12, 0)
        model.learn_one(x, y[step], t=times[step] if timed else None)


@pytest.mark.parametrize("window", [12, dt.timedelta(seconds=12)], ids=["rows", "time"])
@pytest.mark.parametrize("options", [{}, {"ridge": 0.5}, {"intercept": False}], ids=str)
@pytest.mark.parametrize("seed", [3, 7])
def test_levels_and_features_leave_a_window(window, options, seed):
    # With no intercept to take the stamp's offset, the condition number is over 1e12.
    error = 1e-9 if options.get("intercept", True) else 1e-7
    model, twin = (OLSRegressor(window=window, **options) for _ in range(2))
    for step, (x, y, w) in enumerate(shifting_events(400, seed)):
        x["arm"] = f"arm{(step + step % 3 * 4) // 25 % 4}"
        fresh = Tracker(twin.state, twin.ridge).distribution(x)
        assert model.predict_one(x) == approx(fresh[0], rel=error)
        assert model._tracker.distribution(x) == approx(fresh, rel=100 * error, nan_ok=True)
        for each in (model, twin):
            each.learn_one(x, y, w, t=math.nan if step % 17 == 3 else step + step // 150 * 50)


def test_gaps_in_a_prediction_take_training_means():
    model = OLSRegressor()
    assert model.predict_one({"x": 1, "arm": "a"}) == 0.0
    assert model.predict_dist_one({"x": 1}).sigma == approx(1e100)
    model.learn_many(pd.DataFrame({"x": BX, "arm": list("aabbb")}), pd.Series(BY))
    rows = [{"x": None, "arm": "new"}, {"x": math.nan, "arm": None}, {"x": 3.0, "arm": "new"}]
    assert [model.predict_one(row) for row in rows] == approx([4, 4, 4])
    assert model.predict_many(pl.DataFrame(rows)).to_list() == approx([4, 4, 4])
    assert model.predict_one({"arm": "a", "unknown": 5}) == approx(model.solve().coef["Intercept"])
    assert model.predict_many(pd.DataFrame(rows, index=[7, 8, 9])).index.tolist() == [7, 8, 9]
    for bad in ("1.5", "text", math.inf):
        with pytest.raises(so.DataError, match="'x'"):
            model.predict_one({"x": bad, "arm": "a"})


def test_debug_one_adds_up_to_the_prediction():
    model = OLSRegressor()
    model.learn_many(pd.DataFrame({"x": BX}), pd.Series(BY))
    lines = [line.split() for line in model.debug_one({"x": 10}, decimals=1).splitlines()]
    assert lines[1:] == [["x", "10.0", "0.6", "6.0"], ["Intercept", "1.0", "2.2", "2.2"]]


def test_pipelines_route_weights_and_score():
    pipeline = compose.Select("x") | OLSRegressor()
    for x, y, w in zip([*BX, 9], [*BY, 99], [1] * 5 + [0], strict=True):
        pipeline.learn_one({"x": x, "other": 1}, y, w=w)
    assert pipeline.predict_one({"x": 10}) == approx(8.2)
    scaled = preprocessing.StandardScaler() | OLSRegressor(ridge=1.0, half_life=20)
    assert (
        evaluate.progressive_val_score(datasets.TrumpApproval(), scaled, metrics.MAE()).get() < 0.6
    )


def test_going_on_from_a_saved_state(tmp_path):
    learned({"x": BX[:3]}, pd.Series(BY[:3], name="sales"), features=["x"]).save(tmp_path / "s.ols")
    model = OLSRegressor.from_state(tmp_path / "s.ols")
    for x, y in zip(BX[3:], BY[3:], strict=True):
        model.learn_one({"x": x, "id": "ignored"}, y)
        model = pickle.loads(pickle.dumps(model)).clone(include_attributes=True)
    assert (model.predict_one({"x": 10}), model.solve().target) == (approx(8.2), "sales")


def test_a_window_of_time():
    model = OLSRegressor(window=dt.timedelta(days=5))
    for day, (x, y) in enumerate(zip([1e50, *BX], [0, *BY], strict=True), 1):
        model.learn_one({"x": x}, y, t=dt.datetime(2024, 1, day))
    assert model.predict_one({"x": 10}) == approx(8.2)


def test_several_targets_in_batches_as_one_at_a_time():
    one, many = MultiOLSRegressor(), MultiOLSRegressor()
    X, y = pd.DataFrame({"x": BX}), pd.DataFrame({"up": BY, "down": [-2.0 * v for v in BY]})
    many.learn_many(X, y)
    for x, outcomes in zip(X.to_dict("records"), y.to_dict("records"), strict=True):
        one.predict_one(x)
        one.learn_one(x, outcomes)
    for model in (one, many, one + many):
        assert model.predict_one({"x": 10}) == approx({"up": 8.2, "down": -16.4})
    assert many.predict_many(X)[0] == approx({"up": 2.8, "down": -5.6})
    assert one.predict_dist_one({"x": 3})["down"].sigma == approx(2 * (0.8 * 1.2) ** 0.5)
    assert "down" in one.debug_one({"x": 3})


def test_the_penalty_may_change_and_the_other_options_may_not():
    model = OLSRegressor()
    model.learn_many(pd.DataFrame({"x": BX}), pd.Series(BY))
    model.mutate({"ridge": 10.0})
    assert model.predict_one({"x": 10}) == approx(model.solve().predict({"x": 10})) == approx(6.1)
    with pytest.raises(AttributeError, match="half_life"):
        model.half_life = 3


def test_nan_in_a_binary_feature_is_missing_in_a_frame_too():
    model = OLSRegressor()
    model.learn_many(pd.DataFrame({"x": [0, 1, 0, 1, 1]}), pd.Series(BY))
    assert model.predict_many(pd.DataFrame({"x": [1, np.nan]}))[1] == approx(4)
    assert model.predict_one({"x": 1}) != model.predict_one({"x": pd.NA}) == approx(4)


@pytest.mark.parametrize("window", [None, 10])
def test_a_row_lacks_the_category_that_stood_in_for_the_constant(window):
    model = OLSRegressor(intercept=False, window=window)
    for x, y in [({"a": "p", "b": "u"}, 1), ({"a": "p", "b": "v"}, 3), ({"b": "u"}, 10)]:
        model.predict_one(x)
        model.learn_one(x, y)
    assert model.predict_one({"b": "u"}) == approx(10)


@pytest.mark.parametrize("window", [None, 4, 8])
def test_a_term_near_its_limit_of_aliasing_is_kept_just_as_a_solve_keeps_it(window):
    rng = np.random.default_rng(0)
    for _ in range(150):
        model, twin = OLSRegressor(window=window), OLSRegressor(window=window)
        for _ in range(16):
            start, length = 1.7e9 + rng.integers(10_000) / 10, rng.integers(1, 100) / 10
            slip = (rng.random() < 0.3) * rng.choice([3e-6, 1e-5, 1e-4])
            x = {"a": start, "b": start + length, "c": length + slip}
            if twin.state.nobs > 3:
                expected = predict_anywhere(twin.solve().estimate, x)[0]
                assert model.predict_one(x) == approx(expected, rel=1e-4, abs=1e-4)
            for each in (model, twin):
                each.learn_one(x, length % 3)
