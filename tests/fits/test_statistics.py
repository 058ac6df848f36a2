"""Robust and clustered errors, fixed effects, instruments, penalties and tests, against peers.

Every state is a saved and reloaded merge of random shards, and has a timestamp among its features.
The peers get that column less its offset, which they could not bear.
"""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels import IV2SLS, PanelOLS
from pytest import approx
from sklearn.linear_model import ElasticNet, Ridge, enet_path
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from statsmodels.stats.outliers_influence import variance_inflation_factor

import streamols as so
from tests.oracles import BX, BY, assert_digits, learned, values, weather

FEATURES, FORMULA = ["origin", "temp", "dewp", "stamp"], "humid ~ origin + temp + dewp + stamp"
OFFSET = 1.7e12


@pytest.fixture(scope="module")
def frame():
    rows = weather().dropna()[::7].reset_index(drop=True)
    hours = (
        pd.to_datetime(rows["time_hour"]) - pd.Timestamp("2013-01-01", tz="UTC")
    ).dt.total_seconds() / 3600
    return rows.assign(
        stamp=hours, week=(hours // 168).astype(int), w=rows["wind_speed"].round() + 1
    )


def merged(frame, features=FEATURES, by=None, weighted=False, **options):
    parts = []
    for _, rows in frame.groupby(np.random.default_rng(0).integers(5, size=len(frame))):
        part = (so.Grouped if by else so.Accumulator)(features, **options)
        keys = [rows[by]] if by else []
        part.update_many(
            *keys,
            rows.assign(stamp=rows["stamp"] + OFFSET),
            rows["humid"],
            rows["w"] if weighted else None,
        )
        parts.append(so.from_bytes(part.to_bytes()))
    return so.merge(parts)


def assert_slopes(fit, params, errors):
    """All but the intercept, which the timestamp's offset moves."""
    names = [term.replace("[", "[T.") for term in fit.terms[1:]]
    assert_digits(fit.beta[1:], params[names], 9)
    assert_digits(values(fit.stderr)[1:], errors[names], 9)


@pytest.mark.parametrize("cov", ["HC0", "HC1"])
@pytest.mark.parametrize("weights", [None, "precision", "frequency"])
def test_robust_errors(frame, cov, weights):
    acc = merged(
        frame,
        [*FEATURES, "pressure"],
        weighted=bool(weights),
        weights=weights or "precision",
        robust=True,
    )
    rows = frame.loc[frame.index.repeat(frame["w"])] if weights == "frequency" else frame
    peer = smf.wls(FORMULA, rows, weights=rows["w"] if weights == "precision" else 1.0).fit(
        cov_type=cov, use_t=True
    )
    fit = acc.solve(FEATURES, cov=cov)
    assert_slopes(fit, peer.params, peer.bse)
    assert_digits(fit.fvalue, peer.fvalue, 9)
    test = fit.test({"Intercept": 1, "stamp": OFFSET})
    assert_digits(
        [test.estimate, test.stderr], [peer.params["Intercept"], peer.bse["Intercept"]], 9
    )
    assert f"Standard errors: {cov}" in fit.summary()
    assert acc.solve().cov_type == "HC1"


def test_robust_states_refuse_more_than_32_columns_and_values_whose_products_overflow():
    def with_levels(prefix):
        return learned({"c": [f"{prefix}{level}" for level in range(20)]}, np.ones(20), robust=True)

    with pytest.raises(ValueError, match=r"'c'.*32"):
        with_levels("a") + with_levels("b")
    with pytest.raises(so.DataError, match="32"):
        learned(np.eye(33), np.ones(33), robust=True)
    acc = learned({"x": BX}, BY, robust=True)
    with pytest.raises(so.DataError, match="overflow"):
        acc.update({"x": 1e77}, 1.0)
    assert acc.nobs == 5
    large = learned({"x": np.multiply(BX, 2.0**240)}, np.multiply(BY, 2.0**240), robust=True)
    assert large.solve().stderr["x"] == approx(acc.solve().stderr["x"], rel=1e-13)


@pytest.mark.parametrize("weighted", [False, True])
def test_clustered_errors(frame, weighted):
    fit = so.pooled(merged(frame, by="week", weighted=weighted), cluster=True)
    model = smf.wls(FORMULA, frame, weights=frame["w"] if weighted else 1.0)
    peer = model.fit(cov_type="cluster", cov_kwds={"groups": frame["week"]}, use_t=True)
    assert_slopes(fit, peer.params, peer.bse)
    assert_digits(values(fit.conf_int())[1:], peer.conf_int()[1:], 9)
    assert_digits([fit.fvalue, fit.pvalues["stamp"]], [peer.fvalue, peer.pvalues["stamp"]], 8)
    assert "Standard errors: clustered" in fit.summary()


@pytest.mark.parametrize("weighted", [False, True])
def test_fixed_effects(frame, weighted):
    groups = merged(frame, [*FEATURES, "week"], by="week", weighted=weighted)
    fit = so.pooled(groups, fixed_effects=True, features=FEATURES)
    panel = frame.assign(row=frame.index).set_index(["week", "row"])
    formula = "humid ~ 1 + origin + temp + dewp + stamp + EntityEffects"
    peer = PanelOLS.from_formula(formula, panel, weights=panel["w"] if weighted else None).fit()
    assert_slopes(fit, peer.params, peer.std_errors)
    assert_digits(
        [fit.r2, fit.df_resid, fit.fvalue],
        [peer.rsquared_within, peer.df_resid, peer.f_statistic.stat],
        9,
    )
    assert "(within)" in fit.summary()
    assert so.pooled(groups, fixed_effects=True).aliased == ("week",)


def test_grunfeld():
    panel = sm.datasets.grunfeld.load_pandas().data.query("firm != 'American Steel'")
    groups = so.Grouped(["value", "capital"])
    groups.update_many(panel["firm"], panel, panel["invest"])
    fit = so.pooled(groups, fixed_effects=True)
    assert [*fit.beta[1:], *values(fit.stderr)[1:]] == approx(
        [0.110124, 0.310065, 0.011857, 0.017355], abs=1e-6
    )
    both = so.pooled(groups, fixed_effects="firm", cluster="firm")
    assert [*values(both.stderr)[1:], both.df_inference] == approx(
        [0.015194, 0.052752, 9], abs=1e-6
    )
    with pytest.raises(ValueError, match="different keys"):
        so.pooled(groups, fixed_effects="firm", cluster="year")


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_two_stage_least_squares(frame, robust, weighted):
    acc = merged(frame, [*FEATURES, "pressure", "wind_speed"], weighted=weighted, robust=robust)
    fit = so.iv(acc, endogenous=["dewp"], instruments=["pressure", "wind_speed"])
    rows, w = frame.assign(pressure=frame["pressure"] - 1000), frame["w"] if weighted else None
    formula = "humid ~ 1 + origin + temp + stamp + [dewp ~ pressure + wind_speed]"
    peer = IV2SLS.from_formula(formula, rows, weights=w).fit(
        cov_type="robust" if robust else "unadjusted", debiased=True
    )
    assert_slopes(fit, peer.params, peer.std_errors)
    assert_digits([fit.r2, fit.fvalue], [peer.rsquared, peer.f_statistic.stat], 9)
    first = smf.wls(
        "dewp ~ origin + temp + stamp + pressure + wind_speed",
        rows,
        weights=frame["w"] if weighted else 1.0,
    )
    expected = first.fit(cov_type="HC1" if robust else "nonrobust").f_test(
        "pressure = 0, wind_speed = 0"
    )
    assert_digits(fit.first_stage_f["dewp"], expected.fvalue, 9)
    with pytest.raises(ValueError, match="not identified"):
        so.iv(acc, endogenous=["dewp", "temp"], instruments=["pressure"])


def test_two_stage_least_squares_through_the_origin(frame):
    acc = merged(frame, ["temp", "dewp", "wind_speed"], intercept=False, robust=True)
    fit = so.iv(acc, endogenous="dewp", instruments="wind_speed")
    peer = IV2SLS(frame["humid"], frame[["temp"]], frame["dewp"], frame["wind_speed"]).fit(
        debiased=True
    )
    assert_digits([fit.beta, values(fit.stderr)], [peer.params, peer.std_errors], 9)


def dummies(frame):
    return pd.get_dummies(frame["origin"]).join(frame[FEATURES[1:]]).astype(float)


@pytest.mark.parametrize(
    ("alpha", "l1_ratio"), [(0.05, 1.0), (2.0, 1.0), (0.02, 0.5), (30.0, 0.9), (1e6, 0.5)]
)
@pytest.mark.parametrize("standardize", [False, True])
def test_elastic_net(frame, alpha, l1_ratio, standardize):
    X, w = dummies(frame), frame["w"]
    scales = np.sqrt(np.diag(np.cov(X.T, aweights=w, ddof=0))) if standardize else np.ones(6)
    peer = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-13, max_iter=10**6).fit(
        X / scales, frame["humid"], w
    )
    fit = so.elastic_net(merged(frame, weighted=True), alpha, l1_ratio, standardize=standardize)
    assert fit.beta[1:] == approx(peer.coef_ / scales, rel=1e-7, abs=1e-10)
    assert fit.predict(frame.assign(stamp=frame["stamp"] + OFFSET)) == approx(
        peer.predict(X / scales)
    )
    assert fit.r2 == approx(peer.score(X / scales, frame["humid"], w), abs=1e-9)
    assert np.isnan(values(fit.pvalues)).all()


def test_a_penalty_path(frame):
    X, y = dummies(frame), frame["humid"]
    alphas, slopes, _ = enet_path(
        X - X.mean(), y - y.mean(), l1_ratio=0.7, alphas=20, tol=1e-13, max_iter=10**6
    )
    path = so.elastic_net_path(merged(frame), 0.7, 20)
    assert_digits(path.alphas, alphas, 9)
    assert path.beta[:, 1:] == approx(slopes.T, rel=1e-7, abs=1e-10)
    assert path.to_frame().shape == (140, 3)


def test_cross_validation(frame):
    folds, X = merged(frame.assign(fold=frame["week"] % 5), by="fold"), dummies(frame)

    def expected(model, columns=X.columns):
        split = {
            "groups": frame["week"] % 5,
            "cv": LeaveOneGroupOut(),
            "scoring": "neg_mean_squared_error",
        }
        return -cross_val_score(model, X[columns], frame["humid"], **split)[list(folds)]

    ridges = so.cross_validate(folds, ridge=[1.0, 1e5])
    assert_digits(ridges.fold_mse, [expected(Ridge(1.0)), expected(Ridge(1e5))], 9)
    assert ridges.best == {"ridge": 1.0}
    nets = so.cross_validate(folds, alpha=[0.5], l1_ratio=0.5)
    assert_digits(nets.fold_mse[0], expected(ElasticNet(0.5, tol=1e-13, max_iter=10**6)), 7)
    sets = so.cross_validate(folds, features=[["temp"], ["temp", "dewp"]])
    assert_digits(sets.fold_mse[0], expected(Ridge(0.0), ["temp"]), 9)
    assert (sets.best["features"], len(sets.to_frame())) == (["temp", "dewp"], 2)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_contrasts_and_joint_hypotheses(frame, cov):
    fit = merged(frame, robust=True).solve(cov=cov)
    peer = smf.ols(FORMULA, frame).fit(
        cov_type="nonrobust" if cov == "classical" else cov, use_t=True
    )
    single, expected = fit.test("2*temp + 1 = -1.5 * dewp"), peer.t_test("2*temp + 1.5*dewp = -1")
    found = [single.estimate, single.stderr, single.tvalue, *single.conf_int()]
    assert_digits(
        found,
        np.hstack([expected.effect, expected.sd[0], expected.tvalue[0], expected.conf_int()[0]]),
        9,
    )
    for ours, theirs in [
        (fit.test("origin"), "origin[T.JFK] = 0, origin[T.LGA] = 0"),
        (
            fit.test("origin[JFK] - origin[LGA], temp = -2"),
            "origin[T.JFK] = origin[T.LGA], temp = -2",
        ),
        (fit.test(np.eye(6)[3:5], [-2, 2.2]), "temp = -2, dewp = 2.2"),
        (fit.test(["Intercept + 1.7e12*stamp = 84", {"stamp": 1}]), "Intercept = 84, stamp = 0"),
    ]:
        assert_digits(
            [ours.fvalue, ours.pvalue], [peer.f_test(theirs).fvalue, peer.f_test(theirs).pvalue], 8
        )


@pytest.mark.parametrize(
    "text",
    ["tmp = 0", "temp * dewp", "temp = = 1", "temp, 2*temp", "temp = 1 = 2", "3 = 3", "", "temp +"],
)
def test_a_hypothesis_that_makes_no_sense_is_refused(frame, text):
    with pytest.raises(ValueError, match=r"unknown term|cannot read|hypotheses must|two '='"):
        learned(frame, frame["humid"], features=FEATURES).solve().test(text)


def test_anova_and_variance_inflation(frame):
    acc, peer = merged(frame, robust=True), smf.ols(FORMULA, frame).fit()
    for table, expected in [
        (so.anova(acc, cov="classical"), sm.stats.anova_lm(peer)),
        (so.anova(acc, cov="classical", marginal=True), sm.stats.anova_lm(peer, typ=2)),
    ]:
        assert_digits(
            table.to_frame("pandas")[["df", "sum_sq", "fvalue"]], expected[["df", "sum_sq", "F"]], 9
        )
    robust = sm.stats.anova_lm(peer, typ=2, robust="hc1")["F"][:-1]
    assert_digits([so.anova(acc)[name].fvalue for name in FEATURES], robust, 9)
    assert "HC1" in repr(so.anova(acc))
    assert_digits(
        values(acc.solve().vif),
        [variance_inflation_factor(peer.model.exog, at) for at in range(1, 6)],
        9,
    )


@pytest.mark.parametrize("robust", [False, True])
def test_chow(frame, robust):
    late = frame["week"] > 12
    peer = smf.ols("humid ~ late * (origin + temp + dewp + stamp)", frame.assign(late=late)).fit(
        cov_type="HC1" if robust else "nonrobust", use_t=True
    )
    expected = peer.f_test(np.eye(12)[["late" in name for name in peer.params.index]])
    test = so.chow_test(merged(frame[late], robust=robust), merged(frame[~late], robust=robust))
    assert_digits(
        [test.fvalue, test.df_num, test.df_resid], [expected.fvalue, 6, len(frame) - 12], 9
    )


def test_unsupported_combinations_are_refused(frame):
    robust, decayed = merged(frame, by="week", robust=True), learned(BX, BY, half_life=3)
    for call in [
        lambda: so.pooled(robust, fixed_effects=True),
        lambda: so.pooled(robust, cluster=True, cov="classical"),
        lambda: so.pooled(so.Grouped(half_life=3), cluster=True),
        lambda: so.Accumulator(robust=True, half_life=3),
        lambda: robust.total().solve(ridge=1, cov="HC1"),
        lambda: robust.total().solve(ridge=1).test("temp"),
        lambda: so.anova(robust.total(), marginal=False),
        lambda: so.iv(decayed, endogenous=["x0"], instruments=[]),
        lambda: so.chow_test(decayed, decayed),
        lambda: decayed.solve().conf_int(sequential=True),
        lambda: learned(BX, BY, model=so.Window, size=9).solve().conf_int(sequential=True),
    ]:
        with pytest.raises(
            ValueError, match=r"not supported|not both|no standard errors|classical|half-life"
        ):
            call()
    assert so.pooled(robust, cluster=True).cov_type == "clustered"
    assert so.pooled(robust).cov_type == "HC1"


def test_too_few_clusters_give_nan_not_nonsense(frame):
    assert math.isnan(
        so.pooled(merged(frame, by="origin"), cluster=True, features=FEATURES[1:]).fvalue
    )
    lone = so.pooled(merged(frame.assign(week=1), by="week"), cluster=True)
    assert np.isnan(values(lone.stderr)).all()
    assert so.pooled(so.Grouped(), cluster=True, fixed_effects=True).reason == "no usable rows"


def share_of_runs_that_ever_reject(effect, runs):
    rng, looks, step, ever = np.random.default_rng(0), 200, 10, np.zeros(2)
    for _ in range(runs):
        X = np.column_stack([rng.integers(2, size=looks * step), rng.standard_normal(looks * step)])
        y, acc, rejected = (
            X @ [effect, 1] + rng.standard_normal(len(X)),
            so.Accumulator(),
            np.zeros(2, bool),
        )
        for start in range(0, len(y), step):
            acc.update_many(X[start : start + step], y[start : start + step])
            fit = acc.solve()
            for sequential in (False, True):
                low, high = fit.conf_int(sequential=sequential)["x0"]
                rejected[int(sequential)] |= low > 0 or high < 0
        ever += rejected
    return ever / runs


def test_sequential_intervals_allow_peeking_where_ordinary_ones_do_not():
    ordinary, sequential = share_of_runs_that_ever_reject(0.0, 200)
    assert sequential <= 0.05 < 0.25 < ordinary
    assert share_of_runs_that_ever_reject(0.3, 20)[1] >= 0.95


def test_sequential_p_values_match_their_intervals(frame):
    fit = merged(frame).solve()
    edge = fit.conf_int(0.9, sequential=True)["temp"][1]
    assert fit.test("temp", edge).sequential_pvalue == approx(0.1)
    assert fit.sequential_pvalues["stamp"] == approx(fit.test("stamp").sequential_pvalue)
    assert "sequential" in fit.summary(sequential=True)
    assert learned(BX, BY).solve().conf_int(sequential=True)["x0"] == (-math.inf, math.inf)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_the_conditional_f_sees_that_two_features_share_a_first_stage(cov):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.standard_normal((500, 7)), columns=[*"abcy", "z1", "z2", "z3"])
    rows[["a", "b"]] += (rows["z1"] + rows["z2"]).to_numpy()[:, None]
    acc = learned(rows.drop(columns="y"), rows["y"], robust=True)
    fit = so.iv(acc, endogenous=["a", "b"], instruments=["z1", "z2", "z3"], cov=cov)
    for name, other in ["ab", "ba"]:
        left = IV2SLS.from_formula(f"{name} ~ 1 + c + [{other} ~ z1 + z2 + z3]", rows).fit().resids
        peer = smf.ols("left ~ c + z1 + z2 + z3", rows.assign(left=left)).fit(
            cov_type="nonrobust" if cov == "classical" else cov
        )
        assert_digits(fit.conditional_f[name], peer.f_test("z1, z2, z3").fvalue * 3 / 2, 9)
        assert fit.conditional_f[name] < 5 < 100 < fit.first_stage_f[name]
    assert fit.to_dict()["conditional_f"] == fit.conditional_f
    assert "Conditional F, a" in fit.summary()
    alone = so.iv(acc, endogenous=["a"], instruments=["z1", "z2"], cov=cov)
    assert alone.conditional_f == alone.first_stage_f


def test_summaries_and_dicts_name_the_keys(frame):
    groups = merged(frame, by="week")
    both = so.pooled(groups, cluster=True, fixed_effects=True)
    assert "clustered by week" in both.summary()
    assert "Fixed effects: one for each week" in both.summary()
    assert both.to_dict()["keys"] == both.to_dict()["cluster_keys"] == ["week"]
    assert so.pooled(groups, cluster=True).to_dict()["keys"] == []


def test_a_level_under_one_half_is_taken_for_alpha_and_refused():
    fit = learned(BX, BY).solve()
    for call in [
        fit.conf_int,
        fit.summary,
        fit.to_dict,
        fit.test("x0").conf_int,
        lambda level: fit.conf_int(level, sequential=True),
        lambda level: fit.predict_interval(BX, level),
        lambda level: fit.to_frame(level=level),
    ]:
        with pytest.raises(ValueError, match=r"statsmodels.*pass 0\.95,"):
            call(0.05)
