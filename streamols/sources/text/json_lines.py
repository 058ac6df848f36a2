"""JSON events: polars for a regular block, and the json module for one that is not."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from streamols.data.faults import Fault
from streamols.data.values import reads_as_number
from streamols.errors import suggestion
from streamols.sources.batch import SourceBatch
from streamols.sources.formats import NOT_UTF8
from streamols.sources.selection import UNSETTLED, ColumnContent, HeaderIndex, folded
from streamols.sources.text.cells import AS_TEXT, Cells

_FEW_BYTES = 1 << 17
_TAKE_TEXT = (ColumnContent.LABEL, ColumnContent.KEPT, ColumnContent.TEXT)
_KEY = re.compile(rb'[{,]\s*("[^"\\\n]*(?:\\.[^"\\\n]*)*")\s*:')
_NUMBER_IN_TEXT = re.compile(r"\s*[-+]?\d+,[\d,.]+\s*")


class JsonLines:
    """Parses one source's events. A key that an event lacks is a missing value.

    A live source has `warn`, since a column that is absent at first may yet come.
    """

    def __init__(self, cells: Cells, warn: Callable[[str], None] | None) -> None:
        self._cells, self._warn = cells, warn
        self._keys: dict[str, str] = {}  # each column's spelling in the events
        self._seen: dict[str, None] = {}
        self._apart: set[str] = set()  # keys that are spelt like a column, but are not it
        self._booleans: set[str] = set()
        cells.numerals.decimal = "."

    def parse(self, data: bytes, line: int, final: bool) -> tuple[SourceBatch, int, int]:
        """Some lines that follow `line`, and how many bytes and lines they are."""
        count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        places = np.arange(line + 1, line + count + 1)
        return SourceBatch.joined(list(self._batches(data, places))), len(data), count

    def _batches(self, data: bytes, places: np.ndarray) -> Iterator[SourceBatch]:
        """Where polars refuses the lines it gets each half, so that a bad line slows only a few."""
        batch, middle = self._quickly(data, places), data.find(b"\n", len(data) // 2) + 1
        is_long = len(data) > _FEW_BYTES and middle < len(data)
        if batch is None and is_long and self._cells.columns.is_resolved:
            count = data.count(b"\n", 0, middle)
            yield from self._batches(data[:middle], places[:count])
            yield from self._batches(data[middle:], places[count:])
        else:
            yield self._cells.convert(batch or self._carefully(data.split(b"\n")[:-1], places))

    def parse_each(self, events: list[bytes], places: np.ndarray) -> SourceBatch:
        """Separate messages, which may have newlines within them."""
        data = b"\n".join(events)
        batch = self._quickly(data, places) if data.count(b"\n") < len(events) else None
        return self._cells.convert(batch or self._carefully(events, places))

    @property
    def has_every_key(self) -> bool:
        return len(self._keys) == len(self._cells.columns.contents)

    def check_keys(self) -> None:
        """Refuse a column that no event had."""
        seen = HeaderIndex(self._seen)
        for name in self._cells.columns.asked if self._seen else ():
            seen.find(name)

    def _quickly(self, data: bytes, places: np.ndarray) -> SourceBatch | None:
        kinds = self._cells.columns.contents
        if not self.has_every_key or any(kind in UNSETTLED for kind in kinds.values()):
            return None
        types: dict[str, Any] = {
            name: pl.Float64 if kind is ColumnContent.NUMBER else pl.String
            for name, kind in kinds.items()
        } | dict.fromkeys(self._booleans, pl.Boolean)
        try:
            frame = pl.read_ndjson(data, schema={self._keys[name]: types[name] for name in kinds})
        except pl.exceptions.PolarsError:
            return None
        frame.columns = list(kinds)
        labels = [name for name, kind in kinds.items() if kind in _TAKE_TEXT]
        may_be_nested = any(frame[name].str.contains(r"^[\[{]").any() for name in labels)
        if len(frame) != len(places) or may_be_nested or self._may_be_respelt(frame, data):
            return None
        return SourceBatch(frame, places)

    def _may_be_respelt(self, frame: pl.DataFrame, data: bytes) -> bool:
        """Whether an event that lacks a key may have it in another spelling."""
        lacking = {folded(self._keys[column.name]) for column in frame if column.has_nulls()}
        if not lacking:
            return False
        has_gap = frame.select(pl.any_horizontal(pl.all().is_null())).to_series().to_numpy()
        quoted = set(_KEY.findall(b"\n".join(compress(data.split(b"\n"), has_gap.tolist()))))
        keys = {json.loads(key.decode(errors="replace"), strict=False) for key in quoted}
        return not lacking.isdisjoint(map(folded, keys - self._apart - set(self._keys.values())))

    def _carefully(self, texts: Sequence[bytes], places: np.ndarray) -> SourceBatch:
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
            return SourceBatch(pl.DataFrame(), np.empty(0, np.int64), faults)
        present = {key: None for event in events.values() for key in event}
        self._find_keys(present)
        self._respell(list(events.values()), present)
        rejected: list[Fault] = []
        columns = {
            name: self._column(name, events, rejected) for name in self._cells.columns.contents
        }
        frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
        batch = SourceBatch(frame, np.array(list(events), np.int64), faults)
        batch.reject(rejected)
        return batch

    def _find_keys(self, present: dict[str, None]) -> None:
        is_first, columns = not self._seen, self._cells.columns
        if self._keys and self.has_every_key:
            return
        self._seen |= present
        columns.resolve(list(self._seen))
        seen = HeaderIndex(self._seen)
        for name in columns.contents:
            if found := seen.matching(name):
                self._keys.setdefault(name, found[0])
            elif is_first:
                hint = suggestion(name, self._seen)
                if self._warn:
                    self._warn(f"no event so far has {name!r}{hint}")
                elif "did you mean" in suggestion(
                    name, self._seen.keys() - columns.contents.keys()
                ):
                    self.check_keys()

    def _respell(self, events: list[dict[str, Any]], present: dict[str, None]) -> None:
        """Give a key in another case its usual spelling, unless an event shows them to be two."""
        wanted = set(self._keys.values())
        usual = {folded(key): key for key in wanted}
        for other in present:
            if (key := usual.get(folded(other))) is None or other in self._apart:
                continue
            if other not in wanted and not any(key in e and other in e for e in events):
                for event in events:
                    if other in event:
                        event[key] = event.pop(other)
            elif other != key:
                self._apart |= {key, other}

    def _column(self, name: str, events: dict[int, Any], faults: list[Fault]) -> list[str | None]:
        key, kind = self._keys.get(name, name), self._cells.columns.contents[name]
        takes_text = kind in _TAKE_TEXT
        cells: list[str | None] = []
        for place, event in events.items():
            value = event.get(key)
            if isinstance(value, str):
                may_be_wrong = not takes_text and value not in self._cells.missing
                if may_be_wrong and (reads_as_number(value) or _NUMBER_IN_TEXT.fullmatch(value)):
                    faults.append(Fault(place, f"{value[:60]!r} {AS_TEXT}", name))
                value = value.encode(errors="replace").decode()  # JSON allows lone surrogates
            elif isinstance(value, list | dict) and kind is not ColumnContent.KEPT:
                faults.append(Fault(place, "it is a list or an object, not a number or text", name))
                value = None
            elif isinstance(value, float) and takes_text:
                value = np.format_float_positional(value, trim="-")  # as polars spells it
            elif value is not None:
                if isinstance(value, bool) and not takes_text:
                    self._booleans.add(name)
                value = repr(value) if type(value) in (int, float) else json.dumps(value)
            cells.append(value)
        return cells
