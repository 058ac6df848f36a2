"""A table as kernels read it, a stretch of rows at a time.

It copies as little as it can, and leaves the check of each value's size to the kernel that reads
the value anyway.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from streamols.data.conversion import number_column, read_features, time_column
from streamols.data.draft import Draft, with_dot_explained
from streamols.data.faults import STOP_AT_FIRST, FaultPolicy
from streamols.data.formula.evaluator import Evaluator
from streamols.data.formula.programs import TableInputs
from streamols.data.names import locate
from streamols.data.roles import Roles, column_names, target_names
from streamols.data.schema import WEIGHT, Schema, Target
from streamols.data.table import Table, rows_in_a_slab, slabs
from streamols.kernels.columns.rows import ZEROS, Column, Rows, column_of

MOST_COMPUTED_CELLS = 10_000_000  # of a formula's slabs, for a caller that holds several at once
_ROWS_IN_A_FIRST_LOOK = 8192
_FORMULA_SLAB_SHRINK = 4  # computed columns are summed quickest while they are still in the cache

# Each start and stop of a stretch of rows, with its features.
_Stretches = Iterator[tuple[int, int, dict[Hashable, Column]]]


class Slab(NamedTuple):
    """Some rows of a table, the schema that covers them, and the number of the first."""

    schema: Schema
    start: int
    rows: Rows

    @property
    def cells(self) -> int:
        return self.rows.count * len(self.schema.column_types)


def read_slabs(
    schema: Schema, roles: Roles, *, whole: bool = False, policy: FaultPolicy = STOP_AT_FIRST
) -> Iterator[Slab]:
    """A table as kernels read it, a slab at a time, or with `whole` in exactly one."""
    table = roles.features
    if not table.length and not table.names and not whole:
        return
    draft = Draft(with_dot_explained(schema, table.names or ()))
    reader = _read_formula if schema.description.formula else _read_columns
    stretches = reader(draft, roles, whole, policy)
    for start, stop, found in stretches:
        draft.match_clock(roles.times is not None)
        if roles.targets is not None:
            for at, target in enumerate(_match_targets(draft, roles.targets)):
                values = roles.targets.column(at, start, stop)
                found[target] = column_of(number_column(values, target.label, start, policy))
        rows = Rows(stop - start, [found.get(name, ZEROS) for name in draft.schema.inputs])
        if roles.weights is not None:
            values = roles.weights.column(0, start, stop)
            rows.weights = number_column(values, WEIGHT, start, policy)
        if roles.times is not None:
            values = roles.times.column(0, start, stop)
            units = schema.description.time_units
            rows.times = time_column(values, units, roles.ticks, start, policy)
        yield Slab(draft.schema, start, rows)


def _read_columns(draft: Draft, roles: Roles, whole: bool, policy: FaultPolicy) -> _Stretches:
    table = roles.features
    names = column_names(draft.schema, table)
    draft.match_features(names)
    places = locate(draft.schema.features, names, draft.description.sparse)
    is_long = table.length > 32 * _ROWS_IN_A_FIRST_LOOK
    is_in_place = (is_long or not whole) and table.is_in_place()  # asked only where it matters
    if is_long and not is_in_place:  # so that a column of ids is refused at once
        read_features(draft, table, places, 0, _ROWS_IN_A_FIRST_LOOK, policy)
    is_plain = roles.weights is None and roles.times is None
    needs_no_copy = is_in_place and is_plain and roles.targets and roles.targets.is_in_place()
    stretches = [(0, table.length)] if whole or needs_no_copy else slabs(table.length, len(places))
    for start, stop in stretches:
        yield start, stop, read_features(draft, table, places, start, stop, policy)


def _read_formula(draft: Draft, roles: Roles, whole: bool, policy: FaultPolicy) -> _Stretches:
    table = roles.features
    evaluator = Evaluator(draft, with_targets=roles.targets is None)

    def most_rows() -> int:
        if whole:
            return table.length
        return rows_in_a_slab(_FORMULA_SLAB_SHRINK * len(draft.column_types))

    # A short first slab finds most levels cheaply, or refuses a column of ids at once.
    is_long = table.length > 8 * _ROWS_IN_A_FIRST_LOOK and not whole
    start = 0
    stop = _ROWS_IN_A_FIRST_LOOK if is_long else min(most_rows(), table.length)
    while True:
        inputs = TableInputs(draft, table, start, stop, policy)
        inputs.read_together(list(evaluator.direct_inputs.values()))
        found = evaluator.evaluate(inputs, stop - start, start, policy, most_rows)
        if found is not None:
            yield start, stop, {name: column_of(values) for name, values in found.items()}
            if stop == table.length:
                return
            start = stop
        stop = min(start + most_rows(), table.length)


def _match_targets(draft: Draft, table: Table) -> list[Target]:
    names = table.names or target_names(draft.schema, table.width)
    if table.label is not None and not draft.schema.targets:
        names = [table.label]
    return draft.match_targets(names, whole=True)
