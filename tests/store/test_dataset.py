import csv
import shutil
from contextlib import closing

import numpy as np
import pytest

from riverlens.inference.reid_folder import read_reid_folder
from riverlens.store.database import sole_writer
from riverlens.store.dataset import export_dataset, is_held_out
from riverlens.store.store import CloseUp, Store
from tests.daemon.office import Office
from tests.reid import close_up, site_with
from tests.scene import START, event
from tests.servers import refusal, riverlens, rows_of

HELD_OUT, TRAINED = 226000002, 226000001


def splits(folder):
    return {sample.passage: sample.split for sample in read_reid_folder(folder)}


def test_a_quarter_of_the_ships_is_held_out():
    assert np.mean([is_held_out(226000000 + 10 * number) for number in range(4000)]) == pytest.approx(0.25, abs=0.02)


def test_a_later_export_moves_no_passage(tmp_path):
    rows_of("dataset", site_with(tmp_path, [HELD_OUT, TRAINED], range(3)), tmp_path / "first")
    first = splits(tmp_path / "first")
    assert [first[f"p{HELD_OUT}-{number}"] for number in range(3)] == ["gallery", "query", "gallery"]
    assert {first[f"p{TRAINED}-{number}"] for number in range(3)} == {"train"}
    rows_of("dataset", site_with(tmp_path, range(226000000, 226000020), [3, 4]), tmp_path / "later")
    assert first.items() < splits(tmp_path / "later").items()


def test_only_what_ais_labelled_is_exported_while_the_station_writes(tmp_path):
    site = site_with(tmp_path, [TRAINED], [0], name="=HYPERLINK(1)")
    with sole_writer(tmp_path / "data"), closing(Store(tmp_path / "data")) as store:
        stranger, unfiled = (CloseUp(f"{name}.jpg", START, "local", "model", np.ones(2), b"x") for name in "ab")
        store.record(event("a", identity={"vessel": "stranger"}), [stranger], [stranger])
        store.record(event("b", identity={"vessel": f"v{TRAINED}", "mmsi": TRAINED}), [unfiled])
        store.database.execute("BEGIN IMMEDIATE")
        assert [row["images"] for row in rows_of("dataset", site, tmp_path / "set")] == [1, 0, 0]
    (sample,) = read_reid_folder(tmp_path / "set")
    assert (sample.identity, sample.path.read_bytes()) == (str(TRAINED), close_up(TRAINED, 0))
    assert ",'=HYPERLINK(1)" in (tmp_path / "set/labels.csv").read_text(encoding="utf-8")


def test_a_missing_image_is_reported_and_nothing_is_overwritten(tmp_path):
    site = site_with(tmp_path, [HELD_OUT], range(2))
    (tmp_path / f"data/images/day/{HELD_OUT}-0.png").unlink()
    assert f"{HELD_OUT}-0.png is missing" in riverlens("dataset", site, tmp_path / "set").stderr
    assert splits(tmp_path / "set") == {f"p{HELD_OUT}-1": "query"}
    assert "never overwritten" in refusal("dataset", site, tmp_path / "set")
    shutil.rmtree(tmp_path / "data")
    assert "no close-up labelled by AIS" in refusal("dataset", site, tmp_path / "other")


def test_a_full_disk_leaves_nothing_behind(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    site_with(tmp_path, [TRAINED], [0])
    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.raises(OSError, match="No space"):
        export_dataset(tmp_path / "data", tmp_path / "sets/a")
    assert not list((tmp_path / "sets").iterdir())


def test_the_operators_name_replaces_the_ais_name(tmp_path):
    with closing(Office(tmp_path / "data")) as office:
        office.passes(1, TRAINED)
        office.correct("rename_vessel", vessel=office.store.vessel_id(TRAINED), name="Corrected")
    export_dataset(tmp_path / "data", tmp_path / "set")
    with (tmp_path / "set/labels.csv").open(encoding="utf-8-sig") as file:
        assert {row["name"] for row in csv.DictReader(file)} == {"Corrected"}
