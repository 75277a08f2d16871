"""Distinguishes a full, failing or damaged disk from a programming error."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

_PRIMARY_CODE_MASK = 0xFF
_STORAGE_RESULT_CODES = frozenset(
    {
        sqlite3.SQLITE_BUSY,
        sqlite3.SQLITE_CANTOPEN,
        sqlite3.SQLITE_CORRUPT,
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_IOERR,
        sqlite3.SQLITE_LOCKED,
        sqlite3.SQLITE_NOLFS,
        sqlite3.SQLITE_NOTADB,
        sqlite3.SQLITE_PERM,
        sqlite3.SQLITE_PROTOCOL,
        sqlite3.SQLITE_READONLY,
    }
)
"""SQLite's primary result codes that describe the file or its disk, not the statement."""


def is_storage_error(error: BaseException) -> bool:
    """Return whether `error` comes from the disk, a lock or damaged data. Invalid SQL and constraints do not."""
    if not isinstance(error, sqlite3.Error):
        return isinstance(error, OSError)
    if (result_code := getattr(error, "sqlite_errorcode", None)) is None:
        # Raised by the sqlite3 module itself, as for a stored text that is not UTF-8.
        return type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError)
    return result_code & _PRIMARY_CODE_MASK in _STORAGE_RESULT_CODES or "malformed JSON" in str(error)


@contextmanager
def suppress_storage_errors() -> Iterator[None]:
    """Like `contextlib.suppress`, for the errors that `is_storage_error` accepts."""
    try:
        yield
    except Exception as error:
        if not is_storage_error(error):
            raise
