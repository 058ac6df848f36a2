"""One key's live model, which predicts a row and then learns it."""

import math
from typing import Any

from streamols.data.dict_rows import RawRow
from streamols.data.row_parts import RowParts
from streamols.data.schema import Schema
from streamols.errors import DataError
from streamols.inference.figures import t_critical
from streamols.models.accumulator import Accumulator
from streamols.models.jumps import JumpGuard
from streamols.models.model import from_bytes
from streamols.models.tracker import Tracker
from streamols.state.state import State

_UNKNOWN = (math.nan, math.nan)

Snapshot = tuple[bytes, dict[str, Any]]  # the saved model, and the progress of its guard


class Learner:
    """An accumulator of one target, with a tracker for forecasts and a guard against false times.

    Args:
        schema: That of a model with no rows yet.
        snapshot: What an earlier learner's `snapshot` gave, to go on from.
    """

    def __init__(self, schema: Schema, snapshot: Snapshot | None) -> None:
        if snapshot:
            saved_model, progress = snapshot
            self._model = from_bytes(saved_model)
        else:
            self._model = Accumulator.from_state(State.empty(schema))
            progress = {}
        self._description = schema.description
        self._tracker = Tracker(self._model)
        self._guard = JumpGuard(self._model)
        self._guard.resume(progress)

    def predict(self, features: RawRow, level: float) -> tuple[float, float]:
        """The forecast and its margin; NaN where the tracker could only guess."""
        try:
            if not self._tracker.determines(features):
                return _UNKNOWN
            mean, scale, freedom = self._tracker.distribution(features)
        except DataError:  # a bad value in a filtered row, or values so far too tiny to square
            return _UNKNOWN
        return mean, scale * float(t_critical(level, freedom))

    def learn(self, row: RowParts) -> list[RawRow]:
        """Learn a row, and return the earlier ones whose time has now proved false."""
        if row.t is None:
            self._model.update(row.x, row.y, row.w)
            return []
        dropped = self._guard.update(*row)
        return [{self._description.time: time} | x for x, _, _, time in dropped]

    def snapshot(self) -> Snapshot:
        return self._model.to_bytes(), self._guard.progress()
