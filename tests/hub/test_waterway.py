"""Three real stations on a drawn river, with the bundled embedder, and a hub of two worker processes."""

import signal
import uuid
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial

import psycopg
import pytest

from riverlens.core.events import read_passage_event
from riverlens.core.site import Site
from riverlens.daemon.bulletin import Bulletin, forward
from riverlens.daemon.desk import Desk
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.station import Station
from riverlens.daemon.stepped import step_through
from riverlens.publish.mqtt import Publisher
from riverlens.sim.hulls import make_hull
from riverlens.sim.month import Cameras, Trip
from riverlens.sim.radio import hear
from riverlens.sim.river import POSE, Bank, River, Voyage
from riverlens.sim.virtual import THRESHOLD
from riverlens.store.store import Store
from tests.daemon.office import request
from tests.hub.rig import WAIT_S, Rig
from tests.hub.script import HOUR
from tests.scene import START, networks
from tests.servers import wait_until
from tests.trusted_pose import learn_trusted_calibration

SHY, STRANGER, *HONEST = (replace(make_hull(seed, "cargo"), length_m=70, to_stern_m=8) for seed in (1, 2, 3, 4))


class Post(ExitStack):
    """A station, each 11 km north of the last."""

    def __init__(self, rig, name, place):
        super().__init__()
        self.name, self.time, self._bank = name, START, Bank(replace(POSE, latitude=POSE.latitude + place / 10))
        site = Site(
            station={"id": name, "data_dir": rig.folder / name},
            global_camera={"url": "none", "analysis_fps": 1, **self._bank.surveyed()},
            mqtt={"url": rig.broker.url, "hub": True},
        )
        self.store = self.enter_context(closing(Store(site.station.data_dir, uuid.UUID(int=place))))
        if place == 0:  # only a station with a trusted pose labels the gallery
            self.store.remember("calibration", learn_trusted_calibration())
        self.publisher = self.enter_context(Publisher(site.mqtt, name, site.station.data_dir))
        self._cameras = Cameras(River(place, START, (), self._bank))
        logbook = Logbook(self.store, "live", name, partial(forward, self.publisher))
        self.station = Station(site, networks(), logbook, self._cameras, True, self._cameras.detect)
        self._bulletin = Bulletin(self.station, self.publisher)

    def passes(self, hull, hour, role="ais"):
        """Returns the passage's id."""
        river = River(0, START + hour * HOUR, (Voyage(hull, hour, role, 70, 170, 4.5),), self._bank)
        step_through(self.station, self._cameras.frames([Trip(hull, "on", river)]), hear(river), self.turn)
        self.turn()
        return list(self.store.passage_events())[-1].passage

    def turn(self, time=None):
        self.time = time or self.time
        self._bulletin.update(self.time)

    def events(self, passage):
        return [event for event in self.store.passage_events() if event.passage == passage]

    def stored(self):
        """Each topic's last seq, and each passage's latest event."""
        seqs = self.store.database.execute("SELECT topic, max(seq) FROM events GROUP BY topic")
        return dict(seqs), {event.passage: event for event in self.store.passage_events()}

    def at_the_hub(self, rig):
        """As `stored` gives it. A topic with a gap is left out."""
        whole = "NOT isempty(received) AND received = int8multirange(int8range(1, upper(received)))"
        seqs = rig.rows(f"SELECT topic, upper(received) - 1 FROM streams WHERE {whole} AND station = %s", self.name)
        events = rig.rows("SELECT passage, payload FROM events WHERE station = %s", self.name)
        return dict(seqs or ()), {passage: read_passage_event(payload) for passage, payload in events or ()}


@contextmanager
def worker_killed(rig, workers, postgres):
    """The first, which leads. It dies with messages that it has not acknowledged."""
    workers[0].send_signal(signal.SIGSTOP)
    yield
    workers[0].kill()


@contextmanager
def broker_killed(rig, workers, postgres):
    """It has acknowledged messages that no worker has had, and keeps nothing."""
    for worker in workers:
        worker.send_signal(signal.SIGSTOP)
    yield
    rig.kill_broker()
    # Or the workers would wake and store what is in their sockets, and nothing would have been lost.
    rig.rows("SELECT pg_terminate_backend(pid, 60000) FROM pg_locks WHERE locktype = 'advisory'")
    rig.start_broker()
    for worker in workers:
        worker.send_signal(signal.SIGCONT)


@contextmanager
def database_killed(rig, workers, postgres):
    """In the middle of the transaction that stores the lesson."""
    with closing(psycopg.connect(rig.database_url)) as connection:
        connection.execute("LOCK vectors IN SHARE MODE")
        yield
        rig.wait_for("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND relation = 'vectors'::regclass", True)
        postgres.kill()
    postgres.start()


@pytest.mark.parametrize("fault", [worker_killed, broker_killed, database_killed])
def test_a_silent_ship_is_named_from_what_the_first_station_saw_and_nothing_is_lost_or_doubled(
    tmp_path, postgres, database_url, fault
):
    with Rig(tmp_path, database_url, threshold=THRESHOLD) as rig:
        workers = rig.workers()
        posts = first, second, third = [rig.enter_context(Post(rig, "abc"[place], place)) for place in range(3)]
        rig.wait_for("SELECT count(*) FROM stations WHERE status = 'online'", 3)
        workers += rig.workers()

        def until(condition):
            return wait_until(lambda: [post.turn() for post in posts] and condition(), WAIT_S)

        def is_whole():
            return all(post.at_the_hub(rig) == post.stored() for post in posts)

        for hour, hull in enumerate(HONEST):
            third.passes(hull, hour)  # they confirm its pose, without which no ship is `silent`
        second.passes(HONEST[0], 1)
        until(is_whole)
        with fault(rig, workers, postgres):
            lesson = first.passes(SHY, 2)
            assert first.publisher.flush(WAIT_S)
        stranger, silent = third.passes(STRANGER, 4, "stranger"), third.passes(SHY, 6, "return")

        named = until(lambda: third.events(silent)[-1].identity.origin and third.events(silent)[-1])
        assert (named.event, named.ais, named.identity.source) == ("passage.corrected", "silent", "appearance")
        assert (named.identity.mmsi, named.identity.name) == (SHY.mmsi, SHY.name)
        assert (named.identity.origin.station, named.identity.origin.passage) == ("a", lesson)
        until(is_whole)
        counts = "SELECT station, count(*), count(jpeg) FROM passages LEFT JOIN sightings USING (station, passage)"
        assert rig.rows(f"{counts} GROUP BY 1 ORDER BY 1") == [("a", 1, 1), ("b", 1, 1), ("c", 4, 4)]
        assert rig.rows("SELECT station FROM passages WHERE mmsi = %s ORDER BY started", SHY.mmsi) == [("a",), ("c",)]
        assert (third.events(stranger)[-1].identity.mmsi, rig.rows("SELECT reason FROM set_aside")) == (None, [])

        deletion = request("delete_vessel", vessel=first.events(lesson)[-1].identity.vessel)
        Desk(first.station).correct(deletion, first.time)
        until(lambda: third.events(silent)[-1].identity.mmsi is None and is_whole())
        corrections = [event for event in third.events(silent) if event.event == "passage.corrected"]
        assert [event.identity.mmsi for event in corrections] == [SHY.mmsi, None]
        assert rig.rows("SELECT 1 FROM vectors WHERE station = 'a'") == []
        assert rig.rows("SELECT 1 FROM passages WHERE mmsi = %s", SHY.mmsi) == []
    assert not any("Traceback" in worker.log.read_text() for worker in workers)
