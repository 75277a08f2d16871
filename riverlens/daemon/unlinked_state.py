"""The `ais` state of a passage that has no link."""

import cmath
import math

import numpy as np

from riverlens.core.events import AisState
from riverlens.core.geometry import KNOT_M_S
from riverlens.daemon.listener import Listener
from riverlens.daemon.passage import Passage
from riverlens.identity.decision import ais_state
from riverlens.tracking.calibration import Calibration
from riverlens.tracking.fleet import SIGHT_M
from riverlens.tracking.unlocated_ships import SLOW_M_S, SLOW_OVERDUE_S, Doubt, UnlinkedHull


def decide_unlinked_state(
    passage: Passage, listener: Listener, calibration: Calibration | None, time: float, is_final: bool
) -> AisState:
    """Return the state of `passage` at `time`. With `is_final`, the passage is ending and is never `pending`."""
    presence = passage.presence
    course = passage.course
    has_ship_without_position = listener.has_ship_without_position(time, passage.length_m)
    # Neither an AIS ship that comes by later nor a feed that dies undoes `silent`. A transmitter with no position does,
    # unless the hull is at rest and may have lain there for hours before it was heard.
    if passage.ais == "silent" and (course.stopped or not has_ship_without_position):
        return "silent"
    # `rivals` is None until the track has been judged, and until then any AIS ship could be it.
    could_be_ais = presence.rivals != frozenset() or bool(presence.leader and presence.leader.mmsi)
    is_in_doubt = could_be_ais or not presence.one_hull or has_ship_without_position
    reception_s = listener.reception.get_reception_duration_s(time, course.started) if calibration else None
    state = ais_state(
        doubt=is_in_doubt,
        watched_s=course.watched_s,
        can_accuse=bool(calibration and calibration.trusted),
        feed_live_s=reception_s,
        stopped=course.stopped,
    )
    if state == "silent" and calibration and reception_s:
        hull = _locate_hull(passage, calibration)
        doubt = listener.assess_unlocated_ships(hull, time)
        if doubt == Doubt.POSSIBLE:
            return "ambiguous"
        is_warming_up = hull.speed_m_s < SLOW_M_S and reception_s < SLOW_OVERDUE_S
        if is_warming_up or (doubt == Doubt.REPORT_EXPECTED and not is_final):
            state = "pending"
    if state == "pending" and is_final:
        return "ambiguous" if is_in_doubt else "unavailable"
    return state


def _locate_hull(passage: Passage, calibration: Calibration) -> UnlinkedHull:
    camera = calibration.camera
    presence = passage.presence
    azimuth_deg, elevation_deg = map(float, camera.optics.direction(np.array(presence.box.foot)))
    dip_slope = math.tan(math.radians(-elevation_deg))
    range_m = camera.pose.height_m / max(dip_slope, camera.pose.height_m / SIGHT_M)
    # A hull that is never in the picture whole has no measured speed, but its motion across the picture bounds it.
    cross_speed_m_s = abs(presence.velocity[0]) * range_m / float(camera.optics.focal_px[0])
    return UnlinkedHull(
        pose=camera.pose,
        offset_m=cmath.rect(range_m, math.radians(camera.pose.heading_deg + azimuth_deg)),
        speed_m_s=max(cross_speed_m_s, (passage.motion.speed_kn or 0.0) * KNOT_M_S),
        started=passage.course.started,
    )
