"""A thread that keeps one device connected."""

import logging
import threading
import time
from collections.abc import Sequence
from types import TracebackType
from typing import Self

from riverlens.core.errors import LoginRefusedError, RiverlensError

log = logging.getLogger(__name__)

RETRY_S = 2.0
"""Safe after a refused login too: `LoginGuard` decides which tries reach the camera."""
_JOIN_S = 1.0


class Reconnecting(threading.Thread):
    """Runs `serve` again whenever it ends or fails. As a context manager it starts and stops the thread."""

    failures: tuple[type[Exception], ...] = (OSError,)
    """What the device's faults raise. Anything else is a bug, and is logged with its traceback."""

    def __init__(self, name: str, quiet: bool = False) -> None:
        """`quiet` is for an owner that reports `problem` itself."""
        super().__init__(name=name, daemon=True)
        self.stopping = threading.Event()
        self.problem: str | None = None
        self.retry_s = RETRY_S
        """`serve` may lengthen it."""
        self._quiet = quiet

    def serve(self) -> None:
        raise NotImplementedError

    def working(self) -> None:
        if self.problem:
            log.info("%s works again", self.name)
            self.problem = None

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                self.serve()
            except Exception as error:
                self._failed(error)
            self.stopping.wait(self.retry_s)

    def _failed(self, error: Exception) -> None:
        if isinstance(error, LoginRefusedError):
            problem, message = error.problem, str(error)
        else:
            problem = str(error) or type(error).__name__
            message = f"{problem} (trying again in {self.retry_s:.0f} s)"
        if problem != self.problem and not self._quiet:
            is_bug = not isinstance(error, (RiverlensError, *self.failures))
            log.warning("%s: %s", self.name, message, exc_info=is_bug)
        self.problem = problem

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        stop_together([self])


def stop_together(workers: Sequence[Reconnecting]) -> None:
    """A device that hangs is not waited for."""
    deadline = time.monotonic() + _JOIN_S
    for worker in workers:
        worker.stopping.set()
    for worker in workers:
        worker.join(deadline - time.monotonic())
