"""A station fed with boxes in place of pixels, for quick tests of its decisions."""

import uuid
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import cv2
import numpy as np

from riverlens.core.boxes import Detection
from riverlens.core.events import CoverageEvent, PassageEvent
from riverlens.core.geometry import bearing_of, unit_vector
from riverlens.core.site import Models, Site
from riverlens.daemon import scene_aligner
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.scene_references import find_scenery_features
from riverlens.daemon.station import Station
from riverlens.daemon.stepped import step_through
from riverlens.inference.networks import Networks
from riverlens.sim.hulls import make_hull
from riverlens.sim.radio import hear
from riverlens.sim.render import true_box
from riverlens.sim.river import POSE, Bank, River, Route, Voyage, frame_times
from riverlens.store.store import CloseUp, Store
from riverlens.tracking.steadiness import Steadiness
from riverlens.tracking.visibility import VisibilityClassifier
from riverlens.video.frames import Frame
from riverlens.video.freeze import Freeze

START = 1780300800.0
WATER = np.full((720, 1280, 3), (110, 100, 90), np.uint8)
TEACHERS = ("ais", 50, 170, 4.5), ("ais", 130, 235, -4.5)
"""Two ships whose AIS makes the pose trusted."""


def river_of(*voyages, **bank):
    """Each voyage is (role, abeam_s, lane_m, speed_m_s), with a cargo hull of its own, or comes from `sailing`."""
    made = (
        voyage(number) if callable(voyage) else Voyage(make_hull(number, "cargo"), number, *voyage)
        for number, voyage in enumerate(voyages)
    )
    return River(0, START, tuple(made), Bank(**bank))


def sailing(role, *waypoints, every_s=10, declared=None, **hull):
    """A ship that goes through each (second, metres to the right, metres ahead), or those and its water's level."""

    def voyage(number):
        ship = replace(make_hull(number, "cargo"), **hull)
        times, right, ahead, level = np.array([(*point, 0)[:4] for point in waypoints], float).T
        points = np.outer(right, unit_vector(POSE.heading_deg + 90)) + np.outer(ahead, unit_vector(POSE.heading_deg))
        legs = np.diff(points, axis=0)
        heading = float(bearing_of(next((leg for leg in legs if leg.any()), unit_vector(POSE.heading_deg + 90))))
        rows = tuple((time, *point, heading, up) for time, point, up in zip(times, points.tolist(), level, strict=True))
        reports = tuple(np.arange(times[0] + 2, times[-1], every_s))
        route = Route(rows, (times[0], times[-1]), reports, reports[:1], declared or ship.particulars)
        return Voyage(ship, number, role, 0.0, ahead[0], 1.0, route)

    return voyage


def mmsis(scene):
    """Which ship each passage was named as: its place in the river's list."""
    return [event.identity.mmsi and event.identity.mmsi % 1000 for event in scene.ended]


def directions(event):
    return [crossing.direction for crossing in event.crossings]


@cache
def networks():
    return Networks.load(Models())


def event(passage="p", name="passage.started", **fields):
    blank = {"mode": "live", "station": "test", "time": "2026-06-01T08:00:00.000Z", "outcome": None, "ais": "pending"}
    blank |= {"started": blank["time"], "identity": {}, "type": {}, "motion": {}, "measured_length_m": None}
    return PassageEvent(event=name, passage=passage, **blank | {"crossings": (), "flags": (), "images": ()} | fields)


def file_crops(store, vessel, crops, model, mmsi=None):
    """As one passage's, a second apart. `model` is not the one in use, so its vectors can be anything."""
    shots = [
        CloseUp(f"{vessel}-{n}.jpg", START + n, "local", model, np.array([0.6, 0.8]), cv2.imencode(".jpg", crop)[1])
        for n, crop in enumerate(crops)
    ]
    store.record(event(vessel, "passage.ended", identity={"vessel": vessel, "mmsi": mmsi}), shots, shots)


def in_sight(river, time, view):
    boxes = [box for ship in river.ships_at(time) if (box := true_box(ship, view)) and box.width > 20]
    return [
        box for box in boxes if not any(other.bottom > box.bottom and box.share_inside(other) > 0.3 for other in boxes)
    ]


def detections(boxes, random):
    return [Detection(type(box)(*(box + random.normal(0, 1.2, 4)).tolist()).clipped(1280, 720), 0.8) for box in boxes]


@cache
def find_water_features():
    return find_scenery_features(WATER, [])


@contextmanager
def skip_pixel_analysis():
    """Give each check of the image its constant result on plain water, which saves a third of a scene's CPU time."""
    with (
        patch.object(Freeze, "repeats", lambda *_: False),
        patch.object(Steadiness, "look", lambda *_: None),
        patch.object(VisibilityClassifier, "update", lambda *_: None),
        patch.object(scene_aligner, "find_scenery_features", lambda *_: find_water_features()),
    ):
        yield


class Scene:
    def __init__(self, folder, river, boxes=lambda time_s, boxes: boxes, zones=(), **camera):
        """`boxes` may change what the detector finds."""
        self.river, self.events, self.spells, self._boxes = river, [], [], boxes
        self.view_at = lambda time_s, view=river.bank.view(1280): view  # noqa: B008
        self._random = np.random.default_rng(0)
        camera = {"url": "none", **river.bank.surveyed(), **camera}
        self.site = Site(station={"id": "test", "data_dir": folder}, global_camera=camera, zones=list(zones))
        self.store = Store(folder, uuid.UUID(int=1))
        logbook = Logbook(
            self.store,
            "live",
            "test",
            lambda event: (self.spells if isinstance(event, CoverageEvent) else self.events).append(event),
        )
        self.station = Station(self.site, networks(), logbook, None, True, self._detect)

    def run(self, heard=None, times=None, picture=None, after_frame=lambda time: None):
        times = times or frame_times(START, 2, self.river.duration_s + 5)
        frames = (Frame(time, lambda time=time: picture(time - START) if picture else WATER) for time in times)
        with nullcontext() if picture else skip_pixel_analysis():
            step_through(self.station, frames, hear(self.river) if heard is None else heard, after_frame)
        self.store.close()
        return self

    @property
    def ended(self):
        """Each passage's last event, but for retracted ones, in order of start."""
        latest = {event.passage: event for event in self.events}.values()
        return sorted((event for event in latest if event.event == "passage.ended"), key=lambda event: event.started)

    @property
    def calibration(self):
        return self.station.view.calibration

    def _detect(self, frame):
        boxes = in_sight(self.river, frame.time, self.view_at(frame.time - START))
        return detections(self._boxes(frame.time - START, boxes), self._random)
