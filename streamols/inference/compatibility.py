"""Which estimators, errors and reports go together, and with which sums.

Every interface asks here, and passes a `spell` so that a message names its own options.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

from streamols.data.description import Description
from streamols.data.method import Method
from streamols.errors import OptionSpelling, as_argument
from streamols.inference.robust_kinds import COVARIANCE_KINDS, ROBUST_KINDS

_NO_ERRORS = "a penalised fit has no standard errors"
_PAIRED_OPTIONS = ("endogenous", "instruments")


def check_method(
    method: Method, description: Description, spell: OptionSpelling = as_argument
) -> None:
    """Refuse, before any row is read, a method that a new model could not be solved by.

    The description may be the one before `description_for` or after it. If it is robust, that
    counts as asking for robust errors. For a model that exists already, use `check_solvable`.
    """
    _refuse(_conflicts(method, spell))
    if description.robust and (_key(method) or is_penalised(method)):
        raise ValueError(_excludes(_estimators(method, spell)[0], _error_options(spell)))
    check_solvable(method, description_for(method, description), spell)


def check_solvable(
    method: Method, description: Description, spell: OptionSpelling = as_argument
) -> None:
    """Refuse a method that the sums of an existing model cannot give."""
    _refuse(_conflicts(method, spell))
    _refuse(_conflicts_with_keys(method, description.keys, spell))
    check_estimator(method, description, spell)
    if method.sequential and description.half_life:
        raise ValueError(_excludes(spell("sequential"), spell("half_life")))


def check_estimator(
    method: Method, description: Description, spell: OptionSpelling = as_argument
) -> None:
    """Refuse an estimator and errors that do not go together, or that the sums cannot give."""
    if method.cov not in (None, *COVARIANCE_KINDS):
        *others, last = map(repr, COVARIANCE_KINDS)
        raise ValueError(f"cov must be {', '.join(others)} or {last}, not {method.cov!r}")
    _refuse(_conflicts_of_errors(method, spell))
    if description.half_life:
        _refuse(_conflicts_with_decay(method, spell))
    if method.cov in ROBUST_KINDS and not description.robust:
        raise ValueError(f"robust errors need a state that was fitted with {spell('robust', True)}")
    if method.absorb and not method.cluster and covariance_kind(method, description) != "classical":
        raise ValueError(
            "robust errors with fixed effects are not supported, since they are inconsistent for "
            f"short groups; cluster by the groups, or ask for {spell('cov', 'classical')}"
        )


def check_penalty(value: float, name: str) -> float:
    if isinstance(value, str) or not 0 <= value < 1e300:
        raise ValueError(f"{name} must be a finite number that is not negative, not {value!r}")
    return float(value)


def refuse_decay(description: Description, what: str) -> None:
    """For an analysis that needs every row at its full weight."""
    if description.half_life:
        raise ValueError(f"{what} is not supported for a state with a half-life")


def covariance_kind(method: Method, description: Description) -> str:
    """The errors that were asked for, or else the default: HC1 wherever the sums can give it."""
    if method.cov is not None:
        return method.cov
    if description.robust and not is_penalised(method):
        return "HC1"
    return "classical"


def is_penalised(method: Method) -> bool:
    return bool(method.ridge) or method.alpha is not None


def description_for(method: Method, description: Description) -> Description:
    """The description with what a method needs accumulated: features, a key or fourth moments."""
    features = description.features
    if description.formula:  # which has every term already, and may have its own instruments
        if description.formula.instruments:
            own = description.method
            method = replace(method, endogenous=own.endogenous, instruments=own.instruments)
    elif features is not None:
        features = tuple(dict.fromkeys([*features, *method.endogenous, *method.instruments]))
    keys = description.keys
    if not keys and _key(method):
        keys = (_key(method),)
    robust = description.robust or method.cov in ROBUST_KINDS
    return replace(description, features=features, keys=keys, robust=robust, method=method)


def overridden(saved: Method, given: Mapping[str, Any]) -> Method:
    """The choices that were `given`, with each saved choice that does not conflict with them.

    `given` holds only what the user chose, under the names of the fields of `Method`.

    >>> method = overridden(Method(cov="HC1", level=0.9), {"ridge": 2.0})
    >>> method.ridge, method.cov, method.level
    (2.0, None, 0.9)
    """
    method = Method(**given)
    singles = [(field.name,) for field in fields(Method) if field.name not in _PAIRED_OPTIONS]
    for names in [_PAIRED_OPTIONS, *singles]:
        choices = {name: getattr(saved, name) for name in names if name not in given}
        trial = replace(method, **choices)
        if set(_conflicts(trial, as_argument)) <= set(_conflicts(method, as_argument)):
            method = trial
    return method


def with_saved_defaults(
    saved: Method,
    features: tuple[Hashable, ...] | None,
    *,
    ridge: float | None = None,
    reference: Mapping[Hashable, object] | None = None,
    cov: str | None = None,
) -> Method:
    """The method of a call to `solve`. What it passes as None comes from the saved method."""
    given: dict[str, Any] = {}
    if ridge is not None:
        given["ridge"] = check_penalty(ridge, "ridge")
    if reference is not None:
        given["reference"] = reference
    if cov is not None:
        given["cov"] = cov
    if not (saved.ridge or saved.reference or saved.cov):
        return Method(**given)
    levels = {
        category: level
        for category, level in saved.reference.items()
        if features is None or category in features
    }
    return overridden(Method(reference=levels, ridge=saved.ridge, cov=saved.cov), given)


def _refuse(conflicts: Iterator[str]) -> None:
    for message in conflicts:
        raise ValueError(message)


def _excludes(one: str, other: str) -> str:
    return f"{one} cannot be combined with {other}"


def _error_options(spell: OptionSpelling) -> str:
    return f"{spell('cov')} or {spell('robust')}"


def _key(method: Method) -> str | None:
    return method.cluster or method.absorb


def _estimators(method: Method, spell: OptionSpelling) -> list[str]:
    """The options that ask for something other than ordinary least squares."""
    options = []
    if method.ridge:
        options.append("ridge")
    if method.alpha is not None:
        options.append("alpha")
    if method.cluster:
        options.append("cluster")
    elif method.absorb:
        options.append("absorb")
    if method.instruments:
        options.append("instruments")
    return [spell(option) for option in options]


def _conflicts(method: Method, spell: OptionSpelling) -> Iterator[str]:
    """A message for each way in which a method is at odds with itself."""
    if method.cluster and method.absorb and method.cluster != method.absorb:
        yield f"{spell('cluster')} and {spell('absorb')} must name the same key"
    if bool(method.endogenous) != bool(method.instruments):
        yield f"{spell('endogenous')} and {spell('instruments')} need each other"
    if method.alpha is None and (method.l1_ratio is not None or method.standardize):
        yield f"{spell('l1_ratio')} and {spell('standardize')} need {spell('alpha')}"
    estimators = _estimators(method, spell)
    for other in estimators[1:]:
        yield _excludes(estimators[0], other)
    yield from _conflicts_of_errors(method, spell)
    if is_penalised(method):
        yield from _conflicts_with_penalty(method, estimators[0], spell)
    if method.sequential and method.anova:
        yield _excludes(spell("sequential"), spell("anova"))


def _conflicts_of_errors(method: Method, spell: OptionSpelling) -> Iterator[str]:
    if method.cov is None:
        return
    is_robust = method.cov in ROBUST_KINDS
    if method.cluster:
        cause = "errors are clustered or of another kind, not both"
    elif is_robust and is_penalised(method):
        cause = _NO_ERRORS
    elif is_robust and method.absorb:
        cause = "with fixed effects, errors are classical or clustered"
    else:
        return
    yield f"{_excludes(_estimators(method, spell)[0], _error_options(spell))}: {cause}"


def _conflicts_with_penalty(method: Method, penalty: str, spell: OptionSpelling) -> Iterator[str]:
    """The choices that a penalised fit would have to ignore."""
    if method.cov == "classical":
        yield f"{_excludes(penalty, _error_options(spell))}: {_NO_ERRORS}"
    if method.reference:
        yield f"{penalty} keeps every level, so it takes no {spell('reference')}"
    reports = {
        "test": method.tests,
        "anova": method.anova,
        "vif": method.vif,
        "sequential": method.sequential,
    }
    for option, is_asked in reports.items():
        if is_asked:
            yield _excludes(spell(option), penalty)


def _conflicts_with_keys(
    method: Method, keys: tuple[Hashable, ...], spell: OptionSpelling
) -> Iterator[str]:
    key = _key(method)
    if key and keys != (key,):
        grouping = "not grouped"
        if keys:
            grouping = f"grouped by {','.join(map(str, keys))}"
        option = spell("cluster" if method.cluster else "absorb", key)
        yield f"{option} needs rows grouped by it; these are {grouping}"
    if keys and (method.instruments or method.alpha is not None):
        yield _excludes(_estimators(method, spell)[0], spell("by"))


def _conflicts_with_decay(method: Method, spell: OptionSpelling) -> Iterator[str]:
    if _key(method) or method.instruments:
        conflict = _excludes(_estimators(method, spell)[0], spell("half_life"))
        yield f"{conflict}: it is not supported under decay"
    if method.cov in ROBUST_KINDS:
        yield _excludes(spell("half_life"), "robust errors")
