"""What the Live view shows, copied out of the station so that other threads may read it."""

import math

import numpy as np

from riverlens.core.boxes import Array, Box
from riverlens.core.geometry import KNOT_M_S, bearing_of, unit_vector
from riverlens.daemon.passage import Passage
from riverlens.daemon.station import Station
from riverlens.daemon.view import View
from riverlens.tracking.camera import Camera
from riverlens.tracking.expected import expect
from riverlens.web.attendant import AisShip, Place, Plan, SeenShip

_MOST_AIS_SHIPS, _FARTHEST_M = 40, 3000.0
_STEPS_A_SIDE = 8
"""A straight side in the picture is a curve on the water, once it is cut off at the farthest range."""


def seen_ships(station: Station) -> tuple[SeenShip, ...]:
    calibration = station.view and station.view.calibration
    return tuple(
        SeenShip(
            **dict(passage.in_view()),
            place_m=_place_of(passage, calibration.camera) if calibration else None,
            length_m=passage.length_m,
        )
        for passage in station.traffic.in_view()
    )


def ais_ships(station: Station, time: float) -> tuple[AisShip, ...]:
    view, fleet = station.view, station.ais.fleet
    if not (view and view.calibration and fleet):
        return ()
    camera, (slots, points, _) = view.calibration.camera, fleet.reckon(time)
    ranges_m = np.hypot(*points.T)
    nearest = np.argsort(ranges_m)[:_MOST_AIS_SHIPS]
    wanted = fleet.mmsis[slots[nearest[ranges_m[nearest] < _FARTHEST_M]]].tolist()
    wanted = [mmsi for mmsi in wanted if not station.logbook.store.is_mmsi_deleted(mmsi)]
    ships = []
    for mmsi, ship in expect(time, fleet, view.calibration, wanted).items() if wanted else ():
        particulars, box = station.ais.particulars(mmsi), ship.box.clipped(*view.size)
        shown = box.area and ship.in_range and camera.local(ship.antenna)[1] > 0
        ships.append(
            AisShip(
                mmsi=mmsi,
                name=particulars.name,
                box=Box(*np.divide(box, view.size * 2).round(4).tolist()) if shown else None,
                place_m=_from_camera(ship.antenna, camera),
                course_deg=round(float(bearing_of(ship.velocity))) % 360 if ship.under_way else None,
                speed_kn=round(math.hypot(*ship.velocity) / KNOT_M_S, 1),
                length_m=particulars.length_m,
            )
        )
    return tuple(ships)


def plan_of(view: View) -> Plan | None:
    if not view.calibration:
        return None
    camera, corners = view.calibration.camera, view.water.outline
    pixels = np.linspace(corners, np.roll(corners, -1, 0), _STEPS_A_SIDE, endpoint=False, axis=1).reshape(-1, 2)
    azimuths_deg, elevations_deg = camera.optics.direction(pixels)
    slopes = np.maximum(np.tan(np.radians(-elevations_deg)), camera.pose.height_m / _FARTHEST_M)
    water_m = unit_vector(azimuths_deg + camera.pose.heading_deg) * (camera.pose.height_m / slopes)[:, None]
    return Plan(
        heading_deg=round(camera.pose.heading_deg % 360, 2),
        hfov_deg=round(camera.optics.hfov_deg, 2),
        water_m=water_m.round().tolist(),
    )


def _place_of(passage: Passage, camera: Camera) -> Place | None:
    motion = passage.motion
    if motion.latitude is None or motion.longitude is None:
        return None
    return _from_camera(camera.pose.to_plane(motion.latitude, motion.longitude), camera)


def _from_camera(point: Array, camera: Camera) -> Place:
    east_m, north_m = (point - camera.place_m).round(1).tolist()
    return east_m, north_m
