"""Refusing sums that the machine's memory cannot hold, with the name of the column to blame."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamols.data.schema import Schema
from streamols.errors import LimitError

_WORTH_CHECKING = 1 << 28


def free_bytes() -> float:
    """What Linux can still give this process. It grants more, and kills a process that uses it.

    Other systems refuse an allocation that does not fit, so there this is infinite.
    """
    free = math.inf
    with suppress(OSError):
        report = Path("/proc/meminfo").read_text()
        sizes = re.findall(r"^(?:MemAvailable|SwapFree):\s+(\d+)", report, re.MULTILINE)
        free = 1024 * sum(map(int, sizes))
    with suppress(OSError, ValueError):  # a container with no limit says "max"
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        used = Path("/sys/fs/cgroup/memory.stat").read_text().split()
        free = min(free, limit - int(used[used.index("anon") + 1]))
    return free


def _too_large(schema: Schema, size: int, fits: str) -> LimitError:
    need = f"{size / 1e9:,.1f} GB more than is in use, and that much memory is not free"
    levels = Counter(feature for feature, _ in schema.levels)
    if len(schema.levels) < len(schema.numbers):
        return LimitError(f"{fits} of {len(schema.features):,} features would need {need}")
    feature, count = levels.most_common(1)[0]
    cause = f"with its {count:,} levels, {fits} would need {need}"
    return LimitError(f"{cause}; leave it out, join some of its levels, or make it a key", feature)


@contextmanager
def room_for(schema: Schema, size: int, fits: str) -> Iterator[None]:
    """Around the allocation of `size` bytes for some `fits`, such as "1,000 groups"."""
    if size < _WORTH_CHECKING:
        yield
        return
    if size > free_bytes():
        raise _too_large(schema, size, fits)
    try:
        yield
    except MemoryError:
        raise _too_large(schema, size, fits) from None
