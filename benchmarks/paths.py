"""Coefficients at every row."""

from collections.abc import Iterator
from typing import Any

import streamols as so

from .harness import Result, peer_nanoseconds
from .timing import as_frame, best_seconds, regression_data

ROWS = 500_000


def _nanoseconds(features: int, **options: Any) -> float:
    X, y = regression_data(ROWS, features)
    frame = as_frame(X)
    return best_seconds(lambda: so.rolling(frame, y, **options).beta) / ROWS * 1e9


def results() -> Iterator[Result]:
    for window, p, target in [(250, 1, 4), (250, 5, 4), (250, 20, 2), (100_000, 5, None)]:
        peers = {
            name: peer_nanoseconds(f"{name.replace('-', '_')}_rolling", ROWS, p, window)
            for name in ("polars-ds", "polars-ols")
        }
        yield Result(f"Window {window:,}, p = {p}", _nanoseconds(p, window=window), peers, target)
    for p in (1, 5, 20):
        peers = {"polars-online": peer_nanoseconds("polars_online_decay", ROWS, p, 100)}
        yield Result(f"Half-life 100, p = {p}", _nanoseconds(p, half_life=100), peers, 2)
