"""A solved model as a table, as JSON, as a file and as a picture."""

from __future__ import annotations

import json
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

import polars as pl

import streamols as so
from streamols.analyses.by_method import solve_by_method
from streamols.cli.destination import Destination, cell_text
from streamols.cli.terminal import tell
from streamols.data.method import Method
from streamols.flags import spell
from streamols.models.accumulator import Accumulator
from streamols.models.grouped import Grouped
from streamols.models.model import Model
from streamols.results.fit import Fit
from streamols.results.group_fits import GroupFits
from streamols.results.summary import Summary
from streamols.text import json_ready, number, p_value, printable

if TYPE_CHECKING:
    from streamols.results.comparison import HeadedFit

_PREVIEW_GROUPS = 8
_POOLING_LABELS = {"absorb": "Fixed effects", "cluster": "Clustered by"}


def has_room_for_tests(destination: Destination) -> bool:
    """Whether each group can have its own tests. A table of groups has no place for them."""
    return destination.as_json and not destination.output


@dataclass(frozen=True)
class Report:
    """`method` says what is shown, and `plot` is the file to draw it in."""

    method: Method
    destination: Destination
    plot: str | None = None

    def check(self, *, grouped: bool) -> None:
        """Refuse what cannot be shown. `fit` asks before it reads any row."""
        if grouped and not has_room_for_tests(self.destination):
            for option in ("tests", "anova", "vif", "sequential"):
                if getattr(self.method, option):
                    raise ValueError(f"with --by, {spell(option)} needs --json and cannot go to -o")
        if self.plot:
            import_module("streamols.plot")  # if its library is missing, it says what to install

    def preview(self, model: Accumulator | Grouped | None) -> str:
        """The table of a live stream."""
        if model is None:
            return "Waiting for rows."
        try:
            target = str(model.targets[0]) if model.targets else None
            solved = solve_by_method(model, self.method, target=target, spell=spell)
            if isinstance(solved, GroupFits):
                return self._groups_text(model, solved, _PREVIEW_GROUPS)
            return self._text(model, solved)
        except ValueError as error:  # such as a reference level that is yet to come
            return printable(f"No fit yet: {error}")

    def give(self, model: Model, solved: Fit | GroupFits) -> None:
        self.check(grouped=isinstance(solved, GroupFits))
        if self.destination.as_json:
            self.print_json(model, solved)
        elif isinstance(solved, Fit):
            print_text(self._text(model, solved))
        elif self.destination.output:
            for note in skipped_rows_notes(model):
                tell(note)
        else:
            print_text(self._groups_text(model, solved))

        if document := self.destination.document:
            from streamols.results.comparison import Comparison

            Comparison(self.columns(solved)).save(document)
        elif self.destination.output:
            self.destination.write([self.frame(solved)])
        if self.plot:
            from streamols import plot

            method = self.method
            plot.coefficients(solved, self.plot, level=method.level, sequential=method.sequential)

    def print_json(self, model: Model, solved: Fit | GroupFits, **labels: str) -> None:
        """Print an object for the fit, or one for each group. Each starts with the `labels`."""
        if isinstance(solved, Fit):
            figures = self._figures(solved) | self._pooling_keys()
            _print_json({**labels, **figures, "n_bad": model.ledger.n_bad})
            return
        self._print_groups_as_json(model, solved, labels)
        for note in skipped_rows_notes(model):
            tell(": ".join([*labels.values(), note]))

    def columns(self, solved: Fit | GroupFits, name: str | None = None) -> list[HeadedFit]:
        """The fit, or that of each group, for a table of fits. `name` is that of their state."""
        from streamols.results.comparison import HeadedFit, heading_of

        if isinstance(solved, Fit):
            return [HeadedFit(name or "(1)", solved, self.method.sequential)]
        prefix = f"{name}: " if name else ""
        return [HeadedFit(prefix + heading_of(key), fit) for key, fit in solved.items()]

    def frame(self, solved: Fit | GroupFits) -> pl.DataFrame:
        """A row for each term."""
        frame = solved.to_frame(level=self.method.level)
        if isinstance(solved, GroupFits) or not self.method.sequential:
            return frame
        low, high = zip(*solved.conf_int(self.method.level, True).values(), strict=True)
        p_values = pl.Series(solved.sequential_pvalues.values())
        return frame.with_columns(pvalue=p_values, low=pl.Series(low), high=pl.Series(high))

    def _pooling_keys(self) -> dict[str, str]:
        keys = {"absorb": self.method.absorb, "cluster": self.method.cluster}
        return {option: key for option, key in keys.items() if key}

    def _text(self, model: Model, fit: Fit) -> str:
        method = self.method
        lines: list[str] = [fit.summary(method.level, method.sequential)]
        if keys := self._pooling_keys():
            notes = [f"{_POOLING_LABELS[option]}: {key}." for option, key in keys.items()]
            lines.append(printable(" ".join(notes)))
        return "\n\n".join(["\n".join(lines + _bad_rows_note(model)), *self.analyses(fit)])

    def analyses(self, fit: Fit) -> list[str]:
        """The text of each test and further table that was asked for."""
        method = self.method
        parts = [self._test_text(fit, hypothesis) for hypothesis in method.tests]
        if method.anova:
            parts.append(so.anova(fit).summary())
        if method.vif:
            table = [["", "VIF"], *([term, number(value)] for term, value in fit.vif.items())]
            parts.append(Summary.of("Variance inflation factors", [], table, []))
        return parts

    def _test_text(self, fit: Fit, hypothesis: str) -> str:
        test = fit.test(hypothesis)
        line = f"Test of {hypothesis}: {test}"
        if self.method.sequential:
            without_p = line.rpartition(", p: ")[0]
            line = f"{without_p}, sequential p: {p_value(test.sequential_pvalue)}"
        return printable(line)

    def _figures(self, fit: Fit) -> dict[str, object]:
        method = self.method
        figures = fit.to_dict(method.level, method.sequential)
        for hypothesis in method.tests:
            test = fit.test(hypothesis)
            test_figures = test.to_dict()
            if method.sequential:
                test_figures["pvalue"] = json_ready(test.sequential_pvalue)
            figures.setdefault("tests", {})[hypothesis] = test_figures
        if method.anova:
            figures["anova"] = so.anova(fit).to_dict()
        if method.vif:
            figures["vif"] = json_ready(fit.vif)
        return figures

    def _print_groups_as_json(self, model: Model, fits: GroupFits, labels: dict[str, str]) -> None:
        if self.method.tests:
            self._refuse_if_no_group_can_test(fits)
        for key, fit in fits.items():
            try:
                figures = self._figures(fit)
            except ValueError as error:  # one group's lack of a term does not fail the others
                figures = fit.to_dict(self.method.level, self.method.sequential)
                figures["tests_error"] = str(error)
            _print_json({**labels, "key": _with_column_names(model, key), **figures})

    def _refuse_if_no_group_can_test(self, fits: GroupFits) -> None:
        first_error = None
        for fit in fits.values():
            try:
                self._figures(fit)
                return
            except ValueError as error:
                first_error = first_error or error
        if first_error is not None:
            raise first_error

    def _groups_text(self, model: Model, fits: GroupFits, most_groups: int | None = None) -> str:
        title = f"One fit for each {', '.join(map(str, model.description.keys)) or 'key'}"
        notes = skipped_rows_notes(model)
        if not fits:
            return "\n".join(map(printable, [f"{title}: no groups.", *notes]))
        first = next(iter(fits.values()))
        counts = f"Groups: {len(fits):,}. Standard errors: {first.cov_type or 'none'}."
        if first.cov_type:
            counts += f" Intervals: {self.method.level * 100:g}%."
        heading = f"{first.method}: {first.target}. {title}"
        return Summary.of(heading, [], self._groups_table(fits, most_groups), [counts, *notes])

    def _groups_table(self, fits: GroupFits, most_groups: int | None) -> list[list[str]]:
        """A row for each term of each group. What holds for a whole group is shown only once."""
        frame = fits.to_frame(level=self.method.level)
        key_columns = frame.columns[: frame.columns.index("term")]
        frame = frame.sort(key_columns, maintain_order=True).drop("n_missing", "tvalue")
        if not frame["reason"].count():
            frame = frame.drop("reason")
        if self.method.sequential:  # these would be the ordinary ones
            frame = frame.drop("pvalue", "low", "high")
        if most_groups:
            frame = frame.head(most_groups * len(fits.terms))

        table = [frame.columns]
        previous_key = None
        for row in frame.iter_rows(named=True):
            key = [row[name] for name in key_columns]
            if "pvalue" in row:
                row["pvalue"] = p_value(row["pvalue"])
            if key == previous_key:
                row |= dict.fromkeys({*key_columns, "nobs", "r2", "reason"} & row.keys())
            table.append(list(map(cell_text, row.values())))
            previous_key = key
        return table


def _with_column_names(model: Model, key: Hashable) -> object:
    """A key as a mapping of column to value, if its columns have names."""
    names = model.description.keys
    parts = key if isinstance(key, tuple) else (key,)
    if len(parts) != len(names):
        return key
    return dict(zip(map(str, names), parts, strict=True))


def _bad_rows_note(model: Model) -> list[str]:
    n_bad = model.ledger.n_bad
    return [f"Bad rows skipped: {n_bad:,}."] if n_bad else []


def skipped_rows_notes(model: Model) -> list[str]:
    """What a single fit's summary would say of skipped rows, over all the groups."""
    notes = []
    if model.n_missing:
        causes = ", ".join(f"{name} ({count:,})" for name, count in model.missing.items())
        notes.append(f"Rows missing: {model.n_missing:,}, for want of {causes}.")
    if model.n_late:
        notes.append(f"Rows too late: {model.n_late:,.0f}.")
    return notes + _bad_rows_note(model)


def print_text(text: str) -> None:
    """Print, spelling out any character that the terminal cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _print_json(figures: dict[str, object]) -> None:
    print(json.dumps(figures, default=str, allow_nan=False))
