"""The local camera behind two threads, so that the station never waits for it."""

import math
import queue
import time
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from riverlens.core.clock import from_monotonic, now
from riverlens.core.errors import LoginRefusedError, RiverlensError
from riverlens.core.events import SourceState
from riverlens.core.site import LocalCamera
from riverlens.core.worker import Reconnecting
from riverlens.daemon.head_loan import borrow_head, head_is_borrowed
from riverlens.daemon.steering import Survey
from riverlens.daemon.surveying import carry_out
from riverlens.ptz.head import Limits, Position
from riverlens.ptz.looking import Sight
from riverlens.ptz.mapping import HeadMapping
from riverlens.ptz.onvif_client import OnvifClient
from riverlens.video.frames import Frame
from riverlens.video.live import LiveVideo

_TICK_S, _POLL_S = 0.25, 0.5
_STALE_ORDER_S = 2.0
"""By then the ship has moved on."""
_STALE_FRAME_S, _VIDEO_WAIT_S = 5.0, 15.0
_CLOCK_STEP_S = 3.0
"""Less than the station's clock ever jumps by, and more than it slews by during a survey."""


class LiveHead(Reconnecting):
    def __init__(self, camera: LocalCamera, data_dir: Path, wide: LiveVideo, quiet: bool = False) -> None:
        """`wide` is the global camera, which a survey needs."""
        super().__init__("local camera", quiet)
        self._camera, self._data_dir, self._wide = camera, data_dir, wide
        self._orders: queue.SimpleQueue[tuple[float, Position]] = queue.SimpleQueue()
        self._survey: tuple[Survey, Future[HeadMapping]] | None = None
        self._position: Position | None = None
        self.limits = Limits()
        self._polled, self._borrowed = -math.inf, False
        self._video = self._stream(camera.url) if camera.url and "://" not in camera.url else None
        self._threads = ExitStack()

    @property
    def state(self) -> SourceState:
        if problem := self.problem or (self._video and self._video.problem):
            return SourceState(state="lost", detail=problem)
        if not (self._video and self._video.newest):
            return SourceState(state="starting")
        if not _is_fresh(self._video):
            return SourceState(state="lost", detail="no picture")
        if self._borrowed:
            return SourceState(state="starting", detail="another riverlens is calibrating or checking it")
        at = self._position
        return SourceState(state="ok", detail=at and f"pan {at.pan:.4f}, tilt {at.tilt:.4f}, zoom {at.zoom:.4f}")

    def move(self, position: Position) -> None:
        self._orders.put((time.monotonic(), position))

    def position(self) -> Position | None:
        return self._position

    def frames(self) -> list[Frame]:
        return self._video.recent() if self._video else []

    def survey(self, steps: Survey) -> Future[HeadMapping]:
        self._survey = steps, (future := Future[HeadMapping]())
        return future

    def run(self) -> None:
        with self._threads:
            super().run()

    def serve(self) -> None:
        client = OnvifClient(self._camera)
        self.limits = client.limits
        # The stream is opened only after ONVIF has taken the login, so a wrong password is not tried twice.
        self._video = self._video or self._stream(client.stream_url)
        if self._video.ident is None:
            self._threads.enter_context(self._video)
        while not self.stopping.is_set():
            self._poll(client)
            self.working()
            self._borrowed = head_is_borrowed(self._data_dir)
            with suppress(queue.Empty):
                given, order = self._orders.get(timeout=_TICK_S)
                if self._orders.empty() and time.monotonic() - given < _STALE_ORDER_S and not self._borrowed:
                    client.move(order)
            if asked := self._survey:
                self._survey = None
                self._carry_out(client, *asked)

    def _stream(self, url: str) -> LiveVideo:
        camera = self._camera
        return LiveVideo("local camera's stream", camera.signed(url), camera.trust_store, keep_recent=True)

    def _poll(self, client: OnvifClient) -> None:
        if time.monotonic() - self._polled >= _POLL_S:
            self._position, self._polled = client.position(), time.monotonic()

    def _carry_out(self, client: OnvifClient, steps: Survey, future: Future[HeadMapping]) -> None:
        sight_at = partial(self._sight_at, client, from_monotonic(0))
        try:
            with borrow_head(self._data_dir):
                future.set_result(carry_out(steps(client.limits), client.move, sight_at))
        except Exception as error:
            future.set_exception(
                error if isinstance(error, RiverlensError) else RiverlensError(f"It failed: {error!r}")
            )
            if isinstance(error, LoginRefusedError) or not isinstance(error, RiverlensError):
                raise

    def _sight_at(self, client: OnvifClient, booted: float, moment: float) -> Sight:
        if abs(from_monotonic(0) - booted) > _CLOCK_STEP_S:
            raise RiverlensError("The clock was set while the local camera was being calibrated. Try again.")
        self.stopping.wait(moment - now())
        self._poll(client)
        deadline = time.monotonic() + _VIDEO_WAIT_S
        for video in self._video, self._wide:
            while video and not _is_fresh(video) and not self.stopping.wait(_TICK_S):
                if time.monotonic() > deadline:
                    raise RiverlensError(f"{video.name}: {video.problem or 'no picture'}. Try `riverlens check`.")
        if self.stopping.is_set() or not (self._video and self._video.newest and self._wide.newest):
            raise RiverlensError("Calibrating the local camera was interrupted.")
        return Sight(now(), self._video.newest, self._wide.newest, self._position)


def _is_fresh(video: LiveVideo) -> bool:
    return video.newest is not None and now() - video.newest.time < _STALE_FRAME_S
