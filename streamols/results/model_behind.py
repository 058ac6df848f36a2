"""The way back from a result to the model that it was solved from."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self


class HasModelBehind:
    """Models live a layer above, so a model that is solved says how its snapshot is to be made.

    Attributes:
        n_bad: The bad rows that were skipped while the model was read.
    """

    n_bad = 0
    _make_model: Callable[[], object] | None = None

    def solved_from(self, make_model: Callable[[], object], n_bad: int = 0) -> Self:
        """`make_model` is called only if `state` is asked for."""
        self._make_model = make_model
        self.n_bad = n_bad
        return self

    @cached_property
    def state(self) -> Any:
        """The `Accumulator` or `Grouped` as it was when solved. Add it, save it or update it."""
        if self._make_model is None:
            raise AttributeError(
                "only a fit from so.fit, or from solving an Accumulator or a Grouped, has a state"
            )
        return self._make_model()
