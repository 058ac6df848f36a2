"""Events that a kernel reads give what the rules for data say, and leave their objects alone."""

import datetime as dt
import sys
from collections import OrderedDict, defaultdict
from decimal import Decimal
from enum import Enum
from fractions import Fraction

import numpy as np
import pytest

import streamols as so
from streamols.river import OLSRegressor
from tests.oracles import BX, BY

VALUES = [2.5, -1, -1.0, True, 2**70, 10**400, np.float32(0.1), np.int32(7), np.uint8(3), 1e60]
VALUES += [Decimal("1.5"), Fraction(1, 3), None, np.nan, np.inf, 1e101, "1.5", "text", [1.0], 1j]
VALUES += [
    Decimal("sNaN"),
    dt.datetime(2024, 1, 1),
    np.datetime64("2024-01-01"),
    np.timedelta64(3, "s"),
]

ROWS = [{"b": 1.0, "a": 2.0}, {"a": 2.0}, {}, {"a": 2.0, "b": 1.0, "c": 3.0}, {"a": 2.0, "c": 3.0}]
ROWS += [OrderedDict(b=1.0, a=2.0), defaultdict(float, a=2.0), [2.0, 1.0], (2, 1), [2.0], 2.0]
ROWS += [np.array([2.0, 1.0]), np.array([2, 1]), *({"a": value, "b": 1.0} for value in VALUES)]

PLAIN = {"a": 2.0, "b": 1.0}
EVENTS = [(row, 3.0, 1.0) for row in ROWS]
EVENTS += [event for value in VALUES for event in [(PLAIN, value, 1.0), (PLAIN, 3.0, value)]]


def outcome(options, event, careful):
    acc = so.Accumulator(**options)
    for x, y in zip(BX, BY, strict=True):
        acc.update({"a": x, "b": x * x}, y)
    if careful:
        acc.events.disarm()
    try:
        acc.update(*event)
    except so.DataError as error:
        return str(error), acc.to_bytes()
    return None, acc.to_bytes()


@pytest.mark.parametrize("options", [{}, {"features": ["a", "b"]}, {"sparse": True}], ids=str)
def test_the_quick_path_agrees_with_the_careful_one(options):
    for event in EVENTS:
        assert outcome(options, event, False) == outcome(options, event, True), event


def test_no_reference_is_gained_or_lost():
    name, number, exact, level, bad = "".join("ab"), float("2.5"), Decimal(2), "".join("cd"), 1j * 2
    good_row, bad_row = {name: number, "d": exact, "g": level}, {name: bad}
    model, watched = OLSRegressor(), [name, number, exact, level, bad, good_row, bad_row]

    def counts_after(events):
        for _ in range(events):
            model.predict_one(good_row)
            model.learn_one(good_row, number, w=number)
            with pytest.raises(so.DataError):
                model.learn_one(bad_row, number)
        return list(map(sys.getrefcount, watched))

    before = counts_after(10)
    assert np.abs(np.subtract(counts_after(1000), before)).max() < 10


@pytest.mark.parametrize(
    "name",
    [
        Enum("Column", {"A": "a"}).A,
        dt.datetime(2024, 1, 1),
        np.datetime64("2024-01-01"),
        np.int8(3),
    ],
    ids=repr,
)
def test_any_key_is_found_again(name):
    for options in ({}, {"features": [name]}, {"sparse": True}):
        acc = so.Accumulator(**options)
        acc.update_many({name: BX[:2]}, {name: BY[:2]})
        for x, y in zip(BX[2:], BY[2:], strict=True):
            acc.update({name: x}, {name: y})
        assert acc.solve().predict({name: 10}) == pytest.approx(8.2)


def test_a_robust_window_takes_any_time():
    window = so.Window(size=5, robust=True)
    for x, y in zip(BX, BY, strict=True):
        window.update(x, y, t=10.0 ** (12 * x))
    assert window.solve().beta == pytest.approx([2.2, 0.6])
