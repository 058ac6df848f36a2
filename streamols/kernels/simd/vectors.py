"""Vectors and double-double numbers as numba types, with their arithmetic.

Operands of different widths broadcast: a scalar, or a whole vector, repeats to fill the wider.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import config
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import Signature
from numba.extending import lower_builtin, models, register_model, type_callable

from streamols.kernels.compiler import Compiled, Lowering, intrinsic
from streamols.kernels.simd import arithmetic
from streamols.kernels.simd.arithmetic import Float, Pair

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_AVX512 = "+avx512f" in _FEATURES
LANES = 8 if HAS_AVX512 else 4  # LLVM splits a vector where the processor's own is narrower

Formula = Callable[..., Float | Pair]


class Number(types.Type):
    """`lanes` float64 values, or as many double-double values if `doubled`."""

    def __init__(self, lanes: int, doubled: bool) -> None:
        self.lanes = lanes
        self.doubled = doubled
        super().__init__(name=f"{'doubled' if doubled else 'float64'}x{lanes}")


@register_model(Number)
class _NumberModel(models.PrimitiveModel):
    def __init__(self, manager: object, kind: Number) -> None:
        part = ir.DoubleType() if kind.lanes == 1 else ir.VectorType(ir.DoubleType(), kind.lanes)
        super().__init__(manager, kind, ir.LiteralStructType([part] * 2) if kind.doubled else part)


def number(lanes: int, doubled: bool = False) -> types.Type:
    """The numba type of such numbers. One plain lane is an ordinary float64."""
    return Number(lanes, doubled) if doubled or lanes > 1 else types.float64


def lanes_of(*kinds: types.Type) -> int:
    return max(getattr(kind, "lanes", 1) for kind in kinds)


def is_doubled(*kinds: types.Type) -> bool:
    return any(getattr(kind, "doubled", False) for kind in kinds)


def unwrap(builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> Float | Pair:
    """An LLVM value as the `Float` or `Pair` that formulas work on."""
    if is_doubled(kind):
        return Pair(*(Float(builder, builder.extract_value(value, part)) for part in (0, 1)))
    return Float(builder, value)


def wrap(result: Float | Pair) -> ir.Value:
    """The reverse of `unwrap`."""
    if isinstance(result, Float):
        return result.value
    builder = result.high.builder
    high = result.high.value
    low = result.low.value
    blank = ir.Constant(ir.LiteralStructType([high.type] * 2), ir.Undefined)
    return builder.insert_value(builder.insert_value(blank, high, 0), low, 1)


def _lowering(formula: Formula) -> Callable[..., ir.Value]:
    """Code generation for a formula, whose operands are first widened to the widest."""

    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        lanes = lanes_of(*signature.args)
        pairs = zip(signature.args, values, strict=True)
        return wrap(formula(*(unwrap(builder, *pair).widened(lanes) for pair in pairs)))

    return emit


def operation(
    *, doubled: bool | None = None, lanes: Callable[[int], int] = lambda widest: widest
) -> Callable[[Formula], Compiled]:
    """Turn a formula over `Float`s and `Pair`s into a function that kernels can call.

    Args:
        doubled: Whether the result is double-double. By default it is if any operand is.
        lanes: The result's width, given that of the widest operand.
    """

    def define(formula: Formula) -> Compiled:
        def resolve(_: object, *operands: types.Type) -> Lowering:
            is_pair = is_doubled(*operands) if doubled is None else doubled
            result = number(lanes(lanes_of(*operands)), is_pair)
            packed = types.StarArgTuple.from_types(operands)

            def emit(
                context: BaseContext,
                builder: ir.IRBuilder,
                signature: Signature,
                args: Sequence[ir.Value],
            ) -> ir.Value:
                values = [builder.extract_value(args[0], at) for at in range(len(operands))]
                return _lowering(formula)(context, builder, result(*operands), values)

            return result(packed), emit

        resolve.__name__ = formula.__name__
        return intrinsic(resolve)

    return define


def _define_operator(symbol: Callable[..., object], formula: Formula) -> None:
    def result_type(a: types.Type, b: types.Type) -> types.Type | None:
        ours = [isinstance(kind, Number) for kind in (a, b)]
        if any(ours) and all(isinstance(kind, Number | types.Float) for kind in (a, b)):
            return number(lanes_of(a, b), is_doubled(a, b))
        return None

    type_callable(symbol)(lambda context: result_type)
    for kinds in [(Number, Number), (Number, types.Float), (types.Float, Number)]:
        lower_builtin(symbol, *kinds)(_lowering(formula))


# Only a `Pair` knows how to mix with a `Float`, so these put it on the left.
def _add(a: Any, b: Any) -> Any:
    return b + a if isinstance(b, Pair) else a + b


def _subtract(a: Any, b: Any) -> Any:
    return _add(a, -b)


def _multiply(a: Any, b: Any) -> Any:
    return b * a if isinstance(b, Pair) else a * b


def _divide(a: Any, b: Any) -> Any:
    return b.reciprocal() * a if isinstance(b, Pair) else a / b


for _symbol, _formula in [
    (operator.add, _add),
    (operator.iadd, _add),
    (operator.sub, _subtract),
    (operator.isub, _subtract),
    (operator.mul, _multiply),
    (operator.imul, _multiply),
    (operator.truediv, _divide),
]:
    _define_operator(_symbol, _formula)

fma = operation()(arithmetic.fma)
exact_sum = operation(doubled=True)(arithmetic.two_sum)
exact_product = operation(doubled=True)(arithmetic.two_product)


@operation()
def less_product(total: Pair, a: Pair, b: Pair) -> Pair:
    """total - a * b, left unnormalised so that a run of these need not wait for each other."""
    high = total.high - a.high * b.high
    taken = total.high - high
    # Two-sum, but with an fma for the product's share, which then includes its rounding too.
    lost = arithmetic.fma(-a.high, b.high, taken)
    lost = arithmetic.fma(-a.low, b.high, arithmetic.fma(-a.high, b.low, lost))
    return Pair(high, total.low + (lost + (total.high - (high + taken))))


@operation(doubled=True)
def pair(high: Float, low: Float) -> Pair:
    return Pair(high, low)


@operation(doubled=False)
def high_part(x: Pair) -> Float:
    return x.high


@operation(doubled=False)
def low_part(x: Pair) -> Float:
    return x.low


@operation(doubled=False)
def rounded(x: Pair) -> Float:
    return x.high + x.low


@operation(lanes=lambda _: LANES)
def splat(x: Float | Pair) -> Float | Pair:
    """A number repeated in every lane."""
    return x.widened(LANES)


@operation()
def magnitude(x: Float) -> Float:
    return x.call("fabs")


@operation()
def root(x: Float) -> Float:
    return x.call("sqrt")


@operation()
def larger(a: Float, b: Float) -> Float:
    """The maximum, or `b` where either is NaN."""
    return a.if_above(b, a, b)


@operation()
def smaller(a: Float, b: Float) -> Float:
    """The minimum, or `b` where either is NaN."""
    return b.if_above(a, a, b)


@operation()
def if_above(x: Float, limit: Float, then: Float | Pair, otherwise: Any) -> Float | Pair:
    """`then` in the lanes where x > limit; `otherwise` in the rest, and where either is NaN."""
    if isinstance(then, Float):
        return x.if_above(limit, then, otherwise)
    zero = x.constant(0.0)
    other = otherwise if isinstance(otherwise, Pair) else Pair(otherwise, zero)
    high = x.if_above(limit, then.high, other.high)
    return Pair(high, x.if_above(limit, then.low, other.low))


def _reduced(x: Float, combine: Callable[[Float, Float], Float]) -> Float:
    """Combine all the lanes, by halves."""
    while x.lanes > 2:
        half = x.lanes // 2
        x = combine(x.shuffled(list(range(half))), x.shuffled(list(range(half, 2 * half))))
    return combine(x.lane(0), x.lane(1))


@operation(lanes=lambda _: 1)
def lane_sum(x: Float) -> Float:
    return _reduced(x, operator.add)


@operation(lanes=lambda _: 1)
def lane_max(x: Float) -> Float:
    return _reduced(x, lambda a, b: a.if_above(b, a, b))
