"""Speed against correct digits.

The digits are those of the worst coefficient, against rational arithmetic, on a table of ten
features with a condition number of a million. The speed is on that table repeated. This suite also
draws docs/speed-and-digits.png.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import statsmodels.api as sm
from matplotlib.figure import Figure
from scipy.linalg import solve_triangular
from sklearn.linear_model import LinearRegression

import streamols as so
from tests.oracles import exact_fit

from .harness import ROOT, Result
from .timing import best_seconds, regression_data

ROWS, REPEATS = 500, 2000


def _streamols(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    acc = so.Accumulator(intercept=False)
    acc.update_many(X, y)
    return acc.solve().beta


def _qr(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    r = np.linalg.qr(np.column_stack([X, y]), mode="r")
    return solve_triangular(r[:-1, :-1], r[:-1, -1])


METHODS = {
    "streamols": _streamols,
    "float64 X'X": lambda X, y: np.linalg.solve(X.T @ X, X.T @ y),
    "numpy QR": _qr,
    "scikit-learn": lambda X, y: LinearRegression(fit_intercept=False, tol=1e-15).fit(X, y).coef_,
    "statsmodels": lambda X, y: sm.OLS(y, X).fit().params,
}


def results() -> Iterator[Result]:
    X, y = regression_data(ROWS, 10)
    X = X * np.geomspace(1, 1e-6, 10) @ np.linalg.qr(X[:10])[0]
    exact = exact_fit(X, y, intercept=False).beta
    X, y = np.tile(X, (REPEATS, 1)), np.tile(y, REPEATS)
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for at, (name, method) in enumerate(METHODS.items()):
        digits = -np.log10(max(np.abs(method(X, y) / exact - 1).max(), 2.0**-53))
        nanoseconds = best_seconds(partial(method, X, y)) / len(y) * 1e9
        yield Result(f"{name}: {digits:.1f} digits", nanoseconds)
        point = (1e3 / nanoseconds, digits)
        axes.scatter(*point, s=70, color="#888888" if at else "#0b62a4")
        axes.annotate(
            name, point, xytext=(0, -16 if at == 3 else 9), textcoords="offset points", ha="center"
        )
    axes.set(xscale="log", ylim=(0, 18), ylabel="Correct digits", xlabel="Million rows a second")
    axes.set_title("A million rows, ten features, condition number 10⁶")
    axes.margins(x=0.12)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs" / "speed-and-digits.png", dpi=110)
