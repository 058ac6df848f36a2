"""The transforms that fit a PCollection, whole or by key, in each of its windows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import apache_beam as beam
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.transforms.window import GlobalWindows, Sessions, TimestampCombiner

from streamols.beam.combining import OLSCombineFn
from streamols.beam.formula import STAMP, Formula, Names, key_from_text
from streamols.beam.outcomes import REJECTED, with_rejected
from streamols.beam.screening import ScreenEach, SumBundle, SumSessions
from streamols.beam.usable import FINDINGS, if_any_row_was_used, is_batch
from streamols.beam.windows import refuse_windowed_files


def _fit(
    rows: beam.PCollection,
    formula: Formula,
    combine: Callable[[beam.PCollection, OLSCombineFn], beam.PCollection],
    *,
    in_pairs: bool,
) -> beam.PCollection:
    """Screen the rows, and `combine` the good ones, which come with their keys as text."""
    formula = formula.for_input(live=not rows.is_bounded)
    windowing = rows.windowing
    fn = OLSCombineFn(
        formula.targets, weight=formula.weight, time=formula.time, **formula.model_options
    )
    screen = beam.ParDo(_screening(rows, formula, in_pairs))
    outputs = rows | "Screen" >> screen.with_outputs(REJECTED, FINDINGS, main="good")
    good = outputs.good
    if (
        rows.is_bounded
        and type(windowing.windowfn) is Sessions
        and windowing.triggerfn == DefaultTrigger()
        and windowing.timestamp_combiner == TimestampCombiner.OUTPUT_AT_EOW
    ):
        good = good | "SumSessions" >> beam.ParDo(SumSessions(fn))
    good.element_type = beam.typehints.KV[str, Any]
    fits = combine(good, fn)
    if is_batch(rows):
        fits = if_any_row_was_used(fits, outputs[FINDINGS], outputs[REJECTED])
    return with_rejected(fits, outputs[REJECTED])


def _screening(rows: beam.PCollection, formula: Formula, in_pairs: bool) -> beam.DoFn:
    windows = rows.windowing.windowfn
    if not isinstance(windows, GlobalWindows):
        refuse_windowed_files(rows)
        return ScreenEach(formula, in_pairs, windows)
    # Triggers may count elements, so only without one may rows be summed before Beam sees them.
    if rows.windowing.is_default() and formula.time != STAMP:
        return SumBundle(formula, in_pairs)
    return ScreenEach(formula, in_pairs, None)


class FitGlobally(beam.PTransform):
    """An `Accumulator` for each window and pane. Bad rows are in the result's `rejected`.

    The elements and arguments are those of `OLSCombineFn`, except that `half_life` goes by the
    elements' timestamps where no `time` column is named. A batch job fails if it has rows and
    can use none of them.

    >>> with beam.Pipeline("FnApiRunner") as pipeline:
    ...     rows = pipeline | beam.Create([{"x": 1, "y": 3}, {"x": 2, "y": 5}])
    ...     _ = rows | FitGlobally("y", ["x"]) | beam.Map(lambda acc: print(acc.solve().coef))
    {'Intercept': 1.0, 'x': 2.0}
    """

    def __init__(
        self,
        target: Names,
        features: Names,
        *,
        weight: str | None = None,
        time: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._formula = Formula(target, features, weight, time, None, **options)

    def expand(self, rows: Any) -> Any:
        return _fit(rows, self._formula, self._combine, in_pairs=False)

    @staticmethod
    def _combine(good: beam.PCollection, fn: OLSCombineFn) -> beam.PCollection:
        combine = beam.CombineGlobally(fn).with_defaults(good.windowing.is_default())
        return good | beam.Values() | "Combine" >> combine


class FitPerKey(beam.PTransform):
    """(key, `Accumulator`) for each key, window and pane. Otherwise as `FitGlobally`.

    The elements are (key, value) pairs, or rows and blocks whose key is in the columns `by`.
    A row with no key counts as missing.

    >>> with beam.Pipeline("FnApiRunner") as pipeline:
    ...     rows = pipeline | beam.Create([{"k": "a", "x": 1, "y": 3}, {"k": "a", "x": 2, "y": 5}])
    ...     fits = rows | FitPerKey("y", ["x"], by="k")
    ...     _ = fits | beam.MapTuple(lambda key, acc: print(key, acc.solve().coef))
    a {'Intercept': 1.0, 'x': 2.0}
    """

    def __init__(
        self,
        target: Names,
        features: Names,
        *,
        by: Names | None = None,
        weight: str | None = None,
        time: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._formula = Formula(target, features, weight, time, by, **options)

    def expand(self, rows: Any) -> Any:
        return _fit(rows, self._formula, self._combine, in_pairs=not self._formula.by)

    @staticmethod
    def _combine(good: beam.PCollection, fn: OLSCombineFn) -> beam.PCollection:
        return good | "Combine" >> beam.CombinePerKey(fn) | beam.MapTuple(_restore_key)


def _restore_key(text: str, accumulator: Any) -> tuple[Any, Any]:
    return key_from_text(text), accumulator
