"""Trains the bundled type classifier on the bundled FGSR-Net's maps.

Usage: python -m recipes.neuro_fuzzy DATA BOXES.json OUT.onnx
"""

import logging
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from recipes.photos import drawn_hulls, river_hulls, typed_photos
from riverlens.core.boxes import crop
from riverlens.core.reports import TYPE_CODES
from riverlens.export.tuned_classifier import write_classifier
from riverlens.export.type_sources import LoosePhoto, gather, map_of, typed_ships
from riverlens.inference.embedder import Embedder
from riverlens.models.train_type import RECIPES, train_type
from riverlens.models.views import MANY_PASSAGES, random_view

PHOTO_LABELS = {"cargo": "cargo", "tanker": "tanker", "cruise": "passenger", "military": "other"}
"""`carrier` mixes car carriers with aircraft carriers, and is left out. There are no photos of tugs."""
NEIGHBOURING_FILES = 50
"""They often show one ship."""
DRAWN_HULLS = 900
_EPOCHS = 9
"""Each real photo is there four times."""
_TUG_REPEATS = 4
"""So that drawn tugs are not lost among all the photos that stand for one."""


def real_photos(data: Path, boxes: Path, embedder: Embedder, altered: bool = False) -> list[LoosePhoto]:
    """Each is the plain crop, or one `altered` as another camera and day would show it."""
    random = np.random.default_rng(0)
    typed = [(row, photo) for row, photo in typed_photos(data, boxes) if row["ship_type"] in PHOTO_LABELS]
    return [
        LoosePhoto(
            PHOTO_LABELS[row["ship_type"]],
            f"real {place // NEIGHBOURING_FILES}",
            map_of(
                random_view(photo, 288, 96, random, MANY_PASSAGES) if altered else crop(photo.image, photo.box),
                embedder,
            ),
        )
        for place, (row, photo) in enumerate(typed)
    ]


def main(data: Path, boxes: Path, out: Path) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    embedder, random = Embedder(), np.random.default_rng(0)
    photos = real_photos(data, boxes, embedder) + real_photos(data, boxes, embedder, altered=True)
    # Or the simulator's tugs would teach it that no real photo shows one. Of only some, it would learn those by heart.
    photos += [photo._replace(label="tug") for photo in photos]
    drawn = [
        LoosePhoto(hull.kind, f"drawn {hull.seed}", map_of(random_view(view, 288, 96, random, MANY_PASSAGES), embedder))
        for hull, views in drawn_hulls(DRAWN_HULLS, 2)
        for view in views
    ]
    photos += drawn + [photo for photo in drawn if photo.label == "tug"] * _TUG_REPEATS
    photos += [  # the only real inland ships at hand
        LoosePhoto(
            "cargo", f"river {number // 10}", map_of(random_view(view, 288, 96, random, MANY_PASSAGES), embedder)
        )
        for number, views in river_hulls(data, boxes).items()
        for view in views
    ]
    ships = typed_ships(gather([data / "ais/vessels/vessels.csv"]), TYPE_CODES, embedder, photos)
    write_classifier(train_type(ships, replace(RECIPES["best"], epochs=_EPOCHS)), embedder, out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
