"""Beam jobs on FnApiRunner.

Each time is that of a whole pipeline, less that of the same pipeline over almost no rows: building
and starting one takes the same fraction of a second, whatever it combines.
"""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from apache_beam.options.pipeline_options import PipelineOptions

from streamols.beam import FitGlobally, OLSCombineFn, ReadBlocks, listening_on_loopback

from .harness import Result
from .timing import regression_data

FEATURES = [f"x{at}" for at in range(10)]
COLUMNS = [*FEATURES, "y"]
FILES = 8

Build = Callable[[beam.Pipeline], Any]


class OuterProducts(beam.CombineFn):
    """The peer: float64 sums, a row at a time, with no checks."""

    features = itemgetter(*FEATURES)

    def create_accumulator(self) -> Any:
        return [np.zeros((11, 11)), np.zeros(11)]

    def add_input(self, sums: Any, row: Any) -> Any:
        x = np.array((1.0, *self.features(row)))
        sums[0] += np.outer(x, x)
        sums[1] += x * row["y"]
        return sums

    def merge_accumulators(self, parts: Any) -> Any:
        return [sum(arrays) for arrays in zip(*parts, strict=True)]

    def extract_output(self, sums: Any) -> Any:
        return np.linalg.lstsq(*sums)[0]


def _table(rows: int) -> pa.Table:
    X, y = regression_data(rows, len(FEATURES))
    return pa.table([*X.T, y], COLUMNS)


def _seconds(build: Build, workers: int = 0, repeats: int = 3) -> float:
    """With no `workers`, it runs in this process."""
    flags = ["--direct_running_mode=multi_processing", f"--direct_num_workers={workers}"]
    times = []
    for _ in range(repeats):
        start, options = time.perf_counter(), PipelineOptions(flags if workers else [])
        with listening_on_loopback(), beam.Pipeline("FnApiRunner", options) as pipeline:
            build(pipeline)
        times.append(time.perf_counter() - start)
    return min(times)


def _nanoseconds(job: Callable[..., Any], full: Any, tiny: Any, rows: int, **how: int) -> float:
    fixed = _seconds(partial(job, tiny), **how)
    return (_seconds(partial(job, full), **how) - fixed) / rows * 1e9


def _dict_rows(count: int) -> Iterator[dict[str, float]]:
    return islice(cycle(_table(min(count, 4096)).to_pylist()), count)


def _over_dicts(combine: Callable[[], Any], count: int, pipeline: beam.Pipeline) -> Any:
    return pipeline | beam.Create([count]) | beam.FlatMap(_dict_rows) | combine()


def _solved(fit: Any) -> Any:
    return fit | beam.Map(lambda accumulator: accumulator.solve().beta)


def _ours(pattern: str, pipeline: beam.Pipeline) -> Any:
    return pipeline | ReadBlocks(pattern, COLUMNS) | _solved(FitGlobally("y", FEATURES))


def _peer(pattern: str, pipeline: beam.Pipeline) -> Any:
    return pipeline | beam.io.ReadFromParquet(pattern) | beam.CombineGlobally(OuterProducts())


def _files(folder: Path, suffix: str, rows_each: int, count: int = FILES) -> str:
    """Copies of one file, so that many rows take little time to write."""
    name = f"{rows_each}-{count}"
    first = folder / f"{name}-0.{suffix}"
    if suffix == "csv":
        pa.csv.write_csv(_table(rows_each), first)
    else:
        pq.write_table(_table(rows_each), first, use_dictionary=False)
    for at in range(1, count):
        shutil.copyfile(first, folder / f"{name}-{at}.{suffix}")  # a link would be read only once
    return str(folder / f"{name}-*.{suffix}")


def _shuffled_bytes(rows: int) -> int:
    """What the combine sends for one bundle, as its coder writes it."""
    fn = OLSCombineFn("y", FEATURES)
    summed = fn.compact(fn.add_input(fn.create_accumulator(), _table(rows)))
    return len(fn.get_accumulator_coder().encode(summed))


def results(rows: int = 800_000) -> Iterator[Result]:
    def over_dicts(combine: Callable[[], Any]) -> float:
        return _nanoseconds(partial(_over_dicts, combine), rows, 20, rows)

    peers = {"np.outer CombineFn": over_dicts(lambda: beam.CombineGlobally(OuterProducts()))}
    for name, fit in {
        "OLSCombineFn": lambda: _solved(beam.CombineGlobally(OLSCombineFn("y", FEATURES))),
        "FitGlobally": lambda: _solved(FitGlobally("y", FEATURES)),
    }.items():
        yield Result(f"Dict rows, p = 10, {name}", over_dicts(fit), peers, 3)

    with tempfile.TemporaryDirectory() as scratch:
        folder, each = Path(scratch), rows // FILES
        tiny = _files(folder, "parquet", 3)
        peer = _nanoseconds(_peer, _files(folder, "parquet", each), tiny, rows, repeats=2)
        ours = _nanoseconds(_ours, _files(folder, "parquet", each, 10 * FILES), tiny, 10 * rows)
        yield Result("Parquet files, p = 10", ours, {"ReadFromParquet, np.outer": peer}, 30)

        many, tiny = _files(folder, "csv", each, 20 * FILES), _files(folder, "csv", 3)
        one, two = (
            _nanoseconds(_ours, many, tiny, 20 * rows, workers=n, repeats=1) for n in (1, 2)
        )
        yield Result("CSV files, p = 10, two worker processes", two, {"one worker": one})
    yield Result(f"Shuffled for a bundle of {rows:,} rows", _shuffled_bytes(rows), unit="bytes")
