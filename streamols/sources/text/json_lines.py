"""JSON events: polars for a regular block, and the json module for one that is not."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import polars as pl

from streamols.data.faults import Fault
from streamols.data.values import reads_as_number
from streamols.errors import suggestion
from streamols.sources.batch import Parsed, SourceBatch
from streamols.sources.formats import not_utf8
from streamols.sources.selection import UNSETTLED, ColumnContent, HeaderIndex, folded, named_twice
from streamols.sources.source import Notify
from streamols.sources.text.cells import Cells
from streamols.sources.text.comments import comment_mark, is_marked
from streamols.sources.text.record_bounds import count_newlines

_FEW_BYTES = 1 << 17
_USUAL_COMMENTS = (b"#", b"//")
_TAKE_TEXT = (ColumnContent.LABEL, ColumnContent.KEPT, ColumnContent.TEXT)
_KEY = re.compile(rb'[{,]\s*("[^"\\\n]*(?:\\.[^"\\\n]*)*")\s*:')
_NUMBER_IN_TEXT = re.compile(r"\s*[-+]?\d+,[\d,.]+\s*")

JsonObject = dict[str, object]


class JsonLines:
    """Parses one source's events. A key that an event lacks is a missing value.

    A live source has `warn`, since a column that is absent at first may yet come.
    """

    def __init__(self, cells: Cells, warn: Notify | None) -> None:
        self._cells = cells
        self._warn = warn
        self._keys: dict[str, str] = {}  # each column's spelling in the events
        self._seen: dict[str, None] = {}  # the keys of the events so far, in order
        self._apart: set[str] = set()  # keys that are spelt like a column, but are not it
        self._booleans: set[str] = set()  # columns that have held true or false
        cells.numerals.decimal = "."

    def parse(self, data: bytes, lines_before: int, final: bool) -> Parsed:
        """Some whole lines. All are taken, `final` or not, because no event spans lines."""
        n_lines = count_newlines(data)
        places = np.arange(lines_before + 1, lines_before + n_lines + 1)
        batch = SourceBatch.joined(list(self._batches(data, places)))
        if self._cells.settings.keep_bad_rows:
            batch.keep_bad_lines(data, lines_before)
        return Parsed(batch, len(data), n_lines)

    def _batches(self, data: bytes, places: np.ndarray) -> Iterator[SourceBatch]:
        """Where polars refuses the lines it gets each half, so that a bad line slows only a few."""
        batch = self._quickly(data, places)
        middle = data.find(b"\n", len(data) // 2) + 1
        is_long = len(data) > _FEW_BYTES and middle < len(data)
        if batch is None and is_long and self._cells.columns.is_resolved:
            n_lines = data.count(b"\n", 0, middle)
            yield from self._batches(data[:middle], places[:n_lines])
            yield from self._batches(data[middle:], places[n_lines:])
        else:
            yield self._cells.convert(batch or self._carefully(self._lines(data), places))

    def _lines(self, data: bytes) -> list[bytes]:
        """The lines, with each comment made blank. No event could be taken for one."""
        settings = self._cells.settings
        marks = _USUAL_COMMENTS if settings.comment is None else (comment_mark(settings),)
        lines = data.removeprefix(codecs.BOM_UTF8).split(b"\n")[:-1]
        return [b"" if any(is_marked(line, mark) for mark in marks) else line for line in lines]

    def parse_each(self, events: list[bytes], places: np.ndarray) -> SourceBatch:
        """Separate messages, which may have newlines within them."""
        data = b"\n".join(events)
        batch = None
        if data.count(b"\n") < len(events):
            batch = self._quickly(data, places)
        return self._cells.convert(batch or self._carefully(events, places))

    @property
    def has_every_key(self) -> bool:
        return len(self._keys) == len(self._cells.columns.contents)

    def check_keys(self) -> None:
        """Refuse a column that no event had."""
        if not self._seen:
            return
        seen = HeaderIndex(self._seen)
        for name in self._cells.columns.asked:
            seen.find(name)

    def _quickly(self, data: bytes, places: np.ndarray) -> SourceBatch | None:
        """Parse regular events with polars. None says that some are not regular."""
        if not self._cells.columns.is_resolved:
            return None
        contents = self._cells.columns.contents
        if not self.has_every_key or any(content in UNSETTLED for content in contents.values()):
            return None
        schema = {self._keys[name]: self._stored_type(name) for name in contents}
        try:
            frame = pl.read_ndjson(data, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        frame.columns = list(contents)
        labels = [name for name, content in contents.items() if content in _TAKE_TEXT]
        may_be_nested = any(frame[name].str.contains(r"^[\[{]").any() for name in labels)
        if len(frame) != len(places) or may_be_nested or self._may_be_respelt(frame, data):
            return None
        return SourceBatch(frame, places)

    def _stored_type(self, name: str) -> type[pl.DataType]:
        if name in self._booleans:
            return pl.Boolean
        if self._cells.columns.contents[name] is ColumnContent.NUMBER:
            return pl.Float64
        return pl.String

    def _may_be_respelt(self, frame: pl.DataFrame, data: bytes) -> bool:
        """Whether an event that lacks a key may have it in another spelling."""
        lacking = {folded(self._keys[column.name]) for column in frame if column.has_nulls()}
        if not lacking:
            return False
        has_gap = frame.select(pl.any_horizontal(pl.all().is_null())).to_series().to_numpy()
        quoted = set(_KEY.findall(b"\n".join(compress(data.split(b"\n"), has_gap.tolist()))))
        keys = {json.loads(key.decode(errors="replace"), strict=False) for key in quoted}
        unknown = keys - self._apart - set(self._keys.values())
        return not lacking.isdisjoint(map(folded, unknown))

    def _carefully(self, texts: Sequence[bytes], places: np.ndarray) -> SourceBatch:
        """Parse any events with the json module, and find the fault of each bad one."""
        events, faults = self._decoded(texts, places)
        if not events:
            return SourceBatch(pl.DataFrame(), np.empty(0, np.int64), faults)
        present = {key: None for event in events.values() for key in event}
        self._find_keys(present)
        self._respell(list(events.values()), present)

        bad_cells: list[Fault] = []
        names = self._cells.columns.contents
        columns = {name: self._column(name, events, bad_cells) for name in names}
        frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
        batch = SourceBatch(frame, np.array(list(events), np.int64), faults)
        batch.reject(bad_cells)
        return batch

    def _decoded(
        self, texts: Sequence[bytes], places: np.ndarray
    ) -> tuple[dict[int, JsonObject], list[Fault]]:
        """The events by their places, and a fault for each other text that is not blank."""
        events = {}
        faults = []
        for place, text in zip(places.tolist(), texts, strict=True):
            if not text.strip():
                continue
            try:
                event = json.loads(text.decode("utf-8-sig"))
                if not isinstance(event, dict):
                    raise ValueError(f"it is a {type(event).__name__}")
                events[place] = event
            except UnicodeDecodeError:
                faults.append(Fault(place, not_utf8(self._cells.settings.spell), ambiguous=True))
            except (ValueError, RecursionError) as error:
                cause = error.msg if isinstance(error, json.JSONDecodeError) else error
                faults.append(Fault(place, f"not one JSON object on a line ({cause})"))
        return events, faults

    def _find_keys(self, present: dict[str, None]) -> None:
        """Match the columns that have no key yet with the keys of some events."""
        if self._keys and self.has_every_key:
            return
        is_first = not self._seen
        self._seen |= present
        columns = self._cells.columns
        columns.resolve(list(self._seen))
        seen = HeaderIndex(self._seen)
        owners: dict[str, str] = {}
        for name in columns.contents:
            if found := seen.matching(name):
                key = self._keys.setdefault(name, found[0])
                if (owner := owners.setdefault(key, name)) != name:
                    raise named_twice(key, [owner, name])
            elif is_first and self._warn:
                self._warn(f"no event so far has {name!r}{suggestion(name, self._seen)}")
            elif is_first:
                unused = self._seen.keys() - columns.contents.keys()
                if "did you mean" in suggestion(name, unused):  # It is misspelt, so stop now.
                    self.check_keys()

    def _respell(self, events: list[JsonObject], present: dict[str, None]) -> None:
        """Give a key in another case its usual spelling, unless an event shows them to be two."""
        wanted = set(self._keys.values())
        usual = {folded(key): key for key in wanted}
        for other in present:
            key = usual.get(folded(other))
            if key is None or other == key or other in self._apart:
                continue
            if other in wanted or any(key in event and other in event for event in events):
                self._apart |= {key, other}
                continue
            for event in events:
                if other in event:
                    event[key] = event.pop(other)

    def _column(
        self, name: str, events: dict[int, JsonObject], faults: list[Fault]
    ) -> list[str | None]:
        """One column's cells as text. The faults of any bad ones are added to `faults`."""
        key = self._keys.get(name, name)
        content = self._cells.columns.contents[name]
        takes_text = content in _TAKE_TEXT
        cells: list[str | None] = []
        for place, event in events.items():
            value = event.get(key)
            if value is None:
                cells.append(None)
            elif isinstance(value, str):
                may_be_wrong = not takes_text and value not in self._cells.missing
                if may_be_wrong and (reads_as_number(value) or _NUMBER_IN_TEXT.fullmatch(value)):
                    cause = self._cells.number_as_text
                    faults.append(Fault(place, f"{value[:60]!r} {cause}", name))
                cells.append(value.encode(errors="replace").decode())  # JSON has lone surrogates.
            elif isinstance(value, list | dict) and content is not ColumnContent.KEPT:
                faults.append(Fault(place, "it is a list or an object, not a number or text", name))
                cells.append(None)
            elif isinstance(value, float) and takes_text:
                cells.append(np.format_float_positional(value, trim="-"))  # as polars spells it
            elif type(value) in (int, float):
                cells.append(repr(value))
            else:
                if isinstance(value, bool) and not takes_text:
                    self._booleans.add(name)
                cells.append(json.dumps(value))
        return cells
