"""Stated errors of speed and length against the simulator's truth, from poses as rough as the calibration assumes."""

import math

import numpy as np
import pytest

from riverlens.core.geometry import KNOT_M_S
from riverlens.core.measurement import Measurement, combine_measurements, make_length
from riverlens.identity.history import History
from riverlens.sim.river import frame_times
from tests.scene import START, Scene, event, river_of, sailing

ROLES = ("ais", "stranger", "ais", "stranger")
"""The pose is untrusted for the first two ships, and trusted for the last."""
INTERVAL_S = 100


def run_ships(directory, seed):
    """Return, for each ship, its last event, its true length and its true speed."""
    random, voyages, truths = np.random.default_rng(seed), [], []
    for index, role in enumerate(ROLES):
        length_m, lane_m, offset_m = int(random.uniform(30, 90)), random.uniform(150, 230), random.uniform(-50, 50)
        start_s, right_m = index * INTERVAL_S, random.choice([-1, 1]) * 220
        waypoints = (start_s, -right_m, lane_m - offset_m), (start_s + 80, right_m, lane_m + offset_m)
        voyages.append(sailing(role, *waypoints, length_m=length_m, to_stern_m=8))
        truths.append((length_m, 2 * math.hypot(right_m, offset_m) / 80 / KNOT_M_S))
    pose = {
        "heading_deg": random.normal(40, 4),
        "pitch_deg": random.normal(-7, 1.5),
        "hfov_deg": random.normal(60, 7),
        "height_m": random.normal(12, 2),
    }
    scene = Scene(directory, river_of(*voyages), **pose).run(times=frame_times(START, 1, INTERVAL_S * len(ROLES)))
    assert scene.calibration.trusted
    return [(last_event, *truth) for last_event, truth in zip(scene.ended, truths, strict=True)]


def test_true_errors_match_the_stated_ones_with_untrusted_and_trusted_poses(tmp_path):
    length_residuals, speed_residuals = [], []
    for seed in range(3):
        ships = run_ships(tmp_path / str(seed), seed)
        for last_event, length_m, speed_kn in ships:
            length_residuals.append((last_event.measured_length_m - length_m) / last_event.length_error_m)
            motion = last_event.motion
            assert (motion.speed_error_kn is None) == (last_event.ais == "linked")
            if motion.speed_error_kn:
                speed_residuals.append((motion.speed_kn - speed_kn) / motion.speed_error_kn)
        first_error, _, calibrated_error, _ = (ship[0].measured_length.relative_error for ship in ships)
        assert calibrated_error < 0.08
        assert calibrated_error < first_error
    for residuals in length_residuals, speed_residuals:
        assert np.abs(residuals).max() < 3
        assert 0.3 < np.sqrt(np.mean(np.square(residuals))) < 1.3


@pytest.mark.parametrize(("known_error_m", "fits"), [(24, True), (None, True), (5, False)])
def test_a_length_excludes_a_vessel_only_beyond_both_errors(known_error_m, fits):
    passage = event(name="passage.ended", measured_length_m=157, length_error_m=known_error_m)
    assert History.of([passage]).fits(make_length(117, 5)) == fits


def test_precise_measurements_outweigh_rough_ones_and_repeats_do_not_shrink_the_error():
    assert combine_measurements([Measurement(157, 24)] * 4 + [Measurement(117, 5)] * 2) == pytest.approx((117, 5))
