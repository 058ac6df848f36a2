"""From tables to rows that kernels can read, a slab at a time so that any copy stays small."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import DataError, suggestion
from ..kernels.adding import Overflow
from ..kernels.rows import ZEROS, Column, OutOfRange, Rows, column_of, columns_of
from .columns import Distinct, as_numbers, distinct
from .schema import NUMERIC, TIME, WEIGHT, Draft, Kind, Schema, Target
from .spans import LAST_SECOND, Unit, check_datetimes_suit, check_in_seconds
from .tables import Table, shared_index
from .values import is_time, out_of_range, to_number

_SLAB_CELLS, _FIRST_LOOK = 8_000_000, 8192


def positional_names(known: list[Any], width: int, prefix: str, what: str) -> list[Any]:
    """The names of columns that have none: those already known, else x0, x1, ..."""
    if known and len(known) != width:
        raise DataError(
            f"{what} has the wrong shape: {width} columns, where {len(known)} are expected"
        )
    return known or [f"{prefix}{at}" for at in range(width)]


def feature_names(schema: Schema, width: int) -> list[Hashable]:
    """Positions follow the features' order; a sparse model's may grow, as x0, x1, ..."""
    known = schema.features
    if not schema.is_fixed and all(name == f"x{at}" for at, name in enumerate(known)):
        known = []
    return positional_names(known, width, "x", "X")


def column_names(schema: Schema, table: Table) -> list[Hashable]:
    """A series goes by its name, unless the model's one feature never had one."""
    if isinstance(table.label, str) and schema.features != ["x0"]:
        return [table.label]
    return feature_names(schema, table.width) if table.names is None else table.names


def target_names(schema: Schema, width: int) -> list[Hashable]:
    known = [target.name for target in schema.targets]
    return positional_names(known, width, "y", "y") if known or width != 1 else [None]


def _converted(values: Distinct, convert: Callable[[Any], float], start: int) -> np.ndarray:
    """Apply the rule for single values to each distinct one."""
    numbers = np.full(len(values.values) + 1, np.nan)
    for code, value in enumerate(values.values):
        try:
            numbers[code] = convert(value)
        except DataError as error:
            row = start + int(np.argmax(values.codes == code))
            raise DataError(error.cause, error.column, row) from None
    return numbers[values.codes]


def number_column(values: np.ndarray | Distinct, name: Hashable, start: int = 0) -> np.ndarray:
    if isinstance(values, np.ndarray):
        if (numbers := as_numbers(values)) is not None:
            return numbers
        values = distinct(values, name)
    return _converted(values, lambda value: to_number(value, name), start)


def _feature_column(
    draft: Draft, name: Hashable, values: np.ndarray | Distinct, start: int
) -> np.ndarray:
    if isinstance(values, Distinct):
        if values.categorical and values.values:
            draft.settle(name, Kind.CATEGORY, f"the level {values.values[0]!r}")
    elif draft.kinds[name] is Kind.CATEGORY or (numbers := as_numbers(values)) is None:
        values = distinct(values, name)
    else:
        if draft.kinds[name] not in NUMERIC and len(numbers):
            row = 0 if numbers[0] == numbers[0] else int(np.argmax(numbers == numbers))
            if numbers[row] == numbers[row]:
                kind = Kind.TIME if is_time(values[row]) else Kind.NUMBER
                draft.settle(name, kind, f"{values[row]} in row {start + row}")
        return numbers
    return _converted(values, lambda value: draft.cell(name, value), start)


def read_features(
    draft: Draft, table: Table, places: dict[Hashable, int], start: int, stop: int
) -> dict[Hashable, Column]:
    """A slab of each feature. `places` says which of the table's columns to read."""
    in_place = [] if table.matrix is None else columns_of(table.matrix[start:stop])
    kinds, number = draft.kinds, Kind.NUMBER
    return {
        name: in_place[at]
        if in_place and kinds[name] is number
        else column_of(
            _feature_column(
                draft,
                name,
                table.column(at, start, stop, exact=kinds[name] is Kind.CATEGORY),
                start,
            )
        )
        for name, at in places.items()
    }


def locate(features: list[Hashable], names: list[Hashable], sparse: bool) -> dict[Hashable, int]:
    """Each feature's place among a table's `names`. Only a sparse one may be absent."""
    places = dict(zip(names, range(len(names)), strict=True))
    if features == names:
        return places
    for name in () if sparse else features:
        if name not in places:
            raise DataError(f"not in the table{suggestion(name, names)}", name)
    return {name: places[name] for name in features if name in places}


def slabs(length: int, width: int) -> list[tuple[int, int]]:
    step = max(_SLAB_CELLS // (width + 1), 8192)
    return [(start, min(start + step, length)) for start in range(0, length, step)] or [(0, 0)]


def parallel_table(data: Any, what: str, length: int, *, single: bool = True) -> Table:
    """A table with a row for each row of X. One number stands for a whole column of w or t."""
    if single and not hasattr(data, "__len__") and data is not None:
        data = np.broadcast_to(to_number(data, what), length)
    table = Table(data, what)
    if table.length != length:
        raise DataError(f"{what} has the wrong shape: {table.length} rows, where X has {length}")
    if table.width != 1 if single else not table.width:
        raise DataError(f"{what} has the wrong shape: {table.width} columns")
    return table


def read_tables(X: Any, y: Any) -> tuple[Table, Table]:
    table = Table(X, "X")
    outcomes = parallel_table(y, "y", table.length, single=False)
    table.index = shared_index({"X": table, "y": outcomes})
    return table, outcomes


def _time_column(values: np.ndarray | Distinct, units: frozenset[Unit], start: int) -> np.ndarray:
    times = number_column(values, TIME, start)
    if not units or not len(times):
        return times
    if isinstance(values, Distinct):
        has_dates = any(map(is_time, values.values))
    elif values.dtype.kind == "O":
        has_dates = any(map(is_time, values))
    else:
        has_dates = values.dtype.kind in "mM"
    if has_dates:
        check_datetimes_suit(units, TIME)
    elif LAST_SECOND < float(np.fmax.reduce(times)) < np.inf:
        row = int(np.argmax(times > LAST_SECOND))
        check_in_seconds(units, float(times[row]), TIME, start + row)
    return times


def read_batch(
    schema: Schema, table: Table, outcomes: Table, w: Any, t: Any, *, whole: bool = False
) -> Iterator[tuple[Schema, int, Rows]]:
    """Yield each slab's rows, with the schema that covers them and the number of its first row."""
    draft = Draft(schema)
    weights = None if w is None else parallel_table(w, WEIGHT, table.length)
    times = None if t is None else parallel_table(t, TIME, table.length)
    table.index = shared_index({"X": table, WEIGHT: weights, TIME: times})
    if not table.length and not table.names and not whole:
        return
    names = column_names(schema, table)
    draft.match_features(names)
    places = locate(draft.schema.features, names, schema.options.sparse)
    given = outcomes.names or target_names(schema, outcomes.width)
    if outcomes.label is not None and not schema.targets:
        given = [outcomes.label]
    targets: list[Target] = draft.match_targets(given, whole=True)
    draft.match_clock(t is not None)
    is_long = table.length > 32 * _FIRST_LOOK
    is_in_place = (is_long or not whole) and table.is_in_place()  # asked only where it matters
    if is_long and not is_in_place:
        read_features(draft, table, places, 0, _FIRST_LOOK)  # refuses a column of ids at once
    whole = whole or (is_in_place and outcomes.is_in_place() and w is t is None)
    for start, stop in [(0, table.length)] if whole else slabs(table.length, len(places)):
        found = read_features(draft, table, places, start, stop)
        for at, target in enumerate(targets):
            values = outcomes.column(at, start, stop)
            found[target] = column_of(number_column(values, target.label, start))
        rows = Rows(stop - start, [found.get(name, ZEROS) for name in draft.schema.inputs])
        if weights is not None:
            rows.weights = number_column(weights.column(0, start, stop), WEIGHT, start)
        if times is not None:
            rows.times = _time_column(
                times.column(0, start, stop), schema.options.time_units, start
            )
        yield draft.schema, start, rows


def named(error: OutOfRange | Overflow, schema: Schema, start: int = 0) -> DataError:
    """A kernel's error, with the name of its column."""
    if isinstance(error, OutOfRange):
        return out_of_range(error.value, schema.input_labels[error.column], start + error.row)
    cause = "its sums would overflow; rescale it or the weights"
    return DataError(cause, schema.column_labels[error.column])


@contextmanager
def naming_errors(schema: Schema, start: int = 0) -> Iterator[None]:
    try:
        yield
    except (OutOfRange, Overflow) as error:
        raise named(error, schema, start) from None
