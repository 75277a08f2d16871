import numpy as np
import pytest

from riverlens.core.clock import parse_time
from riverlens.core.events import Candidate
from riverlens.core.measurement import make_length
from riverlens.identity.decision import Like, agree, by_looks, candidates_of
from riverlens.identity.history import History
from tests.scene import event


def candidates(*likenesses):
    return tuple(Candidate(vessel=f"v{n}", mmsi=n, name=None, likeness=value) for n, value in enumerate(likenesses, 1))


@pytest.mark.parametrize(
    ("likenesses", "threshold", "away", "mmsi"),
    [
        ((0.9, 0.5), 0.8, (), 1),
        ((0.9, 0.5), None, (), None),
        ((0.7, 0.5), 0.8, (), None),
        ((0.9, 0.88), 0.8, (), None),
        ((0.95, 0.85), 0.8, ("v1",), None),
    ],
)
def test_looks_name_a_ship_only_when_nothing_speaks_against_it(likenesses, threshold, away, mmsi):
    identity = by_looks(candidates(*likenesses), threshold, away)
    assert (identity.mmsi, identity.source, len(identity.candidates)) == (mmsi, "appearance" if mmsi else "none", 2)


@pytest.mark.parametrize(("length_m", "mmsis"), [(None, [1, 2, 3]), (100, [2, 3]), (62, [1, 3])])
def test_a_hull_of_another_length_is_no_candidate(length_m, mmsis):
    likes = list(
        map(Like, candidates(0.9, 0.89, 0.5), (History(make_length(55, 2)), History(make_length(110, 4)), History()))
    )
    assert [candidate.mmsi for candidate in candidates_of(likes, make_length(length_m, 3))] == mmsis


def ended(length_m, outcome="transit", flags=()):
    motion = {"direction": "left_to_right"}
    return event(name="passage.ended", outcome=outcome, motion=motion, measured_length_m=length_m, flags=flags)


def test_a_vessels_length_is_the_median_of_its_own():
    passages = [ended(80), ended(None), ended(180, flags=("convoy",)), ended(40), ended(84)]
    assert History.of(passages).length_m.value == 80


@pytest.mark.parametrize(
    ("outcome", "minutes", "direction", "could"),
    [
        ("transit", 5, "left_to_right", False),
        ("transit", 5, "right_to_left", True),
        ("transit", 120, "left_to_right", True),
        ("interrupted", 5, "left_to_right", True),
    ],
)
def test_a_ship_does_not_pass_the_same_way_twice_in_minutes(outcome, minutes, direction, could):
    last = ended(80, outcome)
    assert History.of([last]).could_arrive(parse_time(last.time) + 60 * minutes, direction) == could


def test_pictures_of_two_hulls_do_not_agree():
    x, y = np.eye(2)
    assert (agree([x, x], 0.5), agree([x, x, y], 0.5), agree([x, y], None)) == (True, False, True)
