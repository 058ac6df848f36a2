"""The rules for raw rows: filters, bad and missing terms, named columns, and merging."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx

import streamols as so
from streamols.models.tracker import Tracker
from tests.formulas.made_up import FEEDS, event_by_event, fitted, in_one_table, made_up_rows

ROWS = made_up_rows(120)
FORMULA = "np.log(y) ~ np.log(x) * a + z"
each_feed = pytest.mark.parametrize("feed", FEEDS)
MODELS = {
    "accumulator": so.Accumulator,
    "window": lambda *features, **options: so.Window(*features, size=50, **options),
    "grouped": lambda *features, **options: so.Grouped(*features, by="b", **options),
}
each_model = pytest.mark.parametrize("kind", MODELS)


def solved(model):
    return (model.total() if isinstance(model, so.Grouped) else model).solve()


def assert_same(fit, expected):
    """`expected` is statsmodels'."""
    names = [name.replace("[T.", "[") for name in expected.params.index]
    assert fit.coef == approx(dict(zip(names, expected.params, strict=True)))
    assert fit.stderr == approx(dict(zip(names, expected.bse, strict=True)))


def spoilt(rows):
    """With everything bad in the rows that have k = 0."""
    rows = rows.astype({"z": object})
    rows.loc[rows["k"] == 0, ["x", "z", "y", "w", "a"]] = [0.0, "text", np.inf, -1.0, "other"]
    return rows


@each_feed
@each_model
def test_the_filter_runs_first(feed, kind):
    model = feed(MODELS[kind](formula=FORMULA, where="k != 0", weight="w"), spoilt(ROWS))
    kept = ROWS.query("k != 0")[-50 if kind == "window" else 0 :]
    assert_same(solved(model), smf.wls(FORMULA, kept, weights=kept["w"]).fit())
    assert model.n_missing == 0


@pytest.mark.parametrize("by_event", [False, True])
@each_model
def test_the_filter_needs_no_formula(by_event, kind):
    model = MODELS[kind](["a", "z"], where="k != 0")
    rows = spoilt(ROWS)
    if by_event:
        for row in rows.to_dict("records"):
            model.update(*[row["b"]] * (kind == "grouped"), row, row["y"])
    else:
        model.update_many(*["b"] * (kind == "grouped"), rows, rows["y"])
    kept = ROWS.query("k != 0")[-50 if kind == "window" else 0 :]
    assert_same(solved(model), smf.ols("y ~ a + z", kept).fit())


@pytest.mark.parametrize("by", [None, "b"])
def test_a_filtered_row_is_in_no_rolling_window(by):
    path = so.rolling(FORMULA, spoilt(ROWS), where="k != 0", window=30, by=by)
    expected = so.rolling(FORMULA, ROWS.query("k != 0"), window=30, by=by)
    assert_allclose(path.beta[ROWS["k"] != 0], expected.beta)
    assert_allclose(path.forecast[ROWS["k"] != 0], expected.forecast)
    assert np.isnan(path.beta[ROWS["k"] == 0]).all()


@each_feed
@each_model
def test_rows_that_all_fail_leave_an_empty_model(feed, kind):
    model = feed(MODELS[kind](formula=FORMULA, where="x > 99 or z != z"), ROWS[:5])
    assert (model.nobs, model.n_missing) == (0, 0)


@each_feed
def test_a_filter_that_cannot_be_decided_is_failed(feed):
    rows = {"x": [1, None, 3, None], "z": [0, 0, 0, 1], "y": [1, 2, 4, 8]}
    model = feed(so.Accumulator(formula="y ~ 1", where="x != 3 or z == 1"), rows)
    assert (model.solve().coef, model.n_missing) == ({"Intercept": 4.5}, 0)


@each_feed
def test_a_column_may_be_read_in_more_ways_than_a_row_has_columns(feed):
    rows = {"a": list("pqrspqrs"), "y": [1, 2, 3, 4, 3, 4, 5, 6]}
    options = {
        "formula": "y ~ I(a == 'p') + I(a == 'q') + I(a in ['p', 'q'])",
        "where": "a == 'p' or a == 'q' or a == 'r'",
    }
    model = feed(so.Accumulator(**options), rows)
    assert (model.nobs, model.n_missing) == (6, 0)
    assert [Tracker(model).predict({"a": level}) for level in "pqr"] == approx([2, 3, 4])


def with_zeros(*places):
    rows = ROWS.assign(k=np.arange(len(ROWS)) % 4)
    rows.loc[list(places), "x"] = 0.0
    return rows


@each_model
def test_a_term_that_is_not_finite_is_a_bad_row(kind):
    model = in_one_table(MODELS[kind](formula=FORMULA, where="k != 0"), ROWS)
    before = model.to_bytes()
    rows = with_zeros(4, 9).assign(a="new")
    with pytest.raises(so.DataError, match=r"'np.log\(x\)', row 9: .* x = 0"):
        model.update_many(rows)
    with pytest.raises(so.DataError, match=r"'np.log\(x\)': .* x = 0"):
        event_by_event(model, rows[9:10])
    assert model.to_bytes() == before


def test_a_bad_row_has_its_number_in_rolling_and_in_a_long_table():
    with pytest.raises(so.DataError, match=r"log\(x\)', row 9:"):
        so.rolling(FORMULA, with_zeros(4, 9), where="k != 0")
    places = np.arange(200_000)
    rows = {"x": 1.0 * (places != 199_001), "k": places % 2, "y": places}
    with pytest.raises(so.DataError, match=r"log\(x\)', row 199001:"):
        fitted("y ~ log(x)", rows, where="k == 1")


@pytest.mark.parametrize("formula", ["y ~ x:z", "~ x:z", "~ x:a", "y ~ I(x > 0)", "y ~ C(x > 0)"])
def test_an_infinite_input_is_a_bad_row(formula):
    rows = ROWS[:5].assign(x=[1, 2, np.inf, 4, 5])
    with pytest.raises(so.DataError, match="'x', row 2"):
        so.Accumulator(formula=formula).update_many(rows, None if "y" in formula else "y")


@each_feed
@pytest.mark.parametrize("formula", ["y ~ x:z", "y ~ x:z:a"])
def test_a_product_that_overflows_is_a_bad_row(feed, formula):
    model = fitted(formula, ROWS)
    with pytest.raises(so.DataError, match="x:z"):
        feed(model, ROWS[:2].assign(x=[1, 1e100], z=[1, 1e100])[::-1])
    assert model.nobs == len(ROWS)


@each_model
def test_the_screen_numbers_faults_among_all_rows(kind):
    rows = with_zeros(4, 9, 30).astype({"k": object})
    rows.loc[13, "k"] = "text"
    model = MODELS[kind](formula=FORMULA, where="k != 0")
    screened = model.screen(rows)
    faults = [(fault.place, fault.column) for fault in screened.faults]
    assert faults == [(9, "np.log(x)"), (13, "k"), (30, "np.log(x)")]
    model.add(screened)
    kept = rows.drop([9, 13, 30]).query("k != 0")[-50 if kind == "window" else 0 :]
    assert_same(solved(model), smf.ols(FORMULA, kept).fit())


@each_feed
@each_model
def test_missing_names_the_raw_columns(feed, kind):
    rows = ROWS[:40].copy()
    for place, name in [(0, "x"), (1, "x"), (1, "z"), (2, "a"), (3, "y"), (4, "u"), (5, "k")]:
        rows.loc[place, name] = None
    model = feed(MODELS[kind](formula="log(y) ~ poly(x, 2):a + log(x) + I(z > 0) + C(k)"), rows)
    assert (model.nobs, model.n_missing) == (35, 5)
    assert model.missing == {"x": 2, "z": 1, "a": 1, "y": 1, "k": 1}


@each_feed
def test_missing_names_a_term_that_has_several_inputs(feed):
    rows = {"x": [1, None, 3, None], "z": [1, 2, None, 4], "y": [1, 2, 3, 4]}
    assert feed(so.Accumulator(formula="y ~ I(x / z)"), rows).missing == {"I(x / z)": 3}


TIMED = ROWS.assign(s=1.7e9 + 10.0 * np.arange(len(ROWS)), ms=lambda rows: rows["s"] * 1000)
DECAYED = smf.wls("y ~ a + z", TIMED, weights=TIMED["w"] * 2 ** ((TIMED["s"] - 1.7e9) / 300)).fit()


@pytest.mark.parametrize("options", [{}, {"features": ["a", "z"]}, {"formula": "~ a + z"}])
def test_y_w_t_and_keys_may_name_columns(options):
    rows = TIMED[["a", "z", "y", "w", "s"]]
    models = [so.Accumulator(half_life="5m", **options) for _ in range(2)]
    groups = so.Grouped(half_life="5m", **options)
    models[0].update_many(rows, "y", "w", t="s")
    groups.update_many("shop", rows.assign(shop=7), "y", "w", t="s")
    for row in rows.to_dict("records"):
        models[1].update(row, "y", "w", t="s")
    for model in [*models, groups[7]]:
        assert_allclose(model.solve().beta, DECAYED.params)
        assert model.solve().target == "y"


@each_feed
def test_a_time_unit_is_that_of_the_models_own_column(feed):
    model = so.Accumulator(
        formula="y ~ a + z", weight="w", time="ms", time_unit="ms", half_life="5m"
    )
    model = so.from_bytes(feed(model, TIMED[:40]).to_bytes())
    rows = TIMED[40:60]
    model.update_many(rows[["a", "z"]], rows["y"], rows["w"], t=rows["s"])
    model.update_many(TIMED[60:80], t="s")
    for row in TIMED[80:100].to_dict("records"):
        model.update(row, t=row["s"])
    feed(model, TIMED[100:].assign(ms=pd.to_datetime(TIMED["s"], unit="s")))
    assert_allclose(model.solve().beta, DECAYED.params)


@each_feed
def test_dates_and_calendar_terms_follow_the_time_unit(feed):
    rows = {"ms": [0, 3_600_000, 7_200_000], "y": [1, 2, 4]}
    options = {"time": "ms", "time_unit": "ms", "where": "ms > '1970-01-01 00:30'"}
    fit = feed(so.Accumulator(formula="y ~ 0 + hour(ms)", **options), rows).solve()
    assert fit.coef == {"hour(ms)[1]": 2, "hour(ms)[2]": 4}


@each_feed
def test_a_dot_is_every_column_with_no_other_job(feed):
    rows = ROWS[["x", "a", "z", "w", "y", "b"]]
    groups = feed(so.Grouped(formula="log(y) ~ . - z + x:a", by="b", weight="w"), rows[:60])
    groups = feed(so.from_bytes(groups.to_bytes()), ROWS[60:])
    assert_same(solved(groups), smf.wls("np.log(y) ~ x * a", rows, weights=rows["w"]).fit())


@each_feed
@pytest.mark.parametrize("left", ["np.log(y) + u", "c(np.log(y), u)", "cbind(np.log(y), u)"])
def test_several_targets(feed, left):
    model = feed(so.Accumulator(formula=f"{left} ~ z * a"), ROWS)
    for target in ["np.log(y)", "u"]:
        expected = smf.ols(f"{target} ~ z * a", ROWS).fit()
        assert_same(model.solve(target=target), expected)
        assert_allclose(model.solve(target=target).residuals(ROWS), expected.resid)


@pytest.mark.parametrize(
    "other",
    [
        {"formula": "y ~ log(x) + a + z:a", "where": "k > 1"},
        {"formula": "y ~ log(x) + a + z:a"},
        {"formula": "y ~ log(x) + a + z:a - 1", "where": "k > 0"},
        {"formula": "y ~ log2(x) + a + z:a", "where": "k > 0"},
        {"formula": "y ~ `log(x)` + a + z:a", "where": "k > 0"},
        {"formula": "u ~ log(x) + a + z:a", "where": "k > 0"},
        {"formula": "y ~ log(x) + a + z * a", "where": "k > 0"},
    ],
)
def test_other_formulas_and_filters_do_not_merge(other):
    rows = ROWS.assign(**{"log(x)": ROWS["u"]})
    model = fitted("y ~ log(x) + a + z:a", rows, where="k > 0")
    with pytest.raises(so.StateError, match=r"differ in (formula|where)"):
        model + fitted(rows=rows, **other)


def test_spacing_and_the_order_of_terms_do_not_count():
    one = fitted(FORMULA, ROWS[:50], where="k > 0 and b != 'o'")
    other = fitted("np.log( y )~z+np.log(x):a+a+np.log(`x`)", ROWS[50:], where='(k>0.)and b!="o"')
    for merged in (one + other, other + one):
        assert_same(merged.solve(), smf.ols(FORMULA, ROWS.query("k > 0")).fit())


def test_rows_are_taken_out_with_their_levels_and_cells():
    extra = made_up_rows(20, seed=1).assign(a=["first", "p"] * 10)
    expected = smf.ols(FORMULA, ROWS.query("k > 0")).fit()
    model = fitted(FORMULA, pd.concat([extra, ROWS], ignore_index=True), where="k > 0")
    assert_same((model - fitted(FORMULA, extra, where="k > 0")).solve(), expected)
    for row in extra.to_dict("records"):
        model.revert(row)
    assert_same(model.solve(), expected)


@each_feed
def test_robust_errors_weights_and_decay(feed):
    robust = feed(so.Accumulator(formula=FORMULA, robust=True, weight="w"), ROWS)
    assert_same(robust.solve(), smf.wls(FORMULA, ROWS, weights=ROWS["w"]).fit(cov_type="HC1"))
    counted = feed(so.Accumulator(formula=FORMULA, weights="frequency", weight="k"), ROWS)
    assert_same(counted.solve(), smf.ols(FORMULA, ROWS.loc[ROWS.index.repeat(ROWS["k"])]).fit())
    decayed = feed(so.Accumulator(formula="y ~ z * a", half_life=30, where="k > 0"), ROWS)
    kept = ROWS.query("k > 0")
    expected = smf.wls("y ~ z * a", kept, weights=2 ** (np.arange(len(kept)) / 30)).fit()
    assert decayed.solve().predict(kept) == approx(expected.fittedvalues.to_numpy())


@pytest.mark.parametrize("formula", ["y ~ a * b", "y ~ a:b", "y ~ z:a:b", "y ~ z * a * b"])
@pytest.mark.parametrize("empty", [("p", "m"), ("r", "n")])
def test_an_unseen_level_or_cell_predicts_nan(formula, empty):
    fit = fitted(formula, ROWS[(ROWS["a"] != empty[0]) | (ROWS["b"] != empty[1])]).solve()
    cells = [empty, ("new", "m"), (None, "m"), ("q", "n")]
    rows = pd.DataFrame(cells, columns=["a", "b"]).assign(z=0.5)
    for predictions in [fit.predict(rows), list(map(fit.predict, rows.to_dict("records")))]:
        assert np.isnan(predictions).tolist() == [True, True, True, False]


def test_intervals_and_residuals_of_new_rows():
    fit = fitted(FORMULA, ROWS, where="k > 0").solve()
    rows = made_up_rows(20, seed=1)
    expected = smf.ols(FORMULA, ROWS.query("k > 0")).fit().get_prediction(rows)
    for mean in (False, True):
        bounds = fit.predict_interval(rows[list(fit.features)], 0.9, mean=mean)
        assert_allclose(np.transpose(bounds), expected.conf_int(obs=not mean, alpha=0.1))
    residuals = np.log(rows["y"]) - expected.predicted_mean
    assert_allclose(fit.residuals(rows), residuals)
    assert fit.residuals(rows.iloc[3].to_dict()) == approx(residuals[3])
    assert np.isnan(fit.predict(rows.assign(x=0.0))).all()
    with pytest.raises(so.DataError, match="leave y out"):
        fit.residuals(rows, rows["y"])


def test_a_truth_value_matches_in_a_list_with_text():
    rows = [{"flag": flag, "y": y} for flag, y in [(True, 1), ("x", 3), (False, 50), ("z", 70)]]
    where = "flag in [True, 'x']"
    model = so.Accumulator(formula="y ~ 1", where=where)
    for row in rows:
        model.update(row)
    assert model.solve().coef == so.fit("y ~ 1", rows, where=where).coef == {"Intercept": 2.0}
