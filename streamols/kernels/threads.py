"""Ordinary threads over kernels that release the GIL.

numba's own parallel layers are unsafe either under threads or after a fork; this is safe in both.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

from numba.core import config

Result = TypeVar("Result")

_WORTH_A_THREAD = 150_000  # nanoseconds of work; waking a thread takes about a third of that


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(config.NUMBA_NUM_THREADS, thread_name_prefix="streamols")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # the child has none of its threads


def in_parts(work: Callable[[int, int], Result], count: int, nanoseconds: float) -> list[Result]:
    """Run `work(start, stop)` over `range(count)`, on as many threads as the job's size repays."""
    parts = min(config.NUMBA_NUM_THREADS, count, int(nanoseconds / _WORTH_A_THREAD))
    if parts <= 1 or not threading.main_thread().is_alive():  # pools take no work at exit
        return [work(0, count)]
    edges = [count * part // parts for part in range(parts + 1)]
    others = [_pool().submit(work, *edges[part : part + 2]) for part in range(1, parts)]
    try:
        first = work(edges[0], edges[1])
    finally:
        wait(others)
    return [first, *(other.result() for other in others)]
