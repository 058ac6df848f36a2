"""The saved format's envelope, and writing it safely. docs/format.md describes every byte."""

import errno
import json
import math
import os
import secrets
import shutil
import struct
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamols.errors import StateError

MAGIC = b"\x89STRMOLS"
VERSION = 2
_PREFIX = struct.Struct("<8sHIQ")  # the magic, the version, the header's bytes, the numbers' count
_CHECKSUM = struct.Struct("<I")
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF, errno.EACCES, errno.EPERM)

Header = dict[str, Any]
Arrays = Mapping[str, np.ndarray]
FilePath = str | os.PathLike[str]


class Unpacked(NamedTuple):
    version: int
    header_text: bytes
    numbers: np.ndarray


def pack(header: Header, arrays: Arrays) -> list[Any]:
    """The pieces of a saved state, in order. The arrays are not copied."""
    shapes = {name: array.shape for name, array in arrays.items()}
    return seal(VERSION, header | {"arrays": shapes}, list(arrays.values()))


def seal(version: int, header: Header, arrays: Sequence[np.ndarray]) -> list[Any]:
    """A header and numbers, between the prefix and the checksum that every version has."""
    text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode()
    numbers = [np.ascontiguousarray(array, "<f8").ravel().data for array in arrays]
    prefix = _PREFIX.pack(MAGIC, version, len(text), sum(map(len, numbers)))
    pieces: list[Any] = [prefix, text, *numbers]
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return [*pieces, _CHECKSUM.pack(checksum)]


def check_magic(start: bytes) -> None:
    if not start or not MAGIC.startswith(start[: len(MAGIC)]):
        raise StateError("not a streamols state" + ("" if start else ": it is empty"))


def unpack(data: bytes) -> Unpacked:
    """What is inside, once the envelope has passed its checks."""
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
    numbers = np.frombuffer(data, "<f8", count, start)
    return Unpacked(version, bytes(data[_PREFIX.size : start]), numbers)


def split_numbers(numbers: np.ndarray, shapes: Mapping[str, Sequence[int]]) -> Arrays:
    """Views of the arrays that lie one after another in `numbers`."""
    arrays = {}
    start = 0
    for name, shape in shapes.items():
        if not all(type(length) is int and length >= 0 for length in shape):
            raise ValueError(f"{name} has no proper shape")
        stop = start + math.prod(shape)
        arrays[name] = numbers[start:stop].reshape(shape)
        start = stop
    if start != len(numbers):
        raise ValueError("the arrays do not fit the numbers")
    return arrays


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
