"""Which raw rows pass a model's filter. A row for which it cannot be decided does not pass."""

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

import numpy as np

from streamols.data.description import Description
from streamols.data.dict_rows import absent_cells
from streamols.data.draft import Draft
from streamols.data.faults import STOP_AT_FIRST, FaultPolicy
from streamols.data.formula.programs import Calculation, EventCalculation, TableInputs
from streamols.data.formula.terms import Filter
from streamols.data.formula.translator import Translator
from streamols.data.roles import Roles
from streamols.data.schema import Schema
from streamols.data.table import slabs
from streamols.data.values import out_of_range
from streamols.errors import DataError
from streamols.kernels.limits import LARGEST_VALUE


def _calculation(where: Filter, description: Description) -> Calculation:
    translator = Translator(description.time)
    return Calculation(translator, [translator.value(where.condition)])


def _not_finite(where: Filter) -> DataError:
    return DataError(f"the filter {where.text!r} meets a value that is not finite")


@contextmanager
def filtered(description: Description, roles: Roles) -> Iterator[Roles]:
    """The rows that pass. An error about one of them gives its number among all the rows."""
    rows = passing_rows(description, roles, STOP_AT_FIRST)
    if rows is None:
        yield roles
        return
    try:
        yield roles.take(rows)
    except DataError as error:
        if error.row is None:
            raise
        raise error.at_row(int(rows[error.row])) from None


def passing_rows(description: Description, roles: Roles, policy: FaultPolicy) -> np.ndarray | None:
    """The numbers of the rows that pass, or None if all do."""
    where = description.where
    table = roles.raw
    if where is None or table is None or not (table.length or table.names):
        return None
    calculation = _calculation(where, description)
    draft = Draft(Schema(description))
    passes = np.empty(table.length, bool)
    for start, stop in slabs(table.length, len(calculation.inputs) + 1):
        read = TableInputs(draft, table, start, stop, policy)
        outcome = calculation.run(read, stop - start)
        for source in calculation.inputs:  # as for an event, though `and` or `or` may not need it
            _check_sizes(read(source), source.column, start, policy)
        (verdicts,) = outcome.results
        passes[start:stop] = np.isfinite(verdicts) & (verdicts != 0.0)
        if outcome.met_bad:
            policy.blame(start + np.flatnonzero(np.isinf(verdicts)), _not_finite(where))
    return None if passes.all() else np.flatnonzero(passes)


def _check_sizes(values: np.ndarray, column: Hashable, start: int, policy: FaultPolicy) -> None:
    for row in np.flatnonzero(np.abs(values) > np.float64(LARGEST_VALUE)).tolist():
        policy.blame(np.array([start + row]), out_of_range(float(values[row]), column))


class EventFilter:
    """Tests one dict at a time."""

    def __init__(self, where: Filter, description: Description) -> None:
        self._where = where
        absent = absent_cells(description)
        self._absent = {name: absent[name] for name, _ in where.column_uses() if name in absent}
        self._calculation = EventCalculation(
            _calculation(where, description), Draft(Schema(description))
        )

    def passes(self, row: dict[Hashable, object]) -> bool:
        if self._absent:
            row = self._absent | row
        (verdict,) = self._calculation.values(row)
        if math.isinf(verdict):
            raise _not_finite(self._where)
        return abs(verdict) > 0.0
