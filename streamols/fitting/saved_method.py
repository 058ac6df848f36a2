"""Which of the choices that a state saved still apply when it is opened again."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from streamols.data.method import Method
from streamols.models.model import Model
from streamols.sources.selection import HeaderIndex
from streamols.sources.source_columns import as_text


def without_report(saved: Method) -> Method:
    """Only the estimator, as a prediction needs it."""
    return replace(without_tests(saved), level=Method.level)


def without_tests(saved: Method) -> Method:
    """Only the estimator and the level of its intervals."""
    return replace(saved, tests=(), anova=False, vif=False, sequential=False)


def for_sub_model(
    saved: Method, model: Model, target: str | None, features: Sequence[str] | None
) -> Method:
    """Without the hypotheses about the whole model, or the references of absent features."""
    if not target and not features:
        return saved
    names = as_text(model.features)
    chosen: set[Hashable] = set(HeaderIndex(names).resolve_names(features or names))
    reference = {name: level for name, level in saved.reference.items() if name in chosen}
    return replace(saved, tests=(), reference=reference)
