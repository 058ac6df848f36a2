"""The scalar statistics, for one fit or for an array of them. An undefined figure is NaN."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from streamols.kernels.gram.tally import COUNT, FACTORS, KEYLESS, SQUARED_FACTORS, TOTALS


def ratio(top: Any, bottom: Any) -> Any:
    """top / bottom where the bottom is positive."""
    return top / np.where(bottom > 0, bottom, np.nan)


def missing_by_column(tally: np.ndarray, labels: list[Hashable]) -> dict[Hashable, int]:
    found: dict[Hashable, int] = {}
    for label, count in [*zip(labels, tally[TOTALS:], strict=False), ("(key)", tally[KEYLESS])]:
        if count:  # a feature may have the target's label
            found[label] = found.get(label, 0) + int(count)
    return found


def effective_rows(tally: np.ndarray, decays: bool) -> Any:
    if not decays:
        return tally[..., COUNT]
    return np.nan_to_num(ratio(tally[..., FACTORS] ** 2, tally[..., SQUARED_FACTORS]))


def noise(tally: np.ndarray, decays: bool, rss: Any, rank: Any, trace: Any) -> tuple[Any, Any]:
    """The residual degrees of freedom and standard deviation.

    `trace` is that of the hat matrix, or under decay of A^-1 B; without either it is the rank.
    """
    freedom = effective_rows(tally, decays) - rank
    divisor = np.where(freedom > 0, tally[..., FACTORS if decays else COUNT] - trace, 0.0)
    return freedom, np.sqrt(ratio(rss, divisor))


def r_squared(rss: Any, explained: Any) -> Any:
    return ratio(explained, rss + explained)


def t_values(estimates: Any, errors: Any) -> Any:
    with np.errstate(divide="ignore", invalid="ignore"):
        return estimates / errors


def two_sided_p(t: Any, freedom: Any) -> Any:
    from scipy.special import stdtr  # a tenth of a second, which most callers never need

    return 2 * stdtr(freedom, -np.abs(t))


def f_p_value(f: float, numerator: float, denominator: float) -> float:
    from scipy.special import fdtrc

    return float(fdtrc(numerator, denominator, f))


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    if level < 0.5:
        raise ValueError(
            f"level is the share that an interval covers, not alpha as in statsmodels; "
            f"for a {100 * (1 - level):.10g}% interval pass {1 - level:.10g}, not {level!r}"
        )


def t_critical(level: float, freedom: Any) -> Any:
    from scipy.special import stdtrit

    check_level(level)
    return -stdtrit(freedom, (1 - level) / 2)


def whole(count: float) -> float:
    """A count as an int, unless fractional frequency weights have made it otherwise."""
    return int(count) if float(count).is_integer() else float(count)


def coefficient_columns(beta: Any, errors: Any, freedom: Any, level: float) -> dict[str, Any]:
    """The columns that every table of coefficients has."""
    distinct, which = np.unique(freedom, return_inverse=True)  # a quantile takes microseconds
    t, margin = t_values(beta, errors), t_critical(level, distinct)[which] * errors
    return {
        "coef": beta,
        "stderr": errors,
        "tvalue": t,
        "pvalue": two_sided_p(t, freedom),
        "low": beta - margin,
        "high": beta + margin,
    }
