"""A site's AIS for a command other than `run`: from the running station, or else from the sources themselves."""

import json
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from riverlens.ais.feeds import Feed
from riverlens.core.errors import RiverlensError
from riverlens.core.site import Site
from riverlens.core.urls import redacted
from riverlens.core.worker import Reconnecting
from riverlens.daemon.relay import FILE_NAME, Line, Status, address_in

_MUTE_S = 5.0
"""A station sends its status every second."""
_POLL_S = 0.05


class Tap(Reconnecting):
    """Calls `on_line` from its own threads, first with what a running station has heard lately.

    A station that starts meanwhile is handed the sources, and they are taken back when it stops.
    """

    failures = (OSError, ValueError)

    def __init__(self, site: Site, on_line: Callable[[Line], None]) -> None:
        super().__init__("The running station", quiet=True)
        self.station: Status | None = None
        """None while none runs."""
        self.sources = {redacted(url): url for url in site.ais.sources}
        self._data_dir, self._on_line = site.station.data_dir, on_line
        self._feeds: dict[str, Feed] = {}
        self._newest: dict[str, float] = {}
        self._asked = threading.Event()

    def settle(self) -> None:
        """Waits until a station's backlog is in, and each source that no station holds has opened or failed."""
        self._asked.wait()
        while not all(feed.opened or feed.problem for feed in self._feeds.copy().values()):
            time.sleep(_POLL_S)

    def problem_with(self, source: str) -> str | None:
        if feed := self._feeds.get(source):
            return feed.problem
        return station.feeds.get(source) if (station := self.station) else self.problem

    def run(self) -> None:
        super().run()
        self._leave(self.sources)

    def serve(self) -> None:
        try:
            self._follow()
            self.station = self.problem = None
            self._leave(())
        except (OSError, ValueError) as error:
            self.station = None
            self._leave(self.sources)  # a station that cannot be asked may still need them
            self.problem = f"{self._data_dir / FILE_NAME} cannot be read ({getattr(error, 'strerror', None) or error})"
            raise RiverlensError(self.problem) from None
        finally:
            self._asked.set()

    def _follow(self) -> None:
        """Returns when no station runs."""
        known = self._newest.copy()
        for item in _told(self._data_dir):
            if self.stopping.is_set():
                return
            if isinstance(item, Status):
                if self.station:
                    self._asked.set()
                self.station, self.problem = item, None
                self._leave(item.feeds)
            elif item.source in self.sources and item.time > known.get(item.source, 0.0):
                self._hear(*item)

    def _leave(self, held: Collection[str]) -> None:
        """Leaves these sources alone, and opens the others."""
        for source, url in self.sources.items():
            if source in held or self.stopping.is_set():
                if feed := self._feeds.pop(source, None):
                    feed.__exit__(None, None, None)
            elif source not in self._feeds:
                self._feeds[source] = Feed(url, self._hear, quiet=True).__enter__()

    def _hear(self, url: str, text: str, time: float) -> None:
        line = Line(redacted(url), text, time)
        self._newest[line.source] = time
        self._on_line(line)


def _told(data_dir: Path) -> Iterator[Status | Line]:
    """Nothing if no station runs, though a killed one has left its socket."""
    with socket.socket(socket.AF_UNIX) as link, suppress(FileNotFoundError, NotADirectoryError, ConnectionError):
        link.settimeout(_MUTE_S)
        with address_in(data_dir) as address:
            link.connect(address)
        with link.makefile("rb") as rows:
            for row in rows:
                if row.endswith(b"\n"):
                    yield Status.model_validate_json(row) if row.startswith(b"{") else Line(*json.loads(row))
