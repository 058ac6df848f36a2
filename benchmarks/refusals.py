"""Input far past a limit, until it is refused."""

import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import streamols as so
from streamols.cli import run
from streamols.river import OLSRegressor

from .harness import Result
from .timing import best_seconds


def _command(*words: object) -> None:
    with redirect_stderr(io.StringIO()) as printed:
        if run(list(map(str, words))):
            raise ValueError(printed.getvalue())


def _new_level_each_event(learn: Callable[[Any, float], None]) -> None:
    for at in range(10**6):
        learn({"id": f"user{at}"}, 1.0)


def _refused(call: Callable[[], object], cause: str) -> None:
    try:
        call()
    except ValueError as error:
        if cause not in str(error):
            raise
    else:
        raise AssertionError(f"nothing was refused for {cause!r}")


def results() -> Iterator[Result]:
    wide, y = np.ones((10, 100_000)), np.ones(2_000_000)
    ids = pl.select(id=pl.format("user{}", pl.int_range(len(y))), y=y)
    with tempfile.TemporaryDirectory() as name:
        tall, broad, line = (Path(name, file) for file in ("ids.csv", "wide.csv", "line.csv"))
        ids.write_csv(tall)
        pl.DataFrame(wide).rename({"column_0": "y"}).write_csv(broad)
        line.write_bytes(b"x,y\n1,2\n" + b"7" * 200_000_000)
        cases: list[tuple[str, str, Callable[[], object]]] = [
            ("100,000 features", "4,096", lambda: so.Accumulator().update_many(wide, y[:10])),
            ("The same in one event", "4,096", lambda: so.Accumulator().update(wide[0], 1.0)),
            ("The same in a CSV file", "4,096", partial(_command, "fit", broad, "-y", "y")),
            ("Two million levels", "4,096", lambda: so.Accumulator(["id"]).update_many(ids, y)),
            ("The same in groups", "4,096", lambda: so.Grouped(["id"]).update_many(y, ids, y)),
            ("The same in a path", "4,096", lambda: so.rolling(ids[["id"]], y, window=9)),
            ("The same in a CSV file", "4,096", partial(_command, "fit", tall, "-y", "y")),
            (
                "A new level in every event",
                "4,096",
                lambda: _new_level_each_event(OLSRegressor().learn_one),
            ),
            (
                "1,000 features with robust errors",
                "32",
                lambda: so.Accumulator(robust=True).update_many(wide[:, :1000], y[:10]),
            ),
            ("A line of 200 MB", "16 MB", partial(_command, "fit", line, "-y", "y")),
            ("That file as a state", "not a streamols state", partial(so.load, line)),
        ]
        for work, cause, call in cases:
            seconds = best_seconds(partial(_refused, call, cause), repeats=2)
            yield Result(work, seconds, unit="s", limit=1)
