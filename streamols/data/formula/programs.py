"""A translated program with its inputs, to run on a table's rows or on one dict."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from streamols.data.column import Distinct, Values, distinct
from streamols.data.conversion import each_distinct, feature_column, holds_times, number_column
from streamols.data.draft import Draft
from streamols.data.faults import FaultPolicy
from streamols.data.formula.translator import FeatureInput, Input, MatchInput, TimeInput, Translator
from streamols.data.names import locate
from streamols.data.schema import NUMERIC, ColumnType
from streamols.data.table import Table
from streamols.data.values import checked_number, is_missing, is_time, to_label
from streamols.errors import DataError
from streamols.kernels.columns.rows import ZEROS, column_of
from streamols.kernels.formula import instructions as ins
from streamols.kernels.formula.event_programs import formula_filler, formula_reader
from streamols.kernels.formula.interpreter import Outcome, Program, run_program
from streamols.kernels.pyobjects.fields import EventField, FieldReader

NEEDS_NAMES = "this model reads its columns by name, so pass a frame or a mapping"

# Gives the values of one input, for the rows in hand.
InputReader = Callable[[Input], np.ndarray]


def _match(source: MatchInput, value: object) -> float:
    if type(value) is str:
        return float(value in source.labels)
    if is_missing(value):
        return math.nan
    return float(to_label(value, source.column) in source.labels)


def field_of(source: Input, draft: Draft) -> EventField:
    """How one value of an input is read."""
    column = source.column
    if isinstance(source, FeatureInput):
        is_numeric = draft.column_types[source.feature] in NUMERIC
        feature = source.feature
        return EventField(column, lambda _, value: draft.cell(feature, value), math.nan, is_numeric)
    if isinstance(source, MatchInput):
        return EventField(column, lambda _, value: _match(source, value), math.nan, numeric=False)
    ticks = draft.description.ticks_per_second if isinstance(source, TimeInput) else 1.0

    def number(_: Hashable, value: object) -> float:
        return checked_number(value, column) / (1.0 if is_time(value) else ticks)

    return EventField(column, number, math.nan, numeric=ticks == 1.0)


class TableInputs:
    """Reads the inputs of some of a table's rows, each input once."""

    def __init__(
        self, draft: Draft, table: Table, start: int, stop: int, policy: FaultPolicy
    ) -> None:
        self._draft = draft
        self._table = table
        self._start = start
        self._stop = stop
        self._policy = policy
        self._read: dict[Input, np.ndarray] = {}

    def __call__(self, source: Input) -> np.ndarray:
        if source not in self._read:
            self.read_together([source])
        return self._read[source]

    def read_together(self, sources: Sequence[Input]) -> None:
        """Read some inputs ahead of their use, which is quicker than one by one."""
        wanted = [(self._place(source), self._is_label(source)) for source in sources]
        columns = self._table.columns(wanted, self._start, self._stop)
        for source, values in zip(sources, columns, strict=True):
            self._read[source] = self._converted(source, values)

    def _place(self, source: Input) -> int:
        if self._table.names is None:
            raise DataError(NEEDS_NAMES)
        return locate([source.column], self._table.names, sparse=False)[source.column]

    def _is_label(self, source: Input) -> bool:
        if isinstance(source, FeatureInput):
            return self._draft.column_types[source.feature] is ColumnType.CATEGORY
        return isinstance(source, MatchInput)

    def _converted(self, source: Input, values: Values) -> np.ndarray:
        draft = self._draft
        if isinstance(source, FeatureInput):
            return feature_column(draft, source.feature, values, self._start, self._policy)
        if isinstance(source, MatchInput):
            found = values if isinstance(values, Distinct) else distinct(values)
            return each_distinct(found, partial(_match, source), self._start, self._policy)
        numbers = number_column(values, source.column, self._start, self._policy)
        if isinstance(source, TimeInput) and not holds_times(values):
            return numbers.astype(np.float64) / draft.description.ticks_per_second
        return numbers


class RowInputs:
    """Reads the inputs of one row."""

    def __init__(self, draft: Draft, row: Callable[[Hashable], object]) -> None:
        self._draft = draft
        self._row = row

    def __call__(self, source: Input) -> np.ndarray:
        convert = field_of(source, self._draft).convert
        return np.array([convert(source.column, self._row(source.column))])


class Calculation:
    """The instructions of a translator, with the registers whose values are wanted."""

    def __init__(self, translator: Translator, outputs: Sequence[int]) -> None:
        self.inputs = list(translator.inputs)
        self.program = Program(
            np.array(translator.finished_code(), np.int64).reshape(-1, ins.INSTRUCTION_SIZE),
            np.array(translator.constants, np.float64),
            np.array(list(map(translator.final_register, outputs)), np.int64),
            len(self.inputs) + translator.written_registers + 1,  # never none
        )

    def run(self, read: InputReader, count: int) -> Outcome:
        inputs = [column_of(read(each)) for each in self.inputs]
        return run_program(self.program, inputs or [ZEROS], count)


class EventCalculation:
    """A calculation that fills one row of a matrix from a dict, in one call of a kernel.

    Args:
        given: Fields for the weight, the time and any targets, which then start the row.
    """

    def __init__(
        self, calculation: Calculation, draft: Draft, given: Sequence[EventField] = ()
    ) -> None:
        self._program = calculation.program
        self._fields = FieldReader(
            [*given, *(field_of(each, draft) for each in calculation.inputs)]
        )
        self.table = self._fields.table
        self.given = len(given)
        self._lock = threading.Lock()

    @cached_property
    def _own_row(self) -> tuple[np.ndarray, Callable[[dict[Hashable, object]], object]]:
        out = np.zeros(len(self._program.outputs))
        return out, self.filler(out)

    def values(self, row: dict[Hashable, object]) -> list[float]:
        """The outputs for a dict. Any thread may ask."""
        with self._lock:
            out, fill = self._own_row
            fill(row if type(row) is dict else dict(row))
            return out.tolist()

    def bind(self, matrix: np.ndarray, limit: float) -> Callable[..., bool]:
        """A function of (row, x, y, w, t). See `formula_reader`."""
        program = self._program_arguments()
        read = formula_reader.bind(**program, matrix=matrix, fields=self.table, given=self.given)
        arguments: list[Any] = [*program.values(), matrix, self.table, self.given, limit]
        return partial(read, *arguments)

    def filler(self, out: np.ndarray) -> Callable[[dict[Hashable, object]], object]:
        """A function that writes a dict's outputs into `out`. It is valid while this lives."""
        arguments: dict[str, Any] = self._program_arguments() | {"out": out, "fields": self.table}
        return partial(formula_filler.bind(**arguments), *arguments.values())

    def _program_arguments(self) -> dict[str, Any]:
        code, constants, outputs, registers = self._program
        return {
            "code": code,
            "memory": np.append(constants, np.zeros(registers)),
            "first_register": len(constants),
            "outputs": outputs,
        }
