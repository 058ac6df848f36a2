"""How to read the sources."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from streamols.errors import OptionSpelling, as_argument
from streamols.sources.arguments import read_encoding, read_separator

_COMMENT_MARKS = "#%;!*/@'"


@dataclass(frozen=True)
class Notation:
    """What a user says of how files are written, where that cannot be told from them.

    Args:
        sep: The separator of a CSV file: one character, `"tab"` or `"space"`.
        decimal: The decimal mark, `"."` or `","`.
        date_order: `"dmy"`, `"mdy"` or `"ymd"`, for a date such as 01/02/03.
        encoding: That of text which is not in UTF-8.
        missing: The words that stand for no value, in place of the usual ones.
        names: The columns of a CSV file that has no header, or one that is too short.
        comment: The character that starts a line to skip. `""` says that there are no comments.
        tables: `"first"` or `"all"`, for a CSV file with one table below another.
        sheet: The name of the sheet to read in a workbook.

    Example:
        >>> Notation(sep="tab", encoding="latin1").encoding
        'iso8859-1'
    """

    sep: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    missing: Sequence[str] | None = None
    names: Sequence[str] | None = None
    comment: str | None = None
    tables: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError("decimal must be '.' or ','")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise ValueError("date_order must be 'dmy', 'mdy' or 'ymd'")
        if self.tables not in (None, "first", "all"):
            raise ValueError("tables must be 'first' or 'all'")
        if isinstance(self.missing, str | int | float):
            raise ValueError("missing must be a list of words, such as ['?', '-999']")
        if isinstance(self.names, str):
            raise ValueError("names must be a list of names")
        if self.comment and (len(self.comment) > 1 or self.comment not in _COMMENT_MARKS):
            raise ValueError(f"comment must be one of the characters {_COMMENT_MARKS}, or empty")
        if self.sep:
            object.__setattr__(self, "sep", read_separator(self.sep))
        if self.encoding:
            object.__setattr__(self, "encoding", read_encoding(self.encoding))


@dataclass(frozen=True)
class Settings(Notation):
    """The notation of the files, and how to go about reading them.

    Args:
        skip_bad: Whether to go on after a bad row.
        follow: Whether to wait for more rows at the end. By default only a topic is followed.
        kafka: Settings for the Kafka client, each as `name=value`.
        kafka_config: A file of such settings.
        allow_gaps: Whether to go on when some of a topic's events expired unread.
        keep_bad_rows: Whether a file's batches hold each bad row as it was written.
        spell: Writes an option in a message as the user would type it.

    Example:
        >>> Settings(decimal=",").spell("date_order", "dmy")
        "date_order='dmy'"
    """

    skip_bad: bool = False
    follow: bool | None = None
    kafka: tuple[str, ...] = field(default=(), repr=False)
    kafka_config: str | None = None
    allow_gaps: bool = False
    keep_bad_rows: bool = False
    spell: OptionSpelling = field(default=as_argument, repr=False, compare=False)
