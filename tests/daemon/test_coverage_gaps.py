"""The station reports when it cannot see, and only then."""

import io
import itertools
from functools import cache

import av
import cv2
import numpy as np
import pytest

from riverlens.core.clock import parse_time
from riverlens.daemon.check.memory import check_pose
from riverlens.daemon.health import source_states
from riverlens.sim.river import frame_times
from riverlens.tracking.visibility import VisibilityClassifier
from riverlens.video.files import VideoFile
from riverlens.video.frames import Frame
from riverlens.video.freeze import Freeze
from tests.scene import START, Scene, mmsis, river_of

EMPTY_RIVER = river_of(("ais", 5000, 170, 4.5))


@cache
def render_scenery():
    return EMPTY_RIVER.scenery.picture(EMPTY_RIVER.bank.view(640), [])


def add_fog(image, transmission=0.12):
    return cv2.addWeighted(image, transmission, np.full_like(image, (205, 200, 192)), 1 - transmission, 0)


def convert_to_night_mode(image):
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) // 3, cv2.COLOR_GRAY2BGR)


def add_clock(image, time_s):
    return cv2.putText(image.copy(), f"2027-01-08 09:20:{time_s % 60:02.0f}", (20, 30), 0, 0.8, (255, 255, 255), 2)


def get_gaps(scene, *reasons):
    """Return (reason, start, end) in seconds from START, for each event of those reasons."""
    return [
        (gap.reason, round(parse_time(gap.started) - START), gap.ended and round(parse_time(gap.ended) - START))
        for gap in scene.spells
        if gap.reason in reasons
    ]


def run_empty_river(directory, get_image, duration_s):
    return Scene(directory, EMPTY_RIVER).run(times=frame_times(START, 0.5, duration_s), picture=get_image)


@pytest.mark.parametrize(("impair", "reason"), [(add_fog, "low_visibility"), (convert_to_night_mode, "darkness")])
@pytest.mark.parametrize("start_s", [0, 20])
def test_fog_and_night_mode_are_one_gap_despite_brief_clear_intervals(tmp_path, impair, reason, start_s):
    clear = render_scenery()
    impaired = impair(clear)

    def get_image(time_s):
        return impaired if start_s <= time_s < 130 and time_s % 20 < 16 else clear

    scene = run_empty_river(tmp_path, get_image, 150)
    assert get_gaps(scene, "darkness", "low_visibility") == [(reason, start_s, None), (reason, start_s, 130)]


def test_a_briefly_covered_lens_is_no_gap(tmp_path):
    covered = add_fog(render_scenery(), 0)
    scene = run_empty_river(tmp_path, lambda time_s: covered if 10 < time_s < 30 else render_scenery(), 70)
    assert get_gaps(scene, "darkness", "low_visibility") == []


def test_fog_over_the_fairway_is_noticed_behind_a_sharp_foreground():
    clear = render_scenery().copy()
    clear[280:] = cv2.resize(np.random.default_rng(0).integers(0, 255, (8, 64, 3), np.uint8), (640, 80))
    foggy = np.vstack([add_fog(clear[:280]), clear[280:]])
    classifier = VisibilityClassifier()
    for image, expected in (clear, "clear"), (foggy, "low_visibility"), (clear, "clear"):
        classifier.update(image, slice(60, 360))
        assert classifier.visibility == expected


def test_real_daylight_is_clear_and_the_same_frames_in_dense_fog_are_not(data):
    sequences = [
        [frame.image for frame in itertools.islice(VideoFile(path).frames(0), 0, 9, 4)]
        for path in sorted(data.glob("seaships-clips/*.mp4"))
    ]
    sequences.append([cv2.imread(path) for path in sorted(data.glob("scenes/coral-fixedcam/images/*"))[::12]])
    for images in sequences:
        classifier = VisibilityClassifier()
        for image in images:
            classifier.update(image, slice(0, len(image)))
            assert classifier.visibility == "clear"
        classifier.update(add_fog(image), slice(0, len(image)))
        assert classifier.visibility == "low_visibility"


def test_a_frozen_sensor_under_a_running_clock_is_lost_video(tmp_path):
    def get_image(time_s):
        seed = 20 if 20 <= time_s < 80 else int(time_s)
        ripples = np.random.default_rng(seed).integers(0, 8, (18, 32, 3), np.uint8)
        return add_clock(cv2.add(render_scenery(), cv2.resize(ripples, (640, 360))), time_s)

    scene = run_empty_river(tmp_path, get_image, 100)
    assert get_gaps(scene, "lost_video") == [("lost_video", 20, None), ("lost_video", 20, 80)]


def test_a_still_synthetic_video_is_not_frozen(tmp_path):
    scene = run_empty_river(tmp_path, lambda time_s: add_clock(render_scenery(), time_s), 60)
    assert get_gaps(scene, "lost_video") == []


def reencode_images(images):
    """Return `images`, 2 s apart, as frames after heavy compression and with an on-screen clock."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="matroska") as container:
        options = {"crf": "36", "g": "4", "preset": "veryfast"}
        stream = container.add_stream("libx264", 4, options=options, width=960, height=540)
        for index, image in enumerate(images):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(add_clock(image, 2 * index), format="bgr24")))
        container.mux(stream.encode())
    buffer.seek(0)
    with av.open(buffer) as container:
        decoded = [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]
    return [Frame(2.0 * index, image.copy) for index, image in enumerate(decoded)]


def test_calm_compressed_water_is_told_from_a_frozen_sensor(data):
    video = VideoFile(next(data.glob("fvessel-clip01-full/*.mp4")))
    images = [cv2.resize(frame.image, (960, 540)) for frame in itertools.islice(video.frames(0), 0, 300, 25)]
    # Only the near water moves: no ship, cloud or bank.
    calm = [np.vstack([images[0][:330], image[330:]]) for image in images]
    for sequence, is_frozen in (calm, False), ([images[0]] * len(images), True):
        freeze = Freeze()
        still_s = [frame.time - freeze.since for frame in reencode_images(sequence) if freeze.repeats(frame)]
        longest_s = max(still_s, default=0)
        assert longest_s >= 14 if is_frozen else longest_s <= 6


@pytest.mark.parametrize(
    ("fps", "gap_s", "is_reported"), [(2, 8, True), (2, 4, False), (0.5, 6, False), (0.5, 12, True)]
)
def test_a_gap_in_a_file_is_lost_video_unless_its_frame_rate_explains_it(tmp_path, fps, gap_s, is_reported):
    times = [time for time in frame_times(START, fps, 50) if not 20 < time - START < 20 + gap_s]
    expected = [("lost_video", 20, None), ("lost_video", 20, 20 + gap_s)] if is_reported else []
    assert get_gaps(Scene(tmp_path, EMPTY_RIVER).run(times=times), "lost_video") == expected


def test_an_ais_ship_that_crosses_during_a_gap_in_a_file_is_logged(tmp_path):
    scene = Scene(tmp_path, river_of(("ais", 120, 170, 4.5))).run(times=[START, START + 1, START + 300])
    assert [(event.flags, len(event.crossings)) for event in scene.ended] == [(("no_close_up", "not_seen"), 1)]
    assert mmsis(scene) == [0]


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        ({"pitch_deg": 20.0}, "global_camera.pitch_deg = 20 leaves no water"),
        ({"water": [(0, 1), (0.5, 1), (1, 1)]}, "global_camera.water encloses no water"),
        ({"pitch_deg": 7.0}, None),
    ],
)
def test_the_whole_picture_is_searched_if_the_site_file_misses_the_water(tmp_path, caplog, camera, message):
    scene = Scene(tmp_path, EMPTY_RIVER, **camera).run(times=[START])
    assert scene.station.view.water.rows == slice(0, 720)
    if message:
        assert message in caplog.text
        assert message in source_states(scene.station, START, {})["pose"].detail
        assert check_pose(scene.site, scene.calibration).status == "failed"
