"""A solved state as a table, as JSON, as a file and as a picture."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

import streamols as so
from streamols.cli.solving import Method
from streamols.cli.states import Saved
from streamols.cli.tables import Destination, cell_text
from streamols.cli.terminal import tell
from streamols.results.summary import Summary
from streamols.text import json_ready, number, p_value, printable

_PREVIEW_GROUPS = 8
_POOLING = {"absorb": "Fixed effects", "cluster": "Clustered by"}


@dataclass(frozen=True)
class Report(Destination):
    level: float = 0.95
    tests: tuple[str, ...] = ()
    anova: bool = False
    vif: bool = False
    sequential: bool = False
    plot: str | None = None

    def check(self, method: Method, *, grouped: bool, decays: bool) -> None:
        """Refuse what cannot be given, before any row is read."""
        asked = {"--test": self.tests, "--anova": self.anova, "--vif": self.vif}
        for flag, is_on in (asked | {"--sequential": self.sequential}).items():
            if is_on and method.is_penalised:
                raise ValueError(f"{flag} cannot be combined with {method.flags[0]}")
            if is_on and grouped and (self.output or not self.as_json):
                raise ValueError(f"with --by, {flag} needs --json and cannot go to -o")
        if self.sequential and (self.anova or decays):
            other = "--anova" if self.anova else "--half-life"
            raise ValueError(f"--sequential cannot be combined with {other}")
        if self.plot:
            from streamols import plot  # noqa: F401  (if it is missing, it says what to install)

    def preview(self, saved: Saved, method: Method) -> str:
        """The table of a live stream."""
        if saved.model is None:
            return "Waiting for rows."
        try:
            solved = method.solve(saved.model)
            if isinstance(solved, Mapping):
                return self._groups_text(solved, saved, _PREVIEW_GROUPS)
            return self._text(solved, saved, method)
        except ValueError as error:  # such as a reference level that is yet to come
            return printable(f"No fit yet: {error}")

    def give(self, saved: Saved, method: Method) -> None:
        if saved.spec and not saved.model.targets:  # with no rows, only the flags know its name
            method = replace(method, sub_target=saved.spec.target)
        solved = method.solve(saved.model)
        grouped = isinstance(solved, Mapping)
        self.check(method, grouped=grouped, decays=bool(saved.model.description.half_life))
        if grouped:
            self._give_groups(solved, saved)
        elif self.as_json:
            _print_json(
                self._figures(solved) | _pooling_keys(method) | {"n_bad": saved.ledger.n_bad}
            )
        else:
            _print(self._text(solved, saved, method))
        if self.output:
            Destination(self.output).write([self._frame(solved)], live=False)
        if self.plot:
            from streamols import plot

            plot.coefficients(solved, self.plot, level=self.level, sequential=self.sequential)

    def _frame(self, solved: Any) -> pl.DataFrame:
        frame = solved.to_frame(level=self.level)
        if not self.sequential:
            return frame
        low, high = map(pl.Series, zip(*solved.conf_int(self.level, True).values(), strict=True))
        p_values = pl.Series(solved.sequential_pvalues.values())
        return frame.with_columns(pvalue=p_values, low=low, high=high)

    def _text(self, fit: Any, saved: Saved, method: Method) -> str:
        summary = fit.summary(self.level, self.sequential)
        parts = ["\n".join([summary, *_pooling_note(method), *_bad_rows(saved)])]
        for text in self.tests:
            test = fit.test(text)
            line = f"Test of {text}: {test}"
            if self.sequential:
                figures = line.rpartition(", p: ")[0]
                line = f"{figures}, sequential p: {p_value(test.sequential_pvalue)}"
            parts.append(printable(line))
        if self.anova:
            parts.append(so.anova(fit).summary())
        if self.vif:
            table = [["", "VIF"], *([term, number(value)] for term, value in fit.vif.items())]
            parts.append(Summary.of("Variance inflation factors", [], table, []))
        return "\n\n".join(parts)

    def _figures(self, fit: Any) -> dict[str, Any]:
        figures = fit.to_dict(self.level, self.sequential)
        for text in self.tests:
            test = fit.test(text)
            peeking = {"pvalue": test.sequential_pvalue} if self.sequential else {}
            figures.setdefault("tests", {})[text] = test.to_dict() | json_ready(peeking)
        if self.anova:
            figures["anova"] = so.anova(fit).to_dict()
        if self.vif:
            figures["vif"] = json_ready(fit.vif)
        return figures

    def _give_groups(self, fits: Any, saved: Saved) -> None:
        if not (self.as_json or self.output):
            _print(self._groups_text(fits, saved, None))
            return
        if self.tests and fits:  # a hypothesis that no group can test is a mistake
            self._refuse_if_untestable(fits)
        for key, fit in fits.items() if self.as_json else ():
            parts = key if isinstance(key, tuple) else (key,)
            if len(parts) == len(saved.keys):
                key = dict(zip(map(str, saved.keys), parts, strict=True))
            try:
                figures = self._figures(fit)
            except ValueError as error:  # one group's lack of a term does not fail the others
                figures = fit.to_dict(self.level, self.sequential) | {"tests_error": str(error)}
            _print_json({"key": key} | figures)
        for note in _group_notes(saved):
            tell(note)

    def _refuse_if_untestable(self, fits: Any) -> None:
        errors: list[ValueError] = []
        for fit in fits.values():
            try:
                self._figures(fit)
                return
            except ValueError as error:
                errors = errors or [error]
        raise errors[0]

    def _groups_text(self, fits: Any, saved: Saved, most: int | None) -> str:
        title = f"One fit for each {', '.join(map(str, saved.keys)) or 'key'}"
        if not fits:
            return "\n".join(map(printable, [f"{title}: no groups.", *_group_notes(saved)]))
        frame, first = fits.to_frame(level=self.level), next(iter(fits.values()))
        keys = frame.columns[: frame.columns.index("term")]
        frame = frame.sort(keys, maintain_order=True).drop("n_missing", "tvalue")
        frame = frame if frame["reason"].count() else frame.drop("reason")
        if most and self.sequential:  # these would be the ordinary ones
            frame = frame.drop("pvalue", "low", "high")
        table, previous = [frame.columns], None
        for row in (frame.head(most * len(fits.terms)) if most else frame).iter_rows(named=True):
            key = [row[name] for name in keys]
            if "pvalue" in row:
                row["pvalue"] = p_value(row["pvalue"])
            if key == previous:
                row |= dict.fromkeys({*keys, "nobs", "r2", "reason"} & row.keys())
            table.append(list(map(cell_text, row.values())))
            previous = key
        note = f"Groups: {len(fits):,}. Standard errors: {first.cov_type or 'none'}."
        note += f" Intervals: {self.level * 100:g}%." * bool(first.cov_type)
        heading = f"{first.method}: {first.target}. {title}"
        return Summary.of(heading, [], table, [note, *_group_notes(saved)])


def _pooling_keys(method: Method) -> dict[str, str]:
    keys = {"absorb": method.absorb, "cluster": method.cluster}
    return {flag: key for flag, key in keys.items() if key}


def _pooling_note(method: Method) -> list[str]:
    note = " ".join(f"{_POOLING[flag]}: {key}." for flag, key in _pooling_keys(method).items())
    return [printable(note)] if note else []


def _bad_rows(saved: Saved) -> list[str]:
    return [f"Bad rows skipped: {saved.ledger.n_bad:,}."] if saved.ledger.n_bad else []


def _group_notes(saved: Saved) -> list[str]:
    """What a single fit's summary would say of skipped rows, over all the groups."""
    model, notes = saved.model, []
    if model.n_missing:
        causes = ", ".join(f"{name} ({count:,})" for name, count in model.missing.items())
        notes.append(f"Rows missing: {model.n_missing:,}, for want of {causes}.")
    if model.n_late:
        notes.append(f"Rows too late: {model.n_late:,.0f}.")
    return notes + _bad_rows(saved)


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _print_json(figures: dict[str, Any]) -> None:
    print(json.dumps(figures, default=str, allow_nan=False))
