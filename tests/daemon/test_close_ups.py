import uuid
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from riverlens.core.events import SourceState
from riverlens.ptz.custody import YIELD_S
from riverlens.ptz.head import Position
from riverlens.sim.build import BY_HAND
from riverlens.sim.hulls import make_hull
from riverlens.sim.local_camera import LocalLens
from riverlens.store.store import Store
from riverlens.video.frames import read_image
from tests.ptz.rig import Shoot
from tests.scene import START, river_of, sailing
from tests.trusted_pose import learn_trusted_calibration

ONE = ("ais", 45, 200, 4.0)


def test_a_ship_gets_its_hull_then_its_bow_and_stern_and_only_hulls_enter_the_gallery(tmp_path):
    with closing(Store(tmp_path, uuid.UUID(int=1))) as store:
        store.remember("calibration", learn_trusted_calibration())
    shoot = Shoot(tmp_path, river_of(ONE))
    (event,) = shoot.ended
    assert shoot.parts == ["whole", "bow", "stern", "whole"] and shoot.score.moves == 4 and event.flags == ()
    assert [shown.whole for shown in shoot.shown] == [True, False, False, True]
    assert (100 in shoot.shown[1].stretch, 0 in shoot.shown[2].stretch) == (True, True)
    assert [url.rpartition(event.passage)[2] for url in event.images] == [
        "-1.jpg",
        "-4.jpg",
        "-2-bow.jpg",
        "-3-stern.jpg",
    ]
    assert all(read_image(tmp_path / url.removeprefix("/api/")).shape[1] > 500 for url in event.images)
    filed = Store(tmp_path).database.execute("SELECT image FROM close_ups WHERE vessel IS NOT NULL").fetchall()
    assert sorted(image[-6:] for (image,) in filed) == ["-1.jpg", "-4.jpg"]


def test_a_hull_longer_than_the_picture_is_taken_in_overlapping_sections(tmp_path):
    shoot = Shoot(tmp_path, river_of(sailing("ais", (0, -170, 110), (85, 170, 110), length_m=135)))
    assert set(shoot.parts) == {"section"} and shoot.score.in_sections == 1


def test_ships_that_meet_each_get_their_own_pictures_from_an_awkward_head(tmp_path):
    river = river_of(("ais", 45, 170, 4.5), ("stranger", 50, 235, -4.0), ("ais", 85, 175, 4.5), ("ais", 90, 240, -4.0))
    shoot = Shoot(tmp_path, river, ["metres-apart", "late-video", "backlash", "slow-settling", "no-position"])
    assert (shoot.score.whole, shoot.score.misfiled) == (4, 0)
    kept = Store(tmp_path).recall("ptz corrections")
    assert kept["means"][0][-1] == pytest.approx(-1.3, abs=0.35), "the video's lag is learned"


def test_another_hull_where_the_ship_should_be_is_not_filed(tmp_path):
    def swap_hulls(shoot, time_s):
        if not time_s:
            other = replace(
                river,
                voyages=(
                    replace(
                        river.voyages[0], hull=replace(make_hull(7, "cargo"), length_m=river.voyages[0].hull.length_m)
                    ),
                ),
            )
            shoot.virtual.lens = LocalLens(other, shoot.virtual.head, 960)

    shoot = Shoot(tmp_path, river := river_of(ONE), each_frame=swap_hulls)
    assert shoot.score.moves >= 3 and not shoot.shown and shoot.ended[0].flags == ("no_close_up",)


def test_the_head_keeps_out_of_a_no_look_zone_and_still_gets_the_ship(tmp_path):
    homes, tops = {"kind": "no_look", "points": [[0, 0.1], [1, 0.1], [1, 0.2], [0, 0.2]]}, []

    def note_top(shoot, time_s):
        if shoot.virtual.head.moves and not shoot.virtual.head.moving():
            view = shoot.virtual.lens.view(shoot.virtual.time + shoot.virtual.head.build.video_delay_s)
            tops.append(view.optics.direction((480, 0))[1])

    river = river_of(sailing("ais", (0, -110, 110), (55, 110, 110), length_m=60))
    free = Shoot(tmp_path / "free", river, each_frame=note_top)
    lowest_deg, highest_free = free.virtual.view.optics.direction((640, 0.2 * 720))[1], max(tops)
    tops.clear()
    shoot = Shoot(tmp_path / "kept out", river, zones=[homes], each_frame=note_top)
    assert highest_free > lowest_deg + 2 and max(tops) < lowest_deg and shoot.score.whole == 1


def test_it_yields_to_a_person_and_then_resumes(tmp_path):
    moves = {}

    def person(shoot, time_s):
        if time_s in (8, 30):
            shoot.virtual.head.move(Position(time_s / 100, 0, 0))
        moves[time_s] = shoot.virtual.head.moves

    shoot = Shoot(tmp_path, river_of(("ais", 35, 200, 4.0), ("ais", 125, 200, 4.0)), each_frame=person)
    assert moves[29.5] == moves[8] and moves[30 + YIELD_S] == moves[30]
    assert "a person" in shoot.states[50].detail and shoot.states[85].state == "ok"
    assert [event.flags for event in shoot.ended] == [("no_close_up",), ()]
    assert shoot.ended[0].images and shoot.ended[0].type.source == "image+ais"


def test_a_park_action_costs_no_ship_once_it_is_known(tmp_path):
    river = river_of(*(("ais", abeam_s, 200, 4.5) for abeam_s in (45, 145, 215)))
    shoot = Shoot(tmp_path, river, ["park-action"])
    assert shoot.score.whole == 3
    assert 0 < sum(state.state == "lost" for time_s, state in shoot.states.items() if time_s > 140) / 2 < 20


def test_when_the_head_fails_the_ship_is_recognised_from_the_global_camera(tmp_path):
    def fail(shoot, time_s):
        shoot.head.state = SourceState(state="lost", detail="it does not answer")

    shoot = Shoot(tmp_path, river_of(ONE), each_frame=fail)
    assert (shoot.score.moves, shoot.ended[0].flags, shoot.ended[0].type.source) == (0, ("no_close_up",), "image+ais")


@pytest.mark.parametrize("keys", [{}, BY_HAND | {"pan_ahead": 0.45}], ids=["no mapping", "a wrong one"])
def test_the_station_measures_the_head_by_itself_and_keeps_the_mapping_but_no_picture(tmp_path, keys):
    river = river_of(("ais", 40, 200, 3.0), ("ais", 100, 200, 4.0), ("ais", 290, 200, 4.0))
    shoot = Shoot(tmp_path, river, keys=keys)
    assert shoot.ended[-1].flags == () and shoot.score.misfiled == 0
    assert Store(tmp_path).recall("ptz mapping")["pan_ahead"] == pytest.approx(0.25, abs=0.005)
    named = {tmp_path / url.removeprefix("/api/") for event in shoot.ended for url in event.images}
    assert {path for path in tmp_path.rglob("*") if path.is_file() and "sqlite" not in path.name} == named
    again = Shoot(tmp_path, replace(river_of(ONE), start=START), keys=keys)
    assert again.score.moves == 4 and np.all([shown.clear for shown in again.shown])


def test_a_zoom_that_is_some_percent_off_loses_no_picture(tmp_path):
    shoot = Shoot(tmp_path, river_of(ONE), keys=BY_HAND | {"wide_hfov_deg": 57.0})
    assert shoot.parts == ["whole", "bow", "stern", "whole"] and shoot.score.whole == 1
