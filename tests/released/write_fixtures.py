"""Writes `fixtures.tar.xz`. It imports the internals of release 71f4d41 and runs only there; see README.md."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from riverlens.core.corrections import Request
from riverlens.core.site_file import load_site
from riverlens.daemon import head_memory, recorder, recording
from riverlens.daemon.bulletin import forward
from riverlens.daemon.duty import Duty
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.settings import SiteSettings
from riverlens.daemon.station import Station
from riverlens.daemon.steering import SteeringPhotographer
from riverlens.publish.mqtt import Publisher
from riverlens.sim.hulls import make_hull
from riverlens.sim.onvif_server import PASSWORD, USERNAME
from riverlens.sim.radio import receive
from riverlens.sim.river import Voyage
from riverlens.sim.rtsp import Encoder, with_clock
from riverlens.sim.virtual import SteppedHead, VirtualRiver
from riverlens.store.store import Store
from tests.hub.rig import Rig, Wire
from tests.hub.script import HOUR, Script
from tests.postgres import Postgres
from tests.scene import START, detections, in_sight, networks, river_of, sailing
from tests.servers import rows_of, wait_until

SITE_FILE = Path(__file__).with_name("site.toml")
RECORDING_START_S = 176
RECORDING_END_S = 244
CORRECTIONS_S = 580
BACKUP_S = 690
KILL_S = 886
"""Six seconds after the last ship crossed the count line, so that no event holds its crossing yet."""
RIVER = river_of(
    ("ais", 50, 170, 4.5),
    ("ais", 130, 235, -4.5),
    ("ais", 210, 170, 5.0),
    ("stranger", 290, 235, -5.0),
    ("stranger", 370, 170, 5.0),
    ("ais", 450, 235, -5.0),
    ("stranger", 530, 170, 5.0),
    lambda number: Voyage(make_hull(0, "cargo"), number, "return", 630, 235, -5.0),
    sailing("ais", (660, 230, 300), (690, 110, 300), (2000, 110, 300), length_m=50, to_stern_m=8),
    ("ais", 880, 170, 5.0),
)


def apply_corrections(duty, events, timestamp):
    """Make one correction of each kind."""
    latest_events = {event.passage: event for event in events if event.topic == "passages"}
    passages = list(latest_events)
    vessels = [event.identity.vessel for event in latest_events.values()]

    def correct(kind, **fields):
        return duty.attendant._desk.correct(TypeAdapter(Request).validate_python({"kind": kind, **fields}), timestamp)

    correct("rename_vessel", vessel=vessels[1], name="Étoile 长江 7", label="tanker", note="read from the bow")
    first = correct("rename_passages", passages=[passages[3]], name="PETREL")
    second = correct("rename_passages", passages=[passages[4]], mmsi=226999001, name="HERON")
    correct("merge_vessels", vessel=first.vessel, into=second.vessel)
    correct("undo", correction=correct("merge_passages", passage=passages[4], into=passages[3]).id)
    correct("split", passages=[passages[3]], name="CURLEW")
    correct("delete_vessel", vessel=vessels[5])
    correct("not_a_ship", passages=[passages[6]], note="a drifting pontoon")


class RecordingWriter:
    """Calls the writers of `riverlens record` in virtual time."""

    def __init__(self, directory, site, virtual_river, head):
        directory.mkdir()
        self._directory, self._virtual_river, self._head = directory, virtual_river, head
        self._start = START + RECORDING_START_S
        recorder._write_site(site, directory / recording.SITE_FILE)
        recorder._write_memory(site.station.data_dir, directory / recording.MEMORY)
        recording.write_manifest(directory, self._start, self._start)
        lines = (recording.stamped(*line) for line in receive(RIVER) if line[0] < START + RECORDING_END_S)
        (directory / "ais-1.nmea").write_text("".join(lines))
        self._global_video = Encoder(directory / recording.VIDEO, (1280, 720), 2, crf="34", g="20")
        self._local_video = Encoder(directory / recording.LOCAL_VIDEO, virtual_river.lens.size, 4, crf="34", g="40")

    def add_frame(self, frame):
        index = round(2 * (frame.time - self._start))
        self._global_video.add(with_clock(frame.image, frame.time), index)
        for local_index in range(max(2 * index - 1, 0), 2 * index + 1):
            self._local_video.add(self._virtual_river.lens.picture(self._start + local_index / 4), local_index)
        recording.note_position(self._directory, frame.time, self._head.position())

    def close(self):
        self._global_video.close()
        self._local_video.close()


def run_station(directory, output_directory, broker_url):
    """Run a live station in virtual time, on the true boxes, and copy its files as a kill would leave them."""
    virtual_river, random, events = VirtualRiver(RIVER, local_width=960), np.random.default_rng(0), []
    site_file = shutil.copy(SITE_FILE, directory / "site.toml")
    with ExitStack() as stack:
        environment = {
            "RIVERLENS_LOCAL_CAMERA__ONVIF": stack.enter_context(virtual_river.onvif()),
            "RIVERLENS_LOCAL_CAMERA__USERNAME": USERNAME,
            "RIVERLENS_LOCAL_CAMERA__PASSWORD": PASSWORD,
            "RIVERLENS_MQTT__URL": broker_url,
            "RIVERLENS_MQTT__HUB": "true",
        }
        site = load_site(site_file, environment)
        store = stack.enter_context(closing(Store(site.station.data_dir, uuid.UUID(int=1))))
        publisher = stack.enter_context(Publisher(site.mqtt, site.station.id, store.folder))
        logbook = Logbook(
            store, "live", site.station.id, lambda event: (events.append(event), forward(publisher, event))
        )
        head_memory.keep_mapping(site, store, virtual_river.calibrate(site))
        head = SteppedHead(site.local_camera, virtual_river)

        def detect_ships(frame):
            return detections(in_sight(RIVER, frame.time, virtual_river.view), random)

        photographer = SteeringPhotographer(head, site, logbook, networks().detector)
        station = Station(site, networks(), logbook, photographer, True, detect_ships)
        duty = Duty(station, publisher, SiteSettings(site_file, environment), START)
        lines = [("simulator", line, timestamp) for timestamp, line in receive(RIVER)]
        for frame in virtual_river.frames(2):
            elapsed_s = frame.time - START
            duty.hear(line for line in lines if line[2] <= frame.time)
            lines = [line for line in lines if line[2] > frame.time]
            duty.see([frame], frame.time)
            duty.report(frame.time, {})
            if elapsed_s == RECORDING_START_S:
                writer = RecordingWriter(output_directory / "recording", site, virtual_river, head)
            if RECORDING_START_S <= elapsed_s <= RECORDING_END_S:
                writer.add_frame(frame)
            if elapsed_s == CORRECTIONS_S:
                apply_corrections(duty, events, frame.time)
            if elapsed_s == BACKUP_S:
                rows_of("backup", site_file, output_directory / "backup")
            if elapsed_s == KILL_S:
                break
        writer.close()
        assert publisher.flush(60)
        store.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        duty._timekeeper.note(frame.time, always=True)
        shutil.copytree(store.folder, output_directory / "data")


def write_camera_video(path):
    """Write five minutes of the moored ship alone, as the camera of a restarted station."""
    image = RIVER.scenery.picture(RIVER.bank.view(1280), RIVER.ships_at(START + 1500))
    with closing(Encoder(path, (1280, 720), 1, crf="34", g="300")) as encoder:
        for index in range(300):
            encoder.add(image, index)


def run_scripted_stations(rig):
    """Give the hub a name by appearance, an MMSI in two places, a retraction and a deletion."""
    upstream, downstream = Script("upstream", km=0), Script("downstream", km=30)
    for hull in range(1, 5):
        upstream.passes(hull, hull * HOUR, mmsi=227000000 + hull)
    downstream.passes(1, 8 * HOUR)
    downstream.passes(5, 2 * HOUR + 60, mmsi=227000002)
    upstream.retracts("upstream-2")
    upstream.deletes("upstream-3")
    downstream.goes_blind(12 * HOUR)
    with Wire(rig.broker.port, upstream) as first, Wire(rig.broker.port, downstream) as second:
        first.flush()
        second.flush()
        wait_until(lambda: len(first.answers) + len(second.answers) >= 3, 120)
        rig.wait_for("SELECT count(*) FROM news", 0)
        rig.wait_for("SELECT count(*) FROM lookups WHERE due", 0)


def write_fixtures(archive_path):
    with tempfile.TemporaryDirectory() as name, Postgres() as postgres:
        directory = Path(name)
        output_directory = directory / "fixtures"
        output_directory.mkdir()
        with Rig(directory, postgres.url()) as rig:
            rig.workers()
            run_station(directory, output_directory, rig.broker.url)
            run_scripted_stations(rig)
        command = [postgres._programs / "pg_dump", "--no-owner", "--file", output_directory / "hub.sql", postgres.url()]
        subprocess.run(command, check=True)
        write_camera_video(output_directory / "camera.mkv")
        with tarfile.open(archive_path, "w:xz") as archive:
            for path in sorted(output_directory.iterdir()):
                archive.add(path, path.name)


if __name__ == "__main__":
    write_fixtures(sys.argv[1])
