"""New rows in the form that the fits of groups take: one matrix for all their designs."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

import numpy as np

from streamols.data.keys import Keys
from streamols.data.schema import label_of
from streamols.data.values import out_of_range
from streamols.errors import listing
from streamols.estimators.new_rows import NewRows
from streamols.kernels.columns.rows import OutOfRange, Rows
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.keyed_rows import GroupTerms


class KeyedInputs(NewRows):
    """Rows whose columns are the numbers, the outcome, and then the codes of the categories."""

    def keys(self, names: tuple[Hashable, ...], given: object) -> Keys:
        """Each row's key. A lone row that lacks a key field has none, as with any other field."""
        keys = self.read_keys(names, given)
        if keys is not None:
            return keys
        if not names:
            raise ValueError("the groups' keys have no column names, so pass keys=")
        if self.is_single:
            return Keys(np.array([-1]), [])
        raise ValueError(f"the rows need their keys: give them {listing(names)}, or pass keys=")

    def terms(self, ridge: float) -> GroupTerms:
        """The design's terms, and where these rows hold each."""
        design = self._design
        schema = design.schema
        inputs = [*design.numbers, design.target, *design.categories]
        place_of = {name: at for at, name in enumerate(inputs)}
        places = np.array([0, *(place_of[name] for name in [*design.sources, design.target])])
        codes = np.maximum(design.order - len(schema.numbers), 0).astype(np.float64)
        return GroupTerms(
            design.order, places, codes, schema.shape.columns, design.intercept, ridge
        )

    def stretches(self, outcomes: np.ndarray) -> Iterator[tuple[slice, Rows, np.ndarray]]:
        """For each stretch of rows: where it is, its columns, and which rows have every value."""
        no_combinations = Doubled.of(np.zeros((0, len(self._design.names))))
        for slab in self._slabs(no_combinations, outcomes, None):
            rows = Rows(slab.rows.stop - slab.rows.start, slab.columns)
            try:
                is_complete = rows.usable() > 0
            except OutOfRange as error:
                label = label_of(slab.labels[error.column])
                raise out_of_range(error.value, label, slab.rows.start + error.row) from None
            yield slab.rows, rows, is_complete
