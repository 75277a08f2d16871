"""The store as a running station holds it: checked first, and opened even on a full or read-only disk."""

import logging
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from riverlens.core.errors import RiverlensError
from riverlens.store.database import Database, UnwritableError, connect, sole_writer
from riverlens.store.deletion_ledger import apply_deletions, load_deletions
from riverlens.store.errors import is_storage_error, suppress_storage_errors
from riverlens.store.files import FILE_NAME, NO_ROOM, size_of
from riverlens.store.mending import damage, is_damage, mend, remove_rebuild_copy
from riverlens.store.store import Store

log = logging.getLogger(__name__)

_LEAST_STORE_BYTES = 4096
"""A file of one page or less has no tables: the disk filled while it was being made."""


@contextmanager
def station_store(folder: Path) -> Iterator[Store]:
    """A station cannot go on without reading its store, so a read that fails ends it. The next start mends."""
    with ExitStack() as stack:
        store = _StationStore(folder, stack)
        try:
            yield store
        except sqlite3.Error as error:
            if not is_storage_error(error):
                raise
            fix = "The next start rebuilds its indexes." if is_damage(error) else "Check its disk."
            raise RiverlensError(f"The store {folder / FILE_NAME} cannot be read: {error}. {fix}") from None


class _StationStore(Store):
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self._stack, self._has_folder = folder, stack, False
        try:
            self._claim()
            database = connect(folder, create=True)
        except (OSError, UnwritableError) as error:
            self._require_no_store(error)
            (database := Database()).stand_in()
        stack.callback(database.close)
        if found := damage(database):
            try:
                mend(database, folder, found)
            except (OSError, sqlite3.OperationalError, UnwritableError) as error:
                log.error("That needs free space of twice the file's size, and has failed: %s", error)
        remove_rebuild_copy(folder)
        self._take(folder, database, uuid.uuid4())
        self._is_new = self.recall("store") is None
        with suppress_storage_errors(), self._blank_on_failure():
            self._keep_id()
        with suppress_storage_errors():  # the database may be older than the ledger, as when a copy was put back
            apply_deletions(self, load_deletions(folder))

    def recover(self) -> None:
        if not self.database.read_only:
            return
        self._claim()
        with self._blank_on_failure():
            self.database.open(self.folder, "rwc")
            self._keep_id()
        if self.recall("store") != self.id:
            raise RiverlensError(f"Another store has appeared in {self.folder}. Start the station again to use it.")

    @contextmanager
    def _blank_on_failure(self) -> Iterator[None]:
        """No event may be stored before the id that it bears."""
        try:
            yield
        except sqlite3.OperationalError:
            if self._is_new:
                self.database.stand_in()
            raise

    def _claim(self) -> None:
        if not self._has_folder:
            self._stack.enter_context(sole_writer(self.folder))
            self._has_folder = True

    def _require_no_store(self, error: Exception) -> None:
        """To start empty beside a store that is there would give its ships new ids."""
        wrong_path = isinstance(error, OSError) and error.errno not in NO_ROOM
        if wrong_path or size_of(self.folder / FILE_NAME) > _LEAST_STORE_BYTES:
            raise error
