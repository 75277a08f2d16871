"""The store's SQLite file: who may open it, and who upgrades it."""

import json
import logging
import os
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from riverlens.core.errors import RiverlensError
from riverlens.store.files import FILE_NAME as FILE_NAME
from riverlens.store.files import size_of
from riverlens.store.gallery import stored_signs
from riverlens.store.lock import locked_store
from riverlens.store.newer import refuse_newer
from riverlens.store.schema import CREATE, VERSION, upgrade_from
from riverlens.store.succession import take_up

log = logging.getLogger(__name__)

DAMAGE_FIX = (
    "Run `riverlens restore SITE BACKUP`, which keeps it aside. With no backup, move it out of its folder: "
    "the station then starts afresh, and `sqlite3 FILE .recover` reads what is left."
)
BUSY_TIMEOUT_MS = 5000
"""How long a write waits for another connection's."""
_WAL_BYTES = 4 << 20
"""What it reaches between two checkpoints. A large transaction leaves it no longer than this."""


class Database(sqlite3.Connection):
    """It can be opened anew, so those who hold it need not know when a full disk has room again."""

    read_only = False
    """The disk would not let it write. It may see no change from now on, so it is not to be kept for long."""

    def __init__(self) -> None:
        super().__init__(":memory:")

    def open(self, folder: Path, mode: str) -> None:
        """Even a reader of a WAL writes to the disk. If that fails no writer is at work, so it can do without."""
        path = folder / FILE_NAME
        try:
            self.point_at(f"{path.resolve().as_uri()}?mode={mode}")
            if format_of(self) == 0:
                self.executescript(f"PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; {CREATE}")
            self.read_only = not os.access(path, os.W_OK)
        except sqlite3.OperationalError as error:
            if "locked" in str(error):
                raise
            without = "readonly_shm=1" if size_of(path.with_name(f"{FILE_NAME}-wal")) else "immutable=1"
            self.point_at(f"{path.resolve().as_uri()}?mode=ro&{without}")
            if format_of(self) == 0:
                raise
            self.read_only = True

    def stand_in(self) -> None:
        """As an empty store that takes no writing."""
        self.point_at(":memory:")
        self.executescript(f"{CREATE} PRAGMA query_only = ON")
        self.read_only = True

    def point_at(self, address: str) -> None:
        self.close()
        super().__init__(address, timeout=BUSY_TIMEOUT_MS / 1000, uri=True)
        self.create_function("fold", 1, lambda name: name and fold(name), deterministic=True)
        self.create_function("signs", 1, stored_signs, deterministic=True)
        self.executescript(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; "
            f"PRAGMA journal_size_limit = {_WAL_BYTES}"
        )


class UnwritableError(RiverlensError):
    """There is no store to open, and the disk may be why."""


def connect(folder: Path, create: bool = False, read_only: bool = False) -> Database:
    """An older format is left as it is, since an older station may be writing to it. Its log reads the same."""
    refuse_newer(folder)
    if create:
        folder.mkdir(parents=True, exist_ok=True)
    database = Database()
    try:
        database.open(folder, "rwc" if create else "ro" if read_only else "rw")
    except sqlite3.Error as error:
        database.close()
        cause = f"The store {folder / FILE_NAME} cannot be opened: {error}."
        if isinstance(error, sqlite3.OperationalError):
            raise UnwritableError(f"{cause} Check station.data_dir and its disk.") from None
        raise RiverlensError(f"{cause} {DAMAGE_FIX}") from None
    return database


def opened(path: Path, how: str = "mode=rw") -> Database:
    """A copy of a store's file, which nothing else has open."""
    (database := Database()).point_at(f"{path.resolve().as_uri()}?{how}")
    return database


def empty_wal(database: sqlite3.Connection) -> bool:
    """Returns whether it could. A reader prevents it, and is not waited for."""
    (patience_ms,) = database.execute("PRAGMA busy_timeout").fetchone()
    database.execute("PRAGMA busy_timeout = 0")
    try:
        return not database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        database.execute(f"PRAGMA busy_timeout = {patience_ms}")


def fold(name: str) -> str:
    """As names are searched: in capitals and without accents, which is how AIS sends them."""
    if not name.isascii():
        name = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    return name.upper()


def recall(database: sqlite3.Connection, key: str) -> Any:
    row = database.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
    return row and json.loads(row[0])


def format_of(database: sqlite3.Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]


def exists(folder: Path) -> bool:
    return (folder / FILE_NAME).exists()


def copy_database(source: Path, target: Path) -> None:
    """Safe while a station writes to the source."""
    with closing(connect(source)) as original, closing(connect(target, create=True)) as copy:
        original.backup(copy)


@contextmanager
def sole_writer(folder: Path, fix: str = "Stop it, or use another station.data_dir.") -> Iterator[None]:
    """Brings the store, if there is one, to the current format: nothing else can be writing the old one now."""
    refuse_newer(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with locked_store(folder, fix):
        take_up(folder)
        if size_of(folder / FILE_NAME):
            _upgrade(folder)
        yield


def _upgrade(folder: Path) -> None:
    """In one transaction, which closing rolls back if it has failed."""
    with suppress(UnwritableError), closing(connect(folder)) as database:
        if format_of(database) == VERSION:
            return
        log.info("Upgrading the store in %s to format %d.", folder, VERSION)
        try:
            database.executescript(upgrade_from(format_of(database)))
        except sqlite3.Error as error:
            raise RiverlensError(
                f"The store {folder / FILE_NAME} cannot be upgraded, and is unchanged: {error}. "
                "It needs free space of three times its size; if it has that, restore a backup."
            ) from None


def require_current(database: sqlite3.Connection, folder: Path) -> None:
    """For those who need the current format, but may run beside a station."""
    if format_of(database) < VERSION:
        with sole_writer(folder, "Stop that station, or restart it with this version: its store has an older format."):
            pass
