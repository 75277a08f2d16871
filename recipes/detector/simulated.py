"""Renders labelled frames with the simulator, so that the detector keeps finding its ships."""

import math
from itertools import permutations
from random import Random

import cv2

from recipes.detector.datasets import Sample
from riverlens.core.geometry import Optics, unit_vector
from riverlens.sim.hulls import make_hull
from riverlens.sim.render import Placed, Scenery, View, hides, true_box

FIRST_TRAINING_SEED = 500_000
"""Simulated rivers use lower seeds, so no hull or scenery that is scored was trained on."""
FRAME_WIDTH_PX = 1280
FRAME_HEIGHT_PX = 480
MAX_HIDDEN_FRACTION = 0.6


def render_samples(scenery_index: int, frame_count: int) -> list[Sample]:
    """Return `frame_count` views of one scenery: wide views of up to four ships, and close-ups."""
    cv2.setNumThreads(1)
    random = Random(scenery_index)
    far_bank_m = random.choice((300, 400, 400, 600, 1200, 2500))
    scenery = Scenery(FIRST_TRAINING_SEED + scenery_index, 0.0, random.uniform(6, 22), far_bank_m)
    samples: list[Sample] = []
    while len(samples) < frame_count:
        hfov_deg = random.uniform(45, 75) if random.random() < 0.7 else random.uniform(12, 45)
        pitch_deg = -scenery.bank_depression_deg - random.uniform(0, 0.06) * hfov_deg
        optics = Optics(FRAME_WIDTH_PX, FRAME_HEIGHT_PX, hfov_deg, pitch_deg, random.gauss(0, 0.7))
        view = View(optics, random.uniform(-8, 8), scenery.height_m)
        ranges_m = [110 * (0.9 * far_bank_m / 110) ** random.random() for _ in range(random.randint(1, 4))]
        ships = [_place_ship(random, view, range_m) for range_m in ranges_m]
        visible = [(ship, box) for ship in ships if (box := true_box(ship, view))]
        if not any(
            hides(front, back) and back_box.share_inside(front_box) > MAX_HIDDEN_FRACTION
            for (front, front_box), (back, back_box) in permutations(visible, 2)
        ):
            samples.append(Sample(scenery.picture(view, ships), [box for _, box in visible]))
    return samples


def _place_ship(random: Random, view: View, range_m: float) -> Placed:
    bearing_deg = view.heading_deg + random.uniform(-0.6, 0.6) * view.optics.hfov_deg
    heading_deg = random.choice((90, 270)) + random.gauss(0, 8 if random.random() < 0.8 else 35)
    center = unit_vector(bearing_deg) * range_m / math.cos(math.radians(bearing_deg))
    return Placed(make_hull(FIRST_TRAINING_SEED + random.randrange(10**6)), center, heading_deg, random.randrange(100))
