"""The settings that a user passes to librdkafka, and those that are not theirs to change."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from streamols.errors import OptionSpelling, as_argument

_SECRET = re.compile(r"password|passphrase|secret|token|jaas|\.key|\.pem|oauthbearer|username")
_DEFAULTS = {
    "group.id": "streamols",  # The client insists on a group, though it never joins one here.
    "queued.max.messages.kbytes": "32768",
    "fetch.queue.backoff.ms": "10",  # By default, a full queue stops fetching for a second.
}
# A partition's end shows only when a fetch comes back empty, which by default takes half a second.
_DEFAULTS_TO_THE_END = _DEFAULTS | {"fetch.wait.max.ms": "50"}
_FIXED = {
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "enable.partition.eof": "true",
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
}
# Asking about a misspelt or deleted topic must not create it.
_NEVER_CREATE = {"allow.auto.create.topics": "false"}


class ClientSettings:
    """The settings of the clients that read one topic.

    Args:
        servers: The brokers to ask first, as `host:port`.
        path: A file with one `KEY=VALUE` on each line.
        pairs: More of the same, which take precedence.
        follow: Whether reading goes on after the topic's end.
        spell: Writes an option in a message as the user would type it.

    Example:
        >>> settings = ClientSettings("localhost:9092", None, ["sasl.password=tulip"])
        >>> settings.redacted("tulip was refused")
        '*** was refused'
    """

    def __init__(
        self,
        servers: str,
        path: str | None,
        pairs: Sequence[str],
        follow: bool = True,
        spell: OptionSpelling = as_argument,
    ) -> None:
        self.spell = spell
        lines = []
        if path:
            lines = Path(path).read_text("utf-8-sig").splitlines()
        self._given = _parsed([*lines, *pairs])
        self.for_admin = {"bootstrap.servers": servers} | self._given | _NEVER_CREATE
        defaults = _DEFAULTS if follow else _DEFAULTS_TO_THE_END
        self.for_consumer = defaults | self.for_admin | _FIXED

    def redacted(self, text: str) -> str:
        """The text without any secret that the user gave."""
        for key, value in self._given.items():
            if value and _SECRET.search(key):
                text = text.replace(value, "***")
        return text


def _parsed(lines: Sequence[str]) -> dict[str, str]:
    found = {}
    for line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        key, equals, value = (part.strip() for part in line.partition("="))
        if not equals:
            raise ValueError("each Kafka setting must be KEY=VALUE")
        if key in _FIXED and value.lower() != _FIXED[key]:
            raise ValueError(
                f"{key} cannot be set to anything but {_FIXED[key]}, since counting each "
                "committed event once depends on it; leave it out"
            )
        found[key] = value
    return found
