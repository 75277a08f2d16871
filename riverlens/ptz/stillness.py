"""Reads from the local camera's pictures when a move began, arrived and settled. A head's own word is not needed."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from riverlens.core.boxes import Array, Image
from riverlens.ptz.features import TEXT_MARGIN, grey

_WIDTH, _PATCH_PX, _CORNERS, _LEAST_CORNERS = 960, 16, 80, 8
_ON_SCENERY = 0.85
"""The quantile of patches that speaks for the picture: ships and water may cover most of it."""
_SAME, _MOVED, _ABOUT_THERE = 0.85, 0.6, 0.75
"""Correlations. The last is taken at a quarter of the size, where shake and focus do not show."""
_AS_SHARP = 0.9
_FRAMES_APART = 3
"""Far enough for a slow zoom to show, and near enough for a ship not to."""


class Glimpse(NamedTuple):
    time: float
    grey: Array

    @classmethod
    def of(cls, time: float, image: Image) -> "Glimpse":
        small = grey(image, _WIDTH)
        margin = round(TEXT_MARGIN * len(small))
        return cls(time, small[margin:-margin])


class Course(NamedTuple):
    """Seconds from the command."""

    began_s: float
    arrived_s: float
    settled_s: float


def is_still(before: Glimpse, after: Glimpse) -> bool:
    return _is_like(_Patches(after.grey), before.grey)


def course(commanded: float, glimpses: Sequence[Glimpse]) -> Course | None:
    """The first glimpse is from before the move and the last from after it. None if the picture did not move."""
    first, last = _Patches(glimpses[0].grey), _Patches(glimpses[-1].grey)
    began = next((item.time for item in glimpses if first.compare(item.grey)[0] < _MOVED), None)
    if began is None:
        return None
    moving = [item for item in reversed(glimpses) if item.time >= began]
    small = [_small(item.grey) for item in moving]
    pairs = zip(moving[1:], small[1:], [small[0]] * (_FRAMES_APART - 1) + small, strict=False)
    away = next((item.time for item, then, later in pairs if _Patches(later).compare(then)[0] < _ABOUT_THERE), began)
    unsettled = next((item.time for item in moving if not _is_like(last, item.grey)), began)
    half_step_s = (glimpses[-1].time - glimpses[0].time) / (len(glimpses) - 1) / 2
    ends = away + half_step_s, max(unsettled, away) + half_step_s
    return Course(began - half_step_s - commanded, *(time - commanded for time in ends))


class _Patches:
    def __init__(self, picture: Array) -> None:
        found = cv2.goodFeaturesToTrack(picture[:-_PATCH_PX, :-_PATCH_PX], _CORNERS, 0.05, picture.shape[1] / 60)
        corners = np.zeros((0, 2), int) if found is None else (found[:, 0].astype(int) - _PATCH_PX // 2).clip(0)
        self._columns, self._rows = (corners[:, axis, None] + np.arange(_PATCH_PX) for axis in (0, 1))
        self._own = self._cut(picture)

    def compare(self, picture: Array) -> tuple[float, float]:
        """The other picture's correlation with this one, and its share of this one's sharpness."""
        if len(self._own) < _LEAST_CORNERS:
            return 0.0, 0.0
        other = self._cut(picture)
        alike = (self._own * other).mean((1, 2)) / (self._own.std((1, 2)) * other.std((1, 2)) + 1e-6)
        level = float(np.quantile(alike, _ON_SCENERY))
        own, theirs = (np.diff(patches[alike >= level], axis=2).std() for patches in (self._own, other))
        return level, float(theirs / (own + 1e-6))

    def _cut(self, picture: Array) -> Array:
        """Less each row's mean, since a river is all level lines, which a pan does not change."""
        patches = picture[self._rows[:, :, None], self._columns[:, None]].astype(np.float32)
        return patches - patches.mean(2, keepdims=True)


def _is_like(settled: _Patches, picture: Array) -> bool:
    alike, sharpness = settled.compare(picture)
    return alike > _SAME and sharpness > _AS_SHARP


def _small(picture: Array) -> Array:
    return cv2.pyrDown(cv2.pyrDown(picture))
