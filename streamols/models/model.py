"""What the stateful models share: a buffer of events, a lock, and saving."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

from streamols.data.description import Description
from streamols.data.event_buffer import Events
from streamols.data.event_screen import Event
from streamols.data.roles import Roles
from streamols.data.schema import Schema
from streamols.data.screen import Screened, screen
from streamols.data.table import TableLike
from streamols.data.time_sizes import TimeSizes
from streamols.errors import DataError, StateError
from streamols.kernels.columns.rows import Rows
from streamols.sources.objects.recognition import DataLike
from streamols.state.counts import Counts, whole
from streamols.state.ledger import Ledger
from streamols.state.saved import envelope
from streamols.state.saved.envelope import Arrays, FilePath, Header
from streamols.state.saved.migration import from_version_1
from streamols.state.state import State

_KINDS = {"accumulator": "Accumulator", "grouped": "Grouped", "window": "Window"}


class Contents(Protocol):
    """What a model holds of the rows that no longer wait. It is replaced, never changed."""

    @property
    def schema(self) -> Schema: ...

    @property
    def time_sizes(self) -> TimeSizes: ...

    @property
    def ledger(self) -> Ledger: ...

    def with_schema(self, schema: Schema) -> Self:
        """The same rows under a schema that has the same columns."""

    def with_ledger(self, ledger: Ledger) -> Self: ...


Held = TypeVar("Held", bound=Contents)


class Model(ABC, Generic[Held]):
    """Every public method holds the lock, so any number of threads may share a model.

    A change is worked out beside what the model holds, and then committed in one step. So a call
    that is interrupted, or runs out of memory, leaves the state as it was before or after it.
    """

    kind: ClassVar[str]
    _sees_every_column = True  # unlike a copy that is given only a source's needed columns

    def _start(self, held: Held) -> None:
        self.events = Events(held)
        self.lock = self.events.lock

    @property
    def description(self) -> Description:
        return self.events.schema.description

    @property
    def features(self) -> tuple[Hashable, ...]:
        return tuple(self.events.schema.features)

    @property
    def targets(self) -> tuple[Hashable, ...]:
        return tuple(target.label for target in self.events.schema.targets)

    @property
    def ledger(self) -> Ledger:
        """How far the files and topics behind these rows have been read."""
        return self.events.held.ledger

    @abstractmethod
    def state(self) -> State:
        """The sums and their names, with every row so far."""

    def _counts(self) -> Counts:
        with self.lock:
            return self.state().sums.counts.total()

    @property
    def nobs(self) -> float:
        """Rows used; under frequency weights, the sum of their weights."""
        return whole(self._counts().rows)

    @property
    def n_missing(self) -> int:
        return int(self._counts().missing)

    @property
    def n_late(self) -> float:
        return whole(self._counts().late)

    @property
    def missing(self) -> dict[Hashable, int]:
        """How many skipped rows lacked each column. A row may lack several."""
        with self.lock:
            return self._counts().missing_by_column(self.events.schema.missing_labels)

    def screen(self, table: TableLike, *, live: bool = False) -> Screened:
        """Part some raw rows into those that this model can `add`, and the faults of the others."""
        with self.lock:
            held = self._flush()
            roles = Roles.of_raw_rows(held.schema.description, table)
            return screen(held.schema, roles, live=live, time_sizes=held.time_sizes)

    def add(self, screened: Screened | None, ledger: Ledger | None = None) -> None:
        """Learn the good rows that `screen` has just found, if any, and take a new `ledger`.

        Both happen in one step, so the ledger always covers exactly the rows that are in the sums.
        """
        with self.lock:
            held = self._flush()
            if screened is not None:
                if held.schema is not screened.old_schema:
                    raise ValueError("the model has changed since these rows were screened")
                held = self._with_screened(held, screened)
            self.events.commit(held if ledger is None else held.with_ledger(ledger))

    def _roles(self, X: TableLike, *parts: Any) -> Roles:
        """A table with its `y`, `w`, `t` and any keys."""
        description = self.description
        roles = Roles.of(description, X, *parts)
        if description.awaits_columns and self._sees_every_column and roles.raw is not None:
            description.check_header(roles.raw.names or ())
        return roles

    def _learn_source(self, data: DataLike, learn: Callable[..., None], **given: object) -> None:
        """Call `learn(model, table, **given)` for each table, so that a failure changes nothing."""
        from streamols.models.source_pass import pass_over  # which imports polars

        with self.lock:
            held = self._flush()
            working = self._working_copy()
            working._sees_every_column = False
            ledger = pass_over(
                data,
                given,
                partial(learn, working),
                held.schema,
                held.ledger,
                has_rows=self.nobs > 0,
            )
            self.events.commit(working._flush().with_ledger(ledger))

    def _working_copy(self) -> Self:
        """A model that can learn while this one, whose lock is held, stays as it is."""
        working = type(self).__new__(type(self))
        working._start(self._flush())
        return working

    def describe_as(self, description: Description) -> None:
        """Take a description that differs only in its names of columns or its method."""
        with self.lock:
            held = self._flush()
            held.schema.description.require_same_sums(description, held.schema.level_columns)
            self.events.commit(held.with_schema(held.schema.described_as(description)))

    @abstractmethod
    def _with_screened(self, held: Held, screened: Screened) -> Held: ...

    @abstractmethod
    def _with_events(self, schema: Schema, rows: Rows, *, are_safe: bool) -> Held:
        """What is held, with some single events added. Unless they `are_safe`, it may refuse."""

    @abstractmethod
    def encode(self) -> tuple[Header, Arrays]:
        """The model as a header and arrays that later updates will not change."""

    @classmethod
    @abstractmethod
    def decode(cls, header: Header, arrays: Arrays) -> Self: ...

    def _flush(self) -> Held:
        """What is held, once the waiting events have joined it."""
        events = self.events
        if events.count:
            events.commit(self._with_events(events.schema, events.rows(), are_safe=True))
        return events.held

    def _add_carefully(self, event: Event, key: Hashable = None) -> None:
        events = self.events
        is_safe = events.is_safe(event)
        if not is_safe or not events.has_room_for(event):
            self._flush()
        if key is not None:
            events.expect_key(key)
        if is_safe:
            events.append(event)
            return
        try:  # it is added now, so that its own call is the one to fail
            events.commit(self._with_events(event.schema, event.as_rows(), are_safe=False))
        except DataError as error:
            raise error.at_row(None) from None
        if event.time is not None:
            events.trust_time(event.time)

    def _pieces(self, notes: Header | None) -> list[Any]:
        self._flush()
        header, arrays = self.encode()
        return envelope.pack(
            {"kind": self.kind} | header | ({"notes": notes} if notes else {}), arrays
        )

    def to_bytes(self, notes: Header | None = None) -> bytes:
        """The saved format. `notes` is any JSON object to keep with it; see `open_state`."""
        with self.lock:
            return b"".join(self._pieces(notes))

    def save(self, path: FilePath, notes: Header | None = None) -> None:
        """Write the state atomically and durably: a crash leaves the old file or the new.

        Args:
            path: The file, which `streamols.load` opens.
            notes: Any JSON object to keep with it.

        >>> import tempfile
        >>> import streamols as so
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     so.Accumulator(formula="y ~ x").save(f"{folder}/model.ols")
        """
        with self.lock:
            envelope.write_atomically(path, self._pieces(notes))

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (self.to_bytes(),)


class Mergeable(Model[Held]):
    """A model whose parts add up to the whole, however the rows were split."""

    @abstractmethod
    def copy(self) -> Self: ...

    @abstractmethod
    def __iadd__(self, other: Self) -> Self: ...

    def __add__(self, other: Self) -> Self:
        return self.copy().__iadd__(other)

    def __radd__(self, other: object) -> Self:
        """Lets `sum` start from 0."""
        return self.copy() if isinstance(other, int) and other == 0 else NotImplemented

    def _check_partner(self, other: object) -> None:
        if isinstance(other, Model) and other.kind != self.kind:
            kinds = f"{_KINDS[self.kind]} and {_KINDS[other.kind]}"
            raise StateError(f"states of different kinds cannot merge: {kinds}")


Part = TypeVar("Part", bound=Mergeable)


def merge(parts: Iterable[Part]) -> Part:
    """The merge of any number of accumulators, or of grouped ones. The parts are left unchanged.

    >>> import streamols as so
    >>> a, b = so.Accumulator(), so.Accumulator()
    >>> a.update_many([1, 2], [2, 4])
    >>> b.update_many([3, 4, 5], [5, 4, 5])
    >>> so.merge([a, b]).solve().coef
    {'Intercept': 2.2, 'x0': 0.6}
    """
    total = None
    for part in parts:
        if not isinstance(part, Mergeable):
            raise StateError(f"a {type(part).__name__} cannot merge")
        if total is None:
            total = part.copy()
        else:
            total += part
    return _model_class("accumulator")() if total is None else total


def _model_class(kind: str) -> Any:
    name = _KINDS[kind]
    return getattr(import_module(f".{kind}", __package__), name)


def open_state(data: bytes) -> tuple[Any, Header]:
    """A saved model, and the notes that were saved with it."""
    version, text, numbers = envelope.unpack(data)
    try:
        header = json.loads(text)
        if version == 1:
            header, arrays = from_version_1(header, numbers)
        else:
            arrays = envelope.split_numbers(numbers, header["arrays"])
        return _model_class(header["kind"]).decode(header, arrays), dict(header.get("notes", {}))
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise StateError(f"the state is corrupt: {type(error).__name__}: {error}") from None


def open_state_file(path: FilePath) -> tuple[Any, Header]:
    try:
        with Path(path).open("rb") as file:
            envelope.check_magic(file.peek(1))  # before reading what may be gigabytes of data
            return open_state(file.read())
    except StateError as error:
        raise StateError(f"{path}: {error}") from None


def from_bytes(data: bytes) -> Any:
    """Open what a model's `to_bytes` gave. It never runs code.

    Args:
        data: A saved `Accumulator`, `Grouped` or `Window`, of any release.

    Example:
        >>> import streamols as so
        >>> so.from_bytes(so.Accumulator(["x"]).to_bytes()).features
        ('x',)
    """
    return open_state(data)[0]


def load(path: FilePath) -> Any:
    """Open the file that a model's `save` wrote. It never runs code.

    Args:
        path: The file of an `Accumulator`, `Grouped` or `Window`, of any release.

    Example:
        >>> import tempfile
        >>> import streamols as so
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     so.Accumulator(["x"]).save(f"{folder}/model.ols")
        ...     so.load(f"{folder}/model.ols").features
        ('x',)
    """
    return open_state_file(path)[0]
