from datetime import UTC

import numpy as np
import pytest

from riverlens.core.geometry import KNOT_M_S, Pose
from riverlens.core.reports import Fix, Heard, Particulars, Report
from riverlens.daemon.recording import Recording
from riverlens.sim.lead_in import replace_lead_in_positions

ORIGIN = Pose(49.0, 1.5, 0.0, 0.0)


def make_message(timestamp, speed_kn=6.0, course_deg=90.0, static_data=None):
    fix = Fix(ORIGIN.latitude, ORIGIN.longitude, speed_kn, course_deg, None)
    return Heard(timestamp, Report(timestamp, 226000001, fix, static_data))


def get_position_m(message):
    return ORIGIN.to_plane(message.report.fix.latitude, message.report.fix.longitude)


def test_a_moving_ship_is_extrapolated_until_its_next_real_position():
    real_message = make_message(12)
    *extrapolated, last = replace_lead_in_positions([make_message(-90), make_message(-44), real_message], 0, 60)
    assert [message.time for message in extrapolated] == [0, 5, 10]
    assert last == real_message
    for message in extrapolated:
        assert get_position_m(message) == pytest.approx([6 * KNOT_M_S * (44 + message.time), 0], abs=0.1)


def test_a_moored_ship_stays_where_it_was_and_a_long_unheard_moving_ship_is_dropped():
    moored = replace_lead_in_positions([make_message(-600, speed_kn=0.1)], 0, 11)
    assert [message.time for message in moored] == [0, 5, 10]
    assert np.allclose([get_position_m(message) for message in moored], 0, atol=0.01)
    assert replace_lead_in_positions([make_message(-600)], 0, 11) == []


def test_static_data_that_came_with_an_old_position_is_kept():
    (message,) = replace_lead_in_positions([make_message(-600, static_data=Particulars(name="ANNA"))], 0, 11)
    assert (message.report.fix, message.report.particulars.name) == (None, "ANNA")


def test_both_ships_of_the_short_real_clip_are_sent_during_it(data):
    recording = Recording.in_folder(data / "fvessel-clip01", "2022-06-04T12:05:12+08:00", UTC)
    messages = replace_lead_in_positions(recording.heard(UTC), recording.start, recording.start + 11)
    reports = [message.report for message in messages if message.report and message.time >= recording.start]
    assert {290000000, 380000000} <= {report.mmsi for report in reports}
