"""Start-up and size."""

import tempfile
import time
from collections.abc import Iterator

import streamols as so

from .harness import Result, python_output
from .timing import best_seconds, regression_data

_SMALL_FIT = """
import sys
from streamols.cli import main
sys.argv[1:] = "fit examples/nyc_weather.csv -y humid -x temp,dewp,origin".split()
main()
"""


def _process_seconds(code: str) -> float:
    return best_seconds(lambda: python_output(code), budget=10.0)


def results() -> Iterator[Result]:
    share = _process_seconds("import streamols") / _process_seconds("import numpy")
    yield Result("`import streamols`", share, unit="of `import numpy`", limit=1.5)
    with tempfile.TemporaryDirectory() as empty_cache:
        start = time.perf_counter()
        python_output(_SMALL_FIT, NUMBA_CACHE_DIR=empty_cache)
        yield Result(
            "The first fit ever, compiling", time.perf_counter() - start, unit="s", limit=10
        )
    extra = _process_seconds(_SMALL_FIT) - _process_seconds("import numba")
    yield Result("A small CLI fit, beyond `import numba`", extra, unit="s", limit=0.5)
    acc = so.Accumulator()
    acc.update_many(*regression_data(1000, 10))
    yield Result("A saved state, p = 10", len(acc.to_bytes()), unit="bytes", limit=2000)
