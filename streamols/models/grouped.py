"""One accumulator for each key, held in a few arrays."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Iterable, Iterator, KeysView, Mapping
from functools import reduce
from itertools import compress, repeat
from operator import itemgetter
from typing import Any, Self

import numpy as np

from ..errors import StateError
from ..inputs.batches import naming_errors, read_batch, read_tables
from ..inputs.keys import Keys, key_column, key_order, plain_key, read_keys
from ..inputs.layouts import widened
from ..inputs.options import Options
from ..inputs.schema import TIME, Schema
from ..inputs.values import KEY_TYPES, checked_number
from ..kernels.keys import number_values, sort_by_code
from ..kernels.limits import LARGEST_SUM
from ..kernels.rows import OutOfRange, Rows
from ..kernels.tally import KEYLESS, MISSING
from ..solving.design import Reference
from ..solving.group_fits import GroupFits
from ..solving.state import State
from .accumulator import Accumulator
from .encoding import decode_name, decode_state, encode_name, encode_state, require
from .model import Mergeable
from .storage import Header

_FLOATS_AT_ONCE = 4_000_000  # of the sums, so that a working copy stays small

Batch = list[tuple[Schema, int, Rows]]


class Grouped(Mergeable):
    """A fit for each key. Options are those of `Accumulator`, and each key decays on its own clock.

    Keys are text, numbers, dates or tuples of them. `groups[key]` is a copy of one key's
    accumulator. Rows with a missing key count in `n_missing` and in `total()`.

    >>> groups = Grouped()
    >>> groups.update_many(["a", "b", "a", "b"], [1, 1, 2, 2], [3, 1, 5, 0])
    >>> groups.solve()["b"].coef
    {'Intercept': 2.0, 'x0': -1.0}
    """

    _kind = "grouped"

    def __init__(self, features: Iterable[Hashable] | None = None, **options: Any) -> None:
        self._begin(State.empty(Schema.start(Options.checked(features, **options)), 0), [])

    def _begin(self, state: State, keys: Iterable[Hashable]) -> None:
        self._start(state.schema)
        self._held = state  # may have spare slots past the last key's
        self._slots = dict(zip(keys, range(len(state.sums)), strict=False))
        self._keyless = 0
        self.key_names: tuple[Hashable, ...] = ()
        self._snapshots: list[weakref.ref[GroupFits]] = []

    @classmethod
    def from_accumulators(
        cls, parts: Mapping[Any, Accumulator], key_names: Iterable[Hashable] = ()
    ) -> Self:
        """Groups from an accumulator for each key, such as a Beam job gives."""
        groups, states = cls(), {plain_key(key): part.state() for key, part in parts.items()}
        if None in states or len(states) < len(parts):
            raise StateError("each accumulator needs a key of its own, with nothing missing")
        if states:
            schema = reduce(Schema.union, (state.schema for state in states.values()))
            whole = State.empty(schema, len(states))
            for slot, state in enumerate(states.values()):
                if state.sums.worn.size:
                    raise StateError("an accumulator that rows were taken out of cannot be a group")
                whole.sums.put([slot], state.sums_under(schema, copy=False))
            groups._begin(whole, states)
        groups.key_names = tuple(key_names)
        return groups

    def state(self) -> State:
        """The sums, a slot for each key in order. It is a view: do not keep it across updates."""
        with self._lock:
            self._flush()
            return State(self._held.schema, self._held.sums.take(slice(len(self._slots))))

    def update(self, key: Any, x: Any, y: Any, w: Any = 1.0, *, t: Any = None) -> None:
        """Learn one row of one key."""
        key = plain_key(key)
        with self._lock:
            if key is None:
                self._keyless += self._events.read(x, y, w, t)[2] != 0.0
            elif self._events.add_plain(x, y, w, t):
                self._events.keys.append(key)
            else:
                self._add_carefully(x, y, w, t, key)

    def update_many(self, keys: Any, X: Any, y: Any, w: Any = None, *, t: Any = None) -> None:
        """Learn a table, in any order. `keys` is a column, or several columns for tuple keys."""
        with self._lock:
            self._flush()
            batch = list(read_batch(self._held.schema, *read_tables(X, y), w, t))
            found = read_keys(keys, sum(rows.count for _, _, rows in batch), self.key_names)
            self._add_batch(batch, found)
            self.key_names = self.key_names or found.names
            self._events.clear(self._held.schema)

    def _add_events(self, schema: Schema, rows: Rows) -> None:
        keys = key_column(np.fromiter(self._events.keys, object, rows.count))
        self._add_batch([(schema, 0, rows)], Keys(*keys, ()))

    def _add_batch(self, batch: Batch, keys: Keys) -> None:
        """Rows that are checked first cannot fail, so only enormous ones need a backup."""
        try:
            for schema, _, rows in batch:
                rows.usable(schema.options.safe_size)
        except OutOfRange:
            for schema, start, rows in batch:
                with naming_errors(schema, start):
                    rows.usable()
            trial = self._copy()
            trial._add_checked(batch, keys)
            self._held, self._slots, self._keyless = trial._held, trial._slots, trial._keyless
        else:
            self._add_checked(batch, keys)

    def _add_checked(self, batch: Batch, keys: Keys) -> None:
        if not batch:
            return
        slots = self._slots_for(keys.values, batch[-1][0])
        for schema, start, rows in batch:
            codes, present = keys.codes[start : start + rows.count], np.arange(-1, len(slots))
            if len(batch) > 1:  # only this slab's keys
                renumbered, firsts = number_values(np.append(-1, codes))
                codes, present = renumbered[1:] - 1, np.append(-1, codes)[firsts]
            places, edges = sort_by_code(codes + 1, len(present))
            matrix = widened(self._held.schema, rows.matrix(places), schema)
            self._keyless += int(np.count_nonzero(matrix[: edges[1], -2] != 0.0))
            self._add_sorted(matrix, edges[1:], slots[present[1:]], rows)

    def _add_sorted(
        self, matrix: np.ndarray, edges: np.ndarray, slots: np.ndarray, like: Rows
    ) -> None:
        schema, sums = self._held.schema, self._held.sums
        for part, held in self._in_pieces(slots):
            bounds = edges[part.start : part.stop + 1]
            rows = Rows.from_matrix(
                matrix[bounds[0] : bounds[-1]],
                weighted=like.weights is not None,
                timed=like.times is not None,
            )
            piece = sums.take(held)
            with naming_errors(schema):
                piece.add(rows, schema.options.frequency, bounds - bounds[0])
            sums.put(held, piece)

    def _in_pieces(self, slots: np.ndarray) -> Iterator[tuple[slice, slice | np.ndarray]]:
        """Stretches of `slots`, each as a slice if it can be, so that it needs no copy."""
        sums = self._held.sums
        step = max(1, _FLOATS_AT_ONCE // (sums.first.shape[1] + sums.second.shape[1]))
        for start in range(0, len(slots), step):
            held = slots[start : start + step]
            in_order = (np.diff(held) == 1).all()
            yield (
                slice(start, start + len(held)),
                slice(held[0], held[-1] + 1) if in_order else held,
            )

    def _slots_for(self, keys: list[Hashable], schema: Schema) -> np.ndarray:
        """Each distinct key's slot, in arrays that are ours to change and laid out for `schema`."""
        is_shared = any(snapshot() is not None for snapshot in self._snapshots)
        sums = self._held.sums_under(schema, copy=is_shared)
        self._slots, self._snapshots = dict(self._slots) if is_shared else self._slots, []
        slots = np.fromiter(map(self._slots.get, keys, repeat(-1)), np.int64, len(keys))
        is_new, count = slots < 0, len(self._slots)
        total = count + int(np.count_nonzero(is_new))
        self._held = State(schema, sums)
        if total > len(sums):
            sums.grow(max(total, len(sums) * 33 // 32))
        slots[is_new] = np.arange(count, total)
        self._slots.update(zip(compress(keys, is_new.tolist()), range(count, total), strict=True))
        return slots

    def keys(self) -> KeysView[Hashable]:
        """The keys, in order of first appearance."""
        with self._lock:
            self._flush()
            return dict.fromkeys(self._slots).keys()

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.state().sums)

    def __contains__(self, key: Any) -> bool:
        with self._lock:
            self._flush()
            return plain_key(key) in self._slots

    def __getitem__(self, key: Any) -> Accumulator:
        with self._lock:
            state = self.state()
            if key not in self:
                raise KeyError(key)
            sums = state.sums.take([self._slots[plain_key(key)]])
            return Accumulator.from_state(State(state.schema, sums))

    def __delitem__(self, key: Any) -> None:
        if not self.drop([key]):
            raise KeyError(key)

    def _tally(self) -> np.ndarray:
        with self._lock:
            tally = super()._tally()
            tally[[MISSING, KEYLESS]] += self._keyless
            return tally

    def total(self) -> Accumulator:
        """The accumulator of all the rows, whatever their key."""
        with self._lock:
            state = self.state()
            if len(state.sums) > 1:
                state.check_order_free(state)
            with naming_errors(state.schema):
                sums = state.sums.total()
            sums.tally[0, [MISSING, KEYLESS]] += self._keyless
            return Accumulator.from_state(State(state.schema, sums))

    def drop(self, keys: Any = None, *, idle_since: Any = None) -> list[Hashable]:
        """Forget and return a key, a list of them, or those with no row used from `idle_since`."""
        with self._lock:
            state = self.state()
            gone = np.zeros(len(state.sums), bool)
            is_one = keys is None or isinstance(keys, (*KEY_TYPES, tuple, np.generic))
            named = map(plain_key, [keys] if is_one else keys)
            gone[[self._slots[key] for key in named if key in self._slots]] = True
            if idle_since is not None:
                if len(gone) and (state.schema.timed is False or np.isinf(state.sums.clock).all()):
                    raise ValueError("idle_since needs rows that were given a time, with t=")
                gone |= state.sums.clock < checked_number(idle_since, TIME)
            dropped = list(compress(self._slots, gone.tolist()))
            if dropped:
                self._held = State(state.schema, state.sums.take(~gone))
                kept = compress(self._slots, (~gone).tolist())
                self._slots = dict(zip(kept, range(len(self._held.sums)), strict=True))
            return dropped

    def solve(
        self,
        features: Iterable[Hashable] | None = None,
        *,
        target: Hashable = None,
        ridge: float = 0.0,
        reference: Reference = None,
        cov: str | None = None,
    ) -> GroupFits:
        """A mapping of key to `Fit`, with `to_frame()`. See `Accumulator.solve` for the options."""
        with self._lock:
            state = self.state()
            fits = GroupFits(
                state, self._slots, self.key_names, features, target, ridge, reference, cov
            )
            self._snapshots = [*(old for old in self._snapshots if old()), weakref.ref(fits)]
            return fits

    def _copy(self) -> Self:
        twin = self.__new__(type(self))
        sums = self._held.sums.take(slice(len(self._slots))).copy()
        twin._begin(State(self._held.schema, sums), self._slots)
        twin._keyless, twin.key_names = self._keyless, self.key_names
        return twin

    def copy(self) -> Self:
        with self._lock:
            self._flush()
            return self._copy()

    def __iadd__(self, other: Grouped) -> Self:
        self._check_partner(other)
        if not isinstance(other, Grouped):
            return NotImplemented
        theirs = other.copy()  # before our own lock, so that a += b and b += a cannot deadlock
        with self._lock:
            mine = self.state()
            if set(self.key_names) != set(theirs.key_names) and self.key_names and theirs.key_names:
                raise StateError(
                    f"the states differ in their keys: {self.key_names} and {theirs.key_names}"
                )
            if order := key_order(theirs.key_names, self.key_names):
                reorder: Any = itemgetter(*order)
                theirs._slots = {reorder(key): slot for key, slot in theirs._slots.items()}
            if not self._slots.keys().isdisjoint(theirs._slots):
                mine.check_order_free(theirs._held)
            schema = mine.schema.union(theirs._held.schema)
            added = theirs._held.sums_under(schema, copy=False)
            may_overflow = (
                max(s.first.max(initial=0.0) for s in (mine.sums, added)) > LARGEST_SUM * 1e-40
            )
            into = self._copy() if may_overflow else self
            for part, held in into._in_pieces(into._slots_for(list(theirs._slots), schema)):
                piece = into._held.sums.take(held)
                with naming_errors(schema):
                    piece.merge(added.take(part))
                into._held.sums.put(held, piece)
            self._held, self._slots = into._held, into._slots
            self._keyless += theirs._keyless
            self.key_names = self.key_names or theirs.key_names
            self._events.clear(schema)
        return self

    def _encode(self) -> tuple[Header, list[np.ndarray]]:
        header, arrays = encode_state(self.state())
        keys, names = list(map(encode_name, self._slots)), encode_name(self.key_names)
        return header | {"keys": keys, "key_names": names, "keyless": self._keyless}, arrays

    @classmethod
    def _decode(cls, header: Header, numbers: np.ndarray) -> Self:
        groups, keys = cls.__new__(cls), header["keys"]
        groups._begin(decode_state(header, numbers, len(keys)), map(decode_name, keys))
        groups._keyless = int(header["keyless"])
        groups.key_names = tuple(map(decode_name, header["key_names"]))
        require(groups._keyless >= 0, "a count is negative")
        require(len(groups._slots) == len(keys), "a key is repeated")
        require(not header["worn"], "groups cannot have had rows subtracted")
        return groups

    def __repr__(self) -> str:
        return f"<Grouped: {len(self):,} keys, {len(self.features)} features>"
