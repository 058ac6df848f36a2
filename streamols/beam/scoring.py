"""Live scoring: each row is predicted from those before it, and then learned."""

from __future__ import annotations

import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from typing import Any

import apache_beam as beam
from apache_beam.runners import DirectRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms import userstate
from apache_beam.utils.timestamp import Timestamp

from streamols.beam.formula import (
    Formula,
    Names,
    Row,
    as_row,
    check_not_ahead,
    is_stamped,
    key_from_text,
)
from streamols.beam.outcomes import REJECTED, Outcomes, Rejected, with_rejected
from streamols.beam.screening import NO_KEY, Screening
from streamols.data.spans import Span, positive_span
from streamols.errors import DataError
from streamols.inference.figures import check_level, t_critical
from streamols.models.accumulator import Accumulator
from streamols.models.jumps import JumpGuard
from streamols.models.model import from_bytes
from streamols.models.tracker import Tracker

_ROWS_PER_SNAPSHOT, _MOST_CACHED = 128, 1000
_FALSE_TIME = "its time is far ahead, and the rows that followed did not confirm the jump"
_NEW = ("", 0, -math.inf)  # the version, the rows since the snapshot, and the latest time


@dataclass(frozen=True)
class Forecast:
    """A row's prediction, made before it was learned. A figure that is not known is NaN."""

    key: Any
    row: Row
    forecast: float
    low: float
    high: float
    residual: float


@dataclass
class _Learner:
    formula: Formula
    model: Accumulator

    def __post_init__(self) -> None:
        self._tracker = Tracker(self.model)
        self.guard = JumpGuard(self.model)

    def _features(self, cells: Row) -> Row:
        return {name: cells[name] for name in self.formula.features}

    def predict(self, cells: Row, level: float) -> tuple[float, float]:
        """The forecast and its margin. Both are NaN where the tracker could only guess."""
        x = self._features(cells)
        if not self._tracker.determines(x):
            return math.nan, math.nan
        mean, scale, freedom = self._tracker.distribution(x)
        return mean, scale * float(t_critical(level, freedom))

    def learn(self, cells: Row) -> list[Row]:
        """Returns the earlier rows whose time has now proved false."""
        formula, target = self.formula, self.formula.targets[0]
        y = cells[target] if self.model.targets else {target: cells[target]}
        w, t = cells.get(formula.weight, 1.0), cells.get(formula.time)
        if t is None:
            self.model.update(self._features(cells), y, w)
            return []
        dropped = self.guard.update(self._features(cells), y, w, t)
        return [x | {formula.time: time} for x, _, _, time in dropped]


class _KeyRows(Screening):
    def process(self, element: Any, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        key, value = self._split(element)
        if (row := as_row(value)) is None:
            yield self._reject(value, None, key)
            return
        if self._formula.live and not is_stamped(timestamp):
            raise ValueError("state expires by event time, and these rows have no timestamps")
        try:
            if self._formula.live:
                check_not_ahead(float(timestamp), None)
            text, cells = self._check(key, row, timestamp)
        except DataError as error:
            yield self._reject(row, error, key)
        else:
            yield text or NO_KEY, (row, cells)


class _Score(beam.DoFn):
    """Beam holds a snapshot and the rows since; a worker keeps the model that they add up to.

    Each write of the state has a version of its own. The kept model is used only if it has that
    version, so a retried bundle, or a key that was on another worker, starts from Beam's state.
    """

    HEAD = userstate.ReadModifyWriteStateSpec("head", beam.coders.FastPrimitivesCoder())
    SNAPSHOT = userstate.ReadModifyWriteStateSpec("snapshot", beam.coders.BytesCoder())
    RECENT = userstate.BagStateSpec("recent", beam.coders.FastPrimitivesCoder())
    EXPIRY = userstate.TimerSpec("expiry", beam.TimeDomain.WATERMARK)

    def __init__(self, formula: Formula, level: float, lifetime: float, timers: bool) -> None:
        super().__init__()
        self._formula, self._level, self._lifetime = formula, level, lifetime
        self._sets_timers, self._outcomes = timers, Outcomes()

    def setup(self) -> None:
        self._learners: dict[str, _Learner] = {}
        worker = uuid.uuid4().hex
        self._versions = (f"{worker}{at}" for at in count())

    def _restore(self, saved: bytes | None, recent: Any) -> _Learner:
        model = from_bytes(saved) if saved else Accumulator(**self._formula.model_options)
        learner = _Learner(self._formula, model)
        for cells in recent:
            learner.learn(cells)
        return learner

    def process(
        self,
        pair: Any,
        timestamp: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
        head: Any = beam.DoFn.StateParam(HEAD),  # noqa: B008
        snapshot: Any = beam.DoFn.StateParam(SNAPSHOT),  # noqa: B008
        recent: Any = beam.DoFn.StateParam(RECENT),  # noqa: B008
        expiry: Any = beam.DoFn.TimerParam(EXPIRY),  # noqa: B008
    ) -> Iterator[Any]:
        text, (row, cells) = pair
        if text == NO_KEY:
            yield Forecast(None, row, *[math.nan] * 4)
            return
        moment = float(timestamp)
        version, waiting, latest = head.read() or _NEW
        if version and moment > latest + self._lifetime:  # whether or not the timer has fired yet
            self.expire(head, snapshot, recent)
            version, waiting, latest = _NEW
        learner = self._learners.pop(version, None) or self._restore(snapshot.read(), recent.read())
        try:
            forecast, margin = learner.predict(cells, self._level)
        except DataError:  # a column whose values so far are too tiny to square
            forecast = margin = math.nan
        try:
            false_rows = learner.learn(cells)
        except DataError as error:  # one level too many
            yield self._outcomes.reject(Rejected(row, str(error), key_from_text(text)))
            return
        for false_row in false_rows:
            yield self._outcomes.reject(Rejected(false_row, _FALSE_TIME, key_from_text(text)))
        waiting += 1
        # A snapshot would lack the rows that the guard holds back.
        if waiting < _ROWS_PER_SNAPSHOT or learner.guard.is_holding_back:
            recent.add(cells)
        else:
            waiting = 0
            snapshot.write(learner.model.to_bytes())
            recent.clear()
        if self._sets_timers and moment > latest:
            due, end = moment + self._lifetime, window.max_timestamp()
            expiry.set(Timestamp(due) if due < float(end) else end)
        version = next(self._versions)
        head.write((version, waiting, max(latest, moment)))
        self._learners[version] = learner
        if len(self._learners) > _MOST_CACHED:
            del self._learners[next(iter(self._learners))]
        residual = cells[self._formula.targets[0]] - forecast
        yield Forecast(
            key_from_text(text), row, forecast, forecast - margin, forecast + margin, residual
        )

    @userstate.on_timer(EXPIRY)
    def expire(
        self,
        head: Any = beam.DoFn.StateParam(HEAD),  # noqa: B008
        snapshot: Any = beam.DoFn.StateParam(SNAPSHOT),  # noqa: B008
        recent: Any = beam.DoFn.StateParam(RECENT),  # noqa: B008
    ) -> None:
        for state in (head, snapshot, recent):
            state.clear()


class PredictThenLearn(beam.PTransform):
    """A `Forecast` for each row, from its key's earlier rows. Bad rows are in `rejected`.

    The elements are (key, row) pairs, or rows whose key is in the columns `by`. They are taken in
    the order in which they arrive. A row with no target is predicted but not learned. The
    forecast is NaN where the earlier rows do not determine it: for a missing value, an unseen
    level, or a row outside their span. Windows that merge, such as sessions, are refused.

    Args:
        level: That of the prediction interval, which is for a row of weight 1.
        expire_after: On a live source, a key's model is dropped after this long with no row.
            The other arguments are those of `FitPerKey`.

    >>> with beam.Pipeline("FnApiRunner") as pipeline:
    ...     rows = [("a", {"x": x, "y": 1 + 2 * x}) for x in (1, 2, 3)]
    ...     scored = pipeline | beam.Create(rows, reshuffle=False) | PredictThenLearn("y", ["x"])
    ...     _ = scored | beam.Map(lambda scored: print(round(scored.forecast, 9)))
    nan
    nan
    7.0
    """

    def __init__(
        self,
        target: str,
        features: Names,
        *,
        by: Names | None = None,
        weight: str | None = None,
        time: str | None = None,
        level: float = 0.95,
        expire_after: Span = timedelta(days=7),
        **options: Any,
    ) -> None:
        super().__init__()
        check_level(level)
        self._formula = Formula(target, features, weight, time, by, **options)
        self._level, self._lifetime = level, positive_span(expire_after, "expire_after")
        if len(self._formula.targets) > 1:
            raise ValueError("PredictThenLearn takes one target")

    def expand(self, rows: Any) -> Any:
        windows = rows.windowing.windowfn
        if windows.is_merging():
            raise ValueError(
                f"PredictThenLearn cannot follow {type(windows).__name__} windows: Beam keeps no "
                "state across windows that merge, so no row would have earlier rows. Score in "
                "global or fixed windows first; on a live source, expire_after= starts an idle "
                "key afresh"
            )
        formula = self._formula.for_input(live=not rows.is_bounded)
        key_rows = beam.ParDo(_KeyRows(formula, in_pairs=not formula.by))
        keyed = rows | "Screen" >> key_rows.with_outputs(REJECTED, main="good")
        keyed.good.element_type = beam.typehints.KV[str, Any]
        # FnApiRunner, which DirectRunner may choose, fires event-time timers after every bundle.
        timers = formula.live and not isinstance(rows.pipeline.runner, FnApiRunner | DirectRunner)
        lifetime = self._lifetime if formula.live else math.inf
        score = beam.ParDo(_Score(formula, self._level, lifetime, timers))
        scored = keyed.good | "Score" >> score.with_outputs(REJECTED, main="good")
        return with_rejected(scored.good, (keyed[REJECTED], scored[REJECTED]) | beam.Flatten())
