"""Finds the same scenery in two pictures, whatever their zoom and colours."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from riverlens.core.boxes import Array, Image

_BANDS, _MOST_PER_BAND = 12, 400
"""Kept by rows, or the leaves of the near bank would crowd out a hazy far one."""
_LEAST_CONTRAST = 0.015
_RATIO = 0.82
"""Lowe's test: the best match must be this much nearer than the next."""
_LEAST_AGREEING = 10
_AGREE, _NEAR = 0.012, 0.05
"""Of the first picture's width. Two wide views differ by more than a shift, a turn and a scale."""
_MOST_ROLL_DEG, _MOST_SCALE = 30.0, 80.0
_STILL = 0.0008
"""Of the width."""
_WHITE, _BLACK, _TEXT_REACH = 235, 20, 0.04
"""Text is one or the other, and its features lie within this share of the height of its strokes."""
TEXT_MARGIN = 0.12
"""Of the height, at the top and the bottom. Two cameras burn the same time into their pictures, in the same font."""


@dataclass(frozen=True)
class Features:
    points: Array
    """N × 2, in pixels of the whole picture."""
    descriptors: Array
    size: tuple[int, int]

    def where(self, kept: Array) -> "Features":
        return Features(self.points[kept], self.descriptors[kept], self.size)


@dataclass(frozen=True)
class Match:
    first: Array
    second: Array
    """The same N points in each picture's pixels."""
    similarity: Array
    """2 × 3, from the first's pixels to the second's."""

    @property
    def scale(self) -> float:
        return math.hypot(*self.similarity[:, 0])


def grey(image: Image, width: int) -> Array:
    """No wider than that."""
    scale, values = min(width / image.shape[1], 1), cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return cv2.resize(
        values, (round(image.shape[1] * scale), round(image.shape[0] * scale)), None, 0, 0, cv2.INTER_AREA
    )


def features(image: Image, width: int, margin: float = 0.0) -> Features:
    """Searched at that width, leaving out a share of the height at the top and at the bottom."""
    small = grey(image, width)
    top = round(margin * len(small))
    sift = cv2.SIFT.create(contrastThreshold=_LEAST_CONTRAST, enable_precise_upscale=True)
    found, descriptors = sift.detectAndCompute(small[top : len(small) - top], None)
    size, places = (image.shape[1], image.shape[0]), np.reshape([point.pt for point in found], (-1, 2))
    best_first, bands = np.argsort([-point.response for point in found]), places[:, 1] * _BANDS // len(small)
    kept = np.concatenate([best_first[bands[best_first] == band][:_MOST_PER_BAND] for band in range(_BANDS)])
    points = (places[kept] + np.array([0.5, top + 0.5])) * size / small.shape[::-1]
    return Features(points, descriptors[kept] if found else np.zeros((0, 128), np.float32), size)


def fixed_scenery(before: Image, after: Image, width: int) -> Features:
    """The features of a fixed camera that are on neither ships, waves, clouds nor burnt-in text."""
    earlier, later, values = features(before, width), features(after, width), grey(after, after.shape[1])
    mine, theirs = match_descriptors(later, earlier)
    points, margin, reach = later.points[mine], round(TEXT_MARGIN * len(values)), round(_TEXT_REACH * len(values))
    ink = ((values > _WHITE) | (values < min(_BLACK, np.median(values) / 4))).astype(np.uint8)
    ink[margin:-margin] = 0
    columns, rows = np.minimum(points.astype(int), np.subtract(later.size, 1)).T
    on_text = cv2.dilate(ink, np.ones((2 * reach + 1,) * 2, np.uint8))[rows, columns] > 0
    kept = mine[(np.hypot(*(points - earlier.points[theirs]).T) < _STILL * later.size[0]) & ~on_text]
    return later.where(kept)


def match(first: Features, second: Features) -> Match | None:
    """None unless many points agree on one way of laying the first picture on the second."""
    mine, theirs = match_descriptors(first, second)
    # Repeated points would let a few spots outvote the rest.
    for side in 0, 1:
        single = np.unique((first.points[mine], second.points[theirs])[side].round(), return_index=True, axis=0)[1]
        mine, theirs = mine[single], theirs[single]
    if len(mine) < _LEAST_AGREEING:
        return None
    here, there = first.points[mine], second.points[theirs]
    back, agree = cv2.estimateAffinePartial2D(there, here, ransacReprojThreshold=_AGREE * first.size[0])
    if back is None or agree.sum() < _LEAST_AGREEING or not 1 / _MOST_SCALE < math.hypot(*back[:, 0]) < _MOST_SCALE:
        return None
    if abs(math.degrees(math.atan2(back[1, 0], back[0, 0]))) > _MOST_ROLL_DEG:
        return None
    near = np.hypot(*(there @ back[:, :2].T + back[:, 2] - here).T) < _NEAR * first.size[0]
    return Match(here[near], there[near], cv2.invertAffineTransform(back))


def match_descriptors(first: Features, second: Features) -> tuple[Array, Array]:
    """Return the indices, in `first` and in `second`, of the features that pass Lowe's ratio test."""
    enough = len(first.points) and len(second.points) > 1
    found = cv2.BFMatcher().knnMatch(first.descriptors, second.descriptors, 2) if enough else ()
    pairs = [(best.queryIdx, best.trainIdx) for best, other in found if best.distance < _RATIO * other.distance]
    mine, theirs = np.array(pairs, int).reshape(-1, 2).T
    return mine, theirs
