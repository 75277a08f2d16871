"""Completes deletions in steps between frames: the rows and files, then the database file's unused bytes."""

import logging
import math
import threading
from time import monotonic

from riverlens.daemon.station import Station
from riverlens.store.database import BUSY_TIMEOUT_MS, empty_wal
from riverlens.store.deletion_ledger import clean_replaced_stores, update_ledger
from riverlens.store.erasure import sweep
from riverlens.store.files import FILE_NAME, size_of
from riverlens.store.scrubbing import is_scrub_running, needs_scrub, scrub

log = logging.getLogger(__name__)

_MAX_IMMEDIATE_SCRUB_BYTES = 20_000_000
"""Rewriting a larger file delays the camera, so it waits until no ship is under way."""
_MAX_SCRUB_DELAY_S = 600.0
"""A busy river may never be without one."""
_SCRUB_JOIN_TIMEOUT_S = 5.0
"""A live station waits this long for the rewrite. Then it goes on, with its events in the backlog."""
_SCRUB_RETRY_INTERVAL_S = 6 * 3600.0


class DeletionScheduler:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._store = station.logbook.store
        self.cleanup_thread: threading.Thread | None = None
        """The latest one that applies the ledger to the stores that a restore has replaced."""
        self.scrub_thread: threading.Thread | None = None
        """Set while a rewrite that has outlasted `_SCRUB_JOIN_TIMEOUT_S` holds the write lock."""
        self.schedule_work()  # the last run may have stopped during a deletion

    def schedule_work(self) -> None:
        """Call it when a deletion has been committed."""
        self._is_pending = True
        self._is_ledger_current = False
        self._scrub_deadline = monotonic() + _MAX_SCRUB_DELAY_S
        self._next_scrub_attempt = -math.inf

    def run_step(self) -> None:
        if self.scrub_thread and not self.scrub_thread.is_alive():
            self.scrub_thread = None
            self._store.database.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_MS}")
        if self.scrub_thread or not self._is_pending:
            return
        with self._station.logbook.writing():
            self._run_database_step()
        if not self._is_ledger_current:
            with self._station.logbook.writing():
                self._update_ledger()

    def _run_database_step(self) -> None:
        database = self._store.database
        # While a reader holds the WAL, it and the file keep the pages as they were.
        if sweep(database, self._store.folder) or not empty_wal(database):
            return
        if not needs_scrub(database):
            self._is_pending = not self._is_ledger_current
        elif self._can_scrub_now():
            self._next_scrub_attempt = monotonic() + _SCRUB_RETRY_INTERVAL_S
            self._start_scrub()

    def _start_scrub(self) -> None:
        thread = threading.Thread(target=scrub, args=(self._store.folder,), daemon=True)
        thread.start()
        thread.join(_SCRUB_JOIN_TIMEOUT_S if self._station.logbook.mode == "live" else None)
        if thread.is_alive():
            log.info("The store is being rewritten after a deletion. Until that ends, events wait in the backlog.")
            self.scrub_thread = thread
            self._store.database.execute("PRAGMA busy_timeout = 0")  # or each write would stall the camera loop

    def _can_scrub_now(self) -> bool:
        is_small = size_of(self._store.folder / FILE_NAME) <= _MAX_IMMEDIATE_SCRUB_BYTES
        is_river_idle = all(passage.course.moored for passage in self._station.traffic.in_view())
        now = monotonic()
        is_due = now >= self._next_scrub_attempt and not is_scrub_running()
        return is_due and (is_small or is_river_idle or now > self._scrub_deadline)

    def _update_ledger(self) -> None:
        if deletions := update_ledger(self._store):
            arguments = self._store.folder, deletions
            self.cleanup_thread = threading.Thread(target=clean_replaced_stores, args=arguments, daemon=True)
            self.cleanup_thread.start()
        self._is_ledger_current = True
