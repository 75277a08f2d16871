"""Random training crops of labelled frames, at the sizes that the station searches and in other weather."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from riverlens.core.boxes import Box, Image
from riverlens.core.directories import list_visible_files
from riverlens.core.errors import RiverlensError
from riverlens.core.sized import read_at_most, too_large
from riverlens.inference.detector import COARSE_WIDTH
from riverlens.inference.scaling import PADDING
from riverlens.inference.yolo_folder import Picture
from riverlens.video.frames import MOST_IMAGE_BYTES, decode_image, read_image

_MOST_UNZIPPED_BYTES = 500_000_000
WIDTH, HEIGHT = 512, 256
"""Wide and low like a strip of water, and small enough for a CPU."""
_COARSE_SHARE = 0.15
"""Of the crops: those at the scale of the detector's coarse pass."""
_SMALLEST_PX = 3
"""A box with a shorter side than this cannot be learned."""
_HULL_SHARE = 0.45
"""A crop that shows less of a ship's height than this shows only masts, or only a waterline."""
_MOST_PASTED = 4
"""On a whole frame, of which a crop shows about a third, so that many crops stay empty."""
_MOST_HIDDEN = 0.35
"""Of a ship, by another pasted over it."""


class Crops:
    """Crop number n is always the same, so an interrupted run goes on exactly."""

    def __init__(self, pictures: Sequence[Picture], search_width: int, cutouts: Sequence[Image] = ()) -> None:
        with_ships = [picture for picture in pictures if picture.ships]
        # Drawn in turn, so that a site's many empty frames cannot teach the detector to find nothing.
        self._kinds = with_ships, [picture for picture in pictures if not picture.ships] or with_ships
        self._ships = [ship for picture in with_ships for ship in picture.ships]
        self._search_width, self._cutouts = search_width, cutouts

    def __getitem__(self, number: int) -> tuple[Image, list[Box]]:
        """HEIGHT × WIDTH × 3, and the ships in its pixels."""
        random = np.random.default_rng(number)
        pictures = self._kinds[number % 2]
        image, boxes = self._cut(pictures[random.integers(len(pictures))], random)
        height, width = image.shape[:2]
        image = _weathered(image, random)
        return cv2.copyMakeBorder(
            image, 0, HEIGHT - height, 0, WIDTH - width, cv2.BORDER_CONSTANT, value=PADDING
        ), boxes

    def _cut(self, picture: Picture, random: np.random.Generator) -> tuple[Image, list[Box]]:
        image = read_image(picture.path)
        searched = COARSE_WIDTH if random.random() < _COARSE_SHARE else self._search_width
        scale = min(1, searched / image.shape[1]) * _log_uniform(0.7, 1.3, random)
        image = _resized(image, image.shape[1] * scale, image.shape[0] * scale)
        full_height, full_width = image.shape[:2]
        ships = picture.boxes(full_width, full_height)
        x, y = ships[random.integers(len(ships))].centre if ships else random.random(2) * (full_width, full_height)
        for _ in range(random.integers(_MOST_PASTED + 1) if self._cutouts and not ships else 0):
            cutout = self._cutouts[int(random.integers(len(self._cutouts)))]
            ships += _paste(cutout, self._ships[random.integers(len(self._ships))], image, ships, random)
        width, height = min(WIDTH, full_width), min(HEIGHT, full_height)
        left = int(np.clip(x - random.uniform(0.1, 0.9) * width, 0, full_width - width))
        top = int(np.clip(y - random.uniform(0.2, 0.8) * height, 0, full_height - height))
        image, boxes = image[top : top + height, left : left + width], []
        for ship in ships:
            box = Box(ship.left - left, ship.top - top, ship.right - left, ship.bottom - top).clipped(width, height)
            if min(box.width, box.height) >= _SMALLEST_PX and box.height >= _HULL_SHARE * min(ship.height, height):
                boxes.append(box)
        if random.random() < 0.5:
            image, boxes = image[:, ::-1], [Box(width - b.right, b.top, width - b.left, b.bottom) for b in boxes]
        return image.copy(), boxes


def read_cutouts(path: Path) -> list[Image]:
    """The pictures with transparency in a zip file or a folder, as BGRA, trimmed to the ship."""
    if path.is_dir():
        files = {str(file): read_at_most(file, MOST_IMAGE_BYTES, "a picture") for file in list_visible_files(path)}
    else:
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MOST_UNZIPPED_BYTES:
                    raise too_large(path, _MOST_UNZIPPED_BYTES, "a zip file once it is unpacked")
                files = {f"{name} in {path}": archive.read(name) for name in sorted(archive.namelist())}
        except zipfile.BadZipFile:
            raise RiverlensError(f"{path} is not a zip file, or is damaged. Give a zip file or a folder.") from None
    cutouts = []
    for name, data in files.items():
        image = decode_image(data, name, cv2.IMREAD_UNCHANGED)
        if image is not None and image.shape[2:] == (4,) and image[..., 3].any():
            image = cv2.convertScaleAbs(image, alpha=255 / (256**image.itemsize - 1))  # a PNG may have 16 bits
            left, top, width, height = cv2.boundingRect(image[..., 3])
            cutouts.append(image[top : top + height, left : left + width])
    if not cutouts:
        raise RiverlensError(f"{path} holds no cut-out. Give PNG or WebP files of one ship on transparent ground.")
    return cutouts


def _paste(cutout: Image, like: Box, image: Image, others: Sequence[Box], random: np.random.Generator) -> list[Box]:
    """Draws a ship, dimmed and hazed like its surroundings. Returns its box, or nothing if there was no room.

    It takes the waterline and roughly the length of `like`, a labelled ship in fractions, so that it floats.
    """
    wanted = min(like.width * image.shape[1] * _log_uniform(0.6, 1.6, random), 3 * cutout.shape[1])
    flattened = _log_uniform(0.5, 1.15, random)  # river ships are lower than those in photo collections
    ship = _resized(cutout, wanted, wanted * flattened * cutout.shape[0] / cutout.shape[1])
    height, width = ship.shape[:2]
    top = int(like.bottom * image.shape[0]) - height
    if top < 0 or width >= image.shape[1]:
        return []
    left = int(random.integers(image.shape[1] - width))
    box = Box(left, top, left + width, top + height)
    if any(max(box.share_inside(other), other.share_inside(box)) > _MOST_HIDDEN for other in others):
        return []
    ship = ship[:, ::-1] if random.random() < 0.5 else ship
    behind, alpha = image[top : top + height, left : left + width], ship[..., 3:] / 255
    haze = random.uniform(0, 0.7) ** 2
    paint = (1 - haze) * random.uniform(0.45, 1.1) * ship[..., :3] + haze * behind.mean((0, 1))
    behind[:] = (alpha * paint + (1 - alpha) * behind).clip(0, 255)
    return [box]


def _weathered(image: Image, random: np.random.Generator) -> Image:
    """Blur, compression, infrared grey, colour cast, fog, dusk and sensor noise, each by chance."""
    if random.random() < 0.25:
        image = cv2.GaussianBlur(image, (5, 5), random.uniform(0.4, 1.2))
    if random.random() < 0.25:
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(20, 85))])
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    saturation = random.uniform(0.4, 1.3) if random.random() < 0.88 else 0.0
    colours = random.uniform(0.88, 1.12, (3, 1)) * (saturation * np.eye(3) + (1 - saturation) / 3)
    fog = random.uniform(0, 0.7) if random.random() < 0.3 else 0.0
    light = random.uniform(0.25, 1) if random.random() < 0.25 else 1.0
    levels = (1 - fog) * np.linspace(0, 1, 256) + fog * random.uniform(0.45, 0.85)
    image = cv2.LUT(cv2.transform(image, colours), (255 * light * levels ** random.uniform(0.75, 1.5)).astype(np.uint8))
    if random.random() < 0.5:
        noise = random.standard_normal(image.shape, np.float32) * random.uniform(0, 6)
        image = (image + noise).clip(0, 255).astype(np.uint8)
    return image


def _resized(image: Image, width: float, height: float) -> Image:
    way = cv2.INTER_AREA if width < image.shape[1] / 2 else cv2.INTER_LINEAR  # averaging is slow, and matters only here
    return cv2.resize(image, (max(round(width), _SMALLEST_PX), max(round(height), _SMALLEST_PX)), interpolation=way)


def _log_uniform(low: float, high: float, random: np.random.Generator) -> float:
    return float(low * (high / low) ** random.random())
