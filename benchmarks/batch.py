"""Batches."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from river.linear_model import BayesianLinearRegression

import streamols as so
from streamols.river import OLSRegressor

from .harness import Result, peer_nanoseconds
from .timing import as_frame, best_seconds, regression_data


def fit_seconds(X: Any, y: Any, w: Any = None) -> float:
    def fit() -> object:
        acc = so.Accumulator()
        acc.update_many(X, y, w)
        return acc.solve().beta

    return best_seconds(fit)


def bare_seconds(X: np.ndarray, y: np.ndarray) -> float:
    return best_seconds(lambda: (X.T @ X, X.T @ y))


def _learn_all(model: Any, batches: list[tuple[Any, Any]]) -> None:
    for X, y in batches:
        model.learn_many(X, y)
    model.predict_one({})  # includes the solve


def results() -> Iterator[Result]:
    X, y = regression_data(rows := 4_000_000, 1)
    peers = {"polars-ds": peer_nanoseconds("polars_ds_batch", rows, 1)}
    yield Result("p = 1, frame", fit_seconds(as_frame(X), y) / rows * 1e9, peers, 2)
    for rows, p, target in [
        (2_000_000, 10, 2),
        (400_000, 50, 2),
        (100_000, 200, 1),
        (50_000, 1000, 1),
    ]:
        X, y = regression_data(rows, p)
        columns = np.asfortranarray(X)
        layouts = [
            ("C order", X, X),
            ("Fortran order", columns, columns),
            ("frame", as_frame(X), columns),
        ]
        for name, ours, theirs in layouts[: 3 if p <= 50 else 1]:
            peers = {"bare X'X and X'y": bare_seconds(theirs, y) / rows * 1e9}
            yield Result(f"p = {p:,}, {name}", fit_seconds(ours, y) / rows * 1e9, peers, target)
    X, y = regression_data(rows := 50_000, 10)
    frame = as_frame(X)
    for library, table, outcome in [
        ("pandas", frame.to_pandas(), pd.Series(y)),
        ("polars", frame, as_frame(y[:, None])["x0"]),
    ]:
        batches = [(table[at : at + 100], outcome[at : at + 100]) for at in range(0, rows, 100)]
        ours, theirs = (
            best_seconds(partial(_learn_all, model(), batches)) / rows * 1e9
            for model in (OLSRegressor, BayesianLinearRegression)
        )
        yield Result(
            f"Mini-batches of 100 rows, p = 10, {library}", ours, {"river Bayesian": theirs}, 2
        )
