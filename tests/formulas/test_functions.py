"""The value of every function and operator, against numpy, scipy and pandas."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

import streamols as so
from streamols.data.description import Description
from streamols.data.draft import first_schema
from streamols.data.formula.evaluator import TermValues
from streamols.data.formula.parser import parse_expression
from tests.formulas.made_up import FEEDS, design_matrix, fitted, made_up_rows

ROWS = made_up_rows(60)
x, z, k = (ROWS[name].to_numpy() for name in "xzk")
each_feed = pytest.mark.parametrize("feed", FEEDS)


def values_of(term, rows):
    """A term's columns from a table, once each event is seen to give the same bits."""
    formula = f"~ 0 + {term}"
    model = so.Accumulator(formula=formula)
    model.update_many(rows, np.ones(len(rows)))
    table = design_matrix(model.solve(), rows)
    of_event = TermValues(first_schema(Description.checked(formula=formula))).of
    assert_array_equal([of_event(row) for row in rows.to_dict("records")], table)
    return table


CALCULATIONS = {
    **{f"{name}(x)": getattr(np, name)(x) for name in ["log", "log1p", "log2", "log10", "sqrt"]},
    **{f"np.{name}(z)": getattr(np, name)(z) for name in ["exp", "abs", "sin", "cos", "floor"]},
    "x - z - k": x - z - k,
    "x / z / 2 * k": x / z / 2 * k,
    "x + z * k": x + z * k,
    "z % 0.3 + x % -2": z % 0.3 + x % -2,
    "z // 0.3 + x // -2": z // 0.3 + x // -2,
    "-z ** 2": -(z**2),
    "(-x) ** 3": -(x**3),
    "x ** -z * 2": x**-z * 2,
    "2 ** x ^ 0.5": 2 ** (x**0.5),
    "(2 ** x) ** 0.5": (2**x) ** 0.5,
    "-x % 4 - -z + +k": -x % 4 + z + k,
    "x - (z - 1.5e-1) / (.5 * 2.)": x - z + 0.15,
    "(k < 2) + 2 * (k <= 2) + 4 * (k > 2)": (k < 2) + 2 * (k <= 2) + 4 * (k > 2),
    "(k >= 2) + 2 * (k == 1) + 4 * (k != 3)": (k >= 2) + 2 * (k == 1) + 4 * (k != 3),
    "k == 0 or k == 1 and z > 0": (k == 0) | ((k == 1) & (z > 0)),
    "not k == 0 and z > 0": (k != 0) & (z > 0),
    "k - 1 in [2, -1]": np.isin(k, [3, 0]),
    "k not in (1,)": k != 1,
    "k in []": k < 0,
    "(z > 0) == True": z > 0,
    "a == 'p' or \"n\" != b": (ROWS["a"] == "p") | (ROWS["b"] != "n"),
    "a not in ['p', 'r', 'absent']": ROWS["a"] == "q",
}


@pytest.mark.parametrize("text", CALCULATIONS)
def test_a_calculation_is_numpys(text):
    assert_allclose(values_of(f"I({text})", ROWS)[:, 0], CALCULATIONS[text], rtol=1e-13, atol=1e-14)
    node = parse_expression(text)
    assert parse_expression(str(node)) == node


@pytest.mark.parametrize("degree", [0, 1, 3, 5])
@pytest.mark.parametrize("knots", [[2.5], [6, 3, 3]])
@pytest.mark.parametrize("has_first", [False, True])
def test_a_spline_is_scipys(degree, knots, has_first):
    points = np.append(x, [1, 9, *knots])
    term = (
        f"bs(x, {knots=}, {degree=}, lower_bound=1, upper_bound=9, include_intercept={has_first})"
    )
    every_knot = [1] * (degree + 1) + sorted(knots) + [9] * (degree + 1)
    expected = BSpline.design_matrix(points, every_knot, degree).toarray()
    found = values_of(term, pd.DataFrame({"x": points}))
    assert_allclose(found, expected[:, 0 if has_first else 1 :], atol=1e-14)


def test_poly_is_powers_about_its_center():
    assert_allclose(values_of("poly(x, 4, center=-2.5)", ROWS), (x[:, None] + 2.5) ** [1, 2, 3, 4])


def test_an_offset_that_aliases_a_power_is_explained():
    rows = ROWS.assign(x=ROWS["x"] + 1e9)
    assert "center" in fitted("y ~ poly(x, 3)", rows).solve().reason
    assert not fitted("y ~ poly(x, 3, center=1e9)", rows).solve().aliased


def test_fourier_loses_no_digits_on_a_late_time():
    seconds = 1_700_000_000 + 4999 * np.arange(40)
    angles = 2 * np.pi * (seconds % 86_400) / 86_400
    expected = np.column_stack([wave(n * angles) for n in (1, 2) for wave in (np.sin, np.cos)])
    rows = pd.DataFrame({"s": seconds, "t": pd.to_datetime(seconds, unit="s")})
    for term in ["fourier(t, period='1d', terms=2)", "fourier(s, 86400, 2)"]:
        assert_allclose(values_of(term, rows), expected, atol=1e-14)


@pytest.mark.parametrize("zone", [None, "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"])
def test_the_calendar_is_pandas(zone):
    seconds = np.random.default_rng(0).integers(-2_000_000_000, 2_100_000_000, 300)
    edges = ["2024-03-10 07:00", "2024-11-03 06:00", "1967-04-30 07:00", "2000-03-01", "1970-01-01"]
    near = [pd.Timestamp(edge).timestamp() + step for edge in edges for step in (-1, 0, 3600)]
    times = pd.to_datetime(np.append(seconds, near), unit="s", utc=True)
    local = times.tz_convert(zone or "UTC")
    rows = pd.DataFrame({"t": times.tz_convert("Europe/Paris")})
    parts = {"hour": local.hour, "weekday": local.day_of_week, "month": local.month}
    for part, expected in parts.items():
        call = f"{part}(t, tz={zone!r})" if zone else f"{part}(t)"
        assert_array_equal(values_of(f"I({call})", rows)[:, 0], expected)


@each_feed
def test_a_calendar_term_is_a_category_in_the_order_of_its_numbers(feed):
    rows = pd.DataFrame({"t": pd.date_range("1969-12-31", periods=48, freq="h")})
    rows["y"] = rows["t"].dt.hour * 2.0
    fit = feed(so.Accumulator(formula="y ~ hour(t)"), rows).solve()
    assert fit.terms[1:] == tuple(f"hour(t)[{hour}]" for hour in range(1, 24))
    assert_allclose(fit.beta, np.arange(24) * 2.0, atol=1e-12)


@pytest.mark.parametrize("kind", [dt.date, dt.datetime, np.datetime64])
def test_dates_are_compared_with_text(kind):
    days = [dt.date(2024, 1, day) for day in (1, 2, 3)]
    if kind is not dt.date:
        days = [dt.datetime(2024, 1, day.day) for day in days]
    rows = pd.DataFrame({"t": pd.Series(days, dtype=None if kind is np.datetime64 else object)})
    for test, expected in [
        ("t >= '2024-01-02'", [0, 1, 1]),
        ("'2024-01-02 00:30' > t", [1, 1, 0]),
        ("t < '2024-01-02T00:30+01:00'", [1, 0, 0]),
        ("t == '2024-01-02'", [0, 1, 0]),
        ("t not in ['2024-01-01', '2024-01-03']", [0, 1, 0]),
    ]:
        assert values_of(f"I({test})", rows)[:, 0].tolist() == expected


@pytest.mark.parametrize("test", ["p and q", "p or q", "not p", "not (p and q)", "p != q"])
def test_logic_with_missing_values_is_pandas(test):
    rows = pd.DataFrame([(p, q) for p in (True, False, None) for q in (True, False, None)])
    rows = rows.set_axis(["p", "q"], axis=1).astype("boolean")
    p, q = rows["p"], rows["q"]
    expected = {
        "p and q": p & q,
        "p or q": p | q,
        "not p": ~p,
        "not (p and q)": ~(p & q),
        "p != q": p != q,
    }[test]
    assert_array_equal(
        values_of(f"I({test})", rows)[:, 0], expected.to_numpy(float, na_value=np.nan)
    )


@pytest.mark.parametrize("test", ["a != 'p'", "a not in ['p']", "x != 1", "x not in [1]", "x ** 0"])
def test_a_missing_input_makes_a_comparison_missing(test):
    rows = pd.DataFrame({"a": ["q", None], "x": [2.0, None]})
    assert_array_equal(values_of(f"I({test})", rows)[:, 0], [1, np.nan])
