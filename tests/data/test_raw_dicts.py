"""A dict row gets the same verdict alone, among other dicts, and in a frame."""

import datetime as dt
import math
import time
from collections import OrderedDict

import pandas as pd
import pytest

from streamols.data.description import Description
from streamols.data.dict_rows import table_of_dicts
from streamols.data.roles import Roles
from streamols.data.row_screen import RowScreen, settled_schema
from streamols.data.screen import screen
from streamols.errors import DataError

DESCRIPTION = Description.checked(["x", "g"], categories=["g"], half_life="1d").with_columns(
    "y", weight="size", time="when", time_unit="ms", keys="shop"
)
GOOD = {"x": 1, "g": "a", "y": 2.0, "size": 1, "when": 1.7e12, "shop": 7}


def screened(table):
    return screen(settled_schema(DESCRIPTION), Roles.of_raw_rows(DESCRIPTION, table), live=True)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"x": "1"}, "column 'x': '1' is text"),
        ({"y": math.inf}, "column 'y': the value is infinite"),
        ({"size": -1}, "column 'size': the weight -1 is negative"),
        ({"x": 1e100, "size": 1e100}, "column 'x': its sums would overflow"),
        ({"g": [1]}, "column 'g': a list cannot be a level"),
        ({"when": "noon"}, "column 'when': 'noon' is text"),
        ({"when": 1.7e15}, "column 'when': 1700000000000 is past the year 9999"),
        ({"when": 1000 * time.time() + 2e8}, "column 'when': the time is more than a day ahead"),
        ({"shop": {}}, "column 'shop': {} cannot be a key"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_has_one_reason(change, reason):
    rows = [GOOD, GOOD | change, GOOD]
    with pytest.raises(DataError) as alone:
        RowScreen(DESCRIPTION, live=True).check(rows[1])
    assert str(alone.value).startswith(reason)
    for table in (table_of_dicts(DESCRIPTION, rows), pd.DataFrame(rows, dtype=object)):
        (fault,) = screened(table).faults
        assert (fault.place, str(fault.error())) == (1, str(alone.value))


@pytest.mark.parametrize(
    ("change", "key", "lacking"),
    [
        ({"x": 1e90}, 7, []),
        ({"x": None, "when": math.nan}, 7, ["x", "when"]),
        ({"size": None}, 7, ["size"]),
        ({"g": None, "size": 0}, 7, []),
        ({"shop": None}, None, []),
    ],
)
def test_a_good_row_names_what_it_lacks(change, key, lacking):
    assert RowScreen(DESCRIPTION).check(GOOD | change) == (key, lacking, True)


def test_any_mappings_keep_their_long_keys_and_datetimes():
    moment = dt.datetime.fromtimestamp(1.7e9, dt.UTC)
    rows = (OrderedDict(GOOD | {"shop": 2**60 + at, "when": moment}) for at in range(2))
    found = screened(table_of_dicts(DESCRIPTION, rows))
    assert found.keys.values == [2**60, 2**60 + 1]
    assert found.times.tolist() == [1.7e9, 1.7e9]
