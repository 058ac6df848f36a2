"""A small table of sales, and ways to see what the reader makes of a file."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamols.sources.locate import find_sources
from streamols.sources.selection import WantedColumns
from streamols.sources.settings import Settings

_random = np.random.default_rng(0)
SALES = pd.DataFrame({"store": np.repeat([1, 2, 10], 20)})
SALES["x"] = (SALES["store"] + _random.normal(size=60)).round(3)
SALES["y"] = (0.9 * SALES["x"] + 4 * SALES["store"] + _random.normal(size=60)).round(3)

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "parquet": lambda frame, path: frame.to_parquet(path, row_group_size=7),
    "feather": lambda frame, path: frame.to_feather(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False),
}


def write(path, frame):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    WRITERS[path.name.partition(".")[2]](frame, path)


def write_partitions(folder, extension):
    for store, rows in SALES.groupby("store"):
        write(f"{folder}/store={store}/part.{extension}", rows.drop(columns="store"))


def assert_fits_sales(fit, features=("x", "store")):
    """`fit` is what the command line prints as JSON."""
    design = np.column_stack([np.ones(len(SALES)), SALES[list(features)]])
    assert (fit["nobs"], fit["terms"][1:]) == (len(SALES), list(features))
    assert list(fit["coef"].values()) == pytest.approx(np.linalg.lstsq(design, SALES["y"])[0])


def read(name, features=("*",), roles=None, **settings):
    columns = WantedColumns(features, roles or {})
    frames = []
    for source in find_sources([str(name)], Settings(**settings), print):
        for batch in source.batches(columns):
            assert not batch.faults
            if len(batch.frame):
                frames.append(batch.frame)
    return pl.concat(frames)
