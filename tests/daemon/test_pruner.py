"""What a store gives up to keep to its quota and its floor."""

import itertools
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from riverlens.core.errors import NotFoundError
from riverlens.daemon import backlog_file
from riverlens.store.backup import back_up
from riverlens.store.census import usage_of
from riverlens.store.database import empty_wal
from riverlens.store.dataset import export_dataset
from riverlens.store.restore import restore
from riverlens.store.retention import KEPT_OF_A_SHIP
from tests.daemon import office as offices
from tests.scene import START
from tests.store.keep import ANNA, BERTA, caretaker_of, prune, settle
from tests.store.kills import killed

PICTURE = 100_000


@pytest.fixture
def office(tmp_path, monkeypatch):
    monkeypatch.setattr(offices, "JPEG", offices.JPEG.ljust(PICTURE, b"\0"))
    with closing(offices.Office(tmp_path / "data")) as office:
        yield office


def unfiled(office, **fields):
    return office.passes(9, filed=False, **{"ais": "unavailable"} | fields)


def left(office):
    """The passages that have a picture. Files, rows, vectors and the gallery in memory must agree."""
    files = {f"day/{path.name}" for path in office.store.images.rglob("*.jpg")}
    for table in "close_ups", "vectors":
        assert {image for (image,) in office.store.database.execute(f"SELECT image FROM {table}")} == files
    office.filed()
    return {int(name[5:].partition("-")[0]) for name in files}


def used(office):
    empty_wal(office.store.database)
    return usage_of(office.folder).used


def squeeze(office, pictures):
    """Lowers the quota by a little less than so many."""
    quota = (used(office) - (pictures - 0.5) * PICTURE) / 0.99
    caretaker = settle(caretaker_of(office.station, quota_gb=quota / 1e9))
    assert caretaker.problem or usage_of(office.folder).used <= quota
    return caretaker


def disk_of(monkeypatch, office, size):
    """`size` is a list, so that another program can take some."""
    real = shutil.disk_usage(office.folder)

    def disk_usage(_):
        store_paths = (path for path in office.folder.rglob("*") if path.name != backlog_file.FILE_NAME)
        return real._replace(free=size[0] - sum(path.stat().st_size for path in store_paths))

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)


def test_old_pictures_go_first_and_flagged_passages_last_and_no_record(office):
    unfiled(office, flags=["appearance_mismatch"])
    unfiled(office, flags=["type_mismatch", "no_close_up"])
    unfiled(office, ais="silent")
    unfiled(office, flags=["moored"])
    unfiled(office, flags=["no_close_up"])
    unfiled(office)
    answers, order = office.answers(), []
    while before := left(office):
        squeeze(office, 2)
        order += before - left(office)
    assert order == [5, 6, 3, 4, 1, 2]
    assert office.answers() == answers
    with pytest.raises(NotFoundError):
        office.reader.image("day/p1-1.jpg")


def test_a_store_within_its_limits_loses_nothing(office):
    unfiled(office)
    assert (settle(caretaker_of(office.station, min_free_gb=0.001)).problem, left(office)) == (None, {1})


def test_a_ships_last_gallery_pictures_and_a_ship_in_view_stay_and_health_says_that_the_quota_is_missed(office):
    office.passes(2, BERTA)
    for _ in range(8):
        office.passes(1, ANNA)
    unfiled(office, name="passage.started")
    caretaker = settle(caretaker_of(office.station, quota_gb=1e-6))
    assert left(office) == {1, *range(10 - KEPT_OF_A_SHIP // 2, 10), 10}
    assert "over its quota" in caretaker.problem and "store.quota_gb" in caretaker.problem
    (best,) = office.recogniser.gallery.search([np.random.default_rng(1).normal(size=2304)], 1)
    assert best.vessel == office.store.vessel_id(ANNA)
    office.catch_up()
    assert sum(tally.images for tally in export_dataset(office.folder, office.folder.with_name("set"))) == 12


def test_a_picture_that_had_to_stay_goes_once_its_ship_has_newer_ones(office):
    for _ in range(5):
        office.passes(1, ANNA, ais="linked")
    caretaker = settle(caretaker_of(office.station, quota_gb=1e-6))
    office.passes(1, ANNA, ais="linked")
    settle(caretaker, START + 60)
    assert left(office) == {2, 3, 4, 5, 6}


def test_age_is_the_order_of_storing_whatever_the_clock_said(office, monkeypatch):
    unfiled(office)
    monkeypatch.setattr(offices, "START", 0)
    unfiled(office)
    squeeze(office, 2)
    assert left(office) == {2}


def test_a_correction_can_be_undone_after_pruning(office):
    first = office.passes(1, ANNA, ais="linked")
    unfiled(office)
    answers = office.answers()
    office.correct("not_a_ship", passages=[first])
    squeeze(office, 3)
    office.correct("undo", correction=1)
    assert (office.answers(), left(office), [*office.filed().values()]) == (answers, {1}, [{first}])


def test_the_database_shrinks_with_the_vectors(office):
    for _ in range(30):
        unfiled(office)
    used(office)
    before = usage_of(office.folder).database
    squeeze(office, 60)
    assert usage_of(office.folder).database < before - 50 * 4608


def test_saved_frames_count_and_go_by_their_age_with_their_labels(office):
    for name in "20260101T000000Z", "20270101T000000Z":
        for path, size in (f"images/{name}.jpg", 2 * PICTURE), (f"labels/{name}.txt", 0):
            (office.folder / "frames" / path).parent.mkdir(parents=True, exist_ok=True)
            (office.folder / "frames" / path).write_bytes(bytes(size))
    unfiled(office)
    unfiled(office)
    squeeze(office, 2)
    assert ({path.stem for path in office.folder.glob("frames/*/*")}, left(office)) == ({"20270101T000000Z"}, {1, 2})
    squeeze(office, 5)
    assert ([*office.folder.glob("frames/*/*")], left(office)) == ([], set())


def test_strays_of_a_crash_go_at_once_and_another_stores_pictures_only_for_room(office):
    passage = office.store.derive_id("passage")
    office.store.record(offices.event(passage, "passage.ended"))
    unfiled(office)
    own = [office.store.images / "day" / name for name in (f"{passage}-1.jpg", "p7-1.jpg.draft")]
    other, notes = office.store.images / "day/p0-1.jpg", office.store.images / "day/notes.txt"
    for path in *own, other, notes:
        path.write_bytes(bytes(PICTURE))
    settle(caretaker_of(office.station))
    assert [path.exists() for path in (*own, other, notes)] == [False, False, True, True]
    squeeze(office, 1)
    assert (other.exists(), notes.exists(), left(office)) == (False, True, {1})


def test_the_floor_is_kept_but_a_program_that_fills_the_disk_does_not_get_every_picture(office, monkeypatch):
    for _ in range(20):
        unfiled(office)
    disk_of(monkeypatch, office, size := [used(office) + 2 * PICTURE])
    caretaker = settle(caretaker_of(office.station, min_free_gb=4 * PICTURE / 1e9))
    assert (caretaker.problem, len(left(office))) == (None, 19)
    for minute in range(1, 20):
        size[0] = used(office)
        settle(caretaker, START + 60 * minute)
    assert 15 <= len(left(office)) <= 17 and "another program is filling it" in caretaker.problem
    size[0] *= 2
    assert settle(caretaker, START + 3000).problem is None


def test_no_picture_is_removed_while_its_row_cannot_be(office):
    unfiled(office)
    office.store.database.execute("PRAGMA query_only = ON")
    assert "cannot be removed" in squeeze(office, 2).problem
    assert left(office) == {1}


def test_a_file_that_cannot_be_removed_leaves_no_picture_in_the_gallery_without_its_vector(office):
    for _ in range(6):
        office.passes(1, ANNA, ais="linked")
    (stuck := office.store.images / "day/p1-1.jpg").unlink()
    stuck.mkdir()
    assert "cannot be removed" in settle(caretaker_of(office.station, quota_gb=1e-6)).problem
    assert [*office.filed().values()] == [{f"p{number}" for number in range(2, 7)}]


def test_pruning_goes_on_whichever_way_the_clock_jumps(office):
    caretaker = settle(caretaker_of(office.station, quota_gb=1e-6))
    for time in 0, 4e9, START:
        unfiled(office)
        for second in range(40):
            settle(caretaker, time + second)
        assert left(office) == set()


def test_a_store_made_by_an_earlier_release_uses_its_freed_pages_again(office):
    office.store.database.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    caretaker, sizes = caretaker_of(office.station, quota_gb=1e-6), []
    for turn in range(2):
        for _ in range(20):
            unfiled(office)
        settle(caretaker, START + 60 * turn)
        sizes.append(used(office))
    assert sizes[1] - sizes[0] < 40 * 4608 / 2
    with closing(sqlite3.connect(office.folder / "riverlens.sqlite")) as database:
        assert database.execute("PRAGMA auto_vacuum").fetchone() == (0,)


def test_a_pruned_picture_frees_its_room_though_a_restore_has_linked_it(office, tmp_path):
    unfiled(office)
    back_up(office.folder, "test", tmp_path / "copy")
    unfiled(office)
    office.close()
    kept_in = tmp_path / restore(tmp_path / "copy", office.folder, 0).kept_in
    prune(office.folder)
    assert {path.name for path in office.folder.rglob("*.jpg")} == {"p2-1.jpg", "p2-2.jpg"}
    assert (kept_in / "images/day/p2-1.jpg").exists()


def test_pruning_that_is_killed_at_any_step_leaves_no_row_without_its_picture_and_is_finished_later(office, tmp_path):
    office.passes(1, ANNA)
    unfiled(office)
    answers = office.answers()
    office.close()
    for changes in itertools.count():
        if not killed(changes, prune, folder := shutil.copytree(office.folder, tmp_path / str(changes))):
            break
        with closing(offices.Office(folder)) as after:
            images = after.store.database.execute("SELECT image FROM close_ups")
            assert all((after.store.images / image).exists() for (image,) in images)
            settle(caretaker_of(after.station, quota_gb=1e-6))
            assert (left(after), after.answers()) == ({1}, answers)
    assert changes > 4
