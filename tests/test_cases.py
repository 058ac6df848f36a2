"""Small inputs on which other regression tools have gone wrong."""

import itertools
import math
import pickle

import numpy as np
import pytest
from pytest import approx

import streamols as so
from streamols.river import OLSRegressor
from tests.oracles import BX, BY, WEATHER_COEF, WEATHER_FEATURES, learned, values, weather

NAN = math.nan


def one_at_a_time(X, y, w=None, **options):
    acc = so.Accumulator(**options)
    for x, outcome, weight in zip(X, y, w or itertools.repeat(1.0), strict=False):
        acc.update(x, outcome, weight)
    return acc


@pytest.fixture(params=[learned, one_at_a_time])
def learn(request):
    return request.param


def assert_is_b(fit):
    assert fit.beta == approx([2.2, 0.6], rel=1e-14)
    assert values(fit.stderr) == approx([0.938083, 0.282843], abs=1e-6)
    assert (fit.rss, fit.r2, fit.nobs, fit.df_resid) == approx((2.4, 0.6, 5, 3))


def test_textbook(learn):
    acc = learn([2, 4, 6, 8, 10], [3, 5, 7, 9, 11])
    assert (acc.xtx.tolist(), acc.xty.tolist()) == ([[5, 30], [30, 220]], [35, 250])
    assert acc.solve().beta.tolist() == [1, 1]
    fit = learn(BX, BY).solve()
    assert fit.cov == approx(0.8 * np.linalg.inv([[5, 15], [15, 55]]))


def test_large_offset(learn):
    fit = learn([x + 1.7e12 for x in BX], BY).solve()
    assert (fit.coef["x0"], fit.stderr["x0"]) == approx((0.6, math.sqrt(0.08)), rel=1e-14)
    assert (fit.predict(1.7e12 + 1), fit.leverage(1.7e12 + 1)) == approx((2.8, 0.6), rel=1e-14)


def test_numbers_as_text(learn):
    with pytest.raises(so.DataError, match=r"'x'.*'1'"):
        learn([str(x) for x in BX], BY, features=["x"])


def test_integer_overflow(learn):
    assert learn(np.array(BX, np.int32) * 50_000, BY).solve().beta == approx([2.2, 1.2e-5])


def test_constant_x(learn):
    fit = learn([0.1] * 3, [2, 4, 9]).solve()
    assert (fit.aliased, fit.coef["Intercept"], fit.predict(0.1)) == (("x0",), 5, 5)
    assert math.isnan(fit.predict(7.0))
    assert math.isnan(fit.coef["x0"])


def test_singular_first_rows():
    acc = so.Accumulator()
    for x, y in zip([1, 1, 1, 2, 3], [1, 2, 3, 4, 6], strict=True):
        acc.update(x, y)
        fit = acc.solve()
    assert [*fit.beta, fit.rss] == approx([0, 2, 2], abs=1e-25)


def test_collinear(learn):
    X = [[x, 2 * x] for x in BX]
    fit = learn(X, BY).solve()
    assert (fit.rank, fit.df_resid, fit.aliased) == (2, 3, ("x1",))
    assert fit.predict(X) == approx([2.8, 3.4, 4.0, 4.6, 5.2])


def test_constant_y(learn):
    fit = learn(BX, [7] * 5).solve()
    assert [*fit.beta, fit.rss] == [7, 0, 0]
    assert math.isnan(fit.r2)


def test_zero_weights(learn):
    assert_is_b(learn([*BX, 6, 7], [*BY, 90, -90], [1] * 5 + [0, 0]).solve())


def test_no_intercept(learn):
    fit = learn(BX, BY, intercept=False).solve()
    assert (*fit.beta, fit.rss, fit.r2) == approx((1.2, 6.8, 0.920930), abs=1e-6)
    assert "uncentred" in fit.summary()


def test_null_on_one_side(learn):
    fit = learn([*BX, 100, None], [*BY, None, -50]).solve()
    assert_is_b(fit)
    assert (fit.n_missing, fit.missing) == (2, {"x0": 1, "y": 1})
    assert "x0 (1), y (1)" in fit.summary()


def test_empty_partial_fits(learn):
    parts = [so.Accumulator(), learn([], []), learn(BX[:2], BY[:2]), learn(BX[2:], BY[2:])]
    for order in itertools.permutations(parts):
        assert_is_b(so.merge(order).solve())
    assert [part.nobs for part in parts] == [0, 0, 2, 3]


def test_order_after_a_reload():
    rows = list(zip(BX, [1, 0, 0, 1, 0], [6, 5, 7, 12, 11], strict=True))
    acc = so.Accumulator()
    for a, b, y in rows[:2]:
        acc.update({"a": a, "b": b}, y)
    acc = pickle.loads(pickle.dumps(acc))
    for a, b, y in rows[2:]:
        acc.update({"b": b, "a": a}, y)
    assert acc.solve().coef == approx({"Intercept": 1, "a": 2, "b": 3})


def test_outlier_that_has_left():
    x, y = [3, 1e12, 7, *BX, 6], [1, 2, 3, *BY, 7]
    assert_is_b(learned(x[:-1], y[:-1], model=so.Window, size=5).solve())
    path = so.rolling(x, y, window=5)
    assert [*path.beta[7], *path.stderr[7]] == approx([2.2, 0.6, 0.938083, 0.282843], abs=1e-6)


def test_window_emptied_by_nan():
    x, y = [9, 8, 7, 6, 1, 2, 3, 4], [1, NAN, NAN, NAN, 2, 4, 5, 4]
    path = so.rolling(x, y, window=3, min_rows=2)
    assert np.isnan(path.beta[3]).all()
    assert path.beta[6] == approx([2 / 3, 3 / 2])
    assert learned(x[:4], y[:4], model=so.Window, size=3).solve().nobs == 0
    assert learned(x[:7], y[:7], model=so.Window, size=3).solve().beta == approx([2 / 3, 3 / 2])


def test_warm_up_and_a_long_window():
    expected = np.array([[0, 2], [2 / 3, 3 / 2], [13 / 3, 0], [14 / 3, 0]])
    assert so.rolling(BX, BY, window=3, min_rows=2).beta[1:] == approx(expected, abs=1e-14)
    assert so.rolling(BX, BY, window=50, min_rows=2).beta[-1] == approx([2.2, 0.6])
    assert_is_b(learned(BX, BY, model=so.Window, size=50).solve())


def test_idle_input_under_forgetting(learn):
    X, y = [[0, 0]] * 8000 + [[1, t] for t in BX], [0] * 8000 + [1 + 2 * t for t in BX]
    assert learn(X, y, half_life=7, intercept=False).solve().beta == approx([1, 2])
    assert so.rolling(X, y, half_life=7, intercept=False).beta[-1] == approx([1, 2])


def test_real_data_through_a_merge_and_through_river():
    frame, model = weather(), OLSRegressor()
    parts = [
        learned(frame[at::3], frame["humid"][at::3], features=WEATHER_FEATURES) for at in range(3)
    ]
    for x, y in zip(frame[WEATHER_FEATURES].to_dict("records"), frame["humid"], strict=True):
        model.learn_one(x, y)
    for fit in (so.merge(parts).solve(), model.solve(WEATHER_FEATURES)):
        assert fit.terms == ("Intercept", "temp", "dewp", "origin[JFK]", "origin[LGA]")
        assert [*fit.beta, fit.r2] == approx([*WEATHER_COEF, 0.958290], abs=1e-6)
