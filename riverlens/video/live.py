"""A camera's stream, of which only the newest frames are kept."""

import math
import os
import ssl
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from urllib.parse import urlsplit

import av
from av.error import HTTPForbiddenError, HTTPUnauthorizedError

from riverlens.core.clock import from_monotonic, now
from riverlens.core.errors import RiverlensError
from riverlens.core.login_guard import LoginGuard, Refusal
from riverlens.core.tls import SYSTEM_TRUST_STORE, TrustStore
from riverlens.core.urls import login_of, port_of, redacted
from riverlens.core.worker import Reconnecting
from riverlens.video.coded import CodedVideo
from riverlens.video.files import FRAME_LIMIT, VideoFile, limit_frames
from riverlens.video.frames import Frame
from riverlens.video.tls_tunnel import open_tunnel

_OPEN_S, _READ_S = 8.0, 3.0
_DRIFT = 0.001
"""How much slower than ours a camera's clock may run: 1 ms a second."""
_RESTAMP_S = 5.0
"""A frame that seems this late shows a jump in the camera's timestamps."""
_FRAMELESS_S, FIRST_FRAME_S = 4.0, 75.0
"""Packets that give no frame for this long are of another codec, or garbage. The first keyframe may take a minute."""
_FRUITLESS_PACKETS = 3
"""After that time, since a stream that merely paused gives a frame again at once."""
_SETTLE_S, _DOUBT_EVERY_S = 4.0, 60.0
"""A stream whose pictures are of no use is opened again once it is this old; and if that does not help, this often."""
_STUCK_S = 120.0
"""Longer than a name takes to look up, a login to get its turn, and a stream to time out."""
_RECENT_S, _RECENT_FPS = 2.0, 8.0
"""Enough to see a head settle and to pick a sharp frame; 16 pictures of 1080p take 50 MB as YUV."""
_WATCHED_S = 0.75
"""After the recent frames were asked for, new ones are decoded as they come for this long, to be ready next time."""
_YIELDING = 10
"""The niceness of that decoding. On a single core it would else double the time that the station takes over a frame."""
_UNTAKEN_S, _MOST_UNTAKEN = 0.3, 20
"""A frame that has waited this long behind the newest is dropped."""
_SKIPPED_EVERY_S, _MOST_SKIPPED = 10.0, 30
"""But for a few. Ships can be followed across steps this long, while a ferry's correction may take a minute."""


@contextmanager
def open_stream(url: str, trust_store: TrustStore = SYSTEM_TRUST_STORE) -> Iterator[av.container.InputContainer]:
    """An RTSP stream. FFmpeg's errors quote the address with its password, so they are reworded."""
    try:
        with _secure_stream(url, trust_store) as (target, options), _logged_in(url, target, options) as container:
            if not container.streams.video:
                raise RiverlensError(f"{redacted(url)} has no video. Check the stream's path.")
            limit_frames(container.streams.video[0], redacted(url))
            yield container
    except av.ExitError:
        raise RiverlensError(f"{redacted(url)} sent nothing for {_READ_S:.0f} s") from None
    except av.FFmpegError as error:
        raise RiverlensError(f"{redacted(url)}: {error.strerror}") from None


@contextmanager
def _secure_stream(url: str, trust_store: TrustStore) -> Iterator[tuple[str, dict[str, str]]]:
    """Verify the certificate of an `rtsps://` URL. Yields the URL that FFmpeg must open, and its TLS options."""
    parts = urlsplit(url)
    if parts.scheme != "rtsps":
        yield url, {}
        return
    try:
        fingerprint = trust_store.verify_server(url)
    except OSError as error:
        raise RiverlensError(f"{redacted(url)}: {error.strerror or 'the TLS handshake timed out'}") from None
    if fingerprint:
        with open_tunnel(parts.hostname or "", port_of(url), fingerprint) as port:
            credentials, separator, _ = parts.netloc.rpartition("@")
            yield parts._replace(scheme="rtsp", netloc=f"{credentials}{separator}127.0.0.1:{port}").geturl(), {}
    else:
        ca_file = trust_store.ca_file or ssl.get_default_verify_paths().cafile
        yield url, {"tls_verify": "1"} | ({"ca_file": str(ca_file)} if ca_file else {})


def _logged_in(url: str, target_url: str, tls_options: dict[str, str]) -> av.container.InputContainer:
    """FFmpeg asks once with no login and once with it, so a refusal is one failed login."""
    options = {
        "rtsp_transport": "tcp",
        "allowed_media_types": "video",
        "timeout": str(int(_READ_S * 1e6)),
        "analyzeduration": "500000",
        **FRAME_LIMIT,
        **tls_options,
    }
    with LoginGuard(url, login_of(url), "Correct the camera's username and password in the site file.").attempt():
        try:
            return av.open(target_url, options=options, timeout=(_OPEN_S, _READ_S))
        except (HTTPUnauthorizedError, HTTPForbiddenError):
            raise Refusal from None


class Stamper:
    """Puts a stream's own timestamps on our clock. The frame that came soonest sets the offset, so jitter drops out."""

    def __init__(self) -> None:
        self._offset_s = float("inf")
        self._arrived = 0.0

    def stamp(self, stream_s: float | None, arrived: float) -> float:
        if stream_s is None:
            return arrived
        drifted_s = self._offset_s + _DRIFT * (arrived - self._arrived)
        late_s = arrived - stream_s - drifted_s
        self._offset_s, self._arrived = (drifted_s if 0 <= late_s < _RESTAMP_S else arrived - stream_s), arrived
        return stream_s + self._offset_s


class LiveVideo(Reconnecting):
    """An RTSP stream, or a file played once in real time."""

    def __init__(
        self, name: str, url: str, trust_store: TrustStore = SYSTEM_TRUST_STORE, keep_recent: bool = False
    ) -> None:
        super().__init__(name)
        self.newest: Frame | None = None
        self.finished = False
        """The file has played to its end."""
        self._url, self._trust_store = url, trust_store
        self._file = None if "://" in url else VideoFile(Path(url), fps_option=None)
        self._arrived, self._untaken = threading.Condition(), deque[Frame](maxlen=_MOST_UNTAKEN)
        self._skipped, self._next_skipped = deque[Frame](maxlen=_MOST_SKIPPED), math.inf
        self._keep_recent = keep_recent
        self._recent: deque[Frame] = deque(maxlen=round(_RECENT_S * _RECENT_FPS) + 1)
        self._watched = -math.inf
        self._stirred = self._opened = monotonic()
        self._doubted, self._doubt = -math.inf, ""

    @property
    def stuck(self) -> bool:
        """Its thread hangs where no timeout reaches."""
        return not self._file and self.is_alive() and monotonic() - self._stirred > _STUCK_S

    def doubt(self, problem: str | None) -> None:
        """Its frames are frozen, or cannot be decoded. A new connection may cure that. None says that they are not."""
        if problem is None:
            self._doubted = -math.inf
        elif not self.problem and monotonic() > max(self._opened + _SETTLE_S, self._doubted + _DOUBT_EVERY_S):
            self._doubted, self._doubt = monotonic(), problem

    def start_over(self) -> None:
        """The clock has jumped, so the frames that wait have the wrong times."""
        with self._arrived:
            self._untaken.clear()
            self._skipped.clear()
            self._next_skipped = math.inf

    def take(self, timeout_s: float) -> Frame | None:
        """The next frame. A taker that falls behind skips to the last few."""
        with self._arrived:
            if not self._arrived.wait_for(lambda: self._untaken, timeout_s):
                return None
            self._next_skipped = self._untaken[0].time + _SKIPPED_EVERY_S
            return self._untaken.popleft()

    def skipped(self, taken: Frame) -> list[Frame]:
        """A few from the time that the taker was away, oldest first. None is so near `taken` as to stand in for it."""
        with self._arrived:
            frames = [frame for frame in self._skipped if taken.time - frame.time > _SKIPPED_EVERY_S / 2]
            self._skipped.clear()
            return frames

    def recent(self) -> list[Frame]:
        """The frames of the last 2 s, oldest first, about 8 a second. Empty without `keep_recent`."""
        self._watched = now()
        with self._arrived:
            return [frame for frame in self._recent if frame.time >= self._watched - _RECENT_S]

    def run(self) -> None:
        if self._keep_recent:
            os.nice(_YIELDING)  # on Linux, for this thread alone
        super().run()

    def serve(self) -> None:
        self._stirred = monotonic()
        for frame in self._played(self._file) if self._file else self._streamed():
            if self.stopping.is_set():
                return
            with self._arrived:
                frame.time = from_monotonic(frame.time)
                self.newest, kept = frame, self._keep_recent and self._keep(frame)
                self._untaken.append(frame)
                while not 0 <= frame.time - self._untaken[0].time < _UNTAKEN_S:
                    if (old := self._untaken.popleft()).time >= self._next_skipped:
                        self._skipped.append(old)
                        self._next_skipped = old.time + _SKIPPED_EVERY_S
                self._arrived.notify()
            self.working()
            if kept and abs(now() - self._watched) < _WATCHED_S:
                frame.decode()

    def _keep(self, frame: Frame) -> bool:
        """The first frame of each eighth of a second, which gives the same rate from any faster stream."""
        while self._recent and self._recent[-1].time > frame.time:  # the clock was set back
            self._recent.pop()
        if is_first := not self._recent or int(frame.time * _RECENT_FPS) > int(self._recent[-1].time * _RECENT_FPS):
            self._recent.append(frame)
        return is_first

    def _played(self, file: VideoFile) -> Iterator[Frame]:
        for frame in file.frames(monotonic()):
            self.stopping.wait(frame.time - monotonic())
            yield frame
        self.finished = True
        self.stopping.set()

    def _streamed(self) -> Iterator[Frame]:
        """On the monotonic clock, as are a file's."""
        stamper, deadline, fruitless = Stamper(), math.inf, 0

        def wanted() -> bool:
            nonlocal fruitless
            self._stirred = monotonic()
            if self._stirred > deadline and (fruitless := fruitless + 1) > _FRUITLESS_PACKETS:
                self._doubt = "its packets give no picture"
            return not (self._doubt or self.stopping.is_set())

        with open_stream(self._url, self._trust_store) as container:
            self._opened, self._doubt, deadline = monotonic(), "", monotonic() + FIRST_FRAME_S
            for frame in CodedVideo(container, wanted).frames(lambda stream_s: stamper.stamp(stream_s, monotonic())):
                yield frame
                deadline, fruitless = monotonic() + _FRAMELESS_S, 0
        if not self.stopping.is_set():
            raise RiverlensError(f"{redacted(self._url)}: {self._doubt or 'the stream ended'}")
