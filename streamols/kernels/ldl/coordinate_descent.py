"""The elastic net on a Gram matrix: minimise b'Gb / 2 - c'b + sum l1 |b|.

Coordinate descent finds which coefficients are nonzero and their signs. Those fix a linear system,
whose solution is exact once it meets the optimality conditions. The search ends when they hold to
1e-12 of the problem's scale.
"""

from typing import Annotated

import numpy as np

from streamols.kernels.compiler import kernel
from streamols.kernels.gate import Floats
from streamols.kernels.simd.arrays import Array

_SWEEPS = 50
_ROUNDS = 20_000


@kernel
def _sweep(
    slopes: Annotated[Floats, "terms"],
    gradient: Annotated[Floats, "terms"],
    gram: Annotated[Floats, "terms", "terms"],
    l1: Annotated[Floats, "terms"],
    sweeps: int,
) -> None:
    """Minimise over each slope in turn, and keep `gradient` at c - Gb."""
    for _ in range(sweeps):
        for j in range(len(slopes)):
            pull = gradient[j] + gram[j, j] * slopes[j]
            if not abs(pull) > l1[j]:
                new = 0.0
            elif pull > 0.0:
                new = (pull - l1[j]) / gram[j, j]
            else:
                new = (pull + l1[j]) / gram[j, j]
            if new != slopes[j]:
                for i in range(len(slopes)):
                    gradient[i] -= gram[j, i] * (new - slopes[j])
                slopes[j] = new


def minimise(gram: Array, correlations: Array, l1: Array, start: Array) -> Array:
    """The slopes b at the minimum.

    Args:
        gram: G, scaled to a diagonal near 1.
        correlations: c.
        l1: Each slope's penalty.
        start: The slopes to start from.
    """
    slopes = start.copy()
    for _ in range(_ROUNDS):
        _sweep(slopes, correlations - gram @ slopes, gram, l1, _SWEEPS)
        active = np.flatnonzero(slopes)
        pull = (correlations - gram @ slopes - l1 * np.sign(slopes))[active]
        step = np.linalg.lstsq(gram[np.ix_(active, active)], pull, rcond=1e-14)[0]
        # Go as far towards that solution as the signs allow.
        nears_zero = (step * slopes[active] < 0) & (l1[active] > 0)
        with np.errstate(divide="ignore"):
            room = np.where(nears_zero, -slopes[active] / step, np.inf)
        length = min(1.0, room.min(initial=1.0))
        slopes[active] = np.where(room <= length, 0.0, slopes[active] + length * step)
        gradient = correlations - gram @ slopes
        excess = np.where(slopes, np.abs(gradient - l1 * np.sign(slopes)), np.abs(gradient) - l1)
        scale = np.abs(correlations).max(initial=0.0) + np.abs(slopes).sum()
        if (excess <= 1e-12 * scale).all():
            return slopes
    raise ValueError("the elastic net did not converge; raise alpha, or lower l1_ratio")
