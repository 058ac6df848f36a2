"""The DoFns that stand before the combine: they key the good rows and set the bad ones aside.

Each emits raw cells or an `Accumulator`, under its key as text. None of them is a combine, since a
second combine would count rows twice under accumulating panes.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.trigger import AccumulationMode, DefaultTrigger
from apache_beam.transforms.window import GlobalWindows

from streamols.beam.blocks import ROWS_AT_ONCE, Block
from streamols.beam.elements import as_row, is_table
from streamols.beam.job_check import FINDINGS, USED
from streamols.beam.screen_fn import ScreenFn
from streamols.beam.shuffle_keys import NO_KEY, key_text, meaning_text, spelling_of
from streamols.beam.windows import check_block_fits
from streamols.data.description import Description
from streamols.data.dict_rows import RawRow
from streamols.data.keys import plain_key
from streamols.data.screen import Screened, own_name, screen
from streamols.errors import DataError, StateError
from streamols.models.accumulator import Accumulator
from streamols.models.grouped import Grouped
from streamols.models.model import Model
from streamols.state.state import State

_MOST_KEYS = 10_000

# A pair for the combine, or else a dead letter or some findings.
Output = tuple[str, object] | TaggedOutput


class _PreCombine(ScreenFn):
    """Sums blocks until they are drained, passes on saved states, and reports its findings."""

    def __init__(self, description: Description, rows: beam.PCollection, *, is_keyed: bool) -> None:
        super().__init__(description, rows, is_keyed=is_keyed)
        # A discarding pane may be empty, and then only the shuffled key can give its spelling.
        self._panes_may_be_empty = (
            rows.windowing.accumulation_mode == AccumulationMode.DISCARDING
            and rows.windowing.triggerfn != DefaultTrigger()
        )

    def setup(self) -> None:
        super().setup()
        self._empty = State.empty(self._row_screen.schema)

    def start_bundle(self) -> None:
        self._forget_sums()  # a failed bundle may have left some behind
        self._has_used_a_row = False
        self._has_filtered_a_row = False

    def _forget_sums(self) -> None:
        self._row_count = 0
        self._state = self._empty
        self._groups = Grouped.of_schema(self._empty.schema) if self._is_keyed else None
        self._has_keyless_row = False

    def _for_combine(self, key: Hashable, value: object, *, is_saved: bool = False) -> Output:
        if not self._is_keyed:
            return NO_KEY, value
        text = key_text(key) if self._panes_may_be_empty else meaning_text(key)
        return text, (spelling_of(key, is_saved), value)

    def _findings(
        self, is_used: bool, lacking: Iterable[Hashable], is_keyless: bool
    ) -> list[Output]:
        """That a row was used, or else what the rows lacked. One used row settles a bundle."""
        if self._has_used_a_row:
            return []
        if is_used:
            self._has_used_a_row = True
            return [TaggedOutput(FINDINGS, [USED])]
        findings = [f"{name!r} is missing" for name in lacking]
        if is_keyless:
            columns = " or ".join(map(repr, self._description.keys))
            findings.append(f"{columns or 'the key'} is missing")
        return [TaggedOutput(FINDINGS, findings)]

    def _filter_finding(self) -> list[Output]:
        """That the filter left a row out, which explains a job that could use none."""
        where = self._description.where
        if where is None or self._has_used_a_row or self._has_filtered_a_row:
            return []
        self._has_filtered_a_row = True
        return [TaggedOutput(FINDINGS, [f"the filter {where.text!r} leaves rows out"])]

    def _block_of_table(self, pair_key: object, table: Any) -> Block:
        block = Block.of_table(self._description, table)
        if self._in_pairs:
            return block.with_pair_keys([pair_key] * block.roles.length)
        return block

    def _screen(self, block: Block) -> Screened:
        state = self._state if self._groups is None else self._groups.state()
        return screen(state.schema, block.roles, live=self._is_live)

    def _add(self, block: Block, screened: Screened) -> list[Output]:
        """Sum the good rows, and give the dead letters of the others."""
        self._row_count += screened.length
        if self._groups is None:
            self._state = self._state.with_slabs(screened.slabs())
        elif screened.keys is not None and screened.length:
            self._groups.add(screened)
            self._has_keyless_row |= bool(screened.keys.codes.min() < 0)
        letters = block.dead_letters(screened.faults)
        outputs: list[Output] = [self._outcomes.reject(letter) for letter in letters]
        if filtered := block.roles.length - screened.length - len(letters):
            self._outcomes.filtered.inc(filtered)
            outputs += self._filter_finding()
        return outputs

    def _drain(self) -> list[Output]:
        """Count the rows that have been summed, and hand their sums on."""
        if not self._row_count:
            return []
        model = Accumulator.from_state(self._state) if self._groups is None else self._groups
        used = self._row_count - model.n_missing
        self._outcomes.used.inc(used)
        self._outcomes.missing.inc(model.n_missing)

        names = [own_name(label, self._description) for label in model.missing]
        inputs = {*self._columns, *model.features, *model.targets}  # a formula's terms among them
        lacking = [name for name in names if name in inputs]
        outputs = self._findings(used > 0, lacking, self._has_keyless_row)
        if isinstance(model, Grouped):
            outputs += [self._for_combine(key, model[key]) for key in model]
        else:
            outputs.append(self._for_combine(None, model))
        self._forget_sums()
        return outputs

    def _take_other(self, pair_key: object, value: object) -> list[Output]:
        """For neither a row nor a table. A state's rows were counted by the job that made it."""
        if isinstance(value, Grouped):
            return self._take_groups(value)
        if not isinstance(value, Model):
            return [self._reject_other(pair_key, value)]
        if not isinstance(value, Accumulator):
            raise StateError(f"a {type(value).__name__} cannot merge")
        key = plain_key(pair_key)
        if self._is_keyed and key is None:
            raise StateError("an Accumulator has no key: merge onto a state that was fitted by key")
        return [self._for_combine(key, value)]

    def _take_groups(self, groups: Grouped) -> list[Output]:
        if not self._is_keyed:
            return [self._for_combine(None, groups.total())]
        key_names = self._description.keys
        if key_names and groups.key_names not in ((), key_names):
            raise StateError(f"the states differ in their keys: {groups.key_names} and {key_names}")
        parts = [(key, groups[key]) for key in groups]
        if parts:
            # The ledger covers all the keys. One of them carries it, and `WriteState` puts it back.
            _, carrier = parts[0]
            carrier.add(None, groups.ledger)
        return [self._for_combine(key, part, is_saved=True) for key, part in parts]


class ScreenEach(_PreCombine):
    """Right under any windowing: each output keeps its element's timestamp, windows and pane.

    It asks for no window, so Beam calls it once for a row that is in several.
    """

    def process(self, element: Any, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        pair_key, value = self._split(element)
        self._require_stamp_for_windows(value, timestamp)
        row = as_row(value)
        if row is None:
            yield from self._take_many(pair_key, value, timestamp)
            return
        try:
            (key, lacking, passes), cells = self._check(pair_key, row, timestamp)
        except DataError as error:
            yield self._reject_row(pair_key, row, error)
            return
        if not passes:
            yield from self._filter_finding()
            return
        if not self._has_used_a_row:
            yield from self._findings(key is not None and not lacking, lacking, key is None)
        if key is not None:
            yield self._for_combine(key, cells)

    def _take_many(self, pair_key: object, value: object, timestamp: Any) -> list[Output]:
        if not is_table(value):
            return self._take_other(pair_key, value)
        block = self._block_of_table(pair_key, value)
        screened = self._screen(block)
        if self._is_windowed and screened.times is not None:
            check_block_fits(self._windows, timestamp, screened.times, self._description.time)
        return self._add(block, screened) + self._drain()


class SumBundle(_PreCombine):
    """For one global window and one pane: a bundle's rows are screened and summed in blocks."""

    def start_bundle(self) -> None:
        super().start_bundle()
        self._rows: list[RawRow] = []
        self._pair_keys: list[object] = []

    def process(self, element: Any) -> Iterable[Any] | None:
        if type(element) is not dict or self._in_pairs:
            pair_key, value = self._split(element)
            element = as_row(value)
            if element is None:
                return self._take_many(pair_key, value)
            self._pair_keys.append(pair_key)
        rows = self._rows
        rows.append(element)
        return self._flush() if len(rows) >= ROWS_AT_ONCE else None

    def _take_many(self, pair_key: object, value: object) -> list[Output]:
        if is_table(value):
            return self._take_block(self._block_of_table(pair_key, value))
        return self._take_other(pair_key, value)

    def _take_block(self, block: Block) -> list[Output]:
        outputs = self._add(block, self._screen(block))
        if self._groups is not None and len(self._groups) > _MOST_KEYS:
            outputs += self._drain()
        return outputs

    def _flush(self) -> list[Output]:
        if not self._rows:
            return []
        block = Block.of_rows(self._description, self._rows)
        if self._in_pairs:
            block = block.with_pair_keys(self._pair_keys)
        self._rows = []
        self._pair_keys = []
        return self._take_block(block)

    def finish_bundle(self) -> Iterator[Any]:
        for output in self._flush() + self._drain():
            if isinstance(output, TaggedOutput):
                yield TaggedOutput(output.tag, GlobalWindows.windowed_value(output.value))
            else:
                yield GlobalWindows.windowed_value(output)
