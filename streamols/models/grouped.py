"""One accumulator for each key, held in a few arrays."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, KeysView, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import compress, count
from typing import Any, Self, cast

import numpy as np

from streamols.data.description import Description
from streamols.data.draft import first_schema, union
from streamols.data.formula.row_filter import filtered
from streamols.data.keys import KeySlots, key_column, plain_key, read_keys
from streamols.data.names import Names, name_list
from streamols.data.roles import ColumnNames
from streamols.data.row_parts import IN_ROW, UNIT_WEIGHT, key_in_row, named_row
from streamols.data.schema import TIME, Schema
from streamols.data.screen import Screened, naming_errors
from streamols.data.slab_reader import Slab, read_slabs
from streamols.data.table import ColumnLike, TableLike
from streamols.data.time_sizes import TimeSizes
from streamols.data.values import KEY_TYPES, checked_number
from streamols.errors import DataError, StateError
from streamols.estimators.design import Reference
from streamols.inference.compatibility import with_saved_defaults
from streamols.kernels.columns.rows import Rows
from streamols.models.accumulator import Accumulator
from streamols.models.group_changes import merged, with_rows, with_slabs
from streamols.models.group_sums import GroupSums
from streamols.models.model import Mergeable
from streamols.results.group_fits import GroupFits
from streamols.sources.objects.recognition import DataLike, is_source_to_learn
from streamols.state.counts import Counts
from streamols.state.ledger import NOTHING_READ, Ledger
from streamols.state.saved.codec import decode_state, encode_state, require
from streamols.state.saved.envelope import Arrays, Header
from streamols.state.saved.json_names import decode_name, encode_name
from streamols.state.state import State


def _of_part(state: State, ledger: Ledger = NOTHING_READ) -> Accumulator:
    """The accumulator of one slot, which has no keys."""
    description = replace(state.schema.description, keys=())
    return Accumulator.from_state(
        replace(state, schema=state.schema.described_as(description), ledger=ledger)
    )


def _learn_keyed_table(groups: Grouped, table: TableLike, keys: TableLike, **given: Any) -> None:
    groups.update_many(keys, table, **given)


class Grouped(Mergeable[GroupSums]):
    """A fit for each key. Options are those of `Accumulator`, and each key decays on its own clock.

    Keys are text, numbers, dates or tuples of them. `groups[key]` is a copy of one key's
    accumulator. Rows with a missing key count in `n_missing` and in `total()`.

    Args:
        features: The columns to use. By default, those of the first rows.
        by: The columns that hold the keys, so that `update` and `update_many` can take raw rows.
        **options: Those of `Accumulator`, such as `formula`.

    >>> groups = Grouped()
    >>> groups.update_many(["a", "b", "a", "b"], [1, 1, 2, 2], [3, 1, 5, 0])
    >>> groups.solve()["b"].coef
    {'Intercept': 2.0, 'x0': -1.0}
    """

    kind = "grouped"

    def __init__(self, features: Names | None = None, *, by: Names = (), **options: Any) -> None:
        schema = first_schema(Description.checked(features, **options).with_keys(by))
        self._start(GroupSums(State.empty(schema, 0)))

    @classmethod
    def of_schema(cls, schema: Schema) -> Self:
        """Groups with no rows yet."""
        return cls._holding(GroupSums(State.empty(schema, 0)))

    @classmethod
    def _holding(cls, held: GroupSums) -> Self:
        groups = cls.__new__(cls)
        groups._start(held)
        return groups

    @classmethod
    def from_accumulators(
        cls, parts: Mapping[Any, Accumulator], key_names: Iterable[Hashable] = ()
    ) -> Self:
        """Groups from an accumulator for each key, such as a Beam job gives."""
        states = {plain_key(key): part.state() for key, part in parts.items()}
        if None in states or len(states) < len(parts):
            raise StateError("each accumulator needs a key of its own, with nothing missing")
        schemas = [state.schema for state in states.values()] or [first_schema(Description())]
        schema = reduce(union, schemas)
        if schema.description.reads_raw_rows and (spellings := KeySlots().spellings(list(states))):
            joined: dict[Hashable, State] = {}
            for key, state in zip(spellings, states.values(), strict=True):
                joined[key] = joined[key].merged(state) if key in joined else state
            states = joined
        whole = State.empty(schema, len(states))
        for slot, state in enumerate(states.values()):
            if state.sums.was_subtracted_from:
                raise StateError("an accumulator that rows were taken out of cannot be a group")
            whole.sums.put([slot], state.sums_under(schema, copy=False))
        sizes = sum((state.time_sizes for state in states.values()), TimeSizes())
        held = GroupSums(replace(whole, time_sizes=sizes), KeySlots(zip(states, count())))
        return cls._holding(held.with_key_names(tuple(key_names) or held.key_names))

    @property
    def key_names(self) -> tuple[Hashable, ...]:
        """The names of the key columns, or none if the keys came without any."""
        return self.events.held.key_names

    @key_names.setter
    def key_names(self, names: Iterable[Hashable]) -> None:
        with self.lock:
            self.events.commit(self._flush().with_key_names(tuple(names)))

    def _flush(self) -> GroupSums:
        self.events.held.finish()
        held = super()._flush()
        held.finish()
        return held

    def state(self) -> State:
        """The sums, a slot for each key in order. It is a view: do not keep it across updates."""
        with self.lock:
            return self._flush().used()

    def update(
        self,
        key: object,
        x: object = IN_ROW,
        y: object = IN_ROW,
        w: object = UNIT_WEIGHT,
        *,
        t: object = None,
    ) -> None:
        """Learn one row of one key, or as `update(row)` a raw row that holds its own key.

        See `Accumulator.update` for the other arguments.
        """
        if x is IN_ROW:
            x = named_row(key)
            key = key_in_row(x, self._own_keys())
        key = plain_key(key)
        events = self.events
        with self.lock:
            if key is not None:
                events.expect_key(key)
                if events.add_plain_while_locked(x, y, w, t):
                    return
            event = events.screen(x, y, w, t)
            if event and key is not None:
                self._add_carefully(event, key)
            elif event and event.weight != 0.0:
                events.held = replace(events.held, keyless=events.held.keyless + 1)

    def update_many(
        self,
        keys: DataLike,
        X: DataLike | None = None,
        y: TableLike | None = None,
        w: ColumnLike | float | None = None,
        *,
        t: ColumnLike | float | None = None,
    ) -> None:
        """Learn a table in any order, or as `update_many(table)` raw rows that hold their keys.

        Args:
            keys: A column, or several for tuple keys; or the names of those columns of X.
            X, y, w, t: As for `Accumulator.update_many`.

        >>> groups = Grouped(formula="y ~ x", by="shop")
        >>> groups.update_many({"shop": list("abab"), "x": [1, 1, 2, 2], "y": [3, 1, 5, 0]})
        >>> groups.solve()["a"].coef
        {'Intercept': 1.0, 'x': 2.0}
        """
        if X is None:
            X, keys = keys, ColumnNames(self._own_keys())
        if is_source_to_learn(X, y):
            self._learn_source(X, _learn_keyed_table, keys=keys, y=y, w=w, t=t)
            return
        with self.lock:
            held = self._flush()
            table = cast("TableLike", X)
            roles = self._roles(table, y, w, t, cast("TableLike", keys))
            with filtered(self.description, roles) as passing:
                if passing.keys is None:
                    raise DataError("keys is None; pass the key of each row")
                found = read_keys(passing.keys, held.key_names)
                held = with_slabs(held, read_slabs(held.schema, passing), found, checks_times=True)
            self.events.commit(held.with_key_names(held.key_names or found.names))
            held.finish()

    def _working_copy(self) -> Self:
        return self.copy()  # since these sums change in place

    def _own_keys(self) -> tuple[Hashable, ...]:
        if not self.key_names:
            raise DataError("these groups do not know their key columns; pass keys, or use by=")
        return self.key_names

    def _with_screened(self, held: GroupSums, screened: Screened) -> GroupSums:
        if screened.keys is None:
            raise ValueError("these groups do not know the names of their key columns")
        return with_slabs(held, screened.slabs(), screened.keys, checks_times=False)

    def _with_events(self, schema: Schema, rows: Rows, *, are_safe: bool) -> GroupSums:
        keys = key_column(np.fromiter(self.events.keys, object, rows.count))
        slab = Slab(schema, 0, rows)
        return with_rows(self.events.held, [slab], keys, checks_times=not are_safe)

    def keys(self) -> KeysView[Hashable]:
        """The keys, in order of first appearance."""
        with self.lock:
            return dict.fromkeys(self._flush().slots).keys()

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.state().sums)

    def __contains__(self, key: object) -> bool:
        with self.lock:
            return plain_key(key) in self._flush().slots

    def __getitem__(self, key: object) -> Accumulator:
        with self.lock:
            held = self._flush()
            if plain_key(key) not in held.slots:
                raise KeyError(key)
            return _of_part(held.state.slots([held.slots[plain_key(key)]]), NOTHING_READ)

    def __delitem__(self, key: object) -> None:
        if not self.drop([key]):
            raise KeyError(key)

    def _counts(self) -> Counts:
        with self.lock:
            counts = super()._counts()
            counts.add_keyless(self.events.held.keyless)
            return counts

    def total(self) -> Accumulator:
        """The accumulator of all the rows, whatever their key."""
        with self.lock:
            state = self.state()
            if len(state.sums) > 1:
                state.check_order_free(state)
            with naming_errors(state.schema):
                sums = state.sums.total()
            sums.counts.add_keyless(self.events.held.keyless)
            return _of_part(replace(state, sums=sums), state.ledger)

    def drop(
        self, keys: Hashable | Iterable[Hashable] = None, *, idle_since: object = None
    ) -> list[Hashable]:
        """Forget and return a key, a list of them, or those with no row used from `idle_since`."""
        with self.lock:
            held = self._flush()
            state = held.used()
            gone = np.zeros(len(state.sums), bool)
            is_one = isinstance(keys, (*KEY_TYPES, tuple, np.generic))
            named = map(plain_key, keys if isinstance(keys, Iterable) and not is_one else [keys])
            gone[[held.slots[key] for key in named if key in held.slots]] = True
            if idle_since is not None:
                if len(gone) and (state.schema.timed is False or np.isinf(state.sums.clock).all()):
                    raise ValueError("idle_since needs rows that were given a time, with t=")
                gone |= state.sums.clock < checked_number(idle_since, TIME)
            dropped = list(compress(held.slots, gone.tolist()))
            if dropped:
                self.events.commit(held.without(gone))
            return dropped

    def solve(
        self,
        features: Iterable[Hashable] | None = None,
        *,
        target: Hashable = None,
        ridge: float | None = None,
        reference: Reference = None,
        cov: str | None = None,
    ) -> GroupFits:
        """A mapping of key to `Fit`, with `to_frame()`. See `Accumulator.solve` for the options."""
        with self.lock:
            held = self._flush()
            state = held.used()
            state.check_clock()
            names = None if features is None else name_list(features)
            saved = state.schema.description.method
            method = with_saved_defaults(saved, names, ridge=ridge, reference=reference, cov=cov)
            fits = GroupFits(state, held.slots, held.key_names, names, target, method, _of_part)
            held.share_with(
                fits
            )  # so these sums stay as they are, and are copied only if asked for
            shared = GroupSums(state, held.slots, held.keyless)
            return fits.solved_from(partial(self._holding_copy, shared), held.ledger.n_bad)

    @classmethod
    def _holding_copy(cls, held: GroupSums) -> Self:
        return cls._holding(held.copy())

    def copy(self) -> Self:
        with self.lock:
            return self._holding(self._flush().copy())

    def __iadd__(self, other: Grouped) -> Self:
        self._check_partner(other)
        if not isinstance(other, Grouped):
            return NotImplemented
        theirs = other.copy()._flush()  # before our own lock, so a += b and b += a cannot deadlock
        with self.lock:
            held = merged(self._flush(), theirs)
            self.events.commit(held)
            held.finish()
        return self

    def encode(self) -> tuple[Header, Arrays]:
        held = self._flush()
        header, arrays = encode_state(held.used())
        header["keys"] = list(map(encode_name, held.slots))
        header["keyless"] = held.keyless
        return header, arrays

    @classmethod
    def decode(cls, header: Header, arrays: Arrays) -> Self:
        keys = header["keys"]
        held = GroupSums(
            decode_state(header, arrays, len(keys)),
            KeySlots(zip(map(decode_name, keys), count())),
            int(header["keyless"]),
        )
        require(held.keyless >= 0, "a count is negative")
        require(len(held.slots) == len(keys), "a key is repeated")
        require(None not in map(plain_key, held.slots), "a key is missing")
        require(not held.state.sums.was_subtracted_from, "groups cannot have had rows subtracted")
        return cls._holding(held)

    def __repr__(self) -> str:
        return f"<Grouped: {len(self):,} keys, {len(self.features)} features>"
