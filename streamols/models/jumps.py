"""Keeping one wrong time from erasing a live model.

A model that forgets by time is erased by a row from far in the future, and then finds every later
row too late. The end of a real idle gap looks the same until the next rows arrive, so such a row
waits for them.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamols.data.schema import TIME
from streamols.data.time_sizes import ERASING_SPANS, are_impossibly_apart
from streamols.data.values import is_time, to_number
from streamols.models.single import SingleModel

_ROWS_TO_CONFIRM = 3  # in a row, the one that jumped included
_ROWS_TO_START_AGAIN = 16
_LONGEST_WAIT = 32


TimedEvent = tuple[Any, Any, Any, Any]  # x, y, w and t


class _Waiting(NamedTuple):
    number: int  # counts the events
    time: float
    event: TimedEvent


class JumpGuard:
    """Passes timed events on to a model, but holds back a jump until later events confirm it.

    A jump that the next 32 events do not confirm is dropped, and counted in `n_dropped`. If it is
    the model's own clock that proves false, because that row came first, the model starts again.
    """

    def __init__(self, model: SingleModel) -> None:
        self.n_dropped = 0
        self._model = model
        self._reach = ERASING_SPANS * model.description.time_span
        self._clock = math.nan  # the latest time, which is slow to ask the model for
        self._waiting: list[_Waiting] = []
        self._seen = 0
        self._streak = 0

    def progress(self) -> dict[str, Any]:
        """What a guard needs to go on from here, as built-in types."""
        waiting = [(row.number - self._seen, row.time, row.event) for row in self._waiting]
        return {"waiting": waiting, "streak": self._streak, "n_dropped": self.n_dropped}

    def resume(self, progress: dict[str, Any]) -> None:
        for age, time, event in progress.get("waiting", ()):
            self._waiting.append(_Waiting(self._seen + age, time, event))
        self._streak = progress.get("streak", 0)
        self.n_dropped += progress.get("n_dropped", 0)

    @property
    def is_holding_back(self) -> bool:
        return bool(self._waiting)

    def update(self, x: Any, y: Any, w: Any, t: Any) -> Sequence[TimedEvent]:
        """Learn an event, now or later. Returns the earlier ones that it has shown to be false."""
        time = t if type(t) is float else to_number(t, TIME)
        if not self._waiting and abs(time - self._clock) <= self._reach:
            self._model.update(x, y, w, t=t)
            if time > self._clock:
                self._clock = time
            return ()
        with self._model.lock:
            return self._update_carefully(time, (x, y, w, t))

    def _update_carefully(self, time: float, event: TimedEvent) -> list[TimedEvent]:
        x, y, w, t = event
        clock = self._model.state().latest_time
        if self._is_jump(clock, time):
            self._model.check(x, y, w, t=t if is_time(t) else min(time, clock))
            self._waiting.append(_Waiting(self._seen, time, copy.deepcopy(event)))
            self._streak += 1
            self._settle(clock)
        else:
            self._model.update(x, y, w, t=t)
            self._streak = 0
        self._seen += 1
        dropped = []
        while self._waiting and self._waiting[0].number < self._seen - _LONGEST_WAIT:
            dropped.append(self._waiting.pop(0).event)
        self.n_dropped += len(dropped)
        self._clock = self._model.state().latest_time
        return dropped

    def _is_jump(self, clock: float, time: float) -> bool:
        if not math.isfinite(clock + time) or abs(time - clock) <= self._reach:
            return False
        # A row from far back is merely late, unless it casts doubt on the clock.
        return time > clock or are_impossibly_apart(time, clock) or self._model.nobs <= 1

    def _settle(self, clock: float) -> None:
        """Let the waiting rows in, if enough of them in a row agree on the time."""
        if self._streak < _ROWS_TO_CONFIRM:
            return
        times = sorted(row.time for row in self._waiting[-self._streak :])
        agreed = times[len(times) // 2]
        if agreed < clock or are_impossibly_apart(clock, agreed):
            if self._streak < min(self._model.nobs + 1, _ROWS_TO_START_AGAIN):
                return
            for row in self._waiting[-self._streak :]:  # their unit may not suit the span
                self._model.check(*row.event[:3], t=row.event[3])
            self.n_dropped += round(self._model.nobs)
            self._model.clear()
        confirmed = [row for row in self._waiting if row.time <= agreed + self._reach]
        self._waiting = [row for row in self._waiting if row.time > agreed + self._reach]
        self._streak = min(len(self._waiting), 1)
        for row in confirmed:
            self._model.update(*row.event[:3], t=row.event[3])
