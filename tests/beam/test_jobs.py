"""The scripts in pipelines/, run as a user runs them."""

import json
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

import grpc
import numpy as np
import pandas as pd
import pytest

import streamols as so
from pipelines import batch_fit, live_scoring
from streamols import cli
from streamols.beam import job_flags, listening_on_loopback
from tests.beam.support import (
    TWO_WORKERS,
    WEATHER,
    B,
    assert_same_fit,
    job_output,
    one_accumulator,
    start_job,
)

HUMIDITY = ["-y", "humid", "-x", "temp,dewp"]


def listening_addresses(pid):
    """As Linux writes them in /proc: the hexadecimal of each 32-bit word."""
    sockets = set()
    for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
        sockets.update(re.findall(r"socket:\[(\d+)]", str(descriptor.resolve())))
    lines = [
        line for path in Path("/proc/net").glob("tcp*") for line in path.read_text().split("\n")
    ]
    cells = [line.split() for line in lines]
    return {row[1].split(":")[0] for row in cells if row[3:4] == ["0A"] and row[9] in sockets}


def test_weather_on_two_worker_processes_that_listen_only_on_loopback():
    model = ["-y", "humid", "-x", "temp,dewp,origin", "--categories", "origin"]
    addresses = set()
    with start_job("batch_fit", "--input", WEATHER, *model, *TWO_WORKERS) as job:
        deadline = time.monotonic() + 200
        while job.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):  # a descriptor closed as it was read
                addresses |= listening_addresses(job.pid)
            time.sleep(0.2)
        job.kill()
        output, errors = job.communicate()
    figures = {"Intercept": "83.876940", "temp": "-1.999064", "dewp": "2.170360"}
    figures |= {"origin[JFK]": "0.016174", "origin[LGA]": "-0.609424", "R-squared": "0.958290"}
    for name, figure in figures.items():
        assert re.search(rf"^{re.escape(name)} +{figure}\b", output, re.MULTILINE), errors
    if Path("/proc/net").exists():
        assert addresses
        assert all(address.endswith(("0100007F", "01000000")) for address in addresses)


def test_grpc_is_left_as_it_was():
    before = grpc.server
    with pytest.raises(KeyError), listening_on_loopback():
        raise KeyError
    assert grpc.server is before


def test_merging_onto_a_state_with_missing_and_bad_cells(tmp_path):
    frame, features = pd.read_csv(WEATHER), ["temp", "pressure"]
    one_accumulator(frame, features, "humid").save(tmp_path / "old")
    (tmp_path / "more.csv").write_text("humid,temp,pressure\n1,warm,2\n")
    files = ["--input", WEATHER, tmp_path / "more.csv"]
    states = ["--onto", tmp_path / "old", "--output", tmp_path / "new"]
    output = job_output("batch_fit", *files, "-y", "humid", "-x", "temp,pressure", *states)
    expected = one_accumulator(pd.concat([frame, frame]), features, "humid")
    assert expected.n_missing > 0
    assert_same_fit(so.load(tmp_path / "new"), expected)
    assert "not in this fit: 1. For one, column 'temp': 'warm' is not" in output
    assert "warm" in json.loads((tmp_path / "new.rejected.jsonl").read_text())["row"].split(",")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--wieght", "temp"], "no option --wieght"),
        (["-x", "presure"], "did you mean 'pressure'"),
        (["--encoding", "nonesuch"], "not a known encoding"),
        (["--output", "data.csv"], "not a streamols state"),
        (["--onto", "a.ols", "--output", "./a.ols"], "twice"),
        (["--time", "time_hour", "--half_life", "7"], "needs a unit"),
    ],
)
def test_a_slip_is_explained(arguments, message, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text("x,y\n")
    so.Accumulator().save("a.ols")
    monkeypatch.setattr("sys.argv", ["batch_fit", "--input", str(WEATHER), *HUMIDITY, *arguments])
    with pytest.raises(SystemExit, match=message):
        batch_fit.main()


@pytest.mark.parametrize("flags", ["-y a", "--time a --time b", "--level 0.8 --level 0.9"])
def test_a_second_value_for_a_flag_is_refused(flags, capsys):
    parser = job_flags.job_parser(None)
    parser.add_argument("--level", type=float, default=0.8)
    with pytest.raises(SystemExit):
        parser.parse_args(["--input", "a", *HUMIDITY, *flags.split()])
    assert "takes one value" in capsys.readouterr().err


def test_repeated_lists_add_up():
    flags = ["--input", "a", "b", "--input", "c", "-x", "wind", "--by", "g", "--by", "h"]
    job = job_flags.job_parser(None).parse_args([*HUMIDITY, "-y", "humid", *flags])
    assert job.input == ["a", "b", "c"]
    assert job.features == ["temp", "dewp", "wind"]
    assert job.by == ["g", "h"]


@pytest.fixture
def run_job(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(job, flags):
        monkeypatch.setattr("sys.argv", ["job", "-y", "y", "-x", "x", *flags.split()])
        job.main()

    return run


@pytest.mark.parametrize("onto", ["", "--onto old"])
def test_a_job_with_only_bad_rows_leaves_its_output_alone(run_job, onto):
    Path("a.csv").write_text("x,y\n1,inf\n2,\n")
    one_accumulator(B).save("old")
    one_accumulator(B[:3]).save("new")
    with pytest.raises(SystemExit, match=r"no row is usable.*: 'y' is missing; .* infinite"):
        run_job(batch_fit, f"--input a.csv --output new {onto}")
    assert so.load("new").nobs == 3


@pytest.mark.parametrize("name", ["a.csv", "moved.csv", "grown.csv", "a.parquet"])
def test_a_file_that_the_state_has_read_is_refused(run_job, name):
    pd.DataFrame(B).to_parquet("a.parquet")
    pd.DataFrame(B).to_csv("a.csv", index=False)
    assert not cli.run(["fit", "a.csv", "a.parquet", "-y", "y", "-x", "x", "--state", "old"])
    Path("moved.csv").write_text(Path("a.csv").read_text())
    Path("grown.csv").write_text(Path("a.csv").read_text() + "6,7\n")
    Path("b.csv").write_text("x,y\n8,9\n")
    with pytest.raises(SystemExit, match=f"already holds rows of {name}"):
        run_job(batch_fit, f"--input b.csv {name} --onto old --output new")
    assert not Path("new").exists()


def test_new_rows_at_a_path_that_the_state_has_read_are_taken(run_job):
    pd.DataFrame(B).to_csv("a.csv", index=False)
    assert not cli.run(["fit", "a.csv", "-y", "y", "-x", "x", "--state", "old"])
    Path("a.csv").write_text("x,y\n8,9\n")
    run_job(batch_fit, "--input a.csv --onto old --output new")
    assert so.load("new").nobs == 6


def test_a_job_on_events_takes_a_time_unit(run_job, capfd):
    pd.DataFrame(B).assign(t=1_700_000_000_000).to_csv("a.csv")
    run_job(live_scoring, "--input a.csv --time t --time-unit ms --half-life 1h")
    lines = list(map(json.loads, capfd.readouterr().out.splitlines()))
    assert [line["time"][:19] for line in lines] == ["2023-11-14T22:13:20"] * 5


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_half_life_with_a_unit_refuses_milliseconds(run_job, name):
    frame = pd.DataFrame(B).assign(t=1.7e12)
    frame.to_csv("a.csv")
    frame.to_parquet("a.parquet")
    for job in (batch_fit, live_scoring):
        with pytest.raises(SystemExit, match="too large to be seconds"):
            run_job(job, f"--input {name} --time t --half_life 12h")


@pytest.mark.parametrize(
    "flags",
    [
        "--half-life 2s --time-unit ms --frequency --no-intercept --whole-files",
        "--half_life 2s --time_unit ms --weights frequency --no_intercept --whole_files",
    ],
)
def test_a_job_and_the_command_line_take_the_same_flags(run_job, flags):
    pd.DataFrame(B).assign(w=2, t=[1.7e12 + 1000 * n for n in range(5)]).to_csv("a.csv")
    flags = f"--weight w --time t {flags}"
    run_job(batch_fit, f"--input a.csv --output job {flags}")
    assert not cli.run(f"fit a.csv -y y -x x --state command {flags}".split()[:-1])
    x, y = pd.DataFrame(B)[["x", "y"]].to_numpy().T
    decay = 0.5 ** (np.arange(5)[::-1] / 2)
    for state in ("job", "command"):
        fit = so.load(state).solve()
        assert fit.nobs == 10
        assert fit.coef == pytest.approx({"x": (decay * x) @ y / ((decay * x) @ x)})


def test_a_bare_half_life_goes_with_dates_only_to_continue_a_state(run_job):
    pd.DataFrame(B).assign(t=pd.date_range("2024", periods=5, freq="s")).to_parquet("a.parquet")
    flags = "--input a.parquet --time t --half_life"
    with pytest.raises(SystemExit, match="needs a unit"):
        run_job(batch_fit, f"{flags} 7")
    run_job(batch_fit, f"{flags} 7s --output old")
    run_job(batch_fit, f"{flags} 7 --onto old --output new")
    assert so.load("new").nobs == 10


@pytest.fixture(scope="module")
def first_weeks(tmp_path_factory):
    path = tmp_path_factory.mktemp("weather") / "weeks.csv"
    pd.read_csv(WEATHER, nrows=1500).to_csv(path, index=False)
    arguments = ["--input", path, "--time", "time_hour", "--by", "origin", *HUMIDITY]
    return [*arguments, *TWO_WORKERS], pd.read_csv(path)


def check_windowed_fit(arguments, frame):
    fits = list(map(json.loads, job_output("windowed_fit", *arguments, "--window=7d").splitlines()))
    assert sum(fit["nobs"] for fit in fits) == len(frame)
    for fit in fits:
        within = frame["time_hour"].between(fit["start"], fit["end"], inclusive="left")
        rows = frame[within & (frame["origin"] == fit["key"])]
        expected = one_accumulator(rows, ["temp", "dewp"], "humid").solve()
        assert fit["coef"] == pytest.approx(expected.coef, rel=1e-13)


def check_live_scoring(arguments, frame):
    lines = list(map(json.loads, job_output("live_scoring", *arguments).splitlines()))
    rows = frame[frame["origin"] == "JFK"]
    fit = one_accumulator(rows[:-1], ["temp", "dewp"], "humid").solve()
    last = [line for line in lines if line["key"] == "JFK"][-1]
    assert len(lines) == len(frame)
    assert last["forecast"] == pytest.approx(fit.predict(rows[-1:])[0], rel=1e-10)


def test_windowed_fit(first_weeks):
    check_windowed_fit(*first_weeks)


def test_live_scoring(first_weeks):
    check_live_scoring(*first_weeks)


def answers_while_running(name, options, path, batches):
    """Append each batch, and take a line of output before the next. The job has no end."""
    path.touch()
    source = ["--input", path, "--time=t", "--follow=inf", "--max_delay=0", "-y", "y", "-x", "x"]
    with start_job(name, *source, *options) as job:
        watchdog = threading.Timer(60, job.kill)
        watchdog.start()
        try:
            for batch in batches:
                with path.open("a") as file:
                    file.writelines(json.dumps(row) + "\n" for row in batch)
                line = job.stdout.readline()
                assert job.poll() is None and line, job.stderr.read()
                yield json.loads(line)
        finally:
            watchdog.cancel()
            job.kill()


def check_scoring_while_running(flags, path):
    batches = [[{"t": x, "x": x, "y": 1 + 2 * x}] for x in range(4)]
    lines = answers_while_running("live_scoring", flags, path, batches)
    # The second row is outside the span of the first, so it has no forecast either.
    assert [line["forecast"] for line in lines] == pytest.approx([None, None, 5, 7])


def test_a_live_source_is_scored_while_it_runs(tmp_path):
    check_scoring_while_running([], tmp_path / "a.jsonl")
