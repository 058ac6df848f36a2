"""A fit for each key."""

from collections.abc import Iterator

import streamols as so

from .harness import Result, peer_nanoseconds, python_output
from .timing import as_frame, best_seconds, regression_data, shuffled_keys

_MILLION_GROUPS = """
import numpy as np, streamols as so
groups, rng = so.Grouped(), np.random.default_rng(0)
for batch in range(40):
    keys = np.arange(100_000) + batch % 10 * 100_000
    groups.update_many(keys, rng.standard_normal((100_000, 5)), rng.standard_normal(100_000))
assert len(groups) == 1_000_000
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def _nanoseconds(rows: int, features: int, count: int) -> float:
    X, y = regression_data(rows, features)
    frame, keys = as_frame(X), shuffled_keys(rows, count)

    def fit() -> object:
        groups = so.Grouped()
        groups.update_many(keys, frame, y)
        return groups.solve().beta

    return best_seconds(fit) / rows * 1e9


def results() -> Iterator[Result]:
    for count, size, p, target in [
        (5000, 40, 1, 4),
        (5000, 40, 5, 4),
        (5000, 40, 20, 4),
        (2000, 2500, 5, None),
    ]:
        peers = {
            name: peer_nanoseconds(f"{name.replace('-', '_')}_groups", count * size, p, count)
            for name in ("polars-ds", "polars-online")
        }
        work = f"{count:,} groups of {size:,} rows, shuffled, p = {p}"
        yield Result(work, _nanoseconds(count * size, p, count), peers, target)
    peak = int(python_output(_MILLION_GROUPS)) * 1024 / 1e6
    yield Result("A million groups, p = 5: the process's peak", peak, unit="MB", limit=1000)
