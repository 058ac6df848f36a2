"""Each interval covers, and each test rejects, as often as it says, by seeded simulation.

Every true slope is 0 and the true intercept is 1. The intervals are 80% ones, since a wrong width
shows in fewer runs there than at 95%.
"""

import math

import numpy as np
import pytest

import streamols as so
from streamols.inference.sequential import Sequential

LEVEL = 0.8
RUNS = 200
NEW = {"x0": 1.5, "x1": -1.0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_rates(outcomes, cautious=()):
    """Each kind of outcome is true in LEVEL of the runs, to within 3.3 standard errors."""
    slack = 3.3 * math.sqrt(LEVEL * (1 - LEVEL) / len(outcomes))
    for name in outcomes[0]:
        rate = np.mean([outcome[name] for outcome in outcomes])
        assert rate > LEVEL - slack, name
        assert rate < (0.95 if name in cautious else LEVEL + slack), name


def holds(interval, truth):
    return interval[0] < truth < interval[1]


def accepts(pvalue):
    return pvalue > 1 - LEVEL


def coefficient_outcomes(fit):
    intervals = fit.conf_int(LEVEL)
    return {
        "intercept": holds(intervals["Intercept"], 1),
        "slope": holds(intervals["x0"], 0),
        "p-value": accepts(fit.pvalues["x1"]),
        "F": accepts(fit.f_pvalue),
        "contrast": holds(fit.test("x0 - 2*x1").conf_int(LEVEL), 0),
        "anova": accepts(so.anova(fit)["x0"].pvalue),
    }


def mean_outcome(fit):
    return {"mean": holds(fit.predict_interval(NEW, LEVEL, mean=True), 1)}


def replications(X, y, w=None, **options):
    """A group for each run."""
    groups = so.Grouped(**options)
    groups.update_many(np.repeat(np.arange(RUNS), len(y) // RUNS), X, y, w)
    return groups


@pytest.mark.parametrize("kind", ["classical", "weighted", "frequency", "decay"])
def test_errors_that_take_the_noise_to_be_known(rng, kind):
    count = RUNS * (100 if kind == "decay" else 8)
    X, noise = rng.standard_normal((count, 2)), rng.standard_normal(count)
    w, options = None, {}
    if kind == "weighted":
        w = rng.lognormal(size=count)
        noise /= np.sqrt(w)
    if kind == "decay":
        options = {"half_life": 8}
    groups = replications(X, 1 + noise, w, **options)
    if kind == "frequency":  # the counts of 40 rows in each of 8 possible ones
        cells = np.array([[a, b, y] for a in (-1, 1) for b in (-1, 1) for y in (0, 2)])
        cells = np.tile(cells, (RUNS, 1))
        w = rng.multinomial(40, [1 / 8] * 8, RUNS).ravel()
        groups = replications(cells[:, :2], cells[:, 2], w, weights="frequency")
    outcomes = []
    for fit in groups.solve().values():
        interval = fit.predict_interval(NEW, LEVEL, w=4)
        outcome = {"outcome": holds(interval, rng.normal(1, 0.5))}
        outcomes.append(coefficient_outcomes(fit) | mean_outcome(fit) | outcome)
    assert_rates(outcomes)


@pytest.mark.parametrize("cov", ["HC0", "HC1"])
def test_robust_errors(rng, cov):
    X = rng.standard_normal((RUNS * 300, 2))
    fits = replications(X, 1 + X[:, 0] * rng.standard_normal(len(X)), robust=True).solve(cov=cov)
    assert_rates([coefficient_outcomes(fit) | mean_outcome(fit) for fit in fits.values()])


@pytest.mark.parametrize("robust", [False, True])
def test_chow(rng, robust):
    halves = []
    for scale in (1, 3 if robust else 1):
        X = rng.standard_normal((RUNS * (150 if robust else 8), 2))
        halves.append(replications(X, rng.normal(1, scale, len(X)), robust=robust))
    tests = [so.chow_test(halves[0][run], halves[1][run]) for run in range(RUNS)]
    assert_rates([{"Chow": accepts(test.pvalue)} for test in tests])


def pooled(keys, X, y, **choices):
    groups = so.Grouped()
    groups.update_many(keys, X, y)
    return so.pooled(groups, **choices)


def test_clustered_errors(rng):
    keys, outcomes = np.repeat(np.arange(80), 5), []
    for _ in range(RUNS):
        draws = rng.standard_normal((80, 3))[keys] + rng.standard_normal((400, 3))
        fit = pooled(keys, draws[:, :2], 1 + draws[:, 2], cluster=True)
        outcomes.append(coefficient_outcomes(fit) | mean_outcome(fit))
    assert_rates(outcomes)


@pytest.mark.parametrize("cluster", [False, True])
def test_fixed_effects(rng, cluster):
    keys, outcomes = np.repeat(np.arange(40), 4), []
    for _ in range(RUNS):
        effects = rng.normal(0, 2, 40)
        centre = effects.mean()
        y = 1 + effects[keys] - centre + rng.standard_normal(160)
        fit = pooled(keys, rng.standard_normal((160, 2)), y, fixed_effects=True, cluster=cluster)
        rows = {name: [value] * 2 for name, value in NEW.items()}
        means = 1 + np.array([effects[0], rng.normal(0, 2)]) - centre
        outcome = coefficient_outcomes(fit)
        for name, truths in [("mean", means), ("outcome", rng.normal(means))]:
            low, high = fit.predict_interval(rows, LEVEL, mean=name == "mean", keys=[0, 99])
            outcome[f"own {name}"], outcome[f"new {name}"] = (low < truths) & (truths < high)
        outcomes.append(outcome)
    assert_rates(outcomes, cautious=["new mean"])


@pytest.mark.parametrize("robust", [False, True])
def test_instruments(rng, robust):
    z, x1, shared, own = rng.standard_normal((4, RUNS * 300))
    y = 1 + shared * (np.abs(z) if robust else 1)
    groups = replications({"x0": z + shared + own, "x1": x1, "z": z}, y, robust=robust)
    fits = [so.iv(groups[run], endogenous=["x0"], instruments=["z"]) for run in range(RUNS)]
    assert_rates([coefficient_outcomes(fit) for fit in fits])


def difference_t(means):
    """The clustered t of an arm that every second one of some equal clusters is in."""
    first, second = means[..., ::2], means[..., 1::2]
    count = means.shape[-1]
    variance = (first.var(axis=-1) + second.var(axis=-1)) * 2 / (count - 1)
    return (second.mean(axis=-1) - first.mean(axis=-1)) / np.sqrt(variance)


def test_the_sequential_simulations_below_use_the_fits_own_p_value(rng):
    keys = np.repeat(np.arange(10), 1000)
    y = rng.standard_normal(10_000) + keys % 2 * 0.3
    t = difference_t(y.reshape(10, -1).mean(axis=1))
    fit = pooled(keys, keys % 2, y, cluster=True)
    assert fit.sequential_pvalues["x0"] == pytest.approx(
        Sequential(10_000, 9, 8).p_value(t**2, 1), rel=1e-3
    )
    assert fit.sequential_pvalues["x0"] < 0.05
    edge = fit.conf_int(0.9, sequential=True)["x0"][0]
    assert fit.test("x0", edge).sequential_pvalue == pytest.approx(0.1)


@pytest.mark.parametrize("clusters", [4, 6, 10, 30, 100])
def test_sequential_p_values_while_the_same_clusters_grow(rng, clusters):
    sizes = np.unique(np.geomspace(1, 1e6, 600).round())
    totals, ever = np.zeros((RUNS, clusters)), np.zeros(RUNS, bool)
    for size, added in zip(sizes, np.diff(sizes, prepend=0), strict=True):
        totals += rng.normal(0, math.sqrt(added), totals.shape)
        looks = Sequential(size * clusters, clusters - 1, clusters - 2)
        ever |= looks.p_value(difference_t(totals) ** 2, 1) < 0.05
    assert ever.mean() <= 0.05


@pytest.mark.parametrize("size", [1, 50])
def test_sequential_p_values_while_clusters_arrive(rng, size):
    means, ever = rng.standard_normal((RUNS, 1000)), np.zeros(RUNS, bool)
    for clusters in 2 * np.unique(np.geomspace(2, 500, 150).astype(int)):
        looks = Sequential(size * clusters, clusters - 1, clusters - 2)
        ever |= looks.p_value(difference_t(means[:, :clusters]) ** 2, 1) < 0.05
    assert ever.mean() <= 0.05
