"""What is said about a formula that is wrong, and that no text is ever run."""

import re
import subprocess
import sys

import pytest

import streamols as so
from streamols.data.formula.syntax import FormulaError
from tests.formulas.made_up import fitted
from tests.oracles import ROOT


def refusal(**options):
    with pytest.raises(FormulaError) as caught:
        so.Accumulator(**options)
    return caught.value


def marked(error):
    """The characters that stand above the message's pointer."""
    _, text, pointer = str(error).split("\n")
    return text[pointer.index("^") : len(pointer)]


@pytest.mark.parametrize(
    ("formula", "mistake", "advice"),
    [
        ("y ~ x + lg(z)", "lg", "'log'"),
        ("y ~ log(x", "(", "not closed"),
        ("y ~ x +", "", "missing at the end"),
        ("y ~ unit price", "price", "backticks"),
        ("y ~ 2nd + x", "2nd", "backticks"),
        ("y ~ x / z", "/", "I(...)"),
        ("y ~ x ** 2", "x ** 2", "I(x ** 2)"),
        ("y ~ x > 2", ">", "I(...)"),
        ("y ~ x + 2", "2", "1 and 0"),
        ("y ~ scale(x)", "scale", "learnt from the data"),
        ("y ~ bs(x, df=4)", "4", "knots=["),
        ("y ~ poly(x, 2, centre=1)", "1", "'center'"),
        ("y ~ log(poly(x, 2))", "poly(x, 2)", "term of its own"),
        ("y ~ x | firm", "| firm", "absorb"),
        ("y ~ x + y", "y", "both a term and the target"),
        ("C(y) ~ x", "C(y)", "one column of numbers"),
        ("c() ~ x", "c()", "no target"),
        ("y ~ 0", "0", "nothing to fit"),
    ],
)
def test_a_mistake_in_a_formula_is_pointed_at(formula, mistake, advice):
    error = refusal(formula=formula)
    assert marked(error) == mistake
    assert advice in error.cause


@pytest.mark.parametrize(
    ("where", "mistake", "advice"),
    [
        ("x = 1", "=", "=="),
        ("x > 1 & z > 1", "&", "'and'"),
        ("1 < x < 3", "<", "'and'"),
        ("a > 'p'", "'p'", "==, != or in"),
        ("a in 'pq'", "'pq'", "a list"),
        ("a == 'p", "'", "not closed"),
        ("x + 1", "x + 1", "compare a column"),
    ],
)
def test_a_mistake_in_a_filter_is_pointed_at(where, mistake, advice):
    error = refusal(where=where)
    assert marked(error) == mistake
    assert advice in error.cause


@pytest.mark.parametrize(
    "code",
    ["open({path!r}, 'w')", "__import__('pathlib').Path({path!r}).touch()", "np.save({path!r}, x)"],
)
def test_python_is_not_run(code, tmp_path):
    code = code.format(path=str(tmp_path / "made"))
    for formula in [f"y ~ {code}", f"y ~ I(x + {code})", f"y ~ {{x + {code}}}", f"{code} ~ x"]:
        refusal(formula=formula)
    refusal(where=f"x > {code}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "zone",
    [
        "{path}",
        "../../../..{path}",
        "Europe/../UTC",
        "Europe",
        "__init__/x",
        "localtime",
        "A" * 300,
    ],
)
def test_a_zone_is_a_name_and_never_a_path(zone, tmp_path):
    no_changes = b"TZif" + bytes(32) + (1).to_bytes(4) + (4).to_bytes(4) + bytes(6) + b"UTC\0"
    (tmp_path / "Zone").write_bytes(no_changes)
    zone = zone.format(path=tmp_path / "Zone")
    assert "time zone" in refusal(formula=f"y ~ hour(t, tz={zone!r})").cause


def test_control_characters_stay_text():
    name = "`x\x1b[2J\x07\u202e`"
    messages = [
        str(refusal(formula=text)) for text in [f"y ~ {name} +", "y ~ \x1b[2J", f"y {name}"]
    ]
    with pytest.raises(so.DataError) as caught:
        fitted(f"y ~ log({name})", {name[1:-1]: [0], "y": [1]})
    fit = fitted(f"y ~ log({name})", {name[1:-1]: [1, 2], "y": [1, 2]}, where=f"{name} > 0").solve()
    for message in [*messages, str(caught.value), fit.summary()]:
        assert not re.search("[\x1b\x07\u202e]", message)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_any_text_is_refused_or_usable():
    command = [sys.executable, "-m", "tests.formulas.formula_fuzzing", "1000"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    refused, usable = map(int, result.stdout.split())
    assert min(refused, usable) > 50


@pytest.mark.parametrize(
    "teach",
    [
        lambda model, rows: model.update(rows[0]),
        lambda model, rows: model.update_many({name: [rows[0][name]] for name in rows[0]}),
        lambda model, rows: model.update_many(iter(rows[:1])),
    ],
    ids=["an event", "a table", "a source"],
)
def test_a_column_taken_from_the_dot_must_exist(teach):
    rows = [{"y": 1.0, "x": 2.0, "store": 3.0}]
    with pytest.raises(so.FormulaError, match="did you mean 'store'"):
        teach(so.Accumulator(formula="y ~ . - stor"), rows)
    model = so.Accumulator(formula="y ~ . - store")
    teach(model, rows)
    assert model.features == ("x",)


def test_time_zones_are_limited_before_any_is_read():
    terms = [f"hour(t, tz='Etc/GMT+{hours}')" for hours in range(11)]
    with pytest.raises(so.FormulaError, match="at most 10 time zones"):
        so.Accumulator(formula="y ~ " + " + ".join(terms))
