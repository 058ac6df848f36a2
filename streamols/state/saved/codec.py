"""The parts of a state as a header and named arrays, and back again with every check.

A header comes from a file, so nothing in it is trusted. Anything wrong with it raises one of
Python's ordinary errors, which the caller reports as a corrupt state.
"""

from collections.abc import Hashable
from dataclasses import asdict, fields, replace
from typing import Any

from streamols.data.description import SHAPES_THE_SUMS, Description
from streamols.data.draft import Draft
from streamols.data.formula.interactions import suits_formula
from streamols.data.method import Method
from streamols.data.schema import CATEGORICAL, ColumnType, ProductName, Schema, Target
from streamols.data.spans import Unit
from streamols.data.time_sizes import TimeSizes
from streamols.sources.files.file_mark import FileMark
from streamols.sources.kafka.partition_mark import PartitionMark
from streamols.sources.selection import ColumnContent
from streamols.state.ledger import NOTHING_READ, Ledger
from streamols.state.saved.envelope import Arrays, Header
from streamols.state.saved.json_names import decode_name, encode_name
from streamols.state.state import State
from streamols.state.sums import Sums

_TARGET = "y"  # beside the letters of the features' types


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(what)


def _unless_default(record: Description | Method | Ledger, default: object) -> dict[str, Any]:
    """The attributes that are not at their defaults. Leaving the others out saves room."""
    found = {field.name: getattr(record, field.name) for field in fields(record)}
    return {name: value for name, value in found.items() if value != getattr(default, name)}


def _encode_method(method: Method) -> Header:
    chosen = _unless_default(method, Method())
    if method.reference:
        chosen["reference"] = tuple(method.reference.items())
    return {name: encode_name(value) for name, value in chosen.items()}


def _decode_method(saved: Header) -> Method:
    chosen = {name: decode_name(value) for name, value in saved.items()}
    for name, value in chosen.items():
        require(isinstance(value, _METHOD_TYPES[name]), f"{name} has the wrong type")
    chosen["reference"] = dict(chosen.get("reference", ()))
    return Method(**chosen)


_METHOD_TYPES: dict[str, Any] = {
    **dict.fromkeys(["ridge", "alpha", "l1_ratio", "level"], int | float),
    **dict.fromkeys(["standardize", "anova", "vif", "sequential"], bool),
    **dict.fromkeys(["cov", "cluster", "absorb"], str),
    **dict.fromkeys(["reference", "endogenous", "instruments", "tests"], tuple),
}


def _encode_description(description: Description) -> Header:
    """The features are saved with the schema, so they are left out here."""
    chosen = _unless_default(description, Description())
    for name in ("features", "time_units", "method"):
        chosen.pop(name, None)
    if description.formula:
        chosen["formula"] = description.formula.text
        if description.formula.dot is not None:
            chosen["dot"] = description.formula.dot
    if description.where:
        chosen["where"] = description.where.text
    saved = {name: encode_name(value) for name, value in chosen.items()}
    if description.features is not None and not description.formula:
        saved["lists_features"] = True
    if description.time_units:
        saved["time_units"] = sorted(description.time_units)
    if method := _encode_method(description.method):
        saved["method"] = method
    return saved


def _decode_description(saved: Header, features: list[Hashable]) -> Description:
    def read(name: str, default: object = None) -> Any:
        return decode_name(saved[name]) if name in saved else default

    names = [*SHAPES_THE_SUMS, "weight", "time", "time_unit"]
    options = {name: read(name) for name in names if name in saved}
    description = Description.checked(features if saved.get("lists_features") else None, **options)
    description = description.with_duration(read("duration")).with_keys(read("keys", ()))
    if "dot" in saved:
        description = description.with_dot(read("dot"))
    if "targets" in saved:
        description = description.with_columns(read("targets"))
    return replace(
        description,
        patterns=tuple(map(tuple, read("patterns", ()))),
        time_units=frozenset(map(Unit, saved.get("time_units", ()))),
        method=_decode_method(saved.get("method", {})),
    )


def encode_schema(schema: Schema) -> Header:
    places = {name: at for at, name in enumerate(schema.features)}
    names = []
    letters = []
    for name, column_type in schema.column_types.items():
        is_target = isinstance(name, Target)
        names.append(encode_name(name.name if isinstance(name, Target) else name))
        letters.append(_TARGET if is_target else column_type)
    orders = [[places[name], labels] for name, labels in schema.level_orders.items()]
    return {
        "description": _encode_description(schema.description),
        "timed": schema.timed,
        "names": names,
        "types": "".join(letters),
        "levels": [[places[name], label] for name, label in schema.levels],
    } | ({"level_orders": orders} if orders else {})


def decode_schema(header: Header) -> Schema:
    types: dict[Hashable, ColumnType] = {}
    for name, letter in zip(map(decode_name, header["names"]), header["types"], strict=True):
        if letter == _TARGET:
            types[Target(name)] = ColumnType.NUMBER
        else:
            types[name] = ColumnType(letter)
    require(len(types) == len(header["names"]), "a column is repeated")
    require(header["timed"] in (None, True, False), "timed is not a flag")
    features = [name for name in types if not isinstance(name, Target)]
    description = _decode_description(header["description"], features)
    if description.formula:
        types = {ProductName(*n) if isinstance(n, tuple) else n: held for n, held in types.items()}
    draft = Draft(Schema(description, types, {}, header["timed"]))
    draft.check_size(None)
    for place, label in header["levels"]:
        is_cell = description.formula and isinstance(label, list)
        require(types[features[place]] in CATEGORICAL, "a stray level")
        require(is_cell or isinstance(label, str), "a stray level")
        draft.code(features[place], tuple(label) if is_cell else label)
    for place, labels in header.get("level_orders", ()):
        draft.order_levels(features[place], list(map(str, labels)))
    if description.formula:
        require(suits_formula(draft.schema), "the columns do not fit the formula")
    require(len(draft.levels) == len(header["levels"]), "a level is repeated")
    return draft.schema


def encode_time_sizes(sizes: TimeSizes) -> Header:
    return {"time_sizes": sorted(sizes.counts.items())} if sizes.counts else {}


def decode_time_sizes(header: Header) -> TimeSizes:
    counts = {int(size): int(count) for size, count in header.get("time_sizes", ())}
    require(all(0 < size < 400 and count > 0 for size, count in counts.items()), "a bad time")
    return TimeSizes(counts)


def encode_ledger(ledger: Ledger) -> Header:
    saved = _unless_default(ledger, NOTHING_READ)
    for marks in {"files", "partitions"} & saved.keys():
        saved[marks] = [asdict(mark) for mark in saved[marks].values()]
    return {"ledger": saved} if saved else {}


def decode_ledger(header: Header) -> Ledger:
    if "ledger" not in header:
        return NOTHING_READ
    saved = header["ledger"]
    return Ledger(
        files={mark["key"]: FileMark.from_json(mark) for mark in saved.get("files", ())},
        partitions={mark["key"]: PartitionMark(**mark) for mark in saved.get("partitions", ())},
        states=tuple(map(str, saved.get("states", ()))),
        contents={name: ColumnContent(word) for name, word in saved.get("contents", {}).items()},
        n_rows=int(saved.get("n_rows", 0)),
        n_bad=int(saved.get("n_bad", 0)),
    )


def encode_state(state: State) -> tuple[Header, Arrays]:
    header = encode_schema(state.schema)
    header |= encode_time_sizes(state.time_sizes)
    header |= encode_ledger(state.ledger)
    return header, state.sums.named_arrays()


def decode_state(header: Header, arrays: Arrays, slots: int) -> State:
    schema = decode_schema(header)
    description = schema.description
    sums = Sums.from_named_arrays(
        schema.shape, description.half_life, description.robust, slots, arrays
    )
    return State(schema, sums, time_sizes=decode_time_sizes(header), ledger=decode_ledger(header))
