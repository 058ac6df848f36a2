"""Writing tables of any length: to a file, a pipe or a terminal. Text stays text in each."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from streamols.cli.terminal import Display, tell
from streamols.sources.batch import SourceBatch
from streamols.sources.feed import Feed
from streamols.sources.selection import ColumnContent, WantedColumns
from streamols.text import aligned, number, printable

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMERAL = r"^[-+]?\d[\d.,]*([eE][-+]?\d+)?$"


def _inert(text: pl.Expr) -> pl.Expr:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMERAL)
    return pl.when(is_formula).then("'" + text).otherwise(text)


def csv_text(frame: pl.DataFrame, *, header: bool, separator: str = ",") -> str:
    names = pl.DataFrame({"name": frame.columns}).select(_inert(pl.col("name"))).to_series()
    texts = [
        _inert(pl.nth(at).cast(pl.String)).alias(name)
        for at, (name, dtype) in enumerate(frame.schema.items())
        if dtype in (pl.String, pl.Categorical, pl.Enum)
    ]
    frame = frame.with_columns(texts)
    frame.columns = names.to_list()
    return frame.write_csv(include_header=header, separator=separator)


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    return number(value) if isinstance(value, float) else printable(value)


@dataclass(frozen=True)
class Destination:
    output: str | None = None
    as_json: bool = False

    @property
    def is_terminal(self) -> bool:
        return not self.output and sys.stdout.isatty()

    def refuse_to_overwrite(self, inputs: Iterable[str | None]) -> None:
        """Nor may the output land where the same command would read it next time."""
        output = Path(self.output).resolve() if self.output else None
        for name in filter(None, inputs) if output else ():
            path = Path(name).resolve()
            if output and (output.is_relative_to(path) or fnmatch(str(output), str(path))):
                raise ValueError(f"-o {self.output} would be among the inputs ({name})")

    def write(self, frames: Iterable[pl.DataFrame], *, live: bool, varying: bool = False) -> None:
        """Write one table. If its columns are `varying`, it is held on disk until all are known."""
        frames = (frame.fill_nan(None) for frame in frames)
        is_parquet = bool(self.output) and str(self.output).lower().endswith(".parquet")
        with ExitStack() as stack:
            draft = None
            if self.output or (varying and not live):
                near = Path(os.path.realpath(self.output)).parent if self.output else None
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=".", dir=near))
                draft = Path(folder, "draft")
                if is_parquet or (varying and not live):
                    whole = _spooled(frames, Path(folder))
                    if is_parquet:
                        whole.sink_parquet(draft)
                    frames = whole.collect_batches()
            if not self.output or not draft:
                return self._print(frames)
            if live and not is_parquet:  # written in place, so that it can be watched
                return self._write_csv(frames, Path(self.output))
            if not is_parquet:
                self._write_csv(frames, draft)
            draft.replace(os.path.realpath(self.output))

    def _write_csv(self, frames: Iterable[pl.DataFrame], path: Path) -> None:
        separator = "\t" if str(self.output).lower().endswith(".tsv") else ","
        with path.open("wb") as file:
            for at, frame in enumerate(_alike(frames)):
                file.write(csv_text(frame, header=not at, separator=separator).encode())
                file.flush()

    def _print(self, frames: Iterable[pl.DataFrame]) -> None:
        frames = frames if self.as_json else _alike(frames)
        # sys.stdout may be unbuffered, and then takes only part of a long write without a word.
        with open(sys.stdout.fileno(), "wb", closefd=False) as out:
            for text in (
                self._for_people(frames) if self.is_terminal else self._for_programs(frames)
            ):
                out.write(text.encode())
                out.flush()

    def _for_programs(self, frames: Iterable[pl.DataFrame]) -> Iterator[str]:
        for at, frame in enumerate(frames):
            yield frame.write_ndjson() if self.as_json else csv_text(frame, header=not at)

    def _for_people(self, frames: Iterable[pl.DataFrame]) -> Iterator[str]:
        widest: list[str] = []  # stands in for the header, so that columns stay in line
        for piece in (piece for frame in frames for piece in frame.iter_slices(1000)):
            if self.as_json:  # json.dumps also escapes the controls beyond ASCII
                lines = [json.dumps(row, default=str) for row in piece.iter_rows(named=True)]
            else:
                rows = [widest or list(map(printable, piece.columns))]
                rows += [list(map(cell_text, row)) for row in piece.iter_rows()]
                lines = aligned(rows, left=())[bool(widest) :]
                widest = [max(column, key=len) for column in zip(*rows, strict=True)]
            yield "\n".join([*lines, ""])


def _alike(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Each frame under the header of the first."""
    header: list[str] = []
    for frame in frames:
        header = header or frame.columns
        if new := [name for name in frame.columns if name not in header]:
            raise ValueError(
                f"{new[0]!r} appeared after the header was written; --json allows that"
            )
        absent = [pl.lit(None).alias(name) for name in header if name not in frame.columns]
        filled = frame.with_columns(absent)
        yield pl.DataFrame([filled[name] for name in header])


def _spooled(frames: Iterable[pl.DataFrame], folder: Path) -> pl.LazyFrame:
    runs: list[tuple[pl.Schema, list[Path]]] = []
    for at, frame in enumerate(frames):
        frame.write_ipc(part := folder / f"{at}.arrow")
        if not runs or runs[-1][0] != frame.schema:
            runs.append((frame.schema, []))
        runs[-1][1].append(part)
    scans = [pl.scan_ipc(parts, glob=False) for _, parts in runs]
    return pl.concat(scans or [pl.LazyFrame()], how="diagonal_relaxed")


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([frame for frame in frames if frame.width], how="diagonal_relaxed")


def beside(
    rows: pl.DataFrame, names: Sequence[str], columns: WantedColumns, results: dict[str, Any]
) -> pl.DataFrame:
    """Some of the columns that were read, dates as dates again, and then the results."""
    table = {}
    for name in names:
        column = rows[name]
        if columns.contents[name] is ColumnContent.DATE:
            column = (column * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
        table[f"input_{name}" if name in results else name] = column
    return pl.DataFrame(table | results)


def stream_rows(
    feed: Feed,
    results: Callable[[Iterator[SourceBatch]], Iterator[pl.DataFrame]],
    destination: Destination,
    *,
    varying: Callable[[], bool] = bool,
) -> int:
    """Write the results of each batch, and return the exit status."""
    if destination.output and destination.as_json:
        raise ValueError("pass --json or -o, not both")
    with feed, Display(feed.size, hidden=destination.is_terminal) as display:

        def batches() -> Iterator[SourceBatch]:
            for batch in filter(None, feed):
                if len(batch.frame):
                    yield batch
                display.advance(len(batch.frame), batch.size)

        frames = results(batches())
        first = list(islice(frames, 1))  # it shows what the columns hold
        if not first and feed.n_bad and not feed.signal:
            raise ValueError(f"no row is usable: all {feed.n_bad:,} are bad")
        destination.write(chain(first, frames), live=feed.live, varying=varying())
    if feed.n_bad:
        tell(f"Bad rows skipped: {feed.n_bad:,}.")
    if feed.status:
        tell("Stopped before the end: the output has only the rows so far.")
    return feed.status
