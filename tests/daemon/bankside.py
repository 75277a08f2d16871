"""Whole voyages through a station whose embedder reads the truth."""

import uuid
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from riverlens.core.site import Site
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.stepped import step_through
from riverlens.sim import month
from riverlens.sim.hulls import make_hull, sister_of
from riverlens.sim.river import Bank, River, Voyage
from riverlens.store.dataset import labelled_close_ups
from riverlens.store.store import Store
from tests.scene import START, networks, skip_pixel_analysis

A, B, C, D = (replace(make_hull(seed, "cargo"), length_m=70, to_stern_m=8) for seed in range(1, 5))
SISTER = sister_of(A, 5)
GIVEN = {"threshold": 0.8, "mismatch_below": 0.4}


class Bankside:
    """Each voyage is (hull, "on" or "off" or the hull whose MMSI it borrows), and perhaps a way."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.events, self.count, self.gap_s, self.shown = folder, [], 0, 3600, []
        real, drawn = networks().embedder, month.portrait

        def portrait(ship, *settings):
            self.hull = self.shown.pop(0) if self.shown else ship.hull
            return drawn(ship, *settings)

        def embed(crop):
            vector = np.random.default_rng(self.hull.design or self.hull.seed).normal(size=256)
            vector += 0.1 * np.random.default_rng(self.hull.seed + 99).normal(size=256)
            return replace(looks, vector=(vector / np.linalg.norm(vector)).astype(np.float32))

        looks = real.embed(np.zeros((8, 8, 3), np.uint8))
        monkeypatch.setattr(month, "portrait", portrait)
        monkeypatch.setattr(month, "step_through", self._step_through)
        self.meanwhile = lambda station, time: None
        self.networks = networks()._replace(embedder=SimpleNamespace(model=real.model, embed=embed))

    def run(self, *voyages, **identity):
        """Each call is a start of the station. Returns each voyage's `passage.ended`."""
        trips, before = [], len(self.events)
        for hull, transponder, *way in voyages:
            shown = hull if transponder in ("on", "off") else replace(hull, mmsi=transponder.mmsi)
            role, way = "stranger" if transponder == "off" else "ais", way[0] if way else (1, -1)[self.count % 2]
            voyage = Voyage(shown, self.count, role, 70, 200 - 30 * way, 4.5 * way)
            trips.append(month.Trip(hull, "on", River(0, START + self.gap_s * self.count, (voyage,))))
            self.count += 1
        camera = {"url": "none", "analysis_fps": 1, **Bank().surveyed()}
        site = Site(station={"id": "test", "data_dir": self.folder}, global_camera=camera, identity=identity)
        with closing(Store(self.folder, uuid.UUID(int=1))) as store:
            self.station = month.run_trips(
                trips, site, self.networks, Logbook(store, "sim", "test", self.events.append)
            )
        ended = [event for event in self.events[before:] if getattr(event, "event", "") == "passage.ended"]
        assert len(ended) == len(voyages)
        return ended

    def _step_through(self, station, frames, heard, _):
        with skip_pixel_analysis():
            step_through(station, frames, heard, lambda time: self.meanwhile(station, time))

    def labelled(self):
        return [(shot.mmsi, shot.passage) for shot in labelled_close_ups(self.folder)]

    @property
    def corrections(self):
        return [event for event in self.events if event.event == "passage.corrected"]
