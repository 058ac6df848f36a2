"""Saved states on any of Beam's file systems, in the format that `streamols.load` opens."""

from __future__ import annotations

import os
from collections.abc import Hashable
from functools import reduce
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from streamols.data.description import Description
from streamols.data.draft import union
from streamols.data.names import Names, name_list
from streamols.data.row_screen import settled_schema
from streamols.errors import DataError, StateError
from streamols.models.accumulator import Accumulator
from streamols.models.grouped import Grouped
from streamols.models.model import Model, from_bytes
from streamols.state.ledger import NOTHING_READ, Ledger
from streamols.state.saved import envelope
from streamols.state.saved.envelope import FilePath


def read_state(path: FilePath) -> Any:
    """Open a saved `Accumulator`, `Grouped` or `Window`.

    Args:
        path: A local path, or a URL such as `gs://...`.

    Example:
        read_state("monday.ols").solve()
    """
    with FileSystems.open(os.fspath(path), compression_type=CompressionTypes.UNCOMPRESSED) as file:
        try:
            start = file.read(len(envelope.MAGIC))
            envelope.check_magic(start)  # before reading what may be gigabytes of data
            return from_bytes(start + file.read())
        except StateError as error:
            raise StateError(f"{path}: {error}") from None


def write_state(model: Model, path: FilePath) -> str:
    """Save a model so that a reader, or a retry, never meets half of it. Returns the path.

    Args:
        model: An `Accumulator`, `Grouped` or `Window`.
        path: A local path, whose folders are made if need be, or a URL such as `gs://...`.

    Example:
        fits | beam.MapTuple(lambda key, acc: write_state(acc, f"fits/{key}.ols"))
    """
    path = os.fspath(path)
    if FileSystems.get_scheme(path) is None:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)  # noqa: PTH103, PTH120
        model.save(path)
    else:  # an object store shows a file only once it is complete
        data = model.to_bytes()
        with FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED) as file:
            file.write(data)
    return path


class ReadState(beam.PTransform):
    """A PCollection of one saved model. Flatten it with new rows to merge onto it.

    Args:
        path: A local path, or a URL such as `gs://...`.

    Example:
        (pipeline | ReadState("monday.ols"), rows) | beam.Flatten() | FitGlobally("y", ["x"])
    """

    def __init__(self, path: FilePath) -> None:
        super().__init__()
        self._path = os.fspath(path)

    def expand(self, pipeline: Any) -> Any:
        model = pipeline | beam.Create([self._path]) | beam.Map(read_state)
        model.state_path = self._path  # for `check_saved_states`
        return model


def check_saved_states(elements: beam.PCollection, description: Description) -> None:
    """Refuse at launch a state of some other model that comes straight from `ReadState`."""
    path = getattr(elements, "state_path", None)
    if path is not None and FileSystems.exists(path):  # it may be written before the job runs
        try:
            union(read_state(path).state().schema, settled_schema(description))
        except StateError as error:
            raise StateError(f"cannot merge onto {path}: {error}") from None
    step = elements.producer
    if step is not None and isinstance(step.transform, beam.Flatten):
        for source in step.inputs:
            check_saved_states(source, description)


class WriteState(beam.PTransform):
    """Saves the result of `FitGlobally` as an `Accumulator`, or of `FitPerKey` as one `Grouped`.

    The output is the path. For a state from each window or pane, call `write_state` in a `Map`.
    A fit with no rows fails the job, and is not saved.

    Args:
        path: A local path, or a URL such as `gs://...`.
        by: The names of the key columns. Straight after `FitPerKey`, they default to its own.

    Example:
        rows | FitPerKey("y", ["x"], by="shop") | WriteState("monday.ols")
    """

    def __init__(self, path: FilePath, by: Names | None = None) -> None:
        super().__init__()
        self._path = os.fspath(path)
        self._key_names = () if by is None else name_list(by)

    def expand(self, fits: Any) -> Any:
        if not fits.windowing.is_default():
            raise ValueError(
                "each window or pane would overwrite the last: call write_state in a Map, "
                "with a path for each"
            )
        key_names = self._key_names or getattr(fits, "key_names", ())
        once = fits.pipeline | beam.Create([self._path])
        return once | beam.Map(_write, beam.pvalue.AsList(fits), key_names)


def _write(path: str, fits: Any, key_names: Any) -> str:
    is_whole = len(fits) == 1 and isinstance(fits[0], Model)
    model = fits[0] if is_whole else _as_groups(fits, key_names)
    if not model.nobs:
        raise DataError(f"the fit has no rows, so {path} is left as it was; check the input")
    return write_state(model, path)


def _as_groups(
    fits: list[tuple[Hashable, Accumulator]], key_names: tuple[Hashable, ...]
) -> Grouped:
    """One model of all the keys, with the ledgers of any states that were merged onto."""
    parts: dict[Hashable, Accumulator] = {}
    for key, part in sorted(fits, key=lambda pair: _sort_key(pair[0])):
        parts[key] = parts[key] + part if key in parts else part
    groups = Grouped.from_accumulators(parts, key_names)
    groups.add(None, reduce(Ledger.merged, (part.ledger for part in parts.values()), NOTHING_READ))
    return groups


def _sort_key(key: Hashable) -> tuple[str, Any]:
    """Keys arrive in no order, and may be of several types."""
    if isinstance(key, tuple):
        return "tuple", tuple(map(_sort_key, key))
    return type(key).__name__, key
