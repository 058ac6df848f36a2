"""Python objects inside kernels, so that reading an event runs no bytecode.

An object is known by its address, as `id` gives it, and is only borrowed: the caller keeps it
alive, and the kernel must hold the GIL. The calls are all in CPython's stable interface.
"""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import NativeValue, models, register_model, unbox

from streamols.kernels.compiler import Borrowed, Compiled, Lowering, intrinsic

_POINTER = cgutils.voidptr_t
_SIZE = cgutils.intp_t


register_model(Borrowed)(models.OpaqueModel)


@unbox(Borrowed)
def _borrow(kind: types.Type, value: ir.Value, unboxing: object) -> NativeValue:
    return NativeValue(value)


@intrinsic
def address_of(_: object, value: types.Type) -> Lowering:
    """The address of an entry point's `object` argument."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.ptrtoint(args[0], _SIZE)

    return types.intp(value), emit


@intrinsic
def type_of(_: object, address: types.Type) -> Lowering:
    """The address of the type of the object at `address`."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        found = context.get_python_api(builder).get_type(builder.inttoptr(args[0], _POINTER))
        return builder.ptrtoint(found, _SIZE)

    return types.intp(types.intp), emit


def _builtin_type(symbol: str) -> Compiled:
    """Define a function that gives the address of one of CPython's own types."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.ptrtoint(context.get_python_api(builder).get_c_object(symbol), _SIZE)

    def builtin_type(_: object) -> Lowering:
        return types.intp(), emit

    return intrinsic(builtin_type)


def _function(symbol: str, result: ir.Type, *parameters: ir.Type, raises: bool = False) -> Compiled:
    """Define a call. One that `raises` passes on the exception behind a null result."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        kind = ir.FunctionType(result, parameters)
        function = cgutils.get_or_insert_function(builder.module, kind, symbol)
        values = [
            builder.inttoptr(value, _POINTER) if parameter is _POINTER else value
            for value, parameter in zip(
                cgutils.unpack_tuple(builder, args[0]), parameters, strict=True
            )
        ]
        value = builder.call(function, values)
        if raises:
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, value)):
                failed = context.get_python_api(builder).c_api_error()
                with builder.if_then(failed):
                    context.call_conv.return_exc(builder)
        return builder.ptrtoint(value, _SIZE) if result is _POINTER else value

    def call(_: object, *given: types.Type) -> Lowering:
        returned = types.float64 if isinstance(result, ir.DoubleType) else types.intp
        return returned(types.StarArgTuple.from_types([types.intp] * len(given))), emit

    return intrinsic(call)


dict_type = _builtin_type("PyDict_Type")
list_type = _builtin_type("PyList_Type")
tuple_type = _builtin_type("PyTuple_Type")

length = _function("PyObject_Size", _SIZE, _POINTER)
dict_item = _function("PyDict_GetItemWithError", _POINTER, _POINTER, _POINTER, raises=True)  # or 0
list_item = _function("PyList_GetItem", _POINTER, _POINTER, _SIZE, raises=True)
tuple_item = _function("PyTuple_GetItem", _POINTER, _POINTER, _SIZE, raises=True)


@intrinsic
def as_float(_: object, address: types.Type) -> Lowering:
    """A number as a float, or infinity for an integer that is too long for one."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        api = context.get_python_api(builder)
        value = api.float_as_double(builder.inttoptr(args[0], _POINTER))
        result = cgutils.alloca_once_value(builder, value)
        with (
            cgutils.if_unlikely(builder, builder.fcmp_ordered("==", value, value.type(-1.0))),
            builder.if_then(api.c_api_error()),
        ):
            api.err_clear()
            builder.store(value.type(float("inf")), result)
        return builder.load(result)

    return types.float64(types.intp), emit


@intrinsic
def call_for_float(
    _: object, function: types.Type, first: types.Type, second: types.Type
) -> Lowering:
    """`function(first, second)`, which must return a float or raise."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        api = context.get_python_api(builder)
        function, *given = (builder.inttoptr(address, _POINTER) for address in args)
        returned = api.call_function_objargs(function, given)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, returned)):
            context.call_conv.return_exc(builder)
        value = api.float_as_double(returned)
        api.decref(returned)
        return value

    return types.float64(*[types.intp] * 3), emit
