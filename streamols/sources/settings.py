"""The flags that say how to read the sources."""

from dataclasses import dataclass, field

from streamols.errors import OptionSpelling, as_argument
from streamols.sources.batch import Notation


@dataclass(frozen=True)
class Settings(Notation):
    skip_bad: bool = False
    follow: bool | None = None
    kafka: tuple[str, ...] = field(default=(), repr=False)
    kafka_config: str | None = None
    allow_gaps: bool = False
    spell: OptionSpelling = field(default=as_argument, repr=False, compare=False)
