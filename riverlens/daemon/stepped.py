"""The station on its sources' own time, dropping nothing, so that its events repeat."""

import statistics
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from riverlens.core.reports import Heard
from riverlens.core.site import Site
from riverlens.daemon.logbook import Event, Logbook
from riverlens.daemon.station import VIDEO_LOST_S, Station
from riverlens.daemon.view import Finder
from riverlens.inference.networks import Networks
from riverlens.store.store import Store
from riverlens.video.frames import Frame

_MAX_FRAME_INTERVAL_S = 2.5
"""The longest regular interval between frames that still counts as continuous video."""
_INTERVAL_WINDOW = 15
"""The number of recent intervals whose median is the regular one."""


def step_through(
    station: Station, frames: Iterable[Frame], heard: Iterable[Heard], after_frame: Callable[[float], None]
) -> None:
    """`after_frame` is `Station.see`'s. Passages that are open at the end are ended."""
    messages = iter(heard)
    waiting = next(messages, None)
    previous_time: float | None = None
    intervals_s = deque([_MAX_FRAME_INTERVAL_S], maxlen=_INTERVAL_WINDOW)
    for frame in frames:
        gap_start = None
        if previous_time is not None:
            if _is_gap(frame.time - previous_time, intervals_s):
                gap_start = previous_time
                station.go_back(after_frame)
                station.observe("lost_video", gap_start + VIDEO_LOST_S, True, since=gap_start)
            intervals_s.append(frame.time - previous_time)
        while waiting and waiting.time <= frame.time:
            station.ais.hear(waiting)
            if gap_start is not None and waiting.time < frame.time:
                station.wait(waiting.time, gap_start)
            waiting = next(messages, None)
        station.see(frame, after_frame)
        if station.last_picture != frame.time:  # the frame is frozen, or cannot be decoded
            station.wait(frame.time, frame.time)
        previous_time = frame.time
    station.go_back(after_frame)
    station.stop(for_good=True)


def _is_gap(interval_s: float, recent_intervals_s: Iterable[float]) -> bool:
    """Return whether `interval_s` is lost video. A file with a low frame rate may also skip two frames."""
    if interval_s <= VIDEO_LOST_S:
        return False
    return interval_s > VIDEO_LOST_S + 2 * min(statistics.median(recent_intervals_s), _MAX_FRAME_INTERVAL_S)


@contextmanager
def fresh_station(site: Site, on_event: Callable[[Event], None], finder: Finder | None = None) -> Iterator[Station]:
    """A station that knows nothing yet and leaves nothing behind."""
    with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder), uuid.UUID(int=0))) as store:
        logbook = Logbook(store, "replay", site.station.id, on_event)
        yield Station(site, Networks.load(site.models, site.station.data_dir), logbook, None, True, finder)
