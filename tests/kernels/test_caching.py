"""Whatever happens to the cache's files, a kernel still runs."""

import errno

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

from streamols.kernels.disk_cache import KernelCache, sources_checksum


def double(value):
    return 2 * value


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def was_cached(value=21):
    """Call the function as a new process would."""
    dispatcher = numba.njit(double)
    dispatcher._cache = KernelCache(double)
    assert dispatcher(value) == 2 * value
    return bool(dispatcher.stats.cache_hits)


def flip_a_bit(data):
    at = len(data) // 4
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: bytes(len(data)),
        lambda data: np.random.default_rng(0).bytes(len(data)),
    ],
    ids=["empty", "cut short", "zeros", "noise"],
)
def test_a_damaged_file_is_compiled_again_and_repaired(tmp_path, pattern, damage):
    assert not was_cached()
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert not was_cached()
    assert was_cached()


def test_machine_code_with_one_wrong_bit_is_not_run(tmp_path):
    assert not was_cached()
    (path,) = tmp_path.rglob("*.nbc")
    path.write_bytes(flip_a_bit(path.read_bytes()))
    assert not was_cached()


def disk_is_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_write_that_fails_is_no_error(monkeypatch):
    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", disk_is_full)
    assert not was_cached()
    assert not was_cached()


def test_code_left_behind_for_other_types_is_not_run(tmp_path, monkeypatch):
    assert not was_cached(21)
    next(tmp_path.rglob("*.nbi")).unlink()
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", disk_is_full)
    assert not was_cached(0.25)
    assert not was_cached(0.25)


def test_the_key_covers_subfolders(tmp_path):
    source = tmp_path / "inner" / "deeper" / "kernel.py"
    source.parent.mkdir(parents=True)
    source.write_text("a = 1")
    before = sources_checksum(tmp_path)
    source.write_text("a = 2")
    assert sources_checksum(tmp_path) != before
