"""The transforms that fit a PCollection, whole or by key, in each of its windows."""

from __future__ import annotations

from typing import Any

import apache_beam as beam
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.transforms.window import Sessions, TimestampCombiner

from .combining import OLSCombineFn
from .formula import STAMP, Formula, Names, key_from_text
from .outcomes import REJECTED, with_rejected
from .screening import ScreenEach, SumBundle, SumSessions


def _screen(rows: Any, formula: Formula, in_pairs: bool) -> tuple[Any, Any, OLSCombineFn]:
    """The keyed input of the combine, the dead letters, and the function to combine with."""
    formula, windowing = formula.for_input(live=not rows.is_bounded), rows.windowing
    fn = OLSCombineFn(
        formula.targets, weight=formula.weight, time=formula.time, **formula.model_options
    )
    # Triggers may count elements, so only without one may rows be summed before Beam sees them.
    screen = SumBundle if windowing.is_default() and formula.time != STAMP else ScreenEach
    outputs = rows | "Screen" >> beam.ParDo(screen(formula, in_pairs)).with_outputs(
        REJECTED, main="good"
    )
    good = outputs.good
    if (
        rows.is_bounded
        and type(windowing.windowfn) is Sessions
        and windowing.triggerfn == DefaultTrigger()
        and windowing.timestamp_combiner == TimestampCombiner.OUTPUT_AT_EOW
    ):
        good = good | "SumSessions" >> beam.ParDo(SumSessions(fn))
    good.element_type = beam.typehints.KV[str, Any]
    return good, outputs[REJECTED], fn


class FitGlobally(beam.PTransform):
    """An `Accumulator` for each window and pane. Bad rows are in the result's `rejected`.

    The elements and arguments are those of `OLSCombineFn`, except that `half_life` goes by the
    elements' timestamps where no `time` column is named.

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
        good, rejected, fn = _screen(rows, self._formula, in_pairs=False)
        combine = beam.CombineGlobally(fn).with_defaults(rows.windowing.is_default())
        return with_rejected(good | beam.Values() | "Combine" >> combine, rejected)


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
        good, rejected, fn = _screen(rows, self._formula, in_pairs=not self._formula.by)
        fits = good | "Combine" >> beam.CombinePerKey(fn) | beam.MapTuple(_restore_key)
        return with_rejected(fits, rejected)


def _restore_key(text: str, accumulator: Any) -> tuple[Any, Any]:
    return key_from_text(text), accumulator
