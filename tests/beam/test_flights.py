"""The flights of nycflights13, in many files, against one Accumulator."""

from contextlib import suppress

import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import streamols as so
from streamols.beam import FitGlobally, FitPerKey, ReadBlocks
from tests.beam.support import (
    FLIGHT_FEATURES,
    FLIGHT_MODEL,
    TWO_WORKERS,
    assert_fits_flights,
    fail_once,
    job_output,
    run,
    write_flights,
)

BY = pytest.mark.parametrize("by", [None, "carrier"])


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flights")
    return folder / "*", write_flights(folder)


@BY
def test_the_job_on_two_worker_processes(flights, by, tmp_path):
    options = ["--output", tmp_path / "fit", *(["--by", by] if by else [])]
    job_output("batch_fit", "--input", flights[0], *FLIGHT_MODEL, *options, *TWO_WORKERS)
    assert_fits_flights(so.load(tmp_path / "fit"), flights[1])


@BY
@pytest.mark.parametrize("runner", ["FnApiRunner", "BundleBasedDirectRunner"])
def test_a_bundle_that_fails_and_is_retried(flights, by, runner, tmp_path, monkeypatch):
    # FnApiRunner retries nothing. It can rehearse each bundle and throw the output away, which is
    # a retry once the rehearsal is allowed to fail.
    rehearse = FnApiRunner._run_bundle_multiple_times_for_testing

    def rehearse_and_survive(*args, **kwargs):
        with suppress(RuntimeError):
            rehearse(*args, **kwargs)

    monkeypatch.setattr(FnApiRunner, "_run_bundle_multiple_times_for_testing", rehearse_and_survive)
    flags = [f"--runner={runner}", "--direct_runner_bundle_repeat=1"]
    model = {"target": "arr_delay", "features": FLIGHT_FEATURES, "categories": ["origin"]}
    read = ReadBlocks(flights[0], ["arr_delay", *FLIGHT_FEATURES], text=["origin", "carrier"])
    fit = FitPerKey(**model, by=by) if by else FitGlobally(**model)
    marker = tmp_path / "calls"
    values = run(lambda p: p | read | beam.Map(fail_once, marker) | fit, flags).values
    assert marker.stat().st_size > 24  # more blocks than there are files
    assert_fits_flights(dict(values) if by else values[0], flights[1])
