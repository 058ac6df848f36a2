from pathlib import Path

import polars as pl
import pytest

import streamols as so


@pytest.fixture
def states(cli, sample):
    sample(60).rename({"g": "state"}).write_csv("rows.csv")
    cli.ok("fit rows.csv -y y -x x --state a.ols -o a.md")
    cli.ok("fit rows.csv -y y -x x,z --ridge 3 --state b.ols")
    cli.ok("fit rows.csv -y y -x x --by state --state c.ols -o c.txt")
    return {name: so.load(name).solve() for name in ("a.ols", "b.ols", "c.ols")}


def test_each_state_is_solved_as_it_was_saved_unless_flags_say_otherwise(cli, states):
    table = so.table({name: states[name] for name in ("a.ols", "b.ols")})
    assert cli.ok("show a.ols b.ols -o t.tex") == f"{table}\n"
    assert Path("t.tex").read_text() == table.to_latex() + "\n"
    assert "Ridge" in str(table)
    assert "Ridge" not in cli.ok("show a.ols b.ols --plain")
    assert cli.ok("show a.ols b.ols --plain --test x=0").count("Test of x=0") == 2
    assert "sequential" in cli.ok("show a.ols b.ols --plain --sequential")


def test_one_state_is_written_as_a_document(cli, states):
    assert Path("a.md").read_text() == so.table(states["a.ols"]).to_markdown() + "\n"
    assert Path("c.txt").read_text() == f"{so.table(states['c.ols'])}\n"
    cli.ok("show a.ols -o a.html")
    assert so.table(states["a.ols"]).to_html() in Path("a.html").read_text()


def test_json_and_csv_name_the_state_of_each_fit(cli, states):
    first, *groups = cli.lines("show a.ols c.ols -o all.csv")
    assert first == {"state": "a.ols"} | cli.json("show a.ols")
    assert groups == [{"state": "c.ols"} | line for line in cli.lines("show c.ols")]
    table = pl.read_csv("all.csv")
    assert table["state"].to_list() == ["a.ols"] * 2 + ["c.ols"] * 6
    assert table["coef"].to_list() == [*states["a.ols"].beta, *states["c.ols"].beta.ravel()]
    assert set(table["key_state"]) == {None, "a", "b", "c"}
    assert "c.ols: b" in cli.ok("show a.ols c.ols")


@pytest.mark.usefixtures("states")
def test_refusals(cli):
    assert "a.ols: " in cli.error("show b.ols a.ols -x z")
    assert "one state" in cli.error("show a.ols b.ols --plot p.png")
    assert "must end in" in cli.error("predict a.ols rows.csv -o p.md")
