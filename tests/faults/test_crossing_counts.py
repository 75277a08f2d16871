"""Each ship is counted once, whenever the station is killed or the AIS feed dies."""

import pytest

from riverlens.core.clock import parse_time
from tests.faults.watch import Watch
from tests.scene import START, directions, mmsis, river_of, sailing


def get_crossing_times(watch):
    return [parse_time(crossing.time) - START for event in watch.ended for crossing in event.crossings]


def split_hulls(boxes):
    """Return the bow and stern of each box, as when a nearer ship hides the middle of a hull."""
    bows = [box._replace(right=box.left + 0.33 * box.width) for box in boxes]
    return bows + [box._replace(left=box.right - 0.33 * box.width) for box in boxes]


@pytest.mark.parametrize(("role", "split_until_s"), [("ais", 999), ("ais", 34), ("stranger", 34)])
def test_a_ship_that_is_found_in_two_parts_after_a_restart_crosses_once(tmp_path, role, split_until_s):
    watch = Watch(tmp_path, river_of(sailing(role, (0, 200, 232), (80, -200, 232), length_m=86))).until(19)
    watch.restart()
    watch._boxes = lambda time_s, boxes: split_hulls(boxes) if time_s < split_until_s else boxes
    watch.until(55).finish()
    assert get_crossing_times(watch) == [pytest.approx(40, abs=7)]
    assert mmsis(watch) == [0 if role == "ais" else None] * 2


@pytest.mark.parametrize("kill_s", [14, 19, 21, 24])
@pytest.mark.parametrize("video", ["ok", "dark"])
def test_an_ais_ship_crosses_once_wherever_a_kill_falls(tmp_path, kill_s, video):
    watch = Watch(tmp_path, river_of(sailing("ais", (0, -100, 170), (60, 200, 170), every_s=3))).until(kill_s, video)
    watch.restart(down_s=8)
    watch.until(42, video).finish()
    assert get_crossing_times(watch) == [pytest.approx(20, abs=2)]


@pytest.mark.parametrize("is_clean", [False, True])
def test_an_unseen_ships_crossing_is_logged_once_after_repeated_restarts(tmp_path, is_clean):
    watch = Watch(tmp_path, river_of(sailing("ais", (0, -100, 170), (60, 200, 170), every_s=3))).until(30, "dark")
    watch.restart(clean=is_clean)
    watch.restart(down_s=600)
    watch.until(watch.time_s + 1, "dark").restart()
    (event,) = watch.until(watch.time_s + 1, "dark").finish().ended
    assert (event.outcome, directions(event), mmsis(watch)) == ("interrupted", ["left_to_right"], [0])
    assert "not_seen" in event.flags


@pytest.mark.parametrize(
    "waypoints",
    [
        pytest.param([(0, -130, 200), (15, -70, 200), (70, -70, 200), (85, -50, 200), (140, 190, 200)], id="casts off"),
        pytest.param([(0, -130, 200), (65, -100, 200), (80, -70, 200), (140, 190, 200)], id="speeds up"),
    ],
)
def test_a_ship_that_manoeuvres_just_after_the_feed_dies_keeps_its_passage(tmp_path, waypoints):
    watch = Watch(tmp_path, river_of(sailing("ais", *waypoints, length_m=50))).until(65)
    watch.until(145, ais=False).finish()
    assert len({event.passage for event in watch.events}) == 1
    assert (mmsis(watch), directions(watch.ended[0])) == ([0], ["left_to_right"])


def test_the_second_of_two_ships_without_ais_is_not_taken_for_the_first_after_a_restart(tmp_path):
    first = sailing("stranger", (0, -80, 140), (60, 160, 140), length_m=25)
    second = sailing("stranger", (0, -175, 235), (60, 125, 235), length_m=25)
    watch = Watch(tmp_path, river_of(first, second)).until(23)
    watch.restart()
    assert get_crossing_times(watch.until(42).finish()) == pytest.approx([20, 35], abs=1)


@pytest.mark.parametrize("role", ["ais", "stranger"])
@pytest.mark.parametrize("down_s", [1, 600])
def test_a_ship_that_is_just_past_the_line_at_a_stop_crosses_once(tmp_path, role, down_s):
    watch = Watch(tmp_path, river_of(sailing(role, (0, -30, 200), (90, 60, 200), length_m=40, every_s=3))).until(32)
    watch.restart(down_s, clean=True)
    watch.until(watch.time_s + 15).finish()
    assert get_crossing_times(watch) == [pytest.approx(30, abs=1)]


def test_a_ship_that_is_just_short_of_the_line_at_a_stop_has_no_crossing(tmp_path):
    watch = Watch(tmp_path, river_of(sailing("stranger", (0, -30, 200), (90, 60, 200), length_m=40))).until(29)
    (event,) = watch.finish().ended
    assert (event.outcome, event.crossings) == ("interrupted", ())
