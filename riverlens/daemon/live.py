"""`riverlens run`: the station on real devices and the wall clock."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from riverlens.core.clock import SteadyClock, now
from riverlens.core.errors import InferenceError
from riverlens.core.site import Site
from riverlens.core.worker import stop_together
from riverlens.daemon.bulletin import forward
from riverlens.daemon.duty import Duty, Line
from riverlens.daemon.health import source_states
from riverlens.daemon.live_head import LiveHead
from riverlens.daemon.logbook import Event, Logbook
from riverlens.daemon.relay import Relay
from riverlens.daemon.settings import SiteSettings
from riverlens.daemon.station import Station
from riverlens.daemon.steering import SteeringPhotographer
from riverlens.daemon.watchdog import Watchdog
from riverlens.inference.networks import Networks
from riverlens.publish.mqtt import Publisher
from riverlens.store.tenancy import station_store
from riverlens.video.freeze import Freeze
from riverlens.video.live import LiveVideo
from riverlens.web.server import require_password

log = logging.getLogger(__name__)

_WAIT_S = 0.25
_MOST_WAITING_LINES = 10_000


def run(site: Site, site_file: Path, stop: threading.Event, on_event: Callable[[Event], None]) -> None:
    """Returns when `stop` is set, or when a video file has played to its end.

    If it raises, the process must exit. The threads are left running, so that the broker sends the last will.
    """
    require_password(site.web)
    watchdog = Watchdog()
    with SteadyClock() as clock:
        while not stop.is_set() and _serve(site, site_file, stop, on_event, watchdog, clock):
            log.info("Starting over, with the restored store.")


def _serve(
    site: Site,
    site_file: Path,
    stop: threading.Event,
    on_event: Callable[[Event], None],
    watchdog: Watchdog,
    clock: SteadyClock,
) -> bool:
    """Returns whether a restored store waits to be taken up."""
    devices, folder = _Devices(site), site.station.data_dir
    publisher = Publisher(site.mqtt, site.station.id, folder) if site.mqtt else None

    def announce(event: Event) -> None:
        forward(publisher, event)
        on_event(event)

    with station_store(folder) as store:
        networks, head = Networks.load(site.models, folder), devices.head
        logbook = Logbook(store, "live", site.station.id, announce)
        photographer = SteeringPhotographer(head, site, logbook, networks.detector) if head else None
        station = Station(site, networks, logbook, photographer, bool(site.ais.sources))
        station.freeze = Freeze(may_be_synthetic="://" not in site.global_camera.require_url())
        clock.follow()
        duty = Duty(station, publisher, SiteSettings(site_file, os.environ), now())
        _log_start(station)
        others = devices.relay, *devices.relay.feeds, head, devices.video, duty.attendant.server(site.web)
        for worker in (workers := [worker for worker in (publisher, *others) if worker]):
            worker.start()
        try:
            while not (stop.is_set() or devices.video.finished or duty.caretaker.restore_waits):
                if not devices.video.stuck:
                    watchdog.beat()
                _turn(duty, devices, clock)
        except InferenceError:
            duty.fail(now())
            raise
        if not duty.caretaker.restore_waits:
            watchdog.stopping()
        duty.stop(now())
        stop_together(workers)
    watchdog.stopped()
    log.info("Stopped. AIS: %s.", duty.tally)
    return duty.caretaker.restore_waits


class _Devices:
    def __init__(self, site: Site) -> None:
        camera, folder = site.global_camera, site.station.data_dir
        self.video = LiveVideo("global camera", camera.require_url(), camera.trust_store)
        self.head = LiveHead(site.local_camera, folder, self.video) if site.local_camera else None
        self.lines: deque[Line] = deque(maxlen=_MOST_WAITING_LINES)
        self.relay = Relay(folder, site.ais.sources, lambda *line: self.lines.append(line))


def _turn(duty: Duty, devices: _Devices, clock: SteadyClock) -> None:
    station, video, lines, feeds = duty.station, devices.video, devices.lines, devices.relay.feeds
    if step_s := clock.follow():
        video.start_over()
        lines.clear()
        duty.clock_stepped(now() - step_s, now())
    duty.attendant.attend(now())
    frame = video.take(_WAIT_S)
    if len(lines) == lines.maxlen or any(feed.flooded for feed in feeds):
        station.ais.missed(now())
    duty.hear(lines.popleft() for _ in range(len(lines)))
    if not duty.see([*video.skipped(frame), frame] if frame else (), now()):
        return
    video.doubt(station.picture_problem)
    problems = {
        "global_camera": video.problem or station.picture_problem,
        "ais": "; ".join(f"{feed.name}: {feed.trouble}" for feed in feeds if feed.trouble) or None,
    }
    problems = duty.report(time := now(), problems)
    devices.relay.report(time, source_states(station, time, problems))


def _log_start(station: Station) -> None:
    log.info(
        "Station %s runs on %s, with its store in %s.",
        station.site.station.id,
        station.networks.backend,
        station.site.station.data_dir,
    )
    for name, source in source_states(station, now(), {}).items():
        if source.state == "missing":
            log.info("No %s: %s.", name.replace("_", " "), source.detail)
    if not station.site.mqtt:
        log.info("No broker: the site has no [mqtt], so events wait in the store.")
