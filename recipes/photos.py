"""The photos that the bundled networks learn from."""

import csv
import json
import zipfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from riverlens.core.boxes import Box, Image, crop
from riverlens.core.geometry import unit_vector
from riverlens.models.views import Photo
from riverlens.sim.hulls import Hull, make_hull, sister_of
from riverlens.sim.portrait import portrait
from riverlens.sim.render import Placed, Scenery

FIRST_TRAINING_HULL = 500_000
"""Simulated rivers use lower seeds, so no hull that is scored was trained on."""
NEIGHBOURING_FILES = 4
_LEAST_WIDTH_PX = 160


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _decode(data: bytes) -> Image:
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


def _largest(boxes: list[list[float]]) -> Box:
    return max((Box(*box) for box in boxes), key=lambda box: box.area)


def typed_photos(data: Path, boxes: Path) -> list[tuple[dict[str, str], Photo]]:
    """types-godl's thumbnails with their label rows, in the order of their file numbers."""
    found, folder = json.loads(boxes.read_text()), data / "photos/types-godl"
    with zipfile.ZipFile(folder / "images.zip") as archive:
        return [
            (row, Photo(_decode(archive.read(row["file"])), _largest(ships)))
            for row in sorted(_rows(folder / "labels.csv"), key=lambda row: int(Path(row["file"]).stem))
            if (ships := found.get(f"types-godl/{Path(row['file']).name}", {}).get("boxes"))
        ]


def spotted_hulls(data: Path, boxes: Path) -> list[list[Photo]]:
    """Each thumbnail as a hull of its own, but for the model-labelled groups."""
    hulls = defaultdict(list)
    for row, photo in typed_photos(data, boxes):
        hulls[row["reid_identity"] or row["file"]].append(photo)
    return list(hulls.values())


def boxed_hulls(data: Path) -> list[list[Photo]]:
    """The largest ship of each boxed photo, if it is large enough to show anything."""
    hulls = []
    with zipfile.ZipFile(data / "photos/boxed-ships/images.zip") as archive:
        for name in sorted(name for name in archive.namelist() if name.endswith(".jpg")):
            image = _decode(archive.read(name))
            rows = np.array(archive.read(f"labels/{Path(name).stem}.txt").split(), float).reshape(-1, 5)
            middles, sizes = rows[:, 1:3] * image.shape[1::-1], rows[:, 3:] * image.shape[1::-1]
            box = _largest(np.hstack([middles - sizes / 2, middles + sizes / 2]).tolist() or [[0, 0, 0, 0]])
            if box.width >= _LEAST_WIDTH_PX:
                hulls.append([Photo(image, box)])
    return hulls


def river_hulls(data: Path, boxes: Path) -> dict[int, list[Photo]]:
    """By file number, the unlabelled river close-ups not filed near a scoring one, nor sharing a hull name with one.

    Each is given whole and cut to its ship, so that the water around it tells nothing.
    """
    found = json.loads(boxes.read_text())
    folder = data / "reid-river-ptz"
    rows = _rows(folder / "labels.csv")
    scoring = [row for row in rows if row["identity"]]
    numbers = np.array([int(Path(row["file"]).stem) for row in scoring])
    names = {name for row in scoring for name in row["ocr_text"].split("|") if len(name) > 1}
    hulls = {}
    for row in rows:
        number = int(Path(row["file"]).stem)
        if abs(numbers - number).min() > NEIGHBOURING_FILES and names.isdisjoint(row["ocr_text"].split("|")):
            image = cv2.resize(_decode((folder / row["file"]).read_bytes()), None, None, 0.7, 0.7, cv2.INTER_AREA)
            whole = Box(8, 4, image.shape[1] - 8, image.shape[0] - 4)
            ships = found[f"reid-river-ptz/{Path(row['file']).name}"]["boxes"]
            ship = Box(*(0.7 * side for side in _largest(ships))) if ships else whole
            hulls[number] = [Photo(image, whole), Photo(image, ship if ship.width >= _LEAST_WIDTH_PX else whole)]
    return hulls


def drawn_hulls(
    count: int, views: int, first_seed: int = FIRST_TRAINING_HULL, sisters: bool = False
) -> list[tuple[Hull, list[Photo]]]:
    """Simulated hulls, each on several voyages and from several angles, with the bow to the same side.

    With `sisters`, every second one is a sister of the one before.
    """
    random = np.random.default_rng(0)
    sceneries = [Scenery(first_seed + k, 0.0, 12.0, random.uniform(250, 700)) for k in range(8)]
    hulls = []
    for number, seed in enumerate(range(first_seed, first_seed + count)):
        hull, photos = sister_of(make_hull(seed - 1), seed) if sisters and number % 2 else make_hull(seed), []
        for voyage in range(views):
            range_m, bearing_deg, height_m = random.uniform(130, 400), random.uniform(-25, 25), random.uniform(6, 20)
            ship = Placed(hull, unit_vector(bearing_deg) * range_m, bearing_deg + random.uniform(50, 130), voyage)
            image, box = portrait(ship, sceneries[random.integers(8)], height_m, 720)
            around = cv2.resize(crop(image, box.grown(0.065)), (330, 110), interpolation=cv2.INTER_AREA)
            photos.append(Photo(around, Box(15, 5, 315, 105)))
        hulls.append((hull, photos))
    return hulls
