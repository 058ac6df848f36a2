"""The mergeable accumulator that everything else stands on."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import partial
from typing import Self, cast

from streamols.data.description import Description
from streamols.data.draft import first_schema
from streamols.data.formula.row_filter import filtered
from streamols.data.row_parts import IN_ROW, UNIT_WEIGHT
from streamols.data.schema import Schema
from streamols.data.screen import Screened
from streamols.data.slab_reader import read_slabs
from streamols.data.spans import Span
from streamols.data.table import ColumnLike, TableLike
from streamols.estimators.estimate import Estimate
from streamols.kernels.columns.rows import Rows
from streamols.models.model import Mergeable
from streamols.models.single import SingleModel
from streamols.results.fit import Fit
from streamols.sources.objects.recognition import DataLike, is_source_to_learn
from streamols.state.saved.codec import decode_state, encode_state
from streamols.state.saved.envelope import Arrays, Header
from streamols.state.state import State
from streamols.state.subtraction import subtract


class Accumulator(SingleModel[State], Mergeable[State]):
    """Holds X'X and X'y to about 100 bits, takes rows as they arrive, and solves on demand.

    Its memory does not grow with the rows, `a + b` is the accumulator of both sets of rows, and a
    call that fails changes nothing.

    Args:
        features: The columns to use; others are ignored. By default, those of the first rows.
        formula: The model in place of `features`, such as "log(fare) ~ miles * borough".
        where: Learn only the rows that pass a filter, such as "miles > 0".
        weight, time: The columns that hold each row's weight and time.
        time_unit: "s", "ms", "us" or "ns", if `time` holds numbers. They become seconds.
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

    kind = "accumulator"

    def __init__(
        self,
        features: Iterable[Hashable] | None = None,
        *,
        formula: str | None = None,
        where: str | None = None,
        weight: Hashable = None,
        time: Hashable = None,
        time_unit: str | None = None,
        intercept: bool = True,
        categories: Iterable[Hashable] = (),
        sparse: bool = False,
        weights: str = "precision",
        half_life: Span | None = None,
        robust: bool = False,
    ) -> None:
        options = Description.checked(
            features,
            formula=formula,
            where=where,
            weight=weight,
            time=time,
            time_unit=time_unit,
            intercept=intercept,
            categories=categories,
            sparse=sparse,
            weights=weights,
            half_life=half_life,
            robust=robust,
        )
        self._start(State.empty(first_schema(options)))

    @classmethod
    def from_state(cls, state: State) -> Self:
        accumulator = cls.__new__(cls)
        accumulator._start(state)
        return accumulator

    def state(self) -> State:
        """The sums and their names as they are now. Later updates do not change them."""
        with self.lock:
            return self._flush()

    def _with_events(self, schema: Schema, rows: Rows, *, are_safe: bool) -> State:
        state = self.events.held.with_rows(schema, rows)
        if not are_safe:
            state.time_sizes.blame_false_rows(rows.times, schema.description.time_span)
        return state

    def clear(self) -> None:
        with self.lock:
            self.events.commit(State.empty(self.events.schema).with_ledger(self.ledger))

    def update_many(
        self,
        X: DataLike,
        y: TableLike | None = None,
        w: ColumnLike | float | None = None,
        *,
        t: ColumnLike | float | None = None,
    ) -> None:
        """Learn a table or a source. `y`, `w` and `t` name its columns, or match its rows in order.

        Args:
            X: A numpy array (1-D is one feature), or any source that `fit` takes. Of a file that
                the model has read before, only the new lines are learned.
            y: The target, or several. Leave it out if the model names it.
            w, t: The rows' weights and times.

        >>> acc = Accumulator(["x"])
        >>> acc.update_many({"x": [1, 2, 3], "sales": [3, 5, 7]}, "sales")
        >>> acc.solve().coef
        {'Intercept': 1.0, 'x': 2.0}
        """
        if is_source_to_learn(X, y):
            self._learn_source(X, Accumulator.update_many, y=y, w=w, t=t)
            return
        with self.lock:
            roles = self._roles(cast("TableLike", X), y, w, t)
            if self.description.where is None and self.events.add_small_batch(roles):
                return
            state = self.state()
            times = {}
            with filtered(self.description, roles) as passing:
                for slab in read_slabs(state.schema, passing):
                    state = state.with_rows(slab.schema, slab.rows, slab.start)
                    times[slab.start] = slab.rows.times
                state.check_scale()
                span = self.description.time_span
                for start, some_times in times.items():  # only now are all the times counted
                    state.time_sizes.blame_false_rows(some_times, span, start)
            self.events.commit(state)

    def _with_screened(self, held: State, screened: Screened) -> State:
        state = held.with_slabs(screened.slabs())
        state.check_scale()
        return state

    def revert(self, x: object, y: object = IN_ROW, w: object = UNIT_WEIGHT) -> None:
        """Take out a row that was learned. Raises where that would leave too few digits.

        >>> acc = Accumulator()
        >>> acc.update_many([1, 2, 3], [2, 4, 100])
        >>> acc.revert(3, 100)
        >>> acc.nobs
        2
        """
        with self.lock:
            row = Accumulator.from_state(State.empty(self.state().schema))
            if not self.description.half_life:
                row.update(x, y, w)
            self -= row

    def _fit_of(self, estimate: Estimate, state: State) -> Fit:
        return Fit(estimate).solved_from(partial(Accumulator.from_state, state), state.ledger.n_bad)

    def copy(self) -> Self:
        return self.from_state(self.state())

    def __iadd__(self, other: Accumulator) -> Self:
        self._check_partner(other)
        if not isinstance(other, Accumulator):
            return NotImplemented
        theirs = other.state()  # before our own lock, so that a += b and b += a cannot deadlock
        with self.lock:
            self.state().check_order_free(theirs)
            self.events.commit(self.state().merged(theirs))
        return self

    def __isub__(self, other: Accumulator) -> Self:
        if not isinstance(other, Accumulator):
            return NotImplemented
        theirs = other.state()
        with self.lock:
            self.events.commit(subtract(self.state(), theirs))
        return self

    def __sub__(self, other: Accumulator) -> Self:
        return self.copy().__isub__(other)

    def encode(self) -> tuple[Header, Arrays]:
        return encode_state(self.state())

    @classmethod
    def decode(cls, header: Header, arrays: Arrays) -> Self:
        return cls.from_state(decode_state(header, arrays, 1))
