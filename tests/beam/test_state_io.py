import datetime as dt
import math

import apache_beam as beam
import pytest
from apache_beam.ml.inference.base import RunInference
from apache_beam.transforms.window import FixedWindows

import streamols as so
from streamols.beam import FitGlobally, FitPerKey, OLSModelHandler, ReadState, WriteState
from streamols.river import OLSRegressor
from streamols.state.ledger import Ledger
from tests.beam.support import B, assert_same_fit, one_accumulator, over, random_rows, run

DAY = dt.date(2024, 1, 31)


def fit_onto(rows, old, new, fit, by=None):
    def build(pipeline):
        both = pipeline | beam.Create(rows), pipeline | ReadState(old)
        return both | beam.Flatten() | fit | WriteState(new, by)

    run(build)


def test_today_merges_onto_yesterday_and_river_opens_it(tmp_path):
    old, new = tmp_path / "old.ols", tmp_path / "days" / "new.ols.gz"
    over(B[:2], FitGlobally("y", ["x"]) | WriteState(old))
    fit_onto(B[2:], old, new, FitGlobally("y", ["x"]))
    assert_same_fit(so.load(new), one_accumulator(B))
    assert OLSRegressor.from_state(new).predict_one({"x": 10}) == pytest.approx(8.2)


def test_keys_are_saved_as_one_grouped_state(tmp_path):
    old, new = tmp_path / "old.ols", tmp_path / "new.ols"
    rows = [row | {"c": row["g"] + str(at % 2)} for at, row in enumerate(random_rows(60))]
    model = {"features": ["x", "c"], "categories": ["c"]}
    over(rows[:2], FitPerKey("y", **model, by="g") | WriteState(old, by="g"))
    fit_onto(rows[2:], old, new, FitPerKey("y", **model, by="g"), by="g")
    groups = so.load(new)
    assert (list(groups), groups.key_names) == (["a", "b", "c"], ("g",))
    for key in groups:
        assert_same_fit(groups[key], one_accumulator([r for r in rows if r["g"] == key], **model))
    with pytest.raises(so.StateError, match="differ in their keys"):
        fit_onto(rows, old, new, FitPerKey("y", **model, by="t"))


def test_a_whole_fit_cannot_be_continued_by_key(tmp_path):
    one_accumulator(B).save(tmp_path / "old")
    with pytest.raises(so.StateError, match="has no key"):
        fit_onto([], tmp_path / "old", tmp_path / "new", FitPerKey("y", ["x"], by="g"))


@pytest.mark.parametrize(
    ("rows", "fit"),
    [
        ([], FitGlobally("y", ["x"])),
        ([], FitPerKey("y", ["x"], by="g")),
        (B, FitPerKey("y", ["x"], by="g")),
    ],
)
def test_an_empty_fit_never_replaces_a_state(tmp_path, rows, fit):
    one_accumulator(B).save(tmp_path / "fit")
    with pytest.raises(so.DataError, match="'g' is missing" if rows else "has no rows"):
        over(rows, fit | WriteState(tmp_path / "fit"))
    assert so.load(tmp_path / "fit").nobs == 5


def test_windows_cannot_overwrite_each_other(tmp_path):
    fit = beam.WindowInto(FixedWindows(1)) | FitGlobally("y", ["x"])
    with pytest.raises(ValueError, match="overwrite"):
        over(B, fit | WriteState(tmp_path / "fit"))


def test_run_inference(tmp_path):
    one_accumulator(B).save(tmp_path / "fit")
    rows = [{"x": 10}, beam.Row(x=0, note="kept"), {"x": None}]
    results = over(rows, RunInference(OLSModelHandler(tmp_path / "fit"))).values
    found = {repr(result.example): result.inference for result in results}
    assert [found[repr(row)] for row in rows] == pytest.approx([8.2, 2.2, math.nan], nan_ok=True)


def test_run_inference_by_key_with_intervals(tmp_path):
    over(
        [row | {"g": 1} for row in B],
        FitPerKey("y", ["x"], by="g") | WriteState(tmp_path / "fit", "g"),
    )
    handler = OLSModelHandler(tmp_path / "fit", level=0.95)
    results = over([{"g": 1, "x": 3}, {"g": 2, "x": 3}], RunInference(handler)).values
    found = {result.example["g"]: result.inference for result in results}
    margin = 3.182446305284263 * math.sqrt(0.8 * 1.2)
    assert found[1] == pytest.approx((4, 4 - margin, 4 + margin))
    assert all(map(math.isnan, found[2]))


def test_a_state_names_its_columns(tmp_path):
    options = {"weight": "w", "time": "t", "time_unit": "ms", "half_life": 9}
    over(random_rows(9), FitPerKey("y", ["x"], by="g", **options) | WriteState(tmp_path / "fit"))
    saved = so.load(tmp_path / "fit").description
    assert (saved.targets, saved.keys) == (("y",), ("g",))
    assert (saved.weight, saved.time, saved.time_unit) == ("w", "t", "ms")


@pytest.mark.parametrize(("old_key", "new_key"), [(str(DAY), DAY), (DAY, str(DAY))])
def test_a_saved_key_meets_the_rows_key_and_takes_its_type(tmp_path, old_key, new_key):
    groups = so.Grouped(["x"])
    for row in B[:2]:
        groups.update(old_key, row, row["y"])
    groups.save(tmp_path / "old")
    rows = [row | {"day": new_key} for row in B[2:]]
    fit_onto(rows, tmp_path / "old", tmp_path / "new", FitPerKey("y", ["x"], by="day"))
    merged = so.load(tmp_path / "new")
    assert list(merged) == [new_key]
    assert_same_fit(merged[new_key], one_accumulator(B))


@pytest.mark.parametrize(("saved_by", "by"), [(None, None), ("g", "g"), ("g", None)])
def test_the_ledger_of_a_state_that_is_merged_onto_survives(tmp_path, saved_by, by):
    def fit(keys):
        return FitPerKey("y", ["x"], by=keys) if keys else FitGlobally("y", ["x"])

    rows = random_rows(20)
    over(rows[:10], fit(saved_by) | WriteState(tmp_path / "old"))
    ledger = Ledger(states=("a digest",), n_rows=10)
    model = so.load(tmp_path / "old")
    model.add(None, ledger)
    model.save(tmp_path / "old")
    fit_onto(rows[10:], tmp_path / "old", tmp_path / "new", fit(by))
    merged = so.load(tmp_path / "new")
    assert (merged.ledger, merged.nobs) == (ledger, 20)
