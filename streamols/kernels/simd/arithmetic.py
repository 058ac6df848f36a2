"""Double-double arithmetic, written as ordinary formulas that emit LLVM instructions.

A `Pair` is the unevaluated sum of a high and a low float64, or a vector of such sums. Products
have a relative error near 2^-104, and sums an error near 2^-105 of their larger operand (Dekker
1971; Knuth's two-sum). LLVM calls the C library's exact `fma` where the processor has none.
"""

from __future__ import annotations

from dataclasses import dataclass

from llvmlite import ir
from numba.core import cgutils


@dataclass
class Float:
    """A float64, or a vector of them, in the function being compiled."""

    builder: ir.IRBuilder
    value: ir.Value

    @property
    def lanes(self) -> int:
        return getattr(self.value.type, "count", 1)

    def like(self, value: ir.Value) -> Float:
        """Another value in the same function."""
        return Float(self.builder, value)

    def constant(self, number: float) -> Float:
        return self.like(ir.Constant(ir.DoubleType(), number)).widened(self.lanes)

    def call(self, name: str, *others: Float) -> Float:
        """Call one of LLVM's own functions, such as `sqrt`, on this value and `others`."""
        values = [self.value, *(other.value for other in others)]
        kind = ir.FunctionType(self.value.type, [self.value.type] * len(values))
        suffix = "f64" if self.lanes == 1 else f"v{self.lanes}f64"
        function = cgutils.get_or_insert_function(
            self.builder.module, kind, f"llvm.{name}.{suffix}"
        )
        return self.like(self.builder.call(function, values))

    def shuffled(self, picks: list[int], other: Float | None = None) -> Float:
        """A vector of the lanes `picks`. Those of `other` are numbered after this one's."""
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
        return self.like(self.builder.shuffle_vector(self.value, (other or self).value, mask))

    def widened(self, lanes: int) -> Float:
        """Repeat a scalar, or a whole vector, until it fills `lanes`."""
        if lanes == self.lanes:
            return self
        vector = self
        if self.lanes == 1:
            blank = ir.Constant(ir.VectorType(ir.DoubleType(), 1), ir.Undefined)
            vector = self.like(self.builder.insert_element(blank, self.value, ir.IntType(32)(0)))
        return vector.shuffled([lane % self.lanes for lane in range(lanes)])

    def lane(self, index: int) -> Float:
        return self.like(self.builder.extract_element(self.value, ir.IntType(32)(index)))

    def if_above(self, limit: Float, then: Float, otherwise: Float) -> Float:
        above = self.builder.fcmp_ordered(">", self.value, limit.value)
        return self.like(self.builder.select(above, then.value, otherwise.value))

    def __add__(self, other: Float) -> Float:
        return self.like(self.builder.fadd(self.value, other.value))

    def __sub__(self, other: Float) -> Float:
        return self.like(self.builder.fsub(self.value, other.value))

    def __mul__(self, other: Float) -> Float:
        return self.like(self.builder.fmul(self.value, other.value))

    def __truediv__(self, other: Float) -> Float:
        return self.like(self.builder.fdiv(self.value, other.value))

    def __neg__(self) -> Float:
        return self.like(self.builder.fneg(self.value))


def fma(a: Float, b: Float, c: Float) -> Float:
    """a * b + c, rounded once."""
    return a.call("fma", b, c)


def two_sum(a: Float, b: Float) -> Pair:
    """a + b exactly: the rounded sum, and what the rounding lost."""
    total = a + b
    taken = total - a
    return Pair(total, (a - (total - taken)) + (b - taken))


def two_product(a: Float, b: Float) -> Pair:
    """a * b exactly: the rounded product, and what the rounding lost."""
    product = a * b
    return Pair(product, fma(a, b, -product))


def _normalised(high: Float, low: Float) -> Pair:
    """The same sum, with a low part below the last place of the high one."""
    total = high + low
    return Pair(total, low - (total - high))


@dataclass
class Pair:
    """A double-double number, or a vector of them, in the function being compiled."""

    high: Float
    low: Float

    def widened(self, lanes: int) -> Pair:
        return Pair(self.high.widened(lanes), self.low.widened(lanes))

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __add__(self, other: Pair | Float) -> Pair:
        if isinstance(other, Float):
            total = two_sum(self.high, other)
            return _normalised(total.high, total.low + self.low)
        total = two_sum(self.high, other.high)
        return _normalised(total.high, total.low + (self.low + other.low))

    def __sub__(self, other: Pair | Float) -> Pair:
        return self + -other

    def __mul__(self, other: Pair | Float) -> Pair:
        # Left unnormalised: the low part is within 3 ulps, and nearly always a sum comes next.
        if isinstance(other, Float):
            product = two_product(self.high, other)
            return Pair(product.high, fma(self.low, other, product.low))
        product = self * other.high
        return Pair(product.high, fma(self.high, other.low, product.low))

    def reciprocal(self) -> Pair:
        """1 / self, by correcting the float64 quotient to second order."""
        one = self.high.constant(1.0)
        guess = one / self.high
        error = fma(-self.low, guess, fma(-self.high, guess, one))
        return _normalised(guess, guess * fma(error, error, error))
