"""The saved format."""

import datetime as dt
import errno
import os
import pickle
import pickletools
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx

import streamols as so
from streamols.data.description import Description
from streamols.data.draft import first_schema
from streamols.data.method import Method
from streamols.models.model import open_state
from streamols.state.saved import envelope
from tests.oracles import BX, BY, ROOT, learned

FIXTURES = Path(__file__).parent / "states"


def one_of_each_kind():
    """What the fixtures were saved from. Each holds the five rows of BX and BY, and one missing."""
    X, y = {"x": [*BX, None], "arm": ["a"] * 6}, [*BY, 1]
    worn = learned(X, y) + learned(X, y) - learned(X, y)
    groups = so.Grouped()
    groups.update_many([("a", 1, dt.date(2024, 1, 1), 0.5)] * 5 + [None], X, y)
    return {
        "accumulator": learned(X, y),
        "subtracted": worn,
        "decayed": learned(X, y, t=[7] * 6, half_life=2.5),
        "robust": learned(X, y, robust=True),
        "window": learned(X, y, t=range(6), model=so.Window, duration=10),
        "grouped": groups,
    }


@pytest.mark.parametrize("kind", one_of_each_kind())
@pytest.mark.parametrize("version", [1, 2])
def test_states_of_every_format_version_open(kind, version):
    model = so.load(FIXTURES / f"v{version}-{kind}.ols")
    fit = (model.total() if kind == "grouped" else model).solve()
    assert (*fit.beta, fit.nobs, fit.n_missing) == approx((2.2, 0.6, 5, 1))
    assert fit.stderr["x"] == approx(0.239444 if kind == "robust" else 0.282843, abs=1e-6)
    assert fit.reference == {"arm": "a"}


def with_a_formula():
    """What the fixture with a formula was saved from. The arm "low" has the rows of BX and BY."""
    arms = pl.Series(["high"] * 5 + ["low"] * 6, dtype=pl.Enum(["low", "high"]))
    rows = {"x": [*BX, *BX, -1], "arm": arms, "y": [*(2 * y for y in BY), *BY, 9]}
    model = so.Accumulator(formula="abs(y) ~ x * arm + C(x > 0):arm + I(x % 1)", where="x > 0")
    model.update_many(rows)
    return model


def test_a_state_with_a_formula_opens_and_goes_on():
    model = so.load(FIXTURES / "v2-formula.ols")
    model.update({"x": -2, "arm": "low", "y": 9})
    fit = (model + with_a_formula()).solve()
    assert (fit.nobs, model.solve().reference["arm"]) == (20, "low")
    assert fit.predict({"x": [10, 10], "arm": ["low", "high"]}) == approx([8.2, 16.4])


@pytest.mark.parametrize("kind", one_of_each_kind())
def test_the_migration_keeps_every_number(kind):
    old = (FIXTURES / f"v1-{kind}.ols").read_bytes()
    new = envelope.unpack(so.from_bytes(old).to_bytes())
    assert new.version == 2
    assert new.numbers.tobytes() == envelope.unpack(old).numbers.tobytes()


def test_a_released_river_pickle_goes_on_and_new_ones_name_only_public_paths():
    model = pickle.loads((FIXTURES / "v1-river.pickle").read_bytes())
    model.learn_one({"x": 5}, 5, t=4)
    assert model.predict_one({"x": 10}) == approx(8.2)
    texts = [text for _, text, _ in pickletools.genops(pickle.dumps(model))]
    paths = {text for text in texts if str(text).startswith("streamols")}
    assert paths == {"streamols.river", "streamols.models.model"}


def test_the_whole_description_is_saved():
    method = Method(reference={"arm": 2}, ridge=0.5, tests=("x = 1",), level=0.9, vif=True)
    description = Description.checked(["x", "arm"], categories="arm", half_life="2h")
    description = description.with_columns("y", weight="w", time="at", time_unit="ms", keys="k")
    description = replace(description, patterns=(("*",), ("arm",)), method=method)
    saved = so.from_bytes(so.Grouped.of_schema(first_schema(description)).to_bytes()).description
    assert (saved, saved.method) == (description, method)


def test_a_state_is_small_and_keeps_its_notes():
    acc = learned(np.random.default_rng(0).random((99, 10)), np.ones(99))
    assert len(acc.to_bytes()) < 2000
    assert open_state(acc.to_bytes({"read": [1, 2]}))[1] == {"read": [1, 2]}


def test_every_truncation_and_every_damaged_byte_is_refused():
    data = learned(BX, BY).to_bytes()
    for at in range(len(data)):
        with pytest.raises(so.StateError, match=r"truncated|empty"):
            so.from_bytes(data[:at])
        with pytest.raises(so.StateError):
            so.from_bytes(data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :])


def test_foreign_and_newer_files(tmp_path):
    (path := tmp_path / "data.csv").write_text("x,y\n1,2\n")
    with pytest.raises(so.StateError, match=r"data\.csv: not a streamols state"):
        so.load(path)
    data = learned(BX, BY).to_bytes()
    with pytest.raises(so.StateError, match="version 3, newer"):
        so.from_bytes(data[:8] + b"\x03" + data[9:])


def test_a_failed_save_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    learned(BX, BY).save(path := tmp_path / "state.ols")
    path.chmod(0o600)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(OSError, match=r"No space.*state\.ols"):
            so.Accumulator().save(path)
    assert (so.load(path).nobs, list(tmp_path.iterdir())) == (5, [path])
    so.Accumulator().save(path)
    assert (so.load(path).nobs, path.stat().st_mode & 0o777) == (0, 0o600)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_a_damaged_state_with_a_right_checksum_is_refused_or_usable():
    command = [sys.executable, "-m", "tests.models.fuzzing", "4000"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    refused, usable = map(int, result.stdout.split())
    assert min(refused, usable) > 1000


def test_a_folder_that_cannot_be_synced(tmp_path, monkeypatch):
    sync = os.fsync

    def files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", files_only)
    learned(BX, BY).save(tmp_path / "state.ols")
    assert so.load(tmp_path / "state.ols").nobs == 5
