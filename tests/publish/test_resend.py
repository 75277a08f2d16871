import json
from contextlib import closing

import pytest

from riverlens.core.errors import RiverlensError
from riverlens.core.site_file import load_site, write_site
from riverlens.publish import resend as resending
from riverlens.publish.mqtt import Publisher
from riverlens.publish.resend import Selection, resend
from riverlens.store.backup import back_up
from riverlens.store.restore import restore
from riverlens.tracking.coverage import Spell
from tests.daemon.office import Office
from tests.scene import START
from tests.servers import Mosquitto, refusal, rows_of, wait_until


@pytest.fixture
def office(tmp_path):
    """Five passages, an hour apart from 09:00, and one blind spell."""
    with closing(Office(tmp_path / "data")) as office:
        for hull in range(1, 6):
            office.passes(hull, hull)
        office.station.logbook.write_spell(Spell("darkness", START, None), START)
        yield office


def site_file(folder, broker):
    sections = {"station": {"id": "test", "timezone": "Europe/Paris"}, "global_camera": {"url": "x"}}
    write_site(path := folder / "site.toml", sections | ({"mqtt": {"url": broker.url}} if broker else {}))
    return path


def test_it_fills_a_gap_beside_a_station_and_disturbs_nothing(office, tmp_path, mosquitto):
    site = site_file(tmp_path, mosquitto)
    with Publisher(load_site(site).mqtt, "test", office.folder) as publisher:
        assert publisher.flush(60)  # to nobody
        with mosquitto.listening("test") as received:
            (row,) = rows_of("resend", site, "--from", 2, "--to", 4)
            timed = rows_of("resend", site, "--since", "2026-06-01 15:00")
            office.passes(6)
            publisher.wake()
            wait_until(lambda: len(received["passages"]) == 5)
            assert (received["status"], received["coverage"]) == ([b"online"], [])
    assert row == {"topic": "passages", "store": office.store.id, "count": 3, "first": 2, "last": 4, "newest": 5}
    assert [(item["topic"], item["count"]) for item in timed] == [("passages", 1), ("coverage", 0)]
    assert received["passages"] == [json.loads(item.payload) for item in office.store.outbox.after("passages", 1, 9)]


@pytest.mark.parametrize(
    ("selection", "passages", "coverage"),
    [
        (Selection(), [1, 2, 3, 4, 5], [1]),
        (Selection(topics=["coverage"], first=1), [], [1]),
        (Selection(first=5, last=10**30), [5], []),
        (Selection(first=10**30), [], []),
        (Selection(until=START + 2 * 3600), [1], [1]),
    ],
)
def test_it_sends_what_is_selected_and_moves_no_bookmark(office, tmp_path, mosquitto, selection, passages, coverage):
    done = []
    with mosquitto.listening("test") as received:
        resend(load_site(site_file(tmp_path, mosquitto)), selection, done.append)
        wait_until(lambda: len(received["passages"] + received["coverage"]) == sum(item.count for item in done))
    assert [[item["seq"] for item in received[topic]] for topic in ("passages", "coverage")] == [passages, coverage]
    assert (office.store.outbox.depth(), received["status"]) == (6, [])


def test_after_a_restore_it_reaches_the_earlier_events_by_time_and_the_new_ones_by_seq(office, tmp_path, mosquitto):
    back_up(office.folder, "test", tmp_path / "copy")
    office.close()
    old, new = office.store.id, restore(tmp_path / "copy", office.folder, 0).store
    with closing(Office(office.folder)) as after:
        after.count = 5
        after.passes(6)
    site, done = load_site(site_file(tmp_path, mosquitto)), []
    with mosquitto.listening("test") as received:
        for selection in Selection(since=START + 4 * 3600), Selection(last=9):
            resend(site, selection, done.append)
        wait_until(lambda: len(received["passages"]) == 4)
    assert [(item["store"], item["seq"]) for item in received["passages"]] == [(old, 4), (old, 5), (new, 1), (new, 1)]
    rows = [(item.store, item.first, item.last, item.newest) for item in done if item.count]
    assert rows == [(old, 4, 5, None), (new, 1, 1, 1), (new, 1, 1, 1)]


def test_a_deleted_vessel_is_never_resent_even_while_its_deletion_is_unfinished(
    office, tmp_path, mosquitto, monkeypatch
):
    monkeypatch.setattr("riverlens.daemon.desk._IMMEDIATE_DELETION_STEP_COUNT", 1)
    site, vessel = load_site(site_file(tmp_path, mosquitto)), office.store.vessel_id(2)
    monkeypatch.setattr(resending, "_DELETION_S", 0.1)
    office.correct("delete_vessel", vessel=vessel)
    with mosquitto.listening("test") as received:
        with pytest.raises(RiverlensError, match="deletion is not finished"):
            resend(site, Selection(), print)
        office.desk.step()
        resend(site, Selection(), print)
        wait_until(lambda: received["coverage"])
    sent = json.dumps(received["passages"])
    assert len(received["passages"]) == 6 and not any(trace in sent for trace in (vessel, "SHIP 2", "p2-1.jpg"))


def test_what_cannot_be_resent_gets_its_cause_and_fix(office, tmp_path):
    (rules := tmp_path / "acl").write_text("topic read #\n")
    assert "Add an [mqtt] section" in refusal("resend", site_file(tmp_path, None))
    with Mosquitto(tmp_path, f"user root\nallow_anonymous true\nacl_file {rules}") as broker:
        site = load_site(site_file(tmp_path, broker))
        faults = {
            "refused seq 1 on riverlens/test/passages": Selection(),
            "Swap --from and --to": Selection(first=3, last=2),
            "not a topic of stored events": Selection(topics=["ships"]),
            "mqtt.hub = true": Selection(topics=["sightings"]),
        }
        for words, selection in faults.items():
            with pytest.raises(RiverlensError, match=words):
                resend(site, selection, print)
    with pytest.raises(RiverlensError, match="Check that the broker runs"):
        resend(site, Selection(), print)
