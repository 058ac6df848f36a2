"""An interrupt at any line of a change leaves the state as it was before it, or after it."""

import sys
from itertools import count

import numpy as np
import pytest

import streamols as so
from streamols.models import group_sums
from streamols.river import OLSRegressor
from tests.oracles import ROOT

SOURCE = str(ROOT / "streamols")
# These read input, or work on values that no model holds yet. One call of each is interrupted at
# a few random lines, and every other function at each of its lines.
SAMPLED = (
    *("kernels", "estimators", "schema.py", "draft.py", "values.py"),
    *("table.py", "column.py", "conversion.py", "roles.py", "names.py"),
)


class Interrupter:
    """Raises at the nth line of streamols that is run, or lists the lines."""

    def __init__(self, stop_at=None, error=KeyboardInterrupt):
        self.lines, self._stop_at, self._error = [], stop_at, error

    def __call__(self, frame, event, _):
        if not frame.f_code.co_filename.startswith(SOURCE):
            return None
        if event == "line":
            if len(self.lines) == self._stop_at:
                raise self._error
            self.lines.append((frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno))
        return self

    def run(self, change, model):
        sys.settrace(self)
        try:
            change(model)
        except self._error:
            pass
        finally:
            sys.settrace(None)


def moments(lines, rng):
    """The first and the last time that each line is run."""
    first = {line: at for at, line in reversed(list(enumerate(lines)))}
    last = {line: at for at, line in enumerate(lines)}
    for at in sorted({*first.values(), *last.values()}):
        path, function, _ = lines[at]
        changes_sums = function in ("put", "grow")
        if changes_sums or not any(part in path for part in SAMPLED) or rng.random() < 0.05:
            yield at


def row(at, level="a"):
    return {"x": float(at * at % 7), "g": level}, float(at % 5)


def table(start, stop, level="b"):
    steps = np.arange(start, stop)
    return {"x": steps**2 % 7.0, "g": [level] * len(steps)}, steps % 5.0, steps + 0.0


def teach(model, at, level="a", key="k0", scale=1.0):
    x, y = row(at, level)
    keys = [key] if isinstance(model, so.Grouped) else []
    model.update(*keys, x, y * scale, t=float(at))


def teach_many(model, start, stop, level="b", keys=3):
    X, y, t = table(start, stop, level)
    keyed = [[f"k{at % keys}" for at in range(start, stop)]] * isinstance(model, so.Grouped)
    model.update_many(*keyed, X, y, t=t)


def taught(make):
    """A model with rows in its sums, and more that wait."""
    model = make()
    teach_many(model, 0, 8, keys=4)
    for at in range(8, 12):
        teach(model, at)
    return model


def contents(model):
    """What a user could tell of a model, now and after it has learnt more."""
    found = []
    for at in (40, 41):
        parts = [model[key] for key in model] if isinstance(model, so.Grouped) else [model]
        found.append([(part.nobs, part.terms, part.xty.round(9).tolist()) for part in parts])
        teach(model, at, key="later")
    return found


MODELS = {
    "accumulator": lambda: so.Accumulator(half_life=50),
    "groups": so.Grouped,
    "window": lambda: so.Window(size=10),
}


def merge(model):
    model += OTHERS[type(model)]


OTHERS = {}
CHANGES = {
    "an event": lambda model: teach(model, 12, key="new"),
    "an event with a new level": lambda model: teach(model, 12, "c"),
    "an enormous event": lambda model: teach(model, 13, scale=1e90),
    "a flush": lambda model: model.nobs,
    "a table": lambda model: teach_many(model, 12, 18, keys=6),
    "a table with a new level": lambda model: teach_many(model, 12, 18, "c", keys=6),
    "a merge": merge,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", MODELS)
def test_a_change_is_made_whole_or_not_at_all(kind, change, monkeypatch):
    if (kind, change) == ("window", "a merge"):
        change = "a flush"
    monkeypatch.setattr(group_sums, "_FLOATS_AT_ONCE", 150)  # so that groups take several steps
    make, work = MODELS[kind], CHANGES[change]
    other = make()
    teach_many(other, 20, 26, keys=6)
    monkeypatch.setitem(OTHERS, type(other), other)
    work(taught(make))  # what runs only once, such as compiling, is out of the way
    listing, changed = Interrupter(), taught(make)
    listing.run(work, changed)
    before, after = contents(taught(make)), contents(changed)
    outcomes = set()
    for at in moments(listing.lines, np.random.default_rng(0)):
        model = taught(make)
        Interrupter(at, [KeyboardInterrupt, MemoryError][at % 2]).run(work, model)
        found = contents(model)
        assert found in (before, after), listing.lines[at]
        outcomes.add(found == before)
    assert True in outcomes


def test_a_save_leaves_the_old_file_or_the_new(tmp_path):
    path, listing = tmp_path / "state.ols", Interrupter()
    listing.run(lambda model: model.save(path), taught(so.Accumulator))
    saved = set()
    for at in moments(listing.lines, np.random.default_rng(0)):
        so.Accumulator().save(path)
        model = taught(so.Accumulator)
        Interrupter(at).run(lambda model: model.save(path), model)
        saved.add(so.load(path).nobs)
        assert model.nobs == 12
    assert saved == {0, 12}


def test_a_prediction_that_is_interrupted_does_not_spoil_the_next():
    def learnt():
        model = OLSRegressor()
        for at in range(9):
            model.predict_one(row(at)[0])
            model.learn_one(*row(at, "ab"[at // 8]))
        return model

    expected = learnt().solve().predict(row(3)[0])
    for at in count(step=23):
        model, interrupter = learnt(), Interrupter(at)
        interrupter.run(lambda model: model.predict_one(row(3)[0]), model)
        assert model.predict_one(row(3)[0]) == pytest.approx(expected, rel=1e-13)
        if len(interrupter.lines) < at:
            break
