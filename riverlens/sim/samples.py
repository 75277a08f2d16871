"""Simulated pictures to try a model on: strips of river with ships near and far, and crops of single ships."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from riverlens.core.boxes import Image, crop
from riverlens.core.geometry import unit_vector
from riverlens.sim.cutouts import cutout_for
from riverlens.sim.hulls import make_hull
from riverlens.sim.portrait import portrait
from riverlens.sim.render import Placed, Scenery, true_box
from riverlens.sim.river import POSE, Bank

_FIRST_HULL = 500_000
"""Simulated rivers use lower seeds."""
_RANGES_M = 200, 2000
_STRIP_ROWS, _HEADROOM_ROWS = 192, 90
_STRIPS_A_SCENERY = 4
_NOISE_LEVELS = 12


def _ship(random: np.random.Generator, bearing_deg: float, range_m: float, cutouts: Path | None = None) -> Placed:
    hull, heading_deg = make_hull(_FIRST_HULL + int(random.integers(10**6))), POSE.heading_deg + random.uniform(66, 106)
    cutout = cutout_for(hull, cutouts) if cutouts else None
    return Placed(hull, range_m * unit_vector(bearing_deg), heading_deg, cutout=cutout)


def strips(seed: int = 0, cutouts: Path | None = None) -> Iterator[Image]:
    """1,280 pixels wide, with three ships each. With `cutouts`, every other strip has photos for ships."""
    random, view = np.random.default_rng(seed), Bank().view(1280)
    for index in count():
        if index % _STRIPS_A_SCENERY == 0:
            scenery = Scenery(seed + index, POSE.heading_deg, POSE.height_m, int(random.choice([600, 2500])))
        ships = [
            _ship(random, bearing_deg, np.exp(random.uniform(*np.log(_RANGES_M))), cutouts if index % 2 else None)
            for bearing_deg in POSE.heading_deg + random.uniform(-5, 5, 3) + (-22, 0, 22)
        ]
        top = round(min(box.bottom for ship in ships if (box := true_box(ship, view)))) - _HEADROOM_ROWS
        strip = scenery.picture(view, ships)[top : top + _STRIP_ROWS]
        yield cv2.add(strip, random.integers(0, _NOISE_LEVELS, strip.shape, np.uint8))


def crops(seed: int = 0) -> Iterator[Image]:
    random, scenery = np.random.default_rng(seed), Scenery(seed, POSE.heading_deg, POSE.height_m, 600)
    while True:
        yield crop(*portrait(_ship(random, POSE.heading_deg, random.uniform(150, 400)), scenery, POSE.height_m, 640))
