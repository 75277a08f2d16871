import socket
import threading
from contextlib import closing, contextmanager
from datetime import UTC

import numpy as np
import pytest

from riverlens.core.clock import iso, now
from riverlens.core.errors import RiverlensError
from riverlens.sim.broker import free_port
from riverlens.sim.rtsp import Encoder, rtsp_server, stream_pictures
from riverlens.video.files import VideoFile
from riverlens.video.live import LiveVideo, Stamper
from tests.servers import wait_until

RED = np.full((144, 256, 3), (0, 0, 200), np.uint8)


def write_clip(path, codec="libx264"):
    with closing(Encoder(path, (256, 144), 10, codec)) as encoder:
        for index in range(50):
            encoder.add(np.random.default_rng(index).integers(0, 255, RED.shape, np.uint8), index)
    return path


@contextmanager
def camera(port, codec="libx264", login=None):
    stop = threading.Event()
    with rtsp_server(port, login) as url, closing(Encoder(f"{url}/cam", (256, 144), 10, codec)) as encoder:
        (thread := threading.Thread(target=stream_pictures, args=(encoder, lambda: RED, 10, stop))).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx265"), ("a.ts", "libx264"), ("a.avi", "mpeg4")]
)
def test_a_files_frames_are_timed_from_its_start(tmp_path, name, codec):
    video = VideoFile(write_clip(tmp_path / name, codec))
    assert video.duration_s == pytest.approx(5, abs=0.11)
    assert [frame.time for frame in video.frames(100)] == pytest.approx(100 + np.arange(50) / 10)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_cut_file_is_refused(tmp_path, name):
    path = write_clip(tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(RiverlensError, match="cut short"):
        VideoFile(path)


def test_the_start_comes_from_the_name_and_is_never_guessed(tmp_path):
    start = VideoFile(write_clip(tmp_path / "2022_06_04_12_05_12_b.mp4")).find_start(UTC)
    assert iso(start) == "2022-06-04T12:05:12.000Z"
    assert VideoFile(write_clip(tmp_path / "clip.mp4")).find_start(UTC) is None


def test_stamps_drop_jitter_and_follow_a_jump():
    stamper = Stamper()
    times = [
        stamper.stamp(stream_s, arrived) for stream_s, arrived in [(0, 100.0), (1, 101.4), (2, 102.1), (-500, 103.0)]
    ]
    assert times == pytest.approx([100, 101, 102, 103], abs=0.01)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_rtsp_gives_fresh_frames_and_comes_back_after_the_camera_restarts(codec):
    port = free_port()
    with LiveVideo("camera", f"rtsp://127.0.0.1:{port}/cam") as video:
        for _ in range(2):
            wait_until(lambda: video.problem)
            with camera(port, codec):
                wait_until(lambda: not video.problem)
                frame = video.take(5)
                assert abs(now() - frame.time) < 3
                assert frame.image.mean((0, 1)) == pytest.approx((0, 0, 200), abs=6)


def test_a_camera_that_says_nothing_times_out():
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        LiveVideo("camera", f"rtsp://127.0.0.1:{mute.getsockname()[1]}/cam") as video,
    ):
        assert "127.0.0.1" in wait_until(lambda: video.problem)


def test_a_refused_login_is_not_retried_soon_and_its_password_is_not_logged(caplog):
    port = free_port()
    with camera(port, login=("me", "right")), LiveVideo("camera", f"rtsp://me:hunter2@127.0.0.1:{port}/cam") as video:
        assert "refused the login" in wait_until(lambda: video.problem)
    assert "Next try:" in caplog.text
    assert "hunter2" not in caplog.text
