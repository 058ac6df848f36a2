"""The CombineFn, its accumulator, and that accumulator's coder."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import apache_beam as beam

from streamols.beam.blocks import (
    ROWS_AT_ONCE,
    Block,
    block_of_rows,
    block_of_table,
    empty_state,
    is_table,
)
from streamols.beam.formula import NEEDS_TIME, Formula, Names, Row, as_row, not_a_row
from streamols.errors import DataError
from streamols.models.accumulator import Accumulator
from streamols.models.model import from_bytes
from streamols.state.state import State

_FEW_ROWS = 8  # which are smaller, and far quicker to encode, than their sums
_MOST_WAITING_ROWS, _LEAST_BLOCK = 200_000, 32


class Partial:
    """Sums, if there are any yet, and rows that wait to join them. A `State` never changes."""

    __slots__ = ("rows", "state")

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.state: State | None = None

    def __getstate__(self) -> tuple[bytes, list[Row]]:
        return Accumulator.from_state(self.state).to_bytes() if self.state else b"", self.rows

    def __setstate__(self, parts: tuple[bytes, list[Row]]) -> None:
        saved, self.rows = parts
        self.state = from_bytes(saved).state() if saved else None


class PartialCoder(beam.coders.Coder):
    """The sums in the saved format, then the waiting rows as Beam encodes dicts."""

    _parts = beam.coders.FastPrimitivesCoder()

    def encode(self, value: Partial) -> bytes:
        return self._parts.encode(value.__getstate__())

    def decode(self, encoded: bytes) -> Partial:
        partial = Partial()
        partial.__setstate__(self._parts.decode(encoded))
        return partial

    def to_type_hint(self) -> type:
        return Partial


class OLSCombineFn(beam.CombineFn):
    """Combines rows into an `Accumulator`, whatever their order, bundles or workers.

    An element is a dict, `beam.Row` or NamedTuple; an Arrow table or a frame; or an `Accumulator`.
    None is changed. A CombineFn has no second output, so a bad row raises `DataError`:
    `FitGlobally` and `FitPerKey` set such rows aside instead.

    Args:
        target: The column to predict, or several.
        features: The columns to predict it from. All but `categories` must be numeric.
        weight: The column of weights.
        time: The column of event times, which `half_life` needs.
        **options: Those of `Accumulator`.

    >>> fn = OLSCombineFn("y", ["x"])
    >>> fn.apply([{"x": 1, "y": 3}, beam.Row(x=2, y=5)]).solve().coef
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
        if self._formula.description.half_life and time is None:
            raise ValueError(NEEDS_TIME.format("a CombineFn sees no timestamps"))
        self._count_open(0)

    def _count_open(self, count: int) -> None:
        """Beam holds accumulators with no limit in bytes, so the more, the fewer rows in each."""
        self._open = count
        self._block = min(max(_MOST_WAITING_ROWS // (count + 1), _LEAST_BLOCK), ROWS_AT_ONCE)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_empty"}

    @cached_property
    def _empty(self) -> State:
        return empty_state(self._formula)

    def create_accumulator(self) -> Partial:
        self._count_open(self._open + 1)
        return Partial()

    def add_input(self, partial: Partial, element: Any) -> Partial:
        if type(element) is not dict:
            if (row := as_row(element)) is None:
                return self._add_whole(partial, element)
            element = row
        rows = partial.rows
        rows.append(element)
        return partial if len(rows) < self._block else self._flush(partial)

    def _add_whole(self, partial: Partial, element: Any) -> Partial:
        if isinstance(element, Accumulator):
            partial.state = (partial.state or self._empty).merged(element.state())
        elif is_table(element):
            self._add_block(partial, block_of_table(self._formula, element))
        else:
            raise not_a_row(element)
        return partial

    def _add_block(self, partial: Partial, block: Block) -> None:
        if block.rejected:
            raise DataError(block.rejected[0].reason)
        partial.state = block.added_to(partial.state or self._empty)

    def _flush(self, partial: Partial) -> Partial:
        if partial.rows:
            self._add_block(partial, block_of_rows(self._formula, partial.rows))
            partial.rows = []
        return partial

    def merge_accumulators(self, partials: Iterable[Partial]) -> Partial:
        total = Partial()
        for partial in partials:
            if partial.state:
                total.state = total.state.merged(partial.state) if total.state else partial.state
            total.rows += partial.rows
            if len(total.rows) >= ROWS_AT_ONCE:
                self._flush(total)
        return self._flush(total) if len(total.rows) > _FEW_ROWS else total

    def compact(self, partial: Partial) -> Partial:
        self._count_open(0)
        if partial.state or len(partial.rows) > _FEW_ROWS:
            return self._flush(partial)
        partial.rows = list(map(self._formula.clean, partial.rows))  # without the unused columns
        return partial

    def extract_output(self, partial: Partial) -> Any:
        self._count_open(0)
        return Accumulator.from_state(self._flush(partial).state or self._empty)

    def get_accumulator_coder(self) -> PartialCoder:
        return PartialCoder()
