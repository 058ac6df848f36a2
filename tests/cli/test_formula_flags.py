import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf

import streamols as so

FORMULA = "y ~ x * g + I(z ** 2)"


@pytest.fixture
def rows(cli, sample):
    rows = sample(200)
    rows[:120].write_csv("a.csv")
    rows[120:].rename(str.upper).write_parquet("b.parquet")
    return rows.to_pandas()


def test_a_formula_is_fitted_merged_shown_and_predicted(cli, rows):
    for source, state in [("a.csv", "a.ols"), ("b.parquet", "b.ols")]:
        cli.ok(f"fit {source} --state {state} --where z>-1 --formula", FORMULA)
    cli.ok("merge a.ols b.ols -o both.ols")
    oracle = smf.ols(FORMULA, rows.query("z > -1")).fit()
    assert cli.json("show both.ols")["stderr"]["x:g[c]"] == pytest.approx(oracle.bse["x:g[T.c]"])
    predicted = [line["prediction"] for line in cli.lines("predict both.ols a.csv b.parquet")]
    assert predicted == pytest.approx(oracle.predict(rows).tolist())


def test_python_and_the_command_line_continue_each_other(cli, rows):
    so.fit("y ~ .", "a.csv", state="s.ols")
    printed = cli.json("fit a.csv b.parquet --state s.ols --formula y~.")
    assert printed["coef"]["z"] == pytest.approx(smf.ols("y ~ x + z + g", rows).fit().params["z"])
    assert so.fit("y ~ .", ["b.parquet", "a.csv"], state="s.ols").nobs == len(rows)


def test_another_formula_or_filter_is_refused(cli, rows):
    cli.ok("fit a.csv --state a.ols --formula y~x")
    assert "--formula: 'y~x' and 'y~z'" in cli.error("fit a.csv --state a.ols --formula y~z")
    assert "--formula: 'y~x' and none" in cli.error("fit a.csv --state a.ols -y y -x x")
    assert "--where: none and 'z>0'" in cli.error(
        "fit a.csv --state a.ols --formula y~x --where z>0"
    )
    cli.ok("fit b.parquet --state b.ols --formula y~z")
    assert "differ in --formula" in cli.error("merge a.ols b.ols -o c.ols")


@pytest.mark.parametrize("model", ["-y y", "-y y -x x,z,g", "--formula y~.", "--formula y~.-G+G"])
def test_a_filter_goes_with_either_way_to_name_a_model(cli, rows, model):
    name = "G" if "G" in model else "g"
    printed = cli.json(f"fit b.parquet {model} --where", f"z > 0 and {name} != 'c'")
    oracle = smf.ols("y ~ x + z + g", rows[120:].query("z > 0 and g != 'c'")).fit()
    assert sorted(printed["beta"]) == pytest.approx(sorted(oracle.params))


def test_several_targets_are_each_reported(cli, rows):
    printed = cli.lines("fit a.csv --formula y+z~x")
    assert [fit["target"] for fit in printed] == ["y", "z"]
    assert printed[1]["beta"] == pytest.approx(smf.ols("z ~ x", rows[:120]).fit().params.tolist())


def test_a_mistake_is_pointed_at(cli, rows):
    lines = cli.error("fit a.csv --formula", "y ~ lg(x)").splitlines()
    assert lines[1] == "    y ~ lg(x)" and lines[2].startswith("        ^^")
    assert "\x1b" not in cli.error("fit a.csv --formula", "y ~ \x1b[2J")
    assert "say it in the formula" in cli.error("fit a.csv --formula y~x -x z")
    assert "-y, or pass --formula" in cli.error("fit a.csv")


@pytest.mark.parametrize("model", ["--formula y~x*z", "-y y -x x,z"])
@pytest.mark.usefixtures("small_blocks")
def test_rolling_takes_a_formula_and_a_filter(cli, rows, model):
    cli.ok(f"rolling a.csv {model} --window 30 --keep g -o path.csv --where", "g != 'a'")
    path = pl.read_csv("path.csv")
    kept = rows[:120].query("g != 'a'")
    assert path["g"].to_list() == kept.g.tolist()
    formula = "y ~ x * z" if "formula" in model else "y ~ x + z"
    for end in (30, len(kept)):
        oracle = smf.ols(formula, kept[end - 30 : end]).fit()
        assert np.isclose(path["x"][end - 1], oracle.params["x"])


@pytest.mark.parametrize("option", ["by", "cluster"])
def test_a_key_may_also_be_a_number_in_the_formula(cli, rows, option):
    rows["k"] = np.arange(len(rows)) % 5 + 1
    rows.to_csv("k.csv", index=False)
    fit = so.fit("y ~ x:k", "k.csv", state="k.ols", **{option: "k"})
    expected = smf.ols("y ~ x * C(k)" if option == "by" else "y ~ x:k", rows).fit().fittedvalues
    np.testing.assert_allclose(fit.predict("k.csv"), expected)
    predicted = [line["prediction"] for line in cli.lines("predict k.ols k.csv")]
    np.testing.assert_allclose(predicted, expected)


def test_rolling_fails_if_no_row_passes_the_filter(cli, rows):
    error = cli.error("rolling a.csv --formula y~x --window 9 --where x>1e9")
    assert "120 did not pass the filter" in error


def test_predict_asks_for_one_of_several_targets(cli, rows):
    so.fit("y + z ~ x", "a.csv", state="s.ols")
    assert "one of 'y', 'z' with -y" in cli.error("predict s.ols a.csv")


def test_a_key_that_is_also_a_number_finds_its_effect_in_a_state_from_a_frame(cli, rows):
    rows["k"] = np.arange(len(rows)) % 3 + 1
    rows.to_csv("k.csv", index=False)
    so.fit("y ~ x + x:log(k)", rows, absorb="k").state.save("s.ols")
    oracle = smf.ols("y ~ x + x:np.log(k) + C(k)", rows).fit()
    predicted = [line["prediction"] for line in cli.lines("predict s.ols k.csv")]
    assert predicted == pytest.approx(oracle.fittedvalues.tolist())
