"""What an estimator hands to `Fit`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamols.estimators.constant import ImpliedConstant
from streamols.estimators.design import Design
from streamols.estimators.effects import GroupEffects
from streamols.inference.covariance import Classical, Covariance
from streamols.inference.regression import Regression, Sample
from streamols.inference.uncertainty import Uncertainty
from streamols.kernels.ldl.doubled import Doubled
from streamols.kernels.ldl.one_solve import Factor


class Estimator(NamedTuple):
    """How the coefficients were found. `details` are its own figures, such as a penalty."""

    name: str
    details: Mapping[str, float]
    has_likelihood: bool = False


class FirstStage(NamedTuple):
    """How well the instruments explain each endogenous feature."""

    f: Mapping[Hashable, float]
    conditional_f: Mapping[Hashable, float]


@dataclass(frozen=True)
class Estimate:
    """A regression over `design.names`, with all that its errors and predictions need.

    Attributes:
        rows_factor: The factor whose span new rows must keep to. A penalised fit has none, since
            the penalty settles every coefficient.
        constant: The constant that the terms make up, in a model with no intercept.
    """

    design: Design
    sample: Sample
    regression: Regression
    covariance: Covariance
    estimator: Estimator
    rows_factor: Factor | None = None
    constant: ImpliedConstant | None = None
    effects: GroupEffects | None = None
    first_stage: FirstStage | None = None

    @property
    def has_constant(self) -> bool:
        """Whether there is an intercept, or terms that make one up."""
        return self.design.intercept or self.constant is not None

    @property
    def is_classical(self) -> bool:
        """Whether F tests can be read off the sums of squares."""
        return isinstance(self.covariance, Classical) and self.estimator.has_likelihood

    @property
    def factor_of_slopes(self) -> Factor:
        """The factor whose kept terms, after the first, are the slopes that F tests are about."""
        if self.constant is None:
            return self.regression.factor
        return self.constant.centred

    def slope_contrasts(self) -> Doubled:
        """Row j combines the coefficients into the slope of term j."""
        if self.constant is None:
            return Doubled.of(np.eye(len(self.regression.kept)))
        return self.constant.slope_contrasts().T

    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self.sample, self.regression, self.covariance)
