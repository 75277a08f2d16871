"""Work that other threads ask of the station's thread."""

import queue
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from riverlens.web.attendant import BusyError

_MOST_WAITING = 8
_PATIENCE_S = 15.0


class Errands:
    def __init__(self, patience_s: float = _PATIENCE_S) -> None:
        self._waiting = queue.Queue[tuple[Callable[[], Any], Future[Any]]](_MOST_WAITING)
        self._patience_s = patience_s

    def ask[Result](self, errand: Callable[[], Result]) -> Result:
        """Waits for its answer, or its exception. One that is given up is never run."""
        answer, busy = Future[Result](), BusyError("The station is busy, and nothing was changed. Try again.")
        try:
            self._waiting.put_nowait((errand, answer))
        except queue.Full:
            raise busy from None
        wait([answer], self._patience_s)
        if answer.cancel():
            raise busy
        return answer.result()

    def run_one(self, wait_s: float = 0.0) -> None:
        """Only one, so that a frame never waits behind several."""
        try:
            errand, answer = self._waiting.get(timeout=max(wait_s, 0.0))
        except queue.Empty:
            return
        if answer.set_running_or_notify_cancel():
            try:
                answer.set_result(errand())
            except Exception as error:
                answer.set_exception(error)
