"""`so.fit`: a formula and any source in, and a fit out."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from streamols.analyses.by_method import solve_by_method
from streamols.data.description import SHAPES_THE_SUMS, Description
from streamols.data.names import Names, name_list
from streamols.errors import DataError, suggestion
from streamols.fitting.fit_run import CHECKPOINT_SECONDS, open_fit_run
from streamols.fitting.object_run import model_of_object
from streamols.fitting.progress import Display
from streamols.fitting.usable_rows import no_row_is_usable
from streamols.inference.compatibility import check_method, check_penalty, description_for
from streamols.models.accumulator import Accumulator
from streamols.models.grouped import Grouped
from streamols.results.fit import Fit
from streamols.results.group_fits import GroupFits
from streamols.sources.any_source import log_notice, open_data
from streamols.sources.feed import total_size
from streamols.sources.objects.object_source import ObjectSource
from streamols.sources.objects.recognition import DataLike, Location
from streamols.sources.settings import Settings
from streamols.sources.source import Source

_FOR_THE_SUMS = (*SHAPES_THE_SUMS, "time_unit")
_FOR_SOLVING = ("reference", "ridge", "alpha", "l1_ratio", "standardize", "absorb")
_FOR_READING = tuple(
    field.name for field in fields(Settings) if field.name not in ("spell", "keep_bad_rows")
)
_OPTIONS = (*_FOR_THE_SUMS, *_FOR_SOLVING, *_FOR_READING, "checkpoint", "progress")
_NAMED_ARGUMENTS = ("weight", "time", "by", "cov", "cluster", "state")
_NAMES_ELSEWHERE = {"cov_type": "cov", "vcov": "cov", "subset": "where", "groups": "cluster"}


def fit(
    formula: str,
    data: DataLike,
    *,
    where: str | None = None,
    weight: str | None = None,
    time: str | None = None,
    by: Names | None = None,
    cov: str | None = None,
    cluster: str | None = None,
    state: Location | None = None,
    **options: Any,
) -> Any:
    """Fit a formula to data of any size, in one pass and bounded memory.

    Args:
        formula: Such as "log(fare) ~ log(miles) * borough + C(hour)".
        data: A frame or a mapping of columns; a path, glob, folder or URL, or a list of them; a
            Polars LazyFrame; an Arrow dataset or stream; a DuckDB relation; a DB-API cursor; or
            any iterable of tables or of dicts.
        where: Use only the rows that pass this filter, such as "miles > 0".
        weight: The column of weights.
        time: The column of times, for a `half_life`.
        by: One or more columns. Each of their values gets a fit of its own.
        cov: "classical", "HC0" or "HC1".
        cluster: The column by which errors are clustered.
        state: A file to continue from, if it exists, and to save to as the work goes on. The same
            call can then be made again after any interruption, and each row counts once.
        **options: Those of `Accumulator`, such as `half_life`; those for solving, which are
            `reference`, `ridge`, `alpha`, `l1_ratio`, `standardize` and `absorb`; those for
            reading files, such as `sep` and `missing`; `skip_bad=True`, to count bad rows in
            `n_bad` and go on; `checkpoint`, the seconds between saves; and `progress=False`.

    Returns:
        A `Fit`, or with `by` a mapping of key to `Fit`. Its `state` is the model behind it, which
        can be added to another, saved or updated. Several targets give a dict by target.

    Raises:
        DataError: If a row is bad, or none is usable.

    Example:
        >>> import streamols as so
        >>> rows = {"x": [1, 2, 3, 4, 5, -9], "y": [2, 4, 5, 4, 5, 0]}
        >>> so.fit("y ~ x", rows, where="x > 0").coef
        {'Intercept': 2.2, 'x': 0.6}
    """
    for name in options:
        if name not in _OPTIONS:
            known = [*_NAMED_ARGUMENTS, *_OPTIONS]
            meant = _NAMES_ELSEWHERE.get(name, name)
            raise TypeError(f"fit has no option {name!r}{suggestion(meant, known)}")
    if not isinstance(formula, str):
        raise TypeError("the first argument is the formula, as in fit('y ~ x', data)")
    _check_column_options(options | {"weight": weight, "time": time, "cluster": cluster, "by": by})
    description = Description.checked(
        formula=formula, where=where, weight=weight, time=time, **_among(options, _FOR_THE_SUMS)
    )
    if not description.targets:
        raise ValueError(f"the formula needs a target, as in 'y ~ x', but is {formula!r}")
    if by is not None:
        description = description.with_keys(name_list(by))
    solving = _among(options, _FOR_SOLVING) | {"cov": cov, "cluster": cluster}
    description = _with_method(description, solving)

    reading = _among(options, _FOR_READING)
    settings = Settings(**reading)
    source = open_data(data, settings)
    is_hidden = not options.get("progress", True)
    if isinstance(source, ObjectSource):
        _refuse_options_for_files(source, reading, state)
        with Display(source.length, hidden=is_hidden) as display:
            model = model_of_object(description, source, settings, display.advance)
    else:
        checkpoint = options.get("checkpoint", CHECKPOINT_SECONDS)
        with Display(total_size(source), hidden=is_hidden) as display:
            model = _model_of_files(description, source, settings, state, checkpoint, display)
    return _solved(model)


def _among(options: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: options[name] for name in names if options.get(name) is not None}


def _check_column_options(options: Mapping[str, Any]) -> None:
    """Refuse what other libraries take in these places, which is often a column's values."""
    for option in ("weight", "time", "cluster", "absorb"):
        if not isinstance(options.get(option), str | None):
            raise TypeError(f"{option}= takes the name of one column")
    if hasattr(options["by"], "dtype"):
        raise TypeError("by= takes the name of a column, or a list of names")
    kind = options.get("weights")
    if not (kind is None or (isinstance(kind, str) and kind in ("precision", "frequency"))):
        raise ValueError(
            "weights= is 'precision' or 'frequency'; name the column of weights with weight="
        )
    if not isinstance(options.get("reference"), Mapping | None):
        raise TypeError("reference= maps a column to its level, as in {'arm': 'placebo'}")


def _with_method(description: Description, choices: dict[str, Any]) -> Description:
    for option in ("cluster", "absorb"):
        if description.keys and choices.get(option) is not None:
            raise ValueError(f"by= gives a fit for each key, but {option}= gives one fit; keep one")
    for option in ("ridge", "alpha"):
        if option in choices:
            choices[option] = check_penalty(choices[option], option)
    method = replace(description.method, **choices)
    check_method(method, description)
    return description_for(method, description)


def _refuse_options_for_files(
    source: ObjectSource, reading: Mapping[str, object], state: Location | None
) -> None:
    if state is not None:
        raise ValueError(
            f"state= cannot tell which rows of {source.name} it has already, so they could count "
            "twice; pass the files themselves, or keep the model with fit.state.save(path) and "
            "add only new rows with so.load(path).update_many(data)"
        )
    for option in reading:
        if option != "skip_bad":
            raise ValueError(f"{option}= is for reading files, but the data are {source.name}")


def _model_of_files(
    description: Description,
    sources: Sequence[Source],
    settings: Settings,
    state: Location | None,
    checkpoint: float,
    display: Display,
) -> Accumulator | Grouped:
    path = None if state is None else os.fspath(state)
    with open_fit_run(
        description, sources, settings, log_notice, path, checkpoint, may_be_saved_later=True
    ) as run:
        model = run.read(lambda: False, display.advance)
    if not model.nobs:
        raise DataError(no_row_is_usable([], has_state=False))
    return model


def _solved(model: Accumulator | Grouped) -> Fit | GroupFits | dict[Hashable, Fit | GroupFits]:
    fits = {}
    for target in model.targets:
        solved = solve_by_method(model, model.description.method, target=str(target))
        fits[target] = solved.solved_from(model.copy, model.ledger.n_bad)
    if len(fits) > 1:
        return fits
    return fits[model.targets[0]]
