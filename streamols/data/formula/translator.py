"""From expressions to the instructions that work them out."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from streamols.data.formula import functions
from streamols.data.formula.functions import Fourier, Polynomial, Spline
from streamols.data.formula.syntax import (
    Call,
    ColumnName,
    ListLiteral,
    Node,
    NumberLiteral,
    Operation,
    TextLiteral,
)
from streamols.data.formula.time_zones import offset_changes
from streamols.data.values import to_number
from streamols.kernels.formula import instructions as ins

_OF_TWO = {
    **{"+": ins.ADD, "-": ins.SUBTRACT, "*": ins.MULTIPLY, "/": ins.DIVIDE, "**": ins.POWER},
    **{"%": ins.MODULO, "//": ins.FLOOR_DIVIDE, "and": ins.AND, "or": ins.OR},
    **{"==": ins.EQUAL, "<": ins.LESS, "<=": ins.LESS_OR_EQUAL},
}
_OF_ONE = {
    **{"log": ins.LOG, "log1p": ins.LOG1P, "log2": ins.LOG2, "log10": ins.LOG10, "exp": ins.EXP},
    **{"sqrt": ins.SQRT, "abs": ins.ABS, "sin": ins.SIN, "cos": ins.COS, "floor": ins.FLOOR},
}
_MIRRORED = {">": "<", ">=": "<="}
_NEGATED = {"!=": "==", "not in": "in"}
_THURSDAY = 3.0  # the weekday of 1 January 1970, where Monday is 0


@dataclass(frozen=True)
class NumberInput:
    """A raw column that must hold numbers or times."""

    column: Hashable


@dataclass(frozen=True)
class TimeInput:
    """The model's own time column, which may be in another unit than seconds."""

    column: Hashable


@dataclass(frozen=True)
class MatchInput:
    """1 where a raw column holds one of some labels, and 0 where it holds another."""

    column: Hashable
    labels: frozenset[str]


@dataclass(frozen=True)
class FeatureInput:
    """A raw column that is a feature of the sums as it stands: a number, or a level's code."""

    column: Hashable
    feature: Hashable


Input = NumberInput | TimeInput | MatchInput | FeatureInput


class Translator:
    """Gathers instructions, each distinct one once. Its methods return the result's register.

    Until `finished_code` numbers them first, inputs have the registers -1, -2 and so on.

    Args:
        time_column: The model's time column. Calendar terms and dates need it in seconds.
    """

    def __init__(self, time_column: Hashable = None) -> None:
        self.inputs: dict[Input, int] = {}
        self.constants: list[float] = []
        self.written_registers = 0
        self._time_column = time_column
        self._code: dict[Hashable, tuple[int, ...]] = {}

    def read(self, source: Input) -> int:
        return self.inputs.setdefault(source, -1 - len(self.inputs))

    def final_register(self, register: int) -> int:
        return -1 - register if register < 0 else len(self.inputs) + register

    def finished_code(self) -> list[tuple[int, ...]]:
        return [
            (operation, *map(self.final_register, (out, a, b)), table, length)
            for operation, out, a, b, table, length in self._code.values()
        ]

    def emit(
        self,
        operation: int,
        a: int = 0,
        b: int | None = None,
        table: Sequence[float] = (),
        *,
        length: int = 0,
        writes: int = 1,
    ) -> int:
        b = a if b is None else b
        key = (operation, a, b, tuple(table), length)
        if key not in self._code:
            out = self.written_registers
            self._code[key] = (operation, out, a, b, len(self.constants), length)
            self.constants.extend(table)
            self.written_registers += max(writes, 1)
        return self._code[key][ins.OUT]

    def constant(self, value: float) -> int:
        return self.emit(ins.CONSTANT, table=[value])

    def with_constant(self, operation: int, register: int, value: float) -> int:
        return self.emit(operation, register, self.constant(value))

    def look_up(self, key: int, values: Mapping[float, float]) -> int:
        keys = sorted(values)
        table = keys + [values[each] for each in keys]
        return self.emit(ins.LOOK_UP, key, table=table, length=len(keys))

    def value(self, node: Node) -> int:
        """An expression that gives one number for each row."""
        if isinstance(node, ColumnName):
            return self.read(NumberInput(node.name))
        if isinstance(node, NumberLiteral):
            return self.constant(node.value)
        if isinstance(node, TextLiteral):
            if (seconds := _as_time(node)) is None:
                raise node.error("text can only be compared with a column, by ==, != or in")
            return self.constant(seconds)
        if isinstance(node, Call):
            return self._call(node)
        if isinstance(node, Operation):
            return self._operation(node, node.operator)
        raise node.error("a list goes only after 'in', or in knots=")

    def _seconds(self, node: Node) -> int:
        """An expression that is used as a time."""
        if isinstance(node, ColumnName) and node.name == self._time_column:
            return self.read(TimeInput(node.name))
        return self.value(node)

    def _operation(self, node: Operation, operator: str) -> int:
        if operator == "negative":
            return self.emit(ins.SUBTRACT, self.constant(0.0), self.value(node.operands[0]))
        if operator == "not":
            return self.with_constant(ins.EQUAL, self.value(node.operands[0]), 0.0)
        if operator in _NEGATED:
            return self.with_constant(ins.EQUAL, self._operation(node, _NEGATED[operator]), 0.0)
        left, right = node.operands
        if operator == "in":
            if not isinstance(right, ListLiteral):
                raise right.error("a list goes after 'in', such as [1, 2] or ['a', 'b']")
            return self._is_in(left, right.items)
        if operator == "==" and isinstance(right, TextLiteral):
            return self._is_in(left, [right])
        if operator == "==" and isinstance(left, TextLiteral):
            return self._is_in(right, [left])
        has_date = isinstance(left, TextLiteral) or isinstance(right, TextLiteral)
        a, b = map(self._seconds if has_date else self.value, (left, right))
        if operator in _MIRRORED:
            return self.emit(_OF_TWO[_MIRRORED[operator]], b, a)
        return self.emit(_OF_TWO[operator], a, b)

    def _is_in(self, subject: Node, items: Sequence[Node]) -> int:
        numbers = []
        labels = []
        for item in items:
            number = _as_time(item) if isinstance(item, TextLiteral) else functions.number_in(item)
            if number is None and not isinstance(item, TextLiteral):
                raise item.error("this must be a number, or text in quotes")
            numbers += [] if number is None else [number]
            labels.append(item.value if isinstance(item, TextLiteral) else str(item))
            if isinstance(item, NumberLiteral) and item.value in (0.0, 1.0):
                labels.append(str(bool(item.value)))  # as in Python, True is 1
        if len(numbers) == len(items):
            has_dates = any(isinstance(item, TextLiteral) for item in items)
            values = self._seconds(subject) if has_dates else self.value(subject)
            return self.emit(ins.IS_IN, values, table=sorted(numbers), length=len(numbers))
        if not isinstance(subject, ColumnName):
            raise subject.error("only a column itself can be compared with text")
        return self.read(MatchInput(subject.name, frozenset(labels)))

    def _call(self, call: Call) -> int:
        arguments = functions.arguments_of(call)
        function = call.bare_function
        if function == "I":
            return self.value(arguments["x"])
        if function in _OF_ONE:
            return self.emit(_OF_ONE[function], self.value(arguments["x"]))
        if function not in functions.CALENDAR:
            raise call.error(
                f"{function}(...) must be a term of its own, not part of a calculation"
            )
        time = self._seconds(arguments["t"])
        if zone := functions.zone_of(arguments):
            changes, offsets = offset_changes(zone)
            offset = self.emit(ins.STEP, time, table=[*changes, *offsets], length=len(changes))
            time = self.emit(ins.ADD, time, offset)
        if function == "month":
            return self.emit(ins.MONTH, time)
        if function == "hour":
            hours = self.with_constant(ins.FLOOR_DIVIDE, time, 3600.0)
            return self.with_constant(ins.MODULO, hours, 24.0)
        days = self.with_constant(ins.FLOOR_DIVIDE, time, 86_400.0)
        return self.with_constant(ins.MODULO, self.with_constant(ins.ADD, days, _THURSDAY), 7.0)

    def values(self, node: Node) -> list[int]:
        """An expression that may be a basis, and so give several numbers for each row."""
        if not (isinstance(node, Call) and node.bare_function in functions.BASES):
            return [self.value(node)]
        basis = functions.basis_of(node)
        if isinstance(basis, Polynomial):
            return self._powers(self.value(basis.x), basis)
        if isinstance(basis, Spline):
            return self._splines(self.value(basis.x), basis)
        x = self._seconds(basis.x) if basis.is_in_seconds else self.value(basis.x)
        return self._waves(x, basis)

    def _powers(self, x: int, basis: Polynomial) -> list[int]:
        if basis.center:
            x = self.with_constant(ins.SUBTRACT, x, basis.center)
        higher = [self.with_constant(ins.POWER, x, float(n)) for n in range(2, basis.degree + 1)]
        return [x, *higher]

    def _splines(self, x: int, basis: Spline) -> list[int]:
        table = [float(basis.degree), *basis.knots]
        count = len(basis.knots) - basis.degree - 1
        first = self.emit(ins.SPLINE, x, table=table, length=len(table), writes=count)
        return list(range(first + (not basis.has_first), first + count))

    def _waves(self, x: int, basis: Fourier) -> list[int]:
        # The remainder is exact, so a large time loses no digits.
        phase = self.with_constant(ins.MODULO, x, basis.period)
        waves = []
        for turns in range(1, basis.terms + 1):
            angle = self.with_constant(ins.MULTIPLY, phase, math.tau * turns / basis.period)
            waves += [self.emit(ins.SIN, angle), self.emit(ins.COS, angle)]
        return waves


def _as_time(text: TextLiteral) -> float | None:
    """Seconds since 1970, if the text is a date such as '2024-01-31' or '2024-01-31 09:30'."""
    if text.value[4:5] != "-" or text.value[7:8] != "-":
        return None
    try:
        return to_number(dt.datetime.fromisoformat(text.value), None)
    except ValueError:
        return None
