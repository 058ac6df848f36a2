"""Sums of products over a block of rows, to about 100 bits, in four instructions a product.

Start a sum at an anchor of 4 |a| |b|, which by Cauchy-Schwarz is four times anything the block
can add. The sum then stays within a factor of two of its last value, so in

    new  = fma(a, b, high)
    low += fma(a, b, high - new)

the subtraction is exact and the second fma is what the first one lost. Only `low` rounds: a block's
error is near 2^-100 |a| |b|. A column that is itself a double-double costs one more fma.

The lanes of a vector run across rows, and a tile of several columns by two is held in registers.
The loop is emitted a product at a time; in any other order LLVM runs out of registers.
"""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from streamols.kernels.compiler import Compiled, Lowering, intrinsic
from streamols.kernels.simd.arithmetic import Float, Pair, fma
from streamols.kernels.simd.memory import emit_load, emit_prefetch
from streamols.kernels.simd.vectors import LANES, number, wrap

# A tile has as many running sums as the registers hold.
TALL = LANES // 2
WIDE = 2
TILE = TALL * WIDE


def _lane_sums(vectors: list[Float]) -> Float:
    """One vector whose lane i is the sum of vector i."""
    gap = 1
    while len(vectors) > 1:
        firsts = [at - gap + LANES if at & gap else at for at in range(LANES)]
        seconds = [at + gap for at in firsts]
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [a.shuffled(firsts, b) + a.shuffled(seconds, b) for a, b in pairs]
        gap = 2 * gap
    return vectors[0]


class _Sum:
    """A running sum in each lane."""

    def __init__(self, anchor: Float) -> None:
        self._anchor = anchor
        starts = anchor, anchor.constant(0.0)
        self._parts = [cgutils.alloca_once_value(anchor.builder, x.value) for x in starts]

    def _held(self) -> list[Float]:
        return [self._anchor.like(self._anchor.builder.load(part)) for part in self._parts]

    def add(self, a: list[Float], b: list[Float]) -> None:
        """Add a product. Each factor is its high part, then its low part if it has one."""
        high, low = self._held()
        new = fma(a[0], b[0], high)
        lost = fma(a[0], b[0], high - new)
        if len(a) > 1:
            lost = fma(a[1], b[0], lost)
        if len(b) > 1:
            lost = fma(a[0], b[1], lost)
        for value, part in zip((new, low + lost), self._parts, strict=True):
            new.builder.store(value.value, part)

    def result(self) -> Pair:
        """Every high lane is a multiple of the anchor's last place, so they add exactly."""
        high, low = self._held()
        return Pair(high - self._anchor, low)


def tile_summer(lefts: range = range(TALL), left_parts: int = 1, right_parts: int = 1) -> Compiled:
    """Define `sums(block, pitch, rows, left, right, lows, norms, i, j, address, step)`.

    It multiplies the columns that start at `left` in `block`, of which only `lefts` count, by the
    two at `right`. Low parts lie `lows` further on, and the columns' norms start at `norms[i]` and
    `norms[j]`. Each turn of the loop fetches `step` more bytes from `address`.
    """

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        block, pitch, rows, left, right, lows, norms, i, j, address, step = args
        index = pitch.type

        def nth(start: ir.Value, stride: ir.Value, n: int) -> ir.Value:
            return builder.add(start, builder.mul(stride, index(n)))

        def norm(first: ir.Value, n: int) -> Float:
            at = builder.add(first, index(n))
            return emit_load(context, builder, signature.args[6], norms, at, 1).widened(LANES)

        def column(start: ir.Value, n: int, parts: int) -> list[Float]:
            places = [nth(nth(start, pitch, n), lows, part) for part in range(parts)]
            return [emit_load(context, builder, signature.args[0], block, at) for at in places]

        def add_vector_of_rows(row: ir.Value) -> None:
            rights = [column(builder.add(right, row), b, right_parts) for b in range(WIDE)]
            for a in lefts:
                values = column(builder.add(left, row), a, left_parts)
                for b in range(WIDE):
                    sums[a, b].add(values, rights[b])

        four = norm(j, 0).constant(4.0)
        zero = four.constant(0.0)
        sums = {(a, b): _Sum(norm(i, a) * (norm(j, b) * four)) for a in lefts for b in range(WIDE)}
        # Two steps a turn spare the processor a copy of every running sum.
        vectors = builder.udiv(builder.add(rows, index(LANES - 1)), index(LANES))
        turns = builder.lshr(vectors, index(1))
        with cgutils.for_range(builder, turns) as turn:
            row = builder.mul(turn.index, index(2 * LANES))
            add_vector_of_rows(row)
            add_vector_of_rows(builder.add(row, index(LANES)))
            ahead = builder.add(address, builder.mul(turn.index, step))
            emit_prefetch(builder, ahead)
            emit_prefetch(builder, builder.add(ahead, builder.lshr(step, index(1))))
        with builder.if_then(builder.trunc(vectors, ir.IntType(1))):
            add_vector_of_rows(builder.mul(turns, index(2 * LANES)))
        results = [
            sums[a, b].result() if a in lefts else Pair(zero, zero)
            for b in range(WIDE)
            for a in range(TALL)
        ]
        highs = [each.high for each in results]
        lost = [each.low for each in results]
        return wrap(Pair(_lane_sums(highs), _lane_sums(lost)))

    def sums(_: object, *given: types.Type) -> Lowering:
        kinds = [kind if isinstance(kind, types.Array) else types.intp for kind in given]
        signature = number(TILE, doubled=True)(*kinds)

        def unpack(
            context: BaseContext, builder: ir.IRBuilder, _: object, args: Sequence[ir.Value]
        ) -> ir.Value:
            return emit(context, builder, signature, cgutils.unpack_tuple(builder, args[0]))

        return signature.return_type(types.StarArgTuple.from_types(kinds)), unpack

    return intrinsic(sums)
