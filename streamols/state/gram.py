"""Views of one slot's sums of products, which hide how they are packed.

A *combination* is a row of multiples of some columns, of which the first is the constant. The sums
are kept about an origin near the data, so each view first rewrites its combinations about that.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamols.kernels.gram.fourth_moments import pair_count
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.one_solve import Factor
from streamols.kernels.ldl.triangles import diagonal, record_of, square, triangle_places


def _about_origin(combinations: Doubled, origin: np.ndarray) -> Doubled:
    """Combinations of (1, z), rewritten as combinations of (1, z - origin)."""
    moved = combinations[:, :]
    moved[:, :1] = combinations[:, :1] + combinations @ origin[:, None]
    return moved


class Gram:
    """The weighted sums of products of `width` columns."""

    def __init__(
        self, record: np.ndarray, width: int, peak_before_subtraction: np.ndarray | None = None
    ) -> None:
        self.width = width
        self._record = record
        self._peak = peak_before_subtraction

    @classmethod
    def of(cls, origin: np.ndarray, matrix: Doubled, peak_before_subtraction: np.ndarray) -> Gram:
        """From a full matrix of sums about `origin`."""
        return cls(record_of(origin, matrix), len(origin), peak_before_subtraction)

    @property
    def origin(self) -> np.ndarray:
        return self._record[: self.width]

    @property
    def weight(self) -> float:
        """The total weight of the rows."""
        return self._record[self.width]

    @property
    def diagonal(self) -> np.ndarray:
        """Each column's sum of squares about its origin, rounded."""
        return diagonal(self._record, self.width)

    def means(self, columns: np.ndarray) -> Doubled:
        """The weighted mean of each of some columns; 0 if there are no rows."""
        totals = square(self._record, self.width, columns)[0]
        if not self.weight:
            return totals
        return totals / totals[:1] + self.origin[columns]

    def products(
        self,
        combinations: Doubled,
        columns: np.ndarray | None = None,
        others: Doubled | None = None,
    ) -> Doubled:
        """The sums of products of some combinations with `others`, or else with themselves.

        They combine the uncentred `columns`, which by default are all of them.
        """
        if columns is None:
            columns = np.arange(self.width)
        origin = self.origin[columns]
        left = _about_origin(combinations, origin)
        right = left if others is None else _about_origin(others, origin)
        return left @ square(self._record, self.width, columns) @ right.T

    def widened(self, combinations: Doubled, columns: np.ndarray) -> Doubled:
        """Combinations of some columns, as combinations of all of them."""
        wide = Doubled.of(np.zeros((combinations.shape[0], self.width)))
        wide[:, columns] = combinations
        return wide

    def factor(
        self, order: np.ndarray, *, intercept: bool, ridge: float = 0.0, targets: int = 1
    ) -> Factor:
        """The factor of the columns `order`: the constant, the terms, and then the targets."""
        return Factor(
            self._record,
            self.width,
            order,
            intercept=intercept,
            ridge=ridge,
            peak_before_subtraction=self._peak,
            targets=targets,
        )


class ScaledProducts(NamedTuple):
    """Sums of products from the fourth moments, and whether rounding has spared them."""

    matrix: np.ndarray
    is_accurate: bool


class FourthMoments:
    """The sums of products of four columns, held as the Gram matrix of their pairwise products."""

    def __init__(self, record: np.ndarray, origin: np.ndarray) -> None:
        self._origin = origin
        self._pairs = Gram(record, pair_count(len(origin)))

    def scaled_products(self, combinations: Doubled, scale: Doubled) -> ScaledProducts:
        """The sums of products of some combinations, each first multiplied by the one `scale`."""
        scaled = self._times(combinations, scale)
        matrix = self._pairs.products(scaled).rounded()
        # The sums' rounding is felt to the fourth power of the condition number.
        sizes = np.sqrt(np.abs(self._pairs.diagonal))
        moved = _about_origin(scaled, self._pairs.origin).rounded()
        rounding = 2.0**-52 * (np.abs(moved) @ sizes)
        allowed = 0.01 * np.sqrt(np.abs(matrix).max(initial=0.0))
        return ScaledProducts(matrix, is_accurate=not (rounding > allowed).any())

    def _times(self, combinations: Doubled, scale: Doubled) -> Doubled:
        """Each combination times `scale`, as a combination of the pairwise products."""
        columns = np.arange(len(self._origin))
        times_scale = Doubled.of(np.zeros((len(columns), self._pairs.width)))
        times_scale[columns[:, None], triangle_places(columns)] = _about_origin(scale, self._origin)
        return _about_origin(combinations, self._origin) @ times_scale
