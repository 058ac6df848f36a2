"""The fits along a history of rows, as arrays in the rows' own order."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from streamols.data.column import library_of
from streamols.data.screen import naming_errors
from streamols.data.table import new_frame
from streamols.estimators.design import Design, Reference
from streamols.kernels.gram.clocks import decayed_totals
from streamols.kernels.gram.parallel import Overflow
from streamols.kernels.ldl.many_solves import new_batch, result_size
from streamols.kernels.limits import SMALLEST_SUM
from streamols.kernels.threads import in_parts
from streamols.kernels.window.history import History, new_space, prime
from streamols.kernels.window.slide import slide
from streamols.results.many_fits import ManyFits
from streamols.state.counts import Counts


class Path:
    """The result of `rolling`: arrays with a row for each input row, in input order.

    `beta` and `stderr` have a column for each of `terms`. A row with no fit yet is NaN. `stderr`
    takes a second pass, made when it is first asked for.
    """

    beta: np.ndarray
    forecast: np.ndarray
    nobs: np.ndarray

    def __init__(
        self,
        design: Design,
        history: History,
        edges: np.ndarray,
        lengths: tuple[int, float],
        min_rows: int | None,
        reference: Reference,
        like: Any,
    ) -> None:
        self._design = design
        self._history = history
        self._edges = edges
        self._expires = any(lengths)
        self._library = library_of(like) if library_of(like) in ("pandas", "pyarrow") else "polars"
        self._index = like.index if self._library == "pandas" else None
        self._used = self._in_window(history.weights > 0.0)
        self._has_level = None
        self._dropped = np.zeros((0, len(design.names)), bool)
        if design.labels or reference:
            counts, weights = self._level_sizes()
            self._has_level = (counts > 0.0) & (weights > SMALLEST_SUM)
            self._dropped = design.unused_levels(
                counts, weights, penalised=False, reference=reference
            )
        self._shown: Any = slice(None)
        if len(self._dropped):
            self._shown = ~self._dropped[:, design.shown].all(axis=0)
        self.terms = tuple(np.array(design.terms, object)[self._shown])
        self._solve(min_rows, lengths[0])

    def _by_input_row(self, values: np.ndarray) -> np.ndarray:
        if len(self._edges) == 3 and not self._edges[1]:
            return values
        out = np.empty_like(values)
        out[self._history.places] = values
        return out

    def _in_window(self, flags: np.ndarray) -> np.ndarray:
        """How many rows of each window have the flag."""
        running = np.zeros(len(flags) + 1, np.int64)
        np.cumsum(flags, out=running[1:])
        return self._by_input_row(running[1:] - running[self._history.starts])

    def _level_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """By row and column, the window's count of each level, and its weight under decay."""
        history = self._history
        counts = np.zeros((len(history.rows), history.k), np.float32)
        weights = np.zeros(counts.shape) if history.half_life else counts
        codes = history.rows[:, history.numbers : -2]
        used = history.weights > 0.0
        for column in [0, *range(1 + history.numbers, history.k)]:
            has_it = used & (codes == column - history.numbers).any(axis=1) if column else used
            counts[:, column] = self._in_window(has_it)
            if history.half_life:
                running = history.weights * has_it
                decayed_totals(running, history.clocks, self._edges, history.half_life)
                weights[:, column] = self._by_input_row(running)
        return counts, weights

    def _slide(self, errors: bool) -> tuple[ManyFits, np.ndarray, np.ndarray]:
        design = self._design
        history = self._history
        count = len(history.rows)
        layers = 2 if errors and history.half_life else 1
        values = np.empty((count, result_size(len(design.names), errors)))
        forecasts = np.empty(count)
        counts = np.zeros((count if errors or history.frequency else 0, 3))
        longest = int((np.arange(count) - history.starts).max(initial=0)) if self._expires else 0

        def work(start: int, stop: int) -> int:
            batch = new_batch(design.order, history.k, design.intercept, 0.0, errors, layers > 1)
            space = new_space(history.k, longest, layers)
            if start and not self._expires:
                prime(space, history, start)
            outputs = values, forecasts, counts
            return slide(*outputs, self._dropped, history, start, stop, self._expires, batch, space)

        with naming_errors(design.schema):
            if (column := max(in_parts(work, count, count * (50.0 + history.k**2)))) >= 0:
                raise Overflow(column)
        values[self._waiting] = np.nan
        return ManyFits(design, values, self._dropped, 0.0), forecasts, counts

    def _solve(self, min_rows: int | None, size: int) -> None:
        history = self._history
        edges = self._edges
        terms: int | np.ndarray = len(self.terms)
        if len(self._dropped):
            terms = (~self._dropped[:, self._design.shown]).sum(axis=1)
        self._waiting = self._used < np.maximum(terms if min_rows is None else min_rows, 1)
        if min_rows is None and size:
            self._waiting |= self._by_input_row(
                np.arange(1 - size, len(history.rows) + 1 - size) < history.starts
            )
        self._results, ahead, counts = self._slide(errors=False)
        self.beta = self._results.beta[:, self._shown]
        self.nobs = counts[:, 0] if history.frequency else self._used

        ahead[self._waiting] = np.nan
        forecast = np.empty(len(ahead))
        earlier = history.places[:-1]
        forecast[1:] = ahead[earlier]
        forecast[edges[edges < len(ahead)]] = np.nan
        if self._has_level is not None:  # a level that the earlier rows lack has no forecast
            for codes in history.rows[1:, history.numbers : -2].T:
                columns = history.numbers + np.nan_to_num(codes).astype(np.int64)
                forecast[1:][np.isnan(codes) | ~self._has_level[earlier, columns]] = np.nan
        self.forecast = self._by_input_row(forecast)

    @property
    def r2(self) -> np.ndarray:
        return self._results.r2

    @cached_property
    def stderr(self) -> np.ndarray:
        results, _, counts = self._slide(errors=True)
        return results.errors(Counts.of_used_rows(*counts.T))[0][:, self._shown]

    def __len__(self) -> int:
        return len(self.beta)

    def to_frame(
        self, library: str | None = None, *, stderr: bool = False, r2: bool = False
    ) -> Any:
        """A column for each term, then `forecast` and `nobs`; on request `stderr[term]` and `r2`.

        The frame is in the library that X came in, with its index if that is pandas.
        """
        columns = dict(zip(self.terms, self.beta.T, strict=True))
        extras = {"forecast": self.forecast, "nobs": self.nobs} | ({"r2": self.r2} if r2 else {})
        if stderr:
            extras |= {f"stderr[{term}]": self.stderr[:, at] for at, term in enumerate(self.terms)}
        columns = {
            f"coef[{term}]" if term in extras else term: values for term, values in columns.items()
        }
        return new_frame(columns | extras, library or self._library, self._index)

    def __repr__(self) -> str:
        return f"<Path: {len(self):,} rows, {len(self.terms)} terms>"
