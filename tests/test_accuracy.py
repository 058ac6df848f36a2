"""Digits, against NIST's certified values and against rational arithmetic."""

import json

import numpy as np
import pytest

import streamols as so
from tests.oracles import SHARED, assert_digits, exact_fit, inverse, learned, rational, values

NIST = [
    *("Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"),
    *(f"Wampler{number}" for number in range(1, 6)),
]


def every_way(X, y, w=None, **options):
    yield learned(X, y, w, **options).solve()
    acc, w = so.Accumulator(**options), np.ones(len(y)) if w is None else w
    for row in np.random.default_rng(0).permutation(len(y)):
        acc.update(X[row], y[row], w[row])
        assert row % 3 or acc.nobs  # so that blocks of every length are added
    yield acc.solve()
    yield so.merge(learned(X[at::3], y[at::3], w[at::3], **options) for at in range(3)).solve()


@pytest.mark.skipif(not (SHARED / "nist").exists(), reason="NIST's reference sets are not here")
@pytest.mark.parametrize("name", NIST)
def test_nist_to_within_a_third_of_a_digit_of_the_limit(name):
    certified = json.loads((SHARED / "nist" / "certified.json").read_text())[name]
    table = np.loadtxt(SHARED / "nist" / f"{name}.csv", delimiter=",", skiprows=1)
    y, X, intercept = table[:, 0], table[:, 1:], certified["intercept"]
    X = X ** np.arange(1, certified["degree"] + 1) if X.shape[1] == 1 else X

    def digits(beta):
        return -np.log10(max(np.abs(beta / np.array(certified["coef"], float) - 1).max(), 1e-15))

    limit = digits(exact_fit(X, y, intercept=intercept).beta)
    for fit in every_way(X, y, intercept=intercept):
        assert digits(fit.beta) >= limit - 0.3


@pytest.mark.parametrize("seed", range(24))
def test_thirteen_digits_for_any_units_offsets_and_weights(seed):
    rng = np.random.default_rng(seed)
    rows, features = int(rng.integers(30, 700)), int(rng.integers(1, 5))
    rotation = np.linalg.qr(rng.standard_normal((features, features)))[0]
    X = rng.standard_normal((rows, features)) * np.geomspace(1, 2e-7, features) @ rotation
    y = X.sum(axis=1) + rng.standard_normal(rows) * 10.0 ** rng.integers(-6, 1)
    offsets = rng.choice([0, 3, 9, 14, 40, 1e3, 1e6], features)
    X = (X + offsets * X.std(axis=0)) * 10.0 ** rng.integers(-60, 60, features)
    w = [None, rng.random(rows), np.exp(rng.standard_normal(rows) * 5)][seed % 3]
    exact = exact_fit(X, y, w)
    for fit in every_way(X, y, w):
        assert_digits(fit.beta, exact.beta)
        assert_digits(values(fit.stderr), exact.stderr)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_offsets_of_1e13_times_the_spread(seed, intercept):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((600, 3)) + np.roll([0, 1e13, -1e13 * intercept], seed)
    y, w = X @ [1, 2, 3] + rng.standard_normal(600), rng.random(600) if seed % 2 else None
    exact = exact_fit(X, y, w, intercept=intercept)
    for fit in every_way(X, y, w, intercept=intercept):
        assert_digits(fit.beta, exact.beta)
        assert_digits(values(fit.stderr), exact.stderr)
    design = np.column_stack([np.ones(600), X]) if intercept else X
    assert_digits(
        fit.residuals(X, y), (rational(y) - rational(design) @ exact.slopes).astype(float), 11
    )


def test_a_far_row_of_tiny_weight_does_not_spoil_the_origin():
    rng = np.random.default_rng(0)
    X, y, w = 1e13 + rng.standard_normal((300, 1)), rng.standard_normal(300), np.ones(300)
    X[::50], w[::50] = 0.0, 1e-40
    exact = exact_fit(X, y, w)
    for fit in every_way(X, y, w):
        assert fit.nobs == 300
        assert_digits(fit.beta, exact.beta)


def test_a_difference_of_epoch_times_is_aliased_and_a_small_real_difference_is_not():
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.random(500) * 1e5, rng.random(500) * 100
    table = {"start": start, "end": start + duration, "duration": duration}
    assert learned(table, rng.random(500)).solve().aliased == ("duration",)
    a = rng.standard_normal(500)
    assert not learned({"a": a, "b": a + 1e-12 * rng.standard_normal(500)}, a).solve().aliased


def test_exact_collinearity_survives_millions_of_rows_on_threads():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-(2**50), 2**50, (2, 2_000_000)).astype(float)
    X, y = np.column_stack([a, b, a - b]), rng.random(len(a))
    fit = learned(X, y).solve()
    assert fit.aliased == ("x2",)
    parts = (learned(X[at::500], y[at::500]) for at in range(500))
    assert_digits(so.merge(parts).solve().beta, fit.beta, 15)


@pytest.mark.parametrize(("degree", "digits"), [(2, 13), (3, 7)])  # conditions of 1e3 and 1e6
@pytest.mark.parametrize("seed", range(6))
def test_robust_errors_of_a_polynomial_in_years(degree, digits, seed):
    rng, weighted = np.random.default_rng(seed), seed % 2
    X, y = rng.uniform(1990, 2020, (300, 1)) ** np.arange(1, degree + 1), rng.standard_normal(300)
    w = rng.integers(1, 9, 300) / 4 if weighted else None
    Z, weights = rational(np.column_stack([np.ones(300), X])), rational(w) if weighted else 1
    scores = inverse((Z.T * weights) @ Z) @ (
        Z.T * weights * (rational(y) - Z @ exact_fit(X, y, w).slopes)
    )
    expected = np.sqrt((scores**2).sum(axis=1).astype(float) * 300 / (299 - degree))
    for fit in every_way(X, y, w, robust=True):
        assert_digits(values(fit.stderr), expected, digits)


def test_robust_errors_with_no_digits_left_are_nan():
    rng = np.random.default_rng(0)
    fit = learned(
        rng.uniform(1990, 2020, (300, 1)) ** np.arange(1, 5), rng.random(300), robust=True
    ).solve()
    assert np.isnan(values(fit.stderr)).all()
    assert "ill-conditioned" in fit.reason
