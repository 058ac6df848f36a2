"""The other estimators and tests, from `fit` and again from `show`."""

import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels.iv import IV2SLS
from sklearn.linear_model import ElasticNet
from statsmodels.stats.outliers_influence import variance_inflation_factor

import streamols as so


@pytest.fixture
def rows(cli, sample):
    rows = sample(300).with_columns(firm=pl.int_range(300) % 20, v=pl.col("x") + pl.col("z").sin())
    rows.write_csv("a.csv")
    return rows.to_pandas()


def fitted(cli, model, flags):
    printed = cli.json(f"fit a.csv -y y {model} {flags} --state s")
    assert cli.json(f"show s {flags}") == printed
    return printed


def same(printed, coefficients, errors):
    for term in ("x", "z"):
        assert printed["coef"][term] == pytest.approx(coefficients[term], rel=1e-9)
        assert printed["stderr"][term] == pytest.approx(errors[term], rel=1e-9)


@pytest.mark.parametrize(("flags", "kind"), [("--robust", "HC1"), ("--cov hc0", "HC0")])
def test_robust_errors(cli, rows, flags, kind):
    oracle = smf.ols("y ~ x + z", rows).fit(cov_type=kind)
    same(fitted(cli, "-x x,z", flags), oracle.params, oracle.bse)


def test_clustered_errors(cli, rows):
    oracle = smf.ols("y ~ x + z", rows).fit(cov_type="cluster", cov_kwds={"groups": rows.firm})
    same(fitted(cli, "-x x,z", "--cluster firm"), oracle.params, oracle.bse)
    assert "grouped by firm" in cli.error("show s --cluster g")


def test_fixed_effects(cli, rows):
    oracle = smf.ols("y ~ x + z + C(firm)", rows).fit()
    same(fitted(cli, "-x x,z", "--absorb firm"), oracle.params, oracle.bse)
    within = rows[["x", "z", "y"]] - rows.groupby("firm")[["x", "z", "y"]].transform("mean")
    oracle = smf.ols("y ~ x + z", within).fit(cov_type="cluster", cov_kwds={"groups": rows.firm})
    same(cli.json("show s --absorb firm --cluster firm"), oracle.params, oracle.bse)


def test_predictions_use_each_rows_own_effect(cli, rows):
    cli.ok("fit a.csv -y y -x x,z --absorb firm --state s")
    pl.DataFrame({"firm": [3, 99, None], "x": 1.0, "z": 2.0}).write_csv("new.csv")
    own, unseen, keyless = cli.lines("predict s new.csv --absorb firm")
    oracle = smf.ols("y ~ x + z + C(firm)", rows).fit()
    expected = oracle.get_prediction(rows[:1].assign(firm=3, x=1.0, z=2.0)).conf_int(obs=True)
    assert [own["low"], own["high"]] == pytest.approx(expected[0])
    mean = oracle.predict(rows.assign(x=1.0, z=2.0)).mean()
    assert unseen["prediction"] == keyless["prediction"] == pytest.approx(mean)


def test_instruments(cli, rows):
    oracle = IV2SLS.from_formula("y ~ 1 + z + [x ~ v]", rows).fit(
        cov_type="unadjusted", debiased=True
    )
    printed = fitted(cli, "-x z", "--endogenous x --instruments v")
    same(printed, oracle.params, oracle.std_errors)


def test_elastic_net(cli, rows):
    oracle = ElasticNet(alpha=0.3, l1_ratio=0.7, tol=1e-12).fit(rows[["x", "z"]], rows.y)
    printed = fitted(cli, "-x x,z", "--alpha 0.3 --l1-ratio 0.7")
    assert printed["beta"] == pytest.approx([oracle.intercept_, *oracle.coef_])


def test_tests_anova_and_inflation(cli, rows):
    oracle, flags = smf.ols("y ~ x + v", rows).fit(), "--test x+v=1,v=0 --anova --vif"
    printed, f = fitted(cli, "-x x,v", flags), oracle.f_test("x + v = 1, v = 0").fvalue
    assert printed["tests"]["x+v=1,v=0"]["fvalue"] == pytest.approx(f)
    assert printed["anova"]["fvalue"]["x"] == pytest.approx(sm.stats.anova_lm(oracle).F["x"])
    inflation = variance_inflation_factor(oracle.model.exog, 1)
    assert printed["vif"]["x"] == pytest.approx(inflation)
    text = cli.ok(f"show s {flags}")
    assert f"{f:,.4f}" in text and "Analysis of variance" in text and f"{inflation:.6f}" in text


def test_tests_in_each_group(cli, rows):
    for line in cli.lines("fit a.csv -y y -x x --by g --test x=2"):
        oracle = smf.ols("y ~ x", rows[rows.g == line["key"]["g"]]).fit()
        assert line["tests"]["x=2"]["pvalue"] == pytest.approx(oracle.f_test("x = 2").pvalue)
    assert "unknown term 'nope'" in cli.error("fit a.csv -y y -x x --by g --test nope=2 --json")


def test_sequential_figures_are_in_every_output(cli, rows):
    flags = "--sequential --test x=2 --level 0.9"
    printed, fit = fitted(cli, "-x x,z", flags), so.load("s").solve()
    low, p = fit.conf_int(0.9, sequential=True)["x"][0], fit.test("x=2").sequential_pvalue
    assert printed["conf_int"]["x"][0] == low < fit.conf_int(0.9)["x"][0]
    assert printed["tests"]["x=2"]["pvalue"] == p
    text = cli.ok(f"show s {flags} -o o.parquet")
    assert f"{low:.6f}" in text and f"sequential p: {p:.4f}" in text
    assert pl.read_parquet("o.parquet")["low"][1] == low


@pytest.mark.parametrize(
    "flags",
    [
        "--cluster firm --absorb g",
        "--cluster firm --by g",
        "--cluster firm --robust",
        "--cluster firm --cov classical",
        "--cluster firm --ridge 1",
        "--cluster firm --half-life 9",
        "--cluster firm --endogenous x --instruments v",
        "--absorb firm --cov HC1",
        "--robust --ridge 1",
        "--robust --alpha 1",
        "--robust --half-life 9",
        "--alpha 1 --by g",
        "--alpha 1 --test x=0",
        "--l1-ratio 1",
        "--endogenous x",
        "--sequential --half-life 9",
        "--sequential --anova",
        "--sequential --by g",
    ],
)
def test_what_does_not_combine_is_refused_before_reading(cli, flags):
    assert "absent.csv" not in cli.error(f"fit absent.csv -y y -x x,z {flags}")


@pytest.mark.parametrize("flags", ["--robust", "--cov HC0", "--cluster firm", "--absorb firm"])
def test_a_plain_state_cannot_give_other_errors(cli, rows, flags):
    cli.ok("fit a.csv -y y -x x --state s")
    assert "need" in cli.error(f"show s {flags}")
