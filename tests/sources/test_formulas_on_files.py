"""A formula and a filter mean the same for a file as for a frame."""

import polars as pl
import pytest
import statsmodels.formula.api as smf

import streamols as so

ROWS = pl.DataFrame(
    {
        "x": [1.0, 2, 3, 4, 5, 7, 6, 9, 8],
        "y": [2.0, 4, 5, 4, 5, 9, 3, 1, 7],
        "k": [1, 2, 3, 1, 2, 3, 1, 2, 3],
    }
)
WRITERS = ["write_csv", "write_parquet", "write_ndjson"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows"


@pytest.mark.parametrize("writer", WRITERS)
def test_a_column_is_both_a_number_and_a_category(path, writer):
    getattr(ROWS, writer)(path)
    oracle = smf.ols("y ~ k + C(k):x", ROWS.to_pandas()).fit()
    fit = so.fit("y ~ k + C(k):x", path)
    assert fit.coef["k"] == pytest.approx(oracle.params["k"])
    assert fit.predict(path) == pytest.approx(oracle.fittedvalues.to_numpy())


@pytest.mark.parametrize("where", ["k == 1", "g != 'test'"])
@pytest.mark.parametrize("by", [None, "k"])
def test_a_bad_cell_is_no_fault_in_a_row_that_fails_the_filter(path, where, by):
    path.write_text("x,y,k,g\n1,2,1,a\n2,4,1,a\noops,4,0,test\n3,5,1,a\n4,4,1,a\n5,5,1,a\n")
    fit = so.fit("y ~ x", path, where=where, by=by)
    fit = fit[1] if by else fit
    assert fit.coef == pytest.approx({"Intercept": 2.2, "x": 0.6})
    assert (fit.n_bad, fit.n_missing) == (0, 0)


@pytest.mark.parametrize("where", ["y > 3", "x > 0"])
def test_a_bad_cell_is_a_fault_if_its_row_passes_or_the_filter_reads_it(path, where):
    path.write_text("x,y\n1,2\n2,4\noops,4\n3,5\n")
    with pytest.raises(so.DataError, match=r"line 4, column 'x': 'oops'"):
        so.fit("y ~ x", path, where=where)


def test_a_misspelt_column_cannot_be_taken_away(path):
    ROWS.write_csv(path)
    for data in (path, ROWS):
        with pytest.raises(ValueError, match="did you mean 'k'"):
            so.fit("y ~ . - kk", data)
        assert list(so.fit("y ~ . - k", data, weight="k").coef) == ["Intercept", "x"]


def test_a_date_needs_its_quotes():
    with pytest.raises(so.FormulaError, match="in quotes, as in '2013-03-01'"):
        so.fit("y ~ x", ROWS, where="x > 2013-03-01")


def test_a_dot_leaves_out_the_index_of_pandas(path):
    ROWS.to_pandas().iloc[[0, 1, 3, 4, 8]].to_parquet(path)
    assert list(so.fit("y ~ .", pl.scan_parquet(path)).coef) == ["Intercept", "x", "k"]


@pytest.mark.parametrize("writer", WRITERS)
def test_two_spellings_of_a_column_are_named(path, writer):
    getattr(ROWS, writer)(path)
    with pytest.raises(ValueError, match="named twice, as 'x', 'X'"):
        so.fit("y ~ x", path, where="X > 1")


def test_advice_on_categories_suits_a_formula(path):
    path.write_text("y,g\n1,a\n2,b\n3,a\n4,9\n")
    with pytest.raises(so.DataError, match=r"use C\(\.\.\.\) in the formula"):
        so.fit("y ~ g", path)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"by": "k", "cluster": "k"}, "keep one"),
        ({"weights": ROWS["k"]}, "with weight="),
        ({"weights": "k"}, "with weight="),
        ({"weight": ROWS["k"]}, "the name of one column"),
        ({"by": ROWS["k"]}, "the name of a column"),
        ({"reference": "a"}, "maps a column to its level"),
        ({"cov_type": "HC1"}, "did you mean 'cov'"),
        ({"missing": -999}, "a list of words"),
    ],
)
def test_habits_from_other_libraries_get_advice(options, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        so.fit("y ~ x", ROWS, **options)


def test_dates_as_text_get_advice():
    with pytest.raises(so.DataError, match="convert the column to dates"):
        so.fit("y ~ x", ROWS.with_columns(day=pl.lit("2024-01-31")), where="day > '2024-01-01'")


@pytest.mark.parametrize("writer", [*WRITERS, "write_json"])
def test_a_dot_is_settled_by_any_format(path, writer):
    getattr(ROWS, writer)(path)
    assert so.fit("y ~ .", path).coef == pytest.approx(so.fit("y ~ x + k", ROWS).coef)


def test_a_dot_is_not_settled_by_a_title(path):
    path.write_text("Sales,by week,\n" + ROWS.write_csv())
    assert so.fit("y ~ .", path).coef == pytest.approx(so.fit("y ~ x + k", ROWS).coef)
