"""How kernels are compiled and cached.

No kernel uses fast-math, which would delete the compensation, and none allocates: callers pass
the work space in. That lets them run without reference counts and without the GIL.
"""

import contextlib
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numba.extending
from numba.core.caching import FunctionCache

Kernel = Callable[..., Any]

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# numba notices a change only in a kernel's own file, so the cache is keyed on all of them.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_BUILD = f"{zlib.crc32(_SOURCES):08x}{'_checked' if numba.config.BOUNDSCHECK else ''}"


class _Cache(FunctionCache):
    """numba's cache, less the third of a second it spends readying a compiler that may not run."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Kernel, *, nogil: bool = True) -> Kernel:
    """Compile a function that Python calls, cached on disk wherever a folder is writable."""
    function.__qualname__ += f"_{_BUILD}"
    compiled = numba.njit(nogil=nogil, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


def intrinsic(definition: Kernel) -> Kernel:
    """Define a function by the instructions that it emits. Its first argument is numba's own."""
    return numba.extending.intrinsic(definition)


def entry_point(*parameters: Any) -> Callable[[Kernel], Callable[[], Kernel]]:
    """Turn a per-event kernel into a function that returns it, compiled for these types alone.

    It keeps the GIL, and numba does not look at its arguments: both cost more than the work. An
    array of another dtype or layout would be read as raw memory, with no error.
    """

    def define(function: Kernel) -> Callable[[], Kernel]:
        compiled: Any = kernel(function, nogil=False)
        return cache(lambda: compiled.compile(parameters))

    return define


def helper(function: Kernel) -> Kernel:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def anywhere(function: Kernel) -> Kernel:
    """Let kernels call a function that stays plain Python for every other caller."""
    return numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function)


def inlined(function: Kernel) -> Kernel:
    """Compile a helper so small that calling it would cost more than running it."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
