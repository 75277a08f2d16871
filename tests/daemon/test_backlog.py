"""Events that went out unstored reach the log when the disk is back."""

from contextlib import closing

import numpy as np
import pytest

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Mqtt
from riverlens.daemon import backlog
from riverlens.daemon.bulletin import forward
from riverlens.publish.mqtt import Publisher
from riverlens.store.store import IMAGE_URL, CloseUp
from riverlens.tracking.coverage import Spell
from tests.daemon.office import JPEG, Office
from tests.scene import START, Scene, event, river_of
from tests.servers import wait_until
from tests.store.keep import caretaker_of, settle


@pytest.fixture
def office(tmp_path):
    with closing(Office(tmp_path)) as office:
        office.logbook, office.caretaker = office.station.logbook, caretaker_of(office.station)
        yield office


def refuse(store, on=True):
    store.database.execute(f"PRAGMA query_only = {on}")


def passes(office, passage):
    shot = CloseUp(f"day/{passage}.jpg", START, "local", "model", np.ones(8), JPEG)
    ended = event(passage, "passage.ended", images=[IMAGE_URL + shot.image], identity={"vessel": passage})
    return office.logbook.write(ended, [shot], [shot])


def test_a_passage_on_a_full_disk_is_logged_and_learned_afterwards(tmp_path, monkeypatch):
    monkeypatch.setattr("riverlens.tracking.calibration.Calibration.trusted", True)
    scene = Scene(tmp_path, river_of(("ais", 55, 170, 4.2)))
    caretaker, store = caretaker_of(scene.station), scene.store
    refuse(store)
    monkeypatch.setattr(store, "close", lambda: None)
    scene.run()
    settle(caretaker)
    (unstored,) = scene.ended
    assert "wait in memory" in scene.station.logbook.problem and not [*store.images.rglob("*.jpg")]
    refuse(store, False)
    settle(caretaker, START + 10)
    (stored,) = store.passage_events()
    assert (stored.seq, stored.identity, stored.crossings) == (1, unstored.identity, unstored.crossings)
    assert stored in scene.events and "unstored" not in stored.flags
    assert stored.images and all((store.images / url.removeprefix(IMAGE_URL)).exists() for url in stored.images)
    assert (scene.station.logbook.problem, [*scene.station.recogniser.gallery.vessels]) == (
        None,
        [stored.identity.vessel],
    )


def begin_without_the_disk_and_end_with_it(office):
    refuse(office.store)
    office.logbook.write(event("a"))
    office.logbook.write_spell(Spell("darkness", START, None), START)
    refuse(office.store, False)
    office.logbook.write(event("a", "passage.ended"))
    office.logbook.write_spell(Spell("darkness", START, START + 5), START + 5)
    settle(office.caretaker)


def test_an_older_answer_is_never_stored_after_a_newer_one(office):
    begin_without_the_disk_and_end_with_it(office)
    stored = [item.event for item in office.events if item.seq]
    assert stored == ["passage.ended", "coverage.lost", "coverage.restored"]


def test_nor_after_an_operators_word(office):
    office.logbook.write(event("a"))
    refuse(office.store)
    passes(office, "a")
    refuse(office.store, False)
    office.correct("not_a_ship", passages=["a"])
    settle(office.caretaker)
    assert office.latest("a").event == "passage.retracted"


def test_no_vessel_is_deleted_while_an_event_that_would_bring_it_back_still_waits(office):
    office.logbook.write(event("a", identity={"vessel": "a"}))
    office.store.images.write_text("so that the disk takes a correction, but no picture")
    assert not passes(office, "a")
    with pytest.raises(RiverlensError, match="nothing has changed"):
        office.correct("delete_vessel", vessel="a")
    settle(settle(office.caretaker), START + 10)
    office.correct("delete_vessel", vessel="a")
    assert (office.latest("a").identity.vessel, office.store.vessels.get("a")) == (None, None)


def test_when_disk_and_broker_were_both_away_no_unstored_event_follows_a_later_one(office, mosquitto):
    begin_without_the_disk_and_end_with_it(office)
    refuse(office.store)
    office.logbook.write(event("b"))
    publisher = Publisher(Mqtt(url=mosquitto.url), "test", office.folder)
    for item in office.events:
        forward(publisher, item)
    with mosquitto.listening("test") as received:
        with publisher:
            assert publisher.flush(60)
        wait_until(lambda: b"stopped" in received["status"], 60)
    assert [(item["passage"], item["seq"]) for item in received["passages"]] == [("a", 1), ("b", None)]
    assert [item["seq"] for item in received["coverage"]] == [1, 2]


def test_past_its_bounds_it_gives_up_new_pictures_and_then_old_events_and_says_so(office, monkeypatch):
    monkeypatch.setattr(backlog, "MOST_ENTRIES", 3)
    monkeypatch.setattr(backlog, "MOST_PICTURE_BYTES", 2.5 * len(JPEG))
    refuse(office.store)
    assert not any(passes(office, name) for name in "abcd")
    assert "given up: 1" in office.logbook.problem
    refuse(office.store, False)
    settle(office.caretaker)
    assert [(item.passage, len(item.images)) for item in office.store.passage_events()] == [
        ("b", 1),
        ("c", 0),
        ("d", 0),
    ]


def test_a_folder_of_pictures_that_cannot_be_written_does_not_keep_the_records_out(office):
    office.store.images.write_text("a file in the folder's place")
    assert not passes(office, "a")
    settle(settle(office.caretaker), START + 10)
    assert [(item.passage, item.images) for item in office.store.passage_events()] == [("a", ())]


def test_a_stop_stores_what_waits(office):
    refuse(office.store)
    passes(office, "a")
    refuse(office.store, False)
    office.caretaker.finish(START, 0)
    assert office.latest("a").images


def test_work_that_writes_nothing_does_not_pass_for_a_recovery(office):
    refuse(office.store)
    with office.logbook.writing():
        office.store.remember("key", 1)
    office.desk.step()
    assert "readonly" in office.logbook.problem
