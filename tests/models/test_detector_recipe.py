import random
import zipfile

import cv2
import numpy as np

from recipes.detector.datasets import Sample, load_river_crops
from recipes.detector.scenes import PHOTO_WEIGHTS, SceneComposer
from riverlens.core.boxes import Box

SHIP_COLOR = (0, 0, 255)


def test_river_crops_exclude_the_scoring_camera(tmp_path, monkeypatch):
    directory = tmp_path / "photos/reid-seaships"
    directory.mkdir(parents=True)
    (directory / "labels.csv").write_text("file,camera,cut_by_edge\nimages/8.png,HQ002,0\nimages/9.png,HQ211,0\n")
    with zipfile.ZipFile(directory / "images.zip", "w") as archive:
        for height in 8, 9:
            archive.writestr(f"images/{height}.png", cv2.imencode(".png", np.zeros((height, 20), np.uint8))[1])
    monkeypatch.setenv("RIVERLENS_DATA", str(tmp_path))
    assert [len(image) for image in load_river_crops()] == [9]


def test_boxes_stay_on_their_ships_through_cropping_pasting_and_flipping():
    empty = Sample(np.full((540, 960, 3), 100, np.uint8), [])
    occupied = Sample(empty.image.copy(), [Box(200, 220, 500, 300)])
    occupied.image[220:300, 200:500] = SHIP_COLOR
    samples = {source: [occupied, empty] for source in (*PHOTO_WEIGHTS, "seaships", "livecams", "simulated")}
    composer = SceneComposer(samples, [[np.full((40, 160, 4), (*SHIP_COLOR, 255), np.uint8)]])
    random.seed(0)
    ship_fractions = []
    for _ in range(100):
        scene = composer.compose_scene(512, 256)
        is_ship = scene.image[..., 2].astype(int) - scene.image[..., 0] > 40
        for box in scene.boxes:
            left, top, right, bottom = map(round, box)
            ship_fractions.append(is_ship[top:bottom, left:right].mean())
    assert len(ship_fractions) > 100
    assert np.quantile(ship_fractions, 0.1) > 0.8
