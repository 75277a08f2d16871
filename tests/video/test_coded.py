import gc
import itertools
import random
import sys
from contextlib import closing
from types import SimpleNamespace

import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange

from riverlens.sim.rtsp import Encoder
from riverlens.video import codecs, coded, jetson
from riverlens.video.coded import CodedVideo
from riverlens.video.files import VideoFile

CAMERA = {"bf": "0", "sc_threshold": "0"}
CLIPS = {
    "a camera's": ("a.mp4", "libx264", CAMERA),
    "B-frames": ("a.ts", "libx264", {}),
    "open groups": ("a.mkv", "libx265", {}),
    "MPEG-4": ("a.avi", "mpeg4", {}),
    "B-frames in AVI": ("a.avi", "libx264", {}),
    "no timestamps": ("a.h264", "libx264", {}),
    "intra refresh": ("a.mp4", "libx264", CAMERA | {"intra-refresh": "1"}),
    "all keyframes": ("a.mkv", "libx264", {"g": "1"}),
}
SCENE = np.random.default_rng(0).integers(0, 255, (18, 64, 3), np.uint8).repeat(8, 0).repeat(8, 1)


def clip(folder, name="a.mp4", codec="libx264", settings=CAMERA):
    """Seven seconds of a pan at ten frames a second, with a keyframe every two."""
    with closing(Encoder(path := folder / name, (256, 144), 10, codec, **settings)) as encoder:
        for index in range(70):
            encoder.add(SCENE[:, 2 * index :][:, :256], index)
    return path


def decoded_plainly(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]


def rewritten(path, change, name="copy.ts"):
    """`change` takes a packet's number and the packet, and gives what to write in its place, if anything."""
    with av.open(path) as source, av.open(copy := path.with_name(name), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(item for item in source.demux() if item.size):
            if (packet := change(number, packet)) is not None:
                packet.stream = stream
                target.mux(packet)
    return copy


@pytest.fixture
def fed(monkeypatch):
    """The packets that software has decoded."""
    packets, decode = [], codecs.Ffmpeg.decode

    def counted(codec, packet, *wanted):
        packets.extend([packet] * (packet is not None))
        return decode(codec, packet, *wanted)

    monkeypatch.setattr(codecs.Ffmpeg, "decode", counted)
    return packets


@pytest.mark.parametrize("kind", CLIPS)
@pytest.mark.parametrize("every", [1, 7])
def test_each_frame_that_is_looked_at_is_what_a_plain_decoder_gives(tmp_path, kind, every):
    expected = decoded_plainly(path := clip(tmp_path, *CLIPS[kind]))
    for index, frame in enumerate(VideoFile(path).frames(0)):
        assert frame.time == pytest.approx(index / 10)
        assert index % every or np.array_equal(frame.image, expected[index])
    assert index == 69


@pytest.mark.parametrize("kind", [kind for kind in CLIPS if kind != "intra refresh"])
def test_frames_can_be_looked_at_later_and_in_any_order(tmp_path, kind):
    expected = decoded_plainly(path := clip(tmp_path, *CLIPS[kind]))
    frames = list(enumerate(VideoFile(path).frames(0)))
    for index, frame in random.Random(0).sample(frames, len(frames)):
        assert np.array_equal(frame.image, expected[index])


def test_a_keyframe_costs_one_packet_and_another_frame_those_since_the_last_that_was_decoded(tmp_path, fed):
    frames = list(VideoFile(clip(tmp_path)).frames(0))
    assert [index for index, frame in enumerate(frames) if frame.standalone] == [0, 20, 40, 60]
    for index, packets in (60, 1), (40, 1), (45, 5), (50, 5), (50, 0), (23, 4):
        fed.clear()
        assert frames[index].decode()
        assert len(fed) == packets


def test_with_no_keyframe_for_long_packets_are_not_hoarded(tmp_path, monkeypatch):
    monkeypatch.setattr(coded, "_LONGEST_GROUP", 25)
    expected = decoded_plainly(path := clip(tmp_path, settings=CAMERA | {"g": "1000"}))
    frames = list(VideoFile(path).frames(0))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(70) / 10)
    assert all(frame.standalone for frame in frames[25:])
    assert np.array_equal(frames[-1].image, expected[-1])


def test_damage_costs_only_the_frames_until_the_next_keyframe(tmp_path):
    def damaged(number, packet):
        if 40 <= number < 45:
            packet.update(bytes(packet)[:5] + bytes(packet.size - 5))
        return packet

    expected = decoded_plainly(path := clip(tmp_path, "a.ts"))
    frames = list(VideoFile(rewritten(path, damaged)).frames(0))
    whole = {round(10 * frame.time): frame.image for frame in frames if frame.decode()}
    assert all(np.array_equal(whole[index], expected[index]) for index in [*range(40), *range(60, 70)])
    assert not any(np.array_equal(image, expected[39]) for index, image in whole.items() if index > 39)


def test_a_video_that_begins_between_keyframes_begins_at_the_next(tmp_path):
    expected = decoded_plainly(path := clip(tmp_path, "a.ts"))
    frames = list(VideoFile(rewritten(path, lambda number, packet: packet if number > 12 else None)).frames(0))
    assert len(frames) == 50
    assert np.array_equal(frames[0].image, expected[20])


def test_timestamps_that_step_back_do_not_bring_back_an_old_picture(tmp_path):
    expected = decoded_plainly(path := clip(tmp_path))
    with av.open(path) as container:
        video = CodedVideo(container)
        packets = list(video._packets)
        for packet in packets[50:]:
            packet.pts -= 8 * packet.duration
        video._packets = iter(packets)
        frames = list(video.frames(lambda time_s: time_s))
    assert [frame.time for frame in frames[49:52]] == pytest.approx([4.9, 4.2, 4.3])
    assert all(np.array_equal(frame.image, image) for frame, image in zip(frames, expected, strict=True))


def test_a_frame_that_is_lost_is_not_given_the_next_one_s_picture(tmp_path):
    with av.open(clip(tmp_path)) as container:
        video = CodedVideo(container)
        packets = list(video._packets)
        packets[45].update(bytes(packets[45].size))
        video._packets = iter(packets)
        frames = list(video.frames(lambda time_s: time_s))
    assert [index for index, frame in enumerate(frames) if not frame.decode()] == [45]


def test_one_wild_timestamp_does_not_freeze_the_picture(tmp_path):
    expected = decoded_plainly(path := clip(tmp_path, settings={"b_strategy": "0", "sc_threshold": "0"}))
    with av.open(path) as container:
        video = CodedVideo(container)
        packets = list(video._packets)
        packets[41].pts += 10**9
        video._packets = iter(packets)
        frames = [frame for frame in video.frames(lambda time_s: time_s) if frame.time < 7]
    shown = [(round(10 * frame.time), frame.image) for frame in frames if frame.decode()]
    assert len(shown) > 65
    assert all(np.array_equal(image, expected[index]) for index, image in shown)


def test_a_clip_that_was_trimmed_without_encoding_is_still_decoded_only_where_it_is_looked_at(tmp_path, fed):
    def earlier(number, packet):
        packet.pts = packet.dts = (number - 13) * packet.duration
        return packet

    expected = decoded_plainly(path := clip(tmp_path))
    frames = list(VideoFile(rewritten(path, earlier, "trimmed.mp4")).frames(0))
    assert len(frames) == 57
    assert np.array_equal(frames[0].image, expected[13])
    assert len(fed) < 20


def test_a_pause_in_a_recorder_s_export_is_kept_though_not_every_frame_is_timed(tmp_path):
    with closing(Encoder(path := tmp_path / "a.vob", (256, 144), 10, **CAMERA)) as encoder:
        for index in [*range(20), *range(60, 80)]:
            encoder.add(SCENE[:, 2 * index :][:, :256], index)
    with av.open(path) as container:
        assert None in [packet.pts for packet in container.demux() if packet.size]
    times = [frame.time for frame in VideoFile(path).frames(0)]
    assert times[:20] + times[-10:] == pytest.approx(np.r_[0:20, 70:80] / 10)


def test_a_pause_is_kept_in_an_avi_with_b_frames(tmp_path):
    with closing(Encoder(path := tmp_path / "a.avi", (256, 144), 10)) as encoder:
        for index in [*range(20), *range(60, 80)]:
            encoder.add(SCENE[:, 2 * index :][:, :256], index)
    times = [frame.time for frame in VideoFile(path).frames(0)]
    assert times[-1] == pytest.approx(7.9, abs=0.21)


def test_b_frames_that_are_timed_in_the_order_of_decoding_are_shown_in_order(tmp_path):
    def in_turn(number, packet):
        packet.pts = packet.dts = number * packet.duration
        return packet

    expected = decoded_plainly(path := clip(tmp_path, settings={}))
    frames = list(VideoFile(rewritten(path, in_turn, "copy.mp4")).frames(0))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(70) / 10)
    assert all(np.array_equal(frame.image, image) for frame, image in zip(frames, expected, strict=True))


def test_a_file_in_which_the_mpeg_clock_wraps_round_is_whole(tmp_path):
    def later(number, packet):
        packet.pts = packet.dts = 2**33 + (number - 50) * packet.duration
        return packet

    frames = VideoFile(rewritten(clip(tmp_path, "a.ts"), later)).frames(0)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(70) / 10)


def test_frames_that_cannot_be_had_are_not_each_sought_from_the_keyframe(tmp_path, fed):
    def damaged(number, packet):
        if 41 <= number < 60:
            packet.update(bytes(packet.size))
        return packet

    with av.open(clip(tmp_path)) as container:
        video = CodedVideo(container)
        video._packets = itertools.starmap(damaged, enumerate(video._packets))
        assert sum(frame.decode() for frame in video.frames(lambda time_s: time_s)) == 51
    assert len(fed) < 80


def names_after_looking(path):
    """Which decoder was in use after each frame that was looked at."""
    expected, names = decoded_plainly(path), []
    with av.open(path) as container:
        video = CodedVideo(container)
        for index, frame in enumerate(video.frames(lambda time_s: time_s)):
            if index % 5 == 0:
                assert abs(frame.image.astype(int) - expected[index]).mean() < 8
                names.append(video.decoder.name)
    return names


@pytest.fixture
def nvidia(tmp_path, monkeypatch):
    monkeypatch.setattr(codecs, "_NVIDIA_DRIVER", tmp_path)


@pytest.mark.skipif(codecs._NVIDIA_DRIVER.exists(), reason="this machine has a GPU")
def test_a_gpu_whose_decoder_does_not_start_is_reported_and_left(tmp_path, nvidia, caplog):
    assert set(names_after_looking(clip(tmp_path))) == {"software"}
    assert "decoder cannot be used" in caplog.text


@pytest.mark.parametrize("kind", ["a camera's", "B-frames", "open groups"])
def test_nvdec_is_set_up_with_all_that_a_decoder_needs(tmp_path, nvidia, monkeypatch, kind):
    monkeypatch.setattr(codecs, "HWAccel", lambda *device, **options: None)
    assert set(names_after_looking(clip(tmp_path, *CLIPS[kind]))) == {"nvdec"}


def test_a_full_range_picture_keeps_its_levels_on_its_way_from_the_gpu():
    grey = av.VideoFrame.from_ndarray(np.repeat([30, 128], [64, 32]).astype(np.uint8).reshape(12, 8), "nv12")
    context = SimpleNamespace(is_hwaccel=True, color_range=ColorRange.JPEG, colorspace=1, decode=lambda packet: [grey])
    (picture,) = codecs.Ffmpeg(context, "nvdec").drain()
    assert picture.to_ndarray(format="bgr24").mean() == pytest.approx(30, abs=2)


@pytest.mark.gpu
@pytest.mark.skipif(not codecs._NVIDIA_DRIVER.exists(), reason="needs an NVIDIA GPU")
def test_this_machines_hardware_decodes(tmp_path):
    assert "software" not in names_after_looking(clip(tmp_path))


@pytest.fixture
def as_a_jetson(tmp_path, monkeypatch):
    """Real GStreamer, from the system's packages, with its software elements in place of NVIDIA's."""
    monkeypatch.setattr(sys, "path", [*sys.path, "/usr/lib/python3/dist-packages"])
    pytest.importorskip("gi", reason="needs python3-gi, for this version of Python", exc_type=ImportError)
    monkeypatch.setattr(jetson, "RELEASE_FILE", tmp_path)
    monkeypatch.setattr(jetson, "DECODER", "avdec_h264 max-threads=1")
    monkeypatch.setattr(jetson, "CONVERTER", "videoconvert")
    yield
    gc.collect()


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
@pytest.mark.parametrize("codec", ["264", "265"])
def test_a_jetson_decodes_through_gstreamer(tmp_path, as_a_jetson, monkeypatch, fed, name, codec):
    monkeypatch.setattr(jetson, "DECODER", f"avdec_h{codec} max-threads=1")
    path = clip(tmp_path, name, f"libx{codec}", CAMERA | {"tune": "zerolatency"})
    assert set(names_after_looking(path)) == {"nvv4l2decoder"}
    assert len(fed) == 3  # two keyframes tried, and one picture to compare with


@pytest.mark.parametrize("fault", ["videobalance brightness=0.3 ! videoconvert", "valve drop=true"])
def test_hardware_that_gives_wrong_pictures_or_none_is_left(tmp_path, as_a_jetson, monkeypatch, caplog, fault):
    monkeypatch.setattr(jetson, "CONVERTER", fault)
    monkeypatch.setattr(jetson, "_WAIT_NS", 200_000_000)
    assert set(names_after_looking(clip(tmp_path))[2:]) == {"software"}
    assert "nvv4l2decoder decoder fails" in caplog.text
