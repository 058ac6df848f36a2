"""A fit as a table, in plain text and in HTML. Names from the data stay text in both."""

from __future__ import annotations

import html
import math
from typing import TYPE_CHECKING

from streamols.data.description import Description
from streamols.inference.figures import check_level
from streamols.results.reasons import PENALISED
from streamols.text import aligned, number, p_value, printable, width

if TYPE_CHECKING:
    from streamols.results.fit import Fit

ILL_CONDITIONED = 1e7


def _brief(value: float) -> str:
    return "NaN" if math.isnan(value) else f"{value:,.2f}" if abs(value) < 1e9 else f"{value:.3e}"


def _count(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


class Summary(str):
    """Text that shows as itself at a prompt, and as a table in a notebook."""

    _html = ""

    @classmethod
    def of(
        cls, title: str, facts: list[tuple[str, str]], table: list[list[str]], notes: list[str]
    ) -> Summary:
        title, notes = printable(title), [printable(note) for note in notes]
        table = [[printable(cell) for cell in row] for row in table]
        half = (len(facts) + 1) // 2
        pairs = zip(facts[:half], [*facts[half:], ("", "")], strict=False)
        grid = [[*first, "", *second] for first, second in pairs]
        head, *body = aligned(table)
        rule = "-" * max(map(width, [head, *body]))
        above = [*aligned(grid, left=(0, 3)), ""] if grid else []
        summary = cls("\n".join([title, "", *above, head, rule, *body, rule, *notes]))

        def html_table(rows: list[list[str]], headed: bool) -> str:
            tags = ["th" if headed and not at else "td" for at in range(len(rows))]
            lines = [
                "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
                for tag, row in zip(tags, rows, strict=True)
            ]
            return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"

        # The classes stop Jupyter from reading dollar signs in a name as mathematics.
        summary._html = (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(title)}</b></p>'
            f"{html_table(grid, False)}{html_table(table, True)}"
            f"<p>{'<br>'.join(map(html.escape, notes))}</p></div>"
        )
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def _notes(fit: Fit, options: Description) -> list[str]:
    penalised = "none, because a penalty biases the coefficients"
    clusters = ", ".join(map(str, fit.cluster_keys))
    notes = [f"Standard errors: {fit.cov_type or penalised}{clusters and f' by {clusters}'}."]
    if fit.keys:
        notes.append(f"Fixed effects: one for each {', '.join(map(str, fit.keys))}.")
    if fit.reference:
        levels = ", ".join(f"{name} = {level}" for name, level in fit.reference.items())
        notes.append(f"Reference levels: {levels}.")
    if fit.missing:
        causes = ", ".join(f"{name} ({count:,})" for name, count in fit.missing.items())
        notes.append(f"Rows were skipped for missing values in: {causes}.")
    if options.frequency:
        notes.append("Weights are frequencies.")
    if fit.reason and fit.reason != PENALISED:
        notes.append(f"Some figures are NaN; {fit.reason}.")
    if fit.condition_number > ILL_CONDITIONED:
        notes.append("The condition number is large: small changes in the data can move the fit.")
    return notes


def summarise(fit: Fit, options: Description, level: float, sequential: bool) -> Summary:
    check_level(level)
    uncentred = "" if fit._estimate.has_constant else " (uncentred)"
    kind = " (within)" if "groups" in fit.details else uncentred
    facts = [("Observations", _count(fit.nobs)), ("Rows missing", _count(fit.n_missing))]
    if options.half_life:
        facts += [
            ("Half-life", f"{options.half_life:g}"),
            ("Effective rows", _count(fit.n_effective)),
        ]
    if fit.n_late:
        facts.append(("Rows too late", _count(fit.n_late)))
    facts += [
        ("Residual df", _count(fit.df_resid)),
        ("Residual std. error", number(fit.sigma)),
        ("Condition number", f"{fit.condition_number:.3g}".replace("nan", "NaN")),
        (f"R-squared{kind}", number(fit.r2)),
        (f"Adj. R-squared{kind}", number(fit.adj_r2)),
    ]
    if fit.cov_type:
        facts += [
            ("F-statistic", _brief(fit.fvalue)),
            ("Prob (F)", p_value(fit._sequential_f_pvalue if sequential else fit.f_pvalue)),
        ]
    if not math.isnan(fit.aic):
        facts += [("AIC", _brief(fit.aic)), ("BIC", _brief(fit.bic))]
    facts += [
        (printable(name[0].upper() + name[1:]).replace("_", " "), f"{value:,.6g}")
        for name, value in fit.details.items()
    ]
    table = [["", "coef"], *([term, number(value)] for term, value in fit.coef.items())]
    if fit.cov_type:
        table[0] += ["std err", "t", "P>|t|", f"[{(1 - level) / 2:g}", f"{(1 + level) / 2:g}]"]
        pvalues = fit.sequential_pvalues if sequential else fit.pvalues
        columns = fit.stderr, fit.tvalues, pvalues, fit.conf_int(level, sequential)
        for row, *cells in zip(table[1:], *(column.values() for column in columns), strict=True):
            row += [number(cells[0]), _brief(cells[1]), p_value(cells[2]), *map(number, cells[3])]
    notes = _notes(fit, options)
    if sequential and fit.cov_type:
        notes.insert(1, "P-values and intervals are sequential: they allow any number of looks.")
    return Summary.of(f"{fit.method}: {fit.target}", facts, table, notes)
