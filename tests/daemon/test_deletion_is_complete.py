"""After a deletion, no byte of the data directory, API response or retained message has the vessel's name or MMSI."""

import shutil
from contextlib import closing

import pytest
from fastapi.testclient import TestClient

from riverlens.core.clock import iso
from riverlens.core.events import Identity
from riverlens.core.fleet import Sighting
from riverlens.core.reports import Particulars
from riverlens.core.site import Mqtt
from riverlens.core.words import as_correction
from riverlens.daemon.attendant import Attendant
from riverlens.daemon.bulletin import Bulletin
from riverlens.daemon.sighter import Sighter
from riverlens.publish.mqtt import Publisher
from riverlens.sim.broker import subscriber
from riverlens.store.backup import back_up
from riverlens.store.files import FILE_NAME
from riverlens.store.redaction import DELETED_REASON, Redaction
from riverlens.store.restore import restore
from riverlens.store.tenancy import station_store
from riverlens.web.app import station_app
from riverlens.web.attendant import About
from tests.daemon.office import JPEG, Office, request
from tests.faults.watch import Watch
from tests.scene import START, event, river_of
from tests.servers import Mosquitto, wait_until

MMSI = 226123456
FORMER_MMSI = 226654321
OTHER_MMSI = 226000002
HEARD_ONLY_MMSI = 226777777
NAME = "ZEPHYRINE"
OPERATOR_NAME = "Quixotic Heron"
ENI = "01823456"
IDENTIFIERS = (MMSI, FORMER_MMSI, NAME, OPERATOR_NAME, ENI)
ABOUT = About(station="test", timezone="UTC", mode="live", version="0", has_password=False, labels=())


def find_identifiers(contents, identifiers=IDENTIFIERS):
    """Return each identifier, in any case, with the key of the bytes that have it."""
    return [
        (key, identifier)
        for key, content in contents.items()
        for identifier in identifiers
        if str(identifier).upper().encode() in content.upper()
    ]


def read_files(directory):
    return {str(path): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_api(attendant):
    """Return the body of every GET route that lists or describes passages, vessels or corrections."""
    client = TestClient(station_app(ABOUT, "", attendant._reader, attendant), "http://localhost")
    paths = ["live", "health", "passages", "passages?retracted=true", "passages.csv", "counts", "choices"]
    paths += ["vessels", "corrections"]
    for query in "passages", "passages?retracted=true":
        paths += (f"passages/{item['passage']}" for item in client.get(f"/api/{query}").json()["passages"])
    paths += (f"vessels/{item['id']}" for item in client.get("/api/vessels").json())
    return {path: client.get(f"/api/{path}").raise_for_status().content for path in paths} | {
        "metrics": client.get("/metrics").content
    }


def finish_deletion(desk):
    for _ in range(5):
        desk.step()
    desk.deletion_scheduler.cleanup_thread.join()


@pytest.fixture
def office(tmp_path):
    """A log that mentions one vessel in every way that the station can."""
    with closing(Office(tmp_path / "data")) as office:
        store = office.store
        office.vessel = store.vessel_id(FORMER_MMSI)
        office.passes(1, FORMER_MMSI)
        office.passes(2, OTHER_MMSI)
        office.correct("rename_vessel", vessel=office.vessel, mmsi=MMSI)
        store.save_particulars(MMSI, Particulars(name=NAME, eni=ENI))
        broadcast = {"mmsi": MMSI, "name": NAME, "eni": ENI, "source": "ais", "confidence": 0.99}
        other_vessel = store.vessel_id(OTHER_MMSI)
        mismatch = {"filed": False, "flags": ["appearance_mismatch"]}
        office.borrower = office.passes(2, identity=broadcast | {"vessel": other_vessel}, **mismatch)
        store.record(event("relinked", identity=broadcast))
        store.record(event("relinked", "passage.ended"))
        misnamed = office.passes(2, identity=broadcast | {"vessel": office.vessel})
        office.correct("rename_passages", passages=[misnamed], vessel=other_vessel, note=f"not {NAME.title()}")
        office.correct("rename_vessel", vessel=office.vessel, name=OPERATOR_NAME)
        candidate = office.passes(3, filed=False, identity=Identity(candidates=(store.candidate(office.vessel, 0.5),)))
        office.correct("rename_passages", passages=[candidate], label="tug", note=f"towed quixotic heron ({MMSI})")
        office.correct("not_a_ship", passages=[office.passes(4, filed=False)], note="the wake of Zéphyrine")
        store.remember("moorings", {"p1": {"link": [MMSI, 0.99]}})
        frames = office.folder / "frames/images"
        frames.mkdir(parents=True)
        for time_of_day in "090030", "093000":  # p1 is in view from 09:00:00 to 09:01:00
            (frames / f"20260601T{time_of_day}Z.jpg").write_bytes(JPEG)
        yield office


def delete_vessel(office):
    record = office.correct("delete_vessel", vessel=office.vessel, note=f"the owner of {NAME} asked")
    finish_deletion(office.desk)
    return record


def test_no_file_or_response_has_the_name_and_other_ships_keep_theirs(office):
    assert {identifier for _, identifier in find_identifiers(read_files(office.folder))} == set(IDENTIFIERS)
    record = delete_vessel(office)
    assert find_identifiers(read_files(office.folder), (*IDENTIFIERS, "Zéphyrine")) == []
    assert find_identifiers(read_api(Attendant(office.station, None, START))) == []
    assert record.reason.endswith("the owner of [deleted] asked")
    assert "backups, until each is repeated" in record.unreachable_copies
    assert office.latest("p2").identity.mmsi == OTHER_MMSI
    borrower = office.latest(office.borrower)
    assert (borrower.identity.vessel, borrower.flags) == (office.latest("p2").identity.vessel, ("appearance_mismatch",))
    assert [path.stem for path in (office.folder / "frames/images").iterdir()] == ["20260601T093000Z"]


def test_a_subscriber_that_keeps_each_passages_latest_event_is_left_without_the_name(office):
    delete_vessel(office)
    latest_events = {item.passage: item.to_json().encode() for item in office.events}
    assert find_identifiers(latest_events, (*IDENTIFIERS, "Zéphyrine")) == []
    assert office.latest(office.borrower).reason.startswith("an operator deleted another vessel")


@pytest.mark.parametrize("scenario", ["in place", "damaged store", "other directory"])
def test_a_restore_does_not_bring_the_vessel_back(office, tmp_path, scenario):
    back_up(office.folder, "test", tmp_path / "backup")
    delete_vessel(office)
    office.close()
    if scenario == "damaged store":
        (office.folder / FILE_NAME).write_bytes(b"damaged" * 1000)
    target = tmp_path / "other" if scenario == "other directory" else office.folder
    assert restore(tmp_path / "backup", target, 0, site_data_dir=office.folder).repeated_deletions == 1
    assert find_identifiers(read_files(target)) == []
    assert not [*target.rglob("p1-*.jpg")]
    with station_store(target) as store:
        assert store.database.execute("SELECT count(*) FROM corrections WHERE kind = 'delete_vessel'").fetchone() == (
            1,
        )
        assert store.vessels.owner(OTHER_MMSI)


def test_a_restored_store_tells_its_hub_of_the_deletion_again(office, tmp_path):
    Sighter(office.station).step(START)
    back_up(office.folder, "test", tmp_path / "backup")
    deletion_time = delete_vessel(office).time
    restore(tmp_path / "backup", tmp_path / "other", 0, site_data_dir=office.folder)
    with station_store(tmp_path / "other") as store:
        (pending,) = store.outbox.after("sightings", 0, 10)
    sighting = Sighting.model_validate_json(pending.payload)
    assert office.vessel in sighting.erased_vessels and sighting.time == deletion_time


def test_static_data_in_a_backup_from_before_the_first_passage_is_deleted(office, tmp_path):
    office.store.save_particulars(HEARD_ONLY_MMSI, Particulars(name="HEARD ONLY"))
    back_up(office.folder, "test", tmp_path / "backup")
    office.passes(5, HEARD_ONLY_MMSI)
    office.correct("delete_vessel", vessel=office.store.vessel_id(HEARD_ONLY_MMSI))
    restore(tmp_path / "backup", tmp_path / "other", 0, site_data_dir=office.folder)
    assert find_identifiers(read_files(tmp_path / "other"), ["HEARD ONLY"]) == []


def test_a_ship_that_passed_again_after_its_deletion_survives_a_restore(office, tmp_path):
    delete_vessel(office)
    passage = office.passes(1, FORMER_MMSI)
    back_up(office.folder, "test", tmp_path / "backup")
    office.close()
    assert restore(tmp_path / "backup", office.folder, 0).repeated_deletions == 0
    assert office.latest(passage).identity.mmsi == FORMER_MMSI


def test_the_deletion_reaches_a_replaced_store_and_a_database_that_is_copied_back(office, tmp_path):
    shutil.copytree(office.folder, tmp_path / "copy")
    shutil.copytree(tmp_path / "copy", office.folder / "replaced-2026-06-01-x")
    delete_vessel(office)
    assert find_identifiers(read_files(office.folder)) == []
    assert not [*office.folder.rglob("p1-*.jpg")]
    office.close()
    shutil.copytree(tmp_path / "copy", office.folder, dirs_exist_ok=True)
    with station_store(office.folder) as store:
        assert store.vessels.owner(MMSI) is None


def test_retained_messages_are_cleared_after_a_broker_outage_and_a_restart(office, tmp_path):
    broker = Mosquitto(tmp_path, f"user root\nallow_anonymous true\npersistence true\npersistence_location {tmp_path}/")
    settings = Mqtt(url=broker.url, snapshot=True, home_assistant=True)

    def publish_state(**changes):
        office.restart()
        office.station.site = office.station.site.model_copy(update={"mqtt": settings.model_copy(update=changes)})
        publisher = Publisher(settings, "test", office.folder)
        Bulletin(office.station, publisher).update(START)
        return publisher

    def read_retained():
        messages = {}
        with subscriber(broker.port, "#", messages.__setitem__):
            wait_until(lambda: "riverlens/test/status" in messages)
            with Publisher(settings, "marker", office.folder, "marker"):  # it arrives after every retained message
                wait_until(lambda: "riverlens/marker/status" in messages)
        return {topic: payload for topic, payload in messages.items() if "marker" not in topic}

    office.passes(1, identity={"vessel": office.vessel, "mmsi": MMSI, "name": NAME, "source": "ais"})
    with broker, publish_state() as publisher:
        office.station.traffic.on_close_up(f"a JPEG of {NAME}".encode())
        wait_until(lambda: publisher.flush(1))
        assert {topic.split("/")[-1] for topic, _ in find_identifiers(read_retained())} == {"snapshot", "summary"}
    delete_vessel(office)
    with broker, publish_state(snapshot=False, home_assistant=False) as publisher:
        wait_until(lambda: publisher.flush(1))
        assert find_identifiers(read_retained()) == []


def test_a_ship_that_is_still_in_view_and_transmitting_stays_deleted(tmp_path):
    watch = Watch(tmp_path, river_of(("ais", 55, 170, 4.2))).until(60)
    (passage,) = watch.station.traffic.in_view()
    identifiers = passage.identity.mmsi, passage.identity.name
    assert all(identifiers) and find_identifiers(read_api(watch.duty.attendant), identifiers)
    watch.duty.attendant._desk.correct(request("delete_vessel", vessel=passage.identity.vessel), watch.now)
    for time_s in 61, 130, 420:  # static data is repeated every 6 minutes
        watch.until(time_s, video="ok" if time_s < 400 else "lost")
        finish_deletion(watch.duty.attendant._desk)
        assert find_identifiers(read_api(watch.duty.attendant) | read_files(tmp_path), identifiers) == []
    watch.restart(clean=True)
    assert find_identifiers(read_files(tmp_path), identifiers) == []
    watch.until(425).finish()


def test_a_station_starts_after_a_kill_with_the_deleted_ship_in_view(tmp_path):
    watch = Watch(tmp_path, river_of(("ais", 55, 170, 4.2))).until(60)
    (passage,) = watch.station.traffic.in_view()
    watch.duty.attendant._desk.correct(request("delete_vessel", vessel=passage.identity.vessel), watch.now)
    watch.until(72).restart()
    ended = watch.until(80).store.vessels.passage(passage.id)
    assert (ended.outcome, ended.identity.mmsi) == ("interrupted", None)
    watch.finish()


def test_undelivered_events_wait_until_they_are_redacted(office, monkeypatch):
    monkeypatch.setattr("riverlens.daemon.desk._IMMEDIATE_DELETION_STEP_COUNT", 0)
    office.correct("delete_vessel", vessel=office.vessel)
    dispatch = Publisher(Mqtt(url="mqtt://127.0.0.1:1"), "test", office.folder)._dispatch
    payloads = []

    def deliver(messages):
        payloads.extend(message.payload for message in messages)
        return [None] * len(messages)

    assert not dispatch.send_some(deliver, 0)
    finish_deletion(office.desk)
    while dispatch.send_some(deliver, 0):
        pass
    assert len(payloads) == office.store.outbox.newest()
    assert find_identifiers(dict(enumerate(payloads))) == []


@pytest.mark.parametrize(
    ("name", "reason", "expected"),
    [
        (
            "ANNA",
            "an operator set its type to tug: Anna's tow, not Hannah",
            "an operator set its type to tug: [deleted]'s tow, not Hannah",
        ),
        ("ANNA", "an operator said that it was ANNA", DELETED_REASON),
        ("Ship", "an operator said that it was not a ship", "an operator said that it was not a ship"),
        ("长江1号", "an operator undid correction 1: 不是长江1号船", "an operator undid correction 1: 不是[deleted]船"),
        ("tug", "an operator set its type to tug", "an operator set its type to tug"),
        ("101", "an operator undid correction 101", "an operator undid correction 101"),
        ("A", "an operator undid correction 1: a mistake", "an operator undid correction 1: a mistake"),
        ("АННА", "an operator undid correction 1: ЖАННА, анна", "an operator undid correction 1: ЖАННА, [deleted]"),
        ("ANA", "an operator said that it was ANAÏS: Anaïs", "an operator said that it was ANAÏS: Anaïs"),
        ("MS: ANNA", "an operator said that it was MS: ANNA", DELETED_REASON),
        ('A "B"', 'an operator undid correction 1: a "b"', "an operator undid correction 1: [deleted]"),
    ],
)
def test_a_reason_loses_the_name_and_nothing_else(name, reason, expected):
    correction = as_correction(event(), iso(START), reason)
    assert Redaction(names={name}).redact_value(correction).reason == expected


def test_the_copy_that_a_killed_rebuild_left_is_removed_at_the_next_start(office):
    office.close()
    (copy_directory := office.folder / f"{FILE_NAME}.mending").mkdir()
    shutil.copy(office.folder / FILE_NAME, copy_directory)
    with station_store(office.folder):
        assert not copy_directory.exists()
