"""`so.fit`, `update_many` and `predict` on every kind of source, against statsmodels."""

import sqlite3
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import streamols as so
from streamols.fitting import progress
from streamols.fitting.fit_run import FitRun
from streamols.sources.any_source import open_data, tables_of
from streamols.sources.files import passes
from streamols.sources.objects import object_source
from tests.sources.kinds import (
    SOURCES,
    folder_of,
)

FORMULA = "np.log(y) ~ x * g + C(k)"


def make_rows(count=600):
    rng = np.random.default_rng(0)
    x = rng.normal(size=count)
    rows = pd.DataFrame({"x": x, "g": rng.choice(list("abc"), count), "k": np.arange(count) % 4})
    rows["w"] = rng.uniform(0.5, 2, count)
    rows["y"] = np.exp(x + rows.k / 3 + rng.normal(size=count))
    rows.loc[[5, 400], "x"] = np.nan
    return rows


ROWS = make_rows()


@pytest.fixture(autouse=True)
def small_tables(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(object_source, "_CELLS_AT_ONCE", 1)
    monkeypatch.setattr(object_source, "_PYTHON_VALUES_AT_ONCE", 1)
    monkeypatch.setattr(object_source, "_FEWEST_ROWS_AT_ONCE", 50)


every_source = pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)


@every_source
def test_every_source_gives_the_fit_of_statsmodels(make):
    kept = ROWS.query("w > 0.6")
    oracle = smf.wls(FORMULA, kept, weights=kept.w).fit()
    fit = so.fit(FORMULA, make(ROWS), where="w > 0.6", weight="w")
    assert fit.nobs == oracle.nobs
    assert fit.stderr["x:g[b]"] == pytest.approx(oracle.bse["x:g[T.b]"])
    expected = oracle.predict(ROWS).to_numpy()
    np.testing.assert_allclose(fit.predict(make(ROWS)), expected, atol=1e-10)
    np.testing.assert_allclose(fit.residuals(make(ROWS)), np.log(ROWS.y) - expected, atol=1e-10)
    np.testing.assert_allclose(fit.forecast(make(ROWS), w="w"), fit.forecast(ROWS, w=ROWS.w))


@every_source
def test_every_model_learns_from_every_source(make):
    plain = so.Accumulator(["x", "g"])
    plain.update_many(make(ROWS), "y", "w")
    oracle = smf.wls("y ~ x + g", ROWS, weights=ROWS.w).fit()
    assert plain.solve().coef["x"] == pytest.approx(oracle.params["x"])
    np.testing.assert_allclose(plain.solve().residuals(make(ROWS), "y")[:5], oracle.resid[:5])

    window = so.Window(formula="y ~ x", size=100)
    window.update_many(make(ROWS))
    assert window.solve().beta == pytest.approx(smf.ols("y ~ x", ROWS[-100:]).fit().params.values)

    groups = so.Grouped(formula="y ~ x", by="k")
    groups.update_many(make(ROWS))
    oracle = smf.ols("y ~ x", ROWS[ROWS.k == 2]).fit()
    assert groups.solve()[2].beta == pytest.approx(oracle.params.values)


@pytest.mark.parametrize("kind", ["pandas", "lazy", "cursor", "dicts", "folder"])
def test_a_dot_is_every_column_with_no_other_job(kind):
    fit = so.fit("y ~ . - k", SOURCES[kind](ROWS), weight="w")
    assert set(fit.terms) == {"Intercept", "x", "g[b]", "g[c]"}
    model = so.Accumulator(formula="y ~ . - k", weight="w")
    model.update_many(SOURCES[kind](ROWS))
    assert model.solve().coef == pytest.approx(fit.coef)


@pytest.mark.parametrize("kind", ["lazy", "dataset", "reader", "duckdb", "cursor", "dicts"])
def test_only_the_needed_columns_are_read(kind):
    source = open_data(SOURCES[kind](ROWS))
    assert source.can_be_read_again == (kind not in ("reader", "cursor"))
    parts = list(tables_of(source, so.Accumulator(formula="y ~ x").description))
    assert sum(part.length for part in parts) == len(ROWS)
    assert {frozenset(pl.DataFrame(part.table).columns) for part in parts} == {frozenset("xy")}


def test_a_cursor_follows_the_rules_of_python():
    database = sqlite3.connect(":memory:")
    database.execute("create table t (x, y)")
    database.executemany("insert into t values (?, ?)", [(1, 3), (2.5, 6), (None, 0), ("7", 1)])
    with pytest.raises(so.DataError, match="column 'x', row 3"):
        so.fit("y ~ x", database.execute("select * from t"))
    fit = so.fit("y ~ x", database.execute("select * from t"), skip_bad=True)
    assert (fit.coef, fit.n_missing, fit.n_bad) == ({"Intercept": 1.0, "x": 2.0}, 1, 1)

    database.row_factory = lambda _, row: {"x": Decimal(str(row[0])), "y": row[1]}
    assert so.fit("y ~ x", database.execute("select * from t limit 2")).coef["x"] == 2.0
    with pytest.raises(ValueError, match="execute a SELECT"):
        so.fit("y ~ x", database.cursor())


@pytest.mark.parametrize("kind", ["pandas", "lazy", "dicts", "folder"])
def test_a_bad_row_is_named_and_changes_nothing(kind):
    rows = ROWS.copy()
    rows.loc[560, "y"] = 0.0
    place = r"2\.parquet, row 311" if kind == "folder" else "row 560"
    with pytest.raises(so.DataError, match=place):
        so.fit(FORMULA, SOURCES[kind](rows))
    fit = so.fit(FORMULA, SOURCES[kind](rows), skip_bad=True)
    assert (fit.n_bad, fit.nobs) == (1, 597)

    for model in (so.Accumulator, so.Grouped, so.Window):
        options = {so.Grouped: {"by": "w"}, so.Window: {"size": 9}}.get(model, {})
        learner = model(formula=FORMULA, **options)
        learner.update_many(ROWS[:20])
        before = learner.to_bytes()
        with pytest.raises(so.DataError, match=place):
            learner.update_many(SOURCES[kind](rows))
        assert learner.to_bytes() == before


@pytest.mark.parametrize("kind", ["pandas", "folder"])
def test_groups_clusters_and_several_targets(kind):
    data = SOURCES[kind](ROWS)
    whole = ROWS.dropna()
    fits = so.fit("y ~ x", data, by="k", where="k > 0")
    assert set(fits) == {1, 2, 3}
    assert fits[1].beta == pytest.approx(smf.ols("y ~ x", ROWS[ROWS.k == 1]).fit().params.values)
    assert fits.state.nobs == sum(fits.nobs) and fits[1].state.nobs == fits[1].nobs

    oracle = smf.ols("y ~ x + k", whole).fit(cov_type="cluster", cov_kwds={"groups": whole.k})
    assert so.fit("y ~ x + k", data, cluster="k").stderr["k"] == pytest.approx(oracle.bse["k"])
    oracle = smf.ols("y ~ x + g", whole).fit()
    absorbed = so.fit("y ~ x", data, absorb="g")
    np.testing.assert_allclose(absorbed.predict(data), oracle.predict(ROWS))

    both = so.fit("y + w ~ x", data, cov="HC1")
    oracle = smf.ols("w ~ x", whole).fit(cov_type="HC1")
    assert both["w"].stderr["x"] == pytest.approx(oracle.bse["x"])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (ROWS, {"wieght": "w"}, "did you mean 'weight'"),
        (ROWS, {"where": "x > 99"}, "600 did not pass the filter"),
        (ROWS.assign(x=np.nan), {}, "600 had no value for 'x'"),
        ([], {}, "no row is usable: there are none"),
        (ROWS, {"state": "a.ols"}, "could count twice"),
        (ROWS, {"missing": ["-999"]}, "missing= is for reading files"),
        (np.ones((3, 2)), {}, "not a source of named columns"),
        (pl.LazyFrame({"xx": [1], "y": [2]}), {}, "did you mean 'xx'"),
    ],
)
def test_refusals_name_their_cause(data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        so.fit("y ~ x", data, **options)


@pytest.mark.parametrize("kind", ["lazy", "dicts", "folder"])
def test_a_mean_is_predicted_for_every_row(kind):
    model = so.Accumulator([])
    model.update_many(ROWS, "y")
    predicted = model.solve().predict(SOURCES[kind](ROWS))
    assert predicted == pytest.approx([ROWS.y.mean()] * len(ROWS))


def test_a_level_is_not_taken_for_a_path():
    fit = so.fit("y ~ g", ROWS)
    Path("a").mkdir()
    assert fit.predict("a") == pytest.approx(ROWS.y[ROWS.g == "a"].mean())
    assert np.isnan(fit.predict(["b", "unseen"])).tolist() == [False, True]
    assert len(fit.predict(str(folder_of(ROWS)))) == len(ROWS)


def test_values_beside_a_source_are_matched_by_position():
    model = so.Grouped(["w"])
    model.update_many(ROWS.k, ROWS.to_dict("records"), ROWS.y)
    oracle = smf.ols("y ~ w * C(k)", ROWS).fit()
    residuals = model.solve().residuals(ROWS.to_dict("records"), ROWS.y, keys=ROWS.k)
    np.testing.assert_allclose(residuals, oracle.resid, atol=1e-10)
    with pytest.raises(so.DataError, match="y has the wrong shape"):
        so.Accumulator(["w"]).update_many(ROWS[:50].to_dict("records"), ROWS.y)


@pytest.mark.parametrize(("model", "options"), [(so.Accumulator, {}), (so.Grouped, {"by": "k"})])
def test_the_state_of_a_fit_is_a_snapshot(model, options):
    learner = model(formula="y ~ w", **options)
    learner.update_many(ROWS[:100])
    fit = learner.solve()
    learner.update_many(ROWS[100:300])
    fit.state.update_many(ROWS[300:])
    assert (np.sum(fit.nobs), learner.nobs, fit.state.nobs) == (100, 300, 400)


def test_the_rows_of_a_file_count_once_by_every_route():
    ROWS[:300].to_csv("a.csv", index=False)
    fit = so.fit("y ~ w", "a.csv")
    fit.state.save("a.ols")
    ROWS.to_csv("a.csv", index=False)
    fit.state.update_many("a.csv")
    resumed = so.fit("y ~ w", "a.csv", state=Path("a.ols"))
    assert fit.state.nobs == resumed.nobs == len(ROWS)
    with pytest.raises(so.StateError, match="count twice"):
        fit.state + resumed.state

    ROWS[:9].assign(w=9).to_csv("b.csv", index=False)
    so.fit("y ~ w", "a.csv", where="w < 5", state="filtered.ols")
    assert so.fit("y ~ w", "*.csv", where="w < 5", state="filtered.ols").nobs == len(ROWS)


def test_an_interrupt_saves_the_rows_so_far(monkeypatch):
    ROWS.to_csv("a.csv", index=False)
    monkeypatch.setattr(passes, "BLOCK", 9000)
    monkeypatch.setattr(passes, "_FIRST_BLOCK", 9000)
    learn = FitRun.learn

    def interrupted(run, batch):
        learn(run, batch)
        if run.model is not None and run.model.nobs > 200:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FitRun, "learn", interrupted)
        so.fit(FORMULA, "a.csv", state="a.ols")
    assert 200 < so.load("a.ols").nobs < 598
    assert so.fit(FORMULA, "a.csv", state="a.ols").coef == pytest.approx(so.fit(FORMULA, ROWS).coef)


def test_progress_shows_only_for_long_work_in_a_terminal_or_notebook(monkeypatch, capsys):
    def shown(**options):
        so.fit("y ~ x", ROWS, **options)
        return capsys.readouterr().err

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    assert shown() == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "400 rows" in shown()
    assert shown(progress=False) == ""

    views = []
    output = SimpleNamespace(update=lambda view, raw=False: views.append(view))
    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    display = SimpleNamespace(display=lambda *_, **__: output)
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    assert shown() == ""
    assert "400 rows" in views[0]._repr_mimebundle_(None, None)["text/html"]
    assert views[-1] == {"text/plain": ""}

    views.clear()
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 60)
    assert (shown(), views) == ("", [])


def test_no_library_is_imported_to_recognise_a_source():
    program = (
        "import sys, streamols.sources.objects.recognition as r; r.source_of([{'x': 1}]);"
        "sys.exit(bool({'pandas', 'polars', 'pyarrow', 'duckdb'} & set(sys.modules)))"
    )
    assert (
        subprocess.run([sys.executable, "-c", program], cwd=Path(so.__file__).parents[1]).returncode
        == 0
    )
