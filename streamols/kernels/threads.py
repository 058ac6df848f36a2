"""Ordinary threads over kernels that release the GIL.

numba's own parallel layers are unsafe either under threads or after a fork; this is safe in both.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from numba.core import config

Result = TypeVar("Result")

_WORTH_A_THREAD = 150_000  # nanoseconds of work; waking a thread takes about a third of that
_is_a_part = ContextVar("is_a_part", default=False)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(config.NUMBA_NUM_THREADS, thread_name_prefix="streamols")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # the child has none of its threads


def in_parts(work: Callable[[int, int], Result], count: int, nanoseconds: float) -> list[Result]:
    """Run `work(start, stop)` over `range(count)`, on as many threads as the job's size repays.

    `nanoseconds` is a rough estimate of the whole job's time. Returns each part's result, in order.
    """
    parts = min(config.NUMBA_NUM_THREADS, count, int(nanoseconds / _WORTH_A_THREAD))
    # A part must not wait for a pool that it may be filling, and pools take no work at exit.
    if parts <= 1 or _is_a_part.get() or not threading.main_thread().is_alive():
        return [work(0, count)]

    def run(start: int, stop: int) -> Result:
        token = _is_a_part.set(True)
        try:
            return work(start, stop)
        finally:
            _is_a_part.reset(token)

    edges = [count * part // parts for part in range(parts + 1)]
    others = [_pool().submit(run, *edges[part : part + 2]) for part in range(1, parts)]
    try:
        first = run(edges[0], edges[1])
    finally:
        wait(others)
    return [first, *(other.result() for other in others)]
