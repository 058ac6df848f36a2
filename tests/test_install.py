"""Each way of installing works outside the checkout. These tests download packages.

`python run.py test -m install` runs them. INSTALL_PYTHONS lists other interpreters to try.
"""

import json
import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

from tests.manual import blocks, commands
from tests.oracles import ROOT, WEATHER_COEF

pytestmark = pytest.mark.install

PYTHONS = [sys.executable, *os.environ.get("INSTALL_PYTHONS", "").split()]
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
MAIN_JOB = ["fit", "examples/nyc_weather.csv", "-y", "humid", "-x", "temp,dewp,origin"]

# Events are read through the interpreter's own interface, so each version gets a run of them.
EVENTS = """
import streamols
from streamols.river import OLSRegressor
model = OLSRegressor()
for x, y in zip([1, 2.0, 3, 4.0, None, 5], [2, 4, 5.0, 4, 9, 5]):
    model.learn_one({"x": x}, y)
print(streamols.__file__, model.predict_one({"x": 10.0}))
"""


def run(*command, cwd, status=0):
    result = subprocess.run(command, cwd=cwd, env=CLEAN, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stderr if status else result.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        run("git", *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone):
    """Built by the manual's command, and under the name that the manual gives it."""
    page = commands(ROOT / "docs" / "beam.md")
    (build,) = (words for words in page if words[:2] == ["pip", "wheel"])
    (job,) = (words for words in page if "--extra_package" in words)
    run(sys.executable, "-m", *build, cwd=clone)
    return clone / job[job.index("--extra_package") + 1]


@pytest.fixture(scope="module", params=list(product(PYTHONS, ["wheel", "git"])), ids="-".join)
def installed(request, tmp_path_factory, clone, wheel):
    """The scripts of an environment. Each Python has one, so its dependencies install once."""
    python, way = request.param
    folder = tmp_path_factory.getbasetemp() / f"environment{PYTHONS.index(python)}"
    if not folder.exists():
        run(python, "-m", "venv", folder, cwd=clone)
    scripts = folder / ("Scripts" if os.name == "nt" else "bin")
    source = wheel if way == "wheel" else f"git+{clone.as_uri()}"
    run(scripts / "pip", "uninstall", "-y", "streamols", cwd=scripts)
    run(scripts / "pip", "install", "--no-compile", source, cwd=scripts)
    return scripts


@pytest.fixture
def elsewhere(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return tmp_path


def test_the_main_job_runs(installed, elsewhere):
    printed = run(installed / "streamols", *MAIN_JOB, "--json", cwd=elsewhere)
    assert json.loads(printed)["beta"] == pytest.approx(WEATHER_COEF, abs=1e-6)
    place, prediction = run(installed / "python", "-c", EVENTS, cwd=elsewhere).rsplit(maxsplit=1)
    assert Path(place).is_relative_to(installed.parent)
    assert float(prediction) == pytest.approx(8.2)


@pytest.mark.parametrize(
    ("extra", "command"),
    [
        ("beam", ["python", "-c", "import streamols.beam"]),
        ("sklearn", ["python", "-c", "import streamols.sklearn"]),
        ("plot", ["streamols", *MAIN_JOB, "--plot", "a.png"]),
        ("kafka", ["streamols", "fit", "kafka://127.0.0.1:9/topic", "-y", "y", "-x", "x"]),
    ],
)
def test_a_missing_extra_is_named(installed, elsewhere, extra, command):
    message = run(installed / command[0], *command[1:], cwd=elsewhere, status=1)
    assert f'pip install ".[{extra}]"' in message


def test_the_manuals_image_installs_the_wheel(wheel):
    (recipe,) = blocks(ROOT / "docs" / "beam.md", "dockerfile")
    steps = {step: words for step, *words in map(str.split, recipe.splitlines())}
    assert list(wheel.parents[1].glob(steps["COPY"][0])) == [wheel]
    assert Path(steps["COPY"][1], wheel.name).match(steps["RUN"][-1])
