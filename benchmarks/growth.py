"""Ten times the input.

Each figure is the time for ten times the input over the time for the usual one. Sorting, and
outgrowing the processor's caches, take a job a little past 10; a quadratic step would give 100.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

import streamols as so
from streamols.cli import run
from streamols.river import OLSRegressor

from .harness import Result
from .timing import as_frame, best_seconds, regression_data, shuffled_keys

Work = Callable[[], object]


def _learned(model: Any, *arguments: Any, **named: Any) -> Any:
    model.update_many(*arguments, **named)
    return model


def _rows(size: int) -> Work:
    X, y = regression_data(size, 10)
    return lambda: _learned(so.Accumulator(), X, y).solve()


def _events(size: int, window: int | None = None) -> Work:
    X, y = regression_data(size, 3)
    events = list(zip(as_frame(X).to_dicts(), y.tolist(), strict=True))

    def work() -> None:
        model = OLSRegressor(window=window)
        for x, outcome in events:
            model.predict_one(x)
            model.learn_one(x, outcome)

    return work


def _late_rows(size: int) -> Work:
    (X, y), times = regression_data(size, 3), shuffled_keys(size, size)

    def work() -> None:
        window = so.Window(duration=size / 2)
        for at in range(0, size, 100):
            window.update_many(X[at : at + 100], y[at : at + 100], t=times[at : at + 100])
            window.solve()

    return work


def _path(size: int, keys: int = 0) -> Work:
    (X, y), by = regression_data(size, 3), shuffled_keys(size, keys) if keys else None
    return lambda: so.rolling(X, y, window=size // max(keys, 1) // 4, by=by).stderr


def _groups(size: int) -> so.Grouped:
    return _learned(so.Grouped(), shuffled_keys(10 * size, size), *regression_data(10 * size, 3))


def _arriving_keys(size: int) -> Work:
    (X, y), keys = regression_data(10 * size, 3), np.arange(10 * size) // 10

    def work() -> None:
        groups = so.Grouped()
        for at in range(0, len(y), 1000):
            groups.update_many(keys[at : at + 1000], X[at : at + 1000], y[at : at + 1000])
        groups.solve().to_frame()

    return work


def _with_groups(use: Callable[[so.Grouped], object]) -> Callable[[int], Work]:
    def prepare(size: int) -> Work:
        groups = _groups(size)
        return lambda: use(groups)

    return prepare


def _merges(size: int) -> Work:
    X, y = regression_data(10, 3)
    parts = [_learned(so.Grouped(), [key] * 10, X, y) for key in range(size)]
    return lambda: so.merge(parts)


def _command(line: str, many_files: bool = False, bad_every: int = 0) -> Callable[[int], Work]:
    """`line` runs on CSV files of `size` rows in all, whose key changes every ten rows."""

    def prepare(size: int) -> Work:
        scratch, (X, y) = tempfile.TemporaryDirectory(), regression_data(size, 3)
        outcome = np.where(np.arange(1, size + 1) % (bad_every or size + 1), y.astype(str), "?")
        rows = as_frame(X, y=outcome, key=np.arange(size) // 10)
        for at, part in enumerate(rows.iter_slices(10 if many_files else size)):
            part.write_csv(Path(scratch.name, f"{at}.csv"))

        def work() -> None:
            state = Path(scratch.name, ".state")
            state.unlink(missing_ok=True)
            words = [*line.format(state=state).split(), scratch.name, "-y", "y", "-x", "x*"]
            with Path(os.devnull).open("w") as sink, redirect_stdout(sink), redirect_stderr(sink):
                if run(words):
                    raise RuntimeError(f"streamols {line} failed")

        return work

    return prepare


JOBS: list[tuple[str, int, Callable[[int], Work]]] = [
    ("rows in one batch", 2_000_000, _rows),
    ("events, predicted and learned", 20_000, _events),
    ("events, in a window of a quarter of them", 20_000, lambda size: _events(size, size // 4)),
    ("rows out of order, in a window of half the time", 10_000, _late_rows),
    ("rows of a path, in a window of a quarter of them", 200_000, _path),
    ("keys of a path", 5000, lambda size: _path(40 * size, size)),
    ("keys, arriving and then solved", 20_000, _arriving_keys),
    ("keys, saved and opened", 20_000, _with_groups(lambda g: so.from_bytes(g.to_bytes()))),
    ("clusters", 20_000, _with_groups(lambda g: so.pooled(g, cluster=True, fixed_effects=True))),
    ("folds", 50, _with_groups(so.cross_validate)),
    ("grouped states, merged", 500, _merges),
    ("rows, `fit --state`", 300_000, _command("fit --state {state}")),
    ("rows in files of ten, `fit --state`", 1000, _command("fit --state {state}", many_files=True)),
    ("rows, a tenth bad, `fit --skip-bad`", 50_000, _command("fit --skip-bad", bad_every=10)),
    ("rows, ten to a key, `fit --by`", 50_000, _command("fit --by key")),
    ("rows, ten to a key, `rolling --by`", 50_000, _command("rolling --by key --window 8")),
]


def results() -> Iterator[Result]:
    for work, size, prepare in JOBS:
        usual, tenfold = (best_seconds(prepare(size * times), repeats=3) for times in (1, 10))
        yield Result(f"From {size:,} {work}", tenfold / usual, unit="times as long", limit=10)
