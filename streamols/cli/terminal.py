"""Messages, the progress bar and the live table. All go to standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from streamols.text import printable

if TYPE_CHECKING:
    from rich.live import Live

_QUIET_SECONDS = 0.5
_REFRESH_SECONDS = 0.25


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class Display:
    """A bar for long work, or a refreshing table for a live stream; nothing off a terminal."""

    def __init__(
        self, total: int | None, table: Callable[[], str] | None = None, *, hidden: bool = False
    ) -> None:
        self._total = total
        self._table = table
        self._shown = sys.stderr.isatty() and not hidden
        self._start = time.monotonic()
        self._due = self._start + _QUIET_SECONDS
        self._rows = 0
        self._bytes = 0
        self._live: Live | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def advance(self, rows: int, size: int) -> None:
        self._rows += rows
        self._bytes += size
        if self._shown and (now := time.monotonic()) >= self._due:
            self._draw(now - self._start)
            self._due = time.monotonic() + max(_REFRESH_SECONDS, 10 * (time.monotonic() - now))

    def _draw(self, seconds: float) -> None:
        from rich.console import Console, Group
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        if not self._live:
            console = Console(stderr=True, markup=False, highlight=False, emoji=False)
            self._live = Live(
                console=console, auto_refresh=False, transient=True, redirect_stdout=False
            )
            self._live.start()
        status = f"{self._rows:,} rows, {self._rows / seconds:,.0f} a second"
        if self._table:
            table = Text(self._table(), no_wrap=True)
            self._live.update(Group(table, Text(f"{status}. Ctrl-C stops.")), refresh=True)
            return
        if self._total:
            status = f"{min(self._bytes / self._total, 1):4.0%} {status}"
        view = Table.grid(padding=(0, 1))
        view.add_row(ProgressBar(self._total, self._bytes, width=30), Text(status))
        self._live.update(view, refresh=True)
