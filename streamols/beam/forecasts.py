"""Live scoring: each row is predicted from those before it, and then learned."""

from __future__ import annotations

import math
import uuid
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import count
from typing import Any, Unpack

import apache_beam as beam
from apache_beam.runners import DirectRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms import userstate
from apache_beam.utils.timestamp import Timestamp

from streamols.beam.elements import as_row, is_stamped
from streamols.beam.learner import Learner, Snapshot
from streamols.beam.model_arguments import ModelOptions, describe, with_stamp_column
from streamols.beam.outcomes import REJECTED, Outcomes, Rejected, with_rejected
from streamols.beam.screen_fn import ScreenFn
from streamols.beam.shuffle_keys import NO_KEY, key_from_text, key_text, meaning_text
from streamols.data.description import Description
from streamols.data.dict_rows import RawRow, cells_of
from streamols.data.keys import plain_key
from streamols.data.names import Names
from streamols.data.row_parts import key_in_row
from streamols.data.row_screen import RowScreen, check_not_ahead
from streamols.data.spans import Span, positive_span
from streamols.errors import DataError
from streamols.inference.figures import check_level

_ROWS_PER_SNAPSHOT = 128
_MOST_CACHED = 1000
_FALSE_TIME = "its time jumped far, and the rows that followed did not confirm the jump"
# A key's head is its version, the count of its rows since the snapshot, and its latest timestamp.
_NEW_HEAD = ("", 0, -math.inf)


@dataclass(frozen=True)
class Forecast:
    """A row's prediction, made before it was learned. A figure that is not known is NaN.

    Attributes:
        key: The row's key, or None if it had none.
        row: The row as it came.
        forecast: The prediction of its target.
        low, high: The ends of the prediction interval.
        residual: Its target less the forecast. Under a formula, all are on its left side's scale.
    """

    key: Hashable
    row: RawRow
    forecast: float
    low: float
    high: float
    residual: float


def _no_forecast(key: Hashable, row: RawRow) -> Forecast:
    return Forecast(key, row, math.nan, math.nan, math.nan, math.nan)


class _KeyRows(ScreenFn):
    """Gives each good row under its shuffle key, with its own key, cells and filter's verdict."""

    def process(self, element: Any, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        pair_key, value = self._split(element)
        self._require_stamp_for_windows(value, timestamp)
        row = as_row(value)
        if row is None:
            yield self._reject_other(pair_key, value)
            return
        if self._is_live and not is_stamped(timestamp):
            raise ValueError("state expires by event time, and these rows have no timestamps")
        try:
            (key, _, passes), cells = self._check(pair_key, row, timestamp)
        except DataError as error:
            yield self._reject_row(pair_key, row, error)
            return
        if not passes:
            key = self._key_of_filtered_row(pair_key, row)
            cells = cells_of(row, self._columns)
        shuffle_key = NO_KEY if key is None else meaning_text(key)
        yield shuffle_key, (key_text(key), row, cells, passes)

    def _check_timestamp(self, timestamp: Timestamp) -> None:
        if self._is_live:  # a row from the future would expire its key's model
            check_not_ahead(float(timestamp), None)

    def _key_of_filtered_row(self, pair_key: object, row: RawRow) -> Hashable:
        """None where it is unusable, since such a row is never a dead letter."""
        try:
            return plain_key(
                pair_key if self._in_pairs else key_in_row(row, self._description.keys)
            )
        except DataError:
            return None


class _Score(beam.DoFn):
    """Beam holds a snapshot and the rows since; a worker keeps the model that they add up to.

    Each write of the state has a version of its own. The kept model is used only if it has that
    version, so a retried bundle, or a key that was on another worker, starts from Beam's state.
    """

    HEAD = userstate.ReadModifyWriteStateSpec("head", beam.coders.FastPrimitivesCoder())
    SNAPSHOT = userstate.ReadModifyWriteStateSpec("snapshot", beam.coders.FastPrimitivesCoder())
    RECENT = userstate.BagStateSpec("recent", beam.coders.FastPrimitivesCoder())
    EXPIRY = userstate.TimerSpec("expiry", beam.TimeDomain.WATERMARK)

    def __init__(
        self, description: Description, level: float, lifetime: float, *, sets_timers: bool
    ) -> None:
        super().__init__()
        self._description = replace(description, keys=(), where=None)  # `_KeyRows` has applied it
        self._level = level
        self._lifetime = lifetime
        self._sets_timers = sets_timers
        self._outcomes = Outcomes()

    def setup(self) -> None:
        self._row_screen = RowScreen(self._description)
        self._learners: dict[str, Learner] = {}
        worker = uuid.uuid4().hex
        self._versions = (f"{worker}{number}" for number in count())

    def _restore(self, snapshot: Snapshot | None, recent: Iterable[RawRow]) -> Learner:
        learner = Learner(self._row_screen.schema, snapshot)
        for cells in recent:
            learner.learn(self._row_screen.parts(cells))
        return learner

    def _keep(self, learner: Learner, version: str) -> None:
        """Keep a model for its key's next row."""
        self._learners[version] = learner
        if len(self._learners) > _MOST_CACHED:
            oldest = next(iter(self._learners))
            del self._learners[oldest]

    def _forecast(self, key: Hashable, row: RawRow, features: RawRow, learner: Learner) -> Forecast:
        forecast, margin = learner.predict(features, self._level)
        residual = self._row_screen.target(row) - forecast
        return Forecast(key, row, forecast, forecast - margin, forecast + margin, residual)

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
        _, (own_key, row, cells, passes) = pair
        key = key_from_text(own_key)
        if key is None:
            yield _no_forecast(key, row)
            return

        moment = float(timestamp)
        version, rows_since_snapshot, latest = head.read() or _NEW_HEAD
        has_expired = version and moment > latest + self._lifetime  # its timer may be yet to fire
        if not passes and (has_expired or not version):
            yield _no_forecast(key, row)
            return
        if has_expired:
            self.expire(head, snapshot, recent)
            version, rows_since_snapshot, latest = _NEW_HEAD
        learner = self._learners.pop(version, None) or self._restore(snapshot.read(), recent.read())

        if not passes:  # it leaves the state as it was, so the version still holds
            self._keep(learner, version)
            yield self._forecast(key, row, self._row_screen.features(cells), learner)
            return

        parts = self._row_screen.parts(cells)
        forecast = self._forecast(key, row, parts.x, learner)
        try:
            false_rows = learner.learn(parts)
        except DataError as error:  # one level too many
            yield self._outcomes.reject(Rejected(row, str(error), key=key))
            return
        for false_row in false_rows:
            yield self._outcomes.reject(Rejected(false_row, _FALSE_TIME, key=key))

        rows_since_snapshot += 1
        if rows_since_snapshot >= _ROWS_PER_SNAPSHOT:
            rows_since_snapshot = 0
            snapshot.write(learner.snapshot())
            recent.clear()
        else:
            recent.add(cells)
        if self._sets_timers and moment > latest:
            due = moment + self._lifetime
            end = window.max_timestamp()
            expiry.set(Timestamp(due) if due < float(end) else end)
        version = next(self._versions)
        self._keep(learner, version)
        head.write((version, rows_since_snapshot, max(latest, moment)))
        yield forecast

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
        where: Learn only the rows that pass a filter. The others are still predicted.
        target, features, formula, by, weight, time, time_unit, **options: As for `FitPerKey`,
            but with one target.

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
        target: str | None = None,
        features: Names | None = None,
        *,
        formula: str | None = None,
        where: str | None = None,
        by: Names | None = None,
        weight: str | None = None,
        time: str | None = None,
        time_unit: str | None = None,
        level: float = 0.95,
        expire_after: Span = timedelta(days=7),
        **options: Unpack[ModelOptions],
    ) -> None:
        super().__init__()
        check_level(level)
        self._description = describe(
            target,
            features,
            options,
            formula=formula,
            where=where,
            weight=weight,
            time=time,
            time_unit=time_unit,
            by=by,
        )
        self._level = level
        self._lifetime = positive_span(expire_after, "expire_after")
        if len(self._description.targets) > 1:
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
        description = with_stamp_column(self._description)
        key_rows = beam.ParDo(_KeyRows(description, rows, is_keyed=True))
        keyed = rows | "Screen" >> key_rows.with_outputs(REJECTED, main="good")
        keyed.good.element_type = beam.typehints.KV[str, Any]

        is_live = not rows.is_bounded
        lifetime = self._lifetime if is_live else math.inf
        # FnApiRunner, which DirectRunner may choose, fires event-time timers after every bundle.
        sets_timers = is_live and not isinstance(rows.pipeline.runner, FnApiRunner | DirectRunner)
        score = beam.ParDo(_Score(description, self._level, lifetime, sets_timers=sets_timers))
        scored = keyed.good | "Score" >> score.with_outputs(REJECTED, main="good")
        return with_rejected(scored.good, (keyed[REJECTED], scored[REJECTED]) | beam.Flatten())
