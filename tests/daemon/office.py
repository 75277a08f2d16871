"""A desk at a station that sees nothing, with passages written straight into its store."""

import uuid
from datetime import UTC

import cv2
import numpy as np
from pydantic import TypeAdapter

from riverlens.core.clock import iso
from riverlens.core.corrections import Request
from riverlens.core.reports import Particulars
from riverlens.core.site import Site
from riverlens.core.views import Query
from riverlens.daemon.desk import Desk
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.station import Station
from riverlens.store.reader import Reader
from riverlens.store.store import IMAGE_URL, CloseUp, Store
from tests.scene import START, event, networks

JPEG = cv2.imencode(".jpg", np.full((32, 96, 3), 90, np.uint8))[1].tobytes()
ANSWER = {"passage", "started", "outcome", "ais", "identity", "type", "motion", "crossings", "flags", "images"}


def request(kind, **fields):
    return TypeAdapter(Request).validate_python({"kind": kind, **fields})


class Office:
    def __init__(self, folder, nets=None):
        self.folder, self.events, self.count, self.networks = folder, [], 0, nets or networks()
        self.store, self.reader = Store(folder, uuid.UUID(int=1)), Reader(folder, UTC)
        self.store.database.execute("PRAGMA synchronous = OFF")
        self.restart()

    def restart(self):
        site = Site(station={"id": "test", "data_dir": self.folder}, global_camera={"url": "none"})
        self.station = Station(site, self.networks, Logbook(self.store, "live", "test", self.events.append), None, True)
        self.desk, self.recogniser = Desk(self.station), self.station.recogniser

    def close(self):
        self.store.close()

    def passes(self, hull, mmsi=None, vessel=None, filed=True, model=None, name="passage.ended", **fields):
        """Returns the passage's id. `hull` seeds its looks."""
        self.count += 1
        passage, time, random = f"p{self.count}", START + 3600 * self.count, np.random.default_rng(100 + self.count)
        identity = {"vessel": vessel, "source": "none" if filed or not vessel else "appearance"}
        if mmsi:
            self.store.save_particulars(mmsi, Particulars(name=f"SHIP {mmsi}"))
            identity = {"vessel": self.store.vessel_id(mmsi), "mmsi": mmsi, "name": f"SHIP {mmsi}", "confidence": 0.99}
            identity["source"] = "ais" if filed else "appearance"
        shots = []
        for number in 1, 2:
            vector = np.random.default_rng(hull).normal(size=2304) + 0.2 * random.normal(size=2304)
            looks = model or self.networks.embedder.model.id, vector / np.linalg.norm(vector)
            shots.append(CloseUp(f"day/{passage}-{number}.jpg", time + number, "local", *looks, JPEG))
        fields = {"started": iso(time), "time": iso(time + 60), "identity": identity, "ais": "silent"} | fields
        images = [IMAGE_URL + shot.image for shot in shots]
        self.store.record(event(passage, name, images=images, **fields), shots, shots if filed else [])
        if identity["vessel"]:
            self.recogniser.curator.refile(identity["vessel"])
        return passage

    def correct(self, kind, **fields):
        return self.desk.correct(request(kind, **fields), START + 10**6)

    def latest(self, passage):
        return self.reader.explain(passage).event

    def catch_up(self):
        while self.recogniser.busy:
            self.recogniser.catch_up()
            self.recogniser.mend(START + 10**6, [])

    def answers(self):
        events = [*self.reader.log(limit=500).passages, *self.reader.log(Query(retracted=True), limit=500).passages]
        return {
            item.passage: item.model_dump(include=ANSWER)
            | {"ended": not item.is_open and item.end_time, "retracted": item.event == "passage.retracted"}
            for item in events
        }

    def filed(self):
        """Each vessel's passages that are in the gallery on disk, which must be the one in memory."""
        rows = self.store.database.execute(
            "SELECT vessel, image, passage FROM close_ups WHERE vessel NOT NULL"
        ).fetchall()
        assert sorted(rows) == sorted(self.recogniser.gallery._entries)
        return {vessel: {passage for owner, _, passage in rows if owner == vessel} for vessel, _, _ in rows}

    def state(self):
        tables = "vessels", "other_mmsis", "close_ups"
        return self.answers(), self.filed(), [set(self.store.database.execute(f"SELECT * FROM {t}")) for t in tables]


def crossing(line, minute):
    return {"line": line, "time": f"2026-06-01T10:{minute:02}:00.000Z", "direction": "up"}
