import sqlite3
import uuid
from contextlib import closing

import cv2
import numpy as np
import pytest

from riverlens.core.site import Site
from riverlens.daemon.curator import Curator
from riverlens.daemon.health import source_states
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.station import Station
from riverlens.store.database import copy_database
from riverlens.store.store import Store
from riverlens.video.frames import read_image
from tests.disks import fill_disk_on_insert
from tests.scene import START, Scene, file_crops, networks, river_of

OLD = "an older model"


@pytest.fixture
def store(tmp_path):
    """Three vessels with ten crops each, embedded by another model."""
    with closing(Store(tmp_path, uuid.UUID(int=1))) as store:
        for n in range(3):
            crops = np.random.default_rng(n).integers(0, 256, (10, 2, 6, 3), np.uint8)
            file_crops(store, f"v{n}", [cv2.resize(crop, (96, 32)) for crop in crops], OLD, mmsi=n + 1)
        yield store


def curator_of(store):
    return Curator(store, networks().embedder, store.images)


def vectors_by_model(store):
    counts = dict(store.database.execute("SELECT model, count(*) FROM vectors GROUP BY model"))
    return counts.get(OLD), counts.get(networks().embedder.model.id)


def test_a_new_model_goes_on_after_a_restart_and_the_old_ones_vectors_stay(store):
    curator = curator_of(store)
    for _ in range(27):
        curator.step()
    curator = curator_of(store)
    assert curator.left == 5
    curator.finish()
    vector = networks().embedder.embed(read_image(store.images / "v2-0.jpg")).vector
    assert curator.gallery.search([vector], 1) == [("v2", 1.0)]
    assert (vectors_by_model(store), curator_of(store).left) == ((30, 30), 0)


def test_missing_and_damaged_crops_get_one_warning_and_keep_their_old_vectors(store, caplog):
    (store.images / "v0-3.jpg").unlink()
    (cut := store.images / "v2-0.jpg").write_bytes(cut.read_bytes()[:200])
    curator_of(store).finish()
    (warning,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert "2, such as" in warning
    assert vectors_by_model(store) == (30, 28)


def test_a_full_disk_only_delays_it(store):
    curator, (pages,) = curator_of(store), store.database.execute("PRAGMA page_count").fetchone()
    store.database.execute(f"PRAGMA max_page_count = {pages}")
    for _ in range(3):
        with pytest.raises(sqlite3.Error, match="full"):
            curator.finish()
    store.database.execute("PRAGMA max_page_count = 99999")
    curator.finish()
    assert vectors_by_model(store) == (30, 30)


def test_a_replay_embeds_the_sites_crops_into_its_copy_before_it_starts(store, tmp_path):
    copy_database(tmp_path, tmp_path / "copy")
    site = Site(station={"id": "test", "data_dir": tmp_path}, global_camera={"url": "none"})
    with closing(Store(tmp_path / "copy")) as copy:
        assert Station(site, networks(), Logbook(copy, "replay", "test", print), None, False).recogniser.ready
        assert (vectors_by_model(copy), vectors_by_model(store)) == ((30, 30), (30, None))


def test_live_a_ship_gets_candidates_only_once_the_gallery_is_whole_and_health_says_so(store, tmp_path):
    scene, states = Scene(tmp_path, river_of(("stranger", 55, 170, 4.2))), []
    fill_disk_on_insert(scene.store.database, "vectors", "new.image = 'v2-0.jpg'")

    def watch(time):
        passages = scene.station.traffic.passages.values()
        shots, candidates = sum(len(item.close_ups) for item in passages), sum(len(item.likes) for item in passages)
        states.append((source_states(scene.station, time, {})["gallery"].state, shots > 0, candidates > 0))
        if time == START + 55:
            scene.store.database.execute("DROP TRIGGER full")

    scene.run(after_frame=watch)
    assert list(dict.fromkeys(states)) == [
        ("starting", False, False),
        ("starting", True, False),
        ("untrusted", True, True),
        ("untrusted", False, False),
    ]


def test_live_each_frame_pays_for_one_crop(store, tmp_path):
    scene, ready = Scene(tmp_path, river_of(("stranger", 55, 170, 4.2))), []
    scene.run(times=[START + n for n in range(31)], after_frame=lambda _: ready.append(scene.station.recogniser.ready))
    assert ready == [False] * 29 + [True] * 2
