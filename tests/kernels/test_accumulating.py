"""The kernel's sums, at sizes around every vector, tile and block edge."""

import numpy as np
import pytest

import streamols as so
from streamols.models.tracker import Tracker
from tests.oracles import learned


def integer_table(rows, features):
    """Small integers, whose float64 products and sums are exact."""
    rng = np.random.default_rng(rows * 1000 + features)
    X = rng.integers(-50, 50, (rows, features)) + 1000 * (np.arange(features) % 2)
    return X.astype(float), rng.integers(-50, 50, rows).astype(float), rng.integers(1, 5, rows)


def assert_sums(acc, X, y, w=1):
    Z = np.column_stack([np.ones(len(y)), X])
    assert np.array_equal(acc.xtx, (Z.T * w) @ Z)
    assert np.array_equal(acc.xty, (Z.T * w) @ y)


@pytest.mark.parametrize("features", [1, 2, 3, 6, 7, 8, 9, 17, 30, 31, 62, 63, 67])
def test_sums_at_every_edge(features):
    for rows in [1, 3, 4, 7, 8, 9, 15, 16, 17, 255, 256, 257, 511, 512, 513, 1030]:
        X, y, w = integer_table(rows, features)
        for layout in (X, np.asfortranarray(X)):
            assert_sums(learned(layout, y), X, y)
            assert_sums(learned(layout, y, w), X, y, w)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "g", "i2", "i4", "i8", "u8", "O"])
def test_any_dtype_and_stride(dtype):
    X, y, _ = integer_table(600, 18)
    X = np.abs(X)
    typed = X.astype(dtype)
    typed.flags.writeable = False
    for view in (np.s_[:, :], np.s_[::-1, ::2], np.s_[5::3, ::-1]):
        assert_sums(learned(typed[view], y[view[0]]), X[view], y[view[0]])


def test_missing_rows_anywhere_in_a_block():
    X, y, w = integer_table(1100, 5)
    gaps = [0, 7, 8, 255, 256, *range(512, 800), 1099]
    X[gaps, np.array(gaps) % 5] = np.nan
    used = ~np.isnan(X).any(axis=1)
    assert_sums(learned(X, y), X[used], y[used])
    assert_sums(acc := learned(X, y, w), X[used], y[used], w[used])
    assert acc.n_missing == len(gaps)


def test_levels_match_their_indicator_columns():
    X, y, w = integer_table(700, 3)
    codes = np.column_stack([X[:, 0] % 3, X[:, 1] % 4])
    indicators = [
        codes[:, 0] == 1,
        codes[:, 0] == 2,
        *(codes[:, 1] == level for level in (1, 2, 3)),
    ]
    for weights in (None, w):
        acc = learned(np.column_stack([X, codes]), y, weights, categories=["x3", "x4"])
        assert_sums(acc, np.column_stack([X, *indicators]), y, 1 if weights is None else w)


@pytest.mark.parametrize("features", [1, 5, 6, 7, 14, 15])
def test_every_solver_agrees_with_numpy_at_every_edge(features):
    rng = np.random.default_rng(features)
    X, y, keys = rng.random((530, features)), rng.random(530), np.arange(530) % 9
    Z = np.column_stack([np.ones(530), X])

    def expected(rows):
        return pytest.approx(np.linalg.lstsq(Z[rows], y[rows])[0], rel=1e-9)

    acc, groups = learned(X, y, robust=features < 7), so.Grouped()
    groups.update_many(keys, X, y)
    assert acc.solve().beta == expected(np.s_[:])
    assert acc.solve().predict(X) == pytest.approx(Z @ acc.solve().beta)
    assert groups.solve().beta[8] == expected(keys == 8)
    assert groups.solve().stderr[8] == pytest.approx(list(groups.solve()[8].stderr.values()))
    assert so.rolling(X, y, window=258).beta[-1] == expected(np.s_[-258:])
    tracker = Tracker(acc := learned(X[:-3], y[:-3]))
    for row in range(-3, 0):
        assert tracker.predict(X[row]) == pytest.approx(
            Z[row] @ np.linalg.lstsq(Z[:row], y[:row])[0]
        )
        acc.update(X[row], y[row])
    tracker = Tracker(window := learned(X[:-9], y[:-9], model=so.Window, size=40))
    for row in range(-9, 0):
        earlier = np.s_[row - 40 : row]
        assert tracker.predict(X[row]) == pytest.approx(
            Z[row] @ np.linalg.lstsq(Z[earlier], y[earlier])[0]
        )
        window.update(X[row], y[row])
    roots = np.sqrt(0.5 ** (np.arange(530)[::-1] / 50))
    faded = np.linalg.lstsq(Z * roots[:, None], y * roots)[0]
    assert so.rolling(X, y, half_life=50).beta[-1] == pytest.approx(faded, rel=1e-9)


@pytest.mark.parametrize("features", [1, 2, 3, 6, 7, 8, 15, 30])
def test_robust_errors_at_every_edge(features):
    for rows in [63, 64, 65, 255, 257, 513]:
        X, y, w = integer_table(rows, features)
        Z = np.column_stack([np.ones(rows), X - X.mean(axis=0)]) * np.sqrt(w)[:, None]
        projector = np.linalg.pinv(Z)
        residuals = y * np.sqrt(w) - Z @ projector @ (y * np.sqrt(w))
        found = learned(X, y, w, robust=True).solve(cov="HC0").cov.diagonal()
        assert found[1:] == pytest.approx((projector**2 @ residuals**2)[1:], rel=1e-9)
