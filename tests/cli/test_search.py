import uuid
from contextlib import closing

import cv2
import numpy as np
import pytest

from riverlens.store.store import Store
from tests.scene import file_crops
from tests.servers import refusal, riverlens, rows_of


@pytest.fixture
def site(tmp_path):
    """Its gallery was made by another model. One of its two vessels has no MMSI."""
    (site := tmp_path / "site.toml").write_text('[station]\nid = "a"\ndata_dir = "."\n[global_camera]\nurl = "a.mkv"')
    crops = [cv2.resize(crop, (96, 32)) for crop in np.random.default_rng(0).integers(0, 256, (4, 2, 6, 3), np.uint8)]
    with closing(Store(tmp_path, uuid.uuid4())) as store:
        file_crops(store, "named", crops[:1], "an older model", mmsi=226000001)
        file_crops(store, "stranger", crops[1:], "an older model")
    return site


def test_search_is_right_straight_after_a_change_of_model_and_gives_the_most_alike_picture(site):
    picture = site.parent / "images/stranger-1.jpg"
    first, second = rows_of("search", site, picture)
    assert first == {"vessel": "stranger", "mmsi": None, "name": None, "likeness": 1.0, "image": str(picture)}
    assert second["mmsi"] == 226000001
    again = riverlens("search", site, picture, "--top", 1)
    assert again.stdout.split() == f"1.00 no MMSI, vessel stranger {picture}".split()
    assert "Embedding" not in again.stderr


def test_the_matches_are_drawn_and_a_bad_file_name_is_refused(site):
    search = "search", site, site.parent / "images/named-0.jpg", "--draw"
    assert "End it in" in refusal(*search, site.parent / "out.pdf")
    assert len(rows_of(*search, site.parent / "out.png")) == 2
    assert cv2.imread(str(site.parent / "out.png")) is not None
    assert "No such file" in refusal(*search, site.parent / "nowhere/out.png")
