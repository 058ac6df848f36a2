"""The data and the clock, shared by streamols and by peers in their own environments."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np


def regression_data(rows: int, features: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, features))
    return X, X @ rng.standard_normal(features) + rng.standard_normal(rows)


def shuffled_keys(rows: int, groups: int) -> np.ndarray:
    return np.random.default_rng(1).permutation(rows) % groups


def as_frame(X: np.ndarray, **others: np.ndarray) -> Any:
    import polars as pl

    return pl.DataFrame({f"x{j}": X[:, j].copy() for j in range(X.shape[1])} | others)


def best_seconds(work: Callable[[], object], repeats: int = 7, budget: float = 4.0) -> float:
    """The fastest of several runs, after one that compiles and warms."""
    work()
    time.sleep(0.2)  # lets another library's threads stop spinning
    times: list[float] = []
    while len(times) < repeats and (len(times) < 2 or sum(times) < budget):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
