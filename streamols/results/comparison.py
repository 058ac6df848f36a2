"""Fits side by side, as a paper sets them out. `markup.py` writes the table in each format."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from streamols.data.schema import label_of
from streamols.errors import suggestion
from streamols.results import markup
from streamols.results.fit import Fit
from streamols.results.markup import Cell, Figure, Row, Sheet
from streamols.results.summary import kind_of_r_squared

Heading = TypeVar("Heading", bound=Hashable)

_STARS = {"***": 0.01, "**": 0.05, "*": 0.1}
_ALIASED = "aliased"
_MOST_DIGITS = 17  # all that a float has


class HeadedFit(NamedTuple):
    """One column of the table. With `sequential`, its stars come from sequential p-values."""

    heading: str
    fit: Fit
    sequential: bool = False


class Comparison:
    """Fits side by side. It prints as text, and shows as HTML in a notebook. See `table`."""

    def __init__(
        self,
        columns: Sequence[HeadedFit],
        *,
        terms: Iterable[str] | None = None,
        digits: int = 4,
        stars: bool = True,
    ) -> None:
        if not columns:
            raise ValueError("there are no fits to set in a table")
        if not isinstance(digits, int) or not 1 <= digits <= _MOST_DIGITS:
            raise ValueError(f"digits must be a whole number from 1 to 17, not {digits!r}")
        fits = [column.fit for column in columns]
        shown = _chosen_terms(fits, terms)
        head = [
            ["", *(column.heading for column in columns)],
            ["Target", *(str(fit.target) for fit in fits)],
        ]
        self._sheet = Sheet(
            head,
            _coefficient_rows(columns, shown, digits, stars),
            _fact_rows(columns, digits),
            list(_notes(columns, shown, stars)),
        )

    def to_markdown(self) -> str:
        """A pipe table, with its notes below."""
        return markup.as_markdown(self._sheet)

    def to_latex(self) -> str:
        """A `tabular` environment, which needs no package."""
        return markup.as_latex(self._sheet)

    def to_html(self) -> str:
        """A fragment to put in a page."""
        return markup.as_html(self._sheet)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table in UTF-8.

        Args:
            path: The file. Its ending chooses the format: .md, .tex, .html or .txt.
        """
        file = Path(path)
        write = markup.WRITERS.get(file.suffix.lower())
        if write is None:
            endings = ", ".join(markup.WRITERS)
            raise ValueError(f"the name must end in one of {endings}, and {file.name!r} does not")
        file.write_text(write(self._sheet) + "\n", encoding="utf-8")

    def __repr__(self) -> str:
        return markup.as_text(self._sheet)

    def _repr_html_(self) -> str:
        return self.to_html()


def table(
    fits: Fit | Iterable[Fit] | Mapping[Heading, Fit],
    *,
    terms: Iterable[str] | None = None,
    digits: int = 4,
    stars: bool = True,
    sequential: bool = False,
) -> Comparison:
    """Set fits side by side, to print, to show in a notebook, or to save for a paper.

    Args:
        fits: Some fits, which are numbered, or a mapping of heading to fit, such as the fits of
            groups.
        terms: The terms to show, in order. A category's name stands for all its levels.
        digits: The significant digits of each figure. Its whole part is never rounded away.
        stars: Whether to mark p-values under 0.1, 0.05 and 0.01.
        sequential: Take the marks from p-values that allow any number of looks at a stream.

    Returns:
        A table with `to_markdown()`, `to_latex()`, `to_html()` and `save(path)`.

    >>> import streamols as so
    >>> acc = so.Accumulator(["x"])
    >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> so.table([acc.solve(), acc.solve(ridge=2.0)], terms=["x"], digits=2)
                           (1)              (2)
    Target                  y                y
    --------------------------------------------------
    x                     0.60              0.50
                         (0.28)
    --------------------------------------------------
    Observations          5                 5
    R-squared             0.60              0.58
    Standard errors     classical           none
    Estimator         Least squares   Ridge regression
    Ridge                                   2.0
    --------------------------------------------------
    Standard errors are in parentheses.
    Significance: *** p < 0.01, ** p < 0.05, * p < 0.1.
    """
    if isinstance(fits, Fit):
        fits = [fits]
    if isinstance(fits, Mapping):
        headed = [(heading_of(key), fit) for key, fit in fits.items()]
    else:
        headed = [(f"({number})", fit) for number, fit in enumerate(fits, 1)]
    for heading, fit in headed:
        if not isinstance(fit, Fit):
            raise TypeError(
                f"column {heading} is of type {type(fit).__name__}, not a Fit; pass a list of what "
                "solve() returns, or the fits of groups by themselves"
            )
    columns = [HeadedFit(heading, fit, sequential) for heading, fit in headed]
    return Comparison(columns, terms=terms, digits=digits, stars=stars)


def heading_of(key: Hashable) -> str:
    """A group's key, or the names of some columns, as text."""
    if isinstance(key, tuple):
        return ", ".join(map(str, key))
    return str(key)


def _chosen_terms(fits: Sequence[Fit], wanted: Iterable[str] | None) -> list[str]:
    """The terms of all the fits, with those of one feature together, or else those `wanted`."""
    by_feature: dict[str, list[str]] = {}
    for fit in fits:
        design = fit.estimate.design
        for term, owner in zip(fit.terms, design.owners[design.shown], strict=True):
            feature = term if owner is None else str(label_of(owner))
            by_feature.setdefault(feature, []).append(term)
    if wanted is None:
        wanted = sorted(by_feature, key=lambda feature: feature != "Intercept")
    elif isinstance(wanted, str):
        wanted = [wanted]

    known = {term: [term] for fit in fits for term in fit.terms} | by_feature
    chosen = []
    for name in map(str, wanted):
        if name not in known:
            raise ValueError(f"no fit has the term {name!r}{suggestion(name, known)}")
        chosen += known[name]
    return list(dict.fromkeys(chosen))


def _figure(value: float, digits: int, stars: str = "", form: str = "{}") -> Cell:
    """A number to so many significant digits, in scientific notation if it is huge or tiny."""
    if not math.isfinite(value):
        return form.format(str(value).replace("nan", "NaN"))
    text = f"{value + 0.0:.{digits - 1}e}"  # adding 0 takes the sign from a negative zero
    exponent = int(text.partition("e")[2])
    if -5 < exponent < 9:
        text = f"{value + 0.0:,.{max(digits - 1 - exponent, 0)}f}"
    return Figure(form.format(text), stars)


def _count(value: float) -> Figure:
    return Figure(f"{value:,.2f}".removesuffix(".00"))


def _stars(p_value: float) -> str:
    return next((stars for stars, limit in _STARS.items() if p_value < limit), "")


def _coefficient_cells(column: HeadedFit, digits: int, stars: bool) -> dict[str, tuple[Cell, Cell]]:
    """For each term of one fit, its coefficient and what stands below that."""
    fit = column.fit
    if not fit.nobs:
        return {}
    errors = fit.stderr
    p_values = fit.sequential_pvalues if column.sequential else fit.pvalues
    cells: dict[str, tuple[Cell, Cell]] = {}
    for term, coefficient in fit.coef.items():
        marks = _stars(p_values[term]) if stars else ""
        below = _figure(errors[term], digits, form="({})") if fit.cov_type else ""
        cells[term] = (_figure(coefficient, digits, marks), below)
    return cells | dict.fromkeys(fit.aliased, (_ALIASED, ""))


def _coefficient_rows(
    columns: Sequence[HeadedFit], terms: Sequence[str], digits: int, stars: bool
) -> list[Row]:
    cells = [_coefficient_cells(column, digits, stars) for column in columns]
    rows: list[Row] = []
    for term in terms:
        coefficients, errors = zip(*(own.get(term, ("", "")) for own in cells), strict=True)
        rows.append([term, *coefficients])
        if any(errors):
            rows.append(["", *errors])
    return rows


def _facts(column: HeadedFit, digits: int) -> list[dict[str, Cell]]:
    """What stands under one fit's coefficients, by label, in sections that every fit has."""
    fit = column.fit
    description = fit.estimate.design.schema.description
    sizes: dict[str, Cell] = {"Observations": _count(fit.nobs)}
    if description.half_life:
        sizes["Effective rows"] = _count(fit.n_effective)
    r_squared = {f"R-squared{kind_of_r_squared(fit)}": _figure(fit.r2, digits)}
    model: dict[str, Cell] = {
        "Standard errors": fit.cov_type or "none",
        "Clustered by": heading_of(fit.cluster_keys),
        "P-values": "sequential" if column.sequential and fit.cov_type else "",
        "Fixed effects": heading_of(fit.keys),
        "Weights": "" if description.weight is None else str(description.weight),
        "Filter": description.where.text if description.where else "",
        "Estimator": fit.method,
    }
    details: dict[str, Cell] = {}
    for name, value in fit.details.items():
        label = name[0].upper() + name[1:]
        details[label] = _count(value) if isinstance(value, int) else _figure(value, digits)
    references: dict[str, Cell] = {
        f"Reference of {name}": level for name, level in fit.reference.items()
    }
    return [sizes, r_squared, model, details, references]


def _fact_rows(columns: Sequence[HeadedFit], digits: int) -> list[Row]:
    """A row for each fact that some fit has."""
    rows: list[Row] = []
    for section in zip(*(_facts(column, digits) for column in columns), strict=True):
        for label in dict.fromkeys(label for facts in section for label in facts):
            cells = [facts.get(label, "") for facts in section]
            if any(cells):
                rows.append([label, *cells])
    return rows


def _notes(columns: Sequence[HeadedFit], terms: Sequence[str], stars: bool) -> Iterator[str]:
    if any(column.fit.cov_type for column in columns):
        yield "Standard errors are in parentheses."
        if stars:
            legend = ", ".join(f"{marks} p < {limit}" for marks, limit in _STARS.items())
            yield f"Significance: {legend}."
    if any(column.fit.nobs and set(column.fit.aliased) & set(terms) for column in columns):
        yield "An aliased term is constant, or collinear with earlier terms."
    for heading, fit, _ in columns:
        figures = [fit.r2]
        if fit.cov_type:
            shown = set(terms) - set(fit.aliased)
            figures += [error for term, error in fit.stderr.items() if term in shown]
        if fit.reason and any(map(math.isnan, figures)):
            yield f"In {heading}, some figures are NaN; {fit.reason}."
