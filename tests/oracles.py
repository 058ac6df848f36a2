"""Independent answers to test against, and the data that many tests share."""

import math
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import streamols as so

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"

BX, BY = [1, 2, 3, 4, 5], [2, 4, 5, 4, 5]
WEATHER_FEATURES = ["temp", "dewp", "origin"]
WEATHER_COEF = [83.876940, -1.999064, 2.170360, 0.016174, -0.609424]


def weather():
    return pd.read_csv(ROOT / "examples" / "nyc_weather.csv")


def learned(X, y, w=None, t=None, model=so.Accumulator, **options):
    acc = model(**options)
    acc.update_many(X, y, w, t=t)
    return acc


def values(by_term):
    return np.array(list(by_term.values()))


def assert_digits(actual, expected, digits=13):
    np.testing.assert_allclose(actual, expected, rtol=10.0**-digits, atol=0)


def assert_same_fit(actual, expected, digits=13):
    assert set(actual.terms) == set(expected.terms)
    assert (actual.nobs, actual.n_missing) == (expected.nobs, expected.n_missing)
    for figure in ("coef", "stderr"):
        found, wanted = getattr(actual, figure), getattr(expected, figure)
        assert_digits([found[term] for term in wanted], values(wanted), digits)


def inverse(matrix):
    size = len(matrix)
    rows = np.hstack([matrix, np.eye(size, dtype=int).astype(object) * Fraction(1)])
    for i in range(size):
        rows[i] = rows[i] / rows[i, i]
        for other in range(size):
            if other != i:
                rows[other] = rows[other] - rows[other, i] * rows[i]
    return rows[:, size:]


def _root(value):
    """The square root of a fraction that may be far outside the range of a float."""
    halves = (value.numerator.bit_length() - value.denominator.bit_length()) // 2
    return math.ldexp(math.sqrt(value / Fraction(4) ** halves), halves)


rational = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])


class Exact(NamedTuple):
    slopes: np.ndarray  # as fractions
    beta: np.ndarray
    stderr: np.ndarray

    def predict(self, x):
        return float(self.slopes[0] + rational(x) @ self.slopes[1:])


def exact_fit(X, y, w=None, decay=None, intercept=True):
    """Least squares in rational arithmetic. Raises ZeroDivisionError if X is singular."""
    Z, y = rational(np.reshape(X, (len(y), -1))), rational(y)
    if intercept:
        Z = np.hstack([rational(np.ones((len(y), 1))), Z])
    w, d = (rational(np.ones(len(y)) if given is None else given) for given in (w, decay))
    bread = inverse((Z.T * (w * d)) @ Z)
    slopes = bread @ ((Z.T * (w * d)) @ y)
    rss = (w * d) @ (y - Z @ slopes) ** 2
    spread = bread @ ((Z.T * (w * d * d)) @ Z)
    freedom = d.sum() - spread.trace()
    variances = (spread @ bread).diagonal()
    errors = [_root(rss / freedom * each) if freedom else math.nan for each in variances]
    return Exact(slopes, slopes.astype(float), np.array(errors))
