"""predict and rolling, which give a row for each row."""

import datetime as dt
import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from statsmodels.regression.rolling import RollingOLS

import streamols as so

pytestmark = pytest.mark.usefixtures("small_blocks")


def close(ours, theirs):
    np.testing.assert_allclose(np.array(ours, float), theirs, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize(("flag", "kind"), [("", "obs"), ("--mean", "mean")])
def test_intervals(cli, sample, flag, kind):
    rows, new = sample(99), sample(99, seed=1).drop("y").with_columns(id=pl.lit("007"))
    rows.write_csv("a.csv")
    Path("new.csv").write_text(new.write_csv() + "1,NA,a,007\n1,1,unseen,007\n")
    cli.ok("fit a.csv -y y --state s")
    oracle = smf.ols("y ~ x + z + g", rows.to_pandas()).fit().get_prediction(new.to_pandas())
    expected = oracle.summary_frame(0.2)[["mean", f"{kind}_ci_lower", f"{kind}_ci_upper"]]
    command = f"predict s new.csv --keep id --level 0.8 {flag}"
    cli.ok(f"{command} -o p.parquet")
    printed = pl.read_csv(io.StringIO(cli.ok(command)), schema_overrides={"id": pl.String})
    for table in (pl.read_parquet("p.parquet"), pl.DataFrame(cli.lines(command)), printed):
        close(table.select("prediction", "low", "high")[:99], expected)
        assert table["prediction"][99:].to_list() == [None, None] and set(table["id"]) == {"007"}


def test_each_group_predicts_for_itself(cli):
    Path("a.csv").write_text("k,x,y\n1,1,2\n1,2,4\nb,1,0\nb,2,-1\n")
    Path("new.csv").write_text("x,k\n5,b\n5,1\n5,c\n5,\n")
    cli.ok("fit a.csv -y y --by k --state s")
    assert [row["prediction"] for row in cli.lines("predict s new.csv")] == [-4, 10, None, None]


def test_a_number_in_a_file_finds_a_text_key_from_python(cli):
    groups = so.Grouped(["x"])
    groups.update_many({"k": ["7", "7"]}, [1, 2], [2, 4])
    groups.save("s")
    Path("new.csv").write_text("x,k\n5,7\n5,8\n")
    assert [row["prediction"] for row in cli.lines("predict s new.csv")] == [10, None]


@pytest.mark.parametrize("flag", ["", "--keep g"])
def test_a_level_in_another_case_is_named(cli, sample, flag):
    sample(99).write_csv("a.csv")
    cli.ok("fit a.csv -y y --state s")
    Path("new.csv").write_text("x,z,g\n1,1,B\n")
    assert cli.error(f"predict s new.csv {flag}").endswith("'B' is also spelt 'b'; mend one\n")


def test_a_failure_leaves_the_old_output(cli, sample):
    sample(99).write_csv("a.csv")
    cli.ok("fit a.csv -y y --state s")
    Path("new.csv").write_text(sample(99).write_csv() + "oops,1,a,1\n")
    Path("p.csv").write_text("old")
    assert "line 101" in cli.error("predict s new.csv -o p.csv")
    assert Path("p.csv").read_text() == "old"
    assert not [path for path in Path().iterdir() if path.is_dir()]


def test_rolling_against_statsmodels(cli, sample):
    rows = sample(300)
    rows.write_csv("a.csv")
    oracle = RollingOLS.from_formula("y ~ x + z", rows.to_pandas(), window=40).fit()
    table = pl.read_csv(io.StringIO(cli.ok("rolling a.csv -y y -x x,z --window 40")))
    close(table.select("Intercept", "x", "z"), oracle.params)
    close(table["stderr[x]"], oracle.bse["x"])


@pytest.mark.parametrize("by", ["", "--by g"])
@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--window 12 --min-rows 4", {"window": 12, "min_rows": 4}),
        ("--window 12 --half-life 5", {"window": 12, "half_life": 5}),
        ("--time t --duration 1d", {"duration": dt.timedelta(days=1)}),
        ("--half-life 1", {"half_life": 1}),
        ("--time t --half-life 3h", {"half_life": dt.timedelta(hours=3)}),
    ],
)
def test_blocks_do_not_show_in_a_path(cli, sample, flags, options, by):
    row = pl.int_range(600)
    rows = sample(600).with_columns(
        t=pl.datetime(2024, 1, 1) + pl.duration(hours=row), x=pl.when(row % 7 > 0).then("x")
    )
    rows.write_csv("a.csv")
    cli.ok(f"rolling a.csv -y y -x x {flags} {by} -o p.parquet")
    t, keys = rows["t"] if "--time" in flags else None, rows["g"] if by else None
    path, table = (
        so.rolling(rows[["x"]], rows["y"], t=t, by=keys, **options),
        pl.read_parquet("p.parquet"),
    )
    close(table.select("Intercept", "x"), path.beta)
    close(table["forecast"], path.forecast)
    close(table["stderr[x]"], path.stderr[:, 1])


def test_a_level_that_comes_late_gets_a_column(cli, sample):
    rows = sample(200).sort("g")
    rows.write_csv("a.csv")
    printed = cli.ok("rolling a.csv -y y -x x,g --window 20")
    table = pl.read_csv(io.StringIO(printed), infer_schema_length=None)
    path = so.rolling(rows[["x", "g"]], rows["y"], window=20)
    close(table.select(path.terms), path.beta)


def test_rows_out_of_order(cli):
    Path("a.csv").write_text("t,x,y\n1,1,2\n3,2,4\n2,9,9\n4,3,5\n")
    command = "rolling a.csv -y y -x x --time t --duration 9"
    assert "line 4, column 't'" in cli.error(command)
    assert cli.lines(f"{command} --skip-bad")[-1]["x"] == pytest.approx(1.5)
    assert "--window" in cli.error("rolling a.csv -y y")


@pytest.mark.parametrize(
    "command", ["fit", "fit --by g", "rolling --window 9", "rolling --window 9 --by g -o p.csv"]
)
def test_plots_are_written(cli, sample, command):
    sample(99).write_csv("a.csv")
    cli.ok(f"{command} a.csv -y y -x x --plot p.svg")
    assert "oefficients for y" in Path("p.svg").read_text()


@pytest.mark.parametrize("command", ["predict s", "rolling -y y -x x --window 2"])
def test_a_file_with_only_bad_rows_is_a_failure(cli, command):
    Path("good.csv").write_text("x,y\n1,2\n2,4\n3,5\n")
    Path("bad.csv").write_text("x,y\n1,2,3\n2,4,6\n")
    cli.ok("fit good.csv -y y --state s")
    assert "no row is usable" in cli.error(f"{command} bad.csv --skip-bad")


@pytest.mark.parametrize("command", ["predict s", "rolling -y y -x x --window 2"])
@pytest.mark.parametrize(("row", "column"), [("inf,1,1", "x"), ("1,1,-1", "w")])
def test_a_value_out_of_range_is_a_bad_row(cli, command, row, column):
    Path("good.csv").write_text("x,y\n1,2\n2,4\n3,5\n")
    Path("new.csv").write_text(f"x,y,w\n1,2,1\n{row}\n3,5,1\n")
    cli.ok("fit good.csv -y y --state s")
    command += " new.csv --weight w"
    assert f"line 3, column '{column}'" in cli.error(command)
    assert len(cli.lines(f"{command} --skip-bad")) == 2
