"""The truth: a river, its traffic, and where the cameras really point."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter

from riverlens.core.boxes import Array
from riverlens.core.geometry import Optics, Pose, unit_vector
from riverlens.core.reports import Particulars
from riverlens.sim.cutouts import cutout_for
from riverlens.sim.hulls import Hull, make_hull
from riverlens.sim.render import Placed, Scenery, View

Role = Literal["ais", "stranger", "return"]
"""A ship with AIS; one never seen, without; one seen before, now with AIS off."""

POSE = Pose(latitude=49.0945, longitude=1.487, height_m=12.0, heading_deg=40.0)
IN_SIGHT_M = 260.0
"""Along the straight river from the cameras: beyond this no hull is in the picture."""
_DOWNSTREAM_DEG = POSE.heading_deg + 86
_NEAR_LANE_M, _FAR_LANE_M = 170.0, 235.0
_TURN_ROUND_S = 150.0
_HULLS_PER_SEED = 1000


@dataclass(frozen=True)
class Bank:
    """Where the cameras stand, and what the global one is really like."""

    pose: Pose = POSE
    pitch_deg: float = -7.0
    hfov_deg: float = 60.0
    roll_deg: float = 0.0
    distortion: float = 0.0
    delay_s: float = 0.0
    """By which its frames are stamped late."""
    far_bank_m: float = 400.0

    def view(self, width: int) -> View:
        size = width, round(width * 9 / 32) * 2
        optics = Optics(*size, self.hfov_deg, self.pitch_deg, self.roll_deg, distortion=self.distortion)
        return View(optics, self.pose.heading_deg, self.pose.height_m)

    def surveyed(self) -> dict[str, Any]:
        """The [global_camera] keys as a careful installer would measure them: nearly right."""
        return {
            "latitude": self.pose.latitude + 2e-5,
            "longitude": self.pose.longitude - 2e-5,
            "height_m": self.pose.height_m + 0.3,
            "heading_deg": self.pose.heading_deg + 1.0,
            "pitch_deg": self.pitch_deg - 0.25,
            "hfov_deg": self.hfov_deg + 0.5,
        }


@dataclass(frozen=True)
class Route:
    """A way other than straight down a lane. Its times are seconds from the voyage's `abeam_s`."""

    waypoints: tuple[tuple[float, float, float, float, float], ...]
    """Time, east, north, heading and water level. Headings run on past 360°."""
    in_sight_s: tuple[float, float]
    reports_s: tuple[float, ...]
    """When it sends a position."""
    particulars_s: tuple[float, ...]
    particulars: Particulars
    """What it declares, which may be little, or wrong."""

    @cached_property
    def _columns(self) -> Array:
        return np.array(self.waypoints).T

    def at(self, times_s: float | Array) -> Array:
        """East, north, heading and level, along the last axis."""
        return np.stack([np.interp(times_s, self._columns[0], column) for column in self._columns[1:]], -1)


@dataclass(frozen=True)
class Voyage:
    hull: Hull
    number: int
    role: Role
    abeam_s: float
    """When it is in the middle of the picture, in seconds from the river's start."""
    lane_m: float
    speed_m_s: float
    """Positive to the right."""
    route: Route | None = None

    @property
    def in_sight_s(self) -> tuple[float, float]:
        """From when to when it may be in the picture."""
        first, last = self.route.in_sight_s if self.route else np.array([-1, 1]) * IN_SIGHT_M / abs(self.speed_m_s)
        return self.abeam_s + float(first), self.abeam_s + float(last)

    def placed(self, time_s: float, cutouts: Path | None = None) -> Placed:
        cutout = cutout_for(self.hull, cutouts) if cutouts else None
        if self.route:
            east, north, heading_deg, level_m = self.route.at(time_s - self.abeam_s).tolist()
            return Placed(self.hull, np.array([east, north]), heading_deg % 360, self.number, level_m, cutout)
        run_m = self.speed_m_s * (time_s - self.abeam_s)
        centre = self.lane_m * unit_vector(_DOWNSTREAM_DEG - 90) + run_m * unit_vector(_DOWNSTREAM_DEG)
        return Placed(self.hull, centre, (_DOWNSTREAM_DEG + 180 * (self.speed_m_s < 0)) % 360, self.number, 0.0, cutout)


@dataclass(frozen=True)
class River:
    seed: int
    start: float
    voyages: tuple[Voyage, ...]
    bank: Bank = Bank()
    cutouts: Path | None = None

    @classmethod
    def with_traffic(
        cls, seed: int, start: float, roles: Sequence[Role], gap_s: float, first_abeam_s: float = 40.0
    ) -> "River":
        """A voyage for each role, `gap_s` apart on average. Ships keep to the right, and meet in view."""
        random, voyages, abeam_s = Random(f"traffic {seed}"), list[Voyage](), first_abeam_s
        for number, role in enumerate(roles):
            last = {voyage.hull: voyage for voyage in voyages}.values()
            gone = [voyage for voyage in last if voyage.role == "ais" and abeam_s - voyage.abeam_s > _TURN_ROUND_S]
            earlier = random.choice(gone) if role == "return" and gone else None
            way = (-1 if earlier.speed_m_s > 0 else 1) if earlier else 1 - 2 * (number % 2)
            hull = earlier.hull if earlier else make_hull(seed % 500 * _HULLS_PER_SEED + number % _HULLS_PER_SEED)
            speed_m_s, lane_m = (
                way * random.uniform(3.8, 5.2),
                (_NEAR_LANE_M if way > 0 else _FAR_LANE_M) + random.uniform(-15, 15),
            )
            # No ship sails through the one ahead.
            abeam_s = max([abeam_s] + [voyage.abeam_s + 55 for voyage in voyages[-4:] if voyage.speed_m_s * way > 0])
            voyages.append(
                Voyage(hull, number, "ais" if role == "return" and not earlier else role, abeam_s, lane_m, speed_m_s)
            )
            abeam_s += gap_s * random.uniform(0.6, 1.4)
        return cls(seed, start, tuple(voyages))

    def with_cutouts(self, archive: Path) -> "River":
        cutout_for(self.voyages[0].hull, archive.resolve())  # a bad file is refused before anything is written
        return replace(self, cutouts=archive.resolve())

    @property
    def duration_s(self) -> float:
        return float(self._spans_s[:, 1].max())

    @cached_property
    def scenery(self) -> Scenery:
        return Scenery(self.seed, self.bank.pose.heading_deg, self.bank.pose.height_m, self.bank.far_bank_m)

    @cached_property
    def _spans_s(self) -> Array:
        return np.array([voyage.in_sight_s for voyage in self.voyages])

    def ships_at(self, time: float) -> list[Placed]:
        """As a frame with that stamp shows them."""
        time_s = time - self.start - self.bank.delay_s
        in_sight = np.flatnonzero((self._spans_s[:, 0] < time_s) & (time_s < self._spans_s[:, 1]))
        return [self.voyages[index].placed(time_s, self.cutouts) for index in in_sight]


RIVER_JSON = TypeAdapter(River)
TRUTH = "truth.json"


def usual_roles(seed: int, count: int) -> list[Role]:
    """Three ships with AIS, then a quarter without."""
    random = Random(f"roles {seed}")
    choices: tuple[Role, ...] = ("ais", "return", "stranger")
    return [random.choices(choices, (75, 17, 8))[0] if number > 2 else "ais" for number in range(count)]


def frame_times(start: float, fps: float, duration_s: float) -> Iterator[float]:
    return (
        start + index / fps for index in itertools.takewhile(lambda index: index < duration_s * fps, itertools.count())
    )
