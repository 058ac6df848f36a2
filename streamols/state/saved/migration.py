"""From format version 1 to version 2.

This works on the saved header and numbers alone, with version 1's own rules for their layout, so
that no later change to the models can break it.
"""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from streamols.data.time_sizes import LEAST_CALENDAR_TIME
from streamols.state.saved.envelope import Arrays, Header, split_numbers

_WINDOW_MARKS = 4
_TOTALS_IN_A_TALLY = 7


def from_version_1(old: Header, numbers: np.ndarray) -> tuple[Header, Arrays]:
    description = dict(old["options"])
    description["lists_features"] = old["given"]
    header = {name: old[name] for name in ("kind", "timed", "names", "levels")}
    header |= {"description": description, "types": old["kinds"]}
    if old["kind"] == "window":
        header["size"] = old["size"]
        if old["duration"]:
            description["duration"] = old["duration"]
        row_width = len(old["kinds"]) + 3  # the weight, the time and the position
        rows = numbers[_WINDOW_MARKS:].reshape(-1, row_width)
        arrays: Arrays = {"marks": numbers[:_WINDOW_MARKS], "rows": rows}
    else:
        arrays = split_numbers(numbers, _shapes_of_sums(old))
    if old["kind"] == "grouped":
        header["keys"] = old["keys"]
        header["keyless"] = old["keyless"]
        description["keys"] = old["key_names"]
    if old["timed"]:
        header["time_sizes"] = _time_sizes(_known_times(old, arrays))

    notes = dict(old.get("notes", {}))
    if "cli" in notes:
        _take_in_command_line_notes(notes.pop("cli"), header, arrays)
    header["notes"] = notes
    return header, arrays


def _shapes_of_sums(old: Header) -> dict[str, list[int]]:
    slots = len(old["keys"]) if old["kind"] == "grouped" else 1
    numbers = sum(letter not in "tc" for letter in old["kinds"])
    columns = 1 + numbers + len(old["levels"])
    pairs = columns * (columns + 1) // 2
    inputs = len(old["kinds"]) + 2

    shapes = {"gram": [slots, columns * (columns + 2)]}
    if old["options"].get("robust"):
        shapes["fourth_moments"] = [slots, pairs * (pairs + 2)]
    elif old["options"].get("half_life"):
        shapes["gram_decay_squared"] = shapes["gram"]
    shapes["tally"] = [slots, _TOTALS_IN_A_TALLY + inputs + columns]
    shapes["clock"] = [slots]
    if old["worn"]:
        shapes["peak_before_subtraction"] = [slots, columns]
    return shapes


def _known_times(old: Header, arrays: Arrays) -> Iterable[tuple[float, float]]:
    """Times, each with a count of rows. Sums keep only their clock, so it stands for every row."""
    if old["kind"] == "window":
        return [(time, 1) for time in arrays["rows"][:, -2].tolist()]
    if old["options"].get("half_life"):
        return zip(arrays["clock"].tolist(), arrays["tally"][:, 0].tolist(), strict=True)
    return []


def _time_sizes(times: Iterable[tuple[float, float]]) -> list[tuple[int, int]]:
    """The rows counted by the size of their time, by which a false time is known."""
    counts: Counter[int] = Counter()
    for time, rows in times:
        if time >= LEAST_CALENDAR_TIME and rows > 0:
            counts[math.frexp(time)[1]] += math.ceil(rows)
    return sorted(counts.items())


def _take_in_command_line_notes(notes: Header, header: Header, arrays: Arrays) -> None:
    """Its flags become part of the description, and its read positions the ledger."""
    used_or_missing = arrays["tally"][:, :2].sum()
    header["ledger"] = notes["ledger"] | {"contents": notes["kinds"], "n_rows": used_or_missing}
    flags = notes["spec"]
    if not flags:  # a merge of states that were made in Python
        return
    description = header["description"]
    description["lists_features"] = True
    description["targets"] = [flags["target"]]
    description["patterns"] = notes["patterns"]
    for name in ("weight", "time", "time_unit"):
        description[name] = flags[name]
