"""One pandas frame as every kind of source. Files are written to the working folder."""

import sqlite3
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset


def cursor_of(rows):
    database = sqlite3.connect(":memory:")
    rows.to_sql("rows", database, index=False)
    return database.execute("select * from rows")


def folder_of(rows):
    Path("parts").mkdir(exist_ok=True)
    rows[:250].to_csv("parts/1.csv", index=False)
    rows[250:].to_parquet("parts/2.parquet", index=False)
    return Path("parts")


def dataset_of(rows):
    rows.to_parquet("rows.parquet", index=False)
    return pyarrow.dataset.dataset("rows.parquet")


def one_dict_reused(rows):
    row = {}
    for values in rows.to_dict("records"):
        row.update(values)
        yield row


class OnlyAStream:
    def __init__(self, rows):
        self.table = pa.table(rows)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


SOURCES = {
    "pandas": lambda rows: rows,
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "mapping": lambda rows: rows.to_dict("list"),
    "lazy": lambda rows: pl.from_pandas(rows).lazy(),
    "dataset": dataset_of,
    "reader": lambda rows: pa.table(rows).to_reader(250),
    "stream": OnlyAStream,
    "duckdb": lambda rows: duckdb.from_arrow(pa.table(rows)),
    "cursor": cursor_of,
    "tables": lambda rows: (rows[at : at + 250] for at in range(0, len(rows), 250)),
    "list of tables": lambda rows: [pl.from_pandas(rows[:9]), rows[9:].to_dict("list")],
    "dicts": lambda rows: rows.to_dict("records"),
    "one dict": one_dict_reused,
    "folder": folder_of,
    "glob": lambda rows: f"{folder_of(rows)}/*",
    "paths": lambda rows: iter(sorted(folder_of(rows).iterdir())),
}
