"""Which recorded frames may show a no-look zone, and what a survey does when the zones change."""

from concurrent.futures import Future
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from riverlens.core.events import SourceState
from riverlens.core.site import Site, Zone
from riverlens.daemon import steering
from riverlens.daemon.surveying import carry_out
from riverlens.ptz.framing import Framing
from riverlens.ptz.head import Limits, Position
from riverlens.ptz.no_look import NoLook
from riverlens.ptz.zone_exposure import ZoneExposure
from riverlens.video.frames import Frame
from tests.daemon.office import Office
from tests.ptz.rig import EXACT, FRAMING

HOUSES = Zone(kind="no_look", points=[(0.45, 0.3), (0.55, 0.3), (0.55, 0.5), (0.45, 0.5)])
FRAMING_WITH_ZONE = Framing(EXACT, FRAMING.corrections, NoLook([HOUSES]))
MOVE_TIME_S = 20.0
FRAME_TIMES_S = np.arange(5, 35, 0.1).tolist()


def aim_at(x_fraction, y_fraction, hfov_deg=5.0):
    return EXACT.position_for(EXACT.aim_at((1280 * x_fraction, 720 * y_fraction), hfov_deg))


def get_true_position(start, end, time_s):
    duration_s = EXACT.timing.travel_s(max(map(abs, EXACT.way_deg(start, end))), end.zoom - start.zoom)
    fraction = min(max((time_s - MOVE_TIME_S) / duration_s, 0), 1)
    return Position(*(np.add(start, fraction * np.subtract(end, start))).tolist())


def list_hidden_times(start, end, reporting="true"):
    exposure = ZoneExposure(FRAMING_WITH_ZONE)
    for time_s in np.arange(0, 60, 0.25).tolist():
        position = get_true_position(start, end, time_s)
        is_moving = not (np.allclose(position, start) or np.allclose(position, end))
        if reporting != "missing" or not 15 < time_s < 25:
            exposure.add_position(
                time_s, {"stale": start, "target": end}.get(reporting, position) if is_moving else position
            )
    return [time_s for time_s in FRAME_TIMES_S if exposure.may_show_zone(time_s)]


@pytest.mark.parametrize("reporting", ["true", "stale", "target", "missing"])
@pytest.mark.parametrize("video_latency_s", [0.0, EXACT.timing.delay_s])
@pytest.mark.parametrize("end", [aim_at(0.9, 0.4), aim_at(0.5, 0.4), aim_at(0.1, 0.4, 60.0)])
def test_every_frame_that_shows_the_zone_is_hidden(end, video_latency_s, reporting):
    start = aim_at(0.1, 0.4)
    exposed_times = [
        time_s
        for time_s in FRAME_TIMES_S
        if not FRAMING_WITH_ZONE.allows(EXACT.aim_of(get_true_position(start, end, time_s - video_latency_s)))
    ]
    hidden_times = list_hidden_times(start, end, reporting)
    assert exposed_times and set(exposed_times) <= set(hidden_times)
    assert min(hidden_times) > (14 if reporting == "missing" else MOVE_TIME_S - 3.5)


@pytest.mark.parametrize("reporting", ["true", "stale"])
def test_a_move_along_the_water_below_the_zone_hides_nothing(reporting):
    assert list_hidden_times(aim_at(0.1, 0.7), aim_at(0.9, 0.7), reporting) == []


def test_a_frame_without_positions_around_it_is_hidden():
    assert ZoneExposure(FRAMING_WITH_ZONE).may_show_zone(10.0)


def test_a_running_survey_stops_before_its_next_move_and_restarts_with_the_new_zone(tmp_path, monkeypatch):
    moves = []
    planned_zones = []

    def plan_survey(site, *_):
        planned_zones.append(site.zones)
        yield 0.0
        for pan in 0.1, 0.2:
            yield Position(pan, 0.0, 0.0)
        return EXACT

    def move_and_add_zone(position):
        moves.append(position.pan)
        photographer.reconfigure(site.model_copy(update={"zones": [HOUSES]}))

    def run_survey(steps):
        future = Future()
        try:
            future.set_result(carry_out(steps(Limits()), move_and_add_zone, lambda time: None))
        except steering.ZonesChangedError as error:
            future.set_exception(error)
        return future

    monkeypatch.setattr(steering, "survey", plan_survey)
    head = SimpleNamespace(state=SourceState(state="ok"), limits=Limits(), position=lambda: None, survey=run_survey)
    site = Site(station={"id": "a"}, global_camera={"url": "none"})
    with closing(Office(tmp_path)) as office:
        photographer = steering.SteeringPhotographer(head, site, office.station.logbook, None)
        for time_s in 0.0, 0.5:
            photographer.step(Frame(time_s, lambda: np.zeros((720, 1280, 3), np.uint8)), [])
    assert (moves, planned_zones) == ([0.1, 0.1, 0.2], [[], [HOUSES]])
