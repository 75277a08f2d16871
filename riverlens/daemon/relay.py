"""A running station holds the UDP and serial AIS sources, so it passes on what it hears through a Unix socket.

The socket only sends, one JSON value a line: a `Status`, the recent `Line`s, a `Status` again to mark their end,
and from then on each new `Line`, with a `Status` every second.
"""

import json
import os
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from riverlens.ais.feeds import Feed
from riverlens.core.clock import now
from riverlens.core.events import SourceState
from riverlens.core.urls import redacted
from riverlens.core.worker import Reconnecting
from riverlens.tracking.fleet import FORGET_S

FILE_NAME = "station.sock"
_MOST_LINES = 50_000
"""Of the backlog, and of what waits for one reader: 15 minutes at 55 lines a second, more than a receiver can hear."""
_MOST_READERS = 8
_POLL_S, _STATUS_EVERY_S = 0.1, 1.0
_STUCK_S = 10.0
"""A reader that takes nothing for this long is dropped."""


class Line(NamedTuple):
    source: str
    """Its address, with no login."""
    text: str
    time: float


class Status(BaseModel):
    started: float
    judged: float
    """When `sources` was last brought up to date."""
    sources: dict[str, SourceState]
    """As in `health`."""
    feeds: dict[str, str | None]
    """The AIS sources that the station holds, and what is wrong with each."""


@contextmanager
def address_in(data_dir: Path) -> Iterator[str]:
    """A socket's path holds 108 bytes, so the folder is named by a descriptor."""
    folder = os.open(data_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{FILE_NAME}"
    finally:
        os.close(folder)


class Relay(Reconnecting):
    """Start it only as the data folder's sole writer. Each reader has its own thread, so none can delay the station."""

    def __init__(self, data_dir: Path, urls: Iterable[str], on_line: Callable[[str, str, float], None]) -> None:
        super().__init__(f"The socket for `check` and `record` in {data_dir}")
        self.feeds = [Feed(url, self._hear) for url in urls]
        """For the station to start. Their lines go to `on_line` as well."""
        self._data_dir, self._on_line = data_dir, on_line
        self._started_at = now()
        self._sources: tuple[float, dict[str, SourceState]] = self._started_at, {}
        self._backlog: deque[Line] = deque(maxlen=_MOST_LINES)
        self._readers: dict[socket.socket, deque[Line]] = {}
        self._lock = threading.Lock()

    def report(self, time: float, sources: dict[str, SourceState]) -> None:
        self._sources = time, sources

    def serve(self) -> None:
        path = self._data_dir / FILE_NAME
        path.unlink(missing_ok=True)  # a killed station leaves it behind
        with socket.socket(socket.AF_UNIX) as server:
            with address_in(self._data_dir) as address:
                server.bind(address)
            try:
                path.chmod(0o666)  # connecting counts as writing; the folder's own rights decide who may
                server.listen()
                server.settimeout(_POLL_S)
                self.working()
                while not self.stopping.is_set():
                    with suppress(TimeoutError):
                        self._admit(server.accept()[0])
            finally:
                path.unlink(missing_ok=True)

    def _hear(self, url: str, text: str, time: float) -> None:
        self._on_line(url, text, time)
        line = Line(redacted(url), text, time)
        with self._lock:
            for lines in (self._backlog, *self._readers.values()):
                lines.append(line)
            while abs(time - self._backlog[0].time) > FORGET_S:
                self._backlog.popleft()

    def _admit(self, link: socket.socket) -> None:
        with self._lock:
            if len(self._readers) >= _MOST_READERS:
                link.close()
                return
            self._readers[link] = self._backlog.copy()
        threading.Thread(target=self._tell, args=(link,), daemon=True).start()

    def _tell(self, link: socket.socket) -> None:
        waiting, status_due = self._readers[link], 0.0
        link.settimeout(_STUCK_S)
        with link, suppress(OSError):
            link.sendall(self._status())
            while not self.stopping.is_set():
                for _ in range(len(waiting)):
                    link.sendall(f"{json.dumps(waiting.popleft())}\n".encode())
                if time.monotonic() >= status_due:
                    link.sendall(self._status())
                    status_due = time.monotonic() + _STATUS_EVERY_S
                self.stopping.wait(_POLL_S)
        with self._lock:
            del self._readers[link]

    def _status(self) -> bytes:
        judged, sources = self._sources
        feeds = {redacted(feed.url): feed.problem for feed in self.feeds}
        status = Status(started=self._started_at, judged=judged, sources=sources, feeds=feeds)
        return f"{status.model_dump_json()}\n".encode()
