"""Saved states as the command line keeps them: a model, its flags, and its ledger."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import StateError
from ..reading.columns import UNSETTLED, Columns, Kind, level_key
from .sources.ledger import Ledger
from .sources.marks import digest
from .spec import Spec


@dataclass
class Saved:
    """`spec` is None for a state that was made in Python. `patterns` are -x as it was typed."""

    model: Any = None
    spec: Spec | None = None
    patterns: list[list[str]] = field(default_factory=list)
    kinds: dict[str, Kind] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    n_rows: int = 0  # given to the model from sources, whatever their weights

    @classmethod
    def open(cls, path: str) -> Saved:
        from ..models.model import open_state_file

        model, notes = open_state_file(path)
        if "cli" not in notes:
            has_rows = model.nobs or model.n_missing
            return cls(model, ledger=Ledger(states=[digest(model.to_bytes())] if has_rows else []))
        try:
            own = notes["cli"]
            spec = own["spec"] and Spec.from_json(own["spec"])
            kinds = {name: Kind(kind) for name, kind in own["kinds"].items()}
            ledger = Ledger.from_json(own["ledger"])
            n_rows = int(own.get("n_rows", model.nobs + model.n_missing))
            return cls(model, spec, own["patterns"], kinds, ledger, n_rows)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise StateError(f"{path}: its record of sources is corrupt: {error!r}") from None

    def save(self, path: str) -> None:
        spec = self.spec and asdict(self.spec)
        notes = {"spec": spec, "patterns": self.patterns, "kinds": dict(self.kinds)}
        self.model.save(
            path, {"cli": notes | {"ledger": self.ledger.to_json(), "n_rows": self.n_rows}}
        )

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(getattr(self.model, "key_names", ()))

    def prime(self, columns: Columns) -> None:
        """Tell the readers what earlier rows showed of these columns."""
        roles = [name for name, kind in columns.kinds.items() if kind is not Kind.KEPT]
        schema = self.model.state().schema
        for name in [*roles, *columns.features]:
            if name in self.kinds:
                columns.kinds[name] = self.kinds[name]
            is_in_sums = self.model.nobs and name not in schema.level_columns
            if is_in_sums and columns.kinds.get(name) is Kind.OPEN:
                columns.kinds[name] = Kind.MEASURE  # as Python gave it, so a word cannot change it
        for name, level in schema.levels:
            columns.spellings.setdefault(name, {})[level_key(level)] = level

    def continued_by(self, given: Spec) -> Spec:
        """The flags to go on with, their patterns as the first run settled them."""
        if self.spec is None:
            options, targets = self.model.options, self.model.targets
            if len(targets) > 1 or options.sparse or not hasattr(self.model, "copy"):
                raise ValueError("it is sparse, a window, or has several targets")
            if hasattr(self.model, "key_names") and not self.keys:
                raise ValueError("its keys have no column names")
            self.spec = replace(
                given,
                target=str(targets[0]) if targets else given.target,
                features=self.model.features,
                categories=options.categories,
                by=self.keys,
                frequency=options.frequency,
                half_life=options.half_life,
                intercept=options.intercept,
                robust=options.robust,
            )
        is_as_typed = self.patterns == [list(given.features), list(given.categories)]
        self.spec.require_same(given, ("features", "categories") if is_as_typed else ())
        return self.spec

    def absorb(self, other: Saved) -> None:
        from ..models.model import merge

        if self.spec and other.spec:
            self.spec.require_same(other.spec)
        for name, kind in other.kinds.items():
            if self.kinds.get(name, Kind.OPEN) in UNSETTLED:
                self.kinds[name] = kind
            elif kind not in UNSETTLED and {kind, self.kinds[name]} == {Kind.DATE, Kind.NUMBER}:
                raise ValueError(
                    f"{name!r} holds {self.kinds[name]} in one and {kind} in the other"
                )
        self.ledger.absorb(other.ledger)
        self.n_rows += other.n_rows
        self.model = merge([self.model, other.model])
        self.spec, self.patterns = self.spec or other.spec, self.patterns or other.patterns


@contextmanager
def sole_writer(path: str) -> Iterator[None]:
    """Hold a state's lock. The system lets go of it when the process ends, however it ends."""
    from filelock import FileLock, Timeout

    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise ValueError(f"{path}: there is no folder {target.parent}")
    lock = FileLock(target.with_name(f".{target.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(f"{path} is being written by another streamols") from None
    try:
        for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"):
            draft.unlink()  # left by a run that was killed while saving
        yield
    finally:
        lock.release()


def merge_states(paths: Sequence[str], output: str) -> Saved:
    with sole_writer(output):
        if Path(output).exists() and output not in paths:
            Saved.open(output)  # refuses to overwrite what is not a state
        total = Saved.open(paths[0])
        for at, path in enumerate(paths[1:], 1):
            part = Saved.open(path)
            try:
                total.absorb(part)
            except ValueError as error:
                earlier = paths[0] if at == 1 else "the states before it"
                raise ValueError(f"{path} cannot merge with {earlier}: {error}") from None
        total.save(output)
    return total
