"""Where the best known pose puts the ships that were heard, and the picture that shows it."""

import math
import sqlite3
from contextlib import suppress
from pathlib import Path

from riverlens.core.clock import local
from riverlens.core.errors import RiverlensError
from riverlens.core.geometry import KNOT_M_S, bearing_of
from riverlens.core.reports import Particulars, Report
from riverlens.core.site import Site
from riverlens.daemon.check import picture
from riverlens.daemon.check.findings import Finding, counted
from riverlens.store.store import existing_store
from riverlens.tracking.calibration import Calibration
from riverlens.tracking.expected import Expected, expect
from riverlens.tracking.fleet import Fleet
from riverlens.video.frames import Frame


def check_picture(
    site: Site, frame: Frame | None, calibration: Calibration | None, reports: list[Report], path: Path
) -> Finding:
    if frame is None:
        return Finding("picture", "skipped", "the global camera gave no frame")
    height, width = frame.image.shape[:2]
    ships, optics = list[picture.Ship](), site.global_camera.optics(width, height)
    summary, pose = "no AIS ship can be placed without the pose", "incomplete"
    if calibration:
        (ships, summary), optics = _placed(site, frame, calibration, reports), calibration.camera.optics
        pose = f"learned from {counted(calibration.ships, 'ship')}" if calibration.ships else "checked by no ship yet"
    caption = [
        f"{site.station.id}, {local(frame.time, site.station.zone)} {site.station.timezone}. Pose: {pose}.",
        f"{summary[0].upper()}{summary[1:]}.",
    ]
    try:
        picture.save(picture.draw(frame.image, site, optics, ships, caption), path)
    except OSError as error:
        return Finding("picture", "failed", f"{path} cannot be written: {error.strerror}", "Give another --picture.")
    return Finding("picture", "ok", f"saved {path}: {summary}")


def _placed(
    site: Site, frame: Frame, calibration: Calibration, reports: list[Report]
) -> tuple[list[picture.Ship], str]:
    """The ships in the picture, and words for them and the others."""
    camera, known = calibration.camera, _particulars(site, reports)
    fleet = Fleet(camera.pose)
    for time, mmsi, fix, _ in reports:
        if time and fix and fix.latitude is not None and not fix.coarse:
            fleet.add(mmsi, time, fix, known[mmsi])
    ships, others = [], dict[str, Expected]()
    for mmsi, ship in expect(frame.time, fleet, calibration, fleet.slots).items():
        label = f"{known[mmsi].name or mmsi}, {math.hypot(*ship.antenna):.0f} m off"
        box = ship.box.clipped(camera.optics.width, camera.optics.height)
        if box.area and camera.local(ship.antenna)[1] > 0:
            motion = f"{math.hypot(*ship.velocity) / KNOT_M_S:.1f} kn" if ship.under_way else "at rest"
            ships.append(picture.Ship(f"{label}, {motion}", box))
        else:
            others[label] = ship
    summary = f"{counted(len(ships), 'AIS ship')} in view, of {len(known)} heard"
    if others:
        label, nearest = min(others.items(), key=lambda item: math.hypot(*item[1].antenna))
        summary += f"; the nearest out of view is {label} at {bearing_of(nearest.antenna) % 360:.0f} degrees"
    return ships, summary


def _particulars(site: Site, reports: list[Report]) -> dict[int, Particulars]:
    """Names come minutes apart, so the store's are used for those not heard now."""
    known = {report.mmsi: Particulars() for report in reports}
    with suppress(RiverlensError, sqlite3.Error, OSError), existing_store(site.station.data_dir) as store:
        known |= {mmsi: store.particulars(mmsi) for mmsi in known if store}
    for report in reports:
        if report.particulars:
            known[report.mmsi] = known[report.mmsi].updated(report.particulars)
    return known
