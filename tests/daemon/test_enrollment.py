"""Which passages label the gallery, and which crops may name a ship."""

from dataclasses import replace
from functools import partial

import pytest

from riverlens.core.corrections import NotAShip
from riverlens.daemon.desk import Desk
from riverlens.identity import levels
from riverlens.sim import month
from riverlens.sim.hulls import sister_of
from riverlens.tracking.calibration import Calibration
from tests.daemon.bankside import GIVEN, A, B, Bankside, C, D


@pytest.fixture
def bank(tmp_path, monkeypatch):
    return Bankside(tmp_path, monkeypatch)


def get_enrolled_mmsis(bank):
    return {mmsi for mmsi, _ in bank.labelled()}


def test_the_first_ship_is_named_at_once_but_enrolled_only_when_a_trusted_pose_agrees_with_its_track(bank):
    untrusted_gallery_sizes = set()

    def record_gallery_size(station, timestamp):
        if not station.view.trusted:
            untrusted_gallery_sizes.add(len(station.recogniser.gallery.vessels))

    bank.meanwhile = record_gallery_size
    first, _ = bank.run((A, "on"), (B, "on"), **GIVEN)
    assert (first.identity.mmsi, untrusted_gallery_sizes) == (A.mmsi, {0})
    assert get_enrolled_mmsis(bank) == {A.mmsi, B.mmsi}


def test_a_ship_that_the_trusted_pose_does_not_explain_is_never_enrolled(bank, monkeypatch):
    def hear_displaced_first_ship(river, hear=month.hear):
        """A's AIS is 60 m off, so the hull in view was another ship."""
        for message in hear(river):
            report = message.report
            if report and report.fix and report.mmsi == A.mmsi:
                fix = report.fix._replace(latitude=report.fix.latitude - 3e-4, longitude=report.fix.longitude + 6e-4)
                yield message._replace(report=report._replace(fix=fix))
            else:
                yield message

    monkeypatch.setattr(month, "hear", hear_displaced_first_ship)
    first, *_ = bank.run((A, "on"), (B, "on"), (C, "on"), (D, "on"), **GIVEN)
    assert first.identity.mmsi == A.mmsi
    assert D.mmsi in get_enrolled_mmsis(bank)
    assert A.mmsi not in get_enrolled_mmsis(bank)


def test_a_passage_that_an_operator_retracts_meanwhile_is_not_enrolled_later(bank):
    retractions = []

    def retract_first_passage(station, timestamp):
        ended = [event for event in bank.events if event.event == "passage.ended"]
        if ended and not retractions:
            retractions.append(Desk(station).correct(NotAShip(passages=(ended[0].passage,)), timestamp))

    bank.meanwhile = retract_first_passage
    bank.run((A, "on"), (B, "on"), **GIVEN)
    assert get_enrolled_mmsis(bank) == {B.mmsi}


def test_a_link_under_an_untrusted_pose_is_not_accused_of_borrowing(bank, monkeypatch):
    bank.run((A, "on"), (B, "on"), **GIVEN)
    monkeypatch.setattr(Calibration, "trusted", False)
    (event,) = bank.run((C, A), **GIVEN)
    assert (event.identity.mmsi, event.flags) == (A.mmsi, ())


def test_a_learned_threshold_names_only_from_the_kind_of_crop_that_it_was_measured_on(bank, monkeypatch):
    monkeypatch.setattr(levels, "STRANGER_TRIALS", 2)
    monkeypatch.setattr(levels, "FEW_TRIALS", 2)
    bank.run((A, "on"), (B, "on"), (C, "on"))
    picture_type = month.Picture
    for fields, expected_mmsi in ({"good": False}, None), ({"part": "bow"}, None), ({}, B.mmsi):
        monkeypatch.setattr(month, "Picture", partial(picture_type, **fields))
        (event,) = bank.run((B, "off"))
        assert (event.identity.candidates[0].mmsi, event.identity.mmsi) == (B.mmsi, expected_mmsi)

    # One crop is identical to B's, and the other only similar. The hull's length would exclude B.
    bank.shown = [B, sister_of(B, 5)]
    bank.run((replace(D, length_m=35), "on"))
    assert bank.station.recogniser.examiner.get_threshold("local_whole") >= 1
