"""Saved states on any of Beam's file systems, in the format that `streamols.load` opens."""

from __future__ import annotations

import os
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from streamols.beam.formula import Names
from streamols.data.names import name_list
from streamols.errors import DataError, StateError
from streamols.models.grouped import Grouped
from streamols.models.model import Model, from_bytes
from streamols.state.saved import envelope
from streamols.state.saved.envelope import FilePath


def read_state(path: FilePath) -> Any:
    """The model saved at a local path or a URL such as `gs://...`."""
    with FileSystems.open(os.fspath(path), compression_type=CompressionTypes.UNCOMPRESSED) as file:
        try:
            start = file.read(len(envelope.MAGIC))
            envelope.check_magic(start)  # before reading what may be gigabytes of data
            return from_bytes(start + file.read())
        except StateError as error:
            raise StateError(f"{path}: {error}") from None


def write_state(model: Model, path: FilePath) -> str:
    """Save a model so that a reader, or a retry, never meets half of it. Returns the path."""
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
    """A PCollection of one saved model. Flatten it with new rows to merge onto it."""

    def __init__(self, path: FilePath) -> None:
        super().__init__()
        self._path = os.fspath(path)

    def expand(self, pipeline: Any) -> Any:
        return pipeline | beam.Create([self._path]) | beam.Map(read_state)


class WriteState(beam.PTransform):
    """Saves the result of `FitGlobally` as an `Accumulator`, or of `FitPerKey` as one `Grouped`.

    `by` names the key's columns. The output is the path. For a state from each window or pane,
    call `write_state` in a `Map`. A fit with no rows fails the job, and is not saved.
    """

    def __init__(self, path: FilePath, by: Names | None = None) -> None:
        super().__init__()
        self._path, self._by = os.fspath(path), () if by is None else name_list(by)

    def expand(self, fits: Any) -> Any:
        if not fits.windowing.is_default():
            raise ValueError(
                "each window or pane would overwrite the last: call write_state in a Map, "
                "with a path for each"
            )
        once = fits.pipeline | beam.Create([self._path])
        return once | beam.Map(_write, beam.pvalue.AsList(fits), self._by)


def _write(path: str, fits: Any, by: Any) -> str:
    if len(fits) == 1 and isinstance(fits[0], Model):
        model = fits[0]
    else:
        ordered = dict(sorted(fits, key=lambda pair: _order(pair[0])))
        model = Grouped.from_accumulators(ordered, by)
    if not model.nobs:
        raise DataError(f"the fit has no rows, so {path} is left as it was; check the input")
    return write_state(model, path)


def _order(key: Any) -> Any:
    """Keys arrive in no order, and may be of several types."""
    return type(key).__name__, tuple(map(_order, key)) if isinstance(key, tuple) else key
