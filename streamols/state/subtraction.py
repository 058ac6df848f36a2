"""Taking rows out of sums, or refusing to.

Sums carry about 100 bits of their largest size so far, which `Sums.worn` remembers. What is left
after a subtraction is trusted only if it is within 2^-54 of that size, which leaves 13 digits, or
if the exact counts show that it must be nothing.
"""

import numpy as np

from streamols.errors import DataError, StateError
from streamols.kernels.gram.tally import COUNT, LOG_WEIGHT, MISSING
from streamols.kernels.ldl import decomposition
from streamols.kernels.ldl.one_solve import Factor
from streamols.kernels.ldl.triangles import rearranged
from streamols.state.state import State

_NEVER_ADDED = "this would remove more than was added"
_TOO_FEW_DIGITS = (
    "removing these rows would leave too few digits, since they dwarf the rest; "
    "fit again without them, or use so.Window, which never subtracts"
)


def subtract(state: State, removed: State) -> State:
    if state.sums.half_life:
        raise StateError("rows cannot be taken out of a state with a half-life")
    left = state.merged(removed, -1.0)
    schema, sums, k = left.schema, left.sums, left.sums.shape.columns
    before = state.sums_under(schema, copy=False)
    worn = np.maximum(before.diagonal, sums.worn if sums.worn.size else 0.0)[0]

    def refuse(cause: str, faults: np.ndarray) -> None:
        if faults.any():
            column = int(np.argmax(faults))
            raise DataError(cause, schema.column_labels[column] if column else None)

    slack = 1e-13 * before.tally[0, COUNT] if schema.description.frequency else 0.0
    refuse(_NEVER_ADDED, sums.filled[0] < -slack)
    refuse(_NEVER_ADDED, np.array([min(sums.tally[0, MISSING], sums.missing.min()) < 0]))
    refuse(_NEVER_ADDED, sums.diagonal[0] < -(2.0**-90) * worn)
    gone = sums.filled[0] <= slack
    squares = sums.squares[0]
    refuse(_NEVER_ADDED, gone & (np.abs(squares) > 1e-12 * (worn + before.squares[0])))
    if slack:  # counts that are weights can themselves be drowned
        refuse(_TOO_FEW_DIGITS, gone & (slack > 0.1) & (before.filled[0] > 0))
    if sums.robust and not gone[0]:  # fourth powers lose twice the digits
        refuse(
            _TOO_FEW_DIGITS, ~gone & (sums.diagonal[0] < 2.0**-30 * worn) & (sums.diagonal[0] > 0)
        )
        sums.move_origin_to_zero(gone)
    if gone.any():
        sums.first = rearranged(sums.first, k, np.where(gone, -1, np.arange(k)), k)
        sums.filled[0, gone] = worn[gone] = 0.0
    sums.worn = worn[None]
    if gone[0]:
        sums.tally[0, [COUNT, LOG_WEIGHT]] = sums.second[:] = 0.0
        return left
    refuse(_TOO_FEW_DIGITS, sums.diagonal[0, :1] < 2.0**-45 * worn[0])

    factor = Factor(sums.first[0], k, np.arange(k), intercept=True, worn=worn, targets=0)
    spread, pivots = factor.row(decomposition.TOTAL).rounded(), factor.signed_pivots()
    refuse(_NEVER_ADDED, pivots < -factor.row(decomposition.LIMIT).rounded())
    is_one_row = sums.tally[0, COUNT] == 1 and not schema.description.frequency
    is_constant = (spread == 0.0) & (worn * 2.0 ** (-80 if is_one_row else -24) <= squares)
    is_resolved = np.where(factor.kept, pivots >= 2.0**-54 * worn, spread >= 2.0**-40 * worn)
    refuse(_TOO_FEW_DIGITS, ~(is_resolved | is_constant | (spread >= 2.0**-10 * worn)))
    return left
