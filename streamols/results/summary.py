"""A fit as a table, in plain text and in HTML. Names from the data stay text in both."""

from __future__ import annotations

import html
import math

from streamols.inference.figures import check_level
from streamols.results.coefficients import PENALISED
from streamols.results.fit_statistics import FitStatistics
from streamols.text import aligned, number, p_value, printable, width

ILL_CONDITIONED = 1e7


def _brief(value: float) -> str:
    if math.isnan(value):
        return "NaN"
    return f"{value:,.2f}" if abs(value) < 1e9 else f"{value:.3e}"


def _count(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


def _html_table(rows: list[list[str]], *, has_head: bool) -> str:
    lines = []
    for at, row in enumerate(rows):
        tag = "th" if has_head and at == 0 else "td"
        cells = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        lines.append(f"<tr>{cells}</tr>")
    return f"<table>{''.join(lines)}</table>"


class Summary(str):
    """Text that shows as itself at a prompt, and as a table in a notebook."""

    html = ""

    @classmethod
    def of(
        cls, title: str, facts: list[tuple[str, str]], table: list[list[str]], notes: list[str]
    ) -> Summary:
        title = printable(title)
        notes = [printable(note) for note in notes]
        table = [[printable(cell) for cell in row] for row in table]
        half = (len(facts) + 1) // 2
        pairs = zip(facts[:half], [*facts[half:], ("", "")], strict=False)
        grid = [[*first, "", *second] for first, second in pairs]
        head, *body = aligned(table)
        rule = "-" * max(map(width, [head, *body]))
        above = [*aligned(grid, left=(0, 3)), ""] if grid else []
        summary = cls("\n".join([title, "", *above, head, rule, *body, rule, *notes]))

        # The classes stop Jupyter from reading dollar signs in a name as mathematics.
        summary.html = (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(title)}</b></p>'
            f"{_html_table(grid, has_head=False)}{_html_table(table, has_head=True)}"
            f"<p>{'<br>'.join(map(html.escape, notes))}</p></div>"
        )
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def _notes(fit: FitStatistics, sequential: bool) -> list[str]:
    errors = fit.cov_type or "none, because a penalty biases the coefficients"
    if fit.cluster_keys:
        errors += f" by {', '.join(map(str, fit.cluster_keys))}"
    texts = {"Formula": fit.formula, "Rows where": fit.where}
    notes = [f"{label}: {' '.join(text.split())}" for label, text in texts.items() if text]
    notes.append(f"Standard errors: {errors}.")
    if sequential and fit.cov_type:
        notes.append("P-values and intervals are sequential: they allow any number of looks.")
    if fit.keys:
        notes.append(f"Fixed effects: one for each {', '.join(map(str, fit.keys))}.")
    if fit.reference:
        levels = ", ".join(f"{name} = {level}" for name, level in fit.reference.items())
        notes.append(f"Reference levels: {levels}.")
    if fit.missing:
        causes = ", ".join(f"{name} ({count:,})" for name, count in fit.missing.items())
        notes.append(f"Rows were skipped for missing values in: {causes}.")
    if fit.estimate.design.schema.description.frequency:
        notes.append("Weights are frequencies.")
    if fit.reason and fit.reason != PENALISED:
        notes.append(f"Some figures are NaN; {fit.reason}.")
    if fit.condition_number > ILL_CONDITIONED:
        notes.append("The condition number is large: small changes in the data can move the fit.")
    return notes


def kind_of_r_squared(fit: FitStatistics) -> str:
    """What follows "R-squared" in a label: nothing for the usual one, about the mean."""
    if fit.estimate.effects is not None:
        return " (within)"
    if not fit.estimate.has_constant:
        return " (uncentred)"
    return ""


def _facts(fit: FitStatistics, sequential: bool) -> list[tuple[str, str]]:
    kind = kind_of_r_squared(fit)
    half_life = fit.estimate.design.schema.description.half_life
    facts = [("Observations", _count(fit.nobs)), ("Rows missing", _count(fit.n_missing))]
    if half_life:
        facts += [
            ("Half-life", f"{half_life:g}"),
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
            ("Prob (F)", p_value(fit.sequential_f_pvalue if sequential else fit.f_pvalue)),
        ]
    if not math.isnan(fit.aic):
        facts += [("AIC", _brief(fit.aic)), ("BIC", _brief(fit.bic))]
    facts += [
        (printable(name[0].upper() + name[1:]).replace("_", " "), f"{value:,.6g}")
        for name, value in fit.details.items()
    ]
    return facts


def _coefficient_table(fit: FitStatistics, level: float, sequential: bool) -> list[list[str]]:
    table = [["", "coef"], *([term, number(value)] for term, value in fit.coef.items())]
    if fit.cov_type:
        table[0] += ["std err", "t", "P>|t|", f"[{(1 - level) / 2:g}", f"{(1 + level) / 2:g}]"]
        pvalues = fit.sequential_pvalues if sequential else fit.pvalues
        intervals = fit.conf_int(level, sequential)
        columns = [fit.stderr.values(), fit.tvalues.values(), pvalues.values()]
        for row, bounds, error, t, p in zip(table[1:], intervals.values(), *columns, strict=True):
            row += [number(error), _brief(t), p_value(p), *map(number, bounds)]
    return table


def summarise(fit: FitStatistics, level: float, sequential: bool) -> Summary:
    check_level(level)
    return Summary.of(
        f"{fit.method}: {fit.target}",
        _facts(fit, sequential),
        _coefficient_table(fit, level, sequential),
        _notes(fit, sequential),
    )
