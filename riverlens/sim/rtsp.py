"""Video served over RTSP by MediaMTX, on loopback."""

import itertools
import json
import math
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2

from riverlens.core.boxes import Image
from riverlens.core.clock import iso, now
from riverlens.core.errors import RiverlensError

_START_S = 10.0
_REORDER_TICKS = 32
_SHIMMER_LEVELS = 3.0
"""Of 255: the amplitude of the water's change in brightness."""
_TCP = {"rtsp_transport": "tcp"}


def find_mediamtx() -> str:
    if program := shutil.which(
        "mediamtx", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    ):
        return program
    raise RiverlensError(
        "Serving RTSP needs MediaMTX. Run `make servers` in the checkout, or put `mediamtx` on the PATH."
    )


@contextmanager
def rtsp_server(port: int, login: tuple[str, str] | None = None, tls: tuple[int, Path] | None = None) -> Iterator[str]:
    """Yields its address. With `login`, reading needs it. `tls` is an RTSPS port and a PEM key and certificate."""
    reader = {"user": login[0], "pass": login[1]} if login else {"user": "any"}
    settings: dict[str, object] = {
        "logLevel": "error",
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            reader | {"permissions": [{"action": "read"}]},
        ],
        "paths": {"all_others": {}},
    }
    if tls:
        settings |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{tls[0]}"}
        settings |= dict.fromkeys(("rtspServerKey", "rtspServerCert"), str(tls[1]))
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "mediamtx.yml").write_text(json.dumps(settings))
        with subprocess.Popen([find_mediamtx()], cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                wait_for_port(port, server)
                yield f"rtsp://127.0.0.1:{port}"
            finally:
                server.terminate()


def wait_for_port(port: int, server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _START_S
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise RiverlensError(f"The server for port {port} did not start. Is the port in use?")


class Encoder:
    """Pictures to a video file or an RTSP address, with a keyframe every two seconds."""

    def __init__(
        self, target: str | Path, size: tuple[int, int], fps: int, codec: str = "libx264", **settings: str
    ) -> None:
        """`settings` are FFmpeg's options for the codec."""
        live = isinstance(target, str)
        self._container = av.open(target, "w", format="rtsp" if live else None, options=_TCP if live else {})
        options = {
            "g": str(2 * fps),
            "threads": "1",
        }
        if codec in ("libx264", "libx265"):
            options["preset"] = "ultrafast" if live else "veryfast"
        if codec == "libx265":
            options["x265-params"] = "log-level=none"
        stream = self._container.add_stream(codec, fps, options | ({"tune": "zerolatency"} if live else {}) | settings)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.pix_fmt = "yuv420p"
        self._stream, self._fps = stream, fps

    def add(self, image: Image, index: int) -> None:
        frame = av.VideoFrame.from_ndarray(image, "bgr24")
        frame.pts, frame.time_base = index, Fraction(1, self._fps)
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()


def with_clock(picture: Image, time: float) -> Image:
    """Return `picture` with a burnt-in clock, and a shimmer on the near water so that it is not taken for frozen."""
    picture = picture.copy()
    near_water = picture[round(0.7 * len(picture)) : round(0.8 * len(picture))]
    near_water[:] = cv2.convertScaleAbs(near_water, beta=_SHIMMER_LEVELS * math.sin(time))
    scale = picture.shape[1] / 2000
    return cv2.putText(picture, iso(time)[11:19], (8, round(36 * scale)), 0, scale, (40, 40, 40), 2)


def stream_pictures(encoder: Encoder, picture: Callable[[], Image], fps: int, stop: threading.Event) -> None:
    """In real time; a frame that would be late is skipped."""
    start, index = now(), 0
    while not stop.wait(start + index / fps - now()):
        encoder.add(picture(), index)
        index = max(index + 1, int((now() - start) * fps) + 1)


def stream_file(path: Path, url: str, start: float, every_s: float, stop: threading.Event) -> None:
    """Sends the file's own packets in real time from `start`, and again every `every_s`."""
    with av.open(url, "w", format="rtsp", options=_TCP) as output:
        copy, lap_s, count = None, 0.0, itertools.count()
        while not stop.is_set():
            with av.open(path) as source:
                stream = source.streams.video[0]
                copy, tick_s = copy or output.add_stream_from_template(stream), float(stream.time_base or 1)
                shift = round(lap_s / tick_s) - (stream.start_time or 0)
                for packet in source.demux(stream):
                    if packet.size and (shown := packet.dts if packet.pts is None else packet.pts) is not None:
                        if stop.wait(start + (shift + (packet.dts or 0)) * tick_s - now()):
                            return
                        # RTP carries no decoding time, but the muxer wants one that rises and stays behind.
                        packet.pts, packet.dts, packet.stream = shown + shift + _REORDER_TICKS, next(count), copy
                        output.mux(packet)
            lap_s += every_s
