"""Moving numbers between flat float64 arrays and registers.

A double-double array keeps its high parts in its first half and its low parts in its second.
Every access is bounds-checked when `NUMBA_BOUNDSCHECK=1`.
"""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import config
from numba.core.base import BaseContext
from numba.core.typing import Signature

from streamols.kernels.compiler import Compiled, Lowering, intrinsic
from streamols.kernels.simd.arithmetic import Float, Pair
from streamols.kernels.simd.vectors import LANES, lanes_of, number, unwrap, wrap


def _pointers(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Type,
    args: Sequence[ir.Value],
    lanes: int,
    doubled: bool,
) -> list[ir.Value]:
    """Pointers to the parts of the number at `args`, which are an array and an index."""
    array = context.make_array(array_type)(context, builder, args[0])
    index = args[1]
    plane = builder.lshr(array.nitems, index.type(1)) if doubled else array.nitems
    if config.BOUNDSCHECK:
        beyond = builder.icmp_signed(">", builder.add(index, index.type(lanes)), plane)
        with builder.if_then(builder.or_(beyond, builder.icmp_signed("<", index, index.type(0)))):
            context.call_conv.return_user_exc(builder, IndexError, ("vector out of bounds",))
    offsets = [index, builder.add(index, plane)] if doubled else [index]
    kind = context.get_value_type(number(lanes)).as_pointer()
    return [builder.bitcast(builder.gep(array.data, [at]), kind) for at in offsets]


def emit_load(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Type,
    array: ir.Value,
    index: ir.Value,
    lanes: int = LANES,
) -> Float:
    """Emit the load of `lanes` floats from `array[index]` on."""
    (pointer,) = _pointers(context, builder, array_type, (array, index), lanes, False)
    return Float(builder, builder.load(pointer, align=8))


def reader(lanes: int, doubled: bool) -> Compiled:
    """Define `read(array, index)` for numbers of one kind."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        pointers = _pointers(context, builder, signature.args[0], args, lanes, doubled)
        parts = [Float(builder, builder.load(pointer, align=8)) for pointer in pointers]
        return wrap(Pair(*parts) if doubled else parts[0])

    def read(_: object, array: types.Type, index: types.Type) -> Lowering:
        return number(lanes, doubled)(array, types.intp), emit

    return intrinsic(read)


# `get` reads one number and `load` a vector. Unlike indexing, they spend nothing on
# negative indices.
get = reader(1, doubled=False)
get_pair = reader(1, doubled=True)
load = reader(LANES, doubled=False)
load_pair = reader(LANES, doubled=True)


def _write(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    args: Sequence[ir.Value],
    value: Float | Pair,
) -> None:
    if not signature.args[0].mutable:
        raise TypeError("a kernel cannot write to a read-only array")
    parts = [value.high, value.low] if isinstance(value, Pair) else [value]
    pointers = _pointers(context, builder, signature.args[0], args, parts[0].lanes, len(parts) == 2)
    for part, pointer in zip(parts, pointers, strict=True):
        builder.store(part.value, pointer, align=8)


@intrinsic
def store(_: object, array: types.Type, index: types.Type, value: types.Type) -> Lowering:
    """Write a number of any kind."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        _write(context, builder, signature, args, unwrap(builder, value, args[2]))

    return types.void(array, types.intp, value), emit


# A solver's arrays hold `width` problems side by side: LANES small ones, or one of any size. Its
# code is the same for both, because an entry of a lone problem is read into every lane.


def _entry_reader(doubled: bool) -> Compiled:
    """Define `read(array, index, problems)`, which gives that entry of every problem."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        width = signature.args[2].count
        place = [args[0], builder.mul(args[1], args[1].type(width))]
        pointers = _pointers(context, builder, signature.args[0], place, width, doubled)
        parts = [Float(builder, builder.load(at, align=8)).widened(LANES) for at in pointers]
        return wrap(Pair(*parts) if doubled else parts[0])

    def read_entry(
        _: object, array: types.Type, index: types.Type, problems: types.Type
    ) -> Lowering:
        return number(LANES, doubled)(array, types.intp, problems), emit

    return intrinsic(read_entry)


entry = _entry_reader(doubled=False)
entry_pair = _entry_reader(doubled=True)

# The width is the length of a tuple, so that it is part of the type and known when compiling.
Problems = tuple[int, ...]
ONE_PROBLEM: Problems = (0,)
MANY_PROBLEMS: Problems = (0,) * LANES


def _first_lane(vector: Float | Pair) -> Float | Pair:
    if isinstance(vector, Pair):
        return Pair(vector.high.lane(0), vector.low.lane(0))
    return vector.lane(0)


@intrinsic
def set_entry(
    _: object, array: types.Type, index: types.Type, problems: types.Type, value: types.Type
) -> Lowering:
    """Write one entry of every problem. A lone problem takes the value's first lane."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        item = unwrap(builder, value, args[3])
        if problems.count > 1:
            item = item.widened(LANES)
        elif lanes_of(value) > 1:
            item = _first_lane(item)
        place = [args[0], builder.mul(args[1], args[1].type(problems.count))]
        _write(context, builder, signature, place, item)

    return types.void(array, types.intp, problems, value), emit


def strided_reader(element: ir.Type, lanes: int, contiguous: bool = False) -> Compiled:
    """Define `read(address, stride)`, which converts a caller's numbers to float64."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        address, stride = args
        kind = element if lanes == 1 else ir.VectorType(element, lanes)
        if contiguous or lanes == 1:
            value = builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)
        else:
            value = ir.Constant(kind, ir.Undefined)
            for lane in range(lanes):
                item = builder.load(builder.inttoptr(address, element.as_pointer()), align=1)
                value = builder.insert_element(value, item, ir.IntType(32)(lane))
                address = builder.add(address, stride)
        convert = builder.sitofp if isinstance(element, ir.IntType) else builder.fpext
        return convert(value, context.get_value_type(number(lanes)))

    def read(_: object, address: types.Type, stride: types.Type) -> Lowering:
        return number(lanes)(types.intp, types.intp), emit

    return intrinsic(read)


@intrinsic
def copy_transposed(
    _: object,
    array: types.Type,
    index: types.Type,
    pitch: types.Type,
    address: types.Type,
    stride: types.Type,
) -> Lowering:
    """Copy a square of float64 rows, `stride` bytes apart, to columns `pitch` floats apart."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        def nth(start: ir.Value, step: ir.Value, n: int) -> ir.Value:
            return builder.add(start, builder.mul(step, step.type(n)))

        kind = context.get_value_type(number(LANES)).as_pointer()
        half = LANES // 2
        pointers = [builder.inttoptr(nth(args[3], args[4], n), kind) for n in range(LANES)]
        rows = [Float(builder, builder.load(pointer, align=1)) for pointer in pointers]
        for _ in range(LANES.bit_length() - 1):  # each round is a perfect shuffle
            rows = [
                rows[n].shuffled(
                    [start + at // 2 + at % 2 * LANES for at in range(LANES)], rows[n + half]
                )
                for n in range(half)
                for start in (0, half)
            ]
        for n, column in enumerate(rows):
            _write(context, builder, signature, [args[0], nth(args[1], args[2], n)], column)

    return types.void(array, *[types.intp] * 4), emit


def emit_prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Ask for a cache line early. A prefetch never faults, so any address will do."""
    pointer = ir.IntType(8).as_pointer()
    flag = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(function, [builder.inttoptr(address, pointer), flag(0), flag(2), flag(1)])
