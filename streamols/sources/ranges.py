"""The screen's limit on the size of a value, applied while a row's place is still known."""

import numpy as np
import polars as pl

from streamols.data.faults import Fault
from streamols.data.values import out_of_range
from streamols.kernels.limits import LARGEST_VALUE
from streamols.sources.batch import SourceBatch


def reject_out_of_range(batch: SourceBatch) -> None:
    """Move to a batch's faults the rows that any model would refuse, and keep their cells.

    This is for a reader whose rows leave their places behind before they reach a model.
    """
    faults = []
    for column in batch.frame:
        if column.dtype != pl.Float64:
            continue
        values = column.to_numpy()
        if _largest_size(values) <= LARGEST_VALUE:
            continue
        for row in np.flatnonzero(np.abs(values) > LARGEST_VALUE).tolist():
            place = int(batch.places[row])
            faults.append(Fault(place, out_of_range(values[row], column.name).cause, column.name))
            batch.bad_rows[place] = batch.frame.row(row, named=True)
    batch.reject(faults)


def _largest_size(values: np.ndarray) -> float:
    """The largest absolute value that is not NaN, found without a copy of the values."""
    return max(np.fmax.reduce(values, initial=0.0), -np.fmin.reduce(values, initial=0.0))
