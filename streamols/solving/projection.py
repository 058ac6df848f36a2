"""New rows, read as a fit's terms and combined."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ..inputs.batches import (
    locate,
    number_column,
    parallel_table,
    positional_names,
    read_features,
    slabs,
)
from ..inputs.events import as_mapping
from ..inputs.schema import Lookup, label_of
from ..inputs.tables import Table
from ..inputs.values import out_of_range
from ..kernels.doubled import Doubled
from ..kernels.projecting import project
from ..kernels.rows import ZEROS, Column, Rows, address_table, column_of, columns_of, value_at
from .design import Design


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def _is_one_row(X: Any, labels: list[Hashable]) -> bool:
    if isinstance(X, Mapping):
        return all(map(_is_scalar, [X[name] for name in labels if name in X] or X.values()))
    if isinstance(X, list | tuple):
        return hasattr(X, "_asdict") or (len(labels) > 1 and bool(X) and _is_scalar(X[0]))
    if hasattr(X, "collect"):
        return False
    if getattr(X, "ndim", 0) == 1:  # a pandas row has the features in its index
        return len(labels) > 1 or any(
            isinstance(name, str) and name in getattr(X, "index", ()) for name in labels
        )
    return _is_scalar(X)


class NewRows:
    """Rows to predict: a table, or one row given as a mapping, a sequence or a number."""

    def __init__(self, design: Design, X: Any) -> None:
        self._design, sparse = design, design.schema.options.sparse
        labels = [label_of(name) for name in design.features]
        self.is_single = _is_one_row(X, labels)
        if self.is_single:
            row = as_mapping(X, lambda width: positional_names(labels, width, "x", "x"), "x")
            X = np.fromiter((row.get(name, 0.0 if sparse else None) for name in labels), object)[
                None
            ]
            present = [name if not sparse or name in row else object() for name in labels]
        self._table = table = Table(X, "X")
        names = present if self.is_single else table.names
        if names is None:
            names = positional_names(labels, table.width, "x", "X")
        places = locate(labels, names, sparse)
        self._places = {f: places[label_of(f)] for f in design.features if label_of(f) in places}

    def outcomes(self, y: Any) -> np.ndarray:
        """The target's values for these rows."""
        label = label_of(self._design.target)
        if self.is_single:
            y = np.array([y.get(label) if isinstance(y, Mapping) else y], object).ravel()
        table = parallel_table(y, "y", self._table.length, single=False)
        if table.width == 1:
            return number_column(table.column(0), label)
        targets = [target.label for target in self._design.schema.targets]
        names = table.names or positional_names(targets, table.width, "y", "y")
        return number_column(table.column(locate([label], names, False)[label]), label)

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
        design, schema, out = self._design, self._design.schema, np.empty(self._table.length)
        categories = list(design.labels)
        numbers = [name for name in design.features if name not in design.labels]
        extra = int(outcomes is not None)
        dense = 1 + len(numbers) + extra
        position = {name: at for at, name in enumerate(numbers, 1)}
        places = [
            position.get(owner, dense - 1 + column - len(schema.numbers)) if column else 0
            for owner, column in zip(design.owners, design.order[:-1].tolist(), strict=True)
        ]
        width = dense + len(schema.levels)
        wide = Doubled.of(np.zeros((combinations.shape[0], width + len(categories))))
        wide[:, places] = combinations
        wide.parts[0, :, dense - extra : dense] = 1.0
        stand_ins = np.zeros(len(numbers) + len(categories))
        if means is not None:
            stand_ins[: len(numbers)] = [means[design.span(name).start] for name in numbers]
            for at, name in enumerate(categories):  # an extra level, with the mean effect
                span = design.span(name)
                wide[:, width + at, None] = combinations[:, span] @ means[span, None]
                stand_ins[len(numbers) + at] = len(schema.levels) + 1 + at
        lookup, labels = (
            Lookup(schema, design.seen),
            [*numbers, *[design.target] * extra, *categories],
        )
        for start, stop in slabs(len(out), len(labels)):
            found = read_features(lookup, self._table, self._places, start, stop)
            columns: list[Column] = [found.get(name, ZEROS) for name in numbers + categories]
            if means is not None:
                matrix = Rows(stop - start, columns).matrix()[:, :-2]
                columns = columns_of(np.where(np.isnan(matrix), stand_ins, matrix))
            if outcomes is not None:
                columns.insert(len(numbers), column_of(outcomes[start:stop]))
            table = address_table(columns or [ZEROS])
            row, bad = project(out[start:stop], table, dense - 1, wide, squared=squared)
            if row >= 0:
                raise out_of_range(value_at(columns[bad], row), label_of(labels[bad]), start + row)
        return out

    def result(self, values: np.ndarray) -> Any:
        """A float for one row, else the array."""
        return float(values[0]) if self.is_single else values
