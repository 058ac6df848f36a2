"""The elastic net on a Gram matrix: minimise b'Gb / 2 - c'b + sum l1 |b|.

Coordinate descent finds which coefficients are nonzero and their signs. Those fix a linear system,
whose solution is exact once it meets the optimality conditions.
"""

from typing import Annotated

import numpy as np

from streamols.kernels.compiler import kernel
from streamols.kernels.gate import Floats
from streamols.kernels.gram.records import Array

_SWEEPS, _ROUNDS = 50, 20_000


@kernel
def _sweep(
    slopes: Annotated[Floats, "terms"],
    gradient: Annotated[Floats, "terms"],
    gram: Annotated[Floats, "terms", "terms"],
    l1: Annotated[Floats, "terms"],
    sweeps: int,
) -> None:
    for _ in range(sweeps):
        for j in range(len(slopes)):
            pull = gradient[j] + gram[j, j] * slopes[j]
            new = (
                (pull - l1[j] if pull > 0.0 else pull + l1[j]) / gram[j, j]
                if abs(pull) > l1[j]
                else 0.0
            )
            if new != slopes[j]:
                for i in range(len(slopes)):
                    gradient[i] -= gram[j, i] * (new - slopes[j])
                slopes[j] = new


def minimise(gram: Array, correlations: Array, l1: Array, start: Array) -> Array:
    """`gram` should be scaled to a diagonal near 1."""
    slopes = start.copy()
    for _ in range(_ROUNDS):
        _sweep(slopes, correlations - gram @ slopes, gram, l1, _SWEEPS)
        active = np.flatnonzero(slopes)
        pull = (correlations - gram @ slopes - l1 * np.sign(slopes))[active]
        step = np.linalg.lstsq(gram[np.ix_(active, active)], pull, rcond=1e-14)[0]
        # Go as far towards that solution as the signs allow.
        with np.errstate(divide="ignore"):
            room = np.where(
                (step * slopes[active] < 0) & (l1[active] > 0), -slopes[active] / step, np.inf
            )
        length = min(1.0, room.min(initial=1.0))
        slopes[active] = np.where(room <= length, 0.0, slopes[active] + length * step)
        gradient = correlations - gram @ slopes
        excess = np.where(slopes, np.abs(gradient - l1 * np.sign(slopes)), np.abs(gradient) - l1)
        if (excess <= 1e-12 * (np.abs(correlations).max(initial=0.0) + np.abs(slopes).sum())).all():
            return slopes
    raise ValueError("the elastic net did not converge; raise alpha, or lower l1_ratio")
