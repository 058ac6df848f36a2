"""Saved methods as defaults, which choices give way to which, and results that are pickled."""

import pickle
from dataclasses import replace

import pytest

import streamols as so
from streamols.analyses.by_method import solve_by_method
from streamols.data.method import Method
from streamols.inference.compatibility import overridden
from streamols.inference.robust_kinds import small_sample_factor
from streamols.models.tracker import Tracker
from tests.oracles import BX, BY, learned

ROWS = {"x": BX, "arm": list("ababa")}


def saving(model, **choices):
    model.describe_as(replace(model.description, method=Method(**choices)))
    return model


@pytest.mark.parametrize(
    ("saved", "given", "kept"),
    [
        ({"cov": "HC0", "vif": True, "level": 0.9}, {"ridge": 1.0}, {"level": 0.9}),
        ({"alpha": 1.0, "l1_ratio": 1.0}, {"ridge": 1.0}, {}),
        ({"alpha": 1.0, "l1_ratio": 1.0}, {"l1_ratio": 0.2}, {"alpha": 1.0}),
        ({"cluster": "g", "absorb": "g"}, {"cov": "classical"}, {"absorb": "g"}),
        ({"endogenous": ("x",), "instruments": ("z",)}, {"alpha": 1.0}, {}),
        (
            {"endogenous": ("x",), "instruments": ("z",)},
            {"instruments": ("v",)},
            {"endogenous": ("x",)},
        ),
    ],
)
def test_what_is_given_wins_and_conflicting_saved_choices_go(saved, given, kept):
    assert overridden(Method(**saved), given) == Method(**given, **kept)


def test_solve_starts_from_the_saved_method():
    acc = saving(learned(ROWS, BY, robust=True), reference={"arm": "b"}, cov="HC0")
    assert (acc.solve().reference, acc.solve().cov_type) == ({"arm": "b"}, "HC0")
    assert acc.terms == acc.solve().terms
    assert acc.solve(["x"]).terms == ("Intercept", "x")
    assert acc.solve(ridge=1).cov_type is None
    plain = solve_by_method(acc, Method())
    assert (plain.reference, plain.cov_type) == ({"arm": "a"}, "HC1")


def test_groups_take_a_saved_penalty_unless_it_is_turned_off():
    groups = so.Grouped()
    groups.update_many(["k"] * 5, BX, BY)
    saving(groups, ridge=2.0)
    assert groups.solve().beta[0, 1] == pytest.approx(0.5)
    assert groups.solve(ridge=0).beta[0, 1] == pytest.approx(0.6)


def test_fits_and_trackers_pickle():
    groups = so.Grouped(robust=True)
    groups.update_many(list("kkkll"), BX, BY)
    within = so.pooled(groups, cluster=True, fixed_effects=True)
    results = [within, groups.solve(), Tracker(groups.total())]
    fit, fits, tracker = pickle.loads(pickle.dumps(results))
    assert fit.to_dict() == within.to_dict()
    assert fits["k"].coef["x0"] == pytest.approx(1.5)
    assert tracker.predict([10]) == pytest.approx(8.2)


@pytest.mark.parametrize("slip", [0.0, 1e-14, 1e-12, 1e-9])
def test_a_fit_and_a_tracker_agree_on_what_is_outside_the_span(slip):
    values = [at / 10_000 for at in range(10_000)]
    acc = learned({"p": values, "q": values}, values)
    row = {"p": 0.5, "q": 0.5 + slip}
    prediction = acc.solve().predict(row)
    assert (prediction == prediction) == Tracker(acc).determines(row) == (slip < 1e-13)


def test_an_unknown_kind_of_robust_errors_has_no_factor():
    assert [small_sample_factor(kind, 10, 2) for kind in ("HC0", "HC1")] == [1, 1.25]
    with pytest.raises(ValueError, match="'HC3' is not a kind"):
        small_sample_factor("HC3", 10, 2)
