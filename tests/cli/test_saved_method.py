"""A state remembers how it was solved: `show` repeats `fit`, and `predict` uses its estimator."""

from pathlib import Path

import polars as pl
import pytest

import streamols as so

FIT = "fit a.csv -y y --state s"
ESTIMATORS = [
    "-x x,z,g",
    "-x x,g --reference g=b",
    "-x x,z --robust",
    "-x x,z --cov HC0",
    "-x x,z --robust --cov classical",
    "-x x,z --ridge 30",
    "-x x,z --alpha 0.3 --l1-ratio 0.7 --standardize",
    "-x x,z --cluster firm",
    "-x x,z --absorb firm",
    "-x x,z --absorb firm --cluster firm",
    "-x z --endogenous x --instruments v",
    "-x x,z --by g --ridge 1",
]
REPORTS = [
    "-x x,z --level 0.8",
    "-x x,z --test x=2 --test x+z=1,z=0 --anova --vif",
    "-x x,z --sequential --test x=2",
    "-x x,z --by g --level 0.8",
    "-x x,z --half-life 50 --weight firm --no-intercept",
]


@pytest.fixture(autouse=True)
def rows(cli, sample):
    rows = sample(120).with_columns(firm=pl.int_range(120) % 9, v=pl.col("x") + pl.col("z").sin())
    Path("a.csv").write_text(rows.write_csv())
    return rows


@pytest.mark.parametrize("flags", ESTIMATORS + REPORTS)
def test_show_repeats_fit(cli, flags):
    with Path("a.csv").open("a") as file:
        file.write("1,1,a,oops,1,1\n1,1,a,NA,1,1\n")
    for form in ("", "--json"):
        assert cli.ok(f"{FIT} {flags} --skip-bad {form}") == cli.ok(f"show s {form}")


def test_a_table_of_groups_leaves_out_their_saved_tests(cli):
    assert cli.ok(f"{FIT} -x x --by g --test x=2 --vif --json") == cli.ok("show s --json")
    assert cli.ok("show s") == cli.ok("fit a.csv -y y -x x --by g")
    assert "needs --json" in cli.error("show s --vif")


@pytest.mark.parametrize(
    ("model", "estimator"),
    [
        ("-x x,z", "--ridge 30"),
        ("-x x,z", "--alpha 0.3"),
        ("-x x,z", "--absorb firm"),
        ("-x x,z", "--cluster firm"),
        ("-x z", "--endogenous x --instruments v"),
    ],
)
def test_predict_uses_the_saved_estimator(cli, model, estimator):
    cli.ok(f"{FIT} {model} {estimator}")
    predicted = cli.ok("predict s a.csv")
    assert predicted == cli.ok(f"predict s a.csv --plain {estimator}")
    assert predicted != cli.ok("predict s a.csv --plain")


def test_flags_override_the_saved_method(cli):
    def fresh(flags):
        return cli.ok(f"fit a.csv -y y {flags}")

    cli.ok(f"{FIT} -x x,z,g --reference g=b --level 0.8 --test x+z=1")
    assert cli.ok("show s --plain") == fresh("-x x,z,g")
    assert cli.ok("show s --level 0.9") == fresh(
        "-x x,z,g --reference g=b --level 0.9 --test x+z=1"
    )
    assert cli.ok("show s --ridge 2") == fresh("-x x,z,g --ridge 2 --level 0.8")
    assert cli.ok("show s -x x") == fresh("-x x --level 0.8")
    assert cli.ok("predict s a.csv") == cli.ok("predict s a.csv --level 0.95")


def test_a_resume_saves_its_own_method(cli, rows):
    cli.ok(f"{FIT} -x x,z --ridge 30")
    for flags in ("--alpha 0.3", "--vif", ""):
        printed = cli.ok(f"{FIT} -x x,z {flags}")
        assert cli.ok("show s") == printed == cli.ok(f"fit a.csv -y y -x x,z {flags}")
    assert so.load("s").nobs == len(rows)
