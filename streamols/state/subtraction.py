"""Taking rows out of sums, or refusing to.

Sums carry about 100 bits of their largest size so far, which `Sums.peak_before_subtraction`
remembers. What is left after a subtraction is trusted only if it is within 2^-54 of that size,
which leaves 13 digits, or if the exact counts show that it must be nothing.
"""

import numpy as np

from streamols.data.schema import Schema
from streamols.errors import DataError, StateError
from streamols.kernels.ldl import decomposition
from streamols.state.state import State
from streamols.state.sums import Sums

_NEVER_ADDED = "this would remove more than was added"
_TOO_FEW_DIGITS = (
    "removing these rows would leave too few digits, since they dwarf the rest; "
    "fit again without them, or use so.Window, which never subtracts"
)


def subtract(state: State, removed: State) -> State:
    """The state without the rows of another. Raises `DataError` if that cannot be trusted."""
    if state.sums.half_life:
        raise StateError("rows cannot be taken out of a state with a half-life")
    left = state.merged(removed, -1.0)
    schema = left.schema
    sums = left.sums
    before = state.sums_under(schema, copy=False)
    peak = before.diagonal[0]
    if sums.was_subtracted_from:
        peak = np.maximum(peak, sums.peak_before_subtraction[0])

    squares = sums.squares[0]
    gone = _emptied_columns(schema, before, sums, peak)
    is_empty = gone[0]
    if sums.robust and not is_empty:  # fourth powers lose twice the digits
        diagonal = sums.diagonal[0]
        _refuse(schema, _TOO_FEW_DIGITS, ~gone & (diagonal < 2.0**-30 * peak) & (diagonal > 0))
    sums.clear_columns(gone)
    sums.note_subtraction(np.where(gone, 0.0, peak))
    if not is_empty:
        _check_digits(schema, sums, squares)
    return left


def _refuse(schema: Schema, cause: str, by_column: np.ndarray) -> None:
    """Raise for the first column that is at fault. The constant's column has no name."""
    if by_column.any():
        column = int(np.argmax(by_column))
        raise DataError(cause, schema.column_labels[column] if column else None)


def _emptied_columns(schema: Schema, before: Sums, left: Sums, peak: np.ndarray) -> np.ndarray:
    """Which columns have no nonzero value left, once no count or sum is seen to be negative."""
    slack = 0.0
    if schema.description.frequency:  # these counts are sums of weights, so they are rounded
        slack = 1e-13 * float(before.slot_counts().rows)
    _refuse(schema, _NEVER_ADDED, left.filled[0] < -slack)
    if left.slot_counts().missing < 0 or left.missing.min() < 0:
        raise DataError(_NEVER_ADDED)
    _refuse(schema, _NEVER_ADDED, left.diagonal[0] < -(2.0**-90) * peak)
    gone = left.filled[0] <= slack
    has_remains = np.abs(left.squares[0]) > 1e-12 * (peak + before.squares[0])
    _refuse(schema, _NEVER_ADDED, gone & has_remains)
    if slack > 0.1:  # a whole row could hide in the rounding of the count
        _refuse(schema, _TOO_FEW_DIGITS, gone & (before.filled[0] > 0))
    return gone


def _check_digits(schema: Schema, left: Sums, squares: np.ndarray) -> None:
    """Refuse sums in which a column's own variation is lost in the rounding of its peak."""
    peak = left.peak_before_subtraction[0]
    _refuse(schema, _TOO_FEW_DIGITS, left.diagonal[0, :1] < 2.0**-45 * peak[0])
    factor = left.slot_gram().factor(np.arange(left.shape.columns), intercept=True, targets=0)
    spread = factor.row(decomposition.TOTAL).rounded()
    pivots = factor.signed_pivots()
    _refuse(schema, _NEVER_ADDED, pivots < -factor.row(decomposition.LIMIT).rounded())
    is_one_row = left.slot_counts().rows == 1 and not schema.description.frequency
    least_share = 2.0**-80 if is_one_row else 2.0**-24
    is_constant = (spread == 0.0) & (peak * least_share <= squares)
    is_resolved = np.where(factor.kept, pivots >= 2.0**-54 * peak, spread >= 2.0**-40 * peak)
    _refuse(schema, _TOO_FEW_DIGITS, ~(is_resolved | is_constant | (spread >= 2.0**-10 * peak)))
