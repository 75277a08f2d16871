"""YOLO at work."""

import math
from pathlib import Path

import cv2
import numpy as np

from riverlens.core.boxes import Array, Box, Detection, Image
from riverlens.core.site import Backend
from riverlens.inference.runtime import CPU, Model
from riverlens.inference.scaling import scaled_and_padded, search_scale, with_rulers

MIN_SCORE = 0.25
USUAL_WIDTH = 1280

COARSE_WIDTH = 480
"""The detector breaks a hull of many hundred pixels into pieces, so a second, small pass finds those whole."""
_LARGE_SHARE = 0.3
"""Of the picture's width: what the coarse pass is believed for."""
_SEAM = 0.04
"""Of the far rows: a box that ends this near their lower edge may be cut by it, and both passes count above that."""
_SAME_SHIP_IOU = 0.5
_PIECE_INSIDE = 0.8
_PIECE_WATERLINE = 0.25
"""A box inside another is a piece of it, unless its waterline is lower by this share of the other's height."""


class Detector:
    def __init__(
        self, path: Path | None = None, backend: Backend = "auto", threads: int | None = None, int8: bool = False
    ) -> None:
        """`int8` has the default of `models.int8`, so that every command detects in a station's precision."""
        self.model = Model("detector", path, backend, threads, int8)

    def detect(
        self, image: Image, width: int = USUAL_WIDTH, min_score: float = MIN_SCORE, far_rows: int | None = None
    ) -> list[Detection]:
        """The ships, best first. The image is searched at no more than `width` pixels wide, and never enlarged.

        Below `far_rows`, ships are known to be large enough for the coarse pass alone.
        """
        height, full_width = image.shape[:2]
        scale = search_scale(image, width)
        coarse_scale = COARSE_WIDTH / full_width
        if coarse_scale > 0.6 * scale:
            (found,) = self._search([(image, scale)], min_score)
        else:
            rows = min(far_rows or height, height)
            seam = rows * (1 - _SEAM) if rows < height else math.inf
            coarse, fine = self._search([(image, coarse_scale), (image[:rows], scale)], min_score)
            found = [ship for ship in fine if ship.box.bottom < seam]
            found += [
                ship
                for ship in coarse
                if ship.box.width > _LARGE_SHARE * full_width or ship.box.bottom > seam * (1 - _SEAM)
            ]
        return _distinct([Detection(ship.box.clipped(full_width, height), ship.score) for ship in found])

    def _search(self, passes: list[tuple[Image, float]], min_score: float) -> list[list[Detection]]:
        """A GPU is sent the picture once, if later passes are of the first one's top rows."""
        feed = scaled_and_padded if self.model.backend == CPU else with_rulers
        outputs = self.model.run_each([feed(image, scale) for image, scale in passes])
        return [_ships(rows, scale, min_score) for (rows,), (_, scale) in zip(outputs, passes, strict=True)]


def _ships(rows: Array, scale: float, min_score: float) -> list[Detection]:
    rows = rows[rows[:, 4] >= min_score]
    corner_and_size = np.hstack([rows[:, :2], rows[:, 2:4] - rows[:, :2]])
    kept = rows[list(cv2.dnn.NMSBoxes(corner_and_size.tolist(), rows[:, 4].tolist(), 0.0, _SAME_SHIP_IOU))]
    return [Detection(Box(*(row[:4] / scale).tolist()), float(row[4])) for row in kept]


def _distinct(found: list[Detection]) -> list[Detection]:
    ships: list[Detection] = []
    for ship in sorted(found, key=lambda ship: -ship.score):
        if ship.box.area and all(ship.box.iou(other.box) < _SAME_SHIP_IOU for other in ships):
            ships.append(ship)
    return [ship for ship in ships if not any(_is_piece(ship, other) for other in ships if other is not ship)]


def _is_piece(ship: Detection, whole: Detection) -> bool:
    return (
        whole.score > 0.6 * ship.score
        and whole.box.area > ship.box.area
        and ship.box.share_inside(whole.box) > _PIECE_INSIDE
        and ship.box.bottom - whole.box.bottom < _PIECE_WATERLINE * whole.box.height
    )
