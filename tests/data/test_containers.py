"""Masks, row labels and the odder containers of numpy and pandas."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import streamols as so
from streamols.river import OLSRegressor
from tests.oracles import BX, BY, learned

FRAME = pd.DataFrame({"x": [3.0, 1, 5, 2, 4], "y": [6.0, 2, 10, 4, 8], "w": 1.0, "k": "a"})
SORTED = FRAME.sort_values("x")


@pytest.mark.parametrize(
    "call",
    [
        lambda X: learned(X, FRAME["y"]),
        lambda X: learned(X["x"], FRAME[["y"]]),
        lambda X: learned(X, SORTED["y"], FRAME["w"]),
        lambda X: learned(X.to_numpy(), SORTED["y"], t=FRAME["x"]),
        lambda X: learned({"x": X["x"], "w": FRAME["w"]}, BY),
        lambda X: learned(X, {"y": FRAME["y"]}),
        lambda X: learned(X, FRAME["y"], model=so.Window, size=9),
        lambda X: so.Grouped().update_many(FRAME["k"], X, SORTED["y"]),
        lambda X: so.rolling(X, FRAME["y"]),
        lambda X: so.rolling(X, SORTED["y"], by=FRAME["k"]),
        lambda X: OLSRegressor().learn_many(X, FRAME["y"]),
        lambda X: learned(X, SORTED["y"]).solve().residuals(X, FRAME["y"]),
        lambda X: learned(X, SORTED["y"]).solve().forecast(X, w=FRAME["w"]),
    ],
)
def test_the_same_labels_in_another_order_are_refused(call):
    with pytest.raises(so.DataError, match="same index labels in another order"):
        call(SORTED[["x"]])


def test_other_labels_are_matched_by_position():
    y = FRAME["y"].set_axis(range(10, 15))
    assert learned(FRAME[["x"]], y).solve().coef["x"] == approx(2)


@pytest.mark.parametrize("dtype", [float, np.float32, int])
@pytest.mark.parametrize("form", [lambda rows: rows, list, tuple])
def test_masked_is_missing(dtype, form):
    X = np.ma.masked_equal(np.array([[*BX, 99], [1] * 6], dtype).T, 99)
    y = np.ma.masked_equal([*BY, 0], 99)
    for fit in (learned(form(X), y).solve(), learned(form(X[:, 0]), form(y)).solve()):
        assert (*fit.beta[:2], fit.n_missing) == approx((2.2, 0.6, 1))


def test_a_masked_record_is_missing():
    records = np.ma.array([(x,) for x in [*BX, 99]], [("x", float)], mask=[0] * 5 + [1])
    assert learned(records, [*BY, 0]).solve().coef == approx({"Intercept": 2.2, "x": 0.6})


@pytest.mark.parametrize("form", [np.array, pd.Series])
def test_binned_values_are_levels(form):
    bins = pd.cut(form(range(6)), 3)
    y = [1, 1, 5, 5, 7, 7]
    for X in (bins, {"bin": bins}, pd.DataFrame({"bin": bins})):
        assert learned(X, y).solve().predict(X) == approx(y)
    groups = so.Grouped()
    groups.update_many(bins, range(6), y)
    assert len(groups) == 3


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "float64[pyarrow]"])
def test_the_values_of_a_nullable_column(dtype):
    x, y, w = (pd.Series(part, dtype=dtype).values for part in ([*BX, None], [*BY, 0], [1] * 6))
    fit = learned(x, y, w).solve()
    assert (*fit.beta, fit.n_missing) == approx((2.2, 0.6, 1))
    assert fit.predict(x)[:5] == approx(2.2 + 0.6 * np.array(BX))
