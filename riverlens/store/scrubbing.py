"""Rewrites the database file after a deletion.

`secure_delete` zeroes deleted rows and freed pages, but not the copies that a page split leaves in unused bytes.
"""

import logging
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

from riverlens.core.errors import RiverlensError
from riverlens.store.database import connect, empty_wal, recall
from riverlens.store.errors import is_storage_error, suppress_storage_errors
from riverlens.store.files import FILE_NAME, in_units, size_of

log = logging.getLogger(__name__)

_METADATA_KEY = "unscrubbed"
_FREE_SPACE_FACTOR = 2.1
"""Of the file's size: VACUUM writes a temporary copy, and that to the WAL."""
_MAX_NORMAL_WAL_BYTES = 16_000_000
"""Four times what the WAL reaches between two checkpoints."""
_scrub_lock = threading.Lock()


def schedule_scrub(database: sqlite3.Connection) -> None:
    """Make `needs_scrub` true, within the caller's transaction."""
    database.execute("REPLACE INTO meta VALUES (?, 'true')", (_METADATA_KEY,))


def needs_scrub(database: sqlite3.Connection) -> bool:
    return bool(recall(database, _METADATA_KEY))


def scrub(data_directory: Path) -> None:
    """Rewrite the store in `data_directory` if that is scheduled. It holds the write lock, on its own connection.

    After a storage error, which is logged, nothing has changed and `needs_scrub` stays true.
    """
    try:
        with _scrub_lock, closing(connect(data_directory)) as database:
            if needs_scrub(database):
                _require_free_space(data_directory)
                database.execute("VACUUM")
                # This waits for short reads, or the station's next commit would have to copy the whole WAL.
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                with database:
                    database.execute("DELETE FROM meta WHERE key = ?", (_METADATA_KEY,))
    except Exception as error:
        if not (is_storage_error(error) or isinstance(error, RiverlensError)):
            raise
        log.warning(
            "The store in %s could not be rewritten, so its unused bytes may still name a deleted vessel. Cause: %s",
            data_directory,
            error,
        )


def is_scrub_running() -> bool:
    """Return whether a thread of this process is in `scrub`."""
    return _scrub_lock.locked()


def has_temporary_disk_usage(database: sqlite3.Connection, data_directory: Path) -> bool:
    """Return whether a scrub is running, or a reader such as a backup keeps the large WAL that one has left."""
    if is_scrub_running():
        return True
    with suppress_storage_errors():
        return size_of(data_directory / f"{FILE_NAME}-wal") > _MAX_NORMAL_WAL_BYTES and not empty_wal(database)
    return False


def _require_free_space(data_directory: Path) -> None:
    required_bytes = _FREE_SPACE_FACTOR * size_of(data_directory / FILE_NAME)
    if (free_bytes := shutil.disk_usage(data_directory).free) < required_bytes:
        raise RiverlensError(
            f"it needs {in_units(required_bytes)} of free space, and the disk has {in_units(free_bytes)}. "
            "Free some space, or raise store.min_free_gb."
        )
