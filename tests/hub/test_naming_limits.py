"""The hub applies a length within its error, and a threshold to the kind of crop that it was measured on."""

import pytest

from riverlens.hub import trials
from riverlens.identity import levels
from tests.hub.script import HOUR, Script, answer_for, deliver, looks

MMSI = 226000001


@pytest.fixture
def stations():
    sent = []
    return Script("a", 0, sent), Script("b", 20, sent), Script("c", 40, sent)


@pytest.mark.parametrize(
    ("error_m", "named_mmsi", "candidate_count"), [(24, MMSI, 1), (None, MMSI, 1), (17, None, 1), (5, None, 0)]
)
def test_a_length_excludes_a_ship_only_beyond_its_error(connection, stations, error_m, named_mmsi, candidate_count):
    first, _, last = stations
    first.passes(1, 0, MMSI, measured_length_m=157, length_error_m=error_m)
    passage = last.passes(1, 3 * HOUR, measured_length_m=117, length_error_m=5)
    deliver(connection, first.sent)
    identity = answer_for(connection, passage).identity
    assert (identity.mmsi, len(identity.candidates)) == (named_mmsi, candidate_count)


def test_a_learned_threshold_holds_for_its_own_kind_of_crop_and_for_any_one_crop(connection, stations, monkeypatch):
    for module in levels, trials:
        monkeypatch.setattr(module, "STRANGER_TRIALS", 4)
    monkeypatch.setattr(levels, "FEW_TRIALS", 4)
    first, second, last = stations
    whole = {"crop_kind": "local_whole"}
    for hull in range(6):
        (first, second)[hull % 2].passes(hull, hull * HOUR, MMSI + hull, sighting=whole)
    passages = {
        kind: last.passes(1, (10 + 3 * index) * HOUR, sighting={"crop_kind": kind})
        for index, kind in enumerate(("local_whole", "global_whole", "poor", None))
    }
    # A seventh ship, one of whose two crops resembles hull 1.
    first.passes(6, 30 * HOUR, MMSI + 6, vectors=[looks(6), looks(1, noise=0.01)], sighting=whole)
    later_passage = last.passes(2, 40 * HOUR, sighting=whole)
    deliver(connection, first.sent, threshold=None)
    named_mmsis = {kind: answer_for(connection, passage).identity.mmsi for kind, passage in passages.items()}
    assert named_mmsis == {"local_whole": MMSI + 1, "global_whole": None, "poor": None, None: None}
    assert trials.standing(connection)["m/64"].threshold > 0.95
    assert answer_for(connection, later_passage).identity.mmsi is None
