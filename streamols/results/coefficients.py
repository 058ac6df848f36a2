"""The first part of a `Fit`: what was fitted, its coefficients, and their errors and tests."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from streamols.data.schema import label_of
from streamols.estimators.estimate import Estimate
from streamols.inference import figures
from streamols.inference.hypotheses import Test
from streamols.inference.uncertainty import Uncertainty
from streamols.kernels.ldl.doubled import Doubled
from streamols.results.contrasts import Hypothesis, read_hypotheses

PENALISED = "a penalised fit has no standard errors, so it cannot be tested"


class Coefficients:
    """`estimate` and `uncertainty` hold the unrounded numbers that every figure is read from."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate
        self._design = estimate.design
        self._regression = regression = estimate.regression
        self.terms = self._design.terms
        self.beta = np.where(regression.kept, regression.slopes.rounded(), np.nan)[
            self._design.shown
        ]

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return self.estimate.uncertainty()

    @property
    def target(self) -> Hashable:
        return label_of(self._design.target)

    @property
    def formula(self) -> str | None:
        """The formula, if there is one. That of a sub-model has only its own terms."""
        formula = self._design.schema.formula
        if formula is None:
            return None
        return formula.text_of_model(str(self.target), list(map(str, self._design.features)))

    @property
    def where(self) -> str | None:
        """The filter that the rows passed, if there is one."""
        where = self._design.schema.description.where
        return None if where is None else where.text

    @property
    def features(self) -> tuple[Hashable, ...]:
        """The columns that `predict` reads."""
        return tuple(self._design.columns)

    @property
    def reference(self) -> dict[Hashable, str]:
        """Each category's reference level."""
        return dict(self._design.references)

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self._regression.kept))

    @property
    def aliased(self) -> tuple[str, ...]:
        """The terms that the data cannot tell apart from earlier ones."""
        kept = self._regression.kept[self._design.shown]
        return tuple(term for term, is_kept in zip(self.terms, kept, strict=True) if not is_kept)

    @property
    def cov_type(self) -> str | None:
        """Which standard errors these are; None for a penalised fit, which has none."""
        return self.estimate.covariance.name

    @property
    def cluster_keys(self) -> tuple[Hashable, ...]:
        """The key columns that the errors are clustered by."""
        return self.estimate.covariance.keys

    @property
    def df_inference(self) -> float:
        """The degrees of freedom of tests and intervals."""
        return self.uncertainty.freedom

    @property
    def cov(self) -> np.ndarray:
        root = self._root_of_covariance()
        return root.T @ root

    @property
    def xtx_inv(self) -> np.ndarray:
        root = self._columns_of_terms(self._regression.basis())
        return root.T @ root

    @property
    def coef(self) -> dict[str, float]:
        return self._by_term(self.beta)

    @property
    def stderr(self) -> dict[str, float]:
        return self._by_term(self._errors)

    @property
    def tvalues(self) -> dict[str, float]:
        return self._by_term(figures.t_values(self.beta, self._errors))

    @property
    def pvalues(self) -> dict[str, float]:
        t = figures.t_values(self.beta, self._errors)
        return self._by_term(figures.two_sided_p(t, self.df_inference))

    @property
    def sequential_pvalues(self) -> dict[str, float]:
        """P-values that stay valid however often a growing stream is looked at."""
        squares = figures.t_values(self.beta, self._errors) ** 2
        return self._by_term(self.uncertainty.null.sequential_p(squares, 1))

    def conf_int(
        self, level: float = 0.95, sequential: bool = False
    ) -> dict[str, tuple[float, float]]:
        """Each term's confidence interval, as (low, high).

        Args:
            level: The share of samples whose interval covers the true coefficient.
            sequential: Widen the intervals to hold at every look at a growing stream at once.
        """
        with np.errstate(invalid="ignore"):
            margin = self.uncertainty.null.critical(level, sequential) * self._errors
        bounds = zip((self.beta - margin).tolist(), (self.beta + margin).tolist(), strict=True)
        return dict(zip(self.terms, bounds, strict=True))

    def test(self, hypothesis: Hypothesis, value: ArrayLike = 0.0) -> Test:
        """Test linear hypotheses, jointly, under this fit's covariance.

        Args:
            hypothesis: Text such as `"a - 2*b = 1, c = 0"`, the name of a category, a mapping of
                term to multiple, a list of those, or a matrix with a column for each term.
            value: The right-hand side of those that have none.
        """
        if self.cov_type is None:
            raise ValueError(PENALISED)
        contrasts, values = read_hypotheses(self._design, self._regression.kept, hypothesis, value)
        return self.uncertainty.test(Doubled.of(contrasts), values)

    def _columns_of_terms(self, root: Doubled) -> np.ndarray:
        """A root, rounded, with a column for each of `terms`; an aliased term's is NaN."""
        if not root.shape[0]:
            return np.full((1, len(self.terms)), np.nan)
        return np.where(self._regression.kept, root.rounded(), np.nan)[:, self._design.shown]

    def _root_of_covariance(self) -> np.ndarray:
        root = self._columns_of_terms(self.uncertainty.root)
        root[:, self.uncertainty.unmeasured[self._design.shown]] = np.nan
        return root

    @cached_property
    def _errors(self) -> np.ndarray:
        return np.hypot.reduce(self._root_of_covariance(), axis=0, initial=0.0)

    def _by_term(self, values: np.ndarray) -> dict[str, float]:
        return dict(zip(self.terms, values.tolist(), strict=True))
