"""Long runs.

Each repeats one table, so its exact fit is that of the table. The rows go in at offsets that keep
changing, so that no two blocks are alike.
"""

import gc
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import streamols as so
from streamols.river import OLSRegressor
from tests.oracles import exact_fit

from .harness import Result
from .timing import regression_data

ROWS = 1000


def _resident_megabytes() -> float:
    gc.collect()
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1000


def _soak(
    work: str,
    step: Callable[[int], None],
    steps: int,
    solve: Callable[[], so.Fit],
    exact: np.ndarray,
) -> Iterator[Result]:
    for at in range(steps):
        step(at)
        if at == steps // 10:
            early = _resident_megabytes()
    growth = max(_resident_megabytes() - early, 0.0)
    yield Result(f"{work}: memory gained after the first tenth", growth, unit="MB", limit=5)
    error = np.abs(solve().beta / exact - 1).max()
    yield Result(
        f"{work}: the worst coefficient's error", float(error), unit="relative", limit=1e-13
    )


def results() -> Iterator[Result]:
    X, y = regression_data(ROWS, 5)
    X[:, 0], X[:, 1] = X[:, 0] + 1.7e12, X[:, 2] + 1e-6 * X[:, 1]
    exact, acc, model = exact_fit(X, y).beta, so.Accumulator(), OLSRegressor()
    long_X, long_y = np.tile(X, (1001, 1)), np.tile(y, 1001)

    def add_a_million(at: int) -> None:
        acc.update_many(long_X[at : at + 1000 * ROWS], long_y[at : at + 1000 * ROWS])

    yield from _soak("A billion rows in batches", add_a_million, 1000, acc.solve, exact)
    events = [
        ({f"x{j}": v for j, v in enumerate(x)}, outcome)
        for x, outcome in zip(X.tolist(), y.tolist(), strict=True)
    ]

    def learn_a_thousand(_: int) -> None:
        for x, outcome in events:
            model.predict_one(x)
            model.learn_one(x, outcome)

    yield from _soak("Ten million events", learn_a_thousand, 10_000, model.solve, exact)
