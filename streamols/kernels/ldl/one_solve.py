"""The factor of one record, as Python sees it. `decomposition.py` has the algorithm and bound."""

from functools import cached_property
from typing import Annotated

import numpy as np

from streamols.kernels.compiler import kernel
from streamols.kernels.gate import Floats, Ints, Requires
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.decomposition import (
    factor,
    factoring_space,
    gather,
    invert,
    regress,
    row_pitch,
)
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.simd.arrays import Array
from streamols.kernels.simd.memory import ONE_PROBLEM, Problems


@kernel
def _factor(
    work: Annotated[Floats, "2 * (size + decomposition.EXTRA_ROWS) * pitch"],
    pitch: Annotated[int, Requires("pitch == row_pitch(size, problems)")],
    record: Annotated[Floats, "k * (k + 2)"],
    k: int,
    order: Annotated[Ints, "size"],
    terms: Annotated[int, Requires("0 <= terms <= size")],
    intercept: bool,
    ridge: float,
    problems: Problems,
) -> None:
    gather(work, pitch, record, k, order, problems)
    factor(work, len(order), pitch, terms, intercept, ridge, problems)
    regress(work, len(order), pitch, len(order) - 1, problems)


@kernel
def _invert(
    out: Annotated[Floats, "2 * terms * pitch"],
    work: Annotated[Floats, "2 * (size + decomposition.EXTRA_ROWS) * pitch"],
    size: int,
    pitch: Annotated[int, Requires("pitch == row_pitch(size, problems)")],
    terms: Annotated[int, Requires("0 <= terms <= size")],
    problems: Problems,
) -> None:
    invert(out, work, size, pitch, terms, problems)


class Factor:
    """L D L' for some columns of a record.

    `slopes` regress the last target on the terms, with 0 for those that are not `kept`.

    Args:
        record: The sums, as `gram/records.py` lays them out for `k` columns.
        order: The columns to factor: the constant, then the terms, then the targets.
        intercept: Whether the constant is a term.
        ridge: The penalty on every term but the constant.
        peak_before_subtraction: The largest sum of squares that each column has been subtracted
            from. It widens the allowance for rounding.
        targets: How many of the columns are targets.
    """

    def __init__(
        self,
        record: Array,
        k: int,
        order: Array,
        *,
        intercept: bool,
        ridge: float = 0.0,
        peak_before_subtraction: Array | None = None,
        targets: int = 1,
    ) -> None:
        self.size = len(order)
        self.terms = len(order) - targets
        self._pitch = row_pitch(self.size, ONE_PROBLEM)
        work = factoring_space(self.size, ONE_PROBLEM)
        self._work = work.reshape(2, -1, self._pitch)
        if peak_before_subtraction is not None:
            peak_row = self.size + decomposition.PEAK_BEFORE_SUBTRACTION
            self._work[0, peak_row, : self.size] = peak_before_subtraction[order]
        _factor(work, self._pitch, record, k, order, self.terms, intercept, ridge, ONE_PROBLEM)
        self.slopes = Doubled(self.row(decomposition.SLOPES).parts[:, : self.terms].copy())
        self.inverse_pivots = self.row(decomposition.INVERSE).rounded()[: self.terms]
        self.kept = self.inverse_pivots > 0.0

    def row(self, name: int) -> Doubled:
        """One of the rows named in `decomposition.py`."""
        return Doubled(self._work[:, self.size + name, : self.size])

    def squares(self) -> tuple[float, float]:
        """The last target's residual and explained sums of squares."""
        residual = self._work[:, self.size + decomposition.PIVOT, self.size - 1].tolist()
        total = self._work[:, self.size + decomposition.TOTAL, self.size - 1].tolist()
        explained = (total[0] - residual[0]) + (total[1] - residual[1])
        return sum(residual), max(explained, 0.0)

    def signed_pivots(self) -> Array:
        """The centred pivots before any is raised to 0. Real rows never give a negative one."""
        return self._work[0].diagonal()[: self.size]

    def lower(self) -> Doubled:
        """L, without its unit diagonal."""
        return Doubled(np.tril(self._work[:, : self.size, : self.size], -1))

    def basis(self) -> Doubled:
        """A row for each kept term; they combine the terms into orthonormal columns."""
        return self._basis

    @cached_property
    def _basis(self) -> Doubled:
        out = np.zeros((2, self.terms, self._pitch))
        _invert(out.ravel(), self._work.flatten(), self.size, self._pitch, self.terms, ONE_PROBLEM)
        rows = Doubled(out[:, self.kept, : self.terms])
        return rows * np.sqrt(self.inverse_pivots[self.kept, None])
