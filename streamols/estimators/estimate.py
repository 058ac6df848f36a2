"""What an estimator hands to `Fit`, and the least-squares estimator."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamols.estimators.constant import ImpliedConstant
from streamols.estimators.design import Design
from streamols.estimators.effects import GroupEffects
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.one_solve import Factor
from streamols.kernels.ldl.triangles import square
from streamols.state.sums import Sums


@dataclass
class Estimate:
    """Coefficients over `design.names`, with what inference on them needs.

    The rows of `basis()` combine the terms into orthonormal columns, so the covariance is
    basis' meat basis. Without a `meat` it is sigma^2 times the identity; with `scaled_meat` it
    is sigma^2 times the meat.
    """

    design: Design
    tally: np.ndarray
    factor: Factor
    kept: np.ndarray
    slopes: Doubled
    rss: float
    explained: float
    rank: float
    trace: float
    basis: Callable[[], Doubled]
    method: str = "Least squares"
    cov_type: str | None = "classical"  # None where standard errors would mislead
    meat: np.ndarray | None = None
    scaled_meat: bool = False
    df_inference: float | None = None  # where it is not the residual degrees of freedom
    has_likelihood: bool = True
    absorbed: int = 0  # fixed effects, which use degrees of freedom but are not terms
    clusters: int = 0
    is_window: bool = False
    fault: str | None = None  # why figures are NaN, where the counts do not show it
    first_stage_f: dict[Hashable, float] = field(default_factory=dict)
    conditional_f: dict[Hashable, float] = field(default_factory=dict)
    details: dict[str, float] = field(default_factory=dict)
    constant: ImpliedConstant | None = None
    effects: GroupEffects | None = None
    cluster_keys: tuple[Hashable, ...] = ()
    blind: np.ndarray | None = None  # see `degeneracy`
    rows_factor: Factor | None = None  # of the terms themselves, where `factor` is of projections

    @property
    def has_constant(self) -> bool:
        """Whether there is an intercept, or terms that make one up."""
        return self.design.intercept or self.constant is not None

    @property
    def is_sandwich(self) -> bool:
        """Whether the errors are robust or clustered."""
        return self.meat is not None and not self.scaled_meat

    @property
    def factor_of_slopes(self) -> Factor:
        """The factor whose kept terms, after the first, are the slopes that F tests are about."""
        return self.factor if self.constant is None else self.constant.centred

    def slope_contrasts(self) -> Doubled:
        """Column j combines the coefficients into the slope of term j."""
        if self.constant is None:
            return Doubled.of(np.eye(len(self.kept)))
        return self.constant.slope_contrasts()

    @classmethod
    def of(cls, design: Design, sums: Sums, factor: Factor) -> Estimate:
        """The factor's own regression, which each estimator then adjusts."""
        rank, (rss, explained) = int(np.count_nonzero(factor.kept)), factor.squares()
        kept, slopes = factor.kept, factor.slopes
        return cls(
            design, sums.tally[0], factor, kept, slopes, rss, explained, rank, rank, factor.basis
        )


def check_penalty(value: float, name: str) -> float:
    if isinstance(value, str) or not 0 <= value < 1e300:
        raise ValueError(f"{name} must be a finite number that is not negative, not {value!r}")
    return float(value)


def factor_of(
    design: Design,
    sums: Sums,
    ridge: float = 0.0,
    targets: Sequence[int] = (),
    *,
    centred: bool = False,
) -> Factor:
    """The factor of a design, with other `targets` in place of its own if any are given.

    With `centred` it has an intercept, whether or not the design does.
    """
    order = np.append(design.order[:-1], targets) if targets else design.order
    worn = sums.peak_before_subtraction[0] if sums.was_subtracted_from else None
    record, k = sums.gram[0], sums.shape.columns
    return Factor(
        record,
        k,
        order,
        intercept=design.intercept or centred,
        ridge=ridge,
        peak_before_subtraction=worn,
        targets=len(targets) or 1,
    )


def about_origin(combinations: Doubled, origin: np.ndarray) -> Doubled:
    """Combinations of (1, z), rewritten as combinations of (1, z - origin)."""
    moved = combinations[:, :]
    moved[:, :1] = combinations[:, :1] + combinations @ origin[:, None]
    return moved


def products(
    combinations: Doubled,
    record: np.ndarray,
    k: int,
    columns: np.ndarray,
    others: Doubled | None = None,
) -> Doubled:
    """The sums of products of some combinations of a record's uncentred `columns`, and `others`."""
    moved = about_origin(combinations, record[columns])
    right = moved if others is None else about_origin(others, record[columns])
    return moved @ square(record, k, columns) @ right.T


def residual_combination(slopes: Doubled) -> Doubled:
    """The residual as one combination of the terms and the target."""
    out = Doubled.of(np.ones((1, slopes.shape[0] + 1)))
    out[0, :-1] = -slopes
    return out


def find_constant(design: Design, sums: Sums, plain: Factor) -> ImpliedConstant | None:
    """The constant that the terms make up, if any. `plain` is their unpenalised factor."""
    if design.intercept:
        return None
    return ImpliedConstant.find(plain, factor_of(design, sums, centred=True))


def least_squares(design: Design, sums: Sums, ridge: float = 0.0) -> Estimate:
    factor, k = factor_of(design, sums, ridge), sums.shape.columns
    estimate = Estimate.of(design, sums, factor)
    if not design.intercept:
        plain = factor_of(design, sums) if ridge else factor
        estimate.constant = find_constant(design, sums, plain)
    if estimate.constant is not None:
        estimate.explained = estimate.constant.centred.squares()[1]
    if ridge:
        estimate.method, estimate.details["ridge"] = "Ridge regression", ridge
        mark_penalised(estimate, sums)
        shrunk = ridge * float(np.sum(factor.basis().rounded()[:, 1:] ** 2))
        estimate.rank = estimate.trace = estimate.rank - shrunk
    if sums.half_life:
        meat = products(factor.basis(), sums.gram_decay_squared[0], k, design.order[:-1]).rounded()
        estimate.meat, estimate.scaled_meat, estimate.trace = meat, True, float(np.trace(meat))
        estimate.cov_type = None if ridge else "classical, under decay"
        estimate.has_likelihood = False
    return estimate


def score_slopes(estimate: Estimate, sums: Sums, total: Doubled) -> None:
    """Set the sums of squares for slopes that are not the least-squares ones."""
    residual = residual_combination(estimate.slopes)
    rss = products(residual, sums.gram[0], sums.shape.columns, estimate.design.order)[0, 0]
    estimate.rss, estimate.explained = (
        max(float(rss.rounded()), 0.0),
        float((total - rss).rounded()),
    )
    if not total.rounded():
        estimate.explained = -estimate.rss if estimate.rss else 0.0


def mark_penalised(estimate: Estimate, sums: Sums) -> None:
    """A penalty biases the coefficients, so their errors, tests and likelihood are withheld."""
    score_slopes(estimate, sums, estimate.factor_of_slopes.row(decomposition.TOTAL)[-1])
    estimate.cov_type, estimate.has_likelihood = None, False


def matrix_root(matrix: np.ndarray) -> np.ndarray:
    """R with R'R = matrix, which may be singular. Scaling first keeps its small rows' digits."""
    if not np.isfinite(matrix).all():
        return matrix * np.nan
    scales = np.sqrt(np.maximum(matrix.diagonal(), 0.0))
    divisors = np.where(scales > 0.0, scales, np.inf)
    sizes, directions = np.linalg.eigh(matrix / divisors / divisors[:, None])
    sizes[sizes < 2.0**-50 * len(sizes)] = 0.0
    return np.sqrt(sizes)[:, None] * directions.T * scales


def inflation_factors(estimate: Estimate) -> np.ndarray:
    """1 / (1 - R^2) of each of `design.names` on the others; NaN for one that has no slope."""
    basis = estimate.factor.basis()
    squares = estimate.factor.row(decomposition.TOTAL)
    if estimate.constant is not None:
        basis = basis @ estimate.constant.slope_contrasts()
        squares = squares - estimate.constant.squares_of_means()
    spread = np.sqrt(np.maximum(squares.rounded()[:-1], 0.0))
    inflation = np.sum((basis.rounded() * spread) ** 2, axis=0)
    is_defined = estimate.factor_of_slopes.kept & (estimate.cov_type is not None)
    return np.where(is_defined, inflation, np.nan)


def condition_number(factor: Factor) -> float:
    """Of the kept terms, centred if there is an intercept, and scaled to unit length."""
    kept = np.flatnonzero(factor.kept[1:]) + 1
    if not len(kept):
        return 1.0 if factor.kept[0] else math.nan
    lower = factor.lower().rounded()[np.ix_(kept, kept)] + np.eye(len(kept))
    root = lower / np.sqrt(factor.inverse_pivots[kept])
    return float(np.linalg.cond(root / np.linalg.norm(root, axis=1, keepdims=True)))
