"""Display rotation, frame rates, start times and damaged timestamps of video files."""

from contextlib import closing
from datetime import UTC
from fractions import Fraction
from zoneinfo import ZoneInfo

import av
import cv2
import numpy as np
import pytest

from riverlens.core.clock import iso
from riverlens.core.errors import RiverlensError
from riverlens.daemon.recording import Recording
from riverlens.sim.rtsp import Encoder
from riverlens.video.clock_steps import find_clock_steps
from riverlens.video.files import VideoFile
from riverlens.video.name_times import parse_name_time
from riverlens.video.timestamps import estimate_interval, repair_timestamps

FPS = 5
FRAME_COUNT = 120
HOUR = 3600 * FPS
"""In frames, as are all timestamps here."""
NO_B_FRAMES = {"bf": "0"}


def draw_frame(index):
    """Return a river on which a ship advances one pixel a frame."""
    image = np.full((96, 320, 3), 140, np.uint8)
    return cv2.rectangle(image, (index, 40), (index + 60, 60), (30, 30, 30), -1)


def write_video(path, indices=range(FRAME_COUNT), codec="libx264", draw=draw_frame, **settings):
    with closing(Encoder(path, (320, 96), FPS, codec, **settings)) as encoder:
        for index in indices:
            encoder.add(draw(index), index)
    return path


def copy_video(source_path, name, edit_packet=lambda index, packet: packet, rotation=None):
    path = source_path.with_name(name)
    with av.open(source_path) as source, av.open(path, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        if rotation:
            stream.set_display_rotation(*rotation)
        for index, packet in enumerate(item for item in source.demux() if item.size):
            if edit_packet(index, packet) is not None:
                packet.stream = stream
                target.mux(packet)
    return path


def shift_transport_stream_timestamps(path, offsets):
    """Add `offsets[index]` frames to the PTS and DTS of each packet, in the bytes: a muxer would refuse them."""
    data = bytearray(path.read_bytes())
    starts = (
        data.find(b"\0\0\1\xe0", start, start + 188) for start in range(0, len(data), 188) if data[start + 1] & 64
    )
    for index, start in enumerate(start for start in starts if start > 0):
        for position in (start + 9, start + 14)[: 1 + (data[start + 7] >> 6 == 3)]:
            bits = int.from_bytes(data[position : position + 5])
            tick = (bits >> 33 & 7) << 30 | (bits >> 17 & 0x7FFF) << 15 | bits >> 1 & 0x7FFF
            tick = (tick + offsets.get(index, 0) * 90000 // FPS) % 2**33
            bits = bits & 0xF100010001 | tick >> 30 << 33 | (tick >> 15 & 0x7FFF) << 17 | (tick & 0x7FFF) << 1
            data[position : position + 5] = bits.to_bytes(5)
    path.write_bytes(data)
    return path


def read_frame_numbers(video):
    return [round(frame.time * FPS, 1) for frame in video.frames(0)]


@pytest.mark.parametrize("name", ["rotated.mp4", "rotated.mkv"])
@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_display_rotation_and_mirroring_are_applied(tmp_path, degrees, is_mirrored, name):
    source_path = write_video(tmp_path / "a.mp4", range(3), draw=lambda _: np.roll(draw_frame(10), 25, axis=0))
    expected = np.rot90(next(VideoFile(source_path).frames(0)).image, degrees // 90)
    expected = expected[:, ::-1] if is_mirrored else expected
    video = VideoFile(copy_video(source_path, name, rotation=(degrees, is_mirrored)))
    assert np.array_equal(next(video.frames(0)).image, expected)
    assert video.size == expected.shape[1::-1]


@pytest.mark.parametrize("codec", ["libx265", "mjpeg"])
def test_raw_stream_without_a_rate_requires_fps(tmp_path, codec):
    if codec == "mjpeg":
        (path := tmp_path / "a.mjpeg").write_bytes(cv2.imencode(".jpg", draw_frame(0))[1].tobytes() * 10)
    else:
        parameters = {"x265-params": "log-level=none:vui-timing-info=0"}
        path = write_video(tmp_path / "a.hevc", range(10), codec, **parameters)
    with pytest.raises(RiverlensError, match=r"states no frame rate\. Add --fps"):
        VideoFile(path)
    with pytest.raises(RiverlensError, match="ffmpeg -r RATE"):
        VideoFile(path, fps_option=None)
    video = VideoFile(path, FPS)
    assert (read_frame_numbers(video), video.duration_s) == (list(range(10)), pytest.approx(2))


@pytest.mark.parametrize("name", ["a.h264", "a.mp4"])
def test_fps_replaces_a_stated_rate(tmp_path, name):
    path = write_video(tmp_path / name, range(10))
    assert read_frame_numbers(VideoFile(path)) == list(range(10))
    assert read_frame_numbers(VideoFile(path, FPS / 2)) == list(range(0, 20, 2))
    for fps in 0, -1, float("nan"):
        with pytest.raises(RiverlensError, match="--fps is"):
            VideoFile(path, fps)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("quay_20270108T092000Z.mkv", "09:20:00"),
        ("2027-01-08T09_20_00.000Z.mkv", "09:20:00"),
        ("2027-01-08_09-20-00_utc.mp4", "09:20:00"),
        ("UTC_20270108092000-20270108093000.mp4", "09:20:00"),
        ("2027-01-08T09:20:00+08:00.mp4", "01:20:00"),
        ("2027-01-08T09-20-00+05_30.mp4", "03:50:00"),
        ("2027-01-08_09-20-00-0500.mp4", "14:20:00"),
        ("20270108_092000_GMT+2.mp4", "07:20:00"),
        ("20270108_092000 (EST).mp4", "14:20:00"),
        ("20270108_092000_America-New_York_cam1.mp4", "14:20:00"),
        ("Recording 2027-01-08 at 9.20.00\u202fPM.mov", "20:20:00"),
        ("2027-01-08 12-20-00 pm UTC.mp4", "12:20:00"),
        ("2027-01-08_12-20-00AM_UTC.mp4", "00:20:00"),
        ("2027-01-08 下午9.20.00.mov", "20:20:00"),
        ("2027-01-08 PM 09.20.00.mp4", "20:20:00"),
        ("2027-01-08 오후 9.20.00.mov", "20:20:00"),
        ("2027-01-08_09h20m00s_PM.mp4", "20:20:00"),
        ("2027-01-08_09h20m00sZ.mp4", "09:20:00"),
        ("20270108_092000_AMSTEL.mp4", "08:20:00"),
        ("20270108_092000_WEST.mp4", "08:20:00"),
        ("20270108_092000_CAM.mp4", "08:20:00"),
        ("20270108_092000-0001.mp4", "08:20:00"),
        ("20270108_092000-100000.mp4", "08:20:00"),
        ("2027-01-08_09-20-00-10-00-00.mp4", "08:20:00"),
        ("20271399000000_20270108092000.mp4", "08:20:00"),
    ],
)
def test_name_gives_the_start_with_its_zone_and_meridiem(name, expected):
    assert iso(parse_name_time(name, ZoneInfo("Europe/Paris"))) == f"2027-01-08T{expected}.000Z"


def test_ambiguous_zone_in_a_name_requires_start_unless_the_site_uses_it():
    with pytest.raises(RiverlensError, match=r"CST stands for.*--start"):
        parse_name_time("20270108_092000_CST.mp4", UTC)
    assert iso(parse_name_time("20270108_092000_CST.mp4", ZoneInfo("Asia/Shanghai"))) == "2027-01-08T01:20:00.000Z"


def test_undated_video_requires_start_only_with_ais(tmp_path):
    path = write_video(tmp_path / "a.mp4", range(3))
    recording = Recording.of_files(path, [], None, UTC)
    assert (iso(recording.start), recording.is_dated) == ("2000-01-01T00:00:00.000Z", False)
    with pytest.raises(RiverlensError, match=r"AIS.*--start"):
        Recording.of_files(path, [tmp_path / "ais.nmea"], None, UTC)


DAMAGE = {
    "one packet ahead": {53: HOUR},
    "one packet behind": {53: -40},
    "keyframe ahead": {50: 100},
    "first packet": {0: HOUR},
    "last packet": {FRAME_COUNT - 1: HOUR},
    "scattered packets": {13: HOUR, 14: 7 * HOUR, 22: -HOUR, 31: 300, 90: HOUR},
    "run ahead": dict.fromkeys(range(30, 100), HOUR),
    "run behind": dict.fromkeys(range(50, 70), -45),
    "clock reset": dict.fromkeys(range(60, FRAME_COUNT), -60),
    "clock step at a keyframe": dict.fromkeys(range(60, FRAME_COUNT), HOUR),
}


@pytest.mark.parametrize("settings", [NO_B_FRAMES, {}], ids=["no B-frames", "B-frames"])
@pytest.mark.parametrize("kind", DAMAGE)
def test_damaged_timestamps_give_a_continuous_timeline(tmp_path, kind, settings):
    path = write_video(tmp_path / "a.ts", sc_threshold="0", **settings)
    video = VideoFile(shift_transport_stream_timestamps(path, DAMAGE[kind]))
    frames = [frame for frame in video.frames(0) if frame.decode()]
    ship_columns = [np.argmax(frame.image[50, :, 0] < 80) for frame in frames]
    assert len(frames) >= FRAME_COUNT - (0 if settings else 4)
    assert [frame.time * FPS for frame in frames] == pytest.approx(ship_columns, abs=0.01 if settings else 4)
    assert video.duration_s == pytest.approx(FRAME_COUNT / FPS, abs=0.01 if settings else 1)


@pytest.mark.parametrize("settings", [NO_B_FRAMES, {}], ids=["no B-frames", "B-frames"])
def test_clock_step_between_keyframes_is_removed_while_the_ship_moves_on(tmp_path, settings):
    indices = [*range(43), *range(193, 230)]
    path = write_video(tmp_path / "a.mp4", indices, draw=lambda index: draw_frame(indices.index(index)), **settings)
    assert read_frame_numbers(VideoFile(path)) == list(range(80))


def test_clock_step_and_true_gap_are_told_apart_in_real_footage(data):
    frames = list(VideoFile(next((data / "fvessel-clip01-full").glob("*.mp4"))).frames(0))
    assert not list(find_clock_steps(frames[:1013] + frames[1150:], 1 / 25))
    for frame in frames[1013:]:
        frame.time += 100
    assert list(find_clock_steps(frames, 1 / 25)) == [(1013, pytest.approx(100))]


def test_joined_recordings_are_read_one_after_the_other_with_a_warning(tmp_path, caplog):
    path = write_video(tmp_path / "a.ts", range(30))
    path.write_bytes(path.read_bytes() * 3)
    assert read_frame_numbers(VideoFile(path)) == list(range(90))
    assert "joins several recordings" in caplog.text


@pytest.mark.parametrize("settings", [NO_B_FRAMES, {}], ids=["no B-frames", "B-frames"])
@pytest.mark.parametrize("draw", [draw_frame, lambda _: draw_frame(0)], ids=["moving", "still"])
@pytest.mark.parametrize("gap_start", [40, 42, 43, 44])
def test_true_gap_stays_a_gap(tmp_path, caplog, gap_start, draw, settings):
    indices = [*range(gap_start), *range(gap_start + 30, gap_start + 60)]
    video = VideoFile(write_video(tmp_path / "a.mkv", indices, draw=draw, **settings))
    assert (read_frame_numbers(video), caplog.text) == (indices, "")


def test_packets_lost_between_keyframes_stay_a_gap(tmp_path):
    path = write_video(tmp_path / "a.ts", sc_threshold="0", **NO_B_FRAMES)
    lossy_path = copy_video(path, "b.mkv", lambda index, packet: None if 43 <= index < 83 else packet)
    assert read_frame_numbers(VideoFile(lossy_path)) == [*range(43), *range(83, FRAME_COUNT)]


@pytest.mark.parametrize(
    ("damaged", "expected"),
    [
        ([*range(20), *[19] * 30, *range(50, 70)], range(70)),
        ([index // FPS * FPS for index in range(70)], range(70)),
        ([*range(20), 9999, *range(101, 130)], [*range(20), *range(100, 130)]),
        ([*range(50, 80), *range(20), *range(200, 220)], [*range(50, 100), *range(280, 300)]),
    ],
    ids=["stopped clock", "whole seconds", "damage beside a gap", "gap after a reset"],
)
def test_repair_keeps_the_undamaged_timeline(damaged, expected):
    ticks = np.array(damaged) * 100
    repaired = repair_timestamps(ticks, estimate_interval(ticks), float(Fraction(1, 100 * FPS)), has_b_frames=False)
    assert repaired.tolist() == [100 * index for index in expected]
