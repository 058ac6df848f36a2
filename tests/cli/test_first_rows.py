"""A stream whose first rows are the odd ones, and sources with no usable row."""

import json
from pathlib import Path

import pytest

import streamols as so
from streamols.sources.files import passes

FIT = "fit a -y y -x x --state s"
NUMBERS = list(range(1000))
WORDS = ["red", "green"] * 20
DATES = [f"2024-01-{day:02}" for day in range(1, 29)]


def write(form, xs):
    rows = [json.dumps({"x": x, "y": 1}) if form == "json" else f"{x},1" for x in xs]
    Path("piped").write_text("x,y\n" * (form == "csv") + "".join(f"{row}\n" for row in rows))


@pytest.fixture
def stream(cli, monkeypatch):
    """Pipes in live rows, the first forty of them one at a time."""

    def run(form, xs):
        write(form, xs)
        with Path("piped").open("rb") as file, monkeypatch.context() as patch:
            *singles, rest = Path("piped").read_bytes().split(b"\n", 40)
            pieces = iter([*(line + b"\n" for line in singles), rest])
            patch.setattr("sys.stdin", file)
            patch.setattr(passes.Stream, "_undecoded", lambda *_: next(pieces, b""))
            return cli.json("fit - --follow -y y -x x --state s --checkpoint 0")

    return run


@pytest.mark.parametrize(("form", "restarts"), [("json", True), ("csv", False)])
@pytest.mark.parametrize(
    ("odd", "usual"),
    [
        (["unknown"], NUMBERS),
        (["unknown"] * 15, NUMBERS),
        (["unknown"], NUMBERS[:3]),
        (["unknown"], DATES),
        ([7], WORDS),
        ([7], DATES),
        (DATES[:1], NUMBERS),
    ],
)
def test_the_first_rows_are_the_bad_ones(stream, odd, usual, form, restarts):
    if restarts:
        assert stream(form, odd)["nobs"] == len(odd)
    printed = stream(form, usual if restarts else odd + usual)
    assert (printed["nobs"], printed["n_bad"]) == (len(usual), len(odd))
    assert printed["terms"][1] == ("x[red]" if usual is WORDS else "x")


@pytest.mark.parametrize(
    ("xs", "n_bad"),
    [([1, "oops", 2, 3], 1), ([*range(5), *["offline"] * 30, 6], 30), (["red", 7, *WORDS], 1)],
)
def test_a_later_bad_row_changes_nothing(stream, xs, n_bad):
    printed = stream("json", xs)
    assert (printed["nobs"], printed["n_bad"]) == (len(xs) - n_bad, n_bad)


def test_a_lone_first_event_is_saved_at_once_and_may_yet_be_bad(cli):
    child = cli.start("fit - --follow -y y -x x --state s --checkpoint 0 --json")
    for xs, rows in [(["unknown"], 1), (NUMBERS, 1000)]:
        write("json", xs)
        child.stdin.write(Path("piped").read_bytes())
        child.stdin.flush()
        cli.wait_for("s", rows)
    printed = json.loads(child.communicate()[0])
    assert (printed["nobs"], printed["n_bad"]) == (1000, 1)


def test_a_word_does_not_change_a_column_that_python_filled(stream):
    model = so.Accumulator(["x"])
    model.update({"x": 1.0}, {"y": 1.0})
    model.save("s")
    printed = stream("json", ["unknown", *DATES[:1], *DATES])
    assert (printed["nobs"], printed["n_bad"]) == (30, 1)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("has_state", [False, True])
@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("x,k,y\n", "1,a,oops\n", "300 were bad, such as a, line 2, column 'y'"),
        ("x,k,y\n", "NA,a,1\n", "300 had no value for 'x'"),
        ("x,k,y\n", "1,,1\n", "key"),
        ("", '{"x": 1, "k": null, "y": 1}\n', "key"),
        ("", '{"x": 1, "y": 1}\n', "no column 'k'"),
    ],
)
def test_a_file_with_no_usable_row(cli, header, row, cause, has_state):
    flags = "-y y -x x --by k --state s --skip-bad --checkpoint 0"
    if has_state:
        Path("good").write_text("x,k,y\n2,a,2\n")
        cli.ok(f"fit good {flags}")
    before = has_state and Path("s").read_bytes()
    Path("a").write_text(header + row * 300)
    assert cause in cli.error(f"fit a {flags}").partition("Error: ")[2]
    assert (Path("s").exists() and Path("s").read_bytes()) == before


def test_nothing_new_is_no_failure(cli):
    for text, counts in [("", (1, 0)), ("", (1, 0)), ("NA,1\n", (1, 1))]:
        Path("a").write_text("x,y\n1,2\n" + text)
        printed = cli.json(FIT)
        assert (printed["nobs"], printed["n_missing"]) == counts


def test_a_stream_that_ends_before_any_row_is_no_failure(stream):
    assert stream("csv", [])["nobs"] == 0
