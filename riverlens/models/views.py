"""Random views of a ship, as another day and another detector's box would show it."""

from dataclasses import dataclass

import cv2
import numpy as np

from riverlens.core.boxes import Box, Image


@dataclass(frozen=True)
class Photo:
    image: Image
    box: Box


@dataclass(frozen=True)
class Variety:
    """How far the views of one photo stray from it."""

    partial: float
    """The share of views that show only part of the box."""
    least_share: float
    """Of the box's length, in a partial view."""
    slant: float
    """Scales the errors of the box's sides and corners."""
    cargo: float
    """The share of views with a patch of other cargo."""


ONE_PHOTO = Variety(partial=0.75, least_share=0.35, slant=1.0, cargo=0.3)
"""For hulls with one photo each, whose other days must all be imagined."""
SMALL_PHOTO = Variety(partial=0.5, least_share=0.5, slant=1.0, cargo=0.3)
"""Likewise, for a photo too small to look closely into."""
MANY_PASSAGES = Variety(partial=0.15, least_share=0.6, slant=0.35, cargo=0.1)
"""For hulls that were photographed on several passages."""


def random_view(
    photo: Photo, width: int, height: int, random: np.random.Generator, variety: Variety = ONE_PHOTO
) -> Image:
    image = _framed(photo, width, height, random, variety)
    if random.random() < variety.cargo:
        left, top = int(random.uniform(0.15, 0.6) * width), int(random.uniform(0, 0.3) * height)
        colour = random.uniform(30, 200) + random.normal(0, 25, 3)
        right, bottom = left + int(random.uniform(0.1, 0.35) * width), top + int(random.uniform(0.15, 0.35) * height)
        image[top:bottom, left:right] = colour.clip(0, 255)
    if random.random() < 0.3:  # far away, or out of focus
        scale = random.uniform(0.35, 0.8)
        image = cv2.resize(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), (width, height))
    image = _in_weather(image, random)
    if random.random() < 0.3:
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(60, 98))])
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return image


def _framed(photo: Photo, width: int, height: int, random: np.random.Generator, variety: Variety) -> Image:
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
    target = (corners * (width, height)).astype(np.float32)
    sides = random.normal(0, (0.035, 0.08), (2, 2))[[[0, 0], [1, 0], [1, 1], [0, 1]], [0, 1]]
    corners += variety.slant * (sides + random.normal(0, (0.015, 0.05), (4, 2)))
    if random.random() < variety.partial:
        along = random.uniform(variety.least_share, 1)
        shares = np.array([along, random.uniform(along, 1) ** 0.7])
        corners = corners * shares + random.uniform(0, 1 - shares)
    corners = corners * (photo.box.width, photo.box.height) + photo.box[:2]
    warp = cv2.getPerspectiveTransform(corners.astype(np.float32), target)
    return cv2.warpPerspective(photo.image, warp, (width, height), borderMode=cv2.BORDER_REFLECT)


def _in_weather(image: Image, random: np.random.Generator) -> Image:
    """Another light, fog that thickens up the picture, a lens's dark corners and a sensor's noise."""
    saturation = random.uniform(0.6, 1.3)
    colours = (
        (saturation * np.eye(3) + (1 - saturation) / 3) * random.uniform(0.6, 1.3) * random.normal(1, 0.04, (3, 1))
    )
    gamma = 255 * np.linspace(0, 1, 256) ** np.exp(random.normal(0, 0.25))
    pixels = cv2.transform(cv2.LUT(image, gamma.astype(np.uint8)), colours).astype(np.float32)
    contrast, size = float(cv2.meanStdDev(pixels)[1].mean()), image.shape[1::-1]
    clear = max(1 - random.random() ** 2, min(8 / (contrast + 1e-3), 1))  # a foggy photo takes no more fog
    depth = np.linspace(random.uniform(0.9, 1.4), 1, 3)[:, None] * random.uniform(0.9, 1.1, (3, 4))
    shade = 1 - random.uniform(0, 0.2) * random.random() * np.add.outer([0.4, 0, 0.4], [1, 0.1, 0.1, 1])
    through = (clear**depth * shade)[..., None] * np.ones(3)
    haze = (shade[..., None] - through) * (random.uniform(90, 200) + random.normal(0, 4, 3))
    pixels = pixels * cv2.resize(through.astype(np.float32), size) + cv2.resize(haze.astype(np.float32), size)
    if random.random() < 0.3:
        pixels += random.standard_normal((*image.shape[:2], 1), np.float32) * random.uniform(1, 6) * clear
    return cv2.convertScaleAbs(pixels)
