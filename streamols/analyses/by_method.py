"""Solving a model in whichever way a `Method` says."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from streamols.analyses.elastic_net import elastic_net
from streamols.analyses.pooled import pooled
from streamols.analyses.two_stage import iv
from streamols.data.method import Method
from streamols.errors import OptionSpelling, as_argument
from streamols.inference.compatibility import check_solvable, covariance_kind
from streamols.models.grouped import Grouped
from streamols.models.single import SingleModel
from streamols.results.fit import Fit
from streamols.results.group_fits import GroupFits
from streamols.sources.selection import HeaderIndex


def solve_by_method(
    model: SingleModel | Grouped,
    method: Method,
    *,
    target: str | None = None,
    features: Iterable[str] | None = None,
    spell: OptionSpelling = as_argument,
) -> Fit | GroupFits:
    """Solve a model by this method alone; see `overridden` to start from the one that it saved.

    Args:
        model: An `Accumulator`, a `Window` or a `Grouped`.
        method: The estimator and its errors.
        target: A sub-model's target. Names are matched as in a file's header.
        features: A sub-model's features, or patterns such as "lag_*".
        spell: How a message writes an option.

    >>> import streamols as so
    >>> acc = so.Accumulator(["x"])
    >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> solve_by_method(acc, Method(ridge=2.0)).coef["x"]
    0.5
    """
    description = model.description
    if isinstance(model, Grouped):
        unnamed_key = method.cluster or method.absorb or "key"
        description = replace(description, keys=model.key_names or (unnamed_key,))
    check_solvable(method, description, spell)

    columns = HeaderIndex(str(name) for name in (*model.features, *model.targets))
    if target:
        target = columns.resolve_names([target])[0]
    others = HeaderIndex(name for name in map(str, model.features) if name != target)
    chosen = others.resolve_names(features or ()) or None
    reference: dict[Hashable, object] = dict(method.reference)

    if isinstance(model, Grouped):
        if method.cluster or method.absorb:
            return pooled(
                model,
                cluster=bool(method.cluster),
                fixed_effects=bool(method.absorb),
                features=chosen,
                target=target,
                reference=reference,
                cov=method.cov,
            )
    elif method.alpha is not None:
        return elastic_net(
            model,
            method.alpha,
            0.5 if method.l1_ratio is None else method.l1_ratio,
            standardize=method.standardize,
            features=chosen,
            target=target,
        )
    elif method.instruments:
        return iv(
            model,
            endogenous=columns.resolve_names(method.endogenous),
            instruments=columns.resolve_names(method.instruments),
            features=chosen,
            target=target,
            reference=reference,
            cov=method.cov,
        )
    cov = covariance_kind(method, description)
    return model.solve(chosen, target=target, ridge=method.ridge, reference=reference, cov=cov)
