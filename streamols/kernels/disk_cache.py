"""The cache of compiled kernels on disk. Whatever goes wrong with it, the kernel compiles again.

This builds on numba's own cache through names that are not public, which is one reason why
pyproject.toml caps numba's version.
"""

import contextlib
import pickle
import zlib
from collections.abc import Callable, Hashable
from pathlib import Path

from numba.core import serialize
from numba.core.caching import FunctionCache, IndexDataCacheFile


def sources_checksum(folder: Path) -> int:
    """A checksum of every Python file in a folder and its subfolders."""
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py"))))


class _VerifiedFiles:
    """A kernel's index and data files. Each entry holds its own key and a checksum.

    Damaged machine code could load and run, and an index can name a data file that was written for
    other types, if the write that should have replaced it failed.
    """

    def __init__(self, files: IndexDataCacheFile) -> None:
        self._files = files

    def load(self, key: Hashable) -> object:
        entry = self._files.load(key)
        if entry is None:
            return None
        checksum, payload = entry
        if checksum != zlib.crc32(payload):
            return None
        saved_key, data = pickle.loads(payload)
        return data if saved_key == key else None

    def save(self, key: Hashable, data: object) -> None:
        payload = serialize.dumps((key, data))
        entry = (zlib.crc32(payload), payload)
        try:
            self._files.save(key, entry)
        except OSError:
            raise
        except Exception:  # saving reads the index first, so a damaged one has to go
            self.flush()
            self._files.save(key, entry)

    def flush(self) -> None:
        self._files.flush()


class KernelCache(FunctionCache):
    """numba's cache, for which a file that cannot be read or written is only a miss."""

    _cache_file: IndexDataCacheFile

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._cache_file = _VerifiedFiles(self._cache_file)

    def load_overload(self, signature: object, context: object) -> object:
        # numba's version first spends a third of a second readying a compiler that may not run.
        try:
            return self._load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with contextlib.suppress(OSError):
            self._save_overload(signature, compiled)
