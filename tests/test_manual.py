"""Every example and every code block of the manual runs."""

import re
import runpy
import shutil
import subprocess
import sys

import pytest

import streamols as so
from tests.cli.test_kafka import Topic
from tests.manual import PAGES, blocks, commands
from tests.oracles import ROOT


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pytest.fixture
def like_a_clone(tmp_path, monkeypatch):
    for folder in ("examples", "pipelines"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    return tmp_path


@pages_with("python")
@pytest.mark.usefixtures("like_a_clone")
def test_python_blocks(page):
    names = {"__name__": "manual"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 2


def succeeds(program, *words):
    start = {"streamols": ["-m", "streamols"], "python": []}[program]
    result = subprocess.run([sys.executable, *start, *words], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def on_a_mock_broker(words, folder):
    topic = Topic()
    topic.send(['{"miles": 1, "fare": 5}', '{"miles": 2, "fare": 7}'])
    (folder / "client.properties").write_text("client.id=manual\n")
    words = [topic.address if word.startswith("kafka://") else word for word in words]
    succeeds(*words, "--no-follow")
    assert so.load("trips.ols").solve().coef == {"Intercept": 3.0, "miles": 2.0}


def off_the_cloud(words, folder):
    """Dataflow's job, with local files for the bucket and the embedded runner for Dataflow."""
    local = {"gs://BUCKET/rows/*.parquet": "examples/nyc_weather.csv"}
    local |= {"DataflowRunner": "FnApiRunner"}
    succeeds(*(local.get(word, word.replace("gs://BUCKET", str(folder))) for word in words))
    assert so.load("fit.ols").features == ("temp", "dewp")


@pages_with("sh")
def test_shell_blocks(page, like_a_clone):
    """What installs packages is left to test_install.py, and to .ci/run."""
    for words in commands(page):
        if "run.py" in words:
            task = words[words.index("run.py") + 1]
            assert task in ("fit", *runpy.run_path(str(ROOT / "run.py"))["TASKS"])
        elif any(word.startswith("kafka://") for word in words):
            on_a_mock_broker(words, like_a_clone)
        elif "DataflowRunner" in words:
            off_the_cloud(words, like_a_clone)
        elif words[0] != "pip":
            succeeds(*words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def output_of(example, capsys):
    runpy.run_path(str(ROOT / "examples" / example))
    return capsys.readouterr().out


def test_forgetting_tracks_the_drift_best(capsys):
    errors = [float(line.split()[-1]) for line in output_of("drift.py", capsys).splitlines()]
    assert len(errors) == 4
    assert errors[0] == min(errors) < 0.5


def test_rolling_betas(capsys):
    assert re.search(r"AAPL.*\b1\.\d+", output_of("rolling_betas.py", capsys))


def test_the_ab_test_finds_its_effect(capsys):
    *_, low, high = re.search(r"arm\[treated\].*", output_of("ab_test.py", capsys))[0].split()
    assert 0 < float(low) < 0.5 < float(high)
