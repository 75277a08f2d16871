"""A station on the simulated river, on a virtual clock. It gets pixels, NMEA and SOAP replies, and never the truth."""

import math
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from riverlens.core.errors import RiverlensError
from riverlens.core.events import SourceState
from riverlens.core.site import LocalCamera, Site
from riverlens.daemon import head_memory
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.station import Station
from riverlens.daemon.steering import SteeringPhotographer, Survey
from riverlens.daemon.stepped import step_through
from riverlens.daemon.surveying import carry_out
from riverlens.inference.networks import Networks
from riverlens.ptz.looking import Sight
from riverlens.ptz.mapping import HeadMapping
from riverlens.ptz.onvif_client import OnvifClient
from riverlens.ptz.survey import survey
from riverlens.sim.build import Build
from riverlens.sim.head import Head
from riverlens.sim.local_camera import LocalLens, stamped
from riverlens.sim.onvif_server import PASSWORD, USERNAME, OnvifDevice, soap_server
from riverlens.sim.radio import hear
from riverlens.sim.river import River, frame_times
from riverlens.video.frames import Frame

THRESHOLD = 0.8
"""The likeness that names a simulated hull: about what a station learns in the simulated month."""
GLOBAL_WIDTH = 1280
_LOCAL_FPS = 8
_SET_UP_S = 300.0
"""Before the river's start, for the head to be calibrated."""


def local_camera_keys(address: str) -> dict[str, Any]:
    return {"onvif": address, "username": USERNAME, "password": PASSWORD}


class VirtualRiver:
    def __init__(self, river: River, build: Build = Build(), local_width: int = 1280) -> None:  # noqa: B008
        self.river, self.time = river, river.start - _SET_UP_S
        self.head = Head(lambda: self.time, build, river.seed)
        self.lens = LocalLens(river, self.head, local_width)
        self.view = river.bank.view(GLOBAL_WIDTH)

    @contextmanager
    def onvif(self, **device: Any) -> Iterator[str]:
        with soap_server(OnvifDevice(self.head, **device)) as address:
            yield address

    def calibrate(self, site: Site) -> HeadMapping:
        assert site.local_camera
        return SteppedHead(site.local_camera, self).survey(partial(survey, site, known=None)).result()

    def station(self, site: Site, logbook: Logbook) -> Station:
        camera = site.local_camera
        if camera and not head_memory.recall_mapping(site, logbook.store.recall, (1, 1)):
            head_memory.keep_mapping(site, logbook.store, self.calibrate(site))
        networks, head = Networks.load(site.models, site.station.data_dir), camera and SteppedHead(camera, self)
        photographer = SteeringPhotographer(head, site, logbook, networks.detector) if head else None
        return Station(site, networks, logbook, photographer, has_ais=True)

    def run(self, site: Site, logbook: Logbook) -> Station:
        station = self.station(site, logbook)
        step_through(station, self.frames(site.global_camera.analysis_fps), hear(self.river), lambda time: None)
        return station

    def frames(self, fps: float) -> Iterator[Frame]:
        """Those that fall in a survey are skipped."""
        for time in frame_times(self.river.start, fps, self.river.duration_s):
            if time >= self.time:
                self.time = time
                yield Frame(time, partial(self.river.scenery.picture, self.view, self.river.ships_at(time)))

    def local_frame(self, time: float) -> Frame:
        return Frame(time, partial(self.lens.picture, time))


class SteppedHead(OnvifClient):
    """Real ONVIF calls, which may block because the clock stands still meanwhile."""

    state = SourceState(state="ok")

    def __init__(self, camera: LocalCamera, virtual: VirtualRiver) -> None:
        super().__init__(camera)
        self._virtual = virtual

    def frames(self) -> list[Frame]:
        last = math.floor(self._virtual.time * _LOCAL_FPS)
        return [self._virtual.local_frame(index / _LOCAL_FPS) for index in range(last - _LOCAL_FPS, last + 1)]

    def survey(self, steps: Survey) -> Future[HeadMapping]:
        future = Future[HeadMapping]()
        try:
            future.set_result(carry_out(steps(self.limits), self.move, self._sight_at))
        except RiverlensError as error:
            future.set_exception(error)
        return future

    def _sight_at(self, time: float) -> Sight:
        virtual, river = self._virtual, self._virtual.river
        time = virtual.time = max(time, virtual.time)
        wide = Frame(time, lambda: stamped(river.scenery.picture(virtual.view, river.ships_at(time)), time))
        return Sight(time, virtual.local_frame(time), wide, self.position())
