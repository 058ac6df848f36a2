"""fit, show and merge, against published figures and statsmodels."""

import datetime as dt
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import Ridge

import streamols as so

FIGURES = ("83.876940", "-1.999064", "2.170360", "0.016174", "-0.609424", "0.958290")
MODEL = "-y humid -x temp,dewp,origin"


def same(printed, oracle):
    assert sorted(printed["beta"]) == pytest.approx(sorted(oracle.params), rel=1e-9)
    assert sorted(printed["stderr"].values()) == pytest.approx(sorted(oracle.bse), rel=1e-9)


def test_the_weather_example_as_a_process(cli, weather):
    out, err = cli.start(f"fit {MODEL}", weather).communicate()
    assert all(figure in out.decode() for figure in FIGURES) and not err


def test_a_merge_of_three_parts_agrees(cli, weather):
    header, *lines = weather.read_text().splitlines(keepends=True)
    for part in range(3):  # each has one airport
        Path(f"{part}.csv").write_text(header + "".join(lines[part::3]))
        cli.ok(f"fit {part}.csv {MODEL} --state {part}.ols")
    cli.ok("merge 2.ols 0.ols 1.ols -o all.ols")
    assert all(figure in cli.ok("show all.ols") for figure in FIGURES)
    assert cli.json(f"fit 0.csv 1.csv 2.csv {MODEL} --state all.ols")["nobs"] == len(lines)


def test_types_are_not_guessed_from_the_first_block(cli):
    Path("a.csv").write_text("x,y\n" + "1,3\n2,5\n" * 1_000_000 + "2.5,6\n1E+02,201\n")
    printed = cli.json("fit a.csv -y y -x x")
    assert printed["nobs"] == 2_000_002 and printed["beta"] == pytest.approx([1, 2], rel=1e-13)


def test_missing_values_are_counted_by_column(cli, weather):
    rows = pd.read_csv(weather)
    printed = cli.json("fit -y humid -x temp,pressure", weather)
    same(printed, smf.ols("humid ~ temp + pressure", rows).fit())
    assert printed["missing"] == {"pressure": rows.pressure.isna().sum()}


def test_weights_codes_patterns_and_intercept(cli, sample):
    rows = sample(200).rename({"x": "lag_1", "z": "lag_2"})
    rows = rows.with_columns(w=pl.int_range(200) % 4 + 1, code=pl.int_range(200) % 3 * 5)
    rows.write_csv("a.csv")
    data = rows.to_pandas()
    printed = cli.json("fit a.csv -y y -x lag_*,code --categories code --weight w")
    assert printed["terms"] == ["Intercept", "lag_1", "lag_2", "code[5]", "code[10]"]
    same(printed, smf.wls("y ~ lag_1 + lag_2 + C(code)", data, weights=data.w).fit())
    repeated = data.loc[data.index.repeat(data.w)]
    printed = cli.json("fit a.csv -y y -x lag_1 --weight w --frequency --no-intercept")
    same(printed, smf.ols("y ~ 0 + lag_1", repeated).fit())
    assert "w" not in cli.json("fit a.csv -y y --weight w")["terms"]
    oracle = Ridge(alpha=30).fit(data[["lag_1", "lag_2"]], data.y)
    printed = cli.json("fit a.csv -y y -x lag_? --ridge 30")
    assert printed["beta"] == pytest.approx([oracle.intercept_, *oracle.coef_])


def test_half_life_in_time_and_in_rows(cli, weather):
    rows = pd.read_csv(weather, parse_dates=["time_hour"])
    days = (rows.time_hour.max() - rows.time_hour) / pd.Timedelta(days=1)
    for flags, age in [("7d --time time_hour", days / 7), ("500", rows.index[::-1] / 500)]:
        oracle = smf.wls("humid ~ temp", rows, weights=0.5 ** np.array(age)).fit()
        printed = cli.json(f"fit -y humid -x temp --half-life {flags}", weather)
        assert printed["beta"] == pytest.approx(list(oracle.params), rel=1e-9)


def test_groups_as_lines_a_file_and_a_table(cli, weather):
    rows, command = pd.read_csv(weather), "fit -y humid -x temp --by origin"
    lines = cli.lines(command, weather)
    assert [line["key"] for line in lines] == [{"origin": key} for key in ("EWR", "JFK", "LGA")]
    for line in lines:
        same(line, smf.ols("humid ~ temp", rows[rows.origin == line["key"]["origin"]]).fit())
    for name, read in [("o.csv", pl.read_csv), ("o.parquet", pl.read_parquet)]:
        cli.ok(command, weather, "-o", name)
        assert read(name)["coef"].to_list() == pytest.approx([b for x in lines for b in x["beta"]])
    assert f"{lines[1]['beta'][1]:.6f}" in cli.ok(command, weather)


def test_keys_are_the_same_in_every_format_and_in_python(cli):
    Path("a.csv").write_text("k,x,y\n7.0,1,2\n007,1,1\n,5,5\n")
    pl.DataFrame({"k": [7], "x": [2], "y": [4]}).write_parquet("b.parquet")
    assert "(key) (1)" in cli.ok("fit a.csv b.parquet -y y -x x --by k --state s")
    assert {key: fit.nobs for key, fit in so.load("s").solve().items()} == {7: 2, "007": 1}


def test_a_key_that_is_also_a_feature_keeps_its_type_and_its_levels(cli):
    Path("a.csv").write_text("k,j,y\n7,1,1\n7,1,3\n2024-01-31,1,5\n0.00001,1,8\n")
    keys = [7, dt.date(2024, 1, 31), 0.00001]
    cli.ok("fit a.csv -y y -x k --by k,j --state pairs")
    assert list(so.load("pairs")) == [(key, 1) for key in keys]
    cli.ok("fit a.csv -y y -x k --by k --state s")
    assert list(so.load("s")) == keys
    predictions = [row["prediction"] for row in cli.lines("predict s a.csv")]
    assert predictions == pytest.approx([2, 2, 5, 8])


def test_show_solves_sub_models(cli, weather):
    cli.ok(f"fit {MODEL} --state s", weather)
    rows = pd.read_csv(weather)
    same(cli.json("show s -x TEMP"), smf.ols("humid ~ temp", rows).fit())
    same(cli.json("show s -y dewp -x temp,humid"), smf.ols("dewp ~ temp + humid", rows).fit())
    assert "origin[EWR]" in cli.json("show s --reference origin=JFK")["terms"]
    low = smf.ols("humid ~ temp", rows).fit().conf_int(0.2)[0]["temp"]
    assert cli.json("show s -x temp --level 0.8")["conf_int"]["temp"][0] == pytest.approx(low)
    assert "did you mean 'temp'" in cli.error("show s -x tmep")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-y humid -x tmep", "did you mean 'temp'"),
        ("-y humid -x nothing_*", "no column 'nothing_*'"),
        ("-y humid -x hum*", "another job"),
        ("-y humid -x humid", "both a feature and the target"),
        ("-y origin -x temp", "line 2, column 'origin'"),
        ("-y humid -x temp --categories dewp", "among the features"),
        ("-y humid --half-life 1h", "needs --time"),
        ("-y humid --half-life soon", "not a number"),
        ("-y humid --frequency", "needs --weight"),
        ("-y humid -o out.xlsx", "must end in"),
        ("-y humid --state nowhere/s", "no folder"),
        ("-y humid absent.csv", "absent.csv: No such file"),
        ("-y humid -x time_hour --categories time_hour", "4,096 columns"),
    ],
)
def test_mistakes_get_one_message(cli, weather, flags, message):
    assert message in cli.error(f"fit {flags}", weather)


def test_inputs_are_never_overwritten(cli, sample):
    sample(9).write_csv("a.csv")
    before = Path("a.csv").read_bytes()
    cli.ok("fit a.csv -y y --state s")
    assert "among the inputs" in cli.error("fit a.csv -y y -o a.csv")
    assert "among the inputs" in cli.error("predict s *.csv -o b.csv")
    assert "not a streamols state" in cli.error("fit a.csv -y y --state a.csv")
    assert "not a streamols state" in cli.error("merge s -o a.csv")
    assert Path("a.csv").read_bytes() == before


def test_text_from_the_data_stays_text(cli):
    keys = ["=1+1", "@SUM(A1)", "\x1b[2Jx\x9b", "-5"]
    pl.DataFrame({"k": keys * 3, "+x": range(12), "y": [1, 5, 2] * 4}).write_csv("a.csv")
    for flags in ("--by k -x +x", "--categories k", "--by k --json", "-x nope\x1b"):
        _, out, err = cli(f"fit a.csv -y y {flags}")
        assert out + err and not {"\x1b", "\x9b"} & set(out + err)
    cli.ok("fit a.csv -y y --by k -o o.csv")
    written = pl.read_csv("o.csv")
    assert set(written["k"]) == {"'=1+1", "'@SUM(A1)", keys[2], "-5"} and "'+x" in written["term"]
    cli.ok("rolling a.csv -y y -x +x --window 3 -o o.csv")
    assert "'+x" in pl.read_csv("o.csv").columns


def test_a_closed_pipe_is_quiet(cli, weather):
    child = cli.start("rolling -y humid -x temp --window 9", weather)
    child.stdout.readline()
    child.stdout.close()
    assert child.stderr.read() == b"" and child.wait() != 0


@pytest.mark.parametrize("command", ["", "fit", "show", "merge", "predict", "rolling"])
def test_help_has_examples(cli, command):
    assert f"Examples:\n    streamols {command}" in cli.ok(f"{command} --help")


def test_a_small_fit_imports_little(cli, weather):
    code = (
        "import json, sys; from streamols.cli import run; run(sys.argv[1:]);"
        "print(json.dumps(list(sys.modules)))"
    )
    out = subprocess.check_output([sys.executable, "-c", code, "fit", weather, *MODEL.split()])
    heavy = {"rich", "pandas", "pyarrow", "matplotlib", "confluent_kafka", "narwhals", "filelock"}
    assert not heavy & set(json.loads(out.splitlines()[-1]))
