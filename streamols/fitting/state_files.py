"""Saved states as files: opening one, its lock, continuing it, and merging several."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamols.data.description import NAMES_THE_COLUMNS, SHAPES_THE_SUMS, Description
from streamols.data.spans import Unit
from streamols.errors import OptionSpelling, StateError, as_argument
from streamols.models.accumulator import Accumulator
from streamols.models.grouped import Grouped
from streamols.models.model import Mergeable, load, merge
from streamols.sources.files.file_mark import digest
from streamols.sources.source_columns import as_text
from streamols.sources.time_units import refuse_unless_seconds

_WRITTEN_OUT = ("formula", "where")
_MUST_AGREE = (*NAMES_THE_COLUMNS, *SHAPES_THE_SUMS)


@contextmanager
def sole_writer(path: str) -> Iterator[None]:
    """Hold a state's lock. The system lets go of it when the process ends, however it ends."""
    from filelock import FileLock, Timeout

    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise ValueError(f"{path}: there is no folder {target.parent}")
    lock = FileLock(target.with_name(f".{target.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(f"{path} is being written by another streamols") from None
    try:
        for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"):
            draft.unlink()  # left by a run that was killed while saving
        yield
    finally:
        lock.release()


def _load_traceably(path: str) -> Accumulator | Grouped:
    """A saved model. If its rows came from no source, its ledger names the saved file instead.

    A later merge can then tell that it has been given the same state twice.
    """
    model = load(path)
    ledger = model.ledger
    has_sources = ledger.files or ledger.partitions or ledger.states
    if not has_sources and (model.nobs or model.n_missing):
        model.add(None, replace(ledger, states=(digest(Path(path).read_bytes()),)))
    return model


def continue_state(
    path: str, asked: Description, spell: OptionSpelling = as_argument
) -> Accumulator | Grouped:
    """The saved model, ready for more rows, and with the method that is now asked for.

    Args:
        path: The state.
        asked: Must agree with the state's own description. Patterns that are typed as they were
            at first keep the meaning that they had then.
        spell: How a message writes an option.
    """
    model = _load_traceably(path)
    try:
        model.describe_as(_continued_description(model, asked, spell))
    except ValueError as error:
        raise StateError(f"cannot continue {path}: {error}") from None
    return model


def _continued_description(
    model: Accumulator | Grouped, asked: Description, spell: OptionSpelling
) -> Description:
    saved = model.description
    has_unnamed_targets = len(model.targets) > 1 and saved.formula is None
    if has_unnamed_targets or saved.sparse or not isinstance(model, Mergeable):
        raise StateError("it is sparse, a window, or has several targets")
    if isinstance(model, Grouped) and not model.key_names:
        raise StateError("its keys have no column names")
    if saved.formula is not None:
        asked = asked.with_dot(saved.formula.dot or ())
    _require_agreement(saved, asked, _WRITTEN_OUT, spell)
    if not saved.reads_raw_rows:  # its targets, weights and times were passed beside its features
        saved = replace(saved, features=model.features).with_columns(
            as_text(model.targets) or asked.targets,
            weight=asked.weight,
            time=asked.time,
            time_unit=asked.time_unit,
            keys=saved.keys,
        )
    if saved.patterns == (asked.features, asked.categories):
        asked = replace(asked, features=saved.features, categories=saved.categories)
    _require_agreement(saved, asked, _MUST_AGREE, spell)

    # Format version 1 did not record whether a half-life had a unit. One that has it now must
    # suit the times all the same.
    if Unit.SECONDS in asked.time_units - saved.time_units:
        refuse_unless_seconds(saved, np.array([model.state().latest_time]), spell)
        saved = replace(saved, time_units=frozenset([Unit.SECONDS]))
    return replace(saved, method=asked.method)


def merge_state_files(
    paths: Sequence[str], output: str, spell: OptionSpelling = as_argument
) -> Accumulator | Grouped:
    """Add up states that hold different rows, and save the total.

    Args:
        paths: The states. The total is solved as the first one was.
        output: Where to save it. That may be one of them, or any other state, but no other file.
        spell: How a message writes an option.
    """
    with sole_writer(output):
        if Path(output).exists() and output not in paths:
            load(output)  # refuses what is not a state
        total = _load_traceably(paths[0])
        earlier = paths[0]
        for path in paths[1:]:
            part = _load_traceably(path)
            try:
                _require_same_model(total, part, spell)
                total = merge([total, part])
            except ValueError as error:
                raise StateError(f"{path} cannot merge with {earlier}: {error}") from None
            earlier = "the states before it"
        total.save(output)
    return total


def _require_same_model(
    first: Accumulator | Grouped, second: Accumulator | Grouped, spell: OptionSpelling
) -> None:
    if not (first.description.reads_raw_rows and second.description.reads_raw_rows):
        return
    attributes = [*_WRITTEN_OUT, *_MUST_AGREE]
    # Text is a category whether or not it was declared one.
    if set(first.state().schema.level_columns) == set(second.state().schema.level_columns):
        attributes.remove("categories")
    _require_agreement(first.description, second.description, attributes, spell)


def _require_agreement(
    first: Description, second: Description, attributes: Iterable[str], spell: OptionSpelling
) -> None:
    for attribute in first.differences(second, attributes):
        values = [getattr(description, attribute) for description in (first, second)]
        if isinstance(values[0], bool):
            raise StateError(f"they differ in {spell(attribute)}")
        raise StateError(f"they differ in {spell(attribute)}: {' and '.join(map(_shown, values))}")


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        value = ",".join(map(str, value))
    return str(value or "none")
