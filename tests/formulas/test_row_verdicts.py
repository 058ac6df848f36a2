"""A raw row has one fate, whether it is judged alone or in a table."""

import itertools
import math

import pytest

import streamols as so
from streamols.data.description import Description
from streamols.data.dict_rows import table_of_dicts
from streamols.data.row_screen import RowScreen
from streamols.errors import DataError
from streamols.state.state import State

ABSENT = object()
VALUES = [ABSENT, None, 0, 2.0, True, "a", math.inf, 1e70]
MODELS = [
    {"features": ["x"], "where": "x < 5 or z > 0"},
    {"features": ["x"], "where": "x < 5", "sparse": True},
    {"features": ["x"], "where": "x or z > 0", "categories": ["x"]},
    {"features": ["x"], "weight": "z"},
    {"formula": "y ~ x * z"},
    {"formula": "y ~ log(x) * C(z)"},
    {"formula": "y ~ C(x > 0):z", "where": "z != 'a'"},
]


def new_model(screen):
    return so.Accumulator.from_state(State.empty(screen.schema))


def fate_alone(screen, row):
    try:
        verdict = screen.check(row)
    except DataError:
        return 1, 0, set(), {}
    model = new_model(screen)
    x, y, w, _ = screen.parts(row)
    model.update(x, y, w)
    assert verdict.passes or not model.nobs + model.n_missing
    lacking = {"z" if name == "w" else name for name in model.missing}
    assert set(verdict.lacking) == lacking
    return 0, model.nobs, set(model.missing), model.state().schema.levels


def fate_in_table(screen, row):
    model = new_model(screen)
    screened = model.screen(table_of_dicts(model.description, [row]))
    model.add(screened)
    levels = {} if screened.faults else model.state().schema.levels
    return len(screened.faults), model.nobs, set(model.missing), levels


@pytest.mark.parametrize("options", MODELS, ids=str)
def test_a_row_has_the_same_fate_alone_and_in_a_table(options):
    screen = RowScreen(Description.checked(**options).with_columns("y"))
    for x, z in itertools.product(VALUES, VALUES):
        cells = {"x": x, "z": z, "y": 1.0}
        row = {name: value for name, value in cells.items() if value is not ABSENT}
        assert fate_alone(screen, row) == fate_in_table(screen, row), row


def test_the_target_of_a_row_is_the_left_side():
    screen = RowScreen(Description.checked(formula="log2(y) ~ x"))
    assert screen.target({"x": 1, "y": 8}) == pytest.approx(3)
    assert all(math.isnan(screen.target({"x": 1, "y": y})) for y in (0, None, "eight"))


def test_text_in_a_bare_column_names_the_remedy():
    with pytest.raises(DataError, match=r"'origin'.*C\(\.\.\.\) or categories"):
        RowScreen(Description.checked(formula="y ~ origin")).check({"origin": "JFK", "y": 1})
