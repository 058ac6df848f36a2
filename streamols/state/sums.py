"""Everything that is kept of the rows, for any number of slots (one fit each)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamols.kernels.columns.rows import Rows
from streamols.kernels.gram.accumulate import Shape
from streamols.kernels.gram.clocks import advance_clocks, decay_factors
from streamols.kernels.gram.fourth_moments import move_origins, pair_count
from streamols.kernels.gram.parallel import (
    add_fourth_moments,
    add_rows,
    check_overflow,
    check_pair_overflow,
)
from streamols.kernels.gram.records import Array, merge_all, merge_each, merging_space, record_size
from streamols.kernels.gram.tally import COUNT, FACTORS, LATE, MISSING, SQUARED_FACTORS, TOTALS
from streamols.kernels.ldl.triangles import diagonal, rearranged, triangle_places
from streamols.kernels.limits import LARGEST_SUM


@dataclass
class Sums:
    """Records, tallies and clocks, a row for each slot.

    With a half-life, `first` weighs a row by d w and `second` by d^2 w, for its decay factor d.
    When `robust`, `second` holds the fourth moments instead.
    `worn` is the largest sum of squares that each column has been subtracted from.
    """

    shape: Shape
    half_life: float | None
    robust: bool
    first: Array
    second: Array
    tally: Array
    clock: Array
    worn: Array

    @classmethod
    def empty(cls, shape: Shape, half_life: float | None, robust: bool, slots: int = 1) -> Sums:
        size = record_size(shape.columns)
        second_size = record_size(pair_count(shape.columns)) if robust else size if half_life else 0
        return cls(
            shape,
            half_life,
            robust,
            np.zeros((slots, size)),
            np.zeros((slots, second_size)),
            np.zeros((slots, TOTALS + shape.inputs + shape.columns)),
            np.full(slots, -np.inf),
            np.zeros((slots, 0)),
        )

    def named_arrays(self) -> dict[str, Array]:
        """The arrays that are in use, under the names that they are saved by."""
        arrays = {"gram": self.first}
        if self.robust:
            arrays["fourth_moments"] = self.second
        elif self.half_life:
            arrays["gram_decay_squared"] = self.second
        arrays["tally"] = self.tally
        arrays["clock"] = self.clock
        if self.worn.size:
            arrays["peak_before_subtraction"] = self.worn
        return arrays

    @classmethod
    def from_named_arrays(
        cls,
        shape: Shape,
        half_life: float | None,
        robust: bool,
        slots: int,
        arrays: Mapping[str, Array],
    ) -> Sums:
        """The reverse of `named_arrays`. Raises ValueError for what no sums could hold."""
        templates = cls.empty(shape, half_life, robust, 0).named_arrays()
        shapes = {name: (slots, *array.shape[1:]) for name, array in templates.items()}
        if "peak_before_subtraction" in arrays:
            shapes["peak_before_subtraction"] = (slots, shape.columns)
        if shapes != {name: array.shape for name, array in arrays.items()}:
            raise ValueError("the sums do not fit the columns")
        for name, array in arrays.items():
            values = array[array != -np.inf] if name == "clock" else array
            if (
                not -LARGEST_SUM
                <= values.min(initial=0.0)
                <= values.max(initial=0.0)
                <= LARGEST_SUM
            ):
                raise ValueError("a sum is out of range")
        if (arrays["tally"][:, [COUNT, MISSING]] < 0).any():
            raise ValueError("a count is negative")
        sums = cls.empty(shape, half_life, robust, slots)
        if "peak_before_subtraction" in arrays:
            sums.worn = np.array(arrays["peak_before_subtraction"], np.float64)
        for name, array in sums.named_arrays().items():
            array[:] = arrays[name]
        return sums

    def __len__(self) -> int:
        return len(self.clock)

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.first, self.second, self.tally, self.clock, self.worn

    @property
    def floats_per_slot(self) -> int:
        return sum(math.prod(array.shape[1:]) for array in self.arrays)

    @property
    def missing(self) -> Array:
        return self.tally[:, TOTALS : TOTALS + self.shape.inputs]

    @property
    def filled(self) -> Array:
        return self.tally[:, TOTALS + self.shape.inputs :]

    @property
    def origin(self) -> Array:
        return self.first[:, : self.shape.columns]

    @property
    def diagonal(self) -> Array:
        return diagonal(self.first, self.shape.columns)

    @property
    def totals(self) -> Array:
        """Each column's weighted sum, rounded."""
        k, columns = self.shape.columns, np.arange(self.shape.columns)
        return (
            self.first[:, k + columns * (columns + 1) // 2] + self.first[:, k, None] * self.origin
        )

    @property
    def squares(self) -> Array:
        """Each column's weighted sum of squares about 0, rounded."""
        origin, weight = self.origin, self.first[:, self.shape.columns, None]
        return self.diagonal + origin * (2 * self.totals - weight * origin)

    def map(self, change: Callable[[Array], Array]) -> Sums:
        return Sums(self.shape, self.half_life, self.robust, *map(change, self.arrays))

    def copy(self) -> Sums:
        return self.map(lambda array: array[: len(self)].copy())

    def take(self, slots: Any) -> Sums:
        return self.map(lambda array: array[slots])

    def put(self, slots: Any, other: Sums) -> None:
        for mine, theirs in zip(self.arrays, other.arrays, strict=True):
            mine[slots] = theirs

    def grow(self, slots: int) -> None:
        """Add empty slots in place. They count only once the clocks, which go last, have them."""
        held = len(self)
        for name in ("first", "second", "tally", "worn"):
            shape = (slots, *getattr(self, name).shape[1:])
            try:  # moves pages instead of copying them, so the array never exists twice
                vars(self)[name].resize(shape)
            except ValueError:  # something else still looks at it
                grown = np.zeros(shape)
                grown[:held] = getattr(self, name)[:held]
                setattr(self, name, grown)
        self.clock = np.append(self.clock, np.full(slots - held, -np.inf))

    def add(self, rows: Rows, frequency: bool, edges: Array | None = None) -> None:
        """Add rows in place. After an error the sums are partly updated, so work on a copy."""
        factors, edges = None, np.array([0, rows.count]) if edges is None else edges
        if self.half_life or rows.times is not None:
            factors = self._advance(rows, frequency, edges)
        if self.half_life:
            assert factors is not None
            tally = np.zeros_like(self.tally)
            add_rows(self.second, tally, self.shape, rows, factors * factors, edges, frequency)
            self.tally[:, SQUARED_FACTORS] += tally[:, FACTORS]
        before = self.origin.copy() if self.robust else self.first
        add_rows(self.first, self.tally, self.shape, rows, factors, edges, frequency)
        if self.robust:
            weights = rows.usable() ** (1 if frequency else 2)  # a precision weight enters squared
            self._moved(self.second, before)
            add_fourth_moments(self.second, self.origin.copy(), self.shape, rows, weights, edges)

    def _moved(self, fourth_moments: Array, origins: Array) -> Array:
        """Move fourth moments, in place, from other origins to those of these sums."""
        mine = np.array(np.broadcast_to(self.origin, origins.shape), order="C")
        move_origins(fourth_moments, origins.copy(), mine, self.shape.columns)
        return fourth_moments

    def move_origin_to_zero(self, columns: Array) -> None:
        """For columns that hold nothing but zeros, whose other sums the caller then clears."""
        before = self.origin.copy()
        self.origin[:, columns] = 0.0
        self._moved(self.second, before)

    def _advance(self, rows: Rows, frequency: bool, edges: Array) -> Array:
        """Move the clocks past the rows, decay what is held, and return the rows' factors."""
        used, clock, late = rows.usable(), self.clock.copy(), np.zeros(len(self))
        counts = np.array(used if frequency else used > 0.0, np.float64)
        times = np.zeros(rows.count) if rows.times is None else rows.times.astype(np.float64)
        half_life = self.half_life or np.inf
        advance_clocks(clock, late, times, counts, edges, half_life, rows.times is None)
        self.tally[:, LATE] += late
        if self.half_life:
            self._absorb(self, self.factors_at(clock), np.zeros(len(self)))
        self.clock = clock
        return times

    def factors_at(self, clock: Array | float) -> Array:
        """How much each slot decays by the given time."""
        factors = np.ones(len(self))
        if self.half_life:
            ages = clock - np.where(np.isfinite(self.clock), self.clock, -1e300)
            decay_factors(factors, np.maximum(ages, 0.0), self.half_life)
        return factors

    def _absorb(self, other: Sums, own: Array, theirs: Array) -> None:
        """Set the weighted sums to own * self + theirs * other."""
        k, space = self.shape.columns, merging_space(self.shape.columns)
        before = self.origin.copy() if self.robust else self.first
        check_overflow(merge_each(self.first, own, other.first, theirs, k, space))
        if self.robust:
            mine, added = (
                self._moved(self.second, before),
                self._moved(other.second.copy(), other.origin),
            )
            pairs = pair_count(k)
            check_pair_overflow(merge_each(mine, own, added, theirs, pairs, merging_space(pairs)))
        if self.half_life:
            merge_each(self.second, own * own, other.second, theirs * theirs, k, space)
        for name, power in [(FACTORS, 1), (SQUARED_FACTORS, 2)]:
            added = other.tally[:, name] * theirs**power
            self.tally[:, name] = self.tally[:, name] * own**power + added

    def merge(self, other: Sums, sign: float = 1.0) -> None:
        """Add another's slots to these, in place, each pair at the later of its clocks."""
        clock = np.maximum(self.clock, other.clock)
        self._absorb(other, self.factors_at(clock), sign * other.factors_at(clock))
        self.tally[:, :FACTORS] += sign * other.tally[:, :FACTORS]
        self.tally[:, TOTALS:] += sign * other.tally[:, TOTALS:]
        self.clock = clock
        if other.worn.size:
            self.worn = np.maximum(self.worn, other.worn) if self.worn.size else other.worn

    def total(self) -> Sums:
        """All slots as one."""
        out, k = Sums.empty(self.shape, self.half_life, self.robust), self.shape.columns
        out.clock[0] = self.clock.max(initial=-np.inf)
        factors, space = self.factors_at(out.clock[0]), merging_space(k)
        check_overflow(merge_all(out.first[0], self.first, factors, k, space))
        if self.half_life:
            merge_all(out.second[0], self.second, factors * factors, k, space)
        if self.robust:
            added, pairs = out._moved(self.second.copy(), self.origin), pair_count(k)
            check_pair_overflow(
                merge_all(out.second[0], added, factors, pairs, merging_space(pairs))
            )
        out.tally[0] = self.tally.sum(axis=0)
        out.tally[0, FACTORS] = self.tally[:, FACTORS] @ factors
        out.tally[0, SQUARED_FACTORS] = self.tally[:, SQUARED_FACTORS] @ factors**2
        return out

    def rearranged(self, shape: Shape, inputs: Array, columns: Array) -> Sums:
        """A copy in another shape: input i goes to `inputs[i]`, column j to `columns[j]`."""
        out, kept = Sums.empty(shape, self.half_life, self.robust, len(self)), columns >= 0
        out.tally[:, :TOTALS] = self.tally[:, :TOTALS]
        out.missing[:, inputs] = self.missing
        out.filled[:, columns[kept]] = self.filled[:, kept]
        out.first = rearranged(self.first, self.shape.columns, columns, shape.columns)
        if self.half_life:
            out.second = rearranged(self.second, self.shape.columns, columns, shape.columns)
        if self.robust:
            lower = np.tri(len(columns), dtype=bool)
            pairs = np.where(kept & kept[:, None], triangle_places(columns), -1)[lower]
            out.second = rearranged(self.second, len(pairs), pairs, pair_count(shape.columns))
        if self.worn.size:
            out.worn = np.zeros((len(self), shape.columns))
            out.worn[:, columns[kept]] = self.worn[:, kept]
        return replace(out, clock=self.clock.copy())
