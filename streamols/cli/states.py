"""Saved states as the command line keeps them: a model, its flags, and its ledger."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from streamols.cli.spec import Spec
from streamols.sources.files.file_mark import digest
from streamols.sources.selection import ColumnContent, WantedColumns, level_key
from streamols.state.ledger import Ledger


@dataclass
class Saved:
    """`spec` is None for a state that was made in Python. `patterns` are -x as it was typed."""

    model: Any = None
    spec: Spec | None = None
    patterns: list[list[str]] = field(default_factory=list)
    kinds: dict[str, ColumnContent] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    n_rows: int = 0  # given to the model from sources, whatever their weights

    @classmethod
    def open(cls, path: str) -> Saved:
        from streamols.models.model import open_state_file

        model, _ = open_state_file(path)
        ledger, description = model.ledger, model.description
        if not (ledger.files or ledger.partitions or ledger.states):
            has_rows = model.nobs or model.n_missing
            ledger = Ledger(states=(digest(model.to_bytes()),) if has_rows else ())
        model.describe_as(replace(description, time_unit=None))
        spec = Spec.of(description) if description.reads_raw_rows else None
        patterns = list(map(list, description.patterns))
        return cls(model, spec, patterns, dict(ledger.contents), ledger, ledger.n_rows)

    def save(self, path: str) -> None:
        if spec := self.spec:
            description = replace(
                self.model.description,
                features=spec.features,
                patterns=tuple(map(tuple, self.patterns)),
            )
            self.model.describe_as(
                description.with_columns(
                    spec.target,
                    weight=spec.weight,
                    time=spec.time,
                    time_unit=spec.time_unit,
                    keys=spec.by,
                )
            )
        self.model.add(None, replace(self.ledger, contents=dict(self.kinds), n_rows=self.n_rows))
        self.model.save(path)
        # The times reach the model in seconds.
        self.model.describe_as(replace(self.model.description, time_unit=None))

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(getattr(self.model, "key_names", ()))

    def prime(self, columns: WantedColumns) -> None:
        """Tell the readers what earlier rows showed of these columns."""
        roles = [name for name, kind in columns.contents.items() if kind is not ColumnContent.KEPT]
        schema = self.model.state().schema
        for name in [*roles, *columns.features]:
            if name in self.kinds:
                columns.contents[name] = self.kinds[name]
            is_in_sums = self.model.nobs and name not in schema.level_columns
            if is_in_sums and columns.contents.get(name) is ColumnContent.OPEN:
                columns.contents[name] = (
                    ColumnContent.MEASURE
                )  # as Python gave it, so a word cannot change it
        for name, level in schema.levels:
            columns.spellings.setdefault(name, {})[level_key(level)] = level

    def continued_by(self, given: Spec) -> Spec:
        """The flags to go on with, their patterns as the first run settled them."""
        if self.spec is None:
            options, targets = self.model.description, self.model.targets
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
        from streamols.models.model import merge

        if self.spec and other.spec:
            self.spec.require_same(other.spec)
        self.ledger = self.ledger.merged(other.ledger)
        self.kinds = dict(self.ledger.contents)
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
