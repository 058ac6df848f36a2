import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import streamols as so
from streamols.cli import run
from streamols.sources.files import columnar, passes

ROOT = Path(__file__).parents[2]

# The real program, but in small blocks, so that a short file gives many moments to be killed at.
IN_SMALL_BLOCKS = """
from streamols.cli import main
from streamols.sources.files import columnar, passes
from streamols.sources.kafka import topic
passes.BLOCK = passes._FIRST_BLOCK = columnar._CELLS_AT_ONCE = 2000
topic._EVENTS_AT_ONCE = 40
main()
"""


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Cli:
    """Runs commands in this process, in an empty folder."""

    def __init__(self, capture):
        self._capture, self.children = capture, []

    @staticmethod
    def _words(command, more):
        return [*command.split(), *map(str, more)]

    def __call__(self, command, *more):
        status = run(self._words(command, more))
        return Outcome(status, *self._capture.readouterr())

    def ok(self, command, *more):
        outcome = self(command, *more)
        assert outcome.status == 0, outcome.err
        return outcome.out

    def json(self, command, *more):
        return json.loads(self.ok(command, *more, "--json"))

    def lines(self, command, *more):
        return [json.loads(line) for line in self.ok(command, *more, "--json").splitlines()]

    def error(self, command, *more):
        status, out, err = self(command, *more)
        assert status in (1, 2) and not out
        assert err.count("Error: ") == 1 and "TRACEBACK" not in err.upper()
        return err

    def start(self, command, *more, small=False, **options):
        program = ["-c", IN_SMALL_BLOCKS] if small else ["-m", "streamols"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
        child = subprocess.Popen([sys.executable, *program, *self._words(command, more)], **pipes)
        self.children.append(child)
        return child

    @staticmethod
    def saved_rows(path):
        return so.load(path).nobs if Path(path).exists() else 0

    def wait_for(self, path, rows):
        deadline = time.monotonic() + 60
        while self.saved_rows(path) < rows:
            assert self.children[-1].poll() is None or self.saved_rows(path) >= rows, self.children[
                -1
            ].communicate()
            assert time.monotonic() < deadline
            time.sleep(0.002)


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    runner = Cli(capfd)
    yield runner
    for child in runner.children:
        child.kill()
        child.wait()


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(passes, "BLOCK", 700)
    monkeypatch.setattr(passes, "_FIRST_BLOCK", 700)
    monkeypatch.setattr(columnar, "_CELLS_AT_ONCE", 1)


@pytest.fixture(scope="session")
def weather():
    return ROOT / "examples" / "nyc_weather.csv"


@pytest.fixture(scope="session")
def sample():
    def make(count, seed=0):
        rng = np.random.default_rng(seed)
        x, z, g = rng.normal(size=count), rng.normal(size=count), rng.integers(3, size=count)
        y = 1 + 2 * x - z + g + rng.normal(size=count)
        columns = {"x": x.round(4), "z": z.round(4), "g": np.array(list("abc"))[g], "y": y.round(4)}
        return pl.DataFrame(columns)

    return make


@pytest.fixture(scope="session")
def agrees():
    """Checks printed JSON against numpy's fit of y on x, z and g."""

    def check(printed, rows):
        dummies = [(rows["g"] == level).to_numpy() for level in "bc"]
        X = np.column_stack([np.ones(len(rows)), rows["x"], rows["z"], *dummies])
        assert printed["nobs"] == len(rows)
        assert printed["beta"] == pytest.approx(np.linalg.lstsq(X, rows["y"])[0], rel=1e-10)

    return check
