"""Finds, in the local camera's picture, the very thing that the global camera shows; and says how sharp it is."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from riverlens.core.boxes import Array, Box, Image, crop
from riverlens.ptz.head import Aim
from riverlens.ptz.mapping import HeadMapping

_THUMBNAIL = 48, 16
_SLACK = 6, 3
"""Thumbnail pixels each way, for the detector's boxing the two views differently."""
_TEMPLATE_PIXELS, _MOST_REACH_PX = 4000, 300
_SCALE_STEP, _MOST_SCALE_STEPS = 1.025, 5
"""A long hull no longer matches when it is a few percent larger, from a rough zoom or a nearer camera."""
_MOST_FRAMES = 3
"""The search reaches a frame to each side at most."""
_REBLUR_PX = 7


class Found(NamedTuple):
    agreement: float
    box: Box
    """Where the mapping puts it, in global pixels."""


def crispness(image: Image) -> float:
    """How much its strongest edges lose by being blurred again: 1 if nothing. It depends little on the scene."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    edges = (cv2.spatialGradient(item) for item in (grey, cv2.blur(grey, (_REBLUR_PX, _REBLUR_PX))))
    sharp, soft = ([cv2.norm(cv2.multiply(way, way, dtype=cv2.CV_32F)) + 1 for way in ways] for ways in edges)
    return math.sqrt(min(sharp[0] / soft[0], sharp[1] / soft[1]))


def locate(wide_crop: Image, expected: Box, reach_px: float, local: Image, mapping: HeadMapping, aim: Aim) -> Found:
    """`expected` is where the mapping should put the crop, in global pixels."""
    scale = min(math.sqrt(_TEMPLATE_PIXELS / expected.area), _MOST_REACH_PX / reach_px, 2.0)
    size = max(round(expected.width * scale), 4), max(round(expected.height * scale), 4)
    per_px = np.divide(size, wide_crop.shape[1::-1])
    reach = np.ceil(per_px * (reach_px, reach_px / 2)).astype(int)
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (size + 2 * reach)
    places = mapping.to_local(aim, (corners - reach) / per_px + expected[:2])
    frames = min(np.ptp(places[:, 0]), _MOST_FRAMES)
    while frames * local.shape[1] > 2 * corners[1, 0]:  # halving is the fast way to average
        local = cv2.resize(local, (local.shape[1] // 2, local.shape[0] // 2))
    warp = cv2.getPerspectiveTransform(np.float32(places * local.shape[1::-1] - 0.5), np.float32(corners - 0.5))  # type: ignore[call-overload]
    around = cv2.warpPerspective(local, warp, tuple(corners[2].tolist()), borderMode=cv2.BORDER_REPLICATE)
    values = _along_hull(around)

    def at_scale(steps: int) -> Found:
        scaled = np.minimum(np.round(np.multiply(size, _SCALE_STEP**steps)), corners[2]).astype(int)
        template = _along_hull(cv2.resize(wide_crop, tuple(scaled.tolist()), interpolation=cv2.INTER_AREA))
        _, best, _, place = cv2.minMaxLoc(cv2.matchTemplate(values, template, cv2.TM_CCOEFF_NORMED))
        return Found(best, Box(*((np.array([place, place + scaled]) - reach) / per_px + expected[:2]).ravel().tolist()))

    found = at_scale(0)
    for way in 1, -1:
        for steps in range(1, _MOST_SCALE_STEPS):
            if (other := at_scale(way * steps)).agreement <= found.agreement:
                break
            found = other
    return found


def agreement(wide_crop: Image, close_up: Image, box: Box) -> float:
    """The correlation, -1..1, of a global camera's crop with a box in a close-up whose aim is not known."""
    (width, height), (slack_x, slack_y) = _THUMBNAIL, _SLACK
    template = cv2.resize(wide_crop, _THUMBNAIL, interpolation=cv2.INTER_AREA)[1:-1, 2:-2]
    ship = cv2.resize(crop(close_up, box), _THUMBNAIL, interpolation=cv2.INTER_AREA)
    best = -1.0
    for stretch_x, stretch_y in (0, 0), (-slack_x, 0), (slack_x, 0), (0, -slack_y), (0, slack_y):
        stretched = cv2.resize(ship, (width + stretch_x, height + stretch_y))
        padded = cv2.copyMakeBorder(stretched, slack_y, slack_y, slack_x, slack_x, cv2.BORDER_REPLICATE)
        best = max(
            best, float(cv2.matchTemplate(_along_hull(padded), _along_hull(template), cv2.TM_CCOEFF_NORMED).max())
        )
    return best


def _along_hull(thumbnail: Image) -> Array:
    """Without most of each row's mean: bank above hull above water is what all ships share."""
    values = thumbnail.astype(np.float32)
    return values - 0.8 * values.mean(1, keepdims=True)
