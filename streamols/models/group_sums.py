"""The sums of every group, and changing them so that an interrupt loses and repeats nothing.

The sums may fill most of the memory, so a change cannot always be made on a copy. It is then
checked, recorded as a list of steps, and carried out in place. Each step can be repeated safely,
and whoever next looks at the sums finishes the steps that are left.
"""

from __future__ import annotations

import itertools
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress, repeat

import numpy as np

from streamols.data.keys import KeySlots
from streamols.data.schema import Schema
from streamols.data.time_sizes import TimeSizes
from streamols.state.ledger import Ledger
from streamols.state.room import room_for
from streamols.state.state import State
from streamols.state.sums import Sums

_FLOATS_AT_ONCE = 4_000_000  # of the sums, so that a working copy stays small


@dataclass
class Step:
    """A change to some slots. `result` is their new sums, once those are known."""

    slots: np.ndarray
    change: Callable[[Sums], None]
    result: Sums | None = None

    def make_in_place(self, sums: Sums) -> None:
        """The quick way, for sums that nobody else has yet."""
        is_stretch = (np.diff(self.slots) == 1).all()
        place = slice(self.slots[0], self.slots[-1] + 1) if is_stretch else self.slots
        piece = sums.take(place)
        self.change(piece)
        sums.put(place, piece)

    def make_repeatably(self, sums: Sums) -> None:
        if self.result is None:
            piece = sums.take(self.slots)
            self.change(piece)
            self.result = piece
        sums.put(self.slots, self.result)


@dataclass(frozen=True)
class GroupSums:
    """`state` has a slot for each key of `slots`, and may have spare ones after them.

    `new_keys` and `steps` are a change that has been accepted but not finished. `readers` are the
    fits that share these arrays, which therefore must not change while any of them lives.
    """

    state: State
    slots: KeySlots = field(default_factory=KeySlots)
    keyless: int = 0
    new_keys: dict[Hashable, int] = field(default_factory=dict)
    steps: deque[Step] = field(default_factory=deque)
    readers: list[weakref.ref[object]] = field(default_factory=list)

    @property
    def schema(self) -> Schema:
        return self.state.schema

    @property
    def time_sizes(self) -> TimeSizes:
        return self.state.time_sizes

    @property
    def key_names(self) -> tuple[Hashable, ...]:
        return self.schema.description.keys

    def with_schema(self, schema: Schema) -> GroupSums:
        return replace(self, state=self.state.with_schema(schema))

    @property
    def ledger(self) -> Ledger:
        return self.state.ledger

    def with_ledger(self, ledger: Ledger) -> GroupSums:
        return replace(self, state=self.state.with_ledger(ledger))

    def with_key_names(self, names: tuple[Hashable, ...]) -> GroupSums:
        if names == self.key_names:
            return self
        return self.with_schema(
            self.schema.described_as(replace(self.schema.description, keys=names))
        )

    def finish(self) -> None:
        if self.new_keys:
            self.slots.update(self.new_keys)
            self.new_keys.clear()
        while self.steps:
            self.steps[0].make_repeatably(self.state.sums)
            self.steps.popleft()

    def used(self) -> State:
        """A view of the slots that have a key."""
        return self.state.slots(slice(len(self.slots)))

    def share_with(self, reader: object) -> None:
        self.readers[:] = [*(old for old in self.readers if old() is not None), weakref.ref(reader)]

    def copy(self) -> GroupSums:
        state = self.used()
        copied = replace(state, sums=state.sums_under(state.schema, copy=True))
        return GroupSums(copied, KeySlots(self.slots), self.keyless)

    def without(self, gone: np.ndarray) -> GroupSums:
        kept = compress(self.slots, (~gone).tolist())
        slots = KeySlots(zip(kept, itertools.count()))
        return GroupSums(self.used().slots(~gone), slots, self.keyless)

    def pieces(self, count: int) -> Iterator[slice]:
        """Stretches of `count` slots, each few enough for one step."""
        length = max(1, _FLOATS_AT_ONCE // self.state.sums.floats_per_slot)
        for start in range(0, count, length):
            yield slice(start, min(start + length, count))


class Change:
    """New sums in the making. The old ones are as they were until `result` is committed.

    Args:
        old: The sums to start from.
        keys: The distinct keys that will change. `slots` has the slot of each.
        schema: The schema after the change.
        on_a_copy: Whether to work on a copy, as a change that may still fail must.
    """

    def __init__(
        self, old: GroupSums, keys: list[Hashable], schema: Schema, *, on_a_copy: bool
    ) -> None:
        count = len(old.slots)
        self.slots = np.fromiter(map(old.slots.get, keys, repeat(-1)), np.int64, len(keys))
        is_new = self.slots < 0
        total = count + int(np.count_nonzero(is_new))
        self.slots[is_new] = np.arange(count, total)
        new_keys = dict(zip(compress(keys, is_new.tolist()), range(count, total), strict=True))

        is_shared = any(reader() is not None for reader in old.readers)
        sums = old.state.sums_under(schema, copy=on_a_copy or is_shared or not count)
        if total > len(sums):
            length = max(total, len(sums) * 33 // 32)
            with room_for(schema, 8 * (length - len(sums)) * sums.floats_per_slot, _fits(total)):
                sums.grow(length)
        state = replace(old.state, schema=schema, sums=sums)
        self._is_private = sums is not old.state.sums
        if self._is_private:
            slots = KeySlots(old.slots)
            slots.update(new_keys)
            self.result = GroupSums(state, slots, old.keyless)
        else:
            self.result = GroupSums(state, old.slots, old.keyless, new_keys)

    def add(self, step: Step) -> None:
        if self._is_private:
            step.make_in_place(self.result.state.sums)
        else:
            self.result.steps.append(step)


def _fits(count: int) -> str:
    return f"{count:,} groups"
