"""The transforms that fit a PCollection, whole or by key, in each of its windows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack

import apache_beam as beam

from streamols.beam.combine_fn import KeyedCombineFn, OLSCombineFn
from streamols.beam.job_check import FINDINGS, if_any_row_was_used, is_batch
from streamols.beam.model_arguments import STAMP, ModelOptions, describe, with_stamp_column
from streamols.beam.outcomes import REJECTED, with_rejected
from streamols.beam.pre_combine import ScreenEach, SumBundle
from streamols.beam.sessions import SumSessions, can_sum_sessions
from streamols.beam.shuffle_keys import key_from_text
from streamols.beam.state_io import check_saved_states
from streamols.data.description import Description
from streamols.data.names import Names


def _fit(rows: beam.PCollection, description: Description, *, is_keyed: bool) -> beam.PCollection:
    """Screen the rows, and combine the good ones."""
    description = with_stamp_column(description)
    without_keys = replace(description, keys=())
    check_saved_states(rows, without_keys)
    one_fit = OLSCombineFn.of_description(without_keys)
    fn = KeyedCombineFn(one_fit) if is_keyed else one_fit

    # Windows, triggers and decay by timestamp all need Beam to see each element.
    can_sum_bundles = rows.windowing.is_default() and description.time != STAMP
    screen_class = SumBundle if can_sum_bundles else ScreenEach
    screen = beam.ParDo(screen_class(description, rows, is_keyed=is_keyed))
    outputs = rows | "Screen" >> screen.with_outputs(REJECTED, FINDINGS, main="good")
    good = outputs.good
    if can_sum_sessions(rows):
        good = good | "SumSessions" >> beam.ParDo(SumSessions(fn))
    good.element_type = beam.typehints.KV[str, Any]

    if is_keyed:
        fits = good | "Combine" >> beam.CombinePerKey(fn) | beam.MapTuple(_restore_key)
    else:
        combine = beam.CombineGlobally(fn).with_defaults(good.windowing.is_default())
        fits = good | beam.Values() | "Combine" >> combine
    if is_batch(rows):
        fits = if_any_row_was_used(fits, outputs[FINDINGS], outputs[REJECTED])
    return with_rejected(fits, outputs[REJECTED])


def _restore_key(shuffled_key: str, result: Any) -> tuple[Any, Any]:
    spelling, accumulator = result
    text = shuffled_key if spelling is None else spelling[-1]
    return key_from_text(text), accumulator


class FitGlobally(beam.PTransform):
    """An `Accumulator` for each window and pane. Bad rows are in the result's `rejected`.

    The elements are those of `OLSCombineFn`. A batch job fails if it has rows and can use none of
    them.

    Args:
        target: The column to predict, or several.
        features: The columns to predict it from. All but `categories` must be numeric.
        formula: The model in place of those two, such as "log(fare) ~ miles * C(zone)". A column
            of text must be inside `C(...)` or in `categories`.
        where: Fit only the rows that pass a filter, such as "miles > 0".
        weight: The column of weights.
        time: The column of event times. Without it, `half_life` goes by the elements' timestamps.
        time_unit: "s", "ms", "us" or "ns", if `time` holds numbers. They become seconds.
        **options: Those of `Accumulator`.

    >>> with beam.Pipeline("FnApiRunner") as pipeline:
    ...     rows = pipeline | beam.Create([{"x": 1, "y": 3}, {"x": 2, "y": 5}])
    ...     _ = rows | FitGlobally("y", ["x"]) | beam.Map(lambda acc: print(acc.solve().coef))
    {'Intercept': 1.0, 'x': 2.0}
    """

    def __init__(
        self,
        target: Names | None = None,
        features: Names | None = None,
        *,
        formula: str | None = None,
        where: str | None = None,
        weight: str | None = None,
        time: str | None = None,
        time_unit: str | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        super().__init__()
        self._description = describe(
            target,
            features,
            options,
            formula=formula,
            where=where,
            weight=weight,
            time=time,
            time_unit=time_unit,
        )

    def expand(self, rows: Any) -> Any:
        return _fit(rows, self._description, is_keyed=False)


class FitPerKey(beam.PTransform):
    """(key, `Accumulator`) for each key, window and pane. Bad rows are in the result's `rejected`.

    A row with no key counts as missing. Text that spells a number, a date or a truth value is the
    same key as that value, and a key comes out as the rows gave it.

    Args:
        by: The columns that hold the key. Without them, the elements are (key, value) pairs.
        target, features, formula, where, weight, time, time_unit, **options: As for `FitGlobally`.

    >>> with beam.Pipeline("FnApiRunner") as pipeline:
    ...     rows = pipeline | beam.Create([{"k": "a", "x": 1, "y": 3}, {"k": "a", "x": 2, "y": 5}])
    ...     fits = rows | FitPerKey("y", ["x"], by="k")
    ...     _ = fits | beam.MapTuple(lambda key, acc: print(key, acc.solve().coef))
    a {'Intercept': 1.0, 'x': 2.0}
    """

    def __init__(
        self,
        target: Names | None = None,
        features: Names | None = None,
        *,
        formula: str | None = None,
        where: str | None = None,
        by: Names | None = None,
        weight: str | None = None,
        time: str | None = None,
        time_unit: str | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        super().__init__()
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

    def expand(self, rows: Any) -> Any:
        fits: Any = _fit(rows, self._description, is_keyed=True)
        fits.key_names = self._description.keys  # for `WriteState`
        return fits
