"""Pictures of fits and of rolling paths, each in one call. They need the `plot` extra."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from streamols.data.keys import read_keys
from streamols.data.roles import key_table
from streamols.data.schema import INTERCEPT
from streamols.data.table import ColumnLike, TableLike
from streamols.errors import missing_extra
from streamols.text import printable

with missing_extra("plot"):
    from matplotlib import dates
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

if TYPE_CHECKING:
    from streamols.results.fit import Fit
    from streamols.results.path import Path

File = str | os.PathLike[str] | None
Estimates = dict[str, tuple[float, ...]]  # each term's estimate, and the two ends of its interval

MOST_ROWS = 60
MOST_PANELS = 12
MOST_PATHS = 8
_LONGEST_LABEL = 40
_INK = "#1f5fa8"
_FAINT = "#777777"
_GRID = "#eeeeee"


def _joined(key: object) -> str:
    """A key as text. One of several columns has commas between its parts."""
    if isinstance(key, tuple):
        return ", ".join(map(str, key))
    return str(key)


def _label(value: object) -> str:
    """Text from the data, which matplotlib must not read as mathematics."""
    text = printable(_joined(value))
    if len(text) > _LONGEST_LABEL:
        text = text[: _LONGEST_LABEL - 1] + "…"
    return text.replace("$", r"\$")


def _note_if_cut(shown: int, total: int, what: str) -> str:
    return f"; the first {shown} of {total:,} {what}" if shown < total else ""


def _finished(figure: Figure, title: str, note: str, file: File) -> Figure:
    figure.suptitle(title, fontweight="bold")
    figure.supxlabel(note, color=_FAINT, fontsize="small")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_axisbelow(True)
    if file is not None:
        figure.savefig(file, dpi=150)
    return figure


def _forest(
    axes: Axes, labels: Sequence[object], figures: np.ndarray, with_zero: bool = False
) -> None:
    """A row for each label. `figures` has the estimate and the two ends of its interval."""
    rows = np.arange(len(labels))
    estimates, low, high = figures.reshape(-1, 3).T
    axes.hlines(rows, low, high, color=_INK, linewidth=2)
    axes.plot(estimates, rows, "o", color=_INK, markersize=4)
    limits = axes.get_xlim()
    axes.axvline(0.0, color=_FAINT, linewidth=0.8, linestyle="--")
    if not with_zero:  # reaching out to 0 would hide the differences between groups
        axes.set_xlim(limits)
    axes.set_yticks(rows, [_label(label) for label in labels])
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    axes.grid(axis="y", color=_GRID)
    axes.locator_params(axis="x", nbins=5)


def _estimates(fit: Fit, level: float, sequential: bool) -> Estimates:
    bounds = fit.conf_int(level, sequential=True) if sequential else fit.conf_int(level)
    return {term: (value, *bounds[term]) for term, value in fit.coef.items()}


def coefficients(
    fit: Fit | Mapping[Any, Fit],
    file: File = None,
    *,
    level: float = 0.95,
    sequential: bool = False,
) -> Figure:
    """Draw coefficients with their intervals, and save the picture if `file` is given.

    One fit has a row for each term but the intercept, whose size would flatten the rest. The fits
    of groups have a panel for each term and a row for each key.

    Args:
        fit: One fit, or a mapping of keys to fits, such as `Grouped.solve` returns.
        file: Where to save the picture. Its suffix chooses the format.
        level: The intervals' confidence level.
        sequential: Whether to draw intervals that stay valid however often you look.

    >>> import streamols as so
    >>> acc = so.Accumulator(["x"])
    >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> coefficients(acc.solve()).get_suptitle()
    'Coefficients for y'
    """
    fits: dict[Hashable, Fit]
    fits = dict(islice(fit.items(), MOST_ROWS)) if isinstance(fit, Mapping) else {None: fit}
    if not fits:
        raise ValueError("there are no groups to draw")
    by_key = {key: _estimates(one, level, sequential) for key, one in fits.items()}
    terms = list(dict.fromkeys(term for estimates in by_key.values() for term in estimates))
    first = next(iter(fits.values()))
    note = _note_on_intervals(first, level, sequential)
    if isinstance(fit, Mapping):
        shown = terms[:MOST_PANELS]
        figure = _panel_for_each_term(by_key, shown)
        note += _note_if_cut(len(fits), len(fit), "groups")
    else:
        terms = [term for term in terms if term != INTERCEPT] or terms
        shown = terms[:MOST_ROWS]
        figure = _row_for_each_term(by_key[None], shown)
    note += _note_if_cut(len(shown), len(terms), "terms")
    return _finished(figure, f"Coefficients for {_label(first.target)}", note, file)


def _note_on_intervals(fit: Fit, level: float, sequential: bool) -> str:
    if not fit.cov_type:
        return "A penalised fit has no intervals"
    kind = "sequential intervals" if sequential else "intervals"
    return printable(f"{level * 100:g}% {kind}, {fit.cov_type} errors")


def _panel_for_each_term(by_key: dict[Hashable, Estimates], terms: list[str]) -> Figure:
    across = min(max(len(terms), 1), 4)
    down = math.ceil(len(terms) / across)
    width = 2.0 + 2.6 * across
    height = 0.9 + down * (0.8 + 0.24 * len(by_key))
    figure = Figure((width, height), layout="constrained")
    first_panel = None
    for at, term in enumerate(terms):
        axes = figure.add_subplot(down, across, at + 1, sharey=first_panel, title=_label(term))
        figures = [estimates.get(term, [np.nan] * 3) for estimates in by_key.values()]
        _forest(axes, list(by_key), np.array(figures))
        axes.tick_params(labelleft=at % across == 0)
        if first_panel is None:
            first_panel = axes
    return figure


def _row_for_each_term(estimates: Estimates, terms: list[str]) -> Figure:
    figure = Figure((7.5, 1.4 + 0.32 * len(terms)), layout="constrained")
    axes = figure.add_subplot()
    figures = np.array([estimates[term] for term in terms])
    _forest(axes, terms, figures, with_zero=True)
    margin = axes.secondary_yaxis("right")
    margin.set_yticks(range(len(terms)), [_estimate_as_text(*row) for row in figures])
    margin.tick_params(length=0, labelcolor=_FAINT)
    margin.spines["right"].set_visible(False)
    return figure


def _estimate_as_text(estimate: float, low: float, high: float) -> str:
    if math.isnan(estimate):
        return "not estimable"
    if math.isnan(low):
        return f"{estimate:.4g}"
    return f"{estimate:.4g}  [{low:.4g}, {high:.4g}]"


def path_frame(path: Path) -> pl.DataFrame:
    """A path's `coef:` and `stderr:` columns, as `paths_from_frame` takes them."""
    return pl.DataFrame(
        {
            f"{figure}:{term}": values[:, at]
            for at, term in enumerate(path.terms)
            for figure, values in (("coef", path.beta), ("stderr", path.stderr))
        }
    )


def paths(
    path: Path, file: File = None, *, t: ColumnLike | None = None, by: TableLike | None = None
) -> Figure:
    """Draw each coefficient of `so.rolling`, with a band of two standard errors on either side.

    Args:
        path: What `so.rolling` returned.
        file: Where to save the picture. Its suffix chooses the format.
        t: The times that made the path, to have them along the axis.
        by: The keys that made the path, to have a line for each.

    >>> import streamols as so
    >>> len(paths(so.rolling([1, 2, 3, 4, 5], [2, 4, 5, 4, 5], window=3)).axes)
    2
    """
    keys = pl.repeat("", len(path), eager=True)
    if by is not None:
        found = read_keys(key_table(by, len(path)))
        labels = [_joined(key) for key in found.values]
        keys = pl.Series([*labels, None], dtype=pl.String)[found.codes]
    frame = path_frame(path).with_columns(key=keys)
    at = pl.int_range(1, pl.len() + 1).over("key") if t is None else pl.Series(np.asarray(t))
    return paths_from_frame(frame.with_columns(at=at), file)


def paths_from_frame(frame: pl.DataFrame, file: File = None, target: str | None = None) -> Figure:
    """`paths`, from the columns of `path_frame` with a `key` and a position `at`."""
    terms = [name.removeprefix("coef:") for name in frame.columns if name.startswith("coef:")]
    if not terms or frame.is_empty():
        raise ValueError("there are no rows to draw")
    shown = terms[:MOST_PANELS]
    keys = frame["key"].drop_nulls().unique(maintain_order=True)
    figure = Figure((9, 0.9 + 1.7 * len(shown)), layout="constrained")
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    for axes, term in zip(panels, shown, strict=True):
        for key in keys[:MOST_PATHS]:
            rows = frame.filter(pl.col("key") == key).drop_nulls("at")
            at = rows["at"].to_numpy()
            value = rows[f"coef:{term}"].to_numpy()
            error = rows[f"stderr:{term}"].to_numpy()
            (line,) = axes.plot(at, value, linewidth=1.1, color=_INK if len(keys) == 1 else None)
            band = value - 2 * error, value + 2 * error
            axes.fill_between(at, *band, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.set_title(_label(term), loc="left", fontsize="medium")
        axes.grid(color=_GRID)
        _zoom_past_wild_bands(axes, frame[f"coef:{term}"], frame[f"stderr:{term}"])
    if frame["at"].dtype.is_temporal():
        axis = panels[-1].xaxis
        axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
    if keys.to_list() != [""]:
        labels = [_label(key) for key in keys[:MOST_PATHS]]
        figure.legend(panels[0].get_lines(), labels, loc="outside right center", frameon=False)
    note = "Bands: two standard errors on either side" + _note_if_cut(
        len(shown), len(terms), "terms"
    )
    if len(keys) > MOST_PATHS:
        note += f"; the first {MOST_PATHS} keys"
    title = "Rolling coefficients" + (f" for {_label(target)}" if target else "")
    return _finished(figure, title, note, file)


def _zoom_past_wild_bands(axes: Axes, values: pl.Series, errors: pl.Series) -> None:
    """A window's first few fits can be far wider than all the rest, which they would flatten."""
    value = values.to_numpy()
    error = errors.to_numpy()
    known = np.isfinite(value + error)
    if not known.any():
        return
    sound = known & (error <= 5 * np.median(error[known]))
    low = (value - 2 * error)[sound].min()
    high = (value + 2 * error)[sound].max()
    margin = (high - low) / 20
    if margin > 1e-9 * abs(high):
        axes.set_ylim(low - margin, high + margin)
