"""JSON events: polars for a regular block, and the json module for one that is not."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from ..errors import suggestion
from ..inputs.values import reads_as_number
from .batch import Batch, Fault
from .cells import AS_TEXT, Cells
from .columns import UNSETTLED, Kind, find, matching
from .delimited import NOT_UTF8

_FEW_BYTES = 1 << 17
_NUMBER_IN_TEXT = re.compile(r"\s*[-+]?\d+,[\d,.]+\s*")


class JsonLines:
    """Parses one source's events. A key that an event lacks is a missing value.

    A live source has `warn`, since a column that is absent at first may yet come.
    """

    def __init__(self, cells: Cells, warn: Callable[[str], None] | None) -> None:
        self._cells, self._warn = cells, warn
        self._keys: dict[str, str] = {}  # each column's spelling in the events
        self._seen: dict[str, None] = {}
        self._booleans: set[str] = set()
        cells.numerals.decimal = "."

    def parse(self, data: bytes, line: int, final: bool) -> tuple[Batch, int, int]:
        """Some lines that follow `line`, and how many bytes and lines they are."""
        count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        places = np.arange(line + 1, line + count + 1)
        return Batch.joined(list(self._batches(data, places))), len(data), count

    def _batches(self, data: bytes, places: np.ndarray) -> Iterator[Batch]:
        """Where polars refuses the lines it gets each half, so that a bad line slows only a few."""
        batch, middle = self._quickly(data, places), data.find(b"\n", len(data) // 2) + 1
        is_long = len(data) > _FEW_BYTES and middle < len(data)
        if batch is None and is_long and self._cells.columns.is_resolved:
            count = data.count(b"\n", 0, middle)
            yield from self._batches(data[:middle], places[:count])
            yield from self._batches(data[middle:], places[count:])
        else:
            yield self._cells.convert(batch or self._carefully(data.split(b"\n")[:-1], places))

    def parse_each(self, events: list[bytes], places: np.ndarray) -> Batch:
        """Separate messages, which may have newlines within them."""
        data = b"\n".join(events)
        batch = self._quickly(data, places) if data.count(b"\n") < len(events) else None
        return self._cells.convert(batch or self._carefully(events, places))

    def check_keys(self) -> None:
        """Refuse a column that no event had."""
        for name in self._cells.columns.asked if self._seen else ():
            find(name, list(self._seen))

    def _quickly(self, data: bytes, places: np.ndarray) -> Batch | None:
        kinds = self._cells.columns.kinds
        if len(self._keys) < len(kinds) or any(kind in UNSETTLED for kind in kinds.values()):
            return None
        types: dict[str, Any] = {
            name: pl.Float64 if kind is Kind.NUMBER else pl.String for name, kind in kinds.items()
        } | dict.fromkeys(self._booleans, pl.Boolean)
        try:
            frame = pl.read_ndjson(data, schema={self._keys[name]: types[name] for name in kinds})
        except pl.exceptions.PolarsError:
            return None
        frame.columns = list(kinds)
        labels = [name for name, kind in kinds.items() if kind in (Kind.TEXT, Kind.LABEL)]
        may_be_nested = any(frame[name].str.contains(r"^[\[{]").any() for name in labels)
        return Batch(frame, places) if len(frame) == len(places) and not may_be_nested else None

    def _carefully(self, texts: Sequence[bytes], places: np.ndarray) -> Batch:
        events, faults = {}, []
        for place, text in zip(places.tolist(), texts, strict=True):
            try:
                if text.strip():
                    if not isinstance(event := json.loads(text.decode("utf-8-sig")), dict):
                        raise ValueError(f"it is a {type(event).__name__}")
                    events[place] = event
            except UnicodeDecodeError:
                faults.append(Fault(place, NOT_UTF8, ambiguous=True))
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                faults.append(Fault(place, f"not one JSON object on a line ({cause})"))
        if not events:
            return Batch(pl.DataFrame(), np.empty(0, np.int64), faults)
        self._find_keys(list(events.values()))
        rejected: list[Fault] = []
        columns = {name: self._column(name, events, rejected) for name in self._cells.columns.kinds}
        frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
        batch = Batch(frame, np.array(list(events), np.int64), faults)
        batch.reject(rejected)
        return batch

    def _find_keys(self, events: list[dict[str, Any]]) -> None:
        is_first, columns = not self._seen, self._cells.columns
        if self._keys and len(self._keys) == len(columns.kinds):
            return
        self._seen |= {key: None for event in events for key in event}
        columns.resolve(list(self._seen))
        for name in columns.kinds:
            if found := matching(name, self._seen):
                self._keys.setdefault(name, found[0])
            elif is_first:
                hint = suggestion(name, self._seen)
                if self._warn:
                    self._warn(f"no event so far has {name!r}{hint}")
                elif "did you mean" in suggestion(name, self._seen.keys() - columns.kinds.keys()):
                    self.check_keys()

    def _column(self, name: str, events: dict[int, Any], faults: list[Fault]) -> list[str | None]:
        key, kind = self._keys.get(name, name), self._cells.columns.kinds[name]
        takes_text = kind in (Kind.LABEL, Kind.KEPT, Kind.TEXT)
        cells: list[str | None] = []
        for place, event in events.items():
            value = event.get(key)
            if isinstance(value, str):
                if not takes_text and (reads_as_number(value) or _NUMBER_IN_TEXT.fullmatch(value)):
                    faults.append(Fault(place, f"{value[:60]!r} {AS_TEXT}", name))
                value = value.encode(errors="replace").decode()  # JSON allows lone surrogates
            elif isinstance(value, list | dict) and kind is not Kind.KEPT:
                faults.append(Fault(place, "it is a list or an object, not a number or text", name))
                value = None
            elif value is not None:
                if isinstance(value, bool) and not takes_text:
                    self._booleans.add(name)
                value = repr(value) if type(value) in (int, float) else json.dumps(value)
            cells.append(value)
        return cells
