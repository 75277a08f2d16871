import numpy as np
import pytest

from riverlens.core.boxes import Box, Detection
from riverlens.core.site import Line
from riverlens.tracking.course import Course
from riverlens.tracking.tracker import Tracker
from riverlens.tracking.water import Water

BRIDGE = Line(name="bridge", points=((0.5, 1), (0.5, 0.4)), left_to_right="up", right_to_left="down")


def follow(middle_at, seconds, line=BRIDGE, row=500):
    tracker, course, random = Tracker(1280, 720), None, np.random.default_rng(0)
    for time in np.arange(0, seconds, 0.5):
        x = middle_at(time) + random.normal(0, 2)
        tracker.update(time, [Detection(Box(x - 100, row - 40, x + 100, row).clipped(1280, 720), 0.8)])
        (track,) = tracker.tracks
        course = course or Course(time, track.box, track.size, [line])
        course.update(time, track.box, track.filter.velocity, track.moving())
    return course


def test_a_transit_crosses_once_at_the_right_time():
    course = follow(lambda time: 40 + 20 * time, 62)
    ((line, time, direction),) = [(item.line, item.time, item.direction) for item in course.crossings]
    assert (line, direction, course.direction, course.outcome()) == ("bridge", "up", "left_to_right", "transit")
    assert float(time[17:-1]) == pytest.approx(30, abs=0.5)


def test_a_ship_beyond_a_lines_end_does_not_cross_it():
    assert follow(lambda time: 40 + 20 * time, 62, row=200).crossings == []


def test_a_ship_that_moors_on_the_line_is_not_counted_as_it_wobbles():
    course = follow(lambda time: 640 - 500 * np.exp(-time / 15), 300)
    assert (course.crossings, course.moored, course.outcome()) == ([], True, "arrived")


def test_a_ship_that_turns_back_crosses_both_ways():
    course = follow(lambda time: 100 + 700 * np.sin(time / 40), 125)
    assert ([item.direction for item in course.crossings], course.outcome()) == (["up", "down"], "turned_back")


def test_a_ship_that_casts_off_has_departed():
    assert follow(lambda time: 700 + 0.15 * max(time - 60, 0) ** 2, 118).outcome() == "departed"


def test_a_box_that_jumps_once_has_not_moved():
    assert not follow(lambda time: 300 + 25 * (time > 30), 120).has_moved


def test_only_boxes_that_stand_on_the_water_are_kept():
    water = Water([(0, 0.5), (1, 0.5), (1, 0.8), (0, 0.8)], 1000, 1000, None)
    top = water.rows.start
    ship, tower = Box(100, 450 - top, 300, 520 - top), Box(100, 380 - top, 300, 470 - top)
    assert water.afloat([Detection(ship, 1), Detection(tower, 1)]) == [Detection(Box(100, 450, 300, 520), 1)]
    assert 300 < top < 450
    assert water.rows.stop < 850
