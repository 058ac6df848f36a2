"""Moving numbers between flat float64 arrays and registers.

A double-double array keeps its high parts in its first half and its low parts in its second.
Every access is bounds-checked when `NUMBA_BOUNDSCHECK=1`.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import config

from streamols.kernels.compiler import intrinsic
from streamols.kernels.simd.arithmetic import Float, Pair
from streamols.kernels.simd.vectors import LANES, is_doubled, lanes_of, number, unwrap, wrap


def _pointers(
    context: Any, builder: ir.IRBuilder, array_type: Any, args: Any, lanes: int, doubled: bool
) -> list[ir.Value]:
    array, index = context.make_array(array_type)(context, builder, args[0]), args[1]
    plane = builder.lshr(array.nitems, index.type(1)) if doubled else array.nitems
    if config.BOUNDSCHECK:
        beyond = builder.icmp_signed(">", builder.add(index, index.type(lanes)), plane)
        with builder.if_then(builder.or_(beyond, builder.icmp_signed("<", index, index.type(0)))):
            context.call_conv.return_user_exc(builder, IndexError, ("vector out of bounds",))
    offsets = [index, builder.add(index, plane)] if doubled else [index]
    kind = context.get_value_type(number(lanes)).as_pointer()
    return [builder.bitcast(builder.gep(array.data, [at]), kind) for at in offsets]


def emit_load(
    context: Any, builder: ir.IRBuilder, array_type: Any, array: Any, index: Any, lanes: int = LANES
) -> Float:
    (pointer,) = _pointers(context, builder, array_type, (array, index), lanes, False)
    return Float(builder, builder.load(pointer, align=8))


def reader(lanes: int, doubled: bool) -> Any:
    """Define `read(array, index)` for numbers of one kind."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        pointers = _pointers(context, builder, signature.args[0], args, lanes, doubled)
        parts = [Float(builder, builder.load(pointer, align=8)) for pointer in pointers]
        return wrap(Pair(*parts) if doubled else parts[0])

    def read(_: Any, array: Any, index: Any) -> Any:
        return number(lanes, doubled)(array, types.intp), emit

    return intrinsic(read)


get = reader(1, doubled=False)  # unlike indexing, it spends nothing on negative indices
get_pair = reader(1, doubled=True)
load = reader(LANES, doubled=False)
load_pair = reader(LANES, doubled=True)


def _write(context: Any, builder: ir.IRBuilder, signature: Any, args: Any, value: Any) -> None:
    if not signature.args[0].mutable:
        raise TypeError("a kernel cannot write to a read-only array")
    parts = [value.high, value.low] if isinstance(value, Pair) else [value]
    pointers = _pointers(context, builder, signature.args[0], args, parts[0].lanes, len(parts) == 2)
    for part, pointer in zip(parts, pointers, strict=True):
        builder.store(part.value, pointer, align=8)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a number of any kind."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        _write(context, builder, signature, args, unwrap(builder, value, args[2]))

    return types.void(array, types.intp, value), emit


# A solver's arrays hold `width` problems side by side: LANES small ones, or one of any size. Its
# code is the same for both, because an entry of a lone problem is read into every lane.


def _entry_reader(doubled: bool) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        width = signature.args[2].count
        place = [args[0], builder.mul(args[1], args[1].type(width))]
        pointers = _pointers(context, builder, signature.args[0], place, width, doubled)
        parts = [Float(builder, builder.load(at, align=8)).widened(LANES) for at in pointers]
        return wrap(Pair(*parts) if doubled else parts[0])

    def read_entry(_: Any, array: Any, index: Any, problems: Any) -> Any:
        return number(LANES, doubled)(array, types.intp, problems), emit

    return intrinsic(read_entry)


entry = _entry_reader(doubled=False)
entry_pair = _entry_reader(doubled=True)

# The width is the length of a tuple, so that it is part of the type and known when compiling.
Problems = tuple[int, ...]
ONE_PROBLEM: Problems = (0,)
MANY_PROBLEMS: Problems = (0,) * LANES


@intrinsic
def set_entry(_: Any, array: Any, index: Any, problems: Any, value: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        item = unwrap(builder, value, args[3])
        if problems.count > 1:
            item = item.widened(LANES)
        elif lanes_of(value) > 1:
            item = Pair(item.high.lane(0), item.low.lane(0)) if is_doubled(value) else item.lane(0)
        place = [args[0], builder.mul(args[1], args[1].type(problems.count))]
        _write(context, builder, signature, place, item)

    return types.void(array, types.intp, problems, value), emit


def strided_reader(element: ir.Type, lanes: int, contiguous: bool = False) -> Any:
    """Define `read(address, stride)`, which converts a caller's numbers to float64."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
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

    def read(_: Any, address: Any, stride: Any) -> Any:
        return number(lanes)(types.intp, types.intp), emit

    return intrinsic(read)


@intrinsic
def copy_transposed(_: Any, array: Any, index: Any, pitch: Any, address: Any, stride: Any) -> Any:
    """Copy a square of float64 rows, `stride` bytes apart, to columns `pitch` floats apart."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        def nth(start: ir.Value, step: ir.Value, n: int) -> ir.Value:
            return builder.add(start, builder.mul(step, step.type(n)))

        kind, half = context.get_value_type(number(LANES)).as_pointer(), LANES // 2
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
    pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(function, [builder.inttoptr(address, pointer), flag(0), flag(2), flag(1)])
