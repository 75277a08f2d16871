"""Outlier rejection for AIS positions and static data."""

import math
from collections import defaultdict
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from riverlens.ais.logs import Logs
from riverlens.core.geometry import KNOT_M_S
from riverlens.core.reports import Fix, Particulars
from riverlens.identity.decision import is_convoy
from riverlens.sim.river import POSE
from riverlens.tracking.calibration import Lessons
from riverlens.tracking.fleet import Fleet
from riverlens.tracking.position_filter import PositionFilter
from riverlens.tracking.static_data_filter import StaticDataFilter
from riverlens.tracking.unlocated_ships import is_length_compatible

SPEED_M_S = 4.0
GAPAOR = Particulars("GAPAOR", 69, 15, 27, 3, 4, 1.6)


def make_fix(east_m, north_m=200, speed_m_s=SPEED_M_S, course_deg=90.0, heading_deg=None):
    return Fix(*POSE.to_globe(np.array([east_m, north_m], float)), speed_m_s / KNOT_M_S, course_deg, heading_deg)


def make_voyage(times, north_m=200, **fields):
    return [(time, make_fix(SPEED_M_S * time, north_m, **fields)) for time in times]


def filter_reports(reports, has_passage_from_s=math.inf):
    """Return the usable fixes after each report."""
    position_filter = PositionFilter()
    histories = [[]]
    for time, fix in sorted(reports, key=lambda report: report[0]):
        accepted, replaces_history = position_filter.filter_fix(time, fix, POSE, time >= has_passage_from_s)
        histories.append([*([] if replaces_history else histories[-1]), *accepted])
    return histories[1:]


@pytest.mark.parametrize("has_passage_from_s", [0, 15, math.inf])
@pytest.mark.parametrize("offset_m", [-150, 60, 4000, 900_000])
@pytest.mark.parametrize("outlier_s", [-5, 5, 44])
def test_one_wrong_position_is_dropped_wherever_it_comes(outlier_s, offset_m, has_passage_from_s):
    voyage = make_voyage(range(0, 100, 10))
    outlier = (outlier_s, make_fix(SPEED_M_S * outlier_s, 200 + offset_m))
    if outlier_s < 0 and has_passage_from_s < math.inf:
        has_passage_from_s = -10  # The passage was resumed after a restart.
    histories = filter_reports([*voyage, outlier], has_passage_from_s)
    assert histories[-1] == voyage
    if outlier_s > 0 or has_passage_from_s < 0:
        assert not any(outlier in history for history in histories)


@pytest.mark.parametrize("interval_s", [2, 10, 30])
@pytest.mark.parametrize("fields", [{"speed_m_s": 0}, {"speed_m_s": 20}, {"course_deg": 270}, {"heading_deg": 200}])
def test_one_wrong_speed_course_or_heading_keeps_the_previous_value(fields, interval_s):
    voyage = make_voyage(range(0, 6 * interval_s, interval_s))
    reports = [*voyage[:3], *make_voyage([3 * interval_s], **fields), *voyage[4:]]
    assert filter_reports(reports)[-1] == voyage


@pytest.mark.parametrize("outlier", [make_fix(0, speed_m_s=1.0), make_fix(300, speed_m_s=0)])
def test_one_report_does_not_move_a_moored_ship_that_reports_every_few_minutes(outlier):
    berth = make_fix(0, speed_m_s=0)
    histories = filter_reports([(0, berth), (180, berth), (720, outlier), (900, berth)], has_passage_from_s=100)
    assert {fix for history in histories for _, fix in history} == {berth}


def test_a_stop_and_a_turn_get_through():
    stopped = make_fix(60, speed_m_s=0, heading_deg=180)
    reports = [*make_voyage([0, 10], heading_deg=90), (20, stopped), (30, stopped)]
    *_, first, second = filter_reports(reports, has_passage_from_s=5)[-1]
    assert (first.fix.speed_kn, second.fix) == (0, stopped)


@pytest.mark.parametrize(("offset_m", "has_passage_from_s"), [(4000, math.inf), (60, 5)])
def test_a_jump_that_persists_gets_through_with_all_its_reports(offset_m, has_passage_from_s):
    after_jump = make_voyage(range(50, 100, 10), 200 + offset_m)
    assert filter_reports([*make_voyage(range(0, 50, 10)), *after_jump], has_passage_from_s)[-1] == after_jump


def test_a_ship_whose_speed_is_always_wrong_is_still_followed():
    reports = make_voyage(range(0, 100, 10), speed_m_s=0)
    assert filter_reports(reports)[-1] == reports[2:]


@pytest.mark.parametrize("far_start_s", [-61, 45])
def test_of_two_transmitters_on_one_mmsi_the_near_one_is_followed(far_start_s):
    near = make_voyage(range(0, 300, 30))
    histories = filter_reports([*near, *make_voyage(range(far_start_s, 300, 2), north_m=4000)], has_passage_from_s=90)
    assert histories[-1] == near
    assert all(set(history) <= set(near) for history in histories[-120:])


def test_late_copies_from_another_source_are_dropped():
    voyage = make_voyage(range(0, 100, 10))
    assert filter_reports([*voyage, *((time + 25, fix) for time, fix in voyage)])[-1] == voyage


def merge_messages(messages, known, sources=None):
    static_filter = StaticDataFilter()
    for time, message in enumerate(messages):
        known = static_filter.merge_message(1, known, message, time, sources[time] if sources else "receiver")
    return known


@pytest.mark.parametrize("fields", [{"name": "GAPAOQ"}, {"ship_type": 80}, {"to_bow": 115}, {"draught": 9.0}])
def test_static_data_changes_only_when_the_change_is_repeated(fields):
    changed = replace(GAPAOR, **fields)
    assert merge_messages([changed], GAPAOR) == GAPAOR
    assert merge_messages([changed, GAPAOR, changed], GAPAOR) == GAPAOR
    assert merge_messages([changed, changed], GAPAOR, sources=["receiver", "aggregator"]) == GAPAOR
    assert merge_messages([changed, Particulars(eni="1"), changed], GAPAOR) == replace(changed, eni="1")


@pytest.mark.parametrize("fields", [{"name": "GA?A0R#"}, {"to_bow": 511}])
def test_an_implausible_first_static_message_needs_a_repeat(fields):
    implausible = replace(GAPAOR, **fields)
    assert merge_messages([implausible], Particulars()) == Particulars()
    assert merge_messages([implausible, GAPAOR], Particulars()) == GAPAOR
    assert merge_messages([implausible, implausible], Particulars()) == implausible


@pytest.mark.parametrize(
    ("static_data", "has_antenna_position", "length_m"),
    [
        (Particulars(to_bow=0, to_stern=80, to_port=0, to_starboard=9), False, 80),
        (Particulars(to_bow=0, to_stern=80), False, 80),
        (Particulars(to_bow=7, to_stern=1, inland_length=80), False, 80),
        (Particulars(to_bow=0, to_stern=80, to_port=4, to_starboard=5), True, 80),
        (Particulars(to_bow=70, to_stern=10), True, 80),
        (Particulars(to_bow=3, to_stern=22, inland_length=180.3), True, 180.3),
        (Particulars(to_bow=100, to_stern=10, inland_length=819), True, 110),
    ],
)
def test_the_linker_uses_an_antenna_position_only_if_it_is_declared(static_data, has_antenna_position, length_m):
    fleet = Fleet(POSE)
    fleet.add(1, 0.0, make_fix(0), GAPAOR)
    fleet.describe(1, static_data)
    placed = fleet.at(np.array([fleet.slots[1]]), np.zeros((1, 1)))
    assert (placed.sized[0], placed.length_m[0]) == (has_antenna_position, length_m)


def test_stored_observations_with_a_misread_antenna_leave_the_calibration():
    sizes_m = [0, 80, 0, 9], [70, 10, 4, 5]
    observations = [[mmsi, 0.0, [], size_m, True, [0.1, 0.1]] for mmsi, size_m in enumerate(sizes_m)]
    lessons = Lessons.from_json({"start": [], "witnesses": observations, "objectors": [], "moved": None})
    assert [witness.mmsi for witness in lessons.witnesses] == [1]


@pytest.mark.parametrize(
    ("static_data", "measured_m", "expected"),
    [(GAPAOR, 10, False), (GAPAOR, 30, True), (GAPAOR, None, True), (Particulars(to_bow=15, to_stern=7), 170, True)],
)
def test_a_ship_without_a_position_is_ruled_out_only_by_a_very_different_length(static_data, measured_m, expected):
    assert is_length_compatible(static_data, measured_m) == expected


@pytest.mark.parametrize(
    ("static_data", "measured_m", "expected"),
    [
        (Particulars(ship_type=52), 100, True),
        (Particulars(ship_type=52), 35, False),
        (Particulars(eni="01803000"), 180, True),
        (Particulars(eni="01803000"), 135, False),
        (Particulars(ship_type=70), 180, False),
    ],
)
def test_a_convoy_that_declares_no_length_is_flagged_by_its_measured_length(static_data, measured_m, expected):
    assert is_convoy(static_data, measured_m, in_parts_s=0, watched_s=60) == expected


def test_a_real_day_loses_no_new_position_and_no_static_data(data):
    filters = defaultdict(PositionFilter)
    static_filter = StaticDataFilter()
    reported, accepted = set(), set()
    declared, merged = defaultdict(Particulars), defaultdict(Particulars)
    for time, report in Logs([data / "ais/seine-vernon/ais_vernon_20160331.log.gz"], ZoneInfo("Europe/Paris")):
        if report and report.fix and report.fix.latitude:
            reported.add((report.mmsi, report.fix[:2]))
            result = filters[report.mmsi].filter_fix(time, report.fix, POSE, has_passage=False)
            accepted.update((report.mmsi, fix[:2]) for _, fix in result.accepted)
        if report and report.particulars:
            mmsi = report.mmsi
            declared[mmsi] = declared[mmsi].updated(report.particulars)
            merged[mmsi] = static_filter.merge_message(mmsi, merged[mmsi], report.particulars, time, "receiver")
    assert len(reported) > 30_000 and accepted == reported
    assert merged == declared


def test_an_abrupt_stop_is_restored_to_the_history_once_the_next_report_confirms_it():
    stopped = make_fix(SPEED_M_S * 30, speed_m_s=0)
    reports = [*make_voyage(range(0, 30, 10)), (30, stopped), (40, stopped)]
    assert filter_reports(reports, has_passage_from_s=15)[-1] == reports
