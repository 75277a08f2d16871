import numpy as np
import pytest

from riverlens.video.frames import Frame
from riverlens.video.live import LiveVideo


def played(clock, times, **options):
    def frames():
        for clock.now in times:
            yield Frame(clock.now, lambda: None)

    video = LiveVideo("camera", "rtsp://camera.invalid/never-opened", **options)
    video._streamed = frames
    video.serve()
    return video


@pytest.mark.parametrize(("fps", "count"), [(5, 10), (10, 16), (25, 16), (60, 16)])
def test_the_last_two_seconds_are_kept_at_about_eight_a_second(virtual_clock, fps, count):
    video = played(virtual_clock, 1000 + np.arange(10 * fps) / fps, keep_recent=True)
    times = [frame.time for frame in video.recent()]
    assert len(times) == pytest.approx(count, abs=1)
    assert times == sorted(times)
    assert times[0] >= virtual_clock.now - 2
    virtual_clock.now += 3
    assert video.recent() == []


def test_frames_from_before_the_clock_was_set_back_are_dropped(virtual_clock):
    video = played(virtual_clock, [1000, 1001, 500, 501], keep_recent=True)
    assert [frame.time for frame in video.recent()] == [500, 501]


def test_none_are_kept_unless_asked_for(virtual_clock):
    assert played(virtual_clock, [1000, 1001]).recent() == []
