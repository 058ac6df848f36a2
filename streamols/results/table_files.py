"""Tables of any length as CSV, TSV, Parquet or JSON Lines. Text stays text in each."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMERAL = r"^[-+]?\d[\d.,]*([eE][-+]?\d+)?$"


def write_table(
    frames: Iterable[pl.DataFrame], name: str, *, live: bool = False, varying: bool = False
) -> None:
    """Write some frames as one table. A failure leaves any old file as it was, unless `live`.

    Args:
        frames: The rows.
        name: The file. Its ending chooses the format: .parquet, .tsv, or else CSV.
        live: Write CSV or TSV in place, so that it can be watched as it grows.
        varying: Whether later frames may bring new columns.
    """
    suffix = Path(name).suffix.lower()
    separator = "\t" if suffix == ".tsv" else ","
    if live and suffix != ".parquet":
        _write_csv(frames, Path(name), separator)
        return
    path = Path(os.path.realpath(name))
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        if suffix == ".parquet":
            _held_on_disk(frames, Path(folder)).sink_parquet(draft)
        elif varying:
            _write_csv(_held_on_disk(frames, Path(folder)).collect_batches(), draft, separator)
        else:
            _write_csv(frames, draft, separator)
        draft.replace(path)


@contextmanager
def with_every_column(frames: Iterable[pl.DataFrame]) -> Iterator[Iterator[pl.DataFrame]]:
    """The same rows, each with the columns of all. They wait on disk until the last has come."""
    with tempfile.TemporaryDirectory() as folder:
        yield _held_on_disk(frames, Path(folder)).collect_batches()


def under_one_header(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Each frame with the columns of the first."""
    header: list[str] = []
    for frame in frames:
        header = header or frame.columns
        for name in frame.columns:
            if name not in header:
                raise ValueError(
                    f"{name!r} appeared after the header was written; JSON allows that"
                )
        absent = [pl.lit(None).alias(name) for name in header if name not in frame.columns]
        filled = frame.with_columns(absent)
        yield pl.DataFrame([filled[name] for name in header])


def as_csv(frames: Iterable[pl.DataFrame], separator: str = ",") -> Iterator[str]:
    """The text of each frame. The first has the header."""
    for at, frame in enumerate(under_one_header(frames)):
        yield _with_inert_text(frame).write_csv(include_header=at == 0, separator=separator)


def as_json_lines(frames: Iterable[pl.DataFrame]) -> Iterator[str]:
    """The text of each frame, with an object for each row."""
    return (frame.write_ndjson() for frame in frames)


def _write_csv(frames: Iterable[pl.DataFrame], path: Path, separator: str) -> None:
    with path.open("wb") as file:
        for text in as_csv(frames, separator):
            file.write(text.encode())
            file.flush()


def _inert(text: pl.Expr) -> pl.Expr:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMERAL)
    return pl.when(is_formula).then("'" + text).otherwise(text)


def _with_inert_text(frame: pl.DataFrame) -> pl.DataFrame:
    names = pl.DataFrame({"name": frame.columns}).select(_inert(pl.col("name"))).to_series()
    texts = [
        _inert(pl.nth(at).cast(pl.String)).alias(name)
        for at, (name, dtype) in enumerate(frame.schema.items())
        if dtype in (pl.String, pl.Categorical, pl.Enum)
    ]
    frame = frame.with_columns(texts)
    frame.columns = names.to_list()
    return frame


def _held_on_disk(frames: Iterable[pl.DataFrame], folder: Path) -> pl.LazyFrame:
    """All the frames as one table, whose rows are in files in the folder."""
    runs: list[list[Path]] = []  # of neighbouring frames that have the same columns
    schema = None
    for at, frame in enumerate(frames):
        if frame.schema != schema:
            schema = frame.schema
            runs.append([])
        part = folder / f"{at}.arrow"
        frame.write_ipc(part)
        runs[-1].append(part)
    scans = [pl.scan_ipc(parts, glob=False) for parts in runs]
    return pl.concat(scans or [pl.LazyFrame()], how="diagonal_relaxed")
