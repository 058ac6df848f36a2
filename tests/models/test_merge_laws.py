"""The laws that every mergeable type obeys. A new type needs only an entry in KINDS."""

import copy
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import streamols as so
from streamols.river import OLSRegressor
from tests.oracles import assert_same_fit


class Single:
    digits = 13

    def __init__(self, timed=False, **options):
        self.new, self.timed = partial(so.Accumulator, **options), timed

    def arguments(self, rows):
        return rows[["a", "stamp", "arm"]], rows["y"], rows["w"]

    def batch(self, rows):
        model = self.new()
        model.update_many(*self.arguments(rows), t=rows["t"] if self.timed else None)
        return model

    def row_by_row(self, rows):
        model = self.new()
        for row in rows.to_dict("records"):
            x = {name: row[name] for name in ("arm", "stamp", "a")}
            self.update(model, row, x, row["t"] if self.timed else None)
        return model

    def update(self, model, row, x, t):
        model.update(x, row["y"], row["w"], t=t)

    def reloaded(self, model):
        return so.from_bytes(model.to_bytes())

    def fits(self, model):
        return {None: model.solve(["a", "stamp", "arm"])}


class Robust(Single):
    digits = 11


class Keyed(Single):
    def __init__(self, timed=False, digits=13, **options):
        self.new, self.timed, self.digits = partial(so.Grouped, **options), timed, digits

    def arguments(self, rows):
        return rows["key"], *super().arguments(rows)

    def update(self, model, row, x, t):
        model.update(row["key"], x, row["y"], row["w"], t=t)

    def fits(self, model):
        return dict(model.solve(["a", "stamp", "arm"])) | super().fits(model.total())


class River(Single):
    def __init__(self):
        self.new, self.timed = OLSRegressor, False

    def batch(self, rows):
        model = self.new()
        model.learn_many(*self.arguments(rows))
        return model

    def update(self, model, row, x, t):
        model.learn_one(x, row["y"], row["w"])

    def reloaded(self, model):
        return OLSRegressor.from_state(super().reloaded(model.state))


KINDS = {
    "plain": Single(),
    "no intercept": Single(intercept=False),
    "frequency": Single(weights="frequency"),
    "sparse": Single(sparse=True),
    "decay by time": Single(timed=True, half_life=40.0),
    "robust": Robust(robust=True),
    "grouped": Keyed(),
    "grouped with decay": Keyed(timed=True, half_life=90.0),
    "grouped and robust": Keyed(digits=11, robust=True),
    "river": River(),
}


@pytest.fixture(params=KINDS.values(), ids=KINDS)
def kind(request):
    return request.param


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def rows(rng):
    count = int(rng.integers(200, 400))
    frame = pd.DataFrame(
        {
            "a": rng.standard_normal(count) * 10.0 ** rng.integers(-8, 8),
            "stamp": 1.7e12 + np.arange(count) + rng.random(count),
            "arm": rng.choice(["x", "y", "z"], count),
            "w": rng.integers(0, 4, count) * 0.5,
            "t": rng.permutation(count) + 1.7e9,
            "key": rng.choice(["north", "south", None], count, p=[0.5, 0.45, 0.05]),
        }
    )
    effects = frame["arm"].map({"x": 0, "y": 3, "z": -4}) + 5 * frame["a"] / frame["a"].std()
    frame["y"] = effects + np.arange(count) / 10 + rng.standard_normal(count)
    frame.loc[rng.random(count) < 0.05, "a"] = np.nan
    return frame


def shards(kind, rows, rng, count=4):
    edges = [0, *np.sort(rng.integers(0, len(rows), count - 1)), len(rows)]
    return [kind.batch(rows[edges[at] : edges[at + 1]]) for at in range(count)]


def assert_same(kind, actual, expected):
    found, wanted = kind.fits(actual), kind.fits(expected)
    assert found.keys() == wanted.keys()
    for key, fit in wanted.items():
        assert fit.nobs > 10
        assert_same_fit(found[key], fit, kind.digits)


def test_an_empty_model_changes_nothing(kind, rows):
    model = kind.batch(rows)
    assert_same(kind, kind.new() + model + kind.new(), model)


def test_neither_the_split_nor_the_order_matters(kind, rows, rng):
    parts = shards(kind, rows, rng)
    assert_same(kind, sum(parts[at] for at in rng.permutation(len(parts))), kind.batch(rows))


def test_grouping_does_not_matter(kind, rows, rng):
    a, b, c, d = shards(kind, rows, rng)
    assert_same(kind, (a + b) + (c + d), a + (b + (c + d)))


def test_a_batch_equals_its_rows_in_any_order(kind, rows):
    assert_same(kind, kind.row_by_row(rows.sample(frac=1, random_state=1)), kind.batch(rows))


def test_merging_leaves_the_parts_alone(kind, rows):
    a, b = kind.batch(rows[:100]), kind.batch(rows[100:])
    before = pickle.dumps((a, b))
    assert_same(kind, a + b, kind.batch(rows))
    assert pickle.dumps((a, b)) == before


def test_a_saved_model_goes_on_as_the_original(kind, rows):
    part, rest = kind.row_by_row(rows[:100]), kind.batch(rows[100:])
    for twin in (kind.reloaded(part), pickle.loads(pickle.dumps(part)), copy.deepcopy(part)):
        assert_same(kind, twin + rest, kind.batch(rows))
