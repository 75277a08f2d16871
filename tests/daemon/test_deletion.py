"""What is left of a deleted vessel in the files of a station that goes on running."""

import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from riverlens.core.clock import iso
from riverlens.core.events import Identity
from riverlens.daemon.revelation import reveal, unmask
from riverlens.store.database import FILE_NAME, connect
from riverlens.store.files import size_of
from riverlens.store.scrubbing import scrub
from tests.daemon.office import Office
from tests.scene import START, event
from tests.store.keep import caretaker_of, prune, settle

ANNA, BERTA = 226000001, 226000002


@pytest.fixture
def office(tmp_path):
    """p1 is ANNA, p2 is BERTA, and p3 is a stranger."""
    with closing(Office(tmp_path)) as office:
        office.passes(1, ANNA)
        office.passes(2, BERTA)
        office.passes(3, vessel="stranger")
        office.anna, office.berta = office.store.vessel_id(ANNA), office.store.vessel_id(BERTA)
        yield office


def traces(office, *texts):
    for _ in range(40):
        office.desk.step()
    content = b"".join(path.read_bytes() for path in office.folder.glob(f"{FILE_NAME}*"))
    return [text for text in texts if str(text).encode() in content]


def test_the_wal_is_emptied_once_no_reader_needs_it_and_the_camera_does_not_wait_for_that(office):
    with closing(connect(office.folder)) as reader:
        reader.executescript("BEGIN; SELECT * FROM events")
        office.correct("delete_vessel", vessel=office.anna)
        began = time.monotonic()
        assert traces(office, ANNA) and time.monotonic() - began < 4
    assert traces(office, ANNA, BERTA) == [BERTA]
    assert office.store.database.execute("PRAGMA busy_timeout").fetchone() == (5000,)


def test_the_vessels_that_were_merged_into_it_go_too(office):
    office.correct("rename_vessel", vessel=office.anna, name="Private Yacht")
    office.correct("not_a_ship", passages=[office.passes(1, ANNA)])
    office.passes(4, filed=False, identity=Identity(candidates=(office.store.candidate(office.anna, 0.5),)))
    office.correct("merge_vessels", vessel=office.anna, into="stranger")
    office.correct("merge_vessels", vessel="stranger", into=office.berta)
    office.correct("delete_vessel", vessel=office.berta)
    assert traces(office, ANNA, BERTA, "Private Yacht") == []
    assert {path.name[:2] for path in office.folder.rglob("*.jpg")} == {"p5"}


def test_a_merger_that_was_undone_leaves_nothing_with_the_other_vessel(office):
    before = office.answers()["p3"]
    office.correct("merge_vessels", vessel=office.anna, into="stranger")
    office.correct("undo", correction=1)
    office.correct("delete_vessel", vessel=office.anna)
    assert (traces(office, ANNA), office.answers()["p3"], office.filed()["stranger"]) == ([], before, {"p3"})


def test_the_stations_own_reasons_do_not_keep_its_mmsi(office):
    known, logbook = office.recogniser._known, office.station.logbook
    office.passes(1, vessel="anna without AIS")
    likes = known.like(known.vectors_of("p1"))
    merger = reveal(office.latest("p1").identity, likes, lambda crop_kind: 0.8, START, known, office.store)
    assert logbook.merge(merger)
    logbook.expel(unmask(office.latest("p2"), office.store.candidate(merger.kept, 0.9), START))
    office.correct("delete_vessel", vessel=merger.kept)
    assert traces(office, ANNA) == []


def test_another_hull_that_has_since_been_given_a_merged_vessels_id_stays(office):
    office.correct("merge_vessels", vessel=office.anna, into="stranger")
    office.correct("rename_vessel", vessel="stranger", mmsi=None)
    passage = office.passes(4, ANNA)
    office.correct("delete_vessel", vessel="stranger")
    assert traces(office, ANNA) and office.filed()[office.anna] == {passage}
    assert office.latest(passage).identity.mmsi == ANNA


def test_no_copy_stays_in_the_pages_that_sqlite_has_split(office):
    ships = [{"vessel": "f", "mmsi": 5, "name": "FERRY"}, {}, {}] * 500
    with office.store.database:
        office.store.append(
            [
                event(office.store.derive_id(n), "passage.ended", identity=ship, started=iso(START + n))
                for n, ship in enumerate(ships)
            ]
        )
    office.correct("delete_vessel", vessel="f")
    assert traces(office, "FERRY") == []


def test_a_passage_of_no_known_hull_under_its_mmsi_goes_too(office):
    borrowed = {"mmsi": ANNA, "name": f"SHIP {ANNA}", "source": "ais", "confidence": 0.99}
    passage = office.passes(4, filed=False, identity=borrowed, flags=["appearance_mismatch"])
    office.correct("delete_vessel", vessel=office.anna)
    assert (traces(office, ANNA), office.latest(passage).images, office.reader.log().total) == ([], (), 4)


@pytest.fixture
def ships_in_view(office, monkeypatch):
    """Make the store count as large, with a copy of the name in its free pages and a ship under way."""
    monkeypatch.setattr("riverlens.daemon.deletion_scheduler._MAX_IMMEDIATE_SCRUB_BYTES", 0)
    ships = [SimpleNamespace(course=SimpleNamespace(moored=False))]
    monkeypatch.setattr(office.station.traffic, "in_view", lambda: ships)
    office.store.database.execute("PRAGMA secure_delete = OFF")
    office.store.remember("stray", f"SHIP {ANNA}" * 50_000)
    office.store.remember("stray", None)
    office.store.database.execute("PRAGMA secure_delete = ON")
    office.correct("delete_vessel", vessel=office.anna)
    return ships


def test_a_copy_in_an_unused_page_of_a_large_store_goes_when_no_ship_is_under_way(office, ships_in_view):
    assert traces(office, ANNA)
    ships_in_view.clear()
    assert traces(office, ANNA) == []


def test_a_rewrite_that_would_fill_the_disk_is_postponed(office, ships_in_view, monkeypatch, caplog):
    ships_in_view.clear()
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=size_of(office.folder / FILE_NAME)))
        assert traces(office, ANNA) and "of free space" in caplog.text
    office.restart()
    assert traces(office, ANNA) == []


def test_a_slow_rewrite_ends_without_blocking_the_station_or_losing_an_event_or_image(
    office, ships_in_view, monkeypatch
):
    has_write_lock = threading.Event()
    may_continue = threading.Event()

    def hold_write_lock(data_directory):
        with closing(connect(data_directory)) as database:
            database.execute("BEGIN IMMEDIATE")
            has_write_lock.set()
            may_continue.wait(60)

    monkeypatch.setattr("riverlens.store.scrubbing._require_free_space", hold_write_lock)
    monkeypatch.setattr("riverlens.daemon.deletion_scheduler._SCRUB_JOIN_TIMEOUT_S", 0)
    office.passes(4, filed=False)
    image_paths = [*office.folder.rglob("*.jpg")]
    caretaker = caretaker_of(office.station, quota_gb=1e-6)
    ships_in_view.clear()
    assert traces(office, ANNA) and has_write_lock.wait(60)
    start_time = time.monotonic()
    assert not office.station.logbook.write(event("during the rewrite", "passage.ended"))
    settle(caretaker)
    assert time.monotonic() - start_time < 4 and caretaker.problem is None
    may_continue.set()
    office.desk.deletion_scheduler.scrub_thread.join()
    assert traces(office, ANNA) == []
    settle(caretaker, START + 3)
    assert office.latest("during the rewrite").seq and all(path.exists() for path in image_paths)
    assert office.store.database.execute("PRAGMA busy_timeout").fetchone() == (5000,)


def test_the_wal_that_a_reader_keeps_after_a_rewrite_costs_no_image(office, ships_in_view, monkeypatch):
    monkeypatch.setattr("riverlens.store.scrubbing._MAX_NORMAL_WAL_BYTES", 0)
    monkeypatch.setattr("riverlens.store.database.BUSY_TIMEOUT_MS", 0)
    office.passes(4, filed=False)
    traces(office)
    image_paths = [*office.folder.rglob("*.jpg")]
    with closing(connect(office.folder)) as reader:
        reader.executescript("BEGIN; SELECT * FROM events")
        scrub(office.folder)
        prune(office.folder)
        assert all(path.exists() for path in image_paths)
    prune(office.folder)
    assert not all(path.exists() for path in image_paths)
