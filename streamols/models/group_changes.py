"""The two changes to the sums of groups: adding rows, and merging.

A model of raw rows may get them from files, where a key has no type. So it knows a key by its
meaning, and 7 and "7" are one group. A model that is handed its keys takes them as they are.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np

from streamols.data.draft import union
from streamols.data.keys import Keys, key_order
from streamols.data.layouts import widened
from streamols.data.schema import Schema
from streamols.data.screen import naming_errors
from streamols.data.slab_reader import MOST_COMPUTED_CELLS, Slab
from streamols.data.time_sizes import TimeSizes
from streamols.errors import StateError
from streamols.kernels.columns.codes import number_values, sort_by_code
from streamols.kernels.columns.rows import OutOfRange, Rows
from streamols.kernels.limits import LARGEST_SUM
from streamols.models.group_sums import Change, GroupSums, Step
from streamols.state.sums import Sums

_WEIGHT = -2  # its column in `Rows.matrix`


def with_slabs(
    old: GroupSums, slabs: Iterable[Slab], keys: Keys, *, checks_times: bool
) -> GroupSums:
    """As `with_rows`. If a formula's slabs are too large to hold, a copy takes a few at a time."""
    held = old
    waiting: list[Slab] = []
    for slab in slabs:
        if slab.schema.formula and sum(each.cells for each in waiting) > MOST_COMPUTED_CELLS:
            held = old.copy() if held is old else held
            held = with_rows(held, waiting, keys, checks_times=checks_times)
            held.finish()
            waiting = []
        waiting.append(slab)
    return with_rows(held, waiting, keys, checks_times=checks_times)


def with_rows(old: GroupSums, slabs: list[Slab], keys: Keys, *, checks_times: bool) -> GroupSums:
    if not slabs:
        return old
    schema = slabs[-1].schema
    if schema.description.reads_raw_rows and (spellings := old.slots.spellings(keys.values)):
        keys = keys.spelt_as(spellings)
    may_overflow = _may_overflow(slabs)
    sizes = old.state.time_sizes
    if schema.description.half_life:
        sizes = sum((TimeSizes.of(rows.times) for _, _, rows in slabs), sizes)
    if checks_times:
        for _, start, rows in slabs:
            sizes.blame_false_rows(rows.times, schema.description.time_span, start)

    # Steps that wait hold a copy of their rows, so copy the sums if those are the smaller.
    cells = len(keys.codes) * schema.shape.inputs
    are_sums_smaller = len(old.slots) * old.state.sums.floats_per_slot < cells
    change = Change(old, keys.values, schema, on_a_copy=may_overflow or are_sums_smaller)
    keyless = old.keyless
    for slab_schema, start, rows in slabs:
        codes = keys.codes[start : start + rows.count]
        slots = change.slots
        if len(slabs) > 1:
            codes, slots = _only_keys_in_use(codes, slots)
        # Sorted by key, the rows with no key come first, and slot i's start at `edges[i]`.
        order, all_edges = sort_by_code(codes + 1, len(slots) + 1)
        edges = all_edges[1:]
        matrix = widened(schema, rows.matrix(order), slab_schema)
        keyless_weights = matrix[: edges[0], _WEIGHT]
        keyless += int(np.count_nonzero(keyless_weights))
        for piece in change.result.pieces(len(slots)):
            bounds = edges[piece.start : piece.stop + 1]
            part = Rows.from_matrix(
                matrix[bounds[0] : bounds[-1]],
                weighted=rows.weights is not None,
                timed=rows.times is not None,
            )
            change.add(Step(slots[piece], partial(_add, schema, part, bounds - bounds[0])))
    state = replace(change.result.state, time_sizes=sizes)
    return replace(change.result, state=state, keyless=keyless)


def _only_keys_in_use(codes: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number afresh the keys that occur in one slab, and give their slots. No key stays -1."""
    with_no_key_first = np.append(-1, codes)
    numbers, first_places = number_values(with_no_key_first)
    codes_in_use = with_no_key_first[first_places[1:]]
    return numbers[1:] - 1, slots[codes_in_use]


def _may_overflow(slabs: list[Slab]) -> bool:
    """Check every value, and say whether any is so large that adding it might still fail."""
    try:
        for schema, _, rows in slabs:
            rows.usable(schema.description.safe_size)
    except OutOfRange:
        for schema, start, rows in slabs:
            with naming_errors(schema, start):
                rows.usable()
        return True
    return False


def _add(schema: Schema, rows: Rows, edges: np.ndarray, sums: Sums) -> None:
    with naming_errors(schema):
        sums.add(rows, schema.description.frequency, edges)


def merged(mine: GroupSums, theirs: GroupSums) -> GroupSums:
    """`theirs` must be a copy that nothing else will change."""
    if mine.key_names and theirs.key_names and set(mine.key_names) != set(theirs.key_names):
        raise StateError(
            f"the states differ in their keys: {mine.key_names} and {theirs.key_names}"
        )
    ledger = mine.ledger.merged(theirs.ledger)
    keys = list(theirs.slots)
    if order := key_order(theirs.key_names, mine.key_names):
        keys = list(map(itemgetter(*order), keys))  # type: ignore[arg-type]
    schema = union(mine.schema, theirs.schema)
    if schema.description.reads_raw_rows and (spellings := mine.slots.spellings(keys)):
        if len(set(spellings)) < len(keys):  # their own keys hold two spellings apart
            spellings = keys
        keys = spellings
    if any(slot is not None for slot in map(mine.slots.get, keys)):
        mine.state.check_order_free(theirs.state)
    added = theirs.state.sums_under(schema, copy=False)
    largest = max(mine.state.sums.largest_sum, added.largest_sum)
    is_robust = schema.description.robust  # whose fourth moments overflow long before the sums
    change = Change(mine, keys, schema, on_a_copy=is_robust or largest > LARGEST_SUM * 1e-40)
    for piece in change.result.pieces(len(keys)):
        change.add(Step(change.slots[piece], partial(_merge, schema, added.take(piece))))
    sizes = mine.state.time_sizes + theirs.state.time_sizes
    state = replace(change.result.state, time_sizes=sizes, ledger=ledger)
    result = replace(change.result, state=state, keyless=mine.keyless + theirs.keyless)
    return result.with_key_names(mine.key_names or theirs.key_names)


def _merge(schema: Schema, added: Sums, sums: Sums) -> None:
    with naming_errors(schema):
        sums.merge(added)
