"""One interpreter for formulas, so that a new formula compiles nothing.

It takes a program an instruction at a time, and each instruction over a whole block of rows, which
is a few hundred for a table and one for an event. Both therefore get the very same values.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streamols.kernels.columns.block_loader import AddressTable, load_block
from streamols.kernels.columns.rows import Column, address_table
from streamols.kernels.compiler import helper, inlined, kernel
from streamols.kernels.formula import instructions as ins
from streamols.kernels.gate import Floats, Ints, Requires
from streamols.kernels.simd.arrays import Array, fill
from streamols.kernels.simd.memory import get, store
from streamols.kernels.simd.vectors import LANES
from streamols.kernels.threads import in_parts

_FLOATS_IN_A_BLOCK = 16_384
_MOST_ROWS_IN_A_BLOCK = 256
_DAYS_IN_400_YEARS = 146_097


class Program(NamedTuple):
    """The inputs are in the first registers, and the results in the registers `outputs`."""

    code: Annotated[Ints, "instruction_count", "ins.INSTRUCTION_SIZE"]
    constants: Annotated[Floats, "constant_count"]
    outputs: Annotated[Ints, "output_count"]
    registers: int


@inlined
def _month(seconds: float) -> float:
    """Years are counted from 1 March, so that a leap day comes last and shifts no month."""
    day = (np.floor(seconds / 86_400.0) + 719_468.0) % _DAYS_IN_400_YEARS
    year = (day - day // 1460.0 + day // 36_524.0 - day // 146_096.0) // 365.0
    day_of_year = day - (365.0 * year + year // 4.0 - year // 100.0)
    return ((5.0 * day_of_year + 2.0) // 153.0 + 2.0) % 12.0 + 1.0


@inlined
def _of_two(operation: int, a: float, b: float) -> float:
    if operation == ins.MULTIPLY:
        return a * b
    if operation == ins.ADD:
        return a + b
    if operation == ins.SUBTRACT:
        return a - b
    if operation == ins.DIVIDE:
        return a / b
    if operation == ins.POWER:
        return a * a if b == 2.0 else a**b
    if operation == ins.MODULO:
        return a % b
    if operation == ins.FLOOR_DIVIDE:
        return a // b
    if operation == ins.EQUAL:
        return 1.0 if a == b else 0.0
    if operation == ins.LESS:
        return 1.0 if a < b else 0.0
    if operation == ins.LESS_OR_EQUAL:
        return 1.0 if a <= b else 0.0
    if operation == ins.AND:
        return 1.0 if a and b else 0.0
    return 1.0 if a or b else 0.0


@inlined
def _of_one(operation: int, a: float) -> float:
    if operation == ins.LOG:
        return np.log(a)
    if operation == ins.LOG1P:
        return np.log1p(a)
    if operation == ins.LOG2:
        return np.log2(a)
    if operation == ins.LOG10:
        return np.log10(a)
    if operation == ins.EXP:
        return np.exp(a)
    if operation == ins.SQRT:
        return np.sqrt(a)
    if operation == ins.ABS:
        return abs(a)
    if operation == ins.SIN:
        return np.sin(a)
    if operation == ins.COS:
        return np.cos(a)
    if operation == ins.FLOOR:
        return np.floor(a)
    if operation == ins.MONTH:
        return _month(a)
    return a


@inlined
def _not_finite(operation: int, a: float, b: float) -> float:
    """The result where it or an operand is not finite. One sure operand can settle a condition."""
    if operation == ins.AND and (a == 0.0 or b == 0.0):
        return 0.0
    if operation == ins.OR and (0.0 < abs(a) < np.inf or 0.0 < abs(b) < np.inf):
        return 1.0
    if a != a or b != b or operation == ins.MISSING_IF_BAD:
        return np.nan
    return np.inf


@inlined
def _calculate(operation: int, out: Array, left: Array, right: Array, rows: int) -> None:
    for row in range(rows):
        a = get(left, row)
        b = get(right, row)
        result = _of_two(operation, a, b) if operation < ins.LOG else _of_one(operation, a)
        if not (abs(result) < np.inf and abs(a) < np.inf and abs(b) < np.inf):
            result = _not_finite(operation, a, b)
        store(out, row, result)


@inlined
def _last_not_above(table: Array, length: int, value: float) -> int:
    """The place of the last entry that is not above `value`, or 0. It has no branch to predict."""
    at = 0
    while length > 1:
        half = length >> 1
        at += half if get(table, at + half) <= value else 0
        length -= half
    return at


@inlined
def _search(operation: int, out: Array, keys: Array, table: Array, length: int, rows: int) -> bool:
    """Returns whether LOOK_UP met a key that its table lacks."""
    met_unknown = False
    for row in range(rows):
        key = get(keys, row)
        result = key
        if abs(key) < np.inf:
            at = _last_not_above(table, length, key)
            is_there = length > 0 and get(table, at) == key
            if operation == ins.IS_IN:
                result = 1.0 if is_there else 0.0
            elif is_there or operation == ins.STEP:
                result = get(table, length + at)
            else:
                result = np.nan
                met_unknown = True
        store(out, row, result)
    return met_unknown


@inlined
def _spline(out: Array, pitch: int, values: Array, table: Array, length: int, rows: int) -> None:
    """The Cox-de Boor recurrence, on the few basis functions that are not 0 at each value."""
    degree = int(get(table, 0))
    knots = table[1:]
    count = length - degree - 2
    for function in range(count):
        fill(out, function * pitch, function * pitch + rows, 0.0)
    for row in range(rows):
        x = get(values, row)
        if not get(knots, 0) <= x <= get(knots, count):
            for function in range(count):
                store(out, function * pitch + row, np.inf if x == x else np.nan)
            continue
        span = _last_not_above(knots, count, x)
        first = (span - degree) * pitch + row
        store(out, first, 1.0)
        for order in range(1, degree + 1):
            carried = 0.0
            for at in range(order):
                right = get(knots, span + at + 1) - x
                left = x - get(knots, span + at + 1 - order)
                share = get(out, first + at * pitch) / (right + left)
                store(out, first + at * pitch, carried + right * share)
                carried = left * share
            store(out, first + order * pitch, carried)


@inlined
def _spread(out: Array, pitch: int, cells: Array, values: Array, count: int, rows: int) -> None:
    for cell in range(count):
        fill(out, cell * pitch, cell * pitch + rows, 0.0)
    for row in range(rows):
        own = get(cells, row)
        if own < count:
            store(out, int(own) * pitch + row, get(values, row))
        else:  # missing or bad, and so is every column
            for cell in range(count):
                store(out, cell * pitch + row, own)


@helper
def execute(code: Array, constants: Array, registers: Array, pitch: int, rows: int) -> bool:
    """Run a program on registers that lie `pitch` apart. Says whether a table lacked a key."""
    met_unknown = False
    for at in range(len(code)):
        operation = code[at, ins.OPERATION]
        out = registers[code[at, ins.OUT] * pitch :]
        a = registers[code[at, ins.A] * pitch :]
        b = registers[code[at, ins.B] * pitch :]
        table = constants[code[at, ins.TABLE] :]
        length = code[at, ins.LENGTH]
        if operation < ins.CONSTANT:
            _calculate(operation, out, a, b, rows)
        elif operation == ins.CONSTANT:
            fill(out, 0, rows, get(table, 0))
        elif operation == ins.SPLINE:
            _spline(out, pitch, a, table, length, rows)
        elif operation == ins.SPREAD:
            _spread(out, pitch, a, b, length, rows)
        else:
            met_unknown |= _search(operation, out, a, table, length, rows)
    return met_unknown


@kernel
def _run_blocks(
    results: Annotated[Floats, "len(program.outputs)", ">= stop"],
    program: Program,
    table: Annotated[AddressTable, Requires("table.width <= program.registers")],
    start: int,
    stop: Annotated[int, Requires("0 <= start <= stop <= table.rows")],
    pitch: Annotated[int, Requires("pitch > 0 and pitch % LANES == 0")],
    registers: Annotated[Floats, "program.registers * pitch"],
) -> tuple[bool, bool]:
    met_unknown = False
    met_bad = False
    for first in range(start, stop, pitch):
        rows = min(pitch, stop - first)
        load_block(registers, pitch, table.addresses, first, rows)
        met_unknown |= execute(program.code, program.constants, registers, pitch, rows)
        for output in range(len(results)):
            source = registers[program.outputs[output] * pitch :]
            result = results[output, first:]
            for row in range(rows):
                store(result, row, get(source, row))
                met_bad |= abs(get(source, row)) == np.inf
    return met_unknown, met_bad


class Outcome(NamedTuple):
    """`results` has a row for each output. The flags say whether it needs a closer look."""

    results: Array
    met_unknown: bool
    met_bad: bool


def run_program(program: Program, inputs: list[Column], count: int) -> Outcome:
    """Run a program on `count` rows of its inputs."""
    results = np.empty((len(program.outputs), count))
    table = address_table(inputs)
    vectors = min(_FLOATS_IN_A_BLOCK // program.registers, _MOST_ROWS_IN_A_BLOCK, count) // LANES
    pitch = LANES * (vectors | 1)  # an odd number, so that registers do not share cache sets

    def work(start: int, stop: int) -> tuple[bool, bool]:
        registers = np.empty(program.registers * pitch)
        return _run_blocks(results, program, table, start, stop, pitch, registers)

    flags = in_parts(work, count, count * 3.0 * program.registers)
    return Outcome(results, any(unknown for unknown, _ in flags), any(bad for _, bad in flags))
