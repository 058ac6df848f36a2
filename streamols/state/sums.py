"""Everything that is kept of the rows, for any number of slots. A slot holds one fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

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
from streamols.kernels.gram.records import merge_all, merge_each, merging_space, record_size
from streamols.kernels.gram.tally import (
    COUNT,
    FACTORS,
    LATE,
    LOG_WEIGHT,
    MISSING,
    SQUARED_FACTORS,
    TOTALS,
)
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.group_scores import move_means, scores
from streamols.kernels.ldl.triangles import rearranged, triangle_places
from streamols.kernels.limits import LARGEST_SUM
from streamols.kernels.simd.arrays import Array
from streamols.state.counts import Counts
from streamols.state.gram import FourthMoments, Gram

Slots = slice | list[int] | np.ndarray

# The clock goes last, because `grow` relies on that.
_ARRAYS = (
    "gram",
    "gram_decay_squared",
    "fourth_moments",
    "tally",
    "peak_before_subtraction",
    "clock",
)


@lru_cache
def _diagonal_places(k: int) -> Array:
    """Where a record of k columns has its diagonal. Even the smallest fit asks for this twice."""
    columns = np.arange(k)
    return k + columns * (columns + 3) // 2


@dataclass
class Sums:
    """Each array has a row for each slot. One that is not in use has no columns.

    The arrays are packed for the kernels. Read them through `counts`, `slot_gram` and the like.

    Attributes:
        gram: The sums of products, with a row weighed by w, or by d w for a decay factor d.
        gram_decay_squared: With a half-life, the same with a row weighed by d^2 w.
        fourth_moments: When `robust`, the sums of products of four columns.
        tally: The counts of rows.
        peak_before_subtraction: Each column's largest sum of squares that rows were taken from.
        clock: The time that the slot has decayed to.
    """

    shape: Shape
    half_life: float | None
    robust: bool
    gram: Array
    gram_decay_squared: Array
    fourth_moments: Array
    tally: Array
    peak_before_subtraction: Array
    clock: Array

    @classmethod
    def empty(cls, shape: Shape, half_life: float | None, robust: bool, slots: int = 1) -> Sums:
        size = record_size(shape.columns)
        moments_size = record_size(pair_count(shape.columns)) if robust else 0
        return cls(
            shape,
            half_life,
            robust,
            gram=np.zeros((slots, size)),
            gram_decay_squared=np.zeros((slots, size if half_life else 0)),
            fourth_moments=np.zeros((slots, moments_size)),
            tally=np.zeros((slots, TOTALS + shape.inputs + shape.columns)),
            peak_before_subtraction=np.zeros((slots, 0)),
            clock=np.full(slots, -np.inf),
        )

    def named_arrays(self) -> dict[str, Array]:
        """The arrays that are in use, under the names that they are saved by."""
        arrays = {"gram": self.gram}
        if self.robust:
            arrays["fourth_moments"] = self.fourth_moments
        elif self.half_life:
            arrays["gram_decay_squared"] = self.gram_decay_squared
        arrays["tally"] = self.tally
        arrays["clock"] = self.clock
        if self.was_subtracted_from:
            arrays["peak_before_subtraction"] = self.peak_before_subtraction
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
            least, most = values.min(initial=0.0), values.max(initial=0.0)
            if not -LARGEST_SUM <= least <= most <= LARGEST_SUM:
                raise ValueError("a sum is out of range")
        if (arrays["tally"][:, [COUNT, MISSING]] < 0).any():
            raise ValueError("a count is negative")
        copies = {name: np.array(array, np.float64, order="C") for name, array in arrays.items()}
        unused = {name: np.zeros((slots, 0)) for name in _ARRAYS if name not in arrays}
        return cls(shape, half_life, robust, **copies, **unused)

    def __len__(self) -> int:
        return len(self.clock)

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return (
            self.gram,
            self.gram_decay_squared,
            self.fourth_moments,
            self.tally,
            self.peak_before_subtraction,
            self.clock,
        )

    @property
    def floats_per_slot(self) -> int:
        return sum(math.prod(array.shape[1:]) for array in self._arrays)

    @property
    def was_subtracted_from(self) -> bool:
        return self.peak_before_subtraction.size > 0

    @property
    def largest_sum(self) -> float:
        return float(self.gram.max(initial=0.0))

    @property
    def counts(self) -> Counts:
        """The counts of rows, each as an array by slot."""
        return Counts(self.tally)

    def slot_counts(self, slot: int = 0) -> Counts:
        return Counts(self.tally[slot])

    def slot_gram(self, slot: int = 0) -> Gram:
        peak = self.peak_before_subtraction[slot] if self.was_subtracted_from else None
        return Gram(self.gram[slot], self.shape.columns, peak)

    def slot_gram_decay_squared(self, slot: int = 0) -> Gram:
        return Gram(self.gram_decay_squared[slot], self.shape.columns)

    def slot_fourth_moments(self, slot: int = 0) -> FourthMoments:
        return FourthMoments(self.fourth_moments[slot], self.origin[slot])

    @property
    def missing(self) -> Array:
        """By slot and input column, the skipped rows that lacked it."""
        return self.tally[:, TOTALS : TOTALS + self.shape.inputs]

    @property
    def filled(self) -> Array:
        """By slot and column, the rows in which it is not 0."""
        return self.tally[:, TOTALS + self.shape.inputs :]

    @property
    def origin(self) -> Array:
        """By slot and column, the value that the sums are taken about."""
        return self.gram[:, : self.shape.columns]

    @property
    def diagonal(self) -> Array:
        """Each column's weighted sum of squares about its origin, rounded."""
        return self.gram.take(_diagonal_places(self.shape.columns), axis=1)

    @property
    def totals(self) -> Array:
        """Each column's weighted sum, rounded."""
        k = self.shape.columns
        columns = np.arange(k)
        about_origin = self.gram[:, k + columns * (columns + 1) // 2]
        return about_origin + self.gram[:, k, None] * self.origin

    @property
    def squares(self) -> Array:
        """Each column's weighted sum of squares about 0, rounded."""
        weight = self.gram[:, self.shape.columns, None]
        return self.diagonal + self.origin * (2 * self.totals - weight * self.origin)

    def totals_about_origin(self, columns: Array) -> Doubled:
        """By slot, the weighted sum of each of some columns less its origin, unrounded."""
        k = self.shape.columns
        highs = k + triangle_places(columns)[0]
        lows = highs + k * (k + 1) // 2
        return Doubled(np.array([self.gram[:, highs], self.gram[:, lows]]))

    def totals_times(self, columns: Array, combination: Doubled) -> Doubled:
        """By slot, the weighted sum of each of some columns times one combination of them."""
        found = np.zeros((2, len(self), len(columns)))
        scores(found.ravel(), self.gram, self.shape.columns, columns, combination.parts.flatten())
        return Doubled(found)

    def _map(self, change: Callable[[Array], Array]) -> Sums:
        return Sums(self.shape, self.half_life, self.robust, *map(change, self._arrays))

    def copy(self) -> Sums:
        count = len(self)
        return self._map(lambda array: array[:count].copy())

    def take(self, slots: Slots) -> Sums:
        """Some slots. As with numpy, a slice gives a view and a list gives a copy."""
        return self._map(lambda array: array[slots])

    def put(self, slots: Slots, other: Sums) -> None:
        for mine, theirs in zip(self._arrays, other._arrays, strict=True):
            if mine.size:
                mine[slots] = theirs

    def with_late_rows(self, count: float) -> Sums:
        tally = self.tally.copy()
        tally[:, LATE] = count
        return replace(self, tally=tally)

    def without_fourth_moments(self) -> Sums:
        """A view of the other arrays."""
        return replace(self, robust=False, fourth_moments=np.zeros((len(self), 0)))

    def grow(self, slots: int) -> None:
        """Add empty slots in place. They count only once the clocks, which go last, have them."""
        held = len(self)
        for name in _ARRAYS[:-1]:
            shape = (slots, *getattr(self, name).shape[1:])
            try:  # moves pages instead of copying them, so the array never exists twice
                vars(self)[name].resize(shape)
            except ValueError:  # something else still looks at it
                grown = np.zeros(shape)
                grown[:held] = getattr(self, name)[:held]
                setattr(self, name, grown)
        self.clock = np.append(self.clock, np.full(slots - held, -np.inf))

    def add(self, rows: Rows, frequency: bool, edges: Array | None = None) -> None:
        """Add rows in place; slot i takes those from `edges[i]` to `edges[i + 1]`.

        After an error the sums are partly updated, so work on a copy.
        """
        if edges is None:
            edges = np.array([0, rows.count])
        factors = None
        if self.half_life or rows.times is not None:
            factors = self._advance(rows, frequency, edges)
        if self.half_life:
            assert factors is not None
            tally = np.zeros_like(self.tally)
            squared = factors * factors
            add_rows(self.gram_decay_squared, tally, self.shape, rows, squared, edges, frequency)
            self.tally[:, SQUARED_FACTORS] += tally[:, FACTORS]
        old_origins = self.origin.copy() if self.robust else None
        add_rows(self.gram, self.tally, self.shape, rows, factors, edges, frequency)
        if old_origins is not None:
            weights = rows.usable() ** (1 if frequency else 2)  # a precision weight enters squared
            moments = self._moved(self.fourth_moments, old_origins)
            add_fourth_moments(moments, self.origin.copy(), self.shape, rows, weights, edges)

    def _moved(self, fourth_moments: Array, origins: Array) -> Array:
        """Move fourth moments, in place, from other origins to those of these sums."""
        mine = np.array(np.broadcast_to(self.origin, origins.shape), order="C")
        move_origins(fourth_moments, origins.copy(), mine, self.shape.columns)
        return fourth_moments

    def clear_columns(self, is_empty: Array) -> None:
        """Wipe the rounding from columns that a subtraction has left with nothing but zeros.

        If the constant's column is among them, no row is left at all.
        """
        if not is_empty.any():
            return
        if is_empty[0]:
            self.tally[:, [COUNT, LOG_WEIGHT]] = 0.0
            self.fourth_moments[:] = 0.0
        elif self.robust:
            old_origins = self.origin.copy()
            self.origin[:, is_empty] = 0.0
            self._moved(self.fourth_moments, old_origins)
        k = self.shape.columns
        self.gram = rearranged(self.gram, k, np.where(is_empty, -1, np.arange(k)), k)
        self.filled[:, is_empty] = 0.0

    def note_subtraction(self, peak: Array) -> None:
        """Remember, for the only slot, each column's largest sum of squares so far."""
        self.peak_before_subtraction = peak[None]

    def move_slots_to(self, means: Array) -> None:
        """Shift every slot's rows, in place, so that they have these means."""
        move_means(self.gram, self.shape.columns, means)

    def _advance(self, rows: Rows, frequency: bool, edges: Array) -> Array:
        """Move the clocks past the rows, decay what is held, and return the rows' factors."""
        used = rows.usable()
        counts = np.array(used if frequency else used > 0.0, np.float64)
        clock = self.clock.copy()
        late = np.zeros(len(self))
        # The kernel overwrites each row's time with its decay factor.
        factors = np.zeros(rows.count) if rows.times is None else rows.times.astype(np.float64)
        half_life = self.half_life or np.inf
        advance_clocks(clock, late, factors, counts, edges, half_life, rows.times is None)
        self.tally[:, LATE] += late
        if self.half_life:
            self._blend(self, self._factors_at(clock), np.zeros(len(self)))
        self.clock = clock
        return factors

    def _factors_at(self, clock: Array | float) -> Array:
        """How much each slot decays by the given time."""
        factors = np.ones(len(self))
        if self.half_life:
            ages = clock - np.where(np.isfinite(self.clock), self.clock, -1e300)
            decay_factors(factors, np.maximum(ages, 0.0), self.half_life)
        return factors

    def _blend(self, other: Sums, own: Array, theirs: Array) -> None:
        """Set the weighted sums to own * self + theirs * other."""
        k = self.shape.columns
        space = merging_space(k)
        old_origins = self.origin.copy() if self.robust else None
        check_overflow(merge_each(self.gram, own, other.gram, theirs, k, space))
        if old_origins is not None:
            mine = self._moved(self.fourth_moments, old_origins)
            added = self._moved(other.fourth_moments.copy(), other.origin)
            pairs = pair_count(k)
            check_pair_overflow(merge_each(mine, own, added, theirs, pairs, merging_space(pairs)))
        if self.half_life:
            added = other.gram_decay_squared
            merge_each(self.gram_decay_squared, own * own, added, theirs * theirs, k, space)
        for place, power in [(FACTORS, 1), (SQUARED_FACTORS, 2)]:
            added = other.tally[:, place] * theirs**power
            self.tally[:, place] = self.tally[:, place] * own**power + added

    def merge(self, other: Sums, sign: float = 1.0) -> None:
        """Add another's slots to these, in place, each pair at the later of its clocks."""
        clock = np.maximum(self.clock, other.clock)
        self._blend(other, self._factors_at(clock), sign * other._factors_at(clock))
        self.tally[:, :FACTORS] += sign * other.tally[:, :FACTORS]
        self.tally[:, TOTALS:] += sign * other.tally[:, TOTALS:]
        self.clock = clock
        if other.was_subtracted_from:
            peak = other.peak_before_subtraction
            if self.was_subtracted_from:
                peak = np.maximum(self.peak_before_subtraction, peak)
            self.peak_before_subtraction = peak

    def total(self) -> Sums:
        """All slots as one."""
        k = self.shape.columns
        space = merging_space(k)
        out = Sums.empty(self.shape, self.half_life, self.robust)
        out.clock[0] = self.clock.max(initial=-np.inf)
        factors = self._factors_at(out.clock[0])
        check_overflow(merge_all(out.gram[0], self.gram, factors, k, space))
        if self.half_life:
            merge_all(out.gram_decay_squared[0], self.gram_decay_squared, factors**2, k, space)
        if self.robust:
            added = out._moved(self.fourth_moments.copy(), self.origin)
            pairs = pair_count(k)
            space = merging_space(pairs)
            check_pair_overflow(merge_all(out.fourth_moments[0], added, factors, pairs, space))
        out.tally[0] = self.tally.sum(axis=0)
        out.tally[0, FACTORS] = self.tally[:, FACTORS] @ factors
        out.tally[0, SQUARED_FACTORS] = self.tally[:, SQUARED_FACTORS] @ factors**2
        return out

    def rearranged(self, shape: Shape, inputs: Array, columns: Array) -> Sums:
        """A copy in another shape: input i goes to `inputs[i]`, column j to `columns[j]`."""
        k = self.shape.columns
        kept = columns >= 0
        out = Sums.empty(shape, self.half_life, self.robust, len(self))
        out.clock = self.clock.copy()
        out.tally[:, :TOTALS] = self.tally[:, :TOTALS]
        out.missing[:, inputs] = self.missing
        out.filled[:, columns[kept]] = self.filled[:, kept]
        out.gram = rearranged(self.gram, k, columns, shape.columns)
        if self.half_life:
            out.gram_decay_squared = rearranged(self.gram_decay_squared, k, columns, shape.columns)
        if self.robust:
            lower = np.tri(len(columns), dtype=bool)
            pairs = np.where(kept & kept[:, None], triangle_places(columns), -1)[lower]
            new_count = pair_count(shape.columns)
            out.fourth_moments = rearranged(self.fourth_moments, len(pairs), pairs, new_count)
        if self.was_subtracted_from:
            out.peak_before_subtraction = np.zeros((len(self), shape.columns))
            out.peak_before_subtraction[:, columns[kept]] = self.peak_before_subtraction[:, kept]
        return out
