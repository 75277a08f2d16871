from dataclasses import replace

import cv2
import numpy as np
import pytest

from riverlens.core.boxes import Box
from riverlens.core.site import Zone
from riverlens.ptz.corrections import Corrections
from riverlens.ptz.head import Aim, Position
from riverlens.ptz.no_look import NoLook
from tests.ptz.rig import EXACT, MAPPING


def test_the_mapping_wraps_and_keeps_to_the_heads_range():
    mapping = replace(MAPPING, pan_ahead=0.9, pan_span_deg=-360)
    position = mapping.position_for(aim := Aim(-36, -6.5, 6))
    assert position[:2] == pytest.approx((-0.9, -0.285))
    assert mapping.aim_of(position) == pytest.approx(aim)
    assert mapping.position_for(Aim(0, 80, 0.01))[1:] == (-1, 1)


def test_a_global_pixel_lands_where_opencv_projects_it():
    def rotation(azimuth_deg, elevation_deg):
        return cv2.Rodrigues(np.radians([-elevation_deg, 0, 0]))[0] @ cv2.Rodrigues(np.radians([0, -azimuth_deg, 0]))[0]

    ray = rotation(0, -7).T @ (900 - 640, 330 - 360, 640 / np.tan(np.radians(30)))
    focal = 960 / np.tan(np.radians(5))
    lens = np.array([[focal, 0, 960], [0, focal, 540], [0, 0, 1]])
    pixel = cv2.projectPoints(ray[None], cv2.Rodrigues(rotation(12, -4))[0], np.zeros(3), lens, None)[0].ravel()
    assert MAPPING.to_local(Aim(12, -4, 10), (900, 330)) * (1920, 1080) == pytest.approx(pixel, abs=0.01)


def test_a_head_with_end_stops_takes_the_long_way_round():
    ends = Position(0.95, 0, 0), Position(-0.95, 0, 0)
    assert MAPPING.way_deg(*ends)[0] == pytest.approx(18)
    assert replace(MAPPING, pan_span_deg=350).way_deg(*ends)[0] == pytest.approx(-332.5)


def test_an_order_goes_beyond_its_aim_by_half_the_backlash():
    mapping, end = replace(MAPPING, backlash_deg=(0.36, 0.26)), Position(0.2, -0.3, 0.1)
    assert mapping.order_for(Position(0, -0.2, 0), end) == pytest.approx((0.201, -0.302, 0.1))
    assert mapping.order_for(Position(0.4, -0.4, 0), end) == pytest.approx((0.199, -0.298, 0.1))


def test_ships_teach_parallax_and_lag_and_a_bump_is_taken_up_at_once():
    def landed(box, speed, bump=0):
        return box.shifted(0.3 * (box.bottom - 224) - 0.9 * speed + bump, 4)

    corrections, random = Corrections.none_yet(EXACT), np.random.default_rng(0)
    for left, bottom, speed in random.uniform((0, 270, -30), (900, 330, 30), (12, 3)):
        box = Box(left, bottom - 40, left + 300, bottom)
        corrections = corrections.taught(EXACT, box, speed, landed(box, speed))
    box = Box(500, 280, 800, 320)
    assert corrections.shifted(EXACT, box, 25) == pytest.approx(landed(box, 25), abs=2)
    corrections = corrections.taught(EXACT, box, 25, landed(box, 25, bump=40))
    other = Box(100, 240, 300, 280)
    assert corrections.shifted(EXACT, other, -20) == pytest.approx(landed(other, -20, bump=40), abs=3)


def test_a_no_look_zone_at_the_pictures_edge_goes_on_beyond_it():
    corner = [[0.9, 0], [1, 0], [1, 0.3], [0.9, 0.3]]
    beyond, below = np.array([(1400, 100), (1600, 100), (1600, 150)]), np.array([(1200, 300), (1600, 300), (1600, 400)])
    no_look = NoLook([Zone(kind="no_look", points=corner)])
    assert (no_look.allows(beyond, (1280, 720)), no_look.allows(below, (1280, 720))) == (False, True)
    assert NoLook([Zone(kind="lock", points=corner)]).allows(beyond, (1280, 720))
