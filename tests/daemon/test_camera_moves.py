"""The water, zones and count lines follow the scene when the global camera moves."""

import itertools
import uuid
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from riverlens.core.clock import parse_time
from riverlens.core.events import SourceState
from riverlens.core.site import Line, Zone
from riverlens.core.site_file import load_site, write_site
from riverlens.daemon import head_memory
from riverlens.daemon.alignment_state import REFERENCES_KEY
from riverlens.daemon.attendant import Attendant
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.recording_privacy import PrivacyFilter
from riverlens.daemon.scene_aligner import SceneAligner, align_to_frame
from riverlens.daemon.settings import SiteSettings
from riverlens.daemon.station import Station
from riverlens.daemon.steering import SteeringPhotographer
from riverlens.ptz.corrections import Corrections
from riverlens.ptz.head import Limits
from riverlens.ptz.no_look import NoLook
from riverlens.sim.river import POSE, Bank, frame_times
from riverlens.store.store import Store
from riverlens.tracking.shapes import thicken_if_collapsed, transform_line, transform_polygon
from riverlens.video.files import VideoFile
from riverlens.video.frames import Frame
from riverlens.web.attendant import SettingsChange
from tests.ptz.rig import EXACT, FRAMING
from tests.scene import START, WATER, Scene, detections, in_sight, networks, river_of, sailing

HOUSES = Zone(kind="no_look", points=[(0.1, 0.2), (0.3, 0.2), (0.3, 0.3), (0.1, 0.3)])
RIVER_POLYGON = [(0.0, 0.34), (1.0, 0.34), (1.0, 1.0), (0.0, 1.0)]
RIVER = river_of(sailing("stranger", (0, -90, 170), (60, 150, 170), length_m=50))
BEFORE = Bank().view(1280)
AFTER = Bank(replace(POSE, heading_deg=POSE.heading_deg - 6), pitch_deg=-9.0).view(1280)


@cache
def render_scenery(view):
    return RIVER.scenery.picture(view, [])


def move_points(points):
    """Return the true position of `points` after the camera's move, in fractions."""
    azimuths_deg, elevations_deg = BEFORE.optics.direction(np.multiply(points, (1280, 720)))
    return AFTER.optics.pixel(azimuths_deg + 6, elevations_deg) / (1280, 720)


class FakeHead:
    state = SourceState(state="ok")
    limits = Limits()

    def __init__(self):
        self.move_count = 0
        self.surveys = []

    def move(self, position):
        self.move_count += 1

    def position(self):
        return None

    def frames(self):
        return []

    def survey(self, steps):
        self.surveys.append(Future())
        return self.surveys[-1]


class StationFixture:
    """A live station with a site file, a no-look zone and a calibrated head."""

    def __init__(self, directory):
        self.site_path = directory / "site.toml"
        camera = {"url": "none", "water": RIVER_POLYGON, **Bank().surveyed()}
        write_site(self.site_path, {"station": {"id": "test"}, "global_camera": camera})
        with self.site_path.open("a") as file:
            file.write(f'[[zones]]\nkind = "no_look"\npoints = {[list(point) for point in HOUSES.points]}\n')
        self.settings = SiteSettings(self.site_path, {})
        self.store = Store(directory / "data", uuid.UUID(int=1))
        self.time_s = 0.0
        head_memory.keep_mapping(load_site(self.site_path), self.store, replace(EXACT, measured="2026-01-01"))
        self.restart()

    def restart(self):
        site = load_site(self.site_path)
        logbook = Logbook(self.store, "live", "test", lambda event: None)
        self.head = FakeHead()
        photographer = SteeringPhotographer(self.head, site, logbook, None)
        self.station = Station(site, networks(), logbook, photographer, False, self._detect)

    def run(self, duration_s, view, image=None):
        self._view = view
        for _ in range(2 * duration_s):
            self.time_s += 0.5
            self.station.see(Frame(START + self.time_s, lambda: render_scenery(view) if image is None else image))

    def get_settings(self):
        return self.settings.read(None, self.station.aligner.state)

    def save_settings(self, **fields):
        self.settings.change(SettingsChange(revision=self.get_settings().revision, **fields), self.station)

    def close(self):
        self.store.close()

    def _detect(self, frame):
        return detections(in_sight(RIVER, frame.time, self._view), np.random.default_rng(0))


@pytest.fixture
def fixture(tmp_path):
    with closing(StationFixture(tmp_path)) as fixture:
        fixture.run(5, BEFORE)
        yield fixture


@pytest.mark.parametrize("is_station_off", [False, True])
def test_shapes_follow_the_scene_and_the_head_is_parked_until_it_is_calibrated_again(fixture, is_station_off):
    if is_station_off:
        fixture.restart()
    fixture.run(8, AFTER)
    for _ in range(2):
        site = fixture.station.aligner.site
        assert np.array(site.zones[0].points) == pytest.approx(move_points(HOUSES.points), abs=0.003)
        assert site.lines[0].points[0][0] == pytest.approx(move_points([(0.5, 0.0)])[0, 0], abs=0.005)
        assert fixture.station.view.water.outline[:, 1].min() / 720 == pytest.approx(0.29, abs=0.015)
        assert (fixture.head.move_count, len(fixture.head.surveys)) == (0, 1)
        assert PrivacyFilter(lambda: load_site(fixture.site_path), (1280, 720)).get_delay_s() == 0
        fixture.restart()
        fixture.run(2, AFTER)
    fixture.head.surveys[0].set_result(replace(EXACT, measured="2026-06-01"))
    fixture.run(12, AFTER)
    assert fixture.head.move_count > 0
    assert PrivacyFilter(lambda: load_site(fixture.site_path), (1280, 720)).get_delay_s() > 0


def test_the_head_is_parked_in_an_unknown_scene_until_the_zone_is_drawn_again(fixture):
    unknown_scene = render_scenery(BEFORE)[::-1].copy()
    fixture.run(20, BEFORE, unknown_scene)
    assert (fixture.head.move_count, fixture.head.surveys) == (0, [])
    assert "no-look zones are located" in fixture.station.photographer.state.detail
    fixture.save_settings(zones=[{"kind": "no_look", "points": [(0.1, 0.1), (0.2, 0.1), (0.2, 0.2)]}])
    fixture.run(4, BEFORE, unknown_scene)
    assert len(fixture.head.surveys) == 1


def test_the_page_shows_moved_shapes_and_saves_edits_in_the_present_picture(fixture):
    fixture.run(8, AFTER)
    attendant = Attendant(fixture.station, fixture.settings, START + fixture.time_s)
    shown = attendant.settings()
    assert attendant.live().lines[0].points[0][0] == pytest.approx(0.6, abs=0.01)
    new_zone = {"kind": "lock", "points": [(0.6, 0.6), (0.8, 0.6), (0.8, 0.8)]}
    fixture.save_settings(water=shown.water, zones=[shown.zones[0].model_dump(), new_zone])
    saved = load_site(fixture.site_path)
    assert (saved.global_camera.water, saved.zones[0]) == (RIVER_POLYGON, HOUSES)
    fixture.restart()
    fixture.run(1, AFTER)
    assert fixture.get_settings().zones == [shown.zones[0], Zone(**new_zone)]
    fixture.run(12, BEFORE)
    assert np.array(fixture.get_settings().zones[0].points) == pytest.approx(np.array(HOUSES.points), abs=0.003)
    assert move_points(fixture.get_settings().zones[1].points) == pytest.approx(np.array(new_zone["points"]), abs=0.005)


def run_with_move(directory, river, move_s, duration_s, has_scenery=True, fps=2, zones=()):
    scene = Scene(directory, river, zones=zones)
    scene.view_at = lambda time_s: BEFORE if time_s < move_s else AFTER
    return scene.run(
        times=frame_times(START, fps, duration_s),
        picture=lambda time_s: render_scenery(scene.view_at(time_s)) if has_scenery else WATER,
    )


@pytest.mark.parametrize("role", ["ais", "stranger"])
@pytest.mark.parametrize("move_s", [12, 20, 27])
def test_a_ship_under_way_during_a_move_crosses_once(tmp_path, role, move_s):
    river = river_of(sailing(role, (0, -90, 170), (60, 150, 170), length_m=50))
    (event,) = run_with_move(tmp_path, river, move_s, 42).ended
    assert [parse_time(crossing.time) - START for crossing in event.crossings] == [pytest.approx(22.5, abs=5)]


def test_a_moored_ship_keeps_its_passage_through_a_move(tmp_path):
    river = river_of(sailing("stranger", (0, -150, 235), (15, -70, 235), (400, -70, 235), length_m=25))
    scene = run_with_move(tmp_path, river, 60, 80)
    assert len({event.passage for event in scene.events}) == 1
    assert scene.station.traffic.passages == {}
    assert scene.ended[0].crossings == ()


def test_ships_locate_the_shapes_where_there_is_no_scenery(tmp_path):
    voyages = [("ais", 30 + 40 * index, 130 + 37 * (index % 5), (6, -6)[index % 2]) for index in range(11)]
    scene = run_with_move(tmp_path, river_of(*voyages), 150, 480, has_scenery=False, fps=1, zones=[HOUSES])
    assert scene.station.aligner.is_verified
    zone = np.array(scene.station.aligner.site.zones[0].points, np.float32)
    for point in move_points(HOUSES.points):
        assert 0 <= cv2.pointPolygonTest(zone, tuple(point), True) < 0.06


def test_a_real_zoom_is_followed_and_another_camera_is_not_recognised(data, tmp_path):
    def read_frames(name):
        return itertools.islice(VideoFile(data / f"seaships-clips/{name}.mp4").frames(0), 3)

    with closing((scene := Scene(tmp_path, RIVER, zones=[HOUSES])).store):
        aligner = SceneAligner(scene.site, {}.get)
    for frame in read_frames("HQ002_20171012_151333"):
        aligner.update(frame, [], None)
    metadata = {"scene alignment": aligner.state.model_dump(), REFERENCES_KEY: aligner.references.to_json()}
    aligners = [
        align_to_frame(scene.site, metadata.get, next(read_frames(name)))
        for name in ("HQ002_20171012_114318", "HQ002_20171012_161525", "HQ011_20170105_141131")
    ]
    assert [(item.is_verified, item.move_count) for item in aligners] == [(True, 0), (True, 1), (False, 0)]
    assert np.ptp(aligners[1].site.zones[0].points, axis=0)[1] == pytest.approx(0.125, abs=0.01)


def shift_by(right, down):
    return np.array([[1, 0, right], [0, 1, down], [0, 0, 1]])


def test_a_polygon_stays_on_the_borders_that_it_touched():
    assert set(transform_polygon(RIVER_POLYGON, shift_by(0.1, -0.1))) == {(0, 0.24), (1, 0.24), (1, 1), (0, 1)}


def test_a_no_look_zone_that_leaves_the_picture_still_covers_what_is_beyond():
    points = thicken_if_collapsed(transform_polygon(HOUSES.points, shift_by(-0.4, 0)))
    outside = np.array([(-0.3, 0.22), (-0.2, 0.22), (-0.2, 0.28)])
    assert not NoLook([Zone(kind="no_look", points=points)]).allows(outside, (1, 1))


def test_a_level_line_keeps_its_directions_when_the_camera_rolls():
    line = Line(name="bridge", points=((0.2, 0.5), (0.8, 0.5)), left_to_right="down", right_to_left="up")
    rolled = [transform_line(line, np.array([[1, 0, 0], [slope, 1, 0], [0, 0, 1]])) for slope in (-0.02, 0.02)]
    assert [item.left_to_right for item in rolled] == ["down", "up"]
    assert transform_line(line, shift_by(0, 0.6)) is None


def test_a_knocked_head_keeps_clear_of_the_zone_where_it_really_looks():
    framing = replace(FRAMING, no_look=NoLook([HOUSES]))
    aim = EXACT.aim_at((0.45 * 1280, 0.25 * 720), 5.0)
    means = np.zeros((2, 6))
    means[0, 0] = 0.2
    assert framing.allows(aim)
    assert not replace(framing, corrections=Corrections(means, np.zeros((6, 6)))).allows(aim)
