"""The right name, or none."""

from dataclasses import replace

import pytest

from riverlens.core.reports import Particulars
from riverlens.sim.radio import hear
from riverlens.sim.river import POSE, frame_times
from riverlens.sim.score import score
from tests.scene import START, TEACHERS, Scene, mmsis, river_of, sailing


def names_borne(scene):
    """For each passage, every ship that it was ever named as."""
    return [
        {event.identity.mmsi % 1000 for event in scene.events if event.passage == last.passage and event.identity.mmsi}
        for last in scene.ended
    ]


@pytest.mark.parametrize("place", [(0.0004, -0.0007), (-0.0005, 179.9992), (-33.9, -179.9999), (78.2, 15.6)])
def test_ships_are_linked_across_the_equator_greenwich_and_the_date_line(tmp_path, place):
    river = river_of(*TEACHERS, pose=replace(POSE, latitude=place[0], longitude=place[1]))
    scene = Scene(tmp_path, river).run()
    assert names_borne(scene) == [{0}, {1}]
    assert scene.calibration.trusted


@pytest.mark.parametrize("roles", [("ais", "ais"), ("ais", "stranger"), ("stranger", "ais")])
def test_ships_keep_their_names_as_one_overtakes_the_other(tmp_path, roles):
    scene = Scene(tmp_path, river_of(*TEACHERS, (roles[0], 300, 215, 2.6), (roles[1], 302, 185, 4.6))).run()
    assert names_borne(scene)[2:] == [{number} if role == "ais" else set() for number, role in enumerate(roles, 2)]
    assert [len(event.crossings) for event in scene.ended] == [1] * 4


def test_a_ship_that_reports_once_a_minute_is_linked(tmp_path):
    scene = Scene(tmp_path, river_of(sailing("ais", (-70, -500, 200), (150, 380, 200), every_s=60))).run()
    assert names_borne(scene) == [{0}]


def test_a_ship_keeps_its_name_when_its_ais_stops(tmp_path):
    river = river_of(sailing("ais", (0, -170, 200), (340, 170, 200)))
    scene = Scene(tmp_path, river).run(heard=[item for item in hear(river) if item.time < START + 60])
    assert (mmsis(scene), scene.ended[0].outcome) == ([0], "transit")


@pytest.mark.parametrize("role", ["ais", "stranger"])
def test_a_hull_longer_than_the_picture_is_one_passage(tmp_path, role):
    scene = Scene(tmp_path, river_of(sailing(role, (0, -200, 75), (130, 200, 75), length_m=135, to_stern_m=15))).run()
    assert (mmsis(scene), len(scene.ended[0].crossings)) == ([0 if role == "ais" else None], 1)


@pytest.mark.parametrize("declared", [Particulars("NO SIZE"), Particulars("PUSHER", 79, 15, 7, 5, 5)])
def test_a_silent_ship_is_not_taken_for_the_unseen_bow_of_the_one_behind(tmp_path, declared):
    silent = sailing("stranger", (200, -200, 200), (300, 200, 200), length_m=100)
    behind = sailing("ais", (100, -730, 200), (340, 230, 200), declared=declared, length_m=22, to_stern_m=7, kind="tug")
    assert names_borne(Scene(tmp_path, river_of(*TEACHERS, silent, behind)).run()) == [{0}, {1}, set(), {3}]


def test_a_hull_that_two_ais_ships_fit_alike_is_filed_under_neither(tmp_path):
    twins = [sailing("ais", (200, -200, lane), (300, 200, lane), length_m=80, to_stern_m=9) for lane in (200, 201)]
    scene = Scene(tmp_path, river_of(*TEACHERS, *twins), lambda _, boxes: boxes[:1]).run()
    assert scene.ended[2:]
    assert not [event for event in scene.ended[2:] if event.images and event.identity.mmsi]


def test_video_that_lags_ais_by_eight_seconds_names_nobody_wrongly(tmp_path):
    voyages = [("ais", 50 + 45 * number, (170, 235)[number % 2], (4.5, -4.5)[number % 2]) for number in range(6)]
    scene = Scene(tmp_path, river := river_of(*voyages, delay_s=8.0)).run()
    result = score(river, scene.events)
    assert (result.named_by_ais, result.wrong_names, result.extra_passages) == (6, 0, 0)
    assert scene.calibration.camera.delay_s == pytest.approx(7.5, abs=1)  # AIS is itself half a second late


@pytest.mark.parametrize(("heading_deg", "named"), [(41.0, [0]), (52.0, [])])
def test_before_the_pose_is_checked_a_moored_ship_is_named_only_where_it_fits(tmp_path, heading_deg, named):
    moored = sailing("ais", (-100, 40, 300), (60, 40, 300), every_s=30, length_m=70, to_stern_m=35)
    scene = Scene(tmp_path, river_of(moored), heading_deg=heading_deg).run(times=frame_times(START, 2, 50))
    assert mmsis(scene) == named


def test_a_moored_ship_among_others_is_linked_only_once_the_pose_is_trusted(tmp_path):
    """Only the first hull is detected. Before its first report, the heading error projects the second ship onto it."""
    berths = [(0, 50), (60, 50), (-70, 25)]
    moored = [
        sailing("ais", (-100, right_m, 400), (400, right_m, 400), every_s=30, length_m=length_m, to_stern_m=12)
        for right_m, length_m in berths
    ]
    river = river_of(*moored, *TEACHERS)

    def hide_neighbours(time_s, boxes):
        berth_row, centre_column = 265, 640
        return [box for box in boxes if box.bottom > berth_row or box.left < centre_column < box.right]

    heard = [item for item in hear(river) if item.time > START + 20 or not item.report or item.report.mmsi % 1000 != 0]
    scene = Scene(tmp_path, river, hide_neighbours, heading_deg=POSE.heading_deg + 8.5)
    scene.run(heard, frame_times(START, 1, 230))
    assert scene.calibration.trusted
    assert sorted(names_borne(scene), key=min) == [{0}, {3}, {4}]
