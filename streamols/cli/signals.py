"""Ctrl-C and SIGTERM as a request to stop between two batches."""

import signal
from typing import Self


class StopSignals:
    """Inside `with`, the first signal of each kind is only noted. A second one does not wait."""

    def __init__(self) -> None:
        self._received = 0

    def __enter__(self) -> Self:
        numbers = (signal.SIGINT, signal.SIGTERM)
        self._handlers = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        self._received = number
        signal.signal(number, signal.SIG_DFL)

    def was_received(self) -> bool:
        return bool(self._received)

    def exit_status(self, *, live: bool) -> int:
        """A signal is how a live stream ends, but it leaves files unfinished."""
        if self._received and not live:
            return 128 + self._received
        return 0
