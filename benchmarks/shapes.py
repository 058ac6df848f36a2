"""Shapes with no target."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

import streamols as so

from .batch import bare_seconds, fit_seconds
from .harness import Result, python_output
from .timing import as_frame, best_seconds, regression_data, shuffled_keys

BARE = "bare X'X and X'y"

_ONE_FIT = """
from benchmarks.batch import *
print(fit_seconds(*regression_data(1_000_000, 10)) * 1e3)
"""


def _batches() -> Iterator[Result]:
    for p in (3, 7, 17, 33):
        X, y = regression_data(rows := 20_000_000 // p, p)
        yield Result(
            f"p = {p}", fit_seconds(X, y) / rows * 1e9, {BARE: bare_seconds(X, y) / rows * 1e9}
        )
    X, y = regression_data(1_000_000, 10)
    rng, peers = np.random.default_rng(3), {f"{BARE} of clean float64": bare_seconds(X, y) * 1e3}
    gaps, table = X.copy(), as_frame(X).to_arrow()
    gaps[rng.random(len(X)) < 0.05, 3] = np.nan
    levels = np.char.add("level", rng.integers(200, size=len(X)).astype(str))
    for work, data, w in [
        ("float32", X.astype(np.float32), None),
        ("int64", (X * 1000).astype(np.int64), None),
        ("int32", (X * 1000).astype(np.int32), None),
        ("nulls in 5% of rows", as_frame(gaps).fill_nan(None), None),
        ("weights", X, rng.random(len(X))),
        ("a timestamp column", X + np.eye(10)[0] * (1.7e9 + np.arange(len(X)))[:, None], None),
        ("and a category of 200 levels", as_frame(X, store=levels), None),
        ("Arrow in chunks of 10,000", pa.Table.from_batches(table.to_batches(10_000)), None),
    ]:
        yield Result(f"p = 10, {work}", fit_seconds(data, y, w) * 1e3, peers)
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    for work, settings in [("one thread", {"NUMBA_NUM_THREADS": "1"}), ("without AVX-512", older)]:
        yield Result(f"p = 10, {work}", float(python_output(_ONE_FIT, **settings)), peers)
    X, y = regression_data(10, 3)
    theirs = {
        "numpy's lstsq": best_seconds(lambda: [np.linalg.lstsq(X, y) for _ in range(100)]) * 1e4
    }
    yield Result("A whole fit of 10 rows, p = 3", fit_seconds(X, y) * 1e6, theirs, unit="µs")
    X, y = np.random.default_rng(0).random((2, 100_000_000))
    yield Result("100 million rows, p = 1", fit_seconds(X, y) * 10)


def _operations() -> Iterator[Result]:
    X, y = regression_data(1_000_000, 10)
    acc = so.Accumulator()
    acc.update_many(X, y)
    fit, data = acc.solve(), acc.to_bytes()
    peers = {"`X @ beta`": best_seconds(lambda: X @ fit.beta[1:] + fit.beta[0]) * 1e3}
    yield Result("`predict`, p = 10", best_seconds(lambda: fit.predict(X)) * 1e3, peers)
    groups = so.Grouped()
    groups.update_many(shuffled_keys(len(y), 100_000), X, y)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state.ols")
        for work, call in [
            ("`solve`", acc.solve),
            ("`solve` and `stderr`", lambda: acc.solve().stderr),
            ("Merge", lambda: acc + acc),
            ("`to_bytes`", acc.to_bytes),
            ("`from_bytes`", lambda: so.from_bytes(data)),
            ("`save`, synced to disk", lambda: acc.save(path)),
            ("`load`", lambda: so.load(path)),
        ]:
            seconds = best_seconds(lambda call=call: [call() for _ in range(200)]) / 200
            yield Result(f"{work}, p = 10", seconds * 1e6, unit="µs")
        for work, call in [
            ("`solve`", lambda: groups.solve().beta),
            ("Merge", lambda: groups + groups),
            ("`save`", lambda: groups.save(path)),
            ("`load`", lambda: so.load(path)),
        ]:
            yield Result(f"{work}, 100,000 groups, p = 10", best_seconds(call) * 1e3, unit="ms")


def _wide_solves() -> Iterator[Result]:
    for p in (1000, 4000):
        acc = so.Accumulator()
        acc.update_many(*regression_data(2 * p, p))
        start = time.perf_counter()
        fit = acc.solve()
        yield Result(f"`solve`, p = {p:,}, once", time.perf_counter() - start, unit="s")
        fit.summary()
        yield Result("The same with its `summary`", time.perf_counter() - start, unit="s")


def results() -> Iterator[Result]:
    yield from _batches()
    yield from _operations()
    yield from _wide_solves()
