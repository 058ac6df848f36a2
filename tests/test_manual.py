"""Every example and every Python block of the manual runs."""

import re
import runpy
import shutil

import pytest

from tests.oracles import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_blocks(page)], ids=lambda page: page.name
)
def test_python_blocks(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "manual"}
    for block in python_blocks(page):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 2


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
