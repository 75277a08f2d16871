"""A frame of the global camera, with the site's shapes and the ships that AIS places drawn on it."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from riverlens.core.boxes import Box, Image
from riverlens.core.errors import RiverlensError
from riverlens.core.geometry import Optics
from riverlens.core.site import Point, Site

type Colour = tuple[int, int, int]

DEFAULT_NAME = "riverlens-check"
_SUFFIXES = (".jpg", ".jpeg", ".png")
_SIGNATURE = b"\nWritten by riverlens check\n"
"""After the picture's end, where viewers ignore it and an editor drops it."""
_WIDTH_PX = 1600
"""Every picture is drawn at this width, so that one size of letter suits all cameras."""
_FONT, _FONT_SCALE, _ROW_PX, _PAD_PX = cv2.FONT_HERSHEY_SIMPLEX, 0.6, 26, 6
_SHIP, _HORIZON, _WATER, _LINE = (0, 230, 255), (255, 255, 255), (255, 210, 70), (110, 255, 110)
_ZONES, _OTHER_ZONE = {"lock": (40, 150, 255), "no_look": (110, 110, 255)}, (255, 130, 255)
_INK, _ZONE_TINT = (20, 20, 20), 0.2
_MOST_NAMED = 30
"""More labels would hide the river. The largest ships get them."""


class Ship(NamedTuple):
    label: str
    box: Box
    """In the frame's pixels."""


def picture_path(given: Path | None) -> Path:
    """By default, the first name in the working folder that is free or holds an earlier check's picture."""
    if given is None:
        names = (Path(f"{DEFAULT_NAME}{f'-{number}' * (number > 1)}.jpg") for number in itertools.count(1))
        return next(path for path in names if not path.is_symlink() and (not path.exists() or _is_ours(path)))
    if given.suffix.lower() not in _SUFFIXES or given.is_dir():
        raise RiverlensError(f"--picture is {given}. Give a file name that ends in .jpg or .png.")
    if not given.parent.is_dir():
        raise RiverlensError(f"There is no folder {given.parent} for --picture. Make it, or give another path.")
    return given


def save(image: Image, path: Path) -> None:
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes() + _SIGNATURE)


def _is_ours(path: Path) -> bool:
    try:
        return path.is_file() and path.read_bytes().endswith(_SIGNATURE)
    except OSError:
        return False


def draw(image: Image, site: Site, optics: Optics | None, ships: Sequence[Ship], caption: Sequence[str]) -> Image:
    """The caption goes below the frame."""
    sheet, water = _Sheet(image), site.global_camera.water
    for zone in site.zones:
        name = ": ".join(filter(None, (f"{zone.kind} zone", zone.name)))
        sheet.shape(zone.points, _ZONES.get(zone.kind, _OTHER_ZONE), name, tinted=True)
    if water:
        sheet.shape(water, _WATER, "water")
    if optics:
        sides = optics.direction([(0, optics.height / 2), (optics.width, optics.height / 2)])[0]
        horizon = optics.pixel(np.linspace(sides[0], sides[1], 41) * 1.05, 0.0) * sheet.scale
        sheet.stroke(horizon, _HORIZON, closed=False, thickness=1)
        if 0 <= (row := horizon[-2, 1]) < sheet.size[1]:
            sheet.name("horizon" if water else "horizon (water below)", (sheet.size[0], row), _HORIZON)
    for line in site.lines:
        ends = np.multiply(sorted(line.points, key=lambda point: point[1]), sheet.size)
        sheet.stroke(ends, _LINE, closed=False)
        sheet.name(f"line: {line.name}", ends[1], _LINE)
    for rank, ship in enumerate(sorted(ships, key=lambda ship: -ship.box.area)):
        left, top, right, bottom = np.multiply(ship.box, sheet.scale)
        sheet.stroke([(left, top), (right, top), (right, bottom), (left, bottom)], _SHIP)
        if rank < _MOST_NAMED:
            sheet.name(ship.label, ((left + right) / 2, top), _SHIP)
    return sheet.finished(caption)


class _Sheet:
    def __init__(self, image: Image) -> None:
        self.scale = _WIDTH_PX / image.shape[1]
        self.size = _WIDTH_PX, round(image.shape[0] * self.scale)
        self._image = cv2.resize(image, self.size, interpolation=cv2.INTER_AREA if self.scale < 1 else cv2.INTER_CUBIC)
        self._labels: list[tuple[Box, str, Colour]] = []

    def stroke(self, points: ArrayLike, colour: Colour, closed: bool = True, thickness: int = 2) -> None:
        """With a dark edge, so that it shows against sky and water alike."""
        corners = [np.round(np.asarray(points)).astype(np.int32)]
        cv2.polylines(self._image, corners, closed, _INK, thickness + 2, cv2.LINE_AA)
        cv2.polylines(self._image, corners, closed, colour, thickness, cv2.LINE_AA)

    def shape(self, fractions: Sequence[Point], colour: Colour, name: str, tinted: bool = False) -> None:
        corners = np.multiply(fractions, np.subtract(self.size, 1))
        if tinted:
            filled = cv2.fillPoly(self._image.copy(), [corners.astype(np.int32)], colour)
            self._image = cv2.addWeighted(filled, _ZONE_TINT, self._image, 1 - _ZONE_TINT, 0)
        self.stroke(corners, colour)
        self.name(name, max(corners, key=lambda corner: corner[1] - corner[0]), colour)

    def name(self, text: str, point: ArrayLike, colour: Colour) -> None:
        """Above the point, or at the nearest height that is free, with a thread to the point."""
        (x, y), width = np.asarray(point).tolist(), cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)[0][0] + 2 * _PAD_PX
        left = max(min(x - width / 2, self.size[0] - width), 0)
        rises = sorted(range(-_MOST_NAMED, _MOST_NAMED), key=lambda rise: (rise < 1, abs(rise)))
        tops = (min(max(y - _PAD_PX - rise * (_ROW_PX + 2), 0), self.size[1] - _ROW_PX) for rise in rises)
        places = (Box(left, top, left + width, top + _ROW_PX) for top in tops)
        if place := next((box for box in places if not any(box.shared_area(old) for old, *_ in self._labels)), None):
            self.stroke([(x, y), (x, place.centre[1])], colour, closed=False, thickness=1)
            self._labels.append((place, text, colour))

    def finished(self, caption: Sequence[str]) -> Image:
        image = cv2.copyMakeBorder(
            self._image, 0, len(caption) * _ROW_PX + _PAD_PX, 0, 0, cv2.BORDER_CONSTANT, value=_INK
        )
        tops = itertools.count(self.size[1] + _PAD_PX // 2, _ROW_PX)
        rows = [(Box(0, top, 0, top + _ROW_PX), text, _HORIZON) for text, top in zip(caption, tops, strict=False)]
        for box, text, colour in self._labels + rows:
            left, top, right, bottom = map(round, box)
            cv2.rectangle(image, (left, top), (right, bottom), _INK, cv2.FILLED)
            cv2.putText(image, text, (left + _PAD_PX, bottom - _PAD_PX - 1), _FONT, _FONT_SCALE, colour, 1, cv2.LINE_AA)
        return image
