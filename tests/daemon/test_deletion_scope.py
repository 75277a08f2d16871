"""A deletion, and its repeat after a restore, change nothing of another ship."""

from contextlib import closing

import pytest

from riverlens.core.reports import Particulars
from riverlens.store.backup import back_up
from riverlens.store.redaction import Redaction
from riverlens.store.restore import restore
from riverlens.store.tenancy import station_store
from tests.daemon.office import Office
from tests.store.keep import ANNA, BERTA


@pytest.fixture
def office(tmp_path):
    with closing(Office(tmp_path / "data")) as office:
        yield office


def delete_anna(office, note=""):
    record = office.correct("delete_vessel", vessel=office.store.vessel_id(ANNA), note=note)
    office.desk.deletion_scheduler.cleanup_thread.join()
    return record


@pytest.mark.parametrize("other_name", ["ANNA MARIA", "Anna II", "MS Anna", "Anna"])
@pytest.mark.parametrize("is_renamed_again", [False, True])
def test_a_ship_with_a_similar_name_keeps_its_reasons_and_notes(office, other_name, is_renamed_again):
    office.passes(1, ANNA)
    office.store.save_particulars(ANNA, Particulars(name="ANNA"))
    passage = office.passes(2, BERTA)
    other_vessel = office.store.vessel_id(BERTA)
    office.correct("rename_vessel", vessel=other_vessel, name=other_name, note=f"{other_name} is on its bow")
    if is_renamed_again and other_name != "Anna":
        office.correct("rename_vessel", vessel=other_vessel, name="Berta")
    expected = office.reader.explain(passage)
    record = delete_anna(office, "the owner of Anna asked")
    assert office.reader.explain(passage) == expected
    assert record.reason.endswith("the owner of [deleted] asked")


def test_a_note_that_names_both_ships_loses_only_the_deleted_name():
    anna = Redaction(names={"ANNA"}, kept_names={"ANNA MARIA"})
    note = "Anna Maria towed Anna"
    assert anna.redact_note(note) == "Anna Maria towed [deleted]"
    assert Redaction(names={"ANNA MARIA"}).redact_note(note) == "[deleted] towed Anna"
    assert anna.merge_with(Redaction(names={"Anna Maria"})).redact_note(note) == "[deleted] towed [deleted]"


def test_a_restore_keeps_the_ship_from_which_a_deleted_passage_was_taken(office, tmp_path):
    passage = office.passes(1, BERTA)
    back_up(office.folder, "test", tmp_path / "backup")
    office.correct("rename_passages", passages=[passage], mmsi=ANNA)
    delete_anna(office)
    restore(tmp_path / "backup", tmp_path / "other", 0, site_data_dir=office.folder)
    with station_store(tmp_path / "other") as store:
        assert store.vessels.passage(passage).images == ()
        assert store.particulars(BERTA).name == f"SHIP {BERTA}"


def test_a_repeated_deletion_is_not_applied_to_a_store_that_has_the_original(office, tmp_path):
    passage = office.passes(1, vessel="stranger")
    back_up(office.folder, "test", tmp_path / "earlier")
    office.correct("rename_passages", passages=[passage], mmsi=ANNA)
    delete_anna(office)
    later_passage = office.passes(1, ANNA)
    back_up(office.folder, "test", tmp_path / "later")
    office.close()
    assert restore(tmp_path / "earlier", office.folder, 0).repeated_deletions == 1
    assert restore(tmp_path / "later", office.folder, 0).repeated_deletions == 0
    assert office.latest(later_passage).identity.mmsi == ANNA
