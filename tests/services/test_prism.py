"""The jobs and transforms on Prism, Beam's portable runner. tests/services/run.py starts it."""

import os

import apache_beam as beam
import pandas as pd
import pytest
from apache_beam.transforms.window import FixedWindows, SlidingWindows

import streamols as so
from streamols.beam import FitGlobally, ReadBlocks, WriteState
from tests.beam import support
from tests.beam import test_forecasts as scoring
from tests.beam import test_jobs as jobs
from tests.beam import test_windows as windowing
from tests.formulas.flight_models import assert_agrees

pytestmark = pytest.mark.services


@pytest.fixture
def prism():
    if not (address := os.environ.get("STREAMOLS_PRISM")):
        pytest.skip("Prism is not running; use tests/services/run.py")
    return ["--runner=PortableRunner", f"--job_endpoint={address}", "--environment_type=LOOPBACK"]


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flights")
    return folder / "*", support.write_flights(folder)


@pytest.mark.parametrize("by", [[], ["--by=carrier"]])
def test_flights(prism, flights, by, tmp_path):
    files = ["--input", flights[0], "--output", tmp_path / "fit"]
    support.job_output("batch_fit", *files, *support.FLIGHT_MODEL, *by, *prism)
    support.assert_fits_flights(so.load(tmp_path / "fit"), flights[1])


def test_a_formula_and_a_filter(prism, flights, tmp_path):
    formula = "log(air_time) ~ log(distance) * C(origin)"
    model = ["--formula", formula, "--where", "carrier != 'UA'"]
    files = ["--input", flights[0], "--output", tmp_path / "fit"]
    support.job_output("batch_fit", *files, *model, *prism)
    assert_agrees(so.load(tmp_path / "fit").solve(), formula, flights[1].query("carrier != 'UA'"))


def test_a_failed_bundle_saves_nothing_and_a_rerun_is_right(prism, flights, tmp_path):
    """Prism retries no bundle: one that fails ends the job."""
    features, state = support.FLIGHT_FEATURES, tmp_path / "fit"

    def build(pipeline):
        blocks = pipeline | ReadBlocks(flights[0], ["arr_delay", *features], text=["origin"])
        blocks = blocks | beam.Map(support.fail_once, tmp_path / "calls")
        return (
            blocks | FitGlobally("arr_delay", features, categories=["origin"]) | WriteState(state)
        )

    with pytest.raises(RuntimeError, match="a worker failed"):
        support.run(build, prism)
    assert not state.exists()
    support.run(build, prism)
    support.assert_fits_flights(so.load(state), flights[1])


@pytest.mark.parametrize("kind", windowing.WINDOWS)
def test_windows(prism, kind):
    output = windowing.check_windows(kind, prism)
    assert output.counts == {"used": 80, "missing": 0, "rejected": 1}


@windowing.MODES
@pytest.mark.parametrize("windows", [FixedWindows(20), SlidingWindows(40, 20)])
def test_panes(prism, windows, mode):
    windowing.check_panes(windows, mode, True, [*prism, "--streaming"])


def test_idle_keys_expire(prism):
    scoring.check_expiry([*prism, "--streaming"])


@pytest.mark.parametrize("check", [jobs.check_windowed_fit, jobs.check_live_scoring])
def test_jobs_over_a_finished_file(prism, check, tmp_path):
    frame = pd.read_csv(support.WEATHER, nrows=1500)
    frame.to_csv(tmp_path / "a.csv", index=False)
    source = ["--input", tmp_path / "a.csv", "--time=time_hour", "--by=origin"]
    check([*source, *jobs.HUMIDITY, *prism], frame)


def test_a_live_source_gives_windowed_fits_while_it_runs(prism, tmp_path):
    rows = support.random_rows(31)
    batches = [rows[:11], rows[11:21], rows[21:]]
    fits = jobs.answers_while_running(
        "windowed_fit", ["--window=10", *prism], tmp_path / "a.jsonl", batches
    )
    for start, fit in zip([0, 10, 20], fits, strict=True):
        expected = support.one_accumulator(rows[start : start + 10]).solve()
        assert (fit["nobs"], fit["coef"]) == (10, pytest.approx(expected.coef, rel=1e-13))


def test_a_live_source_is_scored_while_it_runs(prism, tmp_path):
    jobs.check_scoring_while_running(prism, tmp_path / "a.jsonl")
