"""Running a formula's program on one dict, with no bytecode in between."""

from typing import Annotated

from streamols.kernels.compiler import entry_point, inlined
from streamols.kernels.formula.instructions import INSTRUCTION_SIZE
from streamols.kernels.formula.interpreter import execute
from streamols.kernels.gate import Floats, Ints, Requires
from streamols.kernels.pyobjects.cpython import address_of, dict_type, type_of
from streamols.kernels.pyobjects.fields import FieldTable, read_any, read_each_field, read_field
from streamols.kernels.simd.arrays import Array
from streamols.kernels.simd.memory import get, store

GIVEN_FIELDS = 2  # the weight and the time, which come before any targets


@inlined
def _calculate_row(
    out: Array,
    code: Array,
    memory: Array,
    first_register: int,
    outputs: Array,
    fields: Array,
    x: int,
) -> bool:
    """`memory` is the constants, then the registers. Says whether a table lacked a key."""
    registers = memory[first_register:]
    read_each_field(registers, fields, x)
    met_unknown = execute(code, memory, registers, 1, 1)
    for at in range(len(outputs)):
        store(out, at, get(registers, outputs[at]))
    return met_unknown


@entry_point
def formula_filler(
    code: Annotated[Ints, "instruction_count", str(INSTRUCTION_SIZE)],
    memory: Annotated[Floats, ">= first_register + field_count"],
    first_register: Annotated[int, Requires("first_register >= 0")],
    outputs: Annotated[Ints, "output_count"],
    out: Annotated[Floats, ">= output_count"],
    fields: FieldTable,
    x: object,
) -> None:
    """Write a program's outputs for the dict `x` into `out`."""
    _calculate_row(out, code, memory, first_register, outputs, fields, address_of(x))


@entry_point
def formula_reader(
    code: Annotated[Ints, "instruction_count", str(INSTRUCTION_SIZE)],
    memory: Annotated[Floats, ">= first_register + field_count - given"],
    first_register: Annotated[int, Requires("first_register >= 0")],
    outputs: Annotated[Ints, "output_count"],
    matrix: Annotated[Floats, "row_count", ">= given + output_count"],
    fields: FieldTable,
    given: Annotated[int, Requires("0 <= given <= field_count and given != 1")],
    limit: float,
    row: int,
    x: object,
    y: object,
    w: object,
    t: object,
) -> bool:
    """Fill a row of `matrix` from the dict `x`.

    The first `given` fields, if there are any, are read from w, t and y, and start the row. The
    other fields are the program's inputs, and its outputs follow in the row.

    False for an x that is no dict, a key that a table lacks, a negative weight, or a value that
    reaches `limit`.
    """
    if type_of(address_of(x)) != dict_type():
        return False
    out = matrix[row]
    if given:
        store(out, 0, read_field(fields[0], address_of(w)))
        store(out, 1, read_field(fields[1], address_of(t)))
        if get(out, 0) < 0.0:
            return False
    targets = fields[GIVEN_FIELDS:given]
    if len(targets) and read_any(out[GIVEN_FIELDS:], targets, address_of(y)) != 0:
        return False
    inputs = fields[given:]
    is_odd = _calculate_row(
        out[given:], code, memory, first_register, outputs, inputs, address_of(x)
    )
    for at in range(given + len(outputs)):
        is_odd |= abs(get(out, at)) >= limit
    return not is_odd
