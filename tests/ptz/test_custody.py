import numpy as np

from riverlens.ptz.custody import YIELD_S, Custody
from riverlens.ptz.head import Position
from tests.ptz.rig import MAPPING

RIVER, PARK, BRIDGE = Position(0.25, -0.3, 0.1), Position(-0.5, 0.2, 0.0), Position(0.6, -0.3, 0.5)


def ours(custody, begin, *legs):
    """Whether we have the head at each half second, as it reports going through (seconds, position) legs."""
    times, places = np.cumsum([seconds for seconds, _ in legs]) + begin, np.array([place for _, place in legs])
    answers = []
    for time in np.arange(times[0], times[-1] + 0.1, 0.5):
        custody.hear(time, Position(*(np.interp(time, times, axis) for axis in places.T)), MAPPING)
        answers.append(custody.is_ours(time))
    return answers


def shot_at(custody, time):
    custody.commanded(time, RIVER, time + 4)


def test_a_slow_head_a_stale_report_and_a_head_that_stops_short_are_still_ours():
    short = RIVER._replace(tilt=-0.25)
    for legs in [(0, PARK), (20, RIVER)], [(0, PARK), (6, PARK), (0.1, RIVER)], [(0, PARK), (4, short), (30, short)]:
        shot_at(custody := Custody(), 0)
        assert all(ours(custody, 0, *legs))


def test_a_person_keeps_the_head_until_some_time_after_their_last_move():
    shot_at(custody := Custody(), 0)
    answers = ours(custody, 0, (0, RIVER), (10, RIVER), (3, BRIDGE), (30, BRIDGE), (2, PARK), (YIELD_S + 5, PARK))
    assert all(answers[:21]) and not any(answers[22 : 2 * round(45 + YIELD_S)]) and answers[-1]


def test_a_park_action_is_known_the_second_time_but_a_person_at_that_preset_is_not_taken_for_it():
    custody, waits = Custody(), []
    for start, idle_s in (0, 14), (200, 14), (400, 60):
        shot_at(custody, start)
        waits.append(ours(custody, start, (0, RIVER), (idle_s, RIVER), (3, PARK), (70, PARK)).count(False) / 2)
    assert waits[0] > YIELD_S and waits[1] < 5 and waits[2] > YIELD_S
