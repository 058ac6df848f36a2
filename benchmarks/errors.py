"""Robust and clustered errors."""

from collections.abc import Iterator

import statsmodels.api as sm

import streamols as so

from .harness import Result, peer_nanoseconds
from .timing import best_seconds, regression_data, shuffled_keys

ROWS, FEATURES, CLUSTERS = 1_000_000, 10, 5000


def results() -> Iterator[Result]:
    (X, y), keys = regression_data(ROWS, FEATURES), shuffled_keys(ROWS, CLUSTERS)
    with_constant = sm.add_constant(X)

    def robust() -> object:
        acc = so.Accumulator(robust=True)
        acc.update_many(X, y)
        return acc.solve().stderr

    def clustered() -> object:
        groups = so.Grouped()
        groups.update_many(keys, X, y)
        return so.pooled(groups, cluster=True).stderr

    for work, ours, clusters, errors in [
        ("HC1", robust, 0, {"cov_type": "HC1"}),
        (
            f"{CLUSTERS:,} clusters",
            clustered,
            CLUSTERS,
            {"cov_type": "cluster", "cov_kwds": {"groups": keys}},
        ),
    ]:
        seconds = best_seconds(lambda errors=errors: sm.OLS(y, with_constant).fit(**errors).bse, 3)
        peers = {
            "statsmodels": seconds / ROWS * 1e9,
            "pyfixest": peer_nanoseconds("pyfixest_errors", ROWS, FEATURES, clusters),
        }
        yield Result(f"{work}, p = {FEATURES}", best_seconds(ours) / ROWS * 1e9, peers, 3)
