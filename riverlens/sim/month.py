"""Weeks of a river's regular fleet, from noisy boxes and drawn close-ups. Ships pass one at a time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Literal

import cv2
import numpy as np

from riverlens.core.boxes import Box, Detection, Image, crop
from riverlens.core.events import SourceState
from riverlens.core.site import Site
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.photographer import Picture
from riverlens.daemon.station import Station
from riverlens.daemon.stepped import step_through
from riverlens.inference.networks import Networks
from riverlens.ptz.subjects import Subject
from riverlens.sim.hulls import Hull, make_hull, sister_of
from riverlens.sim.portrait import portrait
from riverlens.sim.radio import hear
from riverlens.sim.render import true_box
from riverlens.sim.river import Bank, River, Voyage, frame_times
from riverlens.sim.virtual import GLOBAL_WIDTH
from riverlens.video.frames import Frame

Transponder = Literal["on", "off", "borrowed"]

FPS = 1.0
_SISTERS, _WITHOUT_AIS = 0.2, 0.1
"""Shares of the fleet: hulls that have a sister, and hulls that never broadcast."""
_SWITCHED_OFF, _BORROWED = 0.12, 0.04
"""Shares of the voyages of ships with AIS."""
_HULLS_PER_SEED = 1000
_DAYLIGHT_S, _DAY_S = 14 * 3600.0, 86400.0
_BOX_NOISE_PX = 1.2
_CROP_MARGIN, _CROP_NOISE = 0.015, (0.01, 0.03)
"""Of the ship's width and height."""
_SHOTS, _SHOT_GAP_S = 2, 12.0
WATER = np.full((720, GLOBAL_WIDTH, 3), (110, 100, 90), np.uint8)


@dataclass(frozen=True)
class Trip:
    hull: Hull
    transponder: Transponder
    river: River
    """With this voyage alone. Its hull bears the MMSI that is broadcast."""


def plan_trips(seed: int, start: float, hulls: int, days: int, a_day: int) -> list[Trip]:
    """A few ships pass often and many seldom. A borrowed MMSI is one that has passed before."""
    random, first = Random(f"month {seed}"), seed % 500 * _HULLS_PER_SEED
    fleet = [make_hull(first + number) for number in range(hulls)]
    for number in range(1, round(_SISTERS * hulls), 2):
        fleet[number] = sister_of(fleet[number - 1], first + number)
    quiet = set(random.sample(fleet, round(_WITHOUT_AIS * hulls)))
    weights = list(itertools.accumulate(random.lognormvariate(0, 0.7) for _ in fleet))
    trips, ways, heard = list[Trip](), dict[Hull, int](), list[Hull]()
    for number in range(days * a_day):
        (hull,) = random.choices(fleet, cum_weights=weights)
        chance, lenders = random.random(), [other for other in heard if other != hull]
        transponder: Transponder = "off" if hull in quiet or chance < _SWITCHED_OFF else "on"
        shown = hull
        if transponder == "on" and chance > 1 - _BORROWED and lenders:
            lender = random.choice(lenders)
            transponder, shown = "borrowed", replace(hull, mmsi=lender.mmsi, name=lender.name)
        elif transponder == "on" and hull not in heard:
            heard.append(hull)
        way = ways[hull] = -ways.get(hull, random.choice((1, -1)))
        lane_m, speed_m_s = (170 if way > 0 else 235) + random.uniform(-25, 25), way * random.uniform(3.8, 5.2)
        voyage = Voyage(shown, number, "stranger" if transponder == "off" else "ais", 70.0, lane_m, speed_m_s)
        time = start + number // a_day * _DAY_S + number % a_day * _DAYLIGHT_S / a_day
        trips.append(Trip(hull, transponder, River(seed, time, (voyage,))))
    return trips


def run_trips(trips: Sequence[Trip], site: Site, networks: Networks, logbook: Logbook) -> Station:
    cameras = Cameras(trips[0].river)
    station = Station(site, networks, logbook, cameras, True, cameras.detect)
    heard = itertools.chain.from_iterable(hear(trip.river) for trip in trips)
    step_through(station, cameras.frames(trips), heard, lambda time: None)
    return station


class Cameras:
    """Stands in for the detector and for the local camera's aiming, which have benchmarks of their own."""

    state, busy = SourceState(state="ok"), False

    def __init__(self, river: River) -> None:
        self._river, self._scenery, self._view = river, river.scenery, Bank().view(GLOBAL_WIDTH)
        self._random, self._shots = np.random.default_rng(river.seed), list[float]()

    def frames(self, trips: Sequence[Trip]) -> Iterator[Frame]:
        for trip in trips:
            self._river, self._shots = trip.river, []
            for time in frame_times(trip.river.start, FPS, trip.river.duration_s + 5):
                yield Frame(time, lambda: WATER)

    def detect(self, frame: Frame) -> list[Detection]:
        boxes = (true_box(ship, self._view) for ship in self._river.ships_at(frame.time))
        return [
            Detection(Box(*(box + self._random.normal(0, _BOX_NOISE_PX, 4)).tolist()).clipped(*frame.size), 0.8)
            for box in boxes
            if box and box.width > 20
        ]

    def step(self, frame: Frame, subjects: Sequence[Subject]) -> Picture | None:
        passages = [subject.key for subject in subjects if subject.key and subject.plain]
        if not passages or len(self._shots) == _SHOTS or frame.time - max(self._shots, default=0) < _SHOT_GAP_S:
            return None
        self._shots.append(frame.time)
        (ship,) = self._river.ships_at(frame.time)
        image, box = portrait(ship, self._scenery, self._view.height_m, 900)
        errors = self._random.normal(0, _CROP_NOISE * 2) * ((box.width, box.height) * 2)
        image = crop(image, Box(*(box.grown(_CROP_MARGIN) + errors).tolist()))
        return Picture(passages[0], frame.time, _lit(image, np.random.default_rng([self._river.seed, ship.voyage])))


def _lit(image: Image, random: np.random.Generator) -> Image:
    """One voyage's light: sun or cloud, a warm or a cold cast, and now and then mist."""
    gains = random.uniform(0.55, 1.15) * (1 + random.normal(0, 0.06) * np.array([-1, 0, 1]))
    mist = random.uniform(0.2, 0.65) if random.random() < 0.2 else 0.0
    tones = 255 * np.linspace(0, 1, 256)[:, None] ** random.uniform(0.8, 1.25) * gains * (1 - mist) + 175 * mist
    blurred = cv2.GaussianBlur(
        cv2.LUT(image, tones.clip(0, 255).astype(np.uint8)[None]), (0, 0), random.uniform(0.4, 1.2)
    )
    return (
        (blurred + random.standard_normal(image.shape, np.float32) * random.uniform(1, 4)).clip(0, 255).astype(np.uint8)
    )
