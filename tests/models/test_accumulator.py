"""Subtraction, threads, and small batches."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx

import streamols as so
from tests.oracles import BX, BY, assert_same_fit, learned


@pytest.mark.parametrize("options", [{}, {"robust": True}, {"weights": "frequency"}])
def test_subtracting_undoes_adding(options):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((60, 3)) + np.array([0, 1e9, 5]), rng.standard_normal(60)
    w = rng.integers(1, 5, 60)
    acc = learned(X, y, w, **options) - learned(X[40:], y[40:], w[40:], **options)
    for row in range(30, 40):
        acc.revert(X[row], y[row], w[row])
    expected = learned(X[:30], y[:30], w[:30], **options).solve()
    assert_same_fit(acc.solve(), expected, 12)
    assert acc.solve().aic == approx(expected.aic)


def test_reverting_down_to_nothing_and_starting_again():
    acc = learned([0.1, 0.7, 1.3, None], [0.3, 0.9, 0.2, 1])
    for x, y in [(None, 1), (1.3, 0.2), (0.7, 0.9)]:
        acc.revert(x, y)
    assert (acc.solve().aliased, acc.solve().beta[0], acc.n_missing) == (("x0",), approx(0.3), 0)
    acc.revert(0.1, 0.3)
    assert acc.nobs == 0
    acc.update_many(np.array(BX) * 1e-20, BY)
    assert acc.solve().beta == approx([2.2, 0.6e20])


def test_a_level_or_sparse_feature_that_is_reverted_is_gone():
    acc = learned({"x": BX, "c": list("ababa")}, BY, sparse=True)
    expected = acc.solve()
    acc.update({"x": 1, "c": "A", "new": 1e30}, 3.0)
    acc.revert({"x": 1, "c": "A", "new": 1e30}, 3.0)
    assert acc.solve().aliased == ("new",)
    assert_same_fit(acc.solve(["c", "x"]), expected)


@pytest.mark.parametrize("size", [1e9, 1e12, 1e17, 1e30, 1e100])
@pytest.mark.parametrize("x", [BX, [-2, -1, 0, 1, 2]])
def test_an_enormous_row_cannot_be_taken_out(x, size):
    for row in [(size, 1.0, 1.0), (1.0, size, 1.0), (1.0, 1.0, min(size * size, 1e100))]:
        acc = learned(x, BY)
        acc.update(*row)
        before = acc.to_bytes()
        with pytest.raises(so.DataError, match="too few digits"):
            acc.revert(*row)
        assert acc.to_bytes() == before


def test_a_large_row_can():
    acc = learned([*BX, 1e7 / 3], [*BY, 0.1])
    acc.revert(1e7 / 3, 0.1)
    assert_same_fit(acc.solve(), learned(BX, BY).solve())


def test_digits_lost_in_steps_are_remembered_across_a_save():
    acc = learned([*BX, 1e7, 1e14], [*BY, 1, 1])
    acc.revert(1e14, 1)
    with pytest.raises(so.DataError, match="too few digits"):
        so.from_bytes(acc.to_bytes()).revert(1e7, 1)


def test_more_than_was_added_cannot_be_removed():
    acc = learned(BX, BY)
    for row in [(50, 4), (3, 40), (1, 5.5), (3, 4, 10), (None, 1)]:
        with pytest.raises(so.DataError, match="more than was added"):
            acc.revert(*row)
    with pytest.raises(so.DataError, match="more than was added"):
        acc - (acc + acc)
    with pytest.raises(so.StateError, match="half-life"):
        learned(BX, BY, half_life=3).revert(1, 2)
    assert acc.nobs == 5


def test_threads_may_share_a_model():
    rng = np.random.default_rng(0)
    X, y, acc = rng.standard_normal((24_000, 2)), rng.standard_normal(24_000), so.Accumulator()

    def work(part):
        for start in range(part * 100, len(y), 400):
            rows = slice(start, start + 100)
            if part < 2:
                for x, outcome in zip(X[rows].tolist(), y[rows].tolist(), strict=True):
                    acc.update(x, outcome)
            elif part == 2:
                acc.update_many(X[rows], y[rows])
            else:
                acc.__iadd__(learned(X[rows], y[rows])).solve()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert_same_fit(acc.solve(), learned(X, y).solve())


def test_small_batches_are_checked_and_copied_like_any_other():
    rng = np.random.default_rng(0)
    X, y, acc = rng.standard_normal((9000, 3)), rng.standard_normal(9000), so.Accumulator()
    X[555, 1] = np.nan
    for start in range(0, 9000, 100):
        batch = X[start : start + 100].copy()
        acc.update_many(batch, y[start : start + 100])
        batch[:] = np.inf
        with pytest.raises(so.DataError, match="infinite"):
            acc.update_many(batch, y[:100])
    assert_same_fit(acc.solve(), learned(X, y).solve())


def test_a_fit_is_a_snapshot():
    acc = learned(BX, BY)
    fit = acc.solve()
    acc.update_many([9, 9], [0, 100])
    assert (fit.nobs, fit.stderr["x0"]) == approx((5, 0.08**0.5))


def test_a_revert_may_leave_a_constant_column():
    acc = learned([0.1, 0.1, 0.1, 7.3], [1, 1, 1, 100])
    acc.revert(7.3, 100)
    assert (acc.solve().aliased, acc.solve().beta[0], acc.solve().rss) == (("x0",), approx(1), 0)
