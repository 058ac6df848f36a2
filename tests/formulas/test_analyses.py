"""Every analysis and report, on a model whose terms have many columns."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from linearmodels.iv import IV2SLS
from numpy.testing import assert_allclose
from pytest import approx
from sklearn.linear_model import ElasticNet
from statsmodels.stats.anova import anova_lm

import streamols as so
from streamols import plot
from tests.formulas.made_up import design_matrix, fitted, in_one_table, made_up_rows

ROWS = made_up_rows().assign(z=lambda rows: rows["z"] + rows["x"] / 3)
SPLINE = "bs(x, knots=[4], lower_bound=0, upper_bound=10)"
FORMULA = f"np.log(y) ~ a + {SPLINE} + z + a:z"
WITH_INSTRUMENTS = "y ~ a | z ~ x + x:a"


@pytest.fixture(scope="module")
def model():
    return fitted(FORMULA, ROWS)


def ols(formula, rows=ROWS):
    return smf.ols(formula, rows).fit()


def grouped(formula, **options):
    return in_one_table(so.Grouped(formula=formula, by="k", **options), ROWS)


@pytest.mark.parametrize("terms", [[SPLINE.replace(" ", "")], ["z:a"], ["a", "a:z"], ["z", "a:z"]])
def test_a_sub_model_is_chosen_by_term(model, terms):
    expected = ols(f"np.log(y) ~ {' + '.join(terms)}")
    fit = model.solve(terms)
    assert_allclose(fit.predict(ROWS[list(fit.features)]), expected.fittedvalues)
    assert (len(fit.terms), fit.aliased) == (len(expected.params), ())


@pytest.mark.parametrize("term", [SPLINE, "a:z", "z : a"])
def test_a_term_is_tested_whole(model, term):
    expected = ols(FORMULA).compare_f_test(ols(f"{FORMULA} - {term}"))
    test = model.solve().test(term)
    assert (test.fvalue, test.pvalue, test.df_num) == approx(expected)


def test_a_hypothesis_names_a_terms_columns(model):
    test = model.solve().test("a[q]:z - 2*a[r]:z = 0.1")
    assert test.fvalue == approx(ols(FORMULA).f_test("a[T.q]:z - 2*a[T.r]:z = 0.1").fvalue)


def test_anova_has_a_row_for_each_term(model):
    expected = anova_lm(ols(FORMULA), typ=1)
    table = so.anova(model).to_frame("pandas")
    assert table["term"].tolist() == expected.index.tolist()
    assert_allclose(table.iloc[:, 1:], expected[["df", "sum_sq", "F", "PR(>F)"]])


def test_vif_is_a_ratio_of_determinants(model):
    correlations = np.corrcoef(ols(FORMULA).model.exog[:, 1:].T)
    owners = np.repeat(["a", SPLINE, "z", "a:z"], [2, 4, 1, 2])
    expected = {}
    for term in owners.tolist():
        own = owners == term
        parts = [np.linalg.det(correlations[np.ix_(part, part)]) for part in (own, ~own)]
        expected[term] = np.prod(parts) / np.linalg.det(correlations)
    assert model.solve().vif == approx(expected)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    ("formula", "theirs"),
    [
        ("y ~ a | z ~ log(x) + u", "y ~ 1 + a + [z ~ np.log(x) + u]"),
        ("log(y) ~ 0 + a | z ~ a:x", "np.log(y) ~ 0 + a + [z ~ xp + xq + xr]"),
        ("y ~ b | z + I(z * (b == 'n')) ~ x + x:b", "y ~ 1 + b + [z + zn ~ x + xn]"),
    ],
)
def test_instruments_agree_with_linearmodels(formula, theirs, robust):
    rows = ROWS.copy()
    for number in "xz":
        for level in "pqrmn":
            rows[number + level] = rows[number] * (rows[["a", "b"]] == level).any(axis=1)
    errors = "robust" if robust else "unadjusted"
    expected = IV2SLS.from_formula(theirs, rows).fit(cov_type=errors, debiased=True)
    fit = so.from_bytes(fitted(formula, ROWS, robust=robust).to_bytes()).solve()
    assert_allclose(np.sort(fit.beta), np.sort(expected.params))
    assert_allclose(sorted(fit.stderr.values()), np.sort(expected.std_errors))
    assert_allclose(fit.predict(ROWS.drop(columns=["x", "u"])), expected.fitted_values.iloc[:, 0])


def test_an_endogenous_term_of_several_columns_is_refused_with_advice():
    with pytest.raises(ValueError, match="write each column of a term apart"):
        fitted("y ~ b | z:b ~ x:b", ROWS).solve()


@pytest.mark.parametrize(
    "analysis",
    [
        lambda model: grouped(WITH_INSTRUMENTS).solve(),
        lambda model: grouped(WITH_INSTRUMENTS).solve(["a", "z"]),
        lambda model: so.pooled(grouped(WITH_INSTRUMENTS)),
        lambda model: so.rolling(WITH_INSTRUMENTS, ROWS),
        lambda model: so.anova(model),
        lambda model: so.anova(model, ["a", "z"]),
        lambda model: so.chow_test(model, model),
        lambda model: so.elastic_net(model, 0.1),
    ],
)
def test_instruments_are_never_quietly_ignored(analysis):
    with pytest.raises(ValueError, match="the formula has instruments"):
        analysis(fitted(WITH_INSTRUMENTS, ROWS))


def test_pooled_with_effects_and_clusters():
    groups = grouped(FORMULA)
    expected = ols(f"{FORMULA} + C(k)")
    fit = so.pooled(groups, fixed_effects=True)
    assert_allclose(fit.predict(ROWS), expected.fittedvalues)
    assert fit.stderr["a[q]:z"] == approx(expected.bse["a[T.q]:z"])
    clustered = smf.ols(FORMULA, ROWS).fit(cov_type="cluster", cov_kwds={"groups": ROWS["k"]})
    assert_allclose(list(so.pooled(groups, cluster=True).stderr.values()), clustered.bse)


def test_a_key_is_known_however_it_is_spelt():
    groups = grouped("y ~ z")
    for fit in [so.pooled(groups, fixed_effects=True), groups.solve()]:
        assert fit.predict({"z": 1}, keys="2") == fit.predict({"z": 1}, keys=2)
        assert_allclose(fit.forecast(ROWS.astype({"k": str})), fit.forecast(ROWS))


def test_chow():
    halves = [ROWS[:140], ROWS[140:]]
    apart = sum(ols(FORMULA, half).ssr for half in halves)
    expected = (ols(FORMULA).ssr - apart) / 10 / (apart / (len(ROWS) - 20))
    assert so.chow_test(*(fitted(FORMULA, half) for half in halves)).fvalue == approx(expected)


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
def test_the_elastic_net_is_scikit_learns_on_every_level(l1_ratio):
    fit = so.elastic_net(fitted("y ~ a * log(x) + z:b", ROWS), 0.02, l1_ratio)
    levels = pd.get_dummies(ROWS["a"]).to_numpy(float)
    logs = np.log(ROWS[["x"]].to_numpy())
    slopes = pd.get_dummies(ROWS["b"]).to_numpy(float) * ROWS[["z"]].to_numpy()
    columns = np.hstack([levels, logs, levels * logs, slopes])
    expected = ElasticNet(0.02, l1_ratio=l1_ratio, tol=1e-12, max_iter=10**5).fit(
        columns, ROWS["y"]
    )
    assert_allclose(design_matrix(fit, ROWS)[:, 1:], columns)
    assert_allclose(fit.predict(ROWS), expected.predict(columns), atol=1e-6)


def test_cross_validation_compares_sets_of_terms():
    candidates = [["a", "z"], ["a", "z", "a:z", SPLINE]]
    scores = so.cross_validate(grouped(FORMULA), features=candidates)
    for terms, mse in zip(candidates, scores.mse, strict=True):
        errors = [
            ols(f"np.log(y) ~ {' + '.join(terms)}", ROWS[ROWS["k"] != k]).predict(fold)
            - np.log(fold["y"])
            for k, fold in ROWS.groupby("k")
        ]
        assert mse == approx(np.mean(np.concatenate(errors) ** 2))


@pytest.mark.parametrize("formula", ["log(y) ~ log(x) * a", "y ~ a * b", "y ~ x:a:b + I(x ** 2)"])
def test_groups_that_lack_cells_predict_as_each_does_alone(formula):
    rows = ROWS.query("not (k == 1 and a == 'p') and not (k == 2 and a == 'r' and b == 'n')")
    fits = in_one_table(so.Grouped(formula=formula, by="k"), rows).solve()
    found = np.array([fits.residuals(ROWS), *fits.forecast(ROWS)])
    assert np.isnan(found[:, (ROWS["k"] == 1) & (ROWS["a"] == "p")]).all()
    for key, own in ROWS.groupby("k"):
        assert_allclose(found[:, own.index], [fits[key].residuals(own), *fits[key].forecast(own)])


def test_reports_give_the_formula_and_the_filter():
    model = fitted("y ~ z * a", ROWS, where="x < 8")
    fit = model.solve()
    assert "Formula: y ~ z * a\nRows where: x < 8\n" in fit.summary()
    assert "x &lt; 8" in fit.summary().html
    record = json.loads(json.dumps(fit.to_dict()))
    assert (record["formula"], record["where"]) == ("y ~ z * a", "x < 8")
    assert record["coef"] == fit.coef
    assert "z:a[q]" in str(so.table([model.solve(["z"]), fit]))


def test_a_sub_model_does_not_claim_the_whole_formula():
    model = fitted("y + u ~ z * a - 1", ROWS)
    assert model.solve(["z", "a:z"], target="u").formula == "u ~ 0 + z + z:a"
    model = fitted(WITH_INSTRUMENTS, ROWS)
    assert model.solve().formula == WITH_INSTRUMENTS
    assert model.solve([]).formula == "y ~ 1 | z ~ x + x:a"


def test_plots_name_the_terms():
    fit = fitted("y ~ log(x) * b", ROWS).solve()
    labels = [
        label.get_text() for ax in plot.coefficients(fit).axes for label in ax.get_yticklabels()
    ]
    assert "log(x):b[n]" in labels
    assert len(plot.paths(so.rolling("y ~ log(x) * b", ROWS, window=60)).axes) == len(fit.terms)
