"""A station with `mqtt.hub`, and a test that plays the hub, through Mosquitto."""

import json
from base64 import b64decode
from contextlib import ExitStack, closing

import cv2
import numpy as np
import pytest
from paho.mqtt.publish import single

from riverlens.core.clock import parse_time
from riverlens.core.events import Identity, Origin
from riverlens.core.fleet import MOST_RESENT, Answer, Answers, Resend, Sighting, unpack
from riverlens.core.reports import Fix, Heard, Report
from riverlens.core.site import Mqtt
from riverlens.daemon.bulletin import Bulletin
from riverlens.publish.mqtt import Publisher
from riverlens.sim.broker import subscriber
from riverlens.store.store import CloseUp
from tests.daemon.office import Office, request
from tests.scene import START, event
from tests.servers import Mosquitto, wait_until

LATER = START + 10**6
UPSTREAM = Origin(station="upstream", passage="u1", time="2026-06-01T06:00:00.000Z")
ADA = Identity(vessel="226000007", mmsi=226000007, name="ADA", source="appearance", confidence=0.9, origin=UPSTREAM)


class Hub:
    def __init__(self, office, broker, opted_in=True):
        self.office, self.broker, self.messages, self.time = office, broker, {}, LATER
        self._settings, self._through, self._stack = Mqtt(url=broker.url, hub=opted_in), 0, ExitStack()

    def __enter__(self):
        self._stack.enter_context(subscriber(self.broker.port, "riverlens/test/#", self._keep))
        self.publisher = Publisher(self._settings, "test", self.office.folder)
        self.bulletin = Bulletin(self.office.station, self.publisher)
        self._stack.enter_context(self.publisher)
        self.settle()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _keep(self, topic, payload):
        self.messages.setdefault(topic.removeprefix("riverlens/test/"), []).append(payload)

    def settle(self):
        self.bulletin.update(self.time)
        self.publisher.wake()
        assert self.publisher.flush(60)
        self.publisher.retain("end", mark := str(len(self.messages.get("end", ()))) + str(id(self)))
        wait_until(lambda: mark.encode() in self.messages.get("end", ()))

    def send(self, topic, payload):
        single(f"riverlens/test/{topic}", payload, qos=1, hostname="127.0.0.1", port=self.broker.port)

    def answer(self, *answers):
        """Returns the events that it caused."""
        self._through, before = self._through + 1, len(self.office.events)
        self.send(Answers.topic, Answers(through=self._through, answers=answers).to_json())
        wait_until(lambda: self.settle() or self.read("progress")[-1]["answered"] == self._through)
        return self.office.events[before:]

    def ask(self, stream, first, last, store=None):
        self.send(
            Resend.topic, Resend(store=store or self.office.store.id, stream=stream, first=first, last=last).to_json()
        )
        self.answer()

    def read(self, topic):
        return [json.loads(payload) for payload in self.messages.get(topic, ())]

    def sightings(self):
        self.settle()
        return [Sighting.model_validate(item) for item in self.read("sightings")]


@pytest.fixture
def office(tmp_path):
    with closing(Office(tmp_path / "station")) as office:
        yield office


@pytest.fixture
def hub(office, mosquitto):
    with Hub(office, mosquitto) as hub:
        yield hub


def gist(sightings):
    return [(item.passage, len(item.vectors), bool(item.jpeg), item.teaches) for item in sightings]


def test_without_the_opt_in_nothing_more_is_sent_stored_or_subscribed_to(office, tmp_path):
    log = tmp_path / "broker.log"
    office.passes(1, mmsi=1)
    with (
        Mosquitto(tmp_path, f"user root\nallow_anonymous true\nlog_type subscribe\nlog_dest file {log}") as broker,
        Hub(office, broker, opted_in=False) as hub,
    ):
        assert set(hub.messages) == {"status", "ships", "health", "passages", "end"}
    assert [line.split()[-1] for line in log.read_text().splitlines()] == ["riverlens/test/#"]
    assert office.store.outbox.last_seq("sightings") == 0


def test_each_ended_passage_is_sighted_once_and_only_ais_teaches(office, mosquitto):
    linked, stranger = office.passes(1, mmsi=1), office.passes(2, vessel="s")
    office.passes(3, name="passage.started")
    office.store.record(event("unseen", "passage.ended"))
    with Hub(office, mosquitto) as hub:
        office.correct("rename_vessel", vessel=office.store.vessel_id(1), name="Ours")
        sightings = hub.sightings()
    assert gist(sightings) == [(linked, 2, True, True), (stranger, 2, True, False)]
    assert np.array_equal(unpack(sightings[0].vectors), office.recogniser._known.vectors_of(linked))
    assert [(item.seq, item.model) for item in sightings] == [(n, office.networks.embedder.model.id) for n in (1, 2)]
    assert hub.read("progress")[-1]["seqs"] == {"passages": 5, "coverage": 0, "sightings": 2}
    assert max(len(item.payload) for item in office.store.outbox.after("sightings", 0, 9)) < 500
    with Hub(office, mosquitto) as restarted:
        assert restarted.sightings() == []


@pytest.mark.parametrize("width", [2304, 8192])
def test_many_large_noisy_pictures_stay_under_60_kb_with_their_events(office, hub, width):
    random = np.random.default_rng(0)
    jpeg = cv2.imencode(".jpg", random.integers(0, 256, (480, 480, 3), np.uint8))[1].tobytes()
    shots = [CloseUp(f"{n}.jpg", START, "local", "m", random.normal(size=width), jpeg) for n in range(9)]
    office.store.record(event(name="passage.ended"), shots)
    (sighting,) = hub.sightings()
    assert sighting.vectors and len(hub.messages["sightings"][0]) < 50_000
    assert cv2.imdecode(np.frombuffer(b64decode(sighting.jpeg), np.uint8), cv2.IMREAD_COLOR).shape[1] > 100


def test_a_missing_or_damaged_picture_leaves_the_vectors(office, hub):
    first, second, third = (office.passes(hull) for hull in (1, 2, 3))
    (office.store.images / f"day/{first}-1.jpg").unlink()
    (office.store.images / f"day/{second}-1.jpg").write_bytes(b"")
    (office.store.images / f"day/{third}-1.jpg").write_bytes(b"rubbish")
    assert gist(hub.sightings()) == [(passage, 2, False, False) for passage in (first, second, third)]


def test_an_operators_word_a_retraction_and_their_undoing_reach_the_hub(office, hub):
    passage = office.passes(1, filed=False)
    for kind, fields in ("rename_passages", {"mmsi": 226000009}), ("not_a_ship", {}):
        hub.settle()
        record = office.correct(kind, passages=[passage], **fields)
        hub.settle()
        office.correct("undo", correction=record.id)
    shown, taught, empty = (passage, 2, True, False), (passage, 2, True, True), (passage, 0, False, False)
    assert gist(hub.sightings()) == [shown, taught, shown, empty, shown]


def test_a_deletion_reaches_the_hub_and_what_it_deleted_is_never_sent_again(office, hub, monkeypatch):
    monkeypatch.setattr("riverlens.daemon.desk._IMMEDIATE_DELETION_STEP_COUNT", 1)
    passages = [office.passes(1, vessel="v") for _ in range(2)]
    hub.settle()
    office.correct("delete_vessel", vessel="v")
    assert [(item.passage, item.erased_vessels) for item in hub.sightings()[2:]] == [(p, ("v",)) for p in passages]
    hub.ask("passages", 1, 2)
    assert len(hub.read("passages")) == 4  # the sweep has not finished
    for _ in range(5):
        office.desk.step()
    hub.ask("sightings", 1, 2)
    assert [item["identity"]["vessel"] for item in hub.read("passages")[4:]] == [None, None]
    assert [(item.seq, item.vectors, item.jpeg) for item in hub.sightings()[4:]] == [(1, (), None), (2, (), None)]


def test_a_deletion_that_a_crash_cut_short_reaches_the_hub_and_no_picture_does(office, mosquitto):
    passage = office.passes(1, vessel="v")
    Bulletin(office.station, Publisher(Mqtt(url=mosquitto.url, hub=True), "test", office.folder)).update(LATER)
    office.station.traffic.on_deletion = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        office.desk.correct(request("delete_vessel", vessel="v"), LATER)
    office.restart()
    with Hub(office, mosquitto) as hub:
        assert gist(sightings := hub.sightings()) == [(passage, 0, False, False)] * 2
    assert sightings[-1].erased_vessels == ("v",)


def test_a_station_that_joins_late_does_not_send_its_whole_history(office, mosquitto):
    old, older = office.passes(1, mmsi=1), office.passes(2, filed=False)
    with office.store.database:
        office.store.append([event("filler")] * 1000)
    recent = office.passes(3)
    with Hub(office, mosquitto) as hub:
        office.correct("rename_vessel", vessel=office.latest(old).identity.vessel, name="Ours")
        office.correct("rename_passages", passages=[older], name="Named")
        wait_until(lambda: len(hub.sightings()) == 2, 60)
    assert [item["passage"] for item in hub.read("sightings")] == [recent, older]


def test_a_broker_that_refuses_sightings_gets_the_passages_all_the_same(office, tmp_path, caplog):
    (tmp_path / "acl").write_text("topic readwrite #\ntopic deny riverlens/test/sightings\n")
    with (
        Mosquitto(tmp_path, f"user root\nallow_anonymous true\nacl_file {tmp_path / 'acl'}") as broker,
        Hub(office, broker) as hub,
    ):
        for hull in range(3):
            office.passes(hull)
            hub.settle()
    assert hub.read("progress")[-1]["seqs"] == {"passages": 3, "coverage": 0, "sightings": 0}
    assert "refused a message to riverlens/test/sightings" in caplog.text


def test_a_request_to_resend_is_obeyed_within_bounds(office, hub):
    with office.store.database:
        office.store.append([event()] * 150)
    hub.settle()
    hub.ask("passages", 1, 9, store="another")
    for first, last in (7, 8), (9, 3), (149, 2**52), (500, 600), (1, 150):
        hub.ask("passages", first, last)
    assert [item["seq"] for item in hub.read("passages")[150:]] == [7, 8, 149, 150, *range(1, MOST_RESENT + 1)]


def test_an_answer_names_a_silent_ship_once_files_nothing_and_can_be_withdrawn(office, hub):
    passage, stranger = office.passes(1, filed=False), office.passes(2, vessel="s")
    before = office.answers(), office.filed()
    answers = [Answer(passage=name, identity=ADA) for name in (passage, stranger, "unknown")]
    first, second = hub.answer(*answers)
    assert (first.event, first.reason) == ("passage.corrected", "the hub knew its hull from upstream")
    assert first.identity == ADA.model_copy(update={"vessel": office.store.vessel_id(ADA.mmsi)})
    assert (second.identity.vessel, second.identity.mmsi, office.store.vessels.get("s").mmsi) == ("s", ADA.mmsi, None)
    assert hub.read("passages")[-1]["identity"]["origin"] == UPSTREAM.model_dump()
    assert (hub.answer(*answers), office.filed()) == ([], before[1])
    assert [item.teaches for item in hub.sightings()] == [False, False]
    assert len(hub.answer(Answer(passage=passage), Answer(passage=stranger))) == 2
    assert (office.answers(), office.filed()) == before


def test_an_answer_yields_to_an_operator_ais_a_retraction_and_the_stations_own_gallery(office, hub):
    sister = {"vessel": "x", "mmsi": 5, "name": "EVA", "likeness": 0.87}
    said, retracted, deleted, heard = (office.passes(hull, vessel=f"v{hull}") for hull in range(4))
    office.correct("rename_passages", passages=[said], name="Ours")
    office.correct("not_a_ship", passages=[retracted])
    office.correct("delete_vessel", vessel="v2")
    others = [
        office.passes(5, mmsi=5, ais="linked"),
        office.passes(5, mmsi=5, filed=False),
        office.passes(6, filed=False, ais="ambiguous"),
        office.passes(7, filed=False, identity={"candidates": [sister]}),
        office.passes(8, name="passage.started"),
    ]
    assert hub.answer(*(Answer(passage=name, identity=ADA) for name in (said, retracted, deleted, *others))) == []
    hub.time = parse_time(office.latest(heard).time)
    office.station.ais.hear(Heard(hub.time, Report(hub.time, ADA.mmsi, Fix(49.0, 1.5, 0.0, None, 90.0), None)))
    assert hub.answer(Answer(passage=heard, identity=ADA)) == []


def test_a_name_that_is_withdrawn_beneath_an_operators_word_stays_gone_after_an_undo(office, hub):
    passage = office.passes(1, filed=False)
    hub.answer(Answer(passage=passage, identity=ADA))
    record = office.correct("rename_passages", passages=[passage], name="Ours")
    assert hub.answer(Answer(passage=passage)) == []
    office.correct("undo", correction=record.id)
    assert office.latest(passage).identity == Identity()


def test_one_mmsi_in_two_places_is_flagged_until_the_hub_takes_that_back(office, hub):
    passage = office.passes(1, mmsi=1, ais="linked")
    (flagged,) = hub.answer(Answer(passage=passage, also_at=UPSTREAM))
    assert (flagged.flags, flagged.identity.source) == (("two_places",), "ais")
    assert hub.answer(Answer(passage=passage, also_at=UPSTREAM)) == []
    assert [item.flags for item in hub.answer(Answer(passage=passage))] == [()]


def test_rubbish_from_the_broker_changes_nothing_and_stops_nothing(office, hub):
    passage = office.passes(1, filed=False)
    huge = Answers(through=9, answers=[Answer(passage=passage, identity=ADA)] * 2000).to_json()
    for payload in b"", b"\xff\x00", b"[" * 100_000, b'{"through": -1, "answers": []}', huge:
        for topic in "hub/answers", "hub/resend", "hub/other":
            hub.send(topic, payload)
    assert hub.answer() == []
    faults = (
        {"mmsi": 2**70},
        {"name": "\x1b[2J"},
        {"name": "A" * 999},
        {"confidence": 7},
        {"source": "operator"},
        {"origin": None},
        {"origin": UPSTREAM.model_copy(update={"time": "lately"})},
    )
    for fault in faults:
        assert hub.answer(Answer(passage=passage, identity=ADA.model_copy(update=fault))) == []
    assert len(hub.answer(Answer(passage=passage, identity=ADA))) == 1
    assert hub.messages["status"] == [b"online"]


def test_an_answer_that_cannot_be_stored_is_not_acknowledged(office, hub):
    answers = Answers(through=1, answers=[Answer(passage=office.passes(1, filed=False), identity=ADA)])
    office.store.database.execute("PRAGMA query_only = ON")
    hub.send(Answers.topic, answers.to_json())
    wait_until(lambda: hub.publisher.from_hub)
    hub.settle()
    assert (office.events, hub.read("progress")[-1]["answered"]) == ([], 0)
    office.store.database.execute("PRAGMA query_only = OFF")
    assert len(hub.answer(*answers.answers)) == 1 and len(hub.sightings()) == 1
