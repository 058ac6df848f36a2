"""The figures of many fits that share a design, as arrays with a row for each fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from streamols.estimators.design import Design
from streamols.inference import figures
from streamols.kernels.ldl.many_solves import EXPLAINED, FIGURES, RESIDUAL, TRACE
from streamols.state.counts import Counts


@dataclass(frozen=True)
class ManyFits:
    """What the batched solver wrote. `dropped` marks the levels that each fit left out."""

    design: Design
    values: np.ndarray
    dropped: np.ndarray
    ridge: float

    @property
    def _figures(self) -> np.ndarray:
        return self.values[:, len(self.design.names) :]

    @property
    def beta(self) -> np.ndarray:
        return self.values[:, self.design.shown]

    @property
    def _penalty(self) -> np.ndarray | float:
        """The part of RESIDUAL that is ridge's penalty."""
        if not self.ridge:
            return 0.0
        slopes = self.values[:, 1 : len(self.design.names)]
        return self.ridge * np.nansum(slopes**2, axis=1)

    @property
    def r2(self) -> np.ndarray:
        """About the mean wherever a constant is in the span of a fit's terms."""
        penalty = self._penalty
        return figures.r_squared(
            self._figures[:, RESIDUAL] - penalty, self._figures[:, EXPLAINED] + penalty
        )

    def r2_against(self, unpenalised: ManyFits) -> np.ndarray:
        """R² of ridge fits with no intercept, whose penalty hides any constant in the span."""
        residual = self._figures[:, RESIDUAL] - self._penalty
        total = unpenalised._figures[:, RESIDUAL] + unpenalised._figures[:, EXPLAINED]
        return 1.0 - figures.ratio(residual, total)

    def noise(self, counts: Counts) -> figures.Noise:
        """Each fit's noise. Under decay it needs fits that were solved with their errors."""
        decays = self.design.schema.description.half_life is not None
        rank = (~np.isnan(self.beta)).sum(axis=1)
        trace = self._figures[:, TRACE] if decays else rank
        return figures.noise(counts, decays, self._figures[:, RESIDUAL], rank, trace)

    def errors(self, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
        """The standard errors, and each fit's degrees of freedom."""
        freedom, sigma = self.noise(counts)
        variances = self._figures[:, FIGURES:][:, self.design.shown]
        errors = np.sqrt(np.maximum(variances, 0.0)) * sigma[:, None]
        errors[np.isnan(self.beta) | (self.ridge > 0)] = np.nan
        return errors, freedom
