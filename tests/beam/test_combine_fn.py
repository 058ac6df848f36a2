import datetime as dt
import pickle
import random
from decimal import Decimal
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import streamols as so
from streamols.beam import OLSCombineFn
from tests.beam.support import B_FIT, B, assert_same_fit, one_accumulator, over, random_rows


class Point(NamedTuple):
    y: float
    x: float


FORMS = {
    "dicts": B,
    "Rows": [beam.Row(**row) for row in B],
    "NamedTuples": [Point(**row) for row in B],
    "Arrow": [pa.Table.from_pylist(B[:2]), pa.RecordBatch.from_pylist(B[2:])],
    "frames": [pd.DataFrame(B[:2]), pl.DataFrame(B[2:])],
    "mixed": [one_accumulator(B[:2]), B[2], pl.DataFrame(B[3:]), pl.DataFrame(B)[:0]],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_element(form):
    (acc,) = over(FORMS[form], beam.CombineGlobally(OLSCombineFn("y", ["x"]))).values
    assert acc.solve().coef == pytest.approx(B_FIT, rel=1e-15)
    assert (acc.nobs, acc.targets) == (5, ("y",))


def test_agrees_with_statsmodels():
    rows = random_rows(5000)
    fit = OLSCombineFn("y", ["x", "g"], categories=["g"], weight="w").apply(rows).solve()
    frame = pd.DataFrame(rows)
    oracle = smf.wls("y ~ x + g", frame, weights=frame["w"]).fit()
    order = ["Intercept", "x", "g[T.b]", "g[T.c]"]
    np.testing.assert_allclose(fit.beta, oracle.params[order], rtol=1e-10)
    np.testing.assert_allclose(list(fit.stderr.values()), oracle.bse[order], rtol=1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intercept": False},
        {"weight": "w", "weights": "frequency"},
        {"features": ["x", "g"], "categories": ["g"]},
        {"time": "t", "half_life": 40},
        {"robust": True},
    ],
    ids=str,
)
def test_bundling_order_and_encoding_do_not_matter(options):
    rows, rng, options = random_rows(300), random.Random(1), {"features": ["x"]} | options
    rows[7]["x"] = None
    fn, expected = OLSCombineFn("y", **options), one_accumulator(rows, **options)
    coder = fn.get_accumulator_coder()
    journeys = [
        lambda partial: partial,
        fn.compact,
        lambda partial: coder.decode(coder.encode(fn.compact(partial))),
        lambda partial: pickle.loads(pickle.dumps(partial)),
    ]
    for bundles in (1, 5, 200):
        rng.shuffle(rows)
        partials = [fn.create_accumulator() for _ in range(bundles)]
        for row in rows:
            fn.add_input(rng.choice(partials), row)
        merged = fn.merge_accumulators(rng.choice(journeys)(partial) for partial in partials)
        found, wanted = fn.extract_output(merged).solve(), expected.solve()
        assert found.coef == pytest.approx(wanted.coef, rel=1e-13)
        assert found.stderr == pytest.approx(wanted.stderr, rel=1e-13)
        assert (found.nobs, found.n_missing) == (pytest.approx(wanted.nobs), 1)


def test_nothing_that_beam_still_holds_is_changed():
    fn, given = OLSCombineFn("y", ["x"]), one_accumulator(B[:2])
    first, second = fn.add_input(fn.create_accumulator(), given), fn.create_accumulator()
    fn.add_input(second, B[2])
    early = fn.extract_output(first)
    merged = fn.add_inputs(fn.merge_accumulators([first, second]), B[3:])
    fn.extract_output(merged).update(B[0], 1.0)
    counts = [given.nobs, early.nobs, *(fn.extract_output(p).nobs for p in (second, merged))]
    assert counts == [2, 2, 1, 5]


def test_an_empty_accumulator_is_small_and_solves():
    fn = OLSCombineFn("y", [f"x{at}" for at in range(1000)])
    assert len(fn.get_accumulator_coder().encode(fn.create_accumulator())) < 10
    fn = OLSCombineFn("y", ["x"])
    assert fn.extract_output(fn.merge_accumulators(iter([]))).solve().nobs == 0


def test_many_keys_do_not_each_hold_many_rows():
    fn = OLSCombineFn("y", ["x"])
    partials = [fn.create_accumulator() for _ in range(10_000)]
    assert len(fn.add_inputs(partials[0], B * 100).rows) < 32
    assert fn.extract_output(partials[0]).nobs == 500


def test_hot_key_fanout():
    combine = beam.CombinePerKey(OLSCombineFn("y", ["x"])).with_hot_key_fanout(3)
    ((_, acc),) = over([("k", row) for row in B], combine).values
    assert acc.solve().coef == pytest.approx(B_FIT)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: 1.7e9 + x,
        lambda x: Decimal(1_700_000_000 + x),
        lambda x: dt.datetime.fromtimestamp(1.7e9 + x, dt.UTC),
        lambda x: np.datetime64((1_700_000_000 + x) * 10**9, "ns"),
        lambda x: beam.utils.timestamp.Timestamp(1_700_000_000 + x),
    ],
)
def test_values_become_float64_and_times_seconds(convert):
    fit = OLSCombineFn("y", ["x"]).apply([row | {"x": convert(row["x"])} for row in B]).solve()
    assert (fit.coef["x"], fit.predict({"x": 1.7e9 + 1})) == pytest.approx((0.6, 2.8), rel=1e-13)


def test_absent_keys_are_missing_unless_sparse():
    rows = [*B, {"y": 1}, {"x": 100, "y": None}]
    assert OLSCombineFn("y", ["x"]).apply(rows).n_missing == 2
    sparse = OLSCombineFn("y", ["x"], sparse=True).apply(rows)
    assert_same_fit(sparse, one_accumulator([*B, {"x": 0, "y": 1}, rows[-1]]))


def test_several_targets():
    acc = OLSCombineFn(["y", "z"], ["x"]).apply([row | {"z": -row["y"]} for row in B])
    assert acc.solve(target="z").coef == pytest.approx({"Intercept": -2.2, "x": -0.6})


def test_a_bundle_of_one_tiny_value_is_no_error():
    fn, rows = OLSCombineFn("y", ["x"]), [{"x": 1e-200, "y": 1.0}]
    assert_same_fit(fn.apply([pl.DataFrame(rows), *B]), one_accumulator(rows + B))


@pytest.mark.parametrize(
    ("element", "error", "message"),
    [
        ({"x": "1", "y": 2}, so.DataError, "column 'x': '1' is text"),
        (pl.DataFrame({"X": [1], "y": [2]}), so.DataError, "'x': not in the table; did you"),
        ((1, 2), so.DataError, "a tuple is not a row"),
        (one_accumulator(B, intercept=False), so.StateError, "intercept"),
        (one_accumulator(B, target="x"), so.StateError, "targets"),
    ],
)
def test_bad_elements_are_named(element, error, message):
    with pytest.raises(error, match=message):
        OLSCombineFn("y", ["x"]).apply([element])


def test_decay_needs_a_time_column():
    with pytest.raises(ValueError, match="time="):
        OLSCombineFn("y", ["x"], half_life=3)


def test_a_numpy_datetime_is_in_seconds_wherever_it_falls_in_a_bundle():
    rows = [{"x": 0.0, "y": 1.0}, {"x": np.datetime64(2_000_000_000, "ns"), "y": 5.0}]
    assert OLSCombineFn("y", ["x"]).apply(rows).solve().coef == {"Intercept": 1, "x": 2}
