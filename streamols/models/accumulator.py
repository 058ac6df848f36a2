"""The mergeable accumulator that everything else stands on."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np

from ..inputs.batches import read_batch, read_tables
from ..inputs.options import Options, Span
from ..inputs.schema import Schema
from ..kernels.rows import Rows
from ..solving.state import State
from .encoding import decode_state, encode_state
from .model import Mergeable
from .single import SingleModel
from .storage import Header
from .subtraction import subtract


class Accumulator(SingleModel[State], Mergeable[State]):
    """Holds X'X and X'y to about 100 bits, takes rows as they arrive, and solves on demand.

    Its memory does not grow with the rows, `a + b` is the accumulator of both sets of rows, and a
    call that fails changes nothing.

    Args:
        features: The columns to use; others are ignored. By default, those of the first rows.
        intercept: Whether fits have a constant term.
        categories: Columns to treat as categories even if they hold numbers. Text and
            categorical dtypes are categories anyway.
        sparse: Let features come and go: an absent one is 0 and a new one is a new column.
        weights: "precision" (a row's variance is sigma^2 / w) or "frequency" (it counts w times).
        half_life: Forget old rows. A number is in the units of `t`, or in rows where no `t` is
            given. For datetimes it needs a unit, as in "7d" or a timedelta.
        robust: Also keep what heteroskedasticity-robust errors need; at most 32 columns.

    >>> acc = Accumulator()
    >>> for x, y in [(1, 2), (2, 4), (3, 5), (4, 4), (5, 5)]:
    ...     acc.update({"x": x}, y)
    >>> acc.solve().coef
    {'Intercept': 2.2, 'x': 0.6}
    """

    _kind = "accumulator"

    def __init__(
        self,
        features: Iterable[Hashable] | None = None,
        *,
        intercept: bool = True,
        categories: Iterable[Hashable] = (),
        sparse: bool = False,
        weights: str = "precision",
        half_life: Span | None = None,
        robust: bool = False,
    ) -> None:
        options = Options.checked(
            features,
            intercept=intercept,
            categories=categories,
            sparse=sparse,
            weights=weights,
            half_life=half_life,
            robust=robust,
        )
        self._start(State.empty(Schema.start(options)))

    @classmethod
    def from_state(cls, state: State) -> Self:
        accumulator = cls.__new__(cls)
        accumulator._start(state)
        return accumulator

    def state(self) -> State:
        """The sums and their names as they are now. Later updates do not change them."""
        with self._lock:
            return self._flush()

    def _with_events(self, schema: Schema, rows: Rows, *, are_safe: bool) -> State:
        state = self._events.held.with_rows(schema, rows)
        if not are_safe:
            state.time_sizes.refuse_false_rows([(0, rows.times)], schema.options.time_span)
        return state

    def clear(self) -> None:
        with self._lock:
            self._events.commit(State.empty(self._events.schema))

    def update_many(self, X: Any, y: Any, w: Any = None, *, t: Any = None) -> None:
        """Learn a table: a numpy array (1-D is one feature), a frame, or a mapping of columns.

        `y`, `w` and `t` are matched to its rows by position.
        """
        with self._lock:
            X, y = read_tables(X, y)
            if w is None and t is None and self._events.add_small_batch(X, y):
                return
            state = self.state()
            times = []
            for schema, start, rows in read_batch(state.schema, X, y, w, t):
                state = state.with_rows(schema, rows, start)
                times.append((start, rows.times))
            state.check_scale()
            state.time_sizes.refuse_false_rows(times, self.options.time_span)
            self._events.commit(state)

    def revert(self, x: Any, y: Any, w: Any = 1.0) -> None:
        """Take out a row that was learned. Raises where that would leave too few digits."""
        with self._lock:
            row = Accumulator.from_state(State.empty(self.state().schema))
            if not self.options.half_life:
                row.update(x, y, w)
            self -= row

    def copy(self) -> Self:
        return self.from_state(self.state())

    def __iadd__(self, other: Accumulator) -> Self:
        self._check_partner(other)
        if not isinstance(other, Accumulator):
            return NotImplemented
        theirs = other.state()  # before our own lock, so that a += b and b += a cannot deadlock
        with self._lock:
            self.state().check_order_free(theirs)
            self._events.commit(self.state().merged(theirs))
        return self

    def __isub__(self, other: Accumulator) -> Self:
        if not isinstance(other, Accumulator):
            return NotImplemented
        theirs = other.state()
        with self._lock:
            self._events.commit(subtract(self.state(), theirs))
        return self

    def __sub__(self, other: Accumulator) -> Self:
        return self.copy().__isub__(other)

    def _encode(self) -> tuple[Header, list[np.ndarray]]:
        return encode_state(self.state())

    @classmethod
    def _decode(cls, header: Header, numbers: np.ndarray) -> Self:
        return cls.from_state(decode_state(header, numbers, 1))
