"""New rows, read as a fit's terms and combined."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamols.data.conversion import number_column, read_features
from streamols.data.draft import Lookup
from streamols.data.faults import STOP_AT_FIRST
from streamols.data.formula.evaluator import calculation_to_predict
from streamols.data.formula.programs import TableInputs
from streamols.data.keys import Keys, plain_key, read_keys
from streamols.data.names import locate, positional_names
from streamols.data.roles import check_y_may_be_given, key_table, parallel_table
from streamols.data.row_parts import as_mapping
from streamols.data.schema import WEIGHT, Target, label_of
from streamols.data.table import Table, TableLike, shared_index, slabs
from streamols.data.values import out_of_range
from streamols.errors import DataError
from streamols.estimators.design import Design
from streamols.kernels.columns.rows import (
    ZEROS,
    Column,
    Rows,
    address_table,
    column_of,
    columns_of,
    value_at,
)
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.projection import project

# A table, or one row as a mapping, a sequence or a number.
RowsLike: TypeAlias = "TableLike | Mapping[Any, object]"


class Centres(NamedTuple):
    """Row i is measured from the terms' values `points[codes[i]]`."""

    points: Doubled
    codes: np.ndarray


def _field_names(X: object) -> tuple[str, ...]:
    """The fields of a numpy structured array, or of one of its rows."""
    return (X.dtype.names or ()) if isinstance(X, np.ndarray | np.void) else ()


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def _is_one_row(X: Any, labels: list[Hashable]) -> bool:
    if isinstance(X, Mapping):
        return all(map(_is_scalar, [X[name] for name in labels if name in X] or X.values()))
    if isinstance(X, list | tuple):
        return hasattr(X, "_asdict") or (len(labels) > 1 and bool(X) and _is_scalar(X[0]))
    if hasattr(X, "collect") or _field_names(X):
        return False
    if getattr(X, "ndim", 0) == 1:  # a pandas row has the features in its index
        return len(labels) > 1 or any(
            isinstance(name, str) and name in getattr(X, "index", ()) for name in labels
        )
    return _is_scalar(X)


class _Slab(NamedTuple):
    """Some rows as the kernel takes them, and combinations that are laid out to match."""

    rows: slice
    columns: list[Column]
    labels: list[Hashable]
    numbers: int
    combinations: Doubled

    def project(self, out: np.ndarray, combinations: Doubled, *, squared: bool) -> None:
        table = address_table(self.columns or [ZEROS])
        row, bad = project(out, table, self.numbers, combinations, squared=squared)
        if row >= 0:
            value = value_at(self.columns[bad], row)
            raise out_of_range(value, label_of(self.labels[bad]), self.rows.start + row)


class NewRows:
    """Rows to predict: a table, or one row given as a mapping, a sequence or a number."""

    def __init__(self, design: Design, X: Any) -> None:
        self._design = design
        sparse = design.schema.description.sparse
        labels = design.columns
        if _field_names(X) and X.ndim == 0:
            X = {name: X[()][name] for name in _field_names(X)}
        self._source = X
        self.is_single = _is_one_row(X, labels)
        if self.is_single:
            row = as_mapping(X, lambda width: positional_names(labels, width, "x", "x"), "x")
            self._source = row
            absent = 0.0 if sparse else None
            X = np.fromiter((row.get(name, absent) for name in labels), object)[None]
            present = [name if not sparse or name in row else object() for name in labels]
        self._table = table = Table(X, "X")
        names = present if self.is_single else table.names
        if names is None:
            names = positional_names(labels, table.width, "x", "X")
        places = locate(labels, names, sparse)
        self._places = {f: places[label_of(f)] for f in design.features if label_of(f) in places}
        if design.schema.formula and table.names is None:
            table.names = names

    def outcomes(self, y: Any) -> np.ndarray:
        """The target's values for these rows: `y`, or else what the rows themselves hold."""
        design = self._design
        label = label_of(design.target)
        names = self._source if self.is_single else self._table.names or ()
        if y is None:
            return self._outcomes_in_rows()
        check_y_may_be_given(design.schema.description, names)
        if isinstance(y, str) and y in names:
            return number_column(self._raw_columns([y]).column(0), y)
        if self.is_single:
            y = np.array([y.get(label) if isinstance(y, Mapping) else y], object).ravel()
        table = parallel_table(y, "y", self._table.length, single=False)
        shared_index({"X": self._table, "y": table})
        if table.width == 1:
            return number_column(table.column(0), label)
        targets = [target.label for target in self._design.schema.targets]
        names = table.names or positional_names(targets, table.width, "y", "y")
        return number_column(table.column(locate([label], names, False)[label]), label)

    def _raw_columns(self, names: Sequence[Hashable]) -> Table:
        if not self.is_single:
            return self._table.select(names)
        locate(names, list(self._source), sparse=False)
        return Table({n: np.fromiter([self._source[n]], object) for n in names}, "the row")

    def _outcomes_in_rows(self) -> np.ndarray:
        schema = self._design.schema
        target = self._design.target
        if target == Target():
            raise DataError("this fit does not know the name of its target, so it needs y")
        is_given = isinstance(target, Target) and not schema.description.computes_targets
        if schema.formula is None or is_given:
            return number_column(self._raw_columns([label_of(target)]).column(0), label_of(target))
        lookup = Lookup(schema, self._design.seen)
        calculation = calculation_to_predict(lookup, [target])
        table = self._raw_columns(list(dict.fromkeys(each.column for each in calculation.inputs)))
        inputs = TableInputs(lookup, table, 0, table.length, STOP_AT_FIRST)
        return calculation.run(inputs, table.length).results[0]

    def weights(self, w: Any) -> np.ndarray:
        """A weight for each row, from a column, the name of one, or one number."""
        if isinstance(w, str):
            table = self._raw_columns([w])
        else:
            table = parallel_table(w, WEIGHT, self._table.length)
        shared_index({"X": self._table, WEIGHT: table})
        weights = number_column(table.column(0), WEIGHT).astype(np.float64)
        if (weights < 0).any():
            raise out_of_range(float(np.nanmin(weights)), WEIGHT)
        return weights

    def read_keys(self, names: tuple[Hashable, ...], given: Any = None) -> Keys | None:
        """The rows' keys: those `given`, else the columns `names`, or None if those are absent."""
        if given is None:
            columns = self._source if self.is_single else self._table.names or ()
            if not names or any(name not in columns for name in names):
                return None
            given = {name: self._source[name] for name in names}
        if not self.is_single:
            table = key_table(given, self._table.length)
            shared_index({"X": self._table, "keys": table})
            return read_keys(table, names)
        if isinstance(given, Mapping):
            parts = tuple(given[name] for name in names or given)
            given = parts if len(parts) > 1 else parts[0]
        return Keys(np.zeros(1, np.int64), [plain_key(given)], names)

    def squares(self, combinations: Doubled, centres: Centres | None = None) -> np.ndarray:
        """For each row, less its centre if any are given, the sum of the squared combinations."""
        if centres is None:
            return self.combine(combinations, squared=True)
        at_centres = (centres.points @ combinations.T).rounded()
        out = np.zeros(self._table.length)
        for slab in self._slabs(combinations, None, None):
            values = np.empty(slab.rows.stop - slab.rows.start)
            for at in range(combinations.shape[0]):
                slab.project(values, slab.combinations[at, None], squared=False)
                with np.errstate(over="ignore"):
                    out[slab.rows] += (values - at_centres[centres.codes[slab.rows], at]) ** 2
        return out

    def combine(
        self,
        combinations: Doubled,
        *,
        squared: bool = False,
        outcomes: np.ndarray | None = None,
        means: np.ndarray | None = None,
    ) -> np.ndarray:
        """For each row, the sum of the combinations of its terms (or of their squares).

        `outcomes` are added before rounding. `means`, by term, stand in for missing values.
        """
        out = np.empty(self._table.length)
        for slab in self._slabs(combinations, outcomes, means):
            slab.project(out[slab.rows], slab.combinations, squared=squared)
        return out

    def _slabs(
        self, combinations: Doubled, outcomes: np.ndarray | None, means: np.ndarray | None
    ) -> Iterator[_Slab]:
        design = self._design
        schema = design.schema
        categories = design.categories
        numbers = design.numbers
        extra = int(outcomes is not None)
        dense = 1 + len(numbers) + extra
        position = {name: at for at, name in enumerate(numbers, 1)}
        # The kernel takes the constant, the numbers, any outcome, and then every known level.
        first_level = dense - 1 - len(schema.numbers)
        places = [0]
        for source, column in zip(design.sources, design.order[1:-1].tolist(), strict=True):
            places.append(position.get(source, first_level + column))
        width = dense + len(schema.levels)
        wide = Doubled.of(np.zeros((combinations.shape[0], width + len(categories))))
        wide[:, places] = combinations
        wide.parts[0, :, dense - extra : dense] = 1.0
        stand_ins = np.zeros(len(numbers) + len(categories))
        if means is not None:
            stand_ins[: len(numbers)] = [
                mean for mean, place in zip(means, places, strict=True) if 0 < place <= len(numbers)
            ]
            for at, name in enumerate(categories):  # an extra level, with the mean effect
                span = design.span(name)
                wide[:, width + at, None] = combinations[:, span] @ means[span, None]
                stand_ins[len(numbers) + at] = len(schema.levels) + 1 + at
        read = self._reader(numbers + categories)
        labels = [*numbers, *[design.target] * extra, *categories]
        for start, stop in slabs(self._table.length, len(labels)):
            columns = read(start, stop)
            if means is not None:
                matrix = Rows(stop - start, columns).matrix()[:, :-2]
                columns = columns_of(np.where(np.isnan(matrix), stand_ins, matrix))
            if outcomes is not None:
                columns.insert(len(numbers), column_of(outcomes[start:stop]))
            yield _Slab(slice(start, stop), columns, labels, dense - 1, wide)

    def _reader(self, features: list[Hashable]) -> Callable[[int, int], list[Column]]:
        """A function that gives some features of the sums, for the rows from a start to a stop."""
        lookup = Lookup(self._design.schema, self._design.seen)

        def read_columns(start: int, stop: int) -> list[Column]:
            found = read_features(lookup, self._table, self._places, start, stop)
            return [found.get(name, ZEROS) for name in features]

        if self._design.schema.formula is None:
            return read_columns
        calculation = calculation_to_predict(lookup, features)

        def calculate(start: int, stop: int) -> list[Column]:
            inputs = TableInputs(lookup, self._table, start, stop, STOP_AT_FIRST)
            return list(map(column_of, calculation.run(inputs, stop - start).results))

        return calculate

    def result(self, values: np.ndarray) -> Any:
        """A float for one row, else the array."""
        return float(values[0]) if self.is_single else values
