"""Whole voyages through the station. An embedder that reads the truth leaves only the decisions to be tested."""

from contextlib import closing
from dataclasses import replace

import pytest

from riverlens.core.geometry import unit_vector
from riverlens.core.reports import Fix, Heard, Report
from riverlens.core.views import Query
from riverlens.daemon.health import source_states
from riverlens.identity import levels
from riverlens.sim import month
from riverlens.sim.river import POSE
from riverlens.store.query import Listing
from riverlens.store.store import Store
from tests.daemon.bankside import GIVEN, SISTER, A, B, Bankside, C, D
from tests.scene import START


@pytest.fixture
def bank(tmp_path, monkeypatch):
    bank = Bankside(tmp_path, monkeypatch)
    bank.run((A, "on"), (B, "on"), **GIVEN)
    return bank


def test_a_silent_ship_is_named_but_does_not_label_the_gallery(bank):
    before = bank.labelled()
    (event,) = bank.run((A, "off"), **GIVEN)
    assert (event.ais, event.identity.source, event.identity.mmsi) == ("silent", "appearance", A.mmsi)
    assert bank.labelled() == before


def test_without_a_threshold_a_likeness_is_only_a_candidate(bank):
    (event,) = bank.run((A, "off"))
    assert (event.identity.source, event.identity.vessel, event.identity.candidates[0].mmsi) == ("none", None, A.mmsi)
    assert source_states(bank.station, START, {})["gallery"].state == "untrusted"


def test_the_sites_own_passages_set_the_threshold_and_it_outlasts_a_restart(bank, monkeypatch):
    monkeypatch.setattr(levels, "STRANGER_TRIALS", 6)
    monkeypatch.setattr(levels, "FEW_TRIALS", 4)
    *_, early, _, _, _, late = bank.run((C, "on"), (A, "off"), (D, "on"), (A, "on"), (B, "on"), (C, "off"))
    assert (early.identity.mmsi, late.identity.mmsi) == (None, C.mmsi)
    learned = bank.station.recogniser.examiner.levels
    (again,) = bank.run((D, "off"))
    assert (again.identity.mmsi, bank.station.recogniser.examiner.levels) == (D.mmsi, learned)


def test_sister_ships_give_candidates(bank):
    _, event = bank.run((SISTER, "on"), (A, "off"), **GIVEN)
    assert (event.identity.source, event.identity.vessel) == ("none", None)
    assert [candidate.mmsi for candidate in event.identity.candidates[:2]] == [A.mmsi, SISTER.mmsi]


def test_a_look_alike_of_another_length_is_a_new_vessel(bank):
    """At first, only the untrusted pose has measured A."""
    short_sister = replace(SISTER, length_m=45)
    doubtful, _, event = bank.run((short_sister, "off"), (A, "on"), (short_sister, "off"), **GIVEN)
    assert (doubtful.identity.vessel, doubtful.identity.candidates[0].mmsi) == (None, A.mmsi)
    assert event.identity.vessel and (event.identity.mmsi, event.identity.source) == (None, "none")


def test_a_ship_that_has_just_gone_that_way_is_not_named(bank):
    bank.count, bank.gap_s = 20, 700
    _, event = bank.run((C, "on", 1), (C, "off", 1), **GIVEN)
    assert (event.identity.vessel, event.identity.candidates[0].mmsi) == (None, C.mmsi)


@pytest.mark.parametrize(("range_m", "named"), [(9000, False), (1500, True)])
def test_a_ship_that_was_just_heard_far_away_is_not_named(bank, monkeypatch, range_m, named):
    def hear(river, real=month.hear):
        fix = Fix(*POSE.to_globe(range_m * unit_vector(220)), 0.0, None, None)
        far = Heard(river.start - 30, Report(river.start - 30, A.mmsi, fix))
        return sorted([*real(river), far], key=lambda heard: heard.time)

    monkeypatch.setattr(month, "hear", hear)
    (event,) = bank.run((A, "off"), **GIVEN)
    assert (event.identity.mmsi == A.mmsi) == named


def test_a_stranger_keeps_its_id_and_gains_its_mmsi(bank):
    first, second = bank.run((C, "off"), (C, "off"), **GIVEN)
    assert (first.identity.source, second.identity.source) == ("none", "appearance")
    assert (vessel := first.identity.vessel) and second.identity.vessel == vessel
    linked, silent, later = bank.run((C, "on"), (C, "off"), (C, "on"), **GIVEN)
    assert [(event.passage, event.ended, event.identity.source) for event in bank.corrections] == [
        (first.passage, first.time, "appearance"),
        (second.passage, second.time, "appearance"),
        (linked.passage, linked.time, "ais"),
    ]
    assert {(event.identity.vessel, event.identity.mmsi) for event in (*bank.corrections, silent, later)} == {
        (vessel, C.mmsi)
    }
    assert {passage for mmsi, passage in bank.labelled() if mmsi == C.mmsi} == {linked.passage, later.passage}
    with closing(Store(bank.folder)) as store:
        assert Listing(store.database, Query(mmsi=C.mmsi, vessel=vessel[:8])).count() == 5
        assert [event.seq for event in store.passage_events()] == list(range(1, later.seq + 1))


def test_a_stranger_that_is_a_known_ship_after_all_joins_it(bank):
    bank.shown = [D, D]  # its first passage showed it badly
    first, stranger = bank.run((C, "on"), (C, "off"), threshold=0.8)
    assert stranger.identity.vessel not in (None, first.identity.vessel)
    bank.run((C, "on"), threshold=0.8)
    (correction,) = bank.corrections
    assert (correction.passage, correction.identity.vessel) == (stranger.passage, first.identity.vessel)


def test_a_borrowed_mmsi_is_flagged_and_teaches_nothing(bank):
    before = bank.labelled()
    known, unknown, silent = bank.run((B, A), (C, A), (C, "off"), **GIVEN)
    for event in known, unknown:
        assert ("appearance_mismatch" in event.flags, event.identity.mmsi, event.identity.source) == (
            True,
            A.mmsi,
            "ais",
        )
    assert (known.identity.candidates[0].mmsi, known.identity.vessel) == (B.mmsi, known.identity.candidates[0].vessel)
    assert (unknown.identity.vessel, silent.identity.mmsi, bank.labelled()) == (None, None, before)
    (honest,) = bank.run((A, "on"), **GIVEN)
    assert not honest.flags


@pytest.mark.parametrize(("later", "hulls"), [([C], [C.mmsi]), ([A, A, B, B], [])])
def test_a_borrower_that_was_filed_before_any_level_is_found_when_it_comes_as_itself_or_is_outvoted(
    bank, monkeypatch, later, hulls
):
    monkeypatch.setattr(levels, "FEW_TRIALS", 4)
    borrowed, *_ = bank.run((C, A), (A, "on"), *[(B, "on")] * 5, threshold=0.8)
    assert (A.mmsi, borrowed.passage) in bank.labelled() and not bank.corrections
    *_, silent = bank.run(*((hull, "on") for hull in later), (C, "off"), threshold=0.8)
    (correction,) = bank.corrections
    assert (correction.passage, correction.flags) == (borrowed.passage, ("appearance_mismatch",))
    identity = correction.identity
    assert (identity.mmsi, identity.vessel, [hull.mmsi for hull in identity.candidates]) == (A.mmsi, None, hulls)
    assert (A.mmsi, borrowed.passage) not in bank.labelled()
    assert silent.identity.mmsi == (C.mmsi if hulls else None)


@pytest.mark.parametrize(("hull", "filed"), [(A, 1), (C, 0)])
def test_a_picture_of_a_ship_alongside_stays_out_of_the_gallery(bank, hull, filed):
    bank.shown = [hull, D]
    (event,) = bank.run((hull, "on"), **GIVEN)
    assert (len(event.images), event.flags) == (2, ())
    assert bank.labelled().count((hull.mmsi, event.passage)) == filed


def test_a_ship_that_is_surely_not_what_it_declares_is_flagged(bank, monkeypatch):
    def hear(river, real=month.hear):
        for time, report, *_ in real(river):
            ship = report and report.particulars and replace(report.particulars, ship_type=52, to_bow=160)
            yield Heard(time, report._replace(particulars=ship) if ship else report)

    monkeypatch.setattr(month, "hear", hear)
    (event,) = bank.run((replace(C, length_m=168, beam_m=26, draught_m=9), "on"))
    assert (event.type.declared, event.type.label != "tug", "type_mismatch" in event.flags) == ("tug", True, True)
