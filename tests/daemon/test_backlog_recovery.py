"""Events that wait for the disk survive the process, get their true times, and reach the gallery's trials."""

from contextlib import closing

import numpy as np
import pytest

from riverlens.core.clock import iso
from riverlens.core.words import as_correction
from riverlens.daemon.backlog_file import FILE_NAME, _overwrite_file
from riverlens.daemon.timekeeper import Timekeeper
from riverlens.store.store import IMAGE_URL, CloseUp
from riverlens.tracking.coverage import Spell
from tests.daemon.office import JPEG, Office
from tests.disks import small_disk
from tests.scene import START, event
from tests.store.keep import ANNA, caretaker_of, settle


@pytest.fixture
def office(tmp_path):
    with closing(Office(tmp_path)) as office:
        start_station(office, START)
        yield office


def start_station(office, timestamp):
    """Discard the station's memory, as a kill does, and start it in the order of `Duty`."""
    office.restart()
    office.logbook = office.station.logbook
    office.caretaker = caretaker_of(office.station)
    office.timekeeper = Timekeeper(office.station, timestamp)


def set_read_only(office, is_read_only):
    office.store.database.execute(f"PRAGMA query_only = {is_read_only}")


def list_stored_events(office):
    return [(item.passage, item.event, item.outcome) for item in office.store.passage_events()]


@pytest.mark.parametrize("is_full_at_restart", [False, True])
@pytest.mark.parametrize("is_file_writable", [True, False])
def test_events_that_wait_for_the_disk_are_stored_after_a_kill(
    office, state_home, is_file_writable, is_full_at_restart
):
    if not is_file_writable:
        (office.folder / FILE_NAME).unlink()
        (office.folder / FILE_NAME).mkdir()
    office.logbook.write(event("a"))
    set_read_only(office, True)
    office.logbook.write(event("a", "passage.ended", outcome="transit", time=iso(START + 9)))
    office.logbook.write(as_correction(event("b", "passage.ended"), iso(START + 9), "a reason"))
    office.logbook.write(event("c"))
    office.logbook.write_spell(Spell("darkness", START, None), START)
    settle(office.caretaker)
    set_read_only(office, is_full_at_restart)
    start_station(office, START + 20)
    set_read_only(office, False)
    settle(office.caretaker, START + 30)
    assert [item for item in list_stored_events(office) if item[1] != "passage.started"] == [
        ("a", "passage.ended", "transit"),
        ("b", "passage.corrected", None),
        ("c", "passage.ended", "interrupted"),
    ]
    assert office.latest("b").reason == "a reason"
    coverage_events = [item.event for item in office.events if item.seq and getattr(item, "reason", "") == "darkness"]
    assert coverage_events == ["coverage.lost", "coverage.restored"]
    assert not [*state_home.rglob(f"*{FILE_NAME}")]
    assert not (is_file_writable and (office.folder / FILE_NAME).read_bytes().strip(b"\0"))


def test_a_kill_after_the_events_were_stored_does_not_store_them_twice(office):
    set_read_only(office, True)
    office.logbook.write(event("a", "passage.ended"))
    office.logbook.write_spell(Spell("darkness", START, START + 5), START + 5)
    settle(office.caretaker)
    set_read_only(office, False)
    while office.logbook.store_waiting():
        pass
    start_station(office, START + 20)
    assert list_stored_events(office) == [("a", "passage.ended", None)]
    assert sum(getattr(item, "reason", "") == "darkness" for item in office.events if item.seq) == 1


@pytest.mark.parametrize("is_killed", [False, True])
def test_passages_get_their_true_times_if_the_clock_is_set_while_the_disk_is_full(office, is_killed):
    start_station(office, 0.0)
    office.logbook.write(event("stored", "passage.ended", started=iso(10), time=iso(20)))
    set_read_only(office, True)
    office.logbook.write(event("unstored", "passage.ended", started=iso(30), time=iso(40)))
    office.timekeeper.step(100.0, START + 100)
    settle(office.caretaker, START + 100)
    set_read_only(office, False)
    if is_killed:
        start_station(office, START + 105)
    settle(office.caretaker, START + 110)
    assert [office.latest(passage).started for passage in ("stored", "unstored")] == [iso(START + 10), iso(START + 30)]


def test_a_passage_that_is_stored_late_is_enrolled_and_gets_a_trial(office):
    model = office.networks.embedder.model.id
    close_up = CloseUp("day/a.jpg", START, "local", model, np.ones(2304) / 48, JPEG)
    identity = {"vessel": office.store.vessel_id(ANNA), "mmsi": ANNA, "source": "ais", "confidence": 0.99}
    ended = event("a", "passage.ended", images=[IMAGE_URL + close_up.image], identity=identity)
    set_read_only(office, True)
    assert not office.logbook.write(ended, [close_up], [close_up])
    set_read_only(office, False)
    settle(office.caretaker)
    office.catch_up()
    assert office.filed() == {identity["vessel"]: {"a"}}
    assert [*office.store.vessels.trials(model)] == ["a"]


def test_the_reserved_space_is_writable_on_a_full_disk(tmp_path):
    with small_disk(tmp_path / "disk", 8) as disk:
        assert _overwrite_file(disk.path / FILE_NAME, b"")
        disk.fill()
        assert _overwrite_file(disk.path / FILE_NAME, b"event\n" * 500_000)
        assert not _overwrite_file(disk.path / "unreserved", b"event\n")


def test_an_event_that_violates_a_constraint_does_not_stop_every_start(office):
    close_up = CloseUp("day/a-1.jpg", START, "local", "model", np.ones(8), JPEG)
    office.logbook.write(event("a"), [close_up])
    office.passes(1, ANNA)
    set_read_only(office, True)
    # The vessel cannot be created, since another one has its MMSI.
    office.logbook.write(event("a", "passage.ended", identity={"vessel": "new", "mmsi": ANNA}), gallery=[close_up])
    settle(office.caretaker)
    set_read_only(office, False)
    start_station(office, START + 20)
    assert office.latest("a").identity.mmsi == ANNA and not office.logbook.backlog
