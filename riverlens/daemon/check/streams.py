"""A camera's stream: its size, codec, rate, keyframes and light."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av

from riverlens.core.boxes import Image
from riverlens.core.clock import now
from riverlens.core.errors import RiverlensError
from riverlens.core.tls import SYSTEM_TRUST_STORE, TrustStore
from riverlens.core.urls import redacted
from riverlens.daemon.check.findings import Finding, failure, judged
from riverlens.tracking.visibility import DARK_LEVEL
from riverlens.video.files import VideoFile
from riverlens.video.frames import Frame
from riverlens.video.live import Stamper, open_stream

_LEAST_WATCH_S = 3.0
_LONGEST_GAP_S = 4.5
"""Between keyframes. Plain H.264 and H.265 have 2 to 4 s; each reconnection is blind for up to this long."""
_FIRST_PICTURE_S = 20.0
_LEAST_WIDTH_PX = 800
"""Sub-streams have 704 at most."""
_RATE_SLACK = 0.9
_VIDEO_MENU = "on a Hikvision: Configuration > Video/Audio > Video"
_KEYFRAME_FIX = f"Turn off H.264+ and H.265+, and set I Frame Interval to twice the frame rate ({_VIDEO_MENU})."
_CODECS = {"h264": "H.264", "hevc": "H.265"}


@dataclass
class _Measures:
    codec: str
    began: float
    frames: int = 0
    first_s: float = 0.0
    span_s: float = 0.0
    """By the stream's own clock, or by ours if it comes slower than that."""
    keyframe_s: float | None = None
    whole_gap_s: float = 0.0
    """The longest from one keyframe to the next."""
    gap_s: float = 0.0
    """The longest with no keyframe, even if only a part of it was seen."""

    def add(self, stream_s: float, is_keyframe: bool) -> None:
        self.first_s = stream_s if not self.frames else self.first_s
        self.frames += 1
        self.span_s = max(self.span_s, stream_s - self.first_s, time.monotonic() - self.began)
        gap_s = stream_s - (self.first_s if self.keyframe_s is None else self.keyframe_s)
        self.gap_s = max(self.gap_s, gap_s)
        if is_keyframe and self.keyframe_s is not None:
            self.whole_gap_s = max(self.whole_gap_s, gap_s)
        self.keyframe_s = stream_s if is_keyframe else self.keyframe_s

    @property
    def enough(self) -> bool:
        gap_known = self.whole_gap_s or self.gap_s > _LONGEST_GAP_S
        return self.span_s >= (_LEAST_WATCH_S if gap_known else _FIRST_PICTURE_S)


class StreamWatch:
    """Opens the stream once, so a wrong password costs one try. Other threads may look at `newest` meanwhile."""

    def __init__(self, section: str, url: str, least_fps: float, trust_store: TrustStore = SYSTEM_TRUST_STORE) -> None:
        self.newest: Frame | None = None
        self.settled = threading.Event()
        """There is a picture, or there will be none."""
        self._section, self._url, self._least_fps = section, url, least_fps
        self._trust_store = trust_store
        self._stamper = Stamper()

    def run(self, wanted: Callable[[], bool] = lambda: False) -> Finding:
        """Watches until the stream is measured and its pictures are no longer `wanted`."""
        test = self._section.replace("camera", "stream")
        try:
            return self._stream(test, wanted) if "://" in self._url else self._file(test)
        except RiverlensError as error:
            fix = (
                f"Check {self._section}.url, the network and the camera's power. "
                "A Hikvision's main stream is rtsp://HOST:554/Streaming/Channels/101."
            )
            return failure(test, error, fix)
        finally:
            self.settled.set()

    def _file(self, test: str) -> Finding:
        video = VideoFile(Path(self._url), fps_option=None)
        self.newest = next(video.frames(now()))
        return Finding(test, "ok", "a file of {}x{}, {:.0f} s long".format(*video.size, video.duration_s))

    def _stream(self, test: str, wanted: Callable[[], bool]) -> Finding:
        with open_stream(self._url, self._trust_store) as source:
            stream = source.streams.video[0]
            seen = _Measures(stream.codec_context.name, time.monotonic())
            for packet in source.demux(stream):
                if packet.pts is not None and packet.time_base:
                    seen.add(float(packet.pts * packet.time_base), packet.is_keyframe)
                if self.newest or packet.is_keyframe:
                    self._decode(packet)
                if self.newest and seen.enough and not wanted():
                    return self._judge(test, seen, self.newest)
                if self.newest is None and time.monotonic() - seen.began > _FIRST_PICTURE_S:
                    found = f"{redacted(self._url)} sent no whole picture in {_FIRST_PICTURE_S:.0f} s"
                    return Finding(test, "failed", found, _KEYFRAME_FIX)
        raise RiverlensError(f"{redacted(self._url)} ended")

    def _decode(self, packet: "av.Packet[av.VideoStream]") -> None:
        with suppress(av.InvalidDataError):
            for frame in packet.decode():
                taken = self._stamper.stamp(None if frame.pts is None else frame.time, now())
                self.newest = Frame(taken, partial(_convert_to_bgr, frame))
                self.settled.set()

    def _judge(self, test: str, seen: _Measures, frame: Frame) -> Finding:
        (height, width), fps = frame.image.shape[:2], (seen.frames - 1) / seen.span_s
        gap = f"{'over ' if seen.gap_s > seen.whole_gap_s else ''}{seen.gap_s:.1f} s"
        doubts = [
            (seen.gap_s > _LONGEST_GAP_S, "each reconnection waits that long for a picture", _KEYFRAME_FIX),
            (
                fps < _RATE_SLACK * self._least_fps,
                f"the station needs {self._least_fps:g} frames/s",
                f"Raise the frame rate, or lower the bit rate if the network is slow ({_VIDEO_MENU}).",
            ),
            (
                width < _LEAST_WIDTH_PX,
                "distant ships will be too small",
                f"Give the main stream as {self._section}.url: on a Hikvision, /Streaming/Channels/101.",
            ),
            (
                float(frame.image[height // 2 :].mean()) < DARK_LEVEL,  # the lower half, since a night sky may glow
                "the picture is too dark to see ships",
                "Check again by day. If it is day, look for a cover on the lens, and at the exposure.",
            ),
        ]
        codec = _CODECS.get(seen.codec, seen.codec)
        return judged(test, f"{width}x{height} {codec}, {fps:.1f} frames/s, keyframes {gap} apart", doubts)


def _convert_to_bgr(frame: av.VideoFrame) -> Image:
    return frame.to_ndarray(format="bgr24")
