"""Wrong AIS reports leave passages unchanged, and only a ship that does not transmit is `silent`."""

from dataclasses import replace

import numpy as np
import pytest

from riverlens.core.reports import Fix, Heard, Particulars, Report
from riverlens.sim.radio import hear
from riverlens.sim.river import POSE, frame_times
from tests.scene import START, TEACHERS, Scene, mmsis, river_of

MMSI = 226000999
SPEED_M_S = 4.5
ABEAM_S = 1030
LANE_M = 170
BASE_STATION = [Heard(START + time_s, None, "local") for time_s in range(0, 1100, 10)]


def make_fix(right_m, ahead_m=LANE_M, speed_kn=8.7, course_deg=POSE.heading_deg + 90):
    heading = np.radians(POSE.heading_deg)
    point = right_m * np.array([np.cos(heading), -np.sin(heading)]) + ahead_m * np.array(
        [np.sin(heading), np.cos(heading)]
    )
    return Fix(*POSE.to_globe(point), speed_kn, course_deg, None)


def make_reports(times_s, get_fix=lambda time_s: None, static_data=None, source="local"):
    return [
        Heard(START + time_s, Report(START + time_s, MMSI, get_fix(time_s), static_data), source) for time_s in times_s
    ]


def get_true_fix(time_s):
    return make_fix(SPEED_M_S * (time_s - ABEAM_S))


def get_distant_fix(time_s):
    return make_fix(SPEED_M_S * time_s, ahead_m=57_000)


def get_other_reach_fix(time_s):
    return make_fix(SPEED_M_S * (time_s - ABEAM_S), ahead_m=-2000)


def get_berth_fix(time_s):
    return make_fix(-400, speed_kn=0.0)


@pytest.fixture(scope="module")
def run_passage(tmp_path_factory):
    """Return a function that sails one hull past a calibrated station, with the given AIS messages."""
    trained = Scene(tmp_path_factory.mktemp("trained"), river_of(*TEACHERS)).run()

    def run(messages, role="stranger", covering_sources=()):
        river = river_of((role, ABEAM_S, LANE_M, SPEED_M_S))
        scene = Scene(tmp_path_factory.mktemp("station"), river)
        scene.station._lessons = trained.calibration.lessons
        scene.station.ais.reception.covering_sources = frozenset(covering_sources)
        messages = messages(river) if callable(messages) else messages
        times = list(frame_times(START + ABEAM_S - 85, 1, 100))
        return scene.run(sorted(messages, key=lambda message: message.time), times)

    return run


EVERY_10_S = range(600, 1100, 10)
TRANSMITTING = {
    "position not available": make_reports(EVERY_10_S, lambda _: Fix(None, None, None, None, None)),
    "position 0, 0": make_reports(EVERY_10_S, lambda _: Fix(0.0, 0.0, 0.0, None, None)),
    "static data only": make_reports([500], static_data=Particulars("NO GPS")),
    "first static message in view": make_reports([ABEAM_S + 5], static_data=Particulars("NO GPS")),
    "GPS fails at the berth": make_reports([600, 780], get_berth_fix)
    + make_reports(range(900, 1100, 10), lambda _: Fix(None, None, None, None, None)),
    "GPS freezes under way": make_reports(EVERY_10_S, lambda time_s: make_fix(-1500, course_deg=POSE.heading_deg)),
    "reports are lost after a bend": make_reports(
        range(700, 760, 10),
        lambda time_s: make_fix(-600, LANE_M + SPEED_M_S * (950 - time_s), 8.7, POSE.heading_deg + 180),
    ),
    "overdue at a berth": make_reports([300, 480], get_berth_fix),
    "long-range reports only": make_reports([800], lambda time_s: get_true_fix(time_s)._replace(coarse=True)),
}


@pytest.mark.parametrize("case", TRANSMITTING)
def test_a_transmitting_ship_without_a_usable_position_is_ambiguous(run_passage, case):
    scene = run_passage(BASE_STATION + TRANSMITTING[case], covering_sources=["local"])
    assert [event.ais for event in scene.ended] == ["ambiguous"]
    assert case == "first static message in view" or "silent" not in {event.ais for event in scene.events}


def test_a_class_b_ship_that_casts_off_between_reports_is_never_silent(run_passage):
    reports = make_reports([670, 850], get_berth_fix) + make_reports([1030, 1060], get_true_fix)
    assert "silent" not in {event.ais for event in run_passage(BASE_STATION + reports).events}


DEAD_RECEIVER = BASE_STATION[:60]
DISTANT_BASE_STATION = [Heard(START + time_s, None, "local", get_distant_fix(0)[:2]) for time_s in EVERY_10_S]
NOT_RECEIVING = {
    "distant source": DEAD_RECEIVER + make_reports(EVERY_10_S, get_distant_fix, source="distant"),
    "source on another reach": DEAD_RECEIVER + make_reports(EVERY_10_S, get_other_reach_fix, source="other"),
    "merged feed": DEAD_RECEIVER + make_reports(EVERY_10_S, get_distant_fix) + DISTANT_BASE_STATION,
}


@pytest.mark.parametrize("covering_sources", [(), ("local",)])
@pytest.mark.parametrize("case", NOT_RECEIVING)
def test_a_dead_local_receiver_gives_unavailable_whatever_else_is_heard(run_passage, case, covering_sources):
    scene = run_passage(NOT_RECEIVING[case], covering_sources=covering_sources)
    assert {event.ais for event in scene.events} == {"unavailable"}
    if covering_sources and case != "merged feed":
        assert "lost_ais" in {spell.reason for spell in scene.spells}


HEALTHY = {
    "empty river": [],
    "ships far away": make_reports(EVERY_10_S, get_distant_fix),
    "ship on another reach": make_reports(EVERY_10_S, get_other_reach_fix),
    "ship moored nearby": make_reports([590, 770, 950], get_berth_fix),
    "ship that has left": make_reports(range(700, 800, 10), lambda time_s: get_true_fix(time_s + 300)),
    "distant source with a ship that has no position": [
        *make_reports(EVERY_10_S, get_distant_fix, source="distant"),
        Heard(START + 900, Report(START + 900, MMSI + 1, None, Particulars("NO GPS")), "distant"),
    ],
}


@pytest.mark.parametrize("case", HEALTHY)
def test_a_ship_without_ais_at_a_healthy_station_is_silent(run_passage, case):
    scene = run_passage(BASE_STATION + HEALTHY[case], covering_sources=["local"])
    assert [event.ais for event in scene.ended] == ["silent"]


def test_a_first_report_alone_logs_no_passage(run_passage):
    phantom = make_reports([ABEAM_S - 30], lambda _: make_fix(60, 300, course_deg=POSE.heading_deg + 270))
    assert [event.identity.mmsi for event in run_passage(BASE_STATION + phantom).ended] == [None]


WRONG_REPORTS = {
    "position": lambda fix: [Report(None, 0, fix._replace(latitude=fix.latitude + 0.036))],
    "course": lambda fix: [Report(None, 0, fix._replace(course_deg=(fix.course_deg + 180) % 360))],
    "speed": lambda fix: [Report(None, 0, fix._replace(speed_kn=45.0))],
    "static data": lambda fix: [Report(None, 0, None, Particulars("OTHER", 52, 5, 200))],
    "second transmitter": lambda fix: [Report(None, 0, make_fix(0, 4000, 0.0), Particulars("OTHER"))] * 20,
}


@pytest.mark.parametrize("case", WRONG_REPORTS)
def test_wrong_reports_leave_a_linked_passage_as_it_was(run_passage, case):
    def add_wrong_reports(river):
        messages = list(hear(river))
        last = [item for item in messages if item.report and item.report.fix and item.time < START + ABEAM_S - 5][-1]
        wrong_reports = enumerate(WRONG_REPORTS[case](last.report.fix), 1)
        return messages + [
            Heard(last.time + delay_s, item._replace(mmsi=last.report.mmsi)) for delay_s, item in wrong_reports
        ]

    scene = run_passage(add_wrong_reports, role="ais")
    hull = scene.river.voyages[0].hull
    (event,) = scene.ended
    assert (event.identity.mmsi, event.identity.name, len(event.crossings)) == (hull.mmsi, hull.name, 1)
    assert all(item.passage == event.passage and 8 < item.motion.speed_kn < 9.5 for item in scene.events)


def test_covering_sources_outlast_a_restart_while_they_are_configured(tmp_path):
    url = "tcp://user:password@127.0.0.1:10110"
    river = river_of(TEACHERS[0])
    scene = Scene(tmp_path, river)
    scene.station.ais.restore_covering_sources([url])
    scene.run([message._replace(source=url) for message in hear(river)], list(frame_times(START, 1, 80)))
    scene = Scene(tmp_path, river)
    for urls, expected in ([url], {"tcp://127.0.0.1:10110"}), (["udp://127.0.0.1:10110"], set()):
        scene.station.ais.restore_covering_sources(urls)
        assert scene.station.ais.reception.covering_sources == expected
    scene.store.close()


def test_ships_with_an_unknown_antenna_position_calibrate_the_camera_correctly(tmp_path):
    def hide_antenna(message):
        if not (message.report and (ship := message.report.particulars) and ship.to_bow):
            return message
        ship = replace(ship, to_bow=0, to_stern=ship.length_m, to_port=0, to_starboard=ship.beam_m)
        return message._replace(report=message.report._replace(particulars=ship))

    Scene(tmp_path, river_of(*TEACHERS)).run(times=list(frame_times(START, 1, 180)))
    river = river_of(("ais", 50, 170, 4.5), ("ais", 110, 235, -4.5), ("ais", 170, 170, 4.5))
    scene = Scene(tmp_path, river).run(map(hide_antenna, hear(river)), list(frame_times(START, 1, 210)))
    assert mmsis(scene) == [0, 1, 2]
    assert scene.calibration.trusted and scene.calibration.lessons.moved is None
    assert scene.calibration.camera.delay_s == pytest.approx(0, abs=1.5)
    assert all(0.9 < event.identity.confidence <= 0.98 for event in scene.ended)
