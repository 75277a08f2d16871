"""Only the disk's errors are treated as a full or failing disk."""

import sqlite3
import uuid
from contextlib import closing

import pytest

from riverlens.daemon.logbook import Logbook
from riverlens.store.store import Store
from riverlens.store.tenancy import station_store


@pytest.fixture
def logbook(tmp_path):
    with closing(Store(tmp_path, uuid.uuid4())) as store:
        yield Logbook(store, "live", "test", lambda event: None)


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM missing_table",
        "SELEC 1",
        "SELECT ?",
        "INSERT INTO meta VALUES ('store', 'duplicate')",
        "INSERT INTO findings VALUES ('missing passage', '{}')",
    ],
)
def test_a_programming_error_is_raised_and_does_not_mark_the_store_as_lost(logbook, statement):
    with pytest.raises(sqlite3.Error), logbook.writing():
        logbook.store.database.execute(statement)
    assert logbook.problem is None


@pytest.mark.parametrize(("pragma", "expected"), [("query_only = ON", "readonly"), ("max_page_count = 1", "full")])
def test_a_storage_error_marks_the_store_as_lost(logbook, pragma, expected):
    logbook.store.database.execute(f"PRAGMA {pragma}")
    with logbook.writing():
        logbook.store.remember("key", "x" * 100_000)
    assert expected in logbook.problem


def test_a_programming_error_that_stops_the_station_does_not_blame_the_disk(tmp_path):
    with pytest.raises(sqlite3.OperationalError, match="no such table"), station_store(tmp_path) as store:
        store.database.execute("SELECT * FROM missing_table")
