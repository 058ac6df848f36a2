"""Partition folders as columns, and the files that folders and globs leave out."""

import shutil
from contextlib import closing
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import streamols as so
from streamols.beam import FitGlobally, ReadBlocks
from streamols.beam.reader import FileReader
from streamols.sources.locate import find_sources
from streamols.sources.selection import ColumnContent, WantedColumns
from streamols.sources.settings import Settings
from tests.beam.support import run
from tests.sources.support import SALES, WRITERS, assert_fits_sales, read, write, write_partitions

ROWS = SALES[["x", "y"]]


@pytest.mark.parametrize("extension", WRITERS)
def test_a_partition_folder_is_a_default_feature(cli, extension):
    write_partitions("sales", extension)
    assert_fits_sales(cli.json("fit sales -y y"))
    assert_fits_sales(cli.json("fit sales -y y -x store"), ["store"])
    assert [group["nobs"] for group in cli.lines("fit sales -y y --by STORE")] == [20, 20, 20]


@pytest.mark.parametrize("names", ["*/sales/*/*.csv", "run=1/sales/store=*", "**/*.csv", None])
def test_globs_have_partitions_even_if_a_shell_expands_them(cli, names):
    write_partitions("run=1/sales", "csv")
    names = names or " ".join(map(str, Path().rglob("*.csv")))
    features = ["x", "run", "store"] if names.startswith("*") else ["x", "store"]
    assert cli.json(f"fit {names} -y y")["terms"][1:] == features


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_a_file_named_alone_has_the_column_only_if_it_is_asked_for(cli, extension):
    write_partitions("sales", extension)
    name = f"sales/store=10/part.{extension}"
    target = {"y": ColumnContent.MEASURE}
    assert sorted(read(name, roles=target).columns) == ["x", "y"]
    assert read(name, ["*", "store"], target)["store"].to_list() == [10] * 20


def test_escapes_and_nulls_as_pandas_writes_them(cli):
    cities = ["São Paulo", "a/b=c", "%20 off", None]
    pd.DataFrame({"the city": cities, "x": range(4)}).to_parquet("a", partition_cols=["the city"])
    assert read("a").sort("x")["the city"].to_list() == cities


def test_a_column_in_the_file_wins_over_its_folder(cli):
    pl.from_pandas(SALES).write_parquet("both", partition_by="store")
    assert_fits_sales(cli.json("fit both -y y"), ["store", "x"])
    write("clash/Store=99/a.csv", SALES)
    assert_fits_sales(cli.json("fit clash -y y"), ["store", "x"])


def test_a_bad_folder_name_makes_its_rows_bad(cli):
    write_partitions("sales", "csv")
    write("sales/store=other/part.csv", ROWS)
    assert "in its folder's name, 'other' is not a number" in cli.error("fit sales -y y")
    assert_fits_sales(cli.json("fit sales -y y --skip-bad"))


@pytest.mark.parametrize("extension", ["csv", "parquet"])
@pytest.mark.parametrize("add", [shutil.copy, shutil.move, "hardlink_to", "symlink_to"])
def test_the_same_bytes_in_another_partition_are_other_rows(cli, extension, add):
    first = Path(f"a/k=1/part.{extension}").absolute()
    second = Path(f"a/k=2/part.{extension}")
    write(first, ROWS)
    cli.ok("fit a -y y -x x --state s")
    shutil.copy("s", "first")
    second.parent.mkdir()
    if isinstance(add, str):
        getattr(second, add)(first)
    else:
        add(first, second)
    for _ in range(2):
        assert cli.json("fit a -y y -x x --state s")["nobs"] == 120
    cli.ok("fit a/k=2 -y y -x x --state second")
    assert (so.load("first") + so.load("second")).nobs == 120


def test_a_whole_data_set_that_moves_is_the_same_rows(cli):
    write_partitions("a", "csv")
    cli.ok("fit a -y y --state s")
    shutil.move("a", "b")
    assert_fits_sales(cli.json("fit b -y y --state s"))


def test_rows_appended_to_a_followed_file_have_its_partition(cli):
    write("store=2/a.csv", ROWS)
    (source,) = find_sources(["store=2/a.csv"], Settings(follow=True), print)
    with closing(source.batches(WantedColumns(["store", "y"], {}))) as batches:
        assert len(next(batches).frame) == 60
        with Path("store=2/a.csv").open("a") as file:
            file.write("1,7\n")
        assert next(filter(None, batches)).frame.rows() == [(2, 7)]


def test_dates_in_folders_are_dates(cli):
    write("a/day=1970-01-02/a.csv", ROWS)
    assert set(read("a", [], {"day": ColumnContent.MEASURE})["day"]) == {86400}


@pytest.mark.parametrize("pattern", ["a", "a/", "a/*", "a/**", "a/*/*"])
def test_both_readers_leave_out_what_a_job_leaves_behind(cli, pattern):
    write_partitions("a", "csv")
    write("a/_temporary/part.csv", ROWS)
    for name in ("_SUCCESS", "store=1/_SUCCESS", "store=1/.part.csv.crc", "store=1/part.crc"):
        Path("a", name).write_bytes(b"crc\0")
    assert_fits_sales(cli.json(f"fit {pattern} -y y"))
    found = [Path(file.path).parent.name for file in FileReader(["x"]).find([pattern])]
    assert found == ["store=1", "store=2", "store=10"]


def test_a_hidden_name_can_be_asked_for(cli):
    write("_a/_b.csv", ROWS)
    assert [len(read(name)) for name in ("_a/_b.csv", "_a/_*.csv", "./_*/_*")] == [60] * 3


def test_a_workbook_beside_other_data_is_not_counted_too(cli):
    write("a/sales.csv", ROWS)
    write("a/sales.xlsx", ROWS)
    assert len(read("a")) == 60


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet", "xlsx"])
def test_beam_reads_partitions_in_pieces(cli, extension):
    write_partitions("a", extension)
    blocks = ReadBlocks("a", ["x", "store", "y"], piece_bytes=100)
    fit = run(lambda p: p | blocks | FitGlobally("y", ["x", "store"])).values[0].solve()
    assert_fits_sales({"nobs": fit.nobs, "terms": list(fit.coef), "coef": fit.coef})
