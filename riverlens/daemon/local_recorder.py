"""The local camera's part of a recording: its stream, and where the head says that it points. It sends no move."""

import logging
import math
from contextlib import ExitStack
from pathlib import Path

from riverlens.core.clock import now
from riverlens.core.errors import LoginRefusedError, RiverlensError
from riverlens.core.site import LocalCamera
from riverlens.core.tls import TrustStore
from riverlens.core.worker import Reconnecting
from riverlens.daemon.head_loan import head_is_borrowed
from riverlens.daemon.recording import note_position
from riverlens.daemon.recording_privacy import PrivacyFilter
from riverlens.daemon.reel import Reel
from riverlens.ptz.onvif_client import OnvifClient
from riverlens.video.live import open_stream

log = logging.getLogger(__name__)

_POLL_S = 0.25
_AT_REST_EVERY_S = 1.0
_LOAN_POLL_S = 0.1
_AFTER_LOAN_S = 5.0
"""For the head to come back, and for the pictures on their way to arrive."""


class LocalRecorder(Reconnecting):
    def __init__(
        self, camera: LocalCamera, data_dir: Path, folder: Path, reel: Reel, privacy_filter: PrivacyFilter
    ) -> None:
        super().__init__("Recording the head's positions")
        self._camera, self._folder, self._reel = camera, folder, reel
        self._loans = _Loans(data_dir)
        self._privacy_filter = privacy_filter
        self._filming = False
        self._has_warned = False
        self._threads = ExitStack()

    def run(self) -> None:
        with self._loans, self._privacy_filter, self._threads:
            super().run()

    def serve(self) -> None:
        try:
            client = OnvifClient(self._camera)
        except RiverlensError as error:
            if not isinstance(error, LoginRefusedError):  # a wrong password is not tried twice
                self._film(self._camera.url)
            raise
        try:
            self._film(client.stream_url)
        except RiverlensError as error:
            log.warning("The local camera is not recorded: %s", error)
            self.stopping.set()
        noted = read = -math.inf
        last = None
        while not self.stopping.is_set():
            asked = now()
            position = client.position()
            time = (asked + now()) / 2
            self.working()
            if position:
                self._privacy_filter.add_position(time, position)
            elif self._privacy_filter.get_delay_s() and not self._has_warned:
                self._has_warned = True
                log.warning(
                    "The head reports no position, so it may face a no-look zone. It is not recorded meanwhile."
                )
            if last and position != last and read != noted:
                note_position(self._folder, read, last)  # the last moment at rest dates the start of the move
            if position and (position != last or abs(time - noted) >= _AT_REST_EVERY_S):
                note_position(self._folder, noted := time, position)
            read, last = time, position
            self.stopping.wait(min(asked + _POLL_S - now(), _POLL_S))

    def _film(self, url: str | None) -> None:
        if url and not self._filming:
            self._filming = True
            if "://" in url:
                film = _Film(
                    self._camera.signed(url), self._camera.trust_store, self._reel, self._loans, self._privacy_filter
                )
                self._threads.enter_context(film)
            else:
                log.warning("local_camera.url is a file, so it is not recorded.")


class _Loans(Reconnecting):
    """A borrowed head may be searching past people's homes. This watches even while no picture comes."""

    def __init__(self, data_dir: Path) -> None:
        super().__init__("Watching who has the head")
        self._data_dir, self._last_borrowed = data_dir, -math.inf

    def hide(self, time: float) -> bool:
        if head_is_borrowed(self._data_dir):
            self._last_borrowed = now()
            return True
        return time < self._last_borrowed + _AFTER_LOAN_S

    def serve(self) -> None:
        hiding = False
        while not self.stopping.wait(_LOAN_POLL_S):
            was_hiding, hiding = hiding, self.hide(now())
            if hiding and not was_hiding:
                log.info("The head is being checked or calibrated. Its picture is left out meanwhile.")


class _Film(Reconnecting):
    def __init__(
        self, url: str, trust_store: TrustStore, reel: Reel, loans: _Loans, privacy_filter: PrivacyFilter
    ) -> None:
        super().__init__("Recording the local camera")
        self._url, self._reel, self._loans = url, reel, loans
        self._trust_store = trust_store
        self._privacy_filter = privacy_filter

    def serve(self) -> None:
        with open_stream(self._url, self._trust_store) as source:
            for _ in self._reel.copy(source, self._is_hidden, self._privacy_filter.get_delay_s):
                self.working()
                if self.stopping.is_set():
                    return
        raise RiverlensError("its stream ended")

    def _is_hidden(self, frame_time: float) -> bool:
        return self._loans.hide(frame_time) or self._privacy_filter.is_hidden(frame_time)
