"""Corrections of passages that are over."""

from contextlib import closing

import pytest
from pydantic import ValidationError

from riverlens.cli.printing import who
from riverlens.core.errors import NotFoundError, RiverlensError
from riverlens.core.events import Identity, Retraction
from riverlens.core.views import Query
from riverlens.daemon.lookup import look_up
from riverlens.store import erasure
from riverlens.store.database import FILE_NAME
from tests.daemon.office import Office, crossing, request
from tests.disks import fill_disk_on_insert

ANNA, BERTA = 226000001, 226000002


@pytest.fixture
def office(tmp_path):
    """p1 and p2 are ANNA by AIS, p3 is ANNA by looks, p4 is BERTA, p5 is a stranger, and p6 is nobody."""
    with closing(Office(tmp_path)) as office:
        office.passes(1, ANNA, crossings=[crossing("bridge", 1)], outcome="interrupted")
        office.passes(1, ANNA, crossings=[crossing("bridge", 2), crossing("lock", 3)], outcome="transit")
        office.passes(1, ANNA, filed=False)
        office.passes(2, BERTA, type={"label": "tanker", "declared": "tug", "source": "ais"}, flags=["type_mismatch"])
        office.passes(3, vessel="stranger")
        office.passes(2, filed=False)
        office.anna, office.berta = office.store.vessel_id(ANNA), office.store.vessel_id(BERTA)
        office.restart()
        yield office


def test_a_renamed_passage_is_published_and_labels_the_gallery(office):
    record = office.correct("rename_passages", passages=["p6"], mmsi=BERTA, note="read off the bow")
    (event,) = office.events
    ship = event.identity
    assert (event.event, event.seq, event.ended) == ("passage.corrected", 7, "2026-06-01T14:01:00.000Z")
    assert (ship.source, ship.vessel, ship.name) == ("operator", office.berta, f"SHIP {BERTA}")
    assert event.reason == record.reason and record.reason.endswith(f"MMSI {BERTA}: read off the bow")
    assert (office.latest("p6"), office.filed()[office.berta]) == (event, {"p4", "p6"})
    assert who(event) == f"SHIP {BERTA} {BERTA} by the operator"


def test_what_another_ship_declared_leaves_with_its_name(office):
    office.correct("rename_passages", passages=["p4"], vessel=office.anna)
    event = office.latest("p4")
    assert (event.type.label, event.type.declared, event.flags) == ("tanker", None, ())
    assert office.berta not in office.filed() and [ship.mmsi for ship in office.reader.vessels("SHIP")] == [ANNA]


def test_a_type_alone_does_not_confirm_a_guess(office):
    office.correct("rename_passages", passages=["p3"], label="tug")
    event = office.latest("p3")
    assert (event.type.label, event.type.source, event.identity.source) == ("tug", "operator", "appearance")
    assert office.filed()[office.anna] == {"p1", "p2"}


def test_a_passage_that_leaves_its_vessel_keeps_only_a_type_of_its_own(office):
    office.correct("rename_vessel", vessel=office.anna, label="tug")
    office.correct("rename_passages", passages=["p2"], label="cargo")
    office.correct("split", passages=["p2", "p3"])
    assert [office.latest(passage).type.label for passage in ("p1", "p2", "p3")] == ["tug", "cargo", "unknown"]


def test_a_vessels_new_name_reaches_every_passage_but_files_no_guess(office):
    assert office.correct("rename_vessel", vessel=office.anna, name="Élise", label="passenger").passages == 3
    assert [(event.identity.mmsi, event.type.label) for event in office.events] == [(ANNA, "passenger")] * 3
    assert (office.reader.log(Query(name="elise")).total, office.reader.vessels("élis")[0].name) == (3, "Élise")
    assert office.filed()[office.anna] == {"p1", "p2"}
    office.correct("rename_vessel", vessel=office.anna, name=None)
    assert (office.latest("p1").identity.name, office.latest("p1").type.label) == (f"SHIP {ANNA}", "passenger")


def test_a_vessel_that_loses_its_mmsi_keeps_its_id_and_the_mmsi_gets_another(office):
    office.correct("rename_vessel", vessel=office.anna, mmsi=None)
    assert (office.latest("p1").identity.vessel, office.latest("p1").identity.mmsi) == (office.anna, None)
    assert office.latest(office.passes(4, ANNA)).identity.vessel != office.anna
    with pytest.raises(RiverlensError, match=f"MMSI {ANNA} now belongs to"):
        office.correct("undo", correction=1)


def test_merged_vessels_keep_both_mmsis_and_an_undo_parts_later_passages_too(office):
    office.correct("merge_vessels", vessel=office.berta, into=office.anna)
    later = office.passes(2, BERTA)
    assert office.filed()[office.anna] == {"p1", "p2", "p4", later}
    assert (office.latest("p4").identity.mmsi, office.reader.vessels(str(BERTA))[0].id) == (BERTA, office.anna)
    office.correct("undo", correction=1)
    assert (office.latest(later).identity.vessel, office.filed()[office.berta]) == (office.berta, {"p4", later})


def test_a_stranger_that_a_ship_is_merged_into_gains_its_mmsi(office):
    office.correct("merge_vessels", vessel=office.berta, into="stranger")
    assert {(item.identity.vessel, item.identity.mmsi) for item in office.events} == {("stranger", BERTA)}
    assert (len(office.events), office.store.vessel_id(BERTA)) == (2, "stranger")


def test_merged_passages_lose_no_crossing_or_picture_and_double_none(office):
    before = office.latest("p1"), office.latest("p2")
    office.correct("merge_passages", passage="p2", into="p1")
    gone, kept = office.events
    assert (gone.event, gone.merged_into, gone.images) == ("passage.retracted", "p1", ())
    assert [item.line for item in kept.crossings] == ["bridge", "lock"]
    assert (kept.started, kept.ended, kept.outcome) == (before[0].started, before[1].time, "transit")
    assert (kept.images, office.filed()[office.anna]) == (before[0].images + before[1].images, {"p1"})


def test_a_merged_passage_takes_the_surer_name(office):
    office.correct("merge_passages", passage="p4", into="p5")
    assert (office.latest("p5").identity.mmsi, "stranger" in office.filed()) == (BERTA, False)


def test_split_passages_become_a_vessel_with_their_pictures(office):
    vessel = office.correct("split", passages=["p2", "p3"], name="Blue").vessel
    assert (office.filed()[vessel], office.filed()[office.anna]) == ({"p2", "p3"}, {"p1"})
    view = office.reader.vessel(vessel)
    assert (view.name, view.mmsi, view.passages, len(view.pictures)) == ("Blue", None, 2, 4)


def test_search_gives_the_name_of_a_vessel_with_no_mmsi(office):
    office.correct("rename_vessel", vessel="stranger", name="Blue")
    (found,) = look_up(office.folder, office.networks.embedder, office.recogniser._known.vectors_of("p5")[0], 1)
    assert found.label == "no MMSI, vessel stranger  Blue"


def test_what_is_no_ship_leaves_the_counts_and_the_gallery(office):
    office.correct("not_a_ship", passages=["p5"])
    (event,) = office.events
    assert isinstance(event, Retraction) and (event.merged_into, event.identity.source) == (None, "operator")
    assert (office.reader.log().total, "stranger" in office.filed()) == (5, False)


def test_deletion_leaves_no_picture_vector_or_name_and_no_gap(office, tmp_path, monkeypatch):
    office.correct("rename_vessel", vessel=office.anna, name="Private Yacht")
    office.correct("merge_passages", passage="p6", into="p3")
    candidate = office.store.candidate(office.anna, 0.5)
    office.store.record(office.latest("p5").model_copy(update={"identity": Identity(candidates=(candidate,))}))
    office.correct("rename_passages", passages=["p4"], vessel=office.anna)
    office.correct("rename_passages", passages=["p4"], vessel=office.berta)
    urls = [url for passage in ("p1", "p2", "p3") for url in office.latest(passage).images]
    monkeypatch.setattr(erasure, "_EVENTS_SEARCHED", 4)
    office.correct("delete_vessel", vessel=office.anna)
    for _ in range(9):
        office.desk.step()
    events = list(office.store.passage_events())
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert (office.reader.log().total, len(urls), office.anna in office.filed()) == (5, 8, False)
    assert sorted(path.name[:2] for path in tmp_path.rglob("*.jpg")) == ["p4", "p4", "p5", "p5"]
    assert office.store.database.execute("SELECT count(*) FROM vectors").fetchone() == (4,)
    for word in range(1, 6):
        with pytest.raises(RiverlensError, match="delet"):
            office.correct("undo", correction=word)
    office.close()
    content = (tmp_path / FILE_NAME).read_bytes()
    assert not [text for text in (*urls, "Private Yacht", "PRIVATE YACHT", str(ANNA)) if text.encode() in content]


def test_a_deletion_that_a_crash_cuts_short_hides_the_pictures_and_is_finished_at_the_next_start(office, monkeypatch):
    monkeypatch.setattr(erasure, "_BATCH", 1)
    monkeypatch.setattr("riverlens.daemon.desk._IMMEDIATE_DELETION_STEP_COUNT", 1)
    office.correct("delete_vessel", vessel=office.anna)
    left = sorted(office.store.images.glob("day/p[123]-*"))
    assert len(left) == 4
    with pytest.raises(NotFoundError):
        office.reader.image(f"day/{left[0].name}")
    office.restart()
    for _ in range(2):
        office.desk.step()
    assert not any(path.exists() for path in left) and office.reader.image("day/p4-1.jpg").exists()


def test_an_undo_that_later_corrections_build_on_is_refused_until_they_are_undone(office):
    office.correct("rename_passages", passages=["p6"], vessel=office.berta)
    office.correct("rename_passages", passages=["p5"], vessel=office.berta)
    office.correct("rename_vessel", vessel=office.berta, name="New")
    assert [record.obstacle is None for record in office.reader.corrections()] == [True, False, False]
    with pytest.raises(RiverlensError, match="Correction 3 has since"):
        office.correct("undo", correction=1)
    office.correct("undo", correction=3)
    assert office.correct("undo", correction=1).undone
    assert (office.latest("p6").identity.source, office.filed()[office.berta]) == ("none", {"p4", "p5"})


@pytest.mark.parametrize(
    ("kind", "fields", "words"),
    [
        ("rename_passages", {"passages": ["p6", "p9"], "mmsi": 5}, "no passage 'p9'"),
        ("rename_passages", {"passages": ["p6"]}, "changes nothing"),
        ("rename_passages", {"passages": ["p6"], "vessel": "none"}, "no vessel"),
        ("rename_passages", {"passages": ["p6"], "vessel": "stranger", "mmsi": 5}, "either"),
        ("rename_passages", {"passages": ["p6"], "mmsi": ANNA, "name": "Other"}, "rename that vessel"),
        ("rename_passages", {"passages": ["p6"], "label": "submarine"}, "not a type"),
        ("rename_vessel", {"vessel": "stranger", "mmsi": ANNA}, "Merge the two"),
        ("rename_vessel", {"vessel": "stranger", "name": None}, "changes nothing"),
        ("merge_vessels", {"vessel": "stranger", "into": "stranger"}, "itself"),
        ("merge_passages", {"passage": "p1", "into": "p1"}, "itself"),
        ("split", {"passages": ["p1", "p3"]}, "retracted"),
        ("delete_vessel", {"vessel": "strange"}, "no vessel"),
        ("undo", {"correction": 7}, "no correction 7"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(office, kind, fields, words):
    office.correct("not_a_ship", passages=["p3"])
    before = list(office.store.database.iterdump())
    with pytest.raises(RiverlensError, match=words):
        office.correct(kind, **fields)
    assert (list(office.store.database.iterdump()), len(office.events)) == (before, 1)


@pytest.mark.parametrize(
    "fields", [{"name": "a\nb"}, {"name": " "}, {"name": "a" * 61}, {"mmsi": 10**9}, {"nmae": "a"}]
)
def test_a_malformed_request_is_refused(fields):
    with pytest.raises(ValidationError):
        request("rename_vessel", vessel="v", **fields)


def test_a_full_disk_changes_nothing(office):
    before = office.state()
    fill_disk_on_insert(office.store.database, "corrections")
    with pytest.raises(RiverlensError, match="nothing has changed: database or disk is full"):
        office.correct("delete_vessel", vessel=office.anna)
    office.desk.step()
    assert (office.state(), office.events, office.store.outbox.depth()) == (before, [], 6)


def test_trials_are_made_again_even_after_a_restart(office):
    def strangers():
        office.catch_up()
        return {passage: scores[0] for passage, scores in office.store.vessels.trials(model).items()}

    model, twin = office.networks.embedder.model.id, office.passes(1, 226000003)
    office.restart()
    assert strangers()["p1"] > 0.9
    office.correct("merge_vessels", vessel=office.store.vessel_id(226000003), into=office.anna)
    office.restart()
    assert max(strangers().values()) < 0.1
    office.correct("not_a_ship", passages=[twin])
    assert sorted(strangers()) == ["p1", "p2", "p4"]


def test_the_trials_expel_what_ais_misfiled_but_not_what_an_operator_filed_whatever_the_embedder(office):
    for hull in range(10, 50):
        office.passes(hull // 2, hull // 2)
    by_ais, by_operator = office.passes(10, 6), office.passes(11, filed=False)
    office.correct("rename_passages", passages=[by_operator], mmsi=7)
    for change in "UPDATE trials SET model = 'older'", "UPDATE trials SET stale = 1":
        with office.store.database as database:
            database.execute(change)
        office.restart()
        office.catch_up()
    examiner = office.recogniser.examiner
    assert examiner.levels.unlike_itself(examiner._trials[by_operator])
    assert [office.latest(passage).identity.vessel for passage in (by_ais, by_operator)] == [
        None,
        office.store.vessel_id(7),
    ]


def test_an_older_models_pictures_are_embedded_when_an_operator_files_them(office):
    old = office.passes(2, filed=False, model="older")
    office.correct("rename_passages", passages=[old], vessel=office.berta)
    office.catch_up()
    assert office.filed()[office.berta] == {"p4", old}


def test_a_vessel_can_be_deleted_while_a_new_model_embeds_it(office, caplog):
    office.passes(5, vessel="old", model="older")
    office.recogniser.catch_up()
    office.correct("delete_vessel", vessel="old")
    office.catch_up()
    assert "old" not in office.filed() and not caplog.records
