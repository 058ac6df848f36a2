"""A solved state as a table, as JSON, as a file and as a picture."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import polars as pl

import streamols as so

from .solving import Method
from .states import Saved
from .tables import Destination, cell_text
from .terminal import printable, tell

_PREVIEW_GROUPS = 8


@dataclass(frozen=True)
class Report(Destination):
    level: float = 0.95
    tests: tuple[str, ...] = ()
    anova: bool = False
    vif: bool = False
    sequential: bool = False
    plot: str | None = None

    def check(self, method: Method, *, grouped: bool) -> None:
        """Refuse what cannot be given, before any row is read."""
        asked = {"--test": self.tests, "--anova": self.anova, "--vif": self.vif}
        for flag in (
            flag for flag, on in (asked | {"--sequential": self.sequential}).items() if on
        ):
            if method.is_penalised or (flag == "--anova" and method.flags):
                raise ValueError(f"{flag} cannot be combined with {method.flags[0]}")
            if grouped and (flag == "--anova" or not self.as_json or self.output or self.plot):
                raise ValueError(
                    f"with --by, {flag} is "
                    + ("not supported" if flag == "--anova" else "given only by --json")
                )
        if self.plot:
            from .. import plot  # noqa: F401  (it says what to install)

    @property
    def _intervals(self) -> dict[str, Any]:
        return {"level": self.level} | ({"sequential": True} if self.sequential else {})

    def preview(self, saved: Saved, method: Method) -> str:
        """The table of a live stream."""
        if saved.model is None:
            return "Waiting for rows."
        try:
            solved = method.solve(saved.model)
            if isinstance(solved, Mapping):
                return self._groups_text(solved, saved, _PREVIEW_GROUPS)
            return "\n".join([solved.summary(**self._intervals), *_bad_rows(saved)])
        except ValueError as error:  # such as a reference level that is yet to come
            return printable(f"No fit yet: {error}")

    def give(self, saved: Saved, method: Method) -> None:
        solved = method.solve(saved.model)
        grouped = isinstance(solved, Mapping)
        self.check(method, grouped=grouped)
        if self.as_json and grouped:
            for key, fit in solved.items():
                parts = key if isinstance(key, tuple) else (key,)
                named = len(parts) == len(saved.keys)
                keys = dict(zip(map(str, saved.keys), parts, strict=True)) if named else key
                _print_json({"key": keys} | self._figures(fit, {}))
        elif self.as_json:
            _print_json(
                self._figures(solved, self._anova(saved, method)) | {"n_bad": saved.ledger.n_bad}
            )
        elif not grouped:
            _print("\n".join([solved.summary(**self._intervals), *_bad_rows(saved)]))
            for table in self._extras(solved, self._anova(saved, method)):
                _print(f"\n{table}")
        elif not self.output:
            _print(self._groups_text(solved, saved, None))
        if grouped and (self.as_json or self.output):
            for note in _group_notes(saved):
                tell(note)
        if self.output:
            replace(self, as_json=False).write([solved.to_frame(**self._intervals)], live=False)
        if self.plot:
            from .. import plot

            plot.coefficients(solved, self.plot, **self._intervals)

    def _anova(self, saved: Saved, method: Method) -> Any:
        return None

    def _extras(self, fit: Any, anova: Any) -> list[str]:
        return []

    def _figures(self, fit: Any, anova: Any) -> dict[str, Any]:
        return fit.to_dict()

    def _groups_text(self, fits: Any, saved: Saved, most: int | None) -> str:
        from ..solving.summary import Summary, p_value

        title = f"One fit for each {', '.join(map(str, saved.keys)) or 'key'}"
        if not fits:
            return "\n".join([printable(f"{title}: no rows have a key"), *_group_notes(saved)])
        frame, first = fits.to_frame(level=self.level), next(iter(fits.values()))
        keys = frame.columns[: frame.columns.index("term")]
        if most:
            frame = frame.head(most * len(fits.terms))
        frame = frame.sort(keys, maintain_order=True)
        hidden = ["n_missing"] + (["reason"] if not frame["reason"].count() else [])
        frame = frame.drop(*hidden, _T_COLUMN)
        table, previous = [frame.columns], None
        for row in frame.iter_rows(named=True):
            key = [row[name] for name in keys]
            row[_P_COLUMN] = p_value(row[_P_COLUMN])
            if key == previous:
                row |= dict.fromkeys({*keys, "nobs", "r2", "reason"} & row.keys())
            table.append(list(map(cell_text, row.values())))
            previous = key
        notes = [f"{len(fits):,} groups. Standard errors: {first.cov_type or 'none'}."]
        notes[0] += f" Intervals: {self.level * 100:g}%." * bool(first.cov_type)
        return Summary.of(
            f"{first.method}: {first.target}. {title}", [], table, notes + _group_notes(saved)
        )


_T_COLUMN, _P_COLUMN = "tvalue", "pvalue"


def _bad_rows(saved: Saved) -> list[str]:
    return [f"Bad rows skipped: {saved.ledger.n_bad:,}."] if saved.ledger.n_bad else []


def _group_notes(saved: Saved) -> list[str]:
    from ..kernels.tally import LATE, MISSING, TOTALS

    state, notes = saved.model.state(), []
    counts = state.sums.tally.sum(axis=0)
    if total := saved.model.n_missing:
        found = zip(state.schema.input_labels, counts[TOTALS:], strict=False)
        causes = [f"{name} ({count:,.0f})" for name, count in found if count]
        if keyless := total - counts[MISSING]:
            causes.append(f"the key ({keyless:,.0f})")
        notes.append(f"{total:,} rows were skipped for missing values in: {', '.join(causes)}.")
    if counts[LATE]:
        notes.append(f"Rows too late: {counts[LATE]:,.0f}.")
    return notes + _bad_rows(saved)


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _print_json(figures: dict[str, Any]) -> None:
    print(json.dumps(figures, default=str, allow_nan=False))
