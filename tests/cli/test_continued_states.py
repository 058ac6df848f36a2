"""States that have been through Python, or were saved in format version 1, take more rows."""

import datetime as dt
import shutil
from pathlib import Path

import polars as pl
import pytest

import streamols as so

SAVED = Path(__file__).parent / "saved"
LAGS = "-x lag_1,lag_2"


def rows_text(numbers, per_second=1000):
    """The states in saved/ read rows 0 to 11 from a.csv, and a merged one 100 to 111 from b.csv."""
    lines = ["lag_1,lag_2,day,w,t,y"]
    for n in numbers:
        time = (1_700_000_000 + 3600 * n) * per_second
        lines.append(f"{n % 7},{n * n % 5},2024-01-0{1 + n % 2},{1 + n % 3},{time},{n * n % 11}")
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("by", ["", "--by g"])
@pytest.mark.parametrize(
    "through_python",
    [lambda model: model, lambda model: model.copy(), lambda model: so.load("other") + model],
    ids=["load", "copy", "merge"],
)
def test_python_keeps_the_ledger(cli, sample, through_python, by):
    sample(30).write_csv("a.csv")
    sample(20, seed=1).write_csv("b.csv")
    cli.ok(f"fit a.csv -y y -x x {by} --state s")
    cli.ok(f"fit b.csv -y y -x x {by} --state other")
    through_python(so.load("s")).save("s")
    cli.ok(f"fit a.csv b.csv -y y -x x {by} --state s")
    assert so.load("s").nobs == 50


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize(
    "keys",
    [
        [dt.date(2024, 1, 1), dt.date(2024, 1, 2)],
        [dt.datetime(2024, 1, 1, 9), dt.datetime(2024, 1, 1, 10)],
        [True, False],
        [0.5, 2.0],
        ["2024-01-01", "2024-01-02"],
        ["7", "True"],
    ],
    ids=str,
)
def test_keys_from_python_are_those_of_a_file(cli, keys, name):
    rows = pl.DataFrame({"k": keys * 2, "x": [1, 1, 2, 2], "y": [2, 3, 4, 6]})
    rows.write_csv("a.csv")
    rows.write_parquet("a.parquet")
    groups = so.Grouped(["x"])
    groups.update_many({"k": keys * 2}, rows[["x"]], rows["y"])
    groups.save("s")

    def predictions(flags):
        return [row["prediction"] for row in cli.lines(f"predict s {name} {flags}")]

    own_effects = pytest.approx([1.75, 3.25, 4.25, 5.75])
    assert predictions("") == pytest.approx([2, 3, 4, 6])
    assert predictions("--absorb k") == own_effects
    cli.ok(f"fit {name} -y y -x x --by k --state s")
    assert {key: fit.nobs for key, fit in so.load("s").solve().items()} == dict.fromkeys(keys, 4)
    assert predictions("") == pytest.approx([2, 3, 4, 6])
    assert predictions("--absorb k") == own_effects


@pytest.mark.parametrize(
    ("state", "flags"),
    [
        ("plain", LAGS),
        ("by", f"{LAGS} --by day"),
        ("weight", f"{LAGS} --weight w"),
        ("decayed", f"{LAGS} --half-life 12h --time t --time-unit ms"),
        ("patterns", "-x lag_*"),
        ("merged", LAGS),
    ],
)
def test_a_version_1_state_resumes(cli, state, flags):
    shutil.copy(SAVED / f"{state}.ols", "s")
    Path("a.csv").write_text(rows_text(range(20)))
    Path("b.csv").write_text(rows_text(range(100, 112)))
    command = f"fit a.csv b.csv -y y {flags}"
    expected = cli.lines(command)
    assert sum(fit["nobs"] for fit in expected) == 32
    for _ in range(2):
        for found, fresh in zip(cli.lines(f"{command} --state s"), expected, strict=True):
            assert found["nobs"] == fresh["nobs"]
            assert found["beta"] == pytest.approx(fresh["beta"], rel=1e-12)


@pytest.mark.parametrize(("state", "per_second"), [("seconds", 1000), ("mistimed", 1)])
def test_a_version_1_half_life_with_a_unit_refuses_milliseconds(cli, state, per_second):
    """The milliseconds are in the new file, or in the state itself."""
    shutil.copy(SAVED / f"{state}.ols", "s")
    Path("new.csv").write_text(rows_text(range(20, 30), per_second))
    message = cli.error(f"fit new.csv -y y {LAGS} --half-life 12h --time t --state s --skip-bad")
    assert "--time-unit" in message
    assert Path("s").read_bytes() == (SAVED / f"{state}.ols").read_bytes()
