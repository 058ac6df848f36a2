"""Peers that need their own environment. `python -m benchmarks.peers NAME ARG...` times one."""

import sys
from collections.abc import Callable
from typing import Any

from .timing import as_frame, best_seconds, regression_data, shuffled_keys

Work = Callable[[], object]


def _frame(rows: int, features: int, groups: int = 1) -> tuple[Any, list[str]]:
    X, y = regression_data(rows, features)
    return as_frame(X, y=y, key=shuffled_keys(rows, groups)), [f"x{j}" for j in range(features)]


def polars_ds_batch(rows: int, features: int) -> Work:
    import polars_ds

    frame, names = _frame(rows, features)
    return lambda: frame.select(polars_ds.lin_reg(*names, target="y", add_bias=True))


def polars_ds_rolling(rows: int, features: int, window: int) -> Work:
    import polars_ds

    frame, names = _frame(rows, features)
    fit = polars_ds.rolling_lin_reg(*names, target="y", window_size=window, add_bias=True)
    return lambda: frame.select(fit)


def polars_ds_groups(rows: int, features: int, groups: int) -> Work:
    import polars_ds

    frame, names = _frame(rows, features, groups)
    return lambda: frame.group_by("key").agg(polars_ds.lin_reg(*names, target="y", add_bias=True))


def polars_ols_rolling(rows: int, features: int, window: int) -> Work:
    import polars as pl
    import polars_ols  # noqa: F401 (it registers the namespace)

    frame, names = _frame(rows, features)
    fit = pl.col("y").least_squares.rolling_ols(
        *names, window_size=window, add_intercept=True, mode="coefficients"
    )
    return lambda: frame.select(fit)


def polars_online_decay(rows: int, features: int, half_life: int) -> Work:
    import polars_online

    frame, names = _frame(rows, features)
    spec = polars_online.spec.rls(
        "fit", targets=["y"], features=names, half_life=half_life, coef_every=0
    )
    return lambda: frame.online.fit_predict([spec])


def polars_online_groups(rows: int, features: int, groups: int) -> Work:
    import polars_online

    frame, names = _frame(rows, features, groups)
    spec = polars_online.spec.ewridge(
        "fit", targets=["y"], features=names, half_life=float("inf"), group="key", solve_every=1e9
    )
    return lambda: frame.online.fit_predict([spec])


def pyfixest_errors(rows: int, features: int, groups: int) -> Work:
    import pyfixest

    frame, names = _frame(rows, features, max(groups, 1))
    data, errors = frame.to_pandas(), {"CRV1": "key"} if groups else "HC1"
    return lambda: pyfixest.feols(f"y ~ {' + '.join(names)}", data, vcov=errors).se()


if __name__ == "__main__":
    print(best_seconds(globals()[sys.argv[1]](*map(int, sys.argv[2:]))))
