"""The fit after every row of a table, in one call."""

from __future__ import annotations

import numpy as np

from streamols.data.description import Description
from streamols.data.draft import first_schema
from streamols.data.formula.row_filter import filtered
from streamols.data.keys import Keys, read_keys
from streamols.data.names import Names
from streamols.data.roles import Roles
from streamols.data.schema import TIME, Schema
from streamols.data.screen import naming_errors
from streamols.data.slab_reader import read_slabs
from streamols.data.spans import Span, window_lengths
from streamols.data.table import ColumnLike, TableLike
from streamols.errors import DataError
from streamols.estimators.design import Reference
from streamols.estimators.design_choice import choose_design
from streamols.kernels.columns.codes import sort_by_code
from streamols.kernels.columns.rows import Rows
from streamols.kernels.gram.clocks import scan_times
from streamols.kernels.window.history import History
from streamols.results.path import Path
from streamols.state.state import check_not_tiny


def rolling(
    X: TableLike | str,
    y: TableLike,
    *,
    where: str | None = None,
    window: int | None = None,
    duration: Span | None = None,
    half_life: Span | None = None,
    t: ColumnLike | None = None,
    by: TableLike | None = None,
    w: ColumnLike | None = None,
    min_rows: int | None = None,
    intercept: bool = True,
    categories: Names = (),
    reference: Reference = None,
    weights: str = "precision",
) -> Path:
    """For every row, the fit after it and its forecast from earlier rows only.

    The numbers are those of a `Window` or `Accumulator` fed the same rows. With neither `window`
    nor `duration`, the fit expands. A forecast is NaN where the earlier rows do not determine it:
    for a missing value, an unseen level, or a row outside their span.

    Args:
        X, y: The features and one target; or a formula, and a table of raw rows. `y`, `t`, `by`
            and `w` may name columns of the table.
        where: A filter. A row that fails it is in no window, and has no fit or forecast.
        window: Use the last so many rows, missing ones included.
        duration: Use the rows in (t - duration, t].
        half_life: Decay, in the units of `t`, or in rows where there is no `t`. For datetimes it
            needs a unit, as in "7d", and so does `duration`.
        t: Times, in order within each key.
        by: Keys, as a column or several; each key has its own history.
        w: Weights.
        min_rows: The used rows that a fit needs. By default, the number of terms, and a count
            window also waits until it has been offered its full length.
        intercept, categories, weights: As for `Accumulator`.
        reference: As for `Accumulator.solve`.

    >>> rolling([1, 2, 3, 4], [2, 4, 5, 4], window=2).beta[:, 1]
    array([nan,  2.,  1., -1.])
    """
    size, span = window_lengths(window, duration, "window")
    if span and t is None:
        raise ValueError("duration= needs the times of the rows, as t=")
    if min_rows is not None and not (isinstance(min_rows, int | np.integer) and min_rows >= 0):
        raise ValueError(f"min_rows must be a whole number that is not negative, not {min_rows!r}")
    formula, table, target = (X, y, None) if isinstance(X, str) else (None, X, y)
    options = Description.checked(
        formula=formula,
        where=where,
        intercept=intercept,
        categories=categories,
        weights=weights,
        half_life=half_life,
    ).with_duration(duration)
    roles = Roles.of(options, table, target, w, t, by)
    return path_of(options, roles, (size, span), min_rows, reference, like=table)


def path_of(
    options: Description,
    roles: Roles,
    lengths: tuple[int, float],
    min_rows: int | None,
    reference: Reference,
    like: object = None,
) -> Path:
    """The work of `rolling`. The window's `lengths` are in rows and in time, and 0 for no limit."""
    with filtered(options, roles) as passing:
        ((schema, _, rows),) = read_slabs(first_schema(options), passing, whole=True)
        keys = None if passing.keys is None else read_keys(passing.keys)
    if passing.row_numbers is not None:
        rows, keys = _with_failed_rows(rows, keys, passing.row_numbers, roles.length)
    if len(schema.targets) > 1:
        raise DataError("rolling takes one target at a time")
    history, edges = _history(schema, rows, keys, *lengths)
    return Path(choose_design(schema), history, edges, lengths, min_rows, reference, like=like)


def _with_failed_rows(
    rows: Rows, keys: Keys | None, places: np.ndarray, count: int
) -> tuple[Rows, Keys]:
    """The rows at their `places` among `count`. The others have no key, and so no history."""
    passing = rows.matrix()
    matrix = np.full((count, passing.shape[1]), np.nan)
    matrix[places] = passing
    codes = np.full(count, -1)
    codes[places] = 0 if keys is None else keys.codes
    every_row = Rows.from_matrix(matrix, weighted=True, timed=rows.times is not None)
    return every_row, Keys(codes, [0] if keys is None else keys.values, ())


def _history(
    schema: Schema, rows: Rows, keys: Keys | None, size: int, span: float
) -> tuple[History, np.ndarray]:
    """The rows sorted by key, with each one's window. Rows with no key come first, unused."""
    count = rows.count
    half_life = schema.description.half_life or 0.0
    with naming_errors(schema):
        used = rows.usable()
    order = np.arange(count)
    if keys is None:
        matrix = rows.matrix(order)
        edges = np.array([0, 0, count])
    else:
        places, edges = sort_by_code(keys.codes + 1, len(keys.values) + 1)
        order[places] = np.arange(count)
        matrix = rows.matrix(places)
        used = used[order]
        used[: edges[1]] = matrix[: edges[1], -1] = 0.0
    check_not_tiny(schema, matrix)
    starts = np.repeat(edges[:-1], np.diff(edges))
    clocks = np.empty(0)
    if rows.times is not None:
        clocks = np.empty(count)
        times = matrix[:, -1].copy()
        if (row := scan_times(starts, clocks, times, used, edges, span)) >= 0:
            cause = f"the times are not sorted{'' if keys is None else ' within its key'}"
            raise DataError(
                f"{cause}: this one is earlier than the one before", TIME, int(order[row])
            )
    elif half_life:
        clocks = np.cumsum(used > 0.0, dtype=np.float64)
    if size:
        np.maximum(starts, np.arange(1 - size, count + 1 - size), out=starts)
    shape = schema.shape
    frequency = schema.description.frequency
    return History(
        matrix, used, clocks, starts, order, shape.numbers, shape.columns, half_life, frequency
    ), edges
