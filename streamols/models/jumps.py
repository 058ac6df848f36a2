"""Keeping one wrong time from erasing a live model.

A model that forgets by time is erased by a row from far in the future, and then finds every later
row too late. The end of a real idle gap looks the same until the next rows arrive, so such a row
waits for them.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from streamols.data.event_screen import screen_event
from streamols.data.schema import TIME
from streamols.data.time_sizes import (
    ERASING_SPANS,
    FALSE_FACTOR,
    ROWS_TO_TRUST_A_CLOCK,
    are_impossibly_apart,
)
from streamols.data.values import is_time, to_number
from streamols.errors import DataError
from streamols.models.single import SingleModel

_ROWS_TO_CONFIRM = 3  # in a row, the one that jumped included
_LONGEST_WAIT = 32


TimedEvent = tuple[Any, Any, Any, Any]  # x, y, w and t


class _FarRow(NamedTuple):
    """A recent row whose time was out of the clock's reach."""

    number: int  # counts the events
    time: float
    event: TimedEvent
    is_learnt: bool = False  # as a late row; otherwise it waits
    nobs: float = 0.0  # what learning it added to the model's count


class JumpGuard:
    """Passes timed events on to a model, but holds back a jump until later events confirm it.

    A jump that the next 32 events do not confirm is dropped, and counted in `n_dropped`. The
    model's own clock proves false once 16 of the last 32 events agree on a time far behind it.
    The model then starts again from those events, and its other rows count as dropped.
    """

    def __init__(self, model: SingleModel) -> None:
        self.n_dropped = 0
        self._model = model
        self._reach = ERASING_SPANS * model.description.time_span
        self._clock = math.nan  # the latest time, which is slow to ask the model for
        self._far_rows: list[_FarRow] = []
        self._unusable: list[TimedEvent] = []  # waiting rows that the model has just refused
        self._seen = 0
        self._streak = 0  # how many of the latest events were all far ahead

    def progress(self) -> dict[str, Any]:
        """What a guard needs to go on from here, as built-in types."""
        far_rows = [(row.number - self._seen, *row[1:]) for row in self._far_rows]
        return {"far_rows": far_rows, "streak": self._streak, "n_dropped": self.n_dropped}

    def resume(self, progress: dict[str, Any]) -> None:
        for age, *rest in progress.get("far_rows", ()):
            self._far_rows.append(_FarRow(self._seen + age, *rest))
        self._far_rows.sort(key=lambda row: row.number)
        self._streak = progress.get("streak", 0)
        self.n_dropped += progress.get("n_dropped", 0)

    def update(self, x: Any, y: Any, w: Any, t: Any) -> Sequence[TimedEvent]:
        """Learn an event, now or later. Returns the earlier ones that have now been dropped."""
        time = t if type(t) is float else to_number(t, TIME)
        if abs(time - self._clock) <= self._reach:
            self._model.update(x, y, w, t=t)
            if time > self._clock:
                self._clock = time
            if not self._far_rows:
                return ()
            with self._model.lock:
                self._streak = 0
                return self._end_event()
        with self._model.lock:
            self._update_carefully(time, (x, y, w, t))
            self._clock = self._model.state().latest_time
            return self._end_event()

    def _update_carefully(self, time: float, event: TimedEvent) -> None:
        clock = self._model.state().latest_time
        if not math.isfinite(clock + time) or abs(time - clock) <= self._reach:
            self._learn(event)
            self._streak = 0
            return
        row = _FarRow(self._seen, time, copy.deepcopy(event))
        if time > clock:
            self._take_row_ahead(row, clock)
        else:
            self._take_row_behind(row, clock)

    def _end_event(self) -> list[TimedEvent]:
        """Count the event, and give up on the rows that have waited too long."""
        self._seen += 1
        dropped = self._unusable
        self._unusable = []
        while self._far_rows and self._far_rows[0].number < self._seen - _LONGEST_WAIT:
            row = self._far_rows.pop(0)
            if not row.is_learnt:
                dropped.append(row.event)
        self.n_dropped += len(dropped)
        return dropped

    def _take_row_ahead(self, row: _FarRow, clock: float) -> None:
        """Hold the row back, or follow the jump if it is the last that was needed to confirm it."""
        self._check_beside_waiting_rows(row, clock)
        streak = self._streak + 1
        times = [other.time for other in [*self._far_rows, row] if other.time > clock][-streak:]
        agreed = sorted(times)[len(times) // 2]
        is_new_era = are_impossibly_apart(clock, agreed)
        needed = self._rows_to_outvote_the_model() if is_new_era else _ROWS_TO_CONFIRM
        if len(times) < needed:
            self._far_rows.append(row)
            self._streak = streak
            return

        x, y, w, t = row.event
        self._model.check(x, y, w, t=t)  # the new times' unit may not suit the span
        self._far_rows.append(row)
        if is_new_era:
            self._start_again()
        self._learn_waiting_rows(agreed, agreed + self._reach)
        is_still_ahead = any(other.time > agreed for other in self._far_rows)
        self._streak = int(is_still_ahead)

    def _take_row_behind(self, row: _FarRow, clock: float) -> None:
        """Note the row as a witness against the clock, and start again if there are enough."""
        if are_impossibly_apart(row.time, clock) or self._model.nobs <= 1:
            self._check_beside_waiting_rows(row, clock)
            needed = self._rows_to_outvote_the_model()
        else:  # most likely it is merely late
            nobs_before = self._model.nobs
            self._learn(row.event)
            row = row._replace(is_learnt=True, nobs=self._model.nobs - nobs_before)
            needed = ROWS_TO_TRUST_A_CLOCK
        self._far_rows.append(row)
        self._streak = 0

        # A slow stream's rows agree too, if they are far nearer to each other than to the clock.
        tolerance = max(self._reach, (clock - row.time) / FALSE_FACTOR)
        behind = [other.time for other in self._far_rows if other.time < clock - self._reach]
        agreeing = [time for time in behind if abs(time - row.time) <= tolerance]
        if len(agreeing) >= needed:
            self._start_again()
            self._learn_waiting_rows(row.time, max(agreeing))

    def _rows_to_outvote_the_model(self) -> float:
        return min(max(self._model.nobs + 1, _ROWS_TO_CONFIRM), ROWS_TO_TRUST_A_CLOCK)

    def _check_beside_waiting_rows(self, row: _FarRow, clock: float) -> None:
        """Raise if the model would refuse the row once it had learnt those that wait before it."""
        schema = self._model.events.schema
        for earlier in self._far_rows:
            with suppress(DataError):  # the model has since learnt a row that contradicts it
                schema = screen_event(schema, *_no_later_than(clock, earlier)).schema
        screen_event(schema, *_no_later_than(clock, row))

    def _start_again(self) -> None:
        """Clear the model. Its recent late rows wait to be learnt again."""
        nobs_kept = sum(row.nobs for row in self._far_rows)
        self.n_dropped += max(round(self._model.nobs - nobs_kept), 0)
        self._model.clear()
        self._far_rows = [_FarRow(row.number, row.time, row.event) for row in self._far_rows]

    def _learn_waiting_rows(self, agreed: float, latest: float) -> None:
        """Learn those up to `latest`, unless they are of an earlier era than the agreed time."""
        for row in list(self._far_rows):
            if row.is_learnt or row.time > latest or are_impossibly_apart(row.time, agreed):
                continue
            try:
                self._learn(row.event)
            except DataError:  # it passed when it came, and the present call is not to blame
                self._unusable.append(row.event)
            self._far_rows = [other for other in self._far_rows if other is not row]

    def _learn(self, event: TimedEvent) -> None:
        x, y, w, t = event
        self._model.update(x, y, w, t=t)


def _no_later_than(clock: float, row: _FarRow) -> TimedEvent:
    """The row's event, in a form that is not refused for a time that may yet prove false."""
    x, y, w, t = row.event
    return x, y, w, t if is_time(t) else min(row.time, clock)
