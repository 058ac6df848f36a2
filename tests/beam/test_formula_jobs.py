"""--formula and --where in the scripts of pipelines/."""

import datetime as dt
import json
import shlex

import pandas as pd
import pytest

import streamols as so
from pipelines import batch_fit, live_scoring, windowed_fit
from streamols import cli
from streamols.beam import job_flags
from tests.beam.support import assert_same_fit, random_rows

FORMULA = "y ~ log(w) * C(g) + x"
WHERE = "note != 'test' and t >= 10"
MODEL = f'--formula "{FORMULA}" --where "{WHERE}"'
ROWS = pd.DataFrame(random_rows(90)).assign(note=["real", "real", "real", "real", "test"] * 18)
KEPT = ROWS.query(WHERE)


@pytest.fixture
def run_job(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("a.csv", index=False)

    def run(job, flags):
        monkeypatch.setattr("sys.argv", ["job", *shlex.split(flags)])
        job.main()

    return run


def expected(rows, formula=FORMULA):
    accumulator = so.Accumulator(formula=formula)
    accumulator.update_many(rows)
    return accumulator


def test_only_the_columns_of_the_formula_and_the_filter_are_read():
    flags = ["--input=a", "--formula=log(y) ~ a * C(b)", "--where=c == 'u' and d > 0", "--by=e"]
    arguments = job_flags.reader_arguments(job_flags.job_parser(None).parse_args(flags))
    assert sorted(arguments["columns"]) == ["a", "b", "c", "d", "e", "y"]
    assert sorted(arguments["text"]) == ["b", "c", "e"]


def test_a_job_goes_on_from_the_command_lines_state(run_job):
    ROWS[:40].to_csv("first.csv", index=False)
    ROWS[40:].to_parquet("second.parquet")
    assert not cli.run(shlex.split(f"fit first.csv {MODEL} --state old"))
    run_job(batch_fit, f"--input second.parquet {MODEL} --onto old --output new")
    assert_same_fit(so.load("new"), expected(KEPT), digits=11)
    with pytest.raises(SystemExit, match=r"cannot merge onto old: .* differ in formula"):
        run_job(batch_fit, "--input second.parquet --formula y~x --onto old --output new")


def test_a_dot_is_the_other_columns_of_the_first_file(run_job):
    run_job(batch_fit, "--input a.csv --formula 'y ~ . - g + C(g)' --by note --output new")
    real = ROWS[ROWS["note"] == "real"]
    assert_same_fit(so.load("new")["real"], expected(real, "y ~ x + w + t + C(g)"), digits=11)


def test_a_key_keeps_its_type_when_the_filter_compares_it(run_job):
    ROWS.assign(day=["2024-01-01", "2024-01-02"] * 45).to_csv("a.csv")
    run_job(
        batch_fit, """--input a.csv -y y -x x --by day --where "day > '2024-01-01'" --output new"""
    )
    assert list(so.load("new")) == [dt.date(2024, 1, 2)]


def test_the_jobs_on_events_take_a_formula(run_job, capfd):
    run_job(windowed_fit, f"--input a.csv --time t --window 1h {MODEL}")
    assert json.loads(capfd.readouterr().out)["coef"] == pytest.approx(expected(KEPT).solve().coef)
    run_job(live_scoring, f"--input a.csv --time t {MODEL}")
    last = json.loads(capfd.readouterr().out.splitlines()[-1])  # a row that the filter leaves out
    assert last["forecast"] == pytest.approx(expected(KEPT).solve().predict(ROWS[-1:])[0])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--formula 'y ~ g'", r"a category needs C\(\.\.\.\) in the formula"),
        ("--formula 'y ~ log(ww)'", "no column 'ww'"),
        ("--formula 'y ~ x +* w'", r"y ~ x \+\* w\n +\^"),
        ("--formula 'y + w ~ x'", "one target"),
        ("--formula 'y ~ x' -x w", "cannot be combined"),
        ("--formula 'y ~ x' --where 'x > 99'", "no row is usable.*'x > 99'"),
        ("-y y", "-x, or pass --formula"),
    ],
)
def test_a_slip_is_explained(run_job, flags, message):
    with pytest.raises(SystemExit, match=message):
        run_job(batch_fit, f"--input a.csv {flags}")
