"""Several saved states in one report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from streamols.cli.destination import Destination
from streamols.cli.report import Report, print_text, skipped_rows_notes
from streamols.cli.terminal import tell
from streamols.models.model import Model
from streamols.results.comparison import Comparison
from streamols.results.fit import Fit
from streamols.results.group_fits import GroupFits
from streamols.text import printable


class ShownState(NamedTuple):
    """A state's file, what it holds, its fit, and how it would be reported alone."""

    name: str
    model: Model
    solved: Fit | GroupFits
    report: Report


def give_side_by_side(states: Sequence[ShownState], destination: Destination) -> None:
    """Print the states as one table or as lines of JSON, and write any file."""
    for state in states:
        state.report.check(grouped=isinstance(state.solved, GroupFits))
    if destination.as_json:
        for state in states:
            state.report.print_json(state.model, state.solved, state=state.name)
    else:
        print_text("\n\n".join([str(_comparison(states)), *_analyses(states)]))
        for state in states:
            for note in skipped_rows_notes(state.model):
                tell(f"{state.name}: {note}")

    if document := destination.document:
        _comparison(states).save(document)
    elif destination.output:
        destination.write([pl.concat(map(_frame, states), how="diagonal_relaxed")])


def _comparison(states: Sequence[ShownState]) -> Comparison:
    columns = []
    for state in states:
        columns += state.report.columns(state.solved, state.name)
    return Comparison(columns)


def _analyses(states: Sequence[ShownState]) -> list[str]:
    """The tests and further tables of each state that has any, under its name."""
    parts = []
    for state in states:
        if isinstance(state.solved, Fit) and (texts := state.report.analyses(state.solved)):
            parts += [printable(f"{state.name}:"), *texts]
    return parts


def _frame(state: ShownState) -> pl.DataFrame:
    frame = state.report.frame(state.solved).rename({"state": "key_state"}, strict=False)
    return frame.insert_column(0, pl.lit(state.name).alias("state"))
