"""Which columns of the sums a fit uses, in what order, and under what names."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Self

import numpy as np

from streamols.data.schema import Label, Schema, label_of
from streamols.data.values import to_label
from streamols.errors import suggestion
from streamols.kernels.ldl.one_solve import Factor
from streamols.kernels.limits import SMALLEST_SUM
from streamols.state.gram import Gram
from streamols.state.sums import Sums

Reference = Mapping[Hashable, object] | None

_SLIGHT = 2.0**-40


@dataclass(frozen=True)
class Design:
    """The terms of one fit. `choose_design` lists every level, and `for_rows` narrows them.

    Attributes:
        order: The columns of the sums: the constant's, the terms', and the target's.
        names, owners: The name and the feature of each of those but the target. The constant is
            always there, but is a term only with an intercept.
        labels: Every level of each category.
        references: The level that each category leaves out.
        seen: The levels that have rows, which are those that a prediction may have.
        complete: The categories that no row lacks.
    """

    schema: Schema
    features: list[Hashable]
    target: Hashable
    order: np.ndarray
    names: list[str]
    owners: list[Hashable]
    labels: dict[Hashable, list[str]]
    references: dict[Hashable, str] = field(default_factory=dict)
    seen: frozenset[tuple[Hashable, Label]] = frozenset()
    complete: frozenset[Hashable] = frozenset()

    @property
    def intercept(self) -> bool:
        return self.schema.description.intercept

    @property
    def shown(self) -> slice:
        """The part of `names` that are terms."""
        return slice(0 if self.intercept else 1, len(self.names))

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(self.names[self.shown])

    @property
    def columns(self) -> list[Hashable]:
        """The columns of a new row that a prediction reads."""
        return [label_of(name) for name in self.features]

    @property
    def sources(self) -> list[Hashable]:
        """For each term but the constant, the feature of the sums that gives its value."""
        numbers = self.schema.numbers
        columns = self.order[1:-1].tolist()
        return [
            numbers[column - 1] if column <= len(numbers) else owner
            for column, owner in zip(columns, self.owners[1:], strict=True)
        ]

    @property
    def numbers(self) -> list[Hashable]:
        """The numeric ones among `sources`."""
        return [name for name in self.sources if name in self.schema.columns]

    @property
    def categories(self) -> list[Hashable]:
        """The features of the sums whose level must be known for a prediction."""
        return list(self.labels)

    def feature_called(self, name: Hashable) -> Hashable:
        """The one among `features` that a user means, if it stands for a set of terms."""
        return name if name in self.labels else None

    def category_called(self, name: Hashable) -> Hashable:
        """The one among `labels` that a user means."""
        if name not in self.labels:
            hint = suggestion(name, self.labels)
            raise ValueError(f"reference names {name!r}, not a category of this fit{hint}")
        return name

    def span(self, feature: Hashable) -> slice:
        """Where a feature's terms sit in `names`."""
        count = self.owners.count(feature)
        start = self.owners.index(feature) if count else 0
        return slice(start, start + count)

    def factor(self, gram: Gram, ridge: float = 0.0) -> Factor:
        """The factor of the terms and the target."""
        return gram.factor(self.order, intercept=self.intercept, ridge=ridge)

    def unused_levels(
        self,
        filled: np.ndarray,
        weights: np.ndarray,
        *,
        penalised: bool,
        reference: Reference = None,
    ) -> np.ndarray:
        """For each row of counts and of weights by column, which of `names` to leave out.

        These are the levels with no rows, and each category's reference. A category that some
        sparse rows lack needs no reference: those rows are it.
        """
        counts = filled[:, self.order[:-1]]
        weights = weights[:, self.order[:-1]]
        out = np.zeros(counts.shape, bool)
        slots = np.arange(len(counts))
        has_constant = np.full(len(counts), self.intercept)
        chosen = self._reference_places(reference)
        for feature, labels in self.labels.items():
            span = self.span(feature)
            out[:, span] = are_empty(counts, weights, span)
            if labels and not penalised:
                complete = self._is_complete(span, counts, weights)
                first = reference_among(counts, weights, span, chosen.get(feature))
                out[slots, span.start + first] |= complete & has_constant
                has_constant |= complete
        return out

    def _is_complete(self, span: slice, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Whether all rows, or all but a slight weight of them, have one of a category's levels."""
        complete = counts[:, span].sum(axis=1) >= counts[:, 0] * (1 - 1e-12)
        complete |= not self.schema.description.sparse
        return complete | (weights[:, 0] - weights[:, span].sum(axis=1) < _SLIGHT * weights[:, 0])

    def _reference_places(self, reference: Reference) -> dict[Hashable, int]:
        places = {}
        for name, level in (reference or {}).items():
            feature = self.category_called(name)
            label = to_label(level, feature)
            labels = self.labels[feature]
            if label not in labels:
                raise ValueError(f"{feature!r} has no level {label!r}{suggestion(label, labels)}")
            places[feature] = labels.index(label)
        return places

    def for_rows(
        self, sums: Sums, *, penalised: bool = False, reference: Reference = None
    ) -> Design:
        """The design for one slot's rows: only the levels they have, less the references."""
        if not self.labels and not reference:
            return self
        weights = sums.diagonal
        unused = self.unused_levels(sums.filled, weights, penalised=penalised, reference=reference)
        counts = sums.filled[:, self.order[:-1]]
        weights = weights[:, self.order[:-1]]
        keep = ~unused[0]
        present = ~are_empty(counts, weights, slice(None))[0]
        complete = [
            feature
            for feature in self.labels
            if self._is_complete(self.span(feature), counts, weights)[0]
        ]
        seen = set()
        references = {}
        for feature, labels in self.labels.items():
            for at, label in enumerate(labels, self.span(feature).start):
                if present[at]:
                    seen.add((feature, label))
                    if not keep[at]:
                        references[feature] = label
        return replace(
            self.keeping(keep),
            references=references,
            seen=frozenset(seen),
            complete=frozenset(complete),
        )

    def keeping(self, keep: np.ndarray) -> Self:
        """With only some of `names`."""
        return replace(
            self,
            order=self.order[np.append(keep, True)],
            names=list(compress(self.names, keep)),
            owners=list(compress(self.owners, keep)),
        )


def are_empty(counts: np.ndarray, weights: np.ndarray, levels: slice | list[int]) -> np.ndarray:
    """For each row of counts and of weights by column, whether some levels have no rows."""
    return (counts[:, levels] <= 0.0) | (weights[:, levels] <= SMALLEST_SUM)


def reference_among(
    counts: np.ndarray, weights: np.ndarray, levels: slice | list[int], chosen: int | None = None
) -> np.ndarray:
    """The place of the reference among some levels: the `chosen` one, or else the first.

    A level with next to no weight is passed over, since the others would add up to the constant.
    """
    is_slight = are_empty(counts, weights, levels) | (weights[:, levels] < _SLIGHT * weights[:, :1])
    first = np.argmin(is_slight, axis=1)
    return first if chosen is None else np.where(is_slight[:, chosen], first, chosen)
