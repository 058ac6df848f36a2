"""Schemas, keys and sums as a saved state's header and numbers, and back with every check."""

import datetime as dt
import math
from collections.abc import Hashable
from dataclasses import replace
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from ..errors import StateError
from ..inputs.options import SHARED_OPTIONS, Options
from ..inputs.schema import CATEGORICAL, Draft, Kind, Schema, Target
from ..inputs.spans import Unit
from ..inputs.time_sizes import TimeSizes
from ..kernels.limits import LARGEST_SUM
from ..kernels.sums import Sums
from ..kernels.tally import COUNT, MISSING
from ..solving.state import State
from .storage import Header

_TICK = dt.timedelta(microseconds=1)
_TAGGED: dict[str, tuple[type, Any, Any]] = {
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "microseconds": (dt.timedelta, lambda span: str(span // _TICK), lambda text: int(text) * _TICK),
    "float": (float, repr, float),
}


def encode_name(name: Any) -> Any:
    """A column's name or a group's key, as JSON."""
    if name is None or isinstance(name, str | int):
        return name
    if isinstance(name, tuple):
        return [encode_name(part) for part in name]
    for tag, (kind, encode, _) in _TAGGED.items():
        if isinstance(name, kind):
            return {tag: encode(name)}
    raise StateError(
        f"{name!r} cannot be saved: a name or key is text, a number, a date or a tuple"
    )


def decode_name(item: Any) -> Hashable:
    if isinstance(item, dict):
        ((tag, text),) = item.items()
        return _TAGGED[tag][2](text)
    return tuple(map(decode_name, item)) if isinstance(item, list) else item


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(what)


def encode_schema(schema: Schema) -> Header:
    """Options are left out at their defaults, and a column's kind is one letter, to save room."""
    options, defaults = schema.options, Options()
    place = {name: at for at, name in enumerate(schema.features)}
    chosen = {name: getattr(options, name) for name in SHARED_OPTIONS}
    units = {"time_units": sorted(options.time_units)} if options.time_units else {}
    return units | {
        "options": {
            name: encode_name(v) for name, v in chosen.items() if v != getattr(defaults, name)
        },
        "given": options.features is not None,
        "timed": schema.timed,
        "names": [encode_name(n.name if isinstance(n, Target) else n) for n in schema.kinds],
        "kinds": "".join(
            "y" if isinstance(n, Target) else kind for n, kind in schema.kinds.items()
        ),
        "levels": [[place[name], label] for name, label in schema.levels],
    }


def decode_schema(header: Header) -> Schema:
    kinds: dict[Hashable, Kind] = {}
    for name, kind in zip(map(decode_name, header["names"]), header["kinds"], strict=True):
        kinds[Target(name) if kind == "y" else name] = Kind.NUMBER if kind == "y" else Kind(kind)
    require(len(kinds) == len(header["names"]), "a column is repeated")
    require(header["timed"] in (None, True, False), "timed is not a flag")
    features = [name for name in kinds if not isinstance(name, Target)]
    given: dict[str, Any] = {name: decode_name(value) for name, value in header["options"].items()}
    options = Options.checked(features if header["given"] else None, **given)
    if header.get("duration"):
        options = options.with_duration(header["duration"])
    options = replace(options, time_units=frozenset(map(Unit, header.get("time_units", ()))))
    draft = Draft(Schema(options, kinds, {}, header["timed"]))
    draft.check_size(None)
    for place, label in header["levels"]:
        require(kinds[features[place]] in CATEGORICAL and isinstance(label, str), "a stray level")
        draft.code(features[place], label)
    require(len(draft.levels) == len(header["levels"]), "a level is repeated")
    return draft.schema


def encode_time_sizes(sizes: TimeSizes) -> Header:
    return {"time_sizes": sorted(sizes.counts.items())} if sizes.counts else {}


def decode_time_sizes(header: Header) -> TimeSizes:
    counts = {int(size): int(count) for size, count in header.get("time_sizes", ())}
    require(all(0 < size < 400 and count > 0 for size, count in counts.items()), "a bad time")
    return TimeSizes(counts)


def encode_state(state: State) -> tuple[Header, list[np.ndarray]]:
    header = encode_schema(state.schema) | {"worn": bool(state.sums.worn.size)}
    return header | encode_time_sizes(state.time_sizes), list(state.sums.arrays)


def decode_state(header: Header, numbers: np.ndarray, slots: int) -> State:
    schema = decode_schema(header)
    shapes = [(slots, *array.shape[1:]) for array in State.empty(schema, 0).sums.arrays]
    if header["worn"]:
        shapes[-1] = (slots, schema.shape.columns)
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    require(ends[-1] == len(numbers), "the sums do not fit the columns")
    parts = zip(np.split(numbers, ends[:-1]), shapes, strict=True)
    arrays = [np.array(part.reshape(shape), np.float64) for part, shape in parts]
    sums = Sums(schema.shape, schema.options.half_life, schema.options.robust, *arrays)
    for array in arrays:
        values = array[array != -np.inf] if array is sums.clock else array
        extremes = values.min(initial=0.0), values.max(initial=0.0)
        require(np.abs(extremes).max() <= LARGEST_SUM, "a sum is out of range")
    require((sums.tally[:, [COUNT, MISSING]] >= 0).all(), "a count is negative")
    return State(schema, sums, time_sizes=decode_time_sizes(header))
