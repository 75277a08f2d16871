"""Recorded video."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from riverlens.core.clock import parse_time
from riverlens.core.errors import RiverlensError
from riverlens.video.clock_steps import MIN_GAP_S, find_clock_steps
from riverlens.video.coded import CodedVideo
from riverlens.video.frames import Frame
from riverlens.video.name_times import parse_name_time
from riverlens.video.orientation import UPRIGHT, Orientation, read_orientation
from riverlens.video.timestamps import Ticks, estimate_interval, repair_timestamps

log = logging.getLogger(__name__)

_MISSING_END_S = 0.5
"""A file whose frames end this long before its header says they should is cut short."""
MOST_FRAME_PIXELS = 36_000_000
"""8K."""
LONGEST_DAYS = 31
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,dhav,mxf,ogg,ivf,h264,hevc,m4v,mjpeg,yuv4mpegpipe"
"""FFmpeg's names of those that hold their own video. A playlist, whatever it is named, names other files or hosts."""
_RAW_FORMATS = ("h264", "hevc", "mjpeg")
"""Those without timestamps. FFmpeg assumes 25 frames/s unless the codec's headers state a rate."""
_HEADERLESS_FORMATS = ("mpegts", "mpeg")
"""Those whose duration FFmpeg estimates from the first and last timestamps."""
_MIN_FPS = 0.01
_MAX_FPS = 1000.0
FRAME_LIMIT = {"max_pixels": str(MOST_FRAME_PIXELS)}
"""Options for `av.open`, which decodes some frames to learn what they are."""


def limit_frames(stream: av.VideoStream, name: str) -> None:
    """Refuses frames past the limit. If they grow past it later, they decode as damaged ones do."""
    if stream.codec_context.width * stream.codec_context.height > MOST_FRAME_PIXELS:
        raise RiverlensError(
            f"{name} has frames of {stream.codec_context.width}x{stream.codec_context.height}, over the limit of "
            f"{MOST_FRAME_PIXELS / 1e6:g} million pixels. Choose a smaller size."
        )
    stream.codec_context.options = stream.codec_context.options | FRAME_LIMIT


@contextmanager
def _opened(path: Path) -> Iterator[av.container.InputContainer]:
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file", **FRAME_LIMIT}
    with av.open(f"file:{path}", options=options) as container:  # else a name with a colon is an address
        limit_frames(container.streams.video[0], str(path))
        yield container


@dataclass(frozen=True)
class _Scan:
    """What one pass over a file's packets shows."""

    format_name: str
    creation_time: str | None
    size: tuple[int, int]
    orientation: Orientation
    has_b_frames: bool
    stated_fps: float | None
    declared_duration_s: float
    tick_s: float
    ticks: Ticks
    """In decoding order. A packet without a timestamp repeats the one before. Empty if no packet has one."""
    is_stamped: NDArray[np.bool_]
    """Whether each packet has a timestamp of its own."""
    first_tick: int

    @property
    def packet_count(self) -> int:
        return len(self.is_stamped)


def _scan_file(path: Path) -> _Scan:
    with _opened(path) as container:
        stream = container.streams.video[0]
        codec, tick_s = stream.codec_context, float(stream.time_base or 0)
        width, height, has_b_frames = codec.width, codec.height, codec.has_b_frames
        has_rate = stream.guessed_rate and (codec.framerate or container.format.name not in _RAW_FORMATS)
        orientation, timestamps = None, []
        for packet in container.demux(stream):
            if packet.size:
                timestamps.append(packet.pts)
            if orientation is None:  # PyAV exposes the display matrix only on decoded frames
                with suppress(av.FFmpegError):
                    orientation = next(map(read_orientation, packet.decode()), None)
        orientation = orientation or UPRIGHT
        is_stamped = np.array([tick is not None for tick in timestamps], bool)
        own_ticks = np.array([tick for tick in timestamps if tick is not None], np.int64)
        # Matroska gives only the whole file's length, which sound may stretch.
        container_duration_s = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
        return _Scan(
            format_name=container.format.name,
            creation_time=container.metadata.get("creation_time"),
            size=orientation.transform_size(width, height),
            orientation=orientation,
            has_b_frames=has_b_frames,
            stated_fps=float(stream.guessed_rate) if has_rate else None,
            declared_duration_s=(stream.duration or 0) * tick_s or container_duration_s,
            tick_s=tick_s,
            ticks=own_ticks[np.maximum(np.cumsum(is_stamped) - 1, 0)] if len(own_ticks) else own_ticks,
            is_stamped=is_stamped,
            first_tick=stream.start_time or 0,
        )


class VideoFile:
    """Opening one reads all its packets, so a cut file is refused before any of it is used."""

    def __init__(self, path: Path, fps: float | None = None, fps_option: str | None = "--fps") -> None:
        """`fps` replaces the file's frame rate. `fps_option` is the option that sets it, if the command has one."""
        self.path = path
        if fps is not None and not _MIN_FPS <= fps <= _MAX_FPS:
            raise RiverlensError(f"{fps_option} is {fps:g}. Give a frame rate from {_MIN_FPS:g} to {_MAX_FPS:g}.")
        if not path.is_file():
            raise RiverlensError(f"There is no video file {path}. Check the path.")
        scan = None
        with suppress(av.FFmpegError, IndexError):
            scan = _scan_file(path)
        if scan is None or scan.packet_count < 2:
            raise RiverlensError(
                f"{path} is not a video, or is cut short. Copy it again, or give another file; a playlist will not do."
            )
        self._scan, self.size = scan, scan.size
        self._timed = bool(scan.is_stamped.all())
        interval = estimate_interval(scan.ticks)
        measured_fps = 1 / (interval * scan.tick_s) if interval else None
        native_fps = scan.stated_fps or measured_fps or fps
        if not native_fps or (scan.format_name in _RAW_FORMATS and not (scan.stated_fps or fps)):
            command = f"`ffmpeg -r RATE -i {path} -c copy video.mp4`"
            fix = f"Add {fps_option} RATE, with" if fps_option else f"Convert it with {command}, where RATE is"
            raise RiverlensError(f"{path} states no frame rate. {fix} the camera's frames per second.")
        self._frame_s = 1 / native_fps
        self._time_scale = native_fps / fps if fps else 1.0
        self._clock_steps_s: dict[int, float] = {}
        """By the index of the frame after each forward step of the recorder's clock."""
        self._ticks, self._in_turn_s = scan.ticks, list[float]()
        self.duration_s = scan.packet_count * self._frame_s * self._time_scale
        if len(scan.ticks):
            self._build_timeline(interval or self._frame_s / scan.tick_s)
        if self.duration_s > LONGEST_DAYS * 86400:
            raise RiverlensError(f"{path} spans over {LONGEST_DAYS} days, the limit. Split it, or check its times.")

    def find_start(self, zone: tzinfo) -> float | None:
        """Return when the first frame was taken, by the file's name or else its header. None if neither says."""
        start = parse_name_time(self.path.name, zone)
        if start is None and self._scan.creation_time:
            with suppress(RiverlensError):
                return parse_time(self._scan.creation_time, zone)
        return start

    def frames(self, start: float) -> Iterator[Frame]:
        """Every frame, upright and in rising order of time, the first at `start`."""
        offset_s = start
        for index, frame in enumerate(self._read_frames()):
            offset_s -= self._clock_steps_s.get(index, 0.0)
            frame.time += offset_s
            yield frame

    def _build_timeline(self, interval: float) -> None:
        """Repair the timestamps and set the duration. `interval` is between timestamps, in ticks."""
        scan = self._scan
        self._ticks = ticks = repair_timestamps(scan.ticks, interval, scan.tick_s, scan.has_b_frames)
        repaired_count = np.count_nonzero((ticks != scan.ticks) & scan.is_stamped)
        if not (repaired_count and scan.format_name in _HEADERLESS_FORMATS):
            self._require_complete(interval)
        # AVI, and a raw stream put into MP4, time B-frames in the order of decoding.
        if self._timed and scan.has_b_frames and (np.diff(ticks) >= 0).all():
            self._timed, self._in_turn_s = False, (ticks * scan.tick_s).tolist()
        first_tick = int(ticks.min()) if repaired_count else max(scan.first_tick, int(ticks.min()))
        tick_s = scan.tick_s * self._time_scale
        if np.diff(np.sort(ticks)).max(initial=0) * tick_s > MIN_GAP_S:
            interval_s = interval * tick_s
            self._clock_steps_s = dict(find_clock_steps(self._read_frames(), interval_s))
        span_s = float(ticks.max() - first_tick) * tick_s + self._frame_s * self._time_scale
        self.duration_s = span_s - sum(self._clock_steps_s.values())
        if repaired_count or self._clock_steps_s:
            log.warning(
                "%s has damaged timestamps, or joins several recordings. It is read as continuous there; "
                "if time passed at a join, replay each recording separately.",
                self.path,
            )

    def _require_complete(self, interval: float) -> None:
        scan = self._scan
        # An MPEG clock that wraps round begins below zero.
        end_tick = max(scan.ticks.max(), self._ticks.max()) - min(scan.first_tick, 0)
        end_s = end_tick * scan.tick_s + self._frame_s
        mean_interval_s = np.ptp(self._ticks) * scan.tick_s / scan.packet_count
        if end_s < scan.declared_duration_s - max(_MISSING_END_S, 2 * mean_interval_s, 2 * interval * scan.tick_s):
            raise RiverlensError(
                f"{self.path} is cut short: it has {end_s:.1f} s of its {scan.declared_duration_s:.1f} s. "
                "Copy it again."
            )

    def _read_frames(self) -> Iterator[Frame]:
        """Yield the frames with times from 0, before clock steps are removed."""
        zero_s: float | None = None
        shown_s, in_turn_s = -self._frame_s, iter(self._in_turn_s)

        def stamp(time_s: float | None) -> float:
            nonlocal zero_s, shown_s
            shown_s += self._frame_s
            if (time_s := next(in_turn_s, time_s)) is not None:
                zero_s = time_s - shown_s if zero_s is None else zero_s
                shown_s = time_s - zero_s
            return shown_s * self._time_scale

        last_time: float = -math.inf
        with _opened(self.path) as container:
            video = CodedVideo(container, orientation=self._scan.orientation, timestamps=map(int, self._ticks))
            for frame in video.frames(stamp, self._timed):
                if frame.time > last_time and (last_time > -math.inf or frame.decode()):
                    last_time = frame.time
                    yield frame
        if last_time == -math.inf:
            raise RiverlensError(f"No frame of {self.path} can be decoded. Copy it again, or give another file.")
