"""The scalar statistics, for one fit or for an array of them. An undefined figure is NaN."""

from typing import NamedTuple

import numpy as np

from streamols.state.counts import Counts

Numbers = float | np.ndarray


class Noise(NamedTuple):
    """The residual degrees of freedom and standard deviation."""

    freedom: np.ndarray
    sigma: np.ndarray


def ratio(top: Numbers, bottom: Numbers) -> np.ndarray:
    """top / bottom where the bottom is positive."""
    return top / np.where(bottom > 0, bottom, np.nan)


def effective_rows(counts: Counts, decays: bool) -> np.ndarray:
    """The number of equally weighted rows that the decayed ones are worth."""
    if not decays:
        return counts.rows
    return np.nan_to_num(ratio(counts.decay_factors**2, counts.squared_decay_factors))


def noise(counts: Counts, decays: bool, rss: Numbers, rank: Numbers, trace: Numbers) -> Noise:
    """`trace` is that of the hat matrix, or under decay of A^-1 B; otherwise it is the rank."""
    freedom = effective_rows(counts, decays) - rank
    rows = counts.decay_factors if decays else counts.rows
    divisor = np.where(freedom > 0, rows - trace, 0.0)
    return Noise(freedom, np.sqrt(ratio(rss, divisor)))


def r_squared(rss: Numbers, explained: Numbers) -> np.ndarray:
    return ratio(explained, rss + explained)


def t_values(estimates: Numbers, errors: Numbers) -> np.ndarray:
    """The quotients, which are infinite where only the error is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(estimates, errors)


def two_sided_p(t: Numbers, freedom: Numbers) -> np.ndarray:
    from scipy.special import stdtr  # takes a tenth of a second, and most callers never need it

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


def t_critical(level: float, freedom: Numbers) -> np.ndarray:
    from scipy.special import stdtrit

    check_level(level)
    return -stdtrit(freedom, (1 - level) / 2)


def coefficient_columns(
    beta: np.ndarray, errors: np.ndarray, freedom: Numbers, level: float
) -> dict[str, np.ndarray]:
    """The columns that every table of coefficients has."""
    distinct, which = np.unique(freedom, return_inverse=True)  # a quantile takes microseconds
    t = t_values(beta, errors)
    margin = t_critical(level, distinct)[which] * errors
    return {
        "coef": beta,
        "stderr": errors,
        "tvalue": t,
        "pvalue": two_sided_p(t, freedom),
        "low": beta - margin,
        "high": beta + margin,
    }
