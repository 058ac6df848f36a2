"""The DoFns that stand before the combine: they key the good rows and set the bad ones aside.

All emit (key as text, row or `Accumulator`). None of them is a combine, since a second combine
would count rows twice under accumulating panes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows, IntervalWindow, WindowFn
from apache_beam.utils.windowed_value import WindowedValue

from streamols.beam.blocks import (
    ROWS_AT_ONCE,
    Block,
    block_of_rows,
    block_of_table,
    empty_state,
    is_table,
)
from streamols.beam.combining import OLSCombineFn
from streamols.beam.formula import (
    NEEDS_TIME,
    STAMP,
    Formula,
    Row,
    as_row,
    is_stamped,
    key_text,
    not_a_row,
)
from streamols.beam.outcomes import Outcomes, Rejected
from streamols.beam.usable import FINDINGS, USED
from streamols.beam.windows import UNSTAMPED, check_block_fits
from streamols.data.values import is_missing
from streamols.errors import DataError, StateError
from streamols.models.accumulator import Accumulator
from streamols.models.grouped import Grouped
from streamols.models.model import Model

NO_KEY = ""
_MOST_KEYS, _MOST_SESSION_ROWS = 10_000, 50_000


class Screening(beam.DoFn):
    """Checks single rows. With `in_pairs` the elements are (key, value)."""

    def __init__(self, formula: Formula, in_pairs: bool) -> None:
        super().__init__()
        self._formula, self._in_pairs = formula, in_pairs
        self._is_keyed = in_pairs or bool(formula.by)
        self._outcomes = Outcomes()

    def _split(self, element: Any) -> tuple[Any, Any]:
        """The element's own key, or () if it has none, and its value."""
        if not self._in_pairs or isinstance(element, Rejected | Grouped):
            return (), element
        if type(element) not in (tuple, list) or len(element) != 2:
            raise TypeError(
                f"expected (key, row) pairs, not a {type(element).__name__}; "
                "to take the key from a column, name it with by="
            )
        return element[0], element[1]

    def _check(self, key: Any, row: Row, timestamp: Any) -> tuple[str | None, Row]:
        """The key as text and the clean row, which is counted. A bad one raises `DataError`."""
        formula = self._formula
        if formula.time == STAMP:
            if not is_stamped(timestamp):
                raise ValueError(NEEDS_TIME.format("these rows have no timestamps"))
            row = row | {STAMP: float(timestamp)}
        cells = formula.clean(row)
        text = key_text(formula.key_of(row) if formula.by else key) if self._is_keyed else NO_KEY
        is_used = text is not None and formula.is_complete(cells)
        (self._outcomes.used if is_used else self._outcomes.missing).inc()
        return text, cells

    def _reject(self, value: Any, error: DataError | None = None, key: Any = None) -> Any:
        if not isinstance(value, Rejected):  # as a reader's dead letters already are
            value = Rejected(value, str(error or not_a_row(value)), key if self._in_pairs else None)
        return self._outcomes.reject(value)


class _Summing(Screening):
    """Also sums blocks, for each key, until they are drained, and reports its findings."""

    def setup(self) -> None:
        self._empty = empty_state(self._formula)

    def start_bundle(self) -> None:
        self._forget()  # whatever a failed bundle left behind
        self._has_used_a_row = False

    def _report(self, is_used: bool, lacking: Iterable[Hashable], is_keyless: bool) -> list[Any]:
        """That some rows were used, or else what they lacked. One used row settles a bundle."""
        if self._has_used_a_row:
            return []
        self._has_used_a_row = is_used
        if is_used:
            return [beam.pvalue.TaggedOutput(FINDINGS, [USED])]
        findings = [f"{name!r} is missing" for name in lacking]
        if is_keyless:
            columns = " or ".join(map(repr, self._formula.by))
            findings.append(f"{columns or 'the key'} is missing")
        return [beam.pvalue.TaggedOutput(FINDINGS, findings)]

    def _forget(self) -> None:
        self._length, self._state = 0, self._empty
        self._groups: Grouped | None = None
        self._has_keyless = False

    def _add(self, block: Block) -> Iterator[Any]:
        self._length += block.length
        if not self._is_keyed:
            self._state = block.added_to(self._state)
        elif block.length:
            if self._groups is None:
                self._groups = Grouped(**self._formula.model_options)
            self._has_keyless |= block.keys.null_count > 0
            X, y, w, t = block.arguments()
            self._groups.update_many(block.keys, X, y, w, t=t)
        yield from map(self._outcomes.reject, block.rejected)

    def _drain(self) -> list[Any]:
        if not self._length:
            return []
        held = Accumulator.from_state(self._state) if self._groups is None else self._groups
        self._outcomes.missing.inc(held.n_missing)
        used = self._length - held.n_missing
        self._outcomes.used.inc(used)
        lacking = [name for name in held.missing if name in self._formula.columns]
        report = self._report(used > 0, lacking, self._has_keyless)
        self._forget()
        if isinstance(held, Grouped):
            return [*report, *((str(key), held[key]) for key in held)]
        return [*report, (NO_KEY, held)]

    def _take_other(self, key: Any, value: Any) -> Iterator[Any]:
        """Neither a row nor a block. A saved state's rows were counted by the job that made it."""
        if not isinstance(value, Model):
            yield self._reject(value, None, key)
        elif isinstance(value, Grouped) and self._is_keyed:
            if self._formula.by and value.key_names not in ((), self._formula.by):
                keys = f"{value.key_names} and {self._formula.by}"
                raise StateError(f"the states differ in their keys: {keys}")
            yield from ((key_text(key), value[key]) for key in value)
        elif isinstance(value, Grouped):
            yield NO_KEY, value.total()
        elif not isinstance(value, Accumulator):
            raise StateError(f"a {type(value).__name__} cannot merge")
        elif text := key_text(key) if self._in_pairs else None:
            yield text, value
        elif self._is_keyed:
            raise StateError("an Accumulator has no key: merge onto a state that was fitted by key")
        else:
            yield NO_KEY, value


class ScreenEach(_Summing):
    """Right under any windowing: each output keeps its element's timestamp, windows and pane.

    It asks for no window, so Beam calls it once for a row that is in several.
    """

    def __init__(self, formula: Formula, in_pairs: bool, windows: WindowFn | None) -> None:
        """`windows` is None for the global window."""
        super().__init__(formula, in_pairs)
        self._windows = windows

    def process(self, element: Any, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        key, value = self._split(element)
        if self._windows and not is_stamped(timestamp) and not isinstance(value, Rejected):
            raise ValueError(UNSTAMPED.format("these elements"))
        if (row := as_row(value)) is None:
            yield from self._take_whole(key, value, timestamp)
            return
        try:
            text, cells = self._check(key, row, timestamp)
        except DataError as error:
            yield self._reject(row, error, key)
            return
        if not self._has_used_a_row:
            is_used = text is not None and self._formula.is_complete(cells)
            lacking = [name for name, cell in cells.items() if is_missing(cell)]
            yield from self._report(is_used, lacking, text is None)
        if text is not None:
            yield text, cells

    def _take_whole(self, key: Any, value: Any, timestamp: Any) -> Iterator[Any]:
        if not is_table(value):
            yield from self._take_other(key, value)
            return
        block = block_of_table(self._formula, value, key)
        time = self._formula.time
        if self._windows and time is not None:
            check_block_fits(self._windows, timestamp, block.columns[time], time)
        yield from self._add(block)
        yield from self._drain()


class SumBundle(_Summing):
    """For one global window and one pane: a bundle's rows are checked and summed in blocks."""

    def start_bundle(self) -> None:
        super().start_bundle()
        self._rows: list[Row] = []
        self._keys: list[Any] = []

    def process(self, element: Any) -> Iterable[Any] | None:
        if type(element) is not dict or self._in_pairs:
            key, value = self._split(element)
            if (element := as_row(value)) is None:
                return [*self._take_whole(key, value), *self._overflow()]
            self._keys.append(key)
        rows = self._rows
        rows.append(element)
        return None if len(rows) < ROWS_AT_ONCE else [*self._flush(), *self._overflow()]

    def _take_whole(self, key: Any, value: Any) -> Iterator[Any]:
        if is_table(value):
            return self._add(block_of_table(self._formula, value, key))
        return self._take_other(key, value)

    def _flush(self) -> Iterator[Any]:
        rows, keys, self._rows, self._keys = self._rows, self._keys, [], []
        if rows:
            yield from self._add(
                block_of_rows(self._formula, rows, keys if self._in_pairs else None)
            )

    def _overflow(self) -> list[Any]:
        return self._drain() if len(self._groups or ()) > _MOST_KEYS else []

    def finish_bundle(self) -> Iterator[Any]:
        for output in [*self._flush(), *self._drain()]:
            if isinstance(output, beam.pvalue.TaggedOutput):
                windowed = GlobalWindows.windowed_value(output.value)
                yield beam.pvalue.TaggedOutput(output.tag, windowed)
            else:
                yield GlobalWindows.windowed_value(output)


class SumSessions(beam.DoFn):
    """Sums the sessions within a bundle of a batch job; the combine then joins their pieces.

    Beam's own pre-combine merges no windows, so a key's rows would all go to one worker.
    """

    def __init__(self, fn: OLSCombineFn) -> None:
        super().__init__()
        self._fn = fn

    def start_bundle(self) -> None:
        self._held: dict[str, list[tuple[IntervalWindow, Any]]] = defaultdict(list)
        self._count = 0

    def process(self, pair: Any, window: Any = beam.DoFn.WindowParam) -> Iterator[Any]:
        self._held[pair[0]].append((window, pair[1]))
        self._count += 1
        if self._count >= _MOST_SESSION_ROWS:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        held = self._held
        self.start_bundle()
        for key, items in held.items():
            items.sort(key=lambda item: item[0].start.micros)
            first, end = 0, items[0][0].end
            for at, (window, _) in enumerate(items):
                if window.start >= end:
                    yield self._session(key, items[first:at], end)
                    first = at
                end = max(end, window.end)
            yield self._session(key, items[first:], end)

    def _session(self, key: str, items: list[Any], end: Any) -> WindowedValue:
        values, window = [value for _, value in items], IntervalWindow(items[0][0].start, end)
        value = values[0] if len(values) == 1 else self._fn.apply(values)
        return WindowedValue((key, value), window.max_timestamp(), (window,))
