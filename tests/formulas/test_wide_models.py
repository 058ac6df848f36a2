"""An interaction can have far more columns than the table. They are never all held at once."""

import tracemalloc

import numpy as np
import polars as pl
import pytest

import streamols as so
from streamols.data import screen, table
from streamols.models import group_changes

ROWS = 150_000
LEVELS = 100


@pytest.fixture
def rows(monkeypatch):
    monkeypatch.setattr(table, "_CELLS_IN_A_SLAB", 800_000)
    monkeypatch.setattr(screen, "MOST_COMPUTED_CELLS", 100_000)
    monkeypatch.setattr(group_changes, "MOST_COMPUTED_CELLS", 100_000)
    rng = np.random.default_rng(0)
    level = np.arange(ROWS) * LEVELS // ROWS  # sorted, so that the first rows show few of them
    x = rng.uniform(1, 2, ROWS)
    y = level * np.log(x)
    x[[3, 50_000]] = 0.0
    return pl.DataFrame({"y": y, "x": x, "level": level, "half": np.arange(ROWS) % 2})


@pytest.mark.parametrize("by", [None, "half"])
def test_bad_rows_are_set_aside_and_the_rest_fitted(rows, by):
    fitted = so.fit("y ~ log(x):C(level)", rows, by=by, skip_bad=True)
    fits = [fitted] if by is None else list(fitted.values())
    assert sum(fit.nobs for fit in fits) == ROWS - 2
    for fit in fits:
        assert fit.beta[1:] == pytest.approx(np.arange(LEVELS), abs=1e-9)


def test_memory_does_not_grow_with_rows_times_columns(rows):
    model = so.Accumulator(formula="y ~ log(x):C(level)")
    model.add(model.screen(rows[:9]))
    tracemalloc.start()
    screened = model.screen(rows)
    model.add(screened)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [fault.place for fault in screened.faults] == [3, 50_000]
    assert peak < 8 * ROWS * LEVELS / 2
