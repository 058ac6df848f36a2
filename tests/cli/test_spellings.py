"""The quick and the careful parsers spell every key, level and kept cell alike."""

import json
import random
from pathlib import Path

import pytest

import streamols as so
from streamols.sources.selection import ColumnContent, WantedColumns
from streamols.sources.settings import Settings
from streamols.sources.text.cells import Cells
from streamols.sources.text.delimited import Delimited
from streamols.sources.text.header import Header
from streamols.sources.text.json_lines import JsonLines

PIECES = ["a", "é", "1", ".0", " ", "\t", "\r", "\n", "\r\n", '"', ",", "\ufeff", "\xa0", "NA"]
TOKENS = ["1e-05", "1E5", "1e16", "1e23", "1.0", "-0.0", "-0", "1.50", "5e-324", "true", "false"]
TOKENS += ["null", str(2**63), str(2**64), str(-(2**63) - 1), str(10**30 + 1), '{"a": [1.0]}']


def read_both_ways(make_parser, kind, first, data):
    """What each parser makes of a block after the first, and whether the quick one took it."""
    found, took = [], []
    for is_careful in (False, True):
        parser = make_parser(
            Cells(WantedColumns([], {"k": kind, "y": ColumnContent.NUMBER}), Settings())
        )
        parser.parse(first, 0, False)

        def quickly(*arguments, real=parser._quickly, is_careful=is_careful):
            took.append(None if is_careful else real(*arguments))
            return took[-1]

        parser._quickly = quickly
        batch = parser.parse(data, 0, True)[0]
        found.append((batch.frame.rows(), batch.places.tolist(), batch.faults))
    assert found[0] == found[1], data
    return took[0] is not None


@pytest.mark.parametrize("kind", [ColumnContent.LABEL, ColumnContent.KEPT])
def test_json(kind):
    rng = random.Random(0)
    floats = [rng.uniform(-9, 9) * 10.0 ** rng.randint(-25, 25) for _ in range(40)]
    texts = ["".join(rng.choices(PIECES, k=3)) for _ in range(40)]
    quick = [
        read_both_ways(
            lambda cells: JsonLines(cells, None),
            kind,
            b'{"k": "a", "y": 1}\n',
            f'{{"k": {token}, "y": 1}}\n'.encode(),
        )
        for token in [*TOKENS, *map(json.dumps, floats + texts)]
    ]
    assert sum(quick) > 80


def test_csv():
    rng, quick = random.Random(0), []
    for _ in range(100):
        cell = "".join(rng.choices(PIECES, k=rng.randint(1, 4)))
        if rng.random() < 0.7 or set(cell) & set('",\n'):
            cell = '"' + cell.replace('"', '""') + '"' + rng.choice(["", "", "", "\r"])
        names, row = rng.choice([(["k", "y"], f"{cell},1"), (["y", "k"], f"1,{cell}")])
        quick.append(
            read_both_ways(
                lambda cells, names=names: Delimited(Header(names, ",", 0, 0), cells, False),
                ColumnContent.LABEL,
                b"1,1\n",
                (row + rng.choice(["\n", "\r\n"])).encode(),
            )
        )
    assert sum(quick) > 60


def test_a_small_float_is_one_key(cli, small_blocks):

    Path("a").write_text('{"k": 1e-05, "x": 1, "y": 2}\n' * 300)
    assert [line["nobs"] for line in cli.lines("fit a -y y --by k")] == [300]


@pytest.mark.parametrize("key", ["0.00001", "1e+16", "2024-01-31 09:30:00.250"])
def test_a_key_that_was_saved_as_text_keeps_its_group(cli, key):
    model = so.Grouped()
    model.update_many({"k": [key, key]}, {"x": [1, 2]}, {"y": [2, 4]})
    model.save("s")
    Path("a").write_text(f"k,x,y\n{key},3,5\n")
    assert [line["nobs"] for line in cli.lines("fit a -y y -x x --by k --state s")] == [3]
