"""How far long work has come: a bar, or a live table, in a terminal or a notebook."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, Self

if TYPE_CHECKING:
    from rich.console import RenderableType

_QUIET_SECONDS = 0.5
_REFRESH_SECONDS = 0.25


class _Canvas(Protocol):
    def show(self, view: RenderableType) -> None:
        """Put this in place of what was shown before."""

    def clear(self) -> None: ...


class _Terminal:
    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False
        )
        self._live.start()

    def show(self, view: RenderableType) -> None:
        self._live.update(view, refresh=True)

    def clear(self) -> None:
        self._live.stop()


class _Notebook:
    """One output of the cell, updated in place. rich's own `Live` would need ipywidgets."""

    def __init__(self) -> None:
        from IPython.display import display

        self._output = display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, view: RenderableType) -> None:
        self._output.update(view)

    def clear(self) -> None:
        self._output.update({"text/plain": ""}, raw=True)


def _kind_of_canvas() -> Callable[[], _Canvas] | None:
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return _Notebook
    if sys.stderr is not None and sys.stderr.isatty():
        return _Terminal
    return None


class Display:
    """Shows nothing for short work, or outside a terminal or notebook, and leaves nothing behind.

    Args:
        total: The size of all the work, in the units that `advance` is given, if it is known.
        table: Gives the text to show in place of a bar, for a stream that never ends.
        hidden: Whether to show nothing anywhere.
    """

    def __init__(
        self, total: int | None, table: Callable[[], str] | None = None, *, hidden: bool = False
    ) -> None:
        self._total = total
        self._table = table
        self._new_canvas = None if hidden else _kind_of_canvas()
        self._canvas: _Canvas | None = None
        self._start = time.monotonic()
        self._due = self._start + _QUIET_SECONDS
        self._rows = 0
        self._done = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._canvas is not None:
            self._canvas.clear()

    def advance(self, rows: int, size: int) -> None:
        self._rows += rows
        self._done += size
        now = time.monotonic()
        if self._new_canvas is None or now < self._due:
            return
        if self._canvas is None:
            self._canvas = self._new_canvas()
        self._canvas.show(self._view(now - self._start))
        self._due = time.monotonic() + max(_REFRESH_SECONDS, 10 * (time.monotonic() - now))

    def _view(self, seconds: float) -> RenderableType:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        status = f"{self._rows:,} rows, {self._rows / seconds:,.0f} a second"
        if self._table:
            return Group(Text(self._table(), no_wrap=True), Text(f"{status}. Ctrl-C stops."))
        if self._total:
            status = f"{min(self._done / self._total, 1):4.0%} {status}"
        view = Table.grid(padding=(0, 1))
        view.add_row(ProgressBar(self._total, self._done, width=30), Text(status))
        return view
