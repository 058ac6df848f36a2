"""The command line, as a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from .harness import ROOT, Result, python_output

_FEATURES, _BYTES_A_ROW = 10, 104
_WRITE = """
import polars as pl
from benchmarks.timing import as_frame, regression_data
X, y = regression_data({rows} // 10, {features})
tenth = as_frame(X, y=y).select(pl.all().round(6))
for name, copies in ("small", 1), ("large", 10):
    rows = pl.concat([tenth.lazy()] * copies)
    rows.sink_csv({folder!r} + f"/{{name}}.csv")
    rows.sink_parquet({folder!r} + f"/{{name}}.parquet")
pl.concat([tenth.lazy()] * 2).sink_ndjson({folder!r} + "/rows.jsonl")
"""
_POLARS = """
import sys, polars as pl
for batch in pl.scan_{}(sys.argv[1]).collect_batches():
    pass
"""
_STATSMODELS = """
import sys, pandas as pd, statsmodels.api as sm
rows = pd.read_csv(sys.argv[1])
print(sm.OLS(rows.pop("y"), sm.add_constant(rows)).fit().summary())
"""


def _once(*arguments: str | Path) -> tuple[float, float]:
    """A process's seconds and its peak memory in MB."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], cwd=ROOT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 977)


def _best(*arguments: str | Path) -> tuple[float, float]:
    seconds, peaks = zip(*(_once(*arguments) for _ in range(3)), strict=True)
    return min(seconds), max(peaks)


def _fit(path: Path) -> tuple[float, float]:
    return _best("-m", "streamols", "fit", path, "-y", "y", "-x", "x*")


def results(csv_bytes: int = 10**9) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), csv_bytes // _BYTES_A_ROW
        python_output(_WRITE.format(rows=rows, features=_FEATURES, folder=name))
        _fit(folder / "small.csv")  # compiles
        for label, file, scan in [
            ("CSV", "large.csv", "csv"),
            ("Parquet", "large.parquet", "parquet"),
            ("JSON Lines", "rows.jsonl", "ndjson"),
        ]:
            path, is_csv = folder / file, scan == "csv"
            work, (seconds, peak) = f"{path.stat().st_size / 1e6:,.0f} MB of {label}", _fit(path)
            if is_csv:
                peers = {"pandas and statsmodels": _once("-c", _STATSMODELS, path)[0]}
                yield Result(work, seconds, peers, target=4, unit="s")
            peers = {"polars, only reading": _best("-c", _POLARS.format(scan), path)[0]}
            yield Result(work, seconds, peers, target=1 / 1.3 if is_csv else None, unit="s")
            yield Result(f"Peak memory, {work}", peak, unit="MB", limit=500)
            if (small := path.with_stem("small")).exists():
                growth = peak / _fit(small)[1]
                yield Result(f"Peak memory, {label}", growth, unit="of a tenth's", limit=1.25)
