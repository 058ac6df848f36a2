"""Single events, through river's interface."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from river.linear_model import BayesianLinearRegression, LinearRegression

from streamols.river import OLSRegressor

from .harness import Result
from .timing import best_seconds, regression_data

Events = list[tuple[dict[str, Any], float]]


def _events(rows: int, features: int) -> Events:
    X, y = regression_data(rows, features)
    names = [f"x{j}" for j in range(features)]
    return [
        (dict(zip(names, x, strict=True)), target)
        for x, target in zip(X.tolist(), y.tolist(), strict=True)
    ]


def _nanoseconds(new_model: Callable[[], Any], events: Events, predict: bool) -> float:
    def run() -> None:
        model = new_model()
        if predict:
            for x, y in events:
                model.predict_one(x)
                model.learn_one(x, y)
        else:
            for x, y in events:
                model.learn_one(x, y)
        model.predict_one(events[0][0])

    return best_seconds(run, budget=2.0) / len(events) * 1e9


def results() -> Iterator[Result]:
    forgetting = (
        partial(OLSRegressor, half_life=100),
        partial(BayesianLinearRegression, smoothing=0.993),
    )
    for work, predict, (ours, theirs), targets in [
        ("`learn_one`", False, (OLSRegressor, BayesianLinearRegression), (10, 10, 5)),
        ("Predict, then learn", True, (OLSRegressor, BayesianLinearRegression), (5, 5, 3)),
        ("The same with forgetting", True, forgetting, (5, 5, 5)),
    ]:
        for p, target in zip((2, 10, 50), targets, strict=True):
            events = _events(50_000, p)
            peers = {"river Bayesian": _nanoseconds(theirs, events, predict)}
            yield Result(
                f"{work}, p = {p}", _nanoseconds(ours, events, predict), peers, target, "ns"
            )
    events = _events(50_000, 10)
    peers = {"river's inexact SGD": _nanoseconds(LinearRegression, events, True)}
    yield Result(
        "Predict, then learn, p = 10", _nanoseconds(OLSRegressor, events, True), peers, unit="ns"
    )
    for size in (250, 20_000):
        model = partial(OLSRegressor, window=size)
        yield Result(
            f"`learn_one`, window {size:,}, p = 10", _nanoseconds(model, events, False), unit="ns"
        )
    model = partial(OLSRegressor, window=250)
    yield Result(
        "Predict, then learn, window 250, p = 10",
        _nanoseconds(model, events[:5000], True),
        unit="ns",
    )
    rng = np.random.default_rng(2)
    labelled = [(x | {"store": f"s{rng.integers(20)}"}, y) for x, y in events]
    yield Result(
        "Predict, then learn, p = 10 and 20 levels",
        _nanoseconds(OLSRegressor, labelled, True),
        unit="ns",
    )
    sparse = [
        ({f"x{j}": v for j, v in zip(rng.integers(500, size=10), x.values(), strict=True)}, y)
        for x, y in events
    ]
    for work, predict in [("`learn_one`", False), ("Predict, then learn", True)]:
        peers = {"river Bayesian": _nanoseconds(BayesianLinearRegression, sparse[:2000], predict)}
        yield Result(
            f"{work}, 10 of 500 features",
            _nanoseconds(OLSRegressor, sparse, predict),
            peers,
            unit="ns",
        )
