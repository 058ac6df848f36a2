"""Fits side by side. Markdown and HTML are checked by parsing them back into cells."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from markdown_it import MarkdownIt

import streamols as so

ODD_NAMES = [
    *("log(miles):borough[Bronx]", "I(x ** 2)", "a|b", "a\\|b", "ends\\", "*a*", "_a_", "`a`"),
    *("[a](b)", "![a](b)", "<b>a</b>", "&amp;", "$a$", "~~a~~", "two\nlines", "\x1b[2J", "größe"),
]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(200, 5)), columns=list("abcde"))
    rows["g"] = rng.choice(list("pqr"), 200)
    rows["twice"] = 2 * rows.a
    rows["y"] = 1234 + rows.a + 0.1 * (rows.b + rows.c + rows.d) + rng.normal(size=200)
    return rows


def model_of(rows, features, **options):
    model = so.Accumulator(features, **options)
    model.update_many(rows, rows.y)
    return model


def cells_of(page):
    tree = ElementTree.fromstring(f"<page>{page.replace('<br>', ' ')}</page>")
    return [["".join(cell.itertext()) for cell in row] for row in tree.iter("tr")]


def by_label(table):
    return {label: cells for label, *cells in cells_of(table.to_html()) if label}


def test_figures_and_stars_are_those_of_statsmodels(rows):
    seen = set()
    for count in range(40, 201, 20):
        part = rows[:count]
        expected = smf.ols("y ~ a + b + c + d + e", part).fit()
        cells = cells_of(so.table(model_of(part, list("abcde")).solve(), digits=6).to_html())
        for at, term in enumerate(expected.params.index):
            (label, figure), (_, error) = cells[2 + 2 * at : 4 + 2 * at]
            number = float(figure.rstrip("*").replace(",", ""))
            assert label == term
            assert number == float(f"{expected.params[term]:.6g}")
            assert float(error.strip("()")) == float(f"{expected.bse[term]:.6g}")
            assert figure.count("*") == sum(expected.pvalues[term] < p for p in (0.1, 0.05, 0.01))
            seen.add(figure.count("*"))
    assert seen == {0, 1, 2, 3}


def test_each_column_says_what_was_fitted(rows):
    groups = so.Grouped(["a"])
    groups.update_many(rows.g, rows, rows.y)
    fits = {
        "origin": model_of(rows, ["b"], intercept=False, robust=True).solve(),
        "full": model_of(rows, ["a", "twice", "g"]).solve(),
        "within": so.pooled(groups, cluster=True, fixed_effects=True),
        "ridge": model_of(rows, ["a"]).solve(ridge=1.0),
    }
    found = by_label(so.table(fits))
    assert list(found)[:3] == ["Target", "Intercept", "b"]
    assert found["twice"] == ["", "aliased", "", ""]
    assert found["Observations"] == ["200"] * 4
    assert found["R-squared (within)"] == ["", "", f"{fits['within'].r2:.4f}", ""]
    assert list(map(bool, found["R-squared (uncentred)"])) == [True, False, False, False]
    assert found["Standard errors"] == ["HC1", "classical", "clustered", "none"]
    assert found["Clustered by"] == found["Fixed effects"] == ["", "", "g", ""]
    assert found["Reference of g"] == ["", "p", "", ""]
    assert found["Estimator"][2:] == ["Fixed effects", "Ridge regression"]
    assert "*" not in found["a"][3]


def test_options(rows):
    fit = model_of(rows, ["a", "g"]).solve()
    table = so.table([fit], terms=["g", "Intercept"], digits=2, stars=False)
    assert list(by_label(table))[1:5] == ["g[q]", "g[r]", "Intercept", "Observations"]
    assert by_label(table)["Intercept"] == ["1,234"]
    assert "*" not in str(table)
    with pytest.raises(ValueError, match="no fit has the term 'z'"):
        so.table([fit], terms=["z"])
    with pytest.raises(ValueError, match="digits"):
        so.table([fit], digits=0)
    with pytest.raises(ValueError, match="no fits"):
        so.table([])
    with pytest.raises(TypeError, match="Accumulator, not a Fit"):
        so.table([so.Accumulator()])


def test_sequential_stars_are_harder_to_earn(rows):
    fit = model_of(rows, list("abcde")).solve()
    found = by_label(so.table(fit, sequential=True))
    assert fit.sequential_pvalues != fit.pvalues
    for term, p_value in fit.sequential_pvalues.items():
        assert found[term][0].count("*") == sum(p_value < p for p in (0.1, 0.05, 0.01))


def test_groups_are_columns_and_a_nan_has_its_reason(rows):
    groups = so.Grouped(["a"])
    groups.update_many(["few"] * 2 + ["many"] * 198, rows, rows.y)
    table = so.table(groups.solve())
    assert cells_of(table.to_html())[0] == ["", "few", "many"]
    assert "In few, some figures are NaN; too few rows" in str(table)


@pytest.fixture(scope="module")
def odd_table():
    X = np.random.default_rng(1).normal(size=(50, len(ODD_NAMES)))
    model = so.Accumulator(ODD_NAMES)
    model.update_many(X, X.sum(axis=1) + np.sin(np.arange(50)))
    return so.table(dict.fromkeys(["<i>|*one*", "$two$"], model.solve()))


def test_names_stay_text_in_html_markdown_and_a_terminal(odd_table):
    cells = cells_of(odd_table._repr_html_())
    spelt = [name.replace("\n", "\\n").replace("\x1b", "\\x1b") for name in ODD_NAMES]
    assert cells[0] == ["", "<i>|*one*", "$two$"]
    assert [row[0] for row in cells[4 : 4 + 2 * len(spelt) : 2]] == spelt

    page = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(odd_table.to_markdown())
    )
    assert cells_of(page) == cells
    assert set(re.findall(r"<(\w+)", page)) == {"table", "thead", "tbody", "tr", "th", "td", "p"}
    assert "*** p &lt; 0.01, ** p &lt; 0.05, * p &lt; 0.1" in page
    assert not re.search(r"(?<!\\)\$", odd_table.to_markdown())
    assert all(line.isprintable() for line in str(odd_table).split("\n"))


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("[a]", "{[}a{]}"),
        ("*a", "{*}a"),
        ("#$%&_{}", r"\#\$\%\&\_\{\}"),
        ("\\a^~", r"\textbackslash{}a\textasciicircum{}\textasciitilde{}"),
        ("<|>", r"\textless{}\textbar{}\textgreater{}"),
        ("a--b\n", r"a-{}-b\textbackslash{}n"),
    ],
)
def test_names_stay_text_in_latex(name, written):
    model = so.Accumulator([name])
    model.update_many([1e12, 2e12, 3e12, 4e12], [-1, -2.01, -3, -4])
    line = written + r" & $-9.990 \times 10^{-13}{}^{***}$ \\"
    assert line in so.table(model.solve()).to_latex().splitlines()


def test_the_ending_chooses_the_format(odd_table, tmp_path):
    texts = {"md": odd_table.to_markdown(), "TEX": odd_table.to_latex(), "txt": str(odd_table)}
    for ending, text in (texts | {"html": odd_table.to_html()}).items():
        odd_table.save(tmp_path / f"t.{ending}")
        assert (tmp_path / f"t.{ending}").read_text("utf-8").endswith(text + "\n")
    with pytest.raises(ValueError, match="must end in"):
        odd_table.save(tmp_path / "t.docx")
