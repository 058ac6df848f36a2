"""The CombineFn, its accumulator, and that accumulator's coder."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self, Unpack

import apache_beam as beam

from streamols.beam.blocks import ROWS_AT_ONCE, Block
from streamols.beam.elements import as_row, is_table, not_a_row
from streamols.beam.model_arguments import (
    ModelOptions,
    describe,
    needs_time_column,
    without_stamp_column,
)
from streamols.beam.shuffle_keys import KeySpelling
from streamols.data.description import Description
from streamols.data.dict_rows import RawRow, cells_of
from streamols.data.names import Names
from streamols.data.row_screen import settled_schema
from streamols.data.screen import screen
from streamols.models.accumulator import Accumulator
from streamols.models.model import from_bytes
from streamols.state.state import State

_FEW_ROWS = 8  # so few are smaller than their sums, and far quicker to encode
_MOST_WAITING_ROWS = 200_000  # in all of a worker's open accumulators together
_LEAST_BLOCK = 32


class PartialFit:
    """What Beam calls the accumulator: sums, if there are any yet, and rows that wait to join them.

    A `State` is never changed, so several of these may share one.
    """

    __slots__ = ("rows", "state")

    def __init__(self) -> None:
        self.rows: list[RawRow] = []
        self.state: State | None = None

    def add_state(self, state: State) -> None:
        self.state = state if self.state is None else self.state.merged(state)

    def __getstate__(self) -> tuple[bytes, list[RawRow]]:
        if self.state is None:
            return b"", self.rows
        return Accumulator.from_state(self.state).to_bytes(), self.rows

    def __setstate__(self, parts: tuple[bytes, list[RawRow]]) -> None:
        saved, self.rows = parts
        self.state = from_bytes(saved).state() if saved else None


class PartialFitCoder(beam.coders.Coder):
    """Writes the sums in the saved format, and then the waiting rows as Beam encodes dicts."""

    _parts = beam.coders.FastPrimitivesCoder()

    def encode(self, value: PartialFit) -> bytes:
        return self._parts.encode(value.__getstate__())

    def decode(self, encoded: bytes) -> PartialFit:
        partial = PartialFit()
        partial.__setstate__(self._parts.decode(encoded))
        return partial

    def to_type_hint(self) -> type:
        return PartialFit


class OLSCombineFn(beam.CombineFn):
    """Combines rows into an `Accumulator`, whatever their order, bundles or workers.

    An element is a dict, `beam.Row` or NamedTuple; an Arrow table or a frame; or an `Accumulator`.
    None is changed. A CombineFn has no second output, so a bad row raises `DataError`:
    `FitGlobally` and `FitPerKey` set such rows aside instead.

    Args:
        target: The column to predict, or several.
        features: The columns to predict it from. All but `categories` must be numeric.
        formula: The model in place of those two, such as "log(fare) ~ miles * C(zone)". A column
            of text must be inside `C(...)` or in `categories`.
        where: Fit only the rows that pass a filter, such as "miles > 0".
        weight: The column of weights.
        time: The column of event times, which `half_life` needs.
        time_unit: "s", "ms", "us" or "ns", if `time` holds numbers. They become seconds.
        **options: Those of `Accumulator`.

    >>> fn = OLSCombineFn("y", ["x"])
    >>> fn.apply([{"x": 1, "y": 3}, beam.Row(x=2, y=5)]).solve().coef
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
        description = describe(
            target,
            features,
            options,
            formula=formula,
            where=where,
            weight=weight,
            time=time,
            time_unit=time_unit,
        )
        self._start(description)

    @classmethod
    def of_description(cls, description: Description) -> Self:
        """The CombineFn for a model that is already described, with no key columns."""
        fn = cls.__new__(cls)
        fn._start(description)
        return fn

    def _start(self, description: Description) -> None:
        super().__init__()
        if description.half_life and description.time is None:
            raise needs_time_column("a CombineFn sees no timestamps")
        self._description = description
        self._columns = description.columns
        self._set_open_count(0)

    def _set_open_count(self, count: int) -> None:
        """Beam puts no limit on the bytes in its open accumulators, so they share one here."""
        self._open_count = count
        share = _MOST_WAITING_ROWS // (count + 1)
        self._block_length = min(max(share, _LEAST_BLOCK), ROWS_AT_ONCE)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_empty"}

    @cached_property
    def _empty(self) -> State:
        return State.empty(settled_schema(self._description))

    def create_accumulator(self) -> PartialFit:
        self._set_open_count(self._open_count + 1)
        return PartialFit()

    def add_input(self, partial: PartialFit, element: Any) -> PartialFit:
        if type(element) is not dict:
            row = as_row(element)
            if row is None:
                self._add_many(partial, element)
                return partial
            element = row
        rows = partial.rows
        rows.append(element)
        if len(rows) >= self._block_length:
            self._flush(partial)
        return partial

    def _add_many(self, partial: PartialFit, element: Any) -> None:
        if isinstance(element, Accumulator):
            # Starting from the empty state refuses an accumulator of some other model.
            partial.state = (partial.state or self._empty).merged(element.state())
        elif is_table(element):
            self._add_block(partial, Block.of_table(self._description, element))
        else:
            raise not_a_row(element)

    def _add_block(self, partial: PartialFit, block: Block) -> None:
        state = partial.state or self._empty
        screened = screen(state.schema, block.roles)
        if screened.faults:
            raise screened.faults[0].error()
        partial.state = state.with_slabs(screened.slabs())

    def _flush(self, partial: PartialFit) -> None:
        if partial.rows:
            self._add_block(partial, Block.of_rows(self._description, partial.rows))
            partial.rows = []

    def merge_accumulators(self, partials: Iterable[PartialFit]) -> PartialFit:
        total = PartialFit()
        for partial in partials:
            if partial.state is not None:
                total.add_state(partial.state)
            total.rows += partial.rows
            if len(total.rows) >= ROWS_AT_ONCE:
                self._flush(total)
        if len(total.rows) > _FEW_ROWS:
            self._flush(total)
        return total

    def compact(self, partial: PartialFit) -> PartialFit:
        self._set_open_count(0)
        if partial.state is not None or len(partial.rows) > _FEW_ROWS:
            self._flush(partial)
        else:
            partial.rows = [cells_of(row, self._columns) for row in partial.rows]
        return partial

    def extract_output(self, partial: PartialFit) -> Any:
        self._set_open_count(0)
        self._flush(partial)
        accumulator = Accumulator.from_state(partial.state or self._empty)
        description = without_stamp_column(accumulator.description)
        if description is not accumulator.description:
            accumulator.describe_as(description)
        return accumulator

    def get_accumulator_coder(self) -> PartialFitCoder:
        return PartialFitCoder()


_SpeltFit = tuple[KeySpelling | None, PartialFit]


def _preferred(first: KeySpelling | None, second: KeySpelling | None) -> KeySpelling | None:
    if first is None or second is None:
        return first or second
    return min(first, second)


class KeyedCombineFn(beam.CombineFn):
    """Combines (spelling of the key, element) pairs into one spelling and one `Accumulator`."""

    def __init__(self, fit: OLSCombineFn) -> None:
        super().__init__()
        self._fit = fit

    def create_accumulator(self) -> _SpeltFit:
        return None, self._fit.create_accumulator()

    def add_input(self, held: _SpeltFit, pair: Any) -> _SpeltFit:
        spelling, partial = held
        new_spelling, element = pair
        return _preferred(spelling, new_spelling), self._fit.add_input(partial, element)

    def merge_accumulators(self, parts: Iterable[_SpeltFit]) -> _SpeltFit:
        spelling = None

        def partials() -> Iterable[PartialFit]:  # one at a time, since Beam may stream them
            nonlocal spelling
            for part_spelling, partial in parts:
                spelling = _preferred(spelling, part_spelling)
                yield partial

        total = self._fit.merge_accumulators(partials())
        return spelling, total

    def compact(self, held: _SpeltFit) -> _SpeltFit:
        spelling, partial = held
        return spelling, self._fit.compact(partial)

    def extract_output(self, held: _SpeltFit) -> Any:
        spelling, partial = held
        return spelling, self._fit.extract_output(partial)

    def get_accumulator_coder(self) -> beam.coders.Coder:
        return beam.coders.TupleCoder([beam.coders.FastPrimitivesCoder(), PartialFitCoder()])
