"""Photos of real ships, cut from their backgrounds, to stand in for the drawn hulls."""

import math
import zipfile
from functools import lru_cache
from pathlib import Path
from random import Random

import cv2
import numpy as np

from riverlens.core.boxes import Image
from riverlens.core.errors import RiverlensError
from riverlens.sim.hulls import Hull

_USUAL_HEIGHT_M = 10.0
_LEAST_WIDTH_PX = 150
_CHOICES = 40
"""A hull takes one of this many that are nearest its shape."""


@lru_cache(maxsize=1)
def _load(archive: Path) -> list[Image]:
    try:
        with zipfile.ZipFile(archive) as files:
            data = [np.frombuffer(files.read(item), np.uint8) for item in files.infolist() if item.file_size]
    except zipfile.BadZipFile:
        data = []
    images = [cv2.imdecode(item, cv2.IMREAD_UNCHANGED) for item in data]
    usable = [im for im in images if im is not None and im.shape[2:] == (4,) and im.shape[1] >= _LEAST_WIDTH_PX]
    if not usable:
        raise RiverlensError(
            f"{archive} has no cut-outs. Give a zip of PNG or WebP ships with transparent backgrounds, "
            f"at least {_LEAST_WIDTH_PX} pixels wide."
        )
    return [_trimmed(image) for image in usable]


def _trimmed(image: Image) -> Image:
    left, top, width, height = cv2.boundingRect((image[..., 3] > 127).astype(np.uint8))
    return image[top : top + height, left : left + width] if width else image


@lru_cache(maxsize=64)
def cutout_for(hull: Hull, archive: Path) -> Image:
    """The same one for the same hull."""
    aspect = hull.length_m / _USUAL_HEIGHT_M
    nearest = sorted(_load(archive), key=lambda image: abs(math.log(image.shape[1] / image.shape[0] / aspect)))
    return Random(f"cut-out {hull.seed}").choice(nearest[:_CHOICES])
