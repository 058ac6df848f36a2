import numpy as np
import pytest

import streamols as so
from streamols import plot

X, Y = [1, 2, 3, 4, 5], [2, 4, 5, 4, 5]


def test_an_interval_is_drawn_where_it_lies(tmp_path):
    acc = so.Accumulator(["x"])
    acc.update_many(X, Y)
    axes = plot.coefficients(acc.solve(), tmp_path / "c.png").axes[0]
    margin = 3.182446 * 0.282843  # t on 3 degrees of freedom, times the standard error
    (segment,) = axes.collections[0].get_segments()
    assert segment[:, 0] == pytest.approx([0.6 - margin, 0.6 + margin], abs=1e-5)
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


def test_groups_have_a_panel_for_each_term_and_say_what_is_left_out():
    groups = so.Grouped(["x"])
    groups.update_many(np.repeat(range(70), 5), X * 70, np.outer(range(70), Y).ravel())
    figure = plot.coefficients(groups.solve())
    assert [axes.get_title() for axes in figure.axes] == ["Intercept", "x"]
    assert figure.axes[1].lines[0].get_xdata() == pytest.approx(0.6 * np.arange(60))
    assert "the first 60 of 70 groups" in figure.get_supxlabel()


def test_paths_have_a_line_for_each_key():
    keys, t = list("aaaaabbbbb"), np.tile(np.arange(5).astype("M8[D]"), 2)
    path = so.rolling(X * 2, Y + Y[::-1], window=3, min_rows=2, by=keys)
    first, _ = plot.paths(path, t=t, by=keys).axes[1].lines
    assert first.get_ydata() == pytest.approx([np.nan, 2, 1.5, 0, 0], nan_ok=True)
    assert list(first.get_xdata()) == list(t[:5])


def test_a_late_jump_stays_in_view():
    x = np.random.default_rng(0).normal(size=(2, 2000))
    y = np.where(np.arange(2000) < 1985, 1, 50) * x[0] + x[1] / 10
    assert plot.paths(so.rolling(x[0], y, window=10)).axes[1].get_ylim()[1] > 50


def test_names_stay_text(tmp_path):
    acc = so.Accumulator([r"$\bad{$", "<script>--></script>\x1b"])
    acc.update_many(np.column_stack([X, np.square(X)]), Y)
    plot.coefficients(acc.solve(), tmp_path / "c.svg")
    drawing = (tmp_path / "c.svg").read_text()
    assert "<script" not in drawing and "\x1b" not in drawing


def test_fits_without_intervals_or_rows_are_drawn_as_such():
    acc = so.Accumulator(["x"])
    assert plot.coefficients(acc.solve()).axes
    acc.update_many(X, Y)
    assert "no intervals" in plot.coefficients(acc.solve(ridge=1)).get_supxlabel()
