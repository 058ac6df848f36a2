"""Which columns a formula has, what they are called, and which level is left out."""

import os
import random

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import streamols as so
from tests.formulas.made_up import design_matrix, event_by_event, fitted, made_up_rows

ROUNDS = int(os.environ.get("FORMULA_ROUNDS", "30"))
ROWS = made_up_rows()
SPLINE = "bs(x, knots=[4], degree=2, lower_bound=0, upper_bound=10)"
FACTORS = ["z", "u", "a", "b", "c", "C(k)", "log(x)", "poly(u, 2, raw=True)", SPLINE]


def random_formula(rng):
    def group():
        factors = rng.sample(FACTORS, rng.choice([1, 1, 2, 2, 3]))
        if len(factors) == 3 and rng.random() < 0.3:
            return rng.choice(["({} + {} + {}) ** 2", "({} + {}):{}"]).format(*factors)
        return rng.choice([":", ":", " * "]).join(factors)

    terms = " + ".join(group() for _ in range(rng.randint(1, 3)))
    if " + " in terms and rng.random() < 0.3:
        terms += f" + w - {rng.choice(FACTORS)}"
    return f"y ~ {rng.choice(['', '', '0 + '])}{terms}"


def rank(*matrices):
    matrix = np.hstack(matrices)
    return np.linalg.matrix_rank(matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300), 1e-9)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_a_random_formula_has_the_span_of_formulaics_columns(seed):
    formula = random_formula(random.Random(seed))
    rows = made_up_rows(400, seed)
    if seed % 2:  # empty cells, one of them at both reference levels
        rows = rows.query("not (a == 'p' and b == 'm') and not (c == 'g' and k == 1)")
    theirs = formulaic.model_matrix(formula, rows).rhs.to_numpy(float)
    model = so.merge([fitted(formula, rows[25:]), event_by_event(fitted(formula, {}), rows[:25])])
    fit = model.solve()
    ours = design_matrix(fit, rows)
    assert rank(ours) == rank(theirs) == rank(ours, theirs) == fit.rank, formula
    basis = np.linalg.svd(theirs / np.maximum(abs(theirs).max(axis=0), 1e-300), False)[0]
    basis = basis[:, : fit.rank]
    assert_allclose(fit.predict(rows), basis @ (basis.T @ rows["y"]), atol=1e-5, err_msg=formula)


@pytest.mark.parametrize(
    "formula",
    ["y ~ a * b * z", "y ~ 0 + a * b", "y ~ a + a:z", "y ~ z:a:b", "y ~ (a + C(k) + z) ** 2"],
)
def test_a_usual_formula_has_formulaics_very_columns(formula):
    theirs = formulaic.model_matrix(formula, ROWS).rhs
    theirs.columns = [name.replace("[T.", "[") for name in theirs.columns]
    fit = fitted(formula, ROWS).solve()
    assert sorted(fit.terms) == sorted(theirs.columns)
    assert_allclose(design_matrix(fit, ROWS), theirs[list(fit.terms)].to_numpy(float))


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ z:b + a + z", "Intercept a[q] a[r] z z:b[n]"),
        ("y ~ a * c", "Intercept a[q] a[r] c[f] c[g] a[q]:c[f] a[r]:c[f] a[q]:c[g] a[r]:c[g]"),
        ("y ~ z + b + a - 1", "z b[m] b[n] a[q] a[r]"),
        ("y ~ b + b:a", "Intercept b[n] b[m]:a[q] b[n]:a[q] b[m]:a[r] b[n]:a[r]"),
        ("y ~ b:z", "Intercept b[m]:z b[n]:z"),
        ("y ~ x * z * u", "Intercept x z u x:z x:u z:u x:z:u"),
        ("y ~ (x + z + u) ** 2 - u:x", "Intercept x z u x:z z:u"),
        ("y ~ 1", "Intercept"),
    ],
)
def test_terms_come_in_rs_order(formula, terms):
    assert fitted(formula, ROWS).solve().terms == tuple(terms.split())


@pytest.mark.parametrize("name", ["k", "C(k)", "C( k )"])
def test_a_reference_is_chosen_by_factor_or_by_column(name):
    fit = fitted("y ~ C(k) * z", ROWS).solve(reference={name: 2})
    theirs = formulaic.model_matrix("C(k, contr.treatment(base=2)) * z", ROWS)
    assert fit.reference == {"C(k)": "2"}
    assert_allclose(fit.beta, np.linalg.lstsq(theirs, ROWS["y"])[0])


def test_ridge_keeps_every_level_and_cell():
    fit = fitted("y ~ a * b + a:z", ROWS).solve(ridge=3)
    theirs = formulaic.model_matrix("0 + a * b + a:z", ROWS, ensure_full_rank=False)
    expected = Ridge(alpha=3).fit(theirs.to_numpy(float), ROWS["y"])
    names = [name.replace("[T.", "[") for name in theirs.columns]
    slopes = dict(zip(names, expected.coef_, strict=True))
    assert fit.coef == pytest.approx({"Intercept": expected.intercept_, **slopes})


def ordered(rows, kind, folder):
    order = ["unused", "r", "p", "q"]
    frame = rows.assign(a=pd.Categorical(rows["a"], order, ordered=True))
    if kind == "polars":
        return pl.from_pandas(rows).cast({"a": pl.Enum(order)})
    if kind == "arrow":
        return pa.Table.from_pandas(frame)
    if kind == "parquet":
        frame.to_parquet(folder / "rows.parquet")
        return pd.read_parquet(folder / "rows.parquet", dtype_backend="pyarrow")
    return frame


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "parquet"])
@pytest.mark.parametrize("factor", ["a", "C(a)"])
def test_an_ordered_categorys_first_level_is_its_reference(kind, factor, tmp_path):
    formula = f"y ~ z * {factor}"
    parts = [
        fitted(formula, ROWS[:100]),
        fitted(formula, ordered(ROWS[100:].query("a != 'r'"), kind, tmp_path)),
        fitted(formula, ROWS[100:].query("a == 'r'")),
    ]
    fit = so.merge(so.from_bytes(part.to_bytes()) for part in parts).solve()
    assert fit.reference == {factor: "r"}
    assert fit.coef == pytest.approx(fitted(formula, ROWS).solve(reference={"a": "r"}).coef)


def test_a_shard_that_lists_only_its_own_levels_does_not_set_the_order():
    rows = ROWS.assign(a=pd.Categorical(ROWS["a"], ["r", "q", "p"], ordered=True))
    some = rows.query("a != 'r'").assign(a=lambda rows: rows["a"].cat.remove_unused_categories())
    parts = [fitted("y ~ a", some), fitted("y ~ a", rows)]
    for merged in [so.merge(parts), so.merge(parts[::-1])]:
        assert merged.solve().terms == ("Intercept", "a[q]", "a[p]")


@pytest.mark.parametrize("name", ["unit price", "a`b", "größe", "in", "2x", "x~y", "a.b", "log"])
def test_any_name_goes_in_backticks(name):
    quoted = "`" + name.replace("`", "``") + "`"
    rows = ROWS.rename(columns={"x": name})
    model = fitted(f"y ~ {quoted} * a + log({quoted})", rows, where=f"{quoted} > 2")
    fit = so.from_bytes(model.to_bytes()).solve()
    assert fit.terms[1] == name
    assert_allclose(fit.beta, fitted("y ~ x * a + log(x)", ROWS.query("x > 2")).solve().beta)
    assert model.solve([name]).terms == ("Intercept", name)


@pytest.mark.parametrize(
    ("name", "term"),
    [("log(x)", "log(x)"), ("a:b", "a:b"), ("x:z", "x:z"), ("poly(x, 2)[1]", "poly(x, 2)")],
)
def test_a_column_may_not_take_the_name_of_another_term(name, term):
    with pytest.raises(ValueError, match="rename the column"):
        so.Accumulator(formula=f"y ~ `{name}` + {term}")
