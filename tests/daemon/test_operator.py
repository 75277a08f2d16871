"""An operator's word at a running station: on ships in view, and against all that is automatic."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import cache

import pytest

from riverlens.core.views import Query
from riverlens.daemon.attendant import Attendant
from riverlens.daemon.desk import Desk
from riverlens.daemon.photographer import Picture
from riverlens.identity import levels
from riverlens.sim.radio import hear
from riverlens.sim.river import frame_times
from riverlens.store.reader import Reader
from riverlens.store.store import Store
from riverlens.video.frames import Frame
from tests.daemon.bankside import GIVEN, A, B, Bankside, C, D
from tests.daemon.office import Office, request
from tests.scene import START, WATER, Scene, river_of, sailing
from tests.trusted_pose import learn_trusted_calibration


class Manned(Bankside):
    def __init__(self, folder, monkeypatch):
        super().__init__(folder, monkeypatch)
        with closing(Store(folder, uuid.UUID(int=1))) as store:
            store.remember("calibration", learn_trusted_calibration())
        self.reader = Reader(folder, None)

    def correct(self, kind, **fields):
        """Between two runs of the station."""
        with closing(Office(self.folder, self.networks)) as office:
            return office.correct(kind, **fields)

    def watch(self, voyage, *steps):
        """Each step is (seconds that the ship has been watched, a function from its passage to a request)."""
        steps, before = list(steps), len(self.events)

        def meanwhile(station, time):
            for passage in list(station.traffic.passages.values()):
                if steps and passage.course.watched_s >= steps[0][0]:
                    Desk(station).correct(steps.pop(0)[1](passage), time)
                    self.in_view = station.ships(time).ships

        self.meanwhile = meanwhile
        self.run(voyage, **GIVEN)
        assert not steps
        return [event for event in self.events[before:] if event.event.startswith("passage")]

    def latest(self, event):
        return self.reader.explain(event.passage).event


@pytest.fixture
def bank(tmp_path, monkeypatch):
    return Manned(tmp_path, monkeypatch)


def undo(_):
    return request("undo", correction=1)


def test_a_repainted_hull_is_honest_again_and_its_old_looks_are_not_outvoted(bank, monkeypatch):
    monkeypatch.setattr(levels, "FEW_TRIALS", 4)
    old, *_, flagged = bank.run((A, "on"), *[(B, "on")] * 5, (C, A), **GIVEN)
    assert "appearance_mismatch" in flagged.flags
    bank.correct("rename_passages", passages=[flagged.passage], mmsi=A.mmsi)
    *later, silent = bank.run(*[(C, A)] * 3, (C, "off"), **GIVEN)
    assert [event.flags for event in (bank.latest(old), bank.latest(flagged), *later)] == [()] * 5
    assert (silent.identity.mmsi, bank.corrections) == (A.mmsi, [])
    assert bank.station.recogniser.examiner.levels.misfiled_below is not None


def test_an_mmsi_goes_back_from_the_borrower_that_came_first(bank):
    borrower, true = bank.run((C, A), (A, "on"), **GIVEN)
    assert (borrower.flags, true.flags) == ((), ("appearance_mismatch",))
    hull = bank.correct("split", passages=[borrower.passage]).vessel
    bank.correct("rename_passages", passages=[true.passage], mmsi=A.mmsi)
    honest, again = bank.run((A, "on"), (C, A), **GIVEN)
    assert (honest.flags, again.flags, again.identity.vessel) == ((), ("appearance_mismatch",), hull)


def test_a_name_and_type_outlast_what_ais_declares_and_an_undo_gives_later_passages_theirs(bank):
    (first,) = bank.run((A, "on"), **GIVEN)
    bank.correct("rename_vessel", vessel=first.identity.vessel, name="Ours", label="tug")
    later = bank.run((A, "on"), (A, "off"), **GIVEN)
    assert [(event.identity.name, event.type.label) for event in later] == [("Ours", "tug")] * 2
    bank.correct("undo", correction=1)
    assert {(event.identity.name, event.type.source != "operator") for event in map(bank.latest, (first, *later))} == {
        (A.name, True)
    }


def test_ais_does_not_take_over_a_stranger_that_an_operator_has_named(bank):
    (stranger,) = bank.run((C, "off"), **GIVEN)
    bank.correct("rename_vessel", vessel=stranger.identity.vessel, name="Blue")
    silent, _ = bank.run((C, "off"), (C, "on"), **GIVEN)
    assert (silent.identity.name, bank.latest(stranger).identity.mmsi, bank.corrections) == ("Blue", None, [])


def test_a_type_outlasts_the_naming_of_its_stranger(bank):
    (stranger,) = bank.run((C, "off"), **GIVEN)
    bank.correct("rename_passages", passages=[stranger.passage], label="tug")
    bank.run((C, "on"), **GIVEN)
    bank.correct("rename_passages", passages=[stranger.passage], label="tanker")
    bank.correct("undo", correction=2)
    assert (bank.latest(stranger).identity.mmsi, bank.latest(stranger).type.label) == (C.mmsi, "tug")


def test_a_word_on_a_ship_in_view_lasts_to_its_end_and_files_its_pictures(bank):
    bank.run((B, "on"), **GIVEN)
    *_, last = events = bank.watch((A, "on"), (8, lambda p: request("rename_passages", passages=[p.id], mmsi=B.mmsi)))
    sources = [event.identity.source for event in events]
    assert set(sources[sources.index("operator") :]) == {"operator"} and bank.in_view[0].identity.mmsi == B.mmsi
    assert (last.event, last.identity.mmsi, len(last.crossings)) == ("passage.ended", B.mmsi, 1)
    assert bank.labelled().count((B.mmsi, last.passage)) == 2
    assert bank.reader.explain(last.passage).station_identity.mmsi == A.mmsi
    bank.correct("undo", correction=1)
    event = bank.latest(last)
    assert (event.identity.name, event.identity.source, event.crossings) == (A.name, "ais", last.crossings)
    assert (B.mmsi, last.passage) not in bank.labelled()


def test_a_word_that_is_undone_in_view_leaves_the_passage_to_the_station(bank):
    *_, last = bank.watch((A, "on"), (8, lambda p: request("split", passages=[p.id])), (20, undo))
    assert (last.identity.source, bank.labelled()) == ("ais", [(A.mmsi, last.passage)] * 2)


def test_a_vessel_that_is_merged_while_in_view_does_not_come_back(bank):
    (known,) = bank.run((A, "on"), **GIVEN)
    into = known.identity.vessel
    *_, last = bank.watch(
        (replace(A, mmsi=B.mmsi), "on"), (20, lambda p: request("merge_vessels", vessel=p.identity.vessel, into=into))
    )
    assert (last.identity.vessel, last.identity.mmsi) == (into, B.mmsi)
    assert ([vessel.id for vessel in bank.reader.vessels()], len(bank.labelled())) == ([into], 4)


@pytest.mark.parametrize("undone", ["in view", "afterwards"])
def test_what_is_no_ship_ends_at_once_and_an_undo_gives_back_all_its_way(bank, undone):
    steps = [(8, lambda p: request("not_a_ship", passages=[p.id]))] + [(20, undo)] * (undone == "in view")
    events = bank.watch((A, "on"), *steps)
    names = [event.event.removeprefix("passage.") for event in events]
    after = names[names.index("ended") :]
    if undone == "in view":
        assert (after, len(bank.in_view)) == (["ended", "retracted", "corrected", "corrected"], 1)
    else:
        assert (after, bank.in_view, bank.reader.log().total) == (["ended", "retracted"], (), 0)
        bank.correct("undo", correction=1)
    event = bank.latest(events[0])
    assert (event.outcome, len(event.crossings), event.identity.source) == ("transit", 1, "ais")
    assert not events[names.index("ended")].crossings


def test_an_ended_half_is_merged_into_the_half_in_view(bank):
    (first,) = bank.run((A, "on"), **GIVEN)
    *_, last = bank.watch((D, "off"), (20, lambda p: request("merge_passages", passage=p.id, into=first.passage)))
    assert (last.event, last.started, last.identity.mmsi, len(last.images)) == (
        "passage.ended",
        first.started,
        A.mmsi,
        4,
    )
    assert (bank.latest(first).merged_into, len(last.crossings)) == (last.passage, 2)
    bank.correct("undo", correction=1)
    assert [len(bank.latest(event).images) for event in (first, last)] == [2, 2]
    assert (bank.labelled(), bank.latest(last).identity.mmsi) == ([(A.mmsi, first.passage)] * 2, None)


def test_a_vessel_that_is_deleted_in_view_leaves_no_more_pictures(bank, tmp_path):
    *_, last = bank.watch((A, "on"), (12, lambda p: request("delete_vessel", vessel=p.identity.vessel)))
    assert (last.event, last.identity.mmsi, last.images, len(last.crossings)) == ("passage.ended", None, (), 1)
    assert (list(tmp_path.rglob("*.jpg")), bank.reader.vessels()) == ([], [])
    assert bank.reader.explain(last.passage).station_identity.mmsi is None


def test_live_shows_no_earlier_close_up_of_a_vessel_that_is_deleted_in_view(bank):
    attendant_of, shown = cache(lambda station: Attendant(station, None, START)), []

    def meanwhile(station, time):
        (attendant := attendant_of(station)).note(time)
        for passage in station.traffic.passages.values():
            if passage.close_ups and not passage.close_ups_stored:
                passage.announced = "another answer"  # so that its next event stores them
            elif passage.close_ups and passage.identity.vessel and not shown:
                station.recogniser.add_picture(passage, Picture(passage.id, time, WATER), "local")
                attendant.note(time)
                shown.append(attendant.close_up())
                with ThreadPoolExecutor() as page:
                    page.submit(attendant.correct, request("delete_vessel", vessel=passage.identity.vessel))
                    attendant.attend(time, 10)
                shown.append(attendant.close_up())

    bank.meanwhile = meanwhile
    bank.run((A, "on"), **GIVEN)
    assert [jpeg is None for jpeg in shown] == [False, True]


def test_why_has_the_pictures_that_were_nearest_at_the_time(bank):
    first, other, silent, _ = bank.run((A, "on"), (B, "on"), (A, "off"), (A, "on"), **GIVEN)
    why = bank.reader.explain(silent.passage)
    assert [(near.passage, near.mmsi) for near in why.nearest] == [(first.passage, A.mmsi), (other.passage, B.mmsi)]
    assert (why.threshold, why.nearest[0].likeness) == (0.8, silent.identity.confidence)
    assert "0.80 names a ship" in why.named_because and (silent.type.because or "no type") in why.typed_because
    bank.correct("delete_vessel", vessel=other.identity.vessel)
    assert len(bank.reader.explain(silent.passage).nearest) == 1


def run_manned(folder, river, first_s, last_s, asked):
    """`asked` has, by second, a function from the open passage's id to a request. -1 is before the first frame."""
    scene = Scene(folder, river, analysis_fps=1)
    station, heard = scene.station, [item for item in hear(river) if item.time >= START + first_s]
    station.take_up(scene.store.open_passages())
    for second, time in enumerate([None, *frame_times(START + first_s, 1, last_s - first_s)], first_s - 1):
        while time and heard and heard[0].time <= time:
            station.ais.hear(heard.pop(0))
        if time:
            station.see(Frame(time, lambda: WATER))
        if second in asked:
            Desk(station).correct(asked[second](scene.store.open_passages()[0].passage), START + second)
    station.stop(for_good=False)
    scene.store.close()
    return scene


@pytest.mark.parametrize("when_s", [200, 599])
def test_a_word_on_a_moored_ship_outlasts_a_restart(tmp_path, when_s):
    river = river_of(sailing("ais", (0, -190, 200), (70, 50, 200), (650, 50, 200), (700, 200, 200), length_m=60))
    asked = {when_s: lambda passage: request("split", passages=[passage], name="Ours")}
    run_manned(tmp_path, river, 0, 250, asked)
    after = run_manned(tmp_path, river, 600, 730, asked)
    assert {(event.identity.name, event.identity.source) for event in after.events} == {("Ours", "operator")}
    reader = Reader(tmp_path, None)
    (event,) = reader.log(Query()).passages
    assert (event.event, event.outcome, event.ais) == ("passage.ended", "transit", "linked")
    assert any(picture.in_gallery for picture in reader.vessel(event.identity.vessel).pictures)


def test_a_word_outlasts_a_second_replay_of_its_passage(tmp_path):
    def replay():
        scene = Scene(tmp_path, river_of(("stranger", 55, 170, 4.2)), analysis_fps=1)
        scene.station.logbook.mode = "replay"
        return scene.run(heard=[]).ended

    (first,) = replay()
    with closing(Office(tmp_path)) as office:
        office.correct("split", passages=[first.passage], name="Ours")
    (again,) = replay()
    assert (again.passage, again.identity.name) == (first.passage, "Ours")


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("kind", ["split", "not_a_ship"])
def test_a_word_holds_when_the_station_finds_two_tracks_to_be_one_ship(tmp_path, kind, which):
    def in_two_at_first(time_s, boxes):
        halves = [(box._replace(left=box.right - 60), box._replace(right=box.right - 150)) for box in boxes]
        return boxes if time_s >= 50 else [part for pair in halves for part in pair] if time_s > 38 else []

    scene, spoken = Scene(tmp_path, river_of(("stranger", 55, 170, 4.2)), in_two_at_first), []

    def speak(time):
        if len(passages := list(scene.station.traffic.passages.values())) == 2 and not spoken:
            spoken.append(passages[which].id)
            Desk(scene.station).correct(request(kind, passages=spoken), time)

    (kept,) = scene.run(after_frame=speak).ended
    assert (kept.passage == spoken[0], kept.identity.source == "operator") == (kind == "split",) * 2
    assert len(kept.crossings) == 1
