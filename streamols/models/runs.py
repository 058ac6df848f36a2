"""A window's rows, kept so that any number may leave without a subtraction.

New rows join one growing part. When the first of them is due to leave, that part is sorted and
frozen into a run, with the sums from each chunk of it to its end. Leaving then only moves a
pointer. Rows in order are thus summed twice, however long the window. Late rows make small runs,
which merge like the digits of a binary counter, so there are O(log n) of them.

A row is its values, its weight, its time, and last its position, by which it expires.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamols.data.schema import Schema
from streamols.kernels.columns.rows import Rows
from streamols.state.state import State

WEIGHT, TIME, POSITION = -3, -2, -1  # the last columns of a row


def _as_rows(schema: Schema, matrix: np.ndarray) -> Rows:
    """Times matter to the sums only under decay, or where one is missing."""
    is_timed = bool(schema.description.half_life) or bool(np.isnan(matrix[:, TIME]).any())
    is_weighted = bool((matrix[:, WEIGHT] != 1.0).any())
    return Rows.from_matrix(matrix[:, :POSITION], weighted=is_weighted, timed=is_timed)


class _Suffixes(NamedTuple):
    """Slot i of `sums` covers the rows from `edges[i]` to the end of the run."""

    edges: np.ndarray
    sums: State


class Run:
    """Rows sorted by position, of which those before `start` have left."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix[np.argsort(matrix[:, POSITION], kind="stable")]
        self.positions = self.matrix[:, POSITION].copy()
        self.start = 0
        self._suffixes: _Suffixes | None = None

    def __len__(self) -> int:
        return len(self.matrix) - self.start

    @property
    def live(self) -> np.ndarray:
        return self.matrix[self.start :]

    def state(self, schema: Schema) -> State:
        """The sums of the rows that have not left."""
        if self._suffixes is None:
            self._suffixes = self._sum_suffixes(schema)
        edges, sums = self._suffixes
        chunk = int(np.searchsorted(edges, self.start))
        whole_chunks = sums.slots(slice(chunk, chunk + 1))
        rest = self.matrix[self.start : edges[chunk]]
        return whole_chunks.with_rows(schema, _as_rows(schema, rest))

    def _sum_suffixes(self, schema: Schema) -> _Suffixes:
        length = max(64, 2 * schema.shape.columns)  # so that the sums take less room than the rows
        starts = np.arange(self.start, len(self.matrix), length)
        edges = np.append(starts, [len(self.matrix)] * 2)  # the last chunk is empty
        empty = State.empty(schema, len(starts) + 1)
        chunks = empty.with_rows(schema, _as_rows(schema, self.live), edges=edges - self.start)
        for chunk in reversed(range(len(starts) - 1)):
            suffix = chunks.sums.take([chunk])
            suffix.merge(chunks.sums.take(slice(chunk + 1, chunk + 2)))
            chunks.sums.put([chunk], suffix)
        return _Suffixes(edges, chunks)


class Runs:
    """All the rows in a window: the frozen runs, and the recent rows in order of arrival."""

    def __init__(self) -> None:
        self._runs: list[Run] = []
        self._start_recent()

    def _start_recent(self) -> None:
        self._recent = np.empty((0, 0))  # with spare rows after the first `_count`
        self._count = 0
        self._least_position = np.inf
        self._summed: tuple[int, State | None] = (0, None)  # how many of them, and their sums

    def copy(self) -> Runs:
        """One that can change while this stays as it is. They share rows, which only get added."""
        twin = copy.copy(self)
        twin._runs = [copy.copy(run) for run in self._runs]
        return twin

    def matrices(self) -> list[np.ndarray]:
        found = [run.live for run in self._runs]
        if self._count:
            found.append(self._recent[: self._count])
        return found

    def oldest(self, count: int) -> tuple[list[np.ndarray], float]:
        """The first rows of each run, and the least position among all the other rows."""
        others = [run.positions[run.start + count] for run in self._runs if len(run) > count]
        return [run.live[:count] for run in self._runs], min([self._least_position, *others])

    def rearrange(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        """Give every row other columns."""
        for run in self._runs:
            run.matrix = change(run.matrix)
        if self._count:
            self._recent = change(self._recent)

    def add(self, matrix: np.ndarray) -> None:
        if not len(matrix):
            return
        count = self._count + len(matrix)
        if count > len(self._recent):
            grown = np.zeros((max(count, 2 * self._count), matrix.shape[1]))
            if self._count:
                grown[: self._count] = self._recent[: self._count]
            self._recent = grown
        self._recent[self._count : count] = matrix
        self._count = count
        self._least_position = min(self._least_position, matrix[:, POSITION].min())

    def expire(self, cutoff: float) -> None:
        """Let go of the rows whose position is at or before the cutoff."""
        if self._least_position <= cutoff:
            self._runs.append(Run(self._recent[: self._count]))
            self._start_recent()
        for run in self._runs:
            run.start = int(run.positions.searchsorted(cutoff, side="right"))
        runs = [run for run in self._runs if len(run)]
        while len(runs) > 1 and len(runs[-2]) <= 2 * len(runs[-1]):
            runs[-2:] = [Run(np.concatenate([run.live for run in runs[-2:]]))]
        self._runs = runs

    def state(self, schema: Schema) -> State:
        summed, state = self._summed
        state = state or State.empty(schema)
        if summed < self._count or state.schema is not schema:
            fresh = self._recent[summed : self._count].reshape(-1, schema.shape.inputs + 1)
            state = state.with_rows(schema, _as_rows(schema, fresh))
            self._summed = (self._count, state)
        for run in self._runs:
            state = run.state(schema).merged(state)
        return state
