"""A station with a simulated PTZ. The close-ups go through pixels and SOAP; the global camera's boxes are given."""

import uuid
from contextlib import closing
from dataclasses import replace

import numpy as np

from riverlens.core.events import PassageEvent
from riverlens.core.site import LocalCamera, Site
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.station import Station
from riverlens.daemon.steering import SteeringPhotographer
from riverlens.daemon.stepped import step_through
from riverlens.ptz.corrections import Corrections
from riverlens.ptz.framing import Framing
from riverlens.ptz.mapping import HeadMapping
from riverlens.ptz.no_look import NoLook
from riverlens.sim.build import BY_HAND
from riverlens.sim.close_ups import Watched
from riverlens.sim.quirks import camera_with
from riverlens.sim.radio import hear
from riverlens.sim.river import Bank
from riverlens.sim.virtual import SteppedHead, VirtualRiver, local_camera_keys
from riverlens.store.store import Store
from tests.scene import START, detections, in_sight, networks

MAPPING = HeadMapping.by_hand(LocalCamera(onvif="http://127.0.0.1", **BY_HAND), Bank().view(1280).optics)
EXACT = replace(MAPPING, error_deg=0.02)
FRAMING = Framing(EXACT, Corrections(np.zeros((2, 6)), np.zeros((6, 6))), NoLook([]))


def site_with(address, keys=BY_HAND, zones=(), **camera):
    return Site(
        station={"id": "test"},
        global_camera={"url": "none", **camera},
        local_camera=local_camera_keys(address) | keys,
        zones=list(zones),
    )


class Shoot:
    def __init__(self, folder, river, quirks=(), keys=BY_HAND, zones=(), each_frame=lambda shoot, time_s: None):
        build, firmware = camera_with(quirks)
        self.virtual = virtual = VirtualRiver(river, build, 960)
        self.states, events, random = {}, [], np.random.default_rng(0)
        virtual.time = START

        def after_frame(time):
            self.states[time - START] = watched.state
            each_frame(self, time - START)

        def find(frame):
            return detections(in_sight(river, frame.time, virtual.view), random)

        with virtual.onvif(firmware=firmware) as address, closing(Store(folder, uuid.UUID(int=1))) as self.store:
            self.site = site = site_with(address, keys, zones, **river.bank.surveyed())
            self.head, logbook = SteppedHead(site.local_camera, virtual), Logbook(self.store, "sim", "a", events.append)
            watched = Watched(SteeringPhotographer(self.head, site, logbook, networks().detector), virtual)
            step_through(
                Station(site, networks(), logbook, watched, True, find), virtual.frames(2), hear(river), after_frame
            )
        events = [event for event in events if isinstance(event, PassageEvent)]
        self.shown, self.score = watched.shown, watched.score(events)
        self.ended = [event for event in events if event.event == "passage.ended"]

    @property
    def parts(self):
        return [shown.picture.part for shown in self.shown]
