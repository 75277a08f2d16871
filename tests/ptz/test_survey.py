from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

from riverlens.core.errors import RiverlensError
from riverlens.ptz.features import TEXT_MARGIN, features, match
from riverlens.ptz.survey import UnfitHeadError, survey
from riverlens.sim.aim_error import aim_error_deg
from riverlens.sim.local_camera import stamped
from riverlens.sim.quirks import camera_with
from riverlens.sim.virtual import SteppedHead, VirtualRiver
from riverlens.video.frames import read_image
from tests.ptz.rig import MAPPING, site_with
from tests.scene import START, TEACHERS, river_of

BANK = [[0, 0.2], [1, 0.2], [1, 0.37], [0, 0.37]]


class Surveyed:
    def __init__(self, quirks=(), zones=(), known=None, may_sweep=True, spoil=lambda virtual: None, **camera):
        build, firmware = camera_with(quirks)
        self.virtual = virtual = VirtualRiver(river_of(*TEACHERS), build, 960)
        virtual.time, self.views = START, []
        spoil(virtual)
        with virtual.onvif(firmware=firmware) as address:
            site = site_with(address, {}, zones, **camera)
            head = SteppedHead(site.local_camera, virtual)
            head.move = partial(self._noted, head.move)
            self.result = head.survey(partial(survey, site, known=known, may_sweep=may_sweep))
        self.took_s = virtual.time - START

    def _noted(self, move, position):
        self.views.append(self.virtual.lens.view(self.virtual.time))
        move(position)

    def off_river_deg(self):
        """Of each place at which the head stood."""
        return [abs((view.heading_deg - self.virtual.view.heading_deg + 180) % 360 - 180) for view in self.views]


@pytest.mark.parametrize(
    "quirks",
    [
        ("pan-zero-behind", "pan-anticlockwise", "backlash", "late-video", "leaning", "stale-position"),
        ("tilt-0-to-1", "tilt-15-up", "nominal-tilt-range", "no-position", "zoom-geometric", "metres-apart"),
    ],
)
def test_an_awkward_head_is_measured_from_an_address_and_a_password(quirks):
    done = Surveyed(quirks)
    mapping, build = done.result.result(), done.virtual.head.build
    assert done.took_s < 180
    assert aim_error_deg(done.virtual, mapping, done.virtual.river.bank.far_bank_m) < 0.1
    assert mapping.backlash_deg == pytest.approx([build.backlash_deg] * 2, abs=0.08)
    assert mapping.timing.delay_s == pytest.approx(build.video_delay_s + 0.2, abs=0.2)
    assert mapping.timing.turn_deg_s == pytest.approx(build.turn_deg_s, rel=0.45)
    assert (mapping.timing.zoom_s, mapping.zooms[-1][1]) == pytest.approx((5.6, 40), rel=0.1)
    assert max(done.off_river_deg()[-14:]) < 50


def test_a_known_head_stays_on_the_river_and_zooms_in_only_clear_of_no_look_zones():
    homes = {"kind": "no_look", "points": [[0, 0.2], [0.4, 0.2], [0.4, 0.37], [0, 0.37]]}
    done = Surveyed(zones=[homes], known=MAPPING)
    assert aim_error_deg(done.virtual, done.result.result(), 400) < 0.1
    assert max(done.off_river_deg()[1:]) < 30
    zoomed = [view for view in done.views[1:] if view.optics.hfov_deg < 25]
    assert len(zoomed) > 5 and all(view.heading_deg - view.optics.hfov_deg / 2 > 40 - 6.6 for view in zoomed)


def test_in_the_dark_the_head_is_not_moved_at_all(monkeypatch):
    monkeypatch.setattr("riverlens.sim.render.Scenery.picture", lambda *_: np.full((720, 1280, 3), 9, np.uint8))
    done = Surveyed()
    with pytest.raises(RiverlensError, match="needs daylight") as raised:
        done.result.result()
    assert not done.views and not isinstance(raised.value, UnfitHeadError)


def stuck(virtual, axes):
    """On the river, and deaf to orders for those axes."""
    move, there = virtual.head.move, MAPPING.position_for(MAPPING.aim_at((640, 250), 60))
    move(there)
    virtual.time += 10
    virtual.head.move = lambda target, *speed: move(target._replace(**{axis: getattr(there, axis) for axis in axes}))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"spoil": partial(stuck, axes=["pan"])}, "did not move when it was told to pan"),
        ({"spoil": partial(stuck, axes=["zoom"])}, "did not zoom"),
        ({"known": MAPPING, "zones": [{"kind": "no_look", "points": BANK}]}, "no_look zones"),
        ({"known": replace(MAPPING, pan_ahead=-0.6), "may_sweep": False}, "never showed the global camera's scenery"),
    ],
)
def test_a_head_that_cannot_be_calibrated_gets_an_explanation(given, words):
    with pytest.raises(UnfitHeadError, match=words):
        Surveyed(**given).result.result()


def test_the_same_burnt_in_time_is_not_taken_for_scenery():
    sky, wall = (stamped(np.full((720, 1280, 3), level, np.uint8), START) for level in (200, 90))
    assert match(features(sky, 1280), features(wall, 1280))
    assert not match(features(sky, 1280, TEXT_MARGIN), features(wall, 1280))


def test_a_near_bank_full_of_detail_does_not_bend_the_aim():
    def foreground(virtual):
        """The simulator shifts all that is not far bank from view to view, as parallax would."""
        gravel = np.random.default_rng(0).integers(40, 220, (60, 900, 3), np.uint8)
        virtual.river.scenery.backdrop[1100:1340] = cv2.resize(gravel, (3600, 240))

    done = Surveyed(known=MAPPING, spoil=foreground, pitch_deg=-9)
    assert aim_error_deg(done.virtual, done.result.result(), 400) < 0.1


def test_real_scenery_is_found_across_zoom_and_seconds_and_not_in_another_river(data):
    wide, later = (read_image(data / "fvessel-clip01/clean_frames" / name) for name in ("000.jpg", "072.jpg"))
    zoom = cv2.getRotationMatrix2D((0.7 * wide.shape[1], 0.45 * wide.shape[0]), 2, 2.5)
    local = features(
        cv2.warpAffine((255 * (later / 255) ** 1.3).astype(np.uint8), zoom, wide.shape[1::-1]), 800, TEXT_MARGIN
    )
    found = match(local, features(wide, 1600))
    assert found.scale == pytest.approx(0.4, rel=0.02)
    assert np.median(abs(found.second @ zoom[:, :2].T + zoom[:, 2] - found.first)) < 2.5
    others = sorted((data / "scenes/seaships-6/images").iterdir())
    assert not any(match(local, features(read_image(path), 1600)) for path in others)
