"""What every reader of an AIS log format implements and is given."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo
from typing import Protocol

from riverlens.ais.log_files import LogFile
from riverlens.ais.readers.diagnostics import FileDiagnostics
from riverlens.ais.sentences import Message, Tally
from riverlens.core.errors import RiverlensError
from riverlens.core.reports import Report

type LogRecord = Message | Report
"""A raw message or a decoded one. A Report with no fix and no static data is a message from anything but a ship."""


class UnsupportedFileError(RiverlensError):
    """A file is not an AIS log. In a directory or an archive it is skipped."""


@dataclass(frozen=True)
class ReadContext:
    """The settings and the counters for reading one file."""

    default_zone: tzinfo
    """The zone of timestamps that name none, unless the format defines one."""
    tally: Tally
    diagnostics: FileDiagnostics


class LogReader(Protocol):
    """A reader module."""

    MAX_FILE_BYTES: int

    def is_supported(self, head: str) -> bool:
        """Return whether a file whose text starts with `head` has this reader's format."""

    def read_records(self, log_file: LogFile, context: ReadContext) -> Iterator[LogRecord]:
        """Yield the records of `log_file` in the file's order. A time is UTC, or None if it is not certain."""
