"""Pictures of fits and of rolling paths, each in one call. They need the `plot` extra."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from streamols.data.schema import INTERCEPT
from streamols.errors import missing_extra
from streamols.text import printable

with missing_extra("plot"):
    from matplotlib import dates
    from matplotlib.figure import Figure

if TYPE_CHECKING:
    from streamols.results.fit import Fit
    from streamols.results.path import Path

File = str | os.PathLike[str] | None
MOST_ROWS, MOST_PANELS, MOST_PATHS = 60, 12, 8
_INK, _FAINT, _LONGEST_LABEL = "#1f5fa8", "#777777", 40


def _label(value: object) -> str:
    """Text from the data, which matplotlib must not read as mathematics."""
    text = printable(", ".join(map(str, value)) if isinstance(value, tuple) else value)
    return (text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…").replace(
        "$", r"\$"
    )


def _part(shown: int, total: int, what: str) -> str:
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


def _forest(axes: Any, labels: list[Any], figures: np.ndarray, with_zero: bool = False) -> None:
    """A row for each label. `figures` has the estimate and the two ends of its interval."""
    rows, (estimates, low, high) = np.arange(len(labels)), figures.reshape(-1, 3).T
    axes.hlines(rows, low, high, color=_INK, linewidth=2)
    axes.plot(estimates, rows, "o", color=_INK, markersize=4)
    limits = axes.get_xlim()
    axes.axvline(0.0, color=_FAINT, linewidth=0.8, linestyle="--")
    if not with_zero:  # the differences between groups are the point
        axes.set_xlim(limits)
    axes.set_yticks(rows, map(_label, labels))
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    axes.grid(axis="y", color="#eeeeee")
    axes.locator_params(axis="x", nbins=5)


def _estimates(fit: Fit, level: float, sequential: bool) -> dict[str, tuple[float, ...]]:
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

    >>> import streamols as so
    >>> acc = so.Accumulator(["x"])
    >>> acc.update_many([1, 2, 3, 4, 5], [2, 4, 5, 4, 5])
    >>> coefficients(acc.solve()).get_suptitle()
    'Coefficients for y'
    """
    fits = dict(islice(fit.items(), MOST_ROWS)) if isinstance(fit, Mapping) else {None: fit}
    if not fits:
        raise ValueError("there are no groups to draw")
    found = {key: _estimates(one, level, sequential) for key, one in fits.items()}
    first = next(iter(fits.values()))
    kind = f"{level * 100:g}% {'sequential ' * sequential}intervals, {first.cov_type} errors"
    note = printable(kind) if first.cov_type else "A penalised fit has no intervals"
    terms = list(dict.fromkeys(term for estimates in found.values() for term in estimates))
    if isinstance(fit, Mapping):
        shown, across = terms[:MOST_PANELS], min(max(len(terms), 1), 4)
        down = math.ceil(len(shown) / across)
        size = 2.0 + 2.6 * across, 0.9 + down * (0.8 + 0.24 * len(fits))
        figure, left = Figure(size, layout="constrained"), None
        for at, term in enumerate(shown):
            axes = figure.add_subplot(down, across, at + 1, sharey=left, title=_label(term))
            _forest(axes, list(fits), np.array([e.get(term, [np.nan] * 3) for e in found.values()]))
            axes.tick_params(labelleft=at % across == 0)
            left = left or axes
        note += _part(len(fits), len(fit), "groups")
    else:
        terms = [term for term in terms if term != INTERCEPT] or terms
        shown = terms[:MOST_ROWS]
        figure = Figure((7.5, 1.4 + 0.32 * len(shown)), layout="constrained")
        figures = np.array([found[None][term] for term in shown])
        _forest(axes := figure.add_subplot(), shown, figures, with_zero=True)
        values = axes.secondary_yaxis("right")
        values.set_yticks(range(len(shown)), [_written(*row) for row in figures])
        values.tick_params(length=0, labelcolor=_FAINT)
        values.spines["right"].set_visible(False)
    note += _part(len(shown), len(terms), "terms")
    return _finished(figure, f"Coefficients for {_label(first.target)}", note, file)


def _written(estimate: float, low: float, high: float) -> str:
    if math.isnan(estimate):
        return "not estimable"
    return f"{estimate:.4g}" + ("" if math.isnan(low) else f"  [{low:.4g}, {high:.4g}]")


def path_frame(path: Path) -> pl.DataFrame:
    """A path's `coef:` and `stderr:` columns, as `paths_from_frame` takes them."""
    return pl.DataFrame(
        {
            f"{figure}:{term}": values[:, at]
            for at, term in enumerate(path.terms)
            for figure, values in (("coef", path.beta), ("stderr", path.stderr))
        }
    )


def paths(path: Path, file: File = None, *, t: Any = None, by: Any = None) -> Figure:
    """Draw each coefficient of `so.rolling`, with a band of two standard errors on either side.

    Pass the `t` and `by` that made the path, to have times along the axis and a line for each key.

    >>> import streamols as so
    >>> len(paths(so.rolling([1, 2, 3, 4, 5], [2, 4, 5, 4, 5], window=3)).axes)
    2
    """
    from streamols.data.keys import read_keys
    from streamols.data.roles import key_table

    keys = pl.repeat("", len(path), eager=True)
    if by is not None:
        found = read_keys(key_table(by, len(path)))
        labels = [", ".join(map(str, k)) if isinstance(k, tuple) else str(k) for k in found.values]
        keys = pl.Series([*labels, None], dtype=pl.String)[found.codes]
    frame = path_frame(path).with_columns(key=keys)
    at = pl.int_range(1, pl.len() + 1).over("key") if t is None else pl.Series(np.asarray(t))
    return paths_from_frame(frame.with_columns(at=at), file)


def paths_from_frame(frame: pl.DataFrame, file: File = None, target: str | None = None) -> Figure:
    """`paths`, from the columns of `path_frame` with a `key` and a position `at`."""
    terms = [name.removeprefix("coef:") for name in frame.columns if name.startswith("coef:")]
    if not terms or frame.is_empty():
        raise ValueError("there are no rows to draw")
    shown, keys = terms[:MOST_PANELS], frame["key"].drop_nulls().unique(maintain_order=True)
    figure = Figure((9, 0.9 + 1.7 * len(shown)), layout="constrained")
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    for axes, term in zip(panels, shown, strict=True):
        for key in keys[:MOST_PATHS]:
            rows = frame.filter(pl.col("key") == key).drop_nulls("at")
            at, value, error = (
                rows[n].to_numpy() for n in ("at", f"coef:{term}", f"stderr:{term}")
            )
            (line,) = axes.plot(at, value, linewidth=1.1, color=_INK if len(keys) == 1 else None)
            band = value - 2 * error, value + 2 * error
            axes.fill_between(at, *band, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.set_title(_label(term), loc="left", fontsize="medium")
        axes.grid(color="#eeeeee")
        _zoom_past_wild_bands(axes, frame[f"coef:{term}"], frame[f"stderr:{term}"])
    if frame["at"].dtype.is_temporal():
        axis = panels[-1].xaxis
        axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
    if keys.to_list() != [""]:
        labels = [_label(key) for key in keys[:MOST_PATHS]]
        figure.legend(panels[0].get_lines(), labels, loc="outside right center", frameon=False)
    note = "Bands: two standard errors on either side" + _part(len(shown), len(terms), "terms")
    note += f"; the first {MOST_PATHS} keys" * (len(keys) > MOST_PATHS)
    title = "Rolling coefficients" + (f" for {_label(target)}" if target else "")
    return _finished(figure, title, note, file)


def _zoom_past_wild_bands(axes: Any, values: pl.Series, errors: pl.Series) -> None:
    """A window's first few fits can be far wider than all the rest, which they would flatten."""
    value, error = values.to_numpy(), errors.to_numpy()
    if (known := np.isfinite(value + error)).any():
        sound = known & (error <= 5 * np.median(error[known]))
        low, high = (value - 2 * error)[sound].min(), (value + 2 * error)[sound].max()
        if (margin := (high - low) / 20) > 1e-9 * abs(high):
            axes.set_ylim(low - margin, high + margin)
