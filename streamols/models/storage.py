"""The saved format's envelope, and writing it safely. docs/format.md describes every byte."""

import errno
import json
import os
import secrets
import shutil
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import StateError

MAGIC, VERSION = b"\x89STRMOLS", 1
_PREFIX, _CHECKSUM = struct.Struct("<8sHIQ"), struct.Struct("<I")
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF, errno.EACCES, errno.EPERM)

Header = dict[str, Any]
FilePath = str | os.PathLike[str]


def pack(header: Header, arrays: Sequence[np.ndarray]) -> list[Any]:
    """The pieces of a saved state, in order. The arrays are not copied."""
    text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode()
    numbers = [np.ascontiguousarray(array, "<f8").ravel().data for array in arrays]
    pieces: list[Any] = [
        _PREFIX.pack(MAGIC, VERSION, len(text), sum(map(len, numbers))),
        text,
        *numbers,
    ]
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return [*pieces, _CHECKSUM.pack(checksum)]


def check_magic(start: bytes) -> None:
    if not start or not MAGIC.startswith(start[: len(MAGIC)]):
        raise StateError("not a streamols state" + ("" if start else ": it is empty"))


def unpack(data: bytes) -> tuple[bytes, np.ndarray]:
    """The header's text and the numbers, once the envelope has passed its checks."""
    check_magic(bytes(data[: len(MAGIC)]))
    if len(data) < _PREFIX.size:
        raise StateError("the state is truncated")
    _, version, text_size, count = _PREFIX.unpack_from(data)
    if version > VERSION:
        raise StateError(
            f"the state has format version {version}, newer than this streamols reads "
            f"({VERSION}); upgrade streamols"
        )
    start = _PREFIX.size + text_size
    end = start + 8 * count
    if len(data) != end + _CHECKSUM.size:
        fault = "truncated" if len(data) < end + _CHECKSUM.size else "corrupt"
        raise StateError(f"the state is {fault}: {len(data):,} bytes, not {end + _CHECKSUM.size:,}")
    if zlib.crc32(memoryview(data)[:end]) != _CHECKSUM.unpack_from(data, end)[0]:
        raise StateError("the state is corrupt: its checksum does not match")
    return bytes(data[_PREFIX.size : start]), np.frombuffer(data, "<f8", count, start)


def write_atomically(path: FilePath, pieces: Sequence[Any]) -> None:
    """After a crash at any moment, `path` holds either all of its old content or all the new."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":
        _sync_folder(target.parent)


def _sync_folder(path: Path) -> None:
    """A rename is durable only once its folder is synced, on file systems that can do that."""
    try:
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise
