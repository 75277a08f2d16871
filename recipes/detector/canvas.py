"""A training image under construction, and the random and resizing helpers of scene composition."""

import random
from dataclasses import dataclass, field

import cv2
import numpy as np

from riverlens.core.boxes import Box, Image
from riverlens.inference.scaling import PADDING


def sample_bernoulli(probability: float) -> bool:
    return random.random() < probability


def sample_log_uniform(low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())


def resize_image(image: Image, width: float, height: float) -> Image:
    """Resize by halving and then interpolating, as the detector does with a frame."""
    size = max(round(width), 2), max(round(height), 2)
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, size)


@dataclass
class Canvas:
    image: Image
    boxes: list[Box] = field(default_factory=list)

    @classmethod
    def create_blank(cls, width: int, height: int) -> "Canvas":
        return cls(np.full((height, width, 3), PADDING[0], np.uint8))

    @property
    def width(self) -> int:
        return self.image.shape[1]

    @property
    def height(self) -> int:
        return self.image.shape[0]

    def insert_tile(self, tile: "Canvas", left: int, top: int) -> None:
        self.image[top : top + tile.height, left : left + tile.width] = tile.image
        self.boxes += [box.shifted(left, top) for box in tile.boxes]

    def blend_patch(self, patch: Image, left: float, top: float, opacity: float = 1.0) -> None:
        """Alpha-blend the BGRA `patch`, which may extend past the canvas."""
        left, top = round(left), round(top)
        target = self.image[max(top, 0) : max(top + len(patch), 0), max(left, 0) : max(left + patch.shape[1], 0)]
        if target.size:
            source = patch[max(-top, 0) :, max(-left, 0) :][: len(target), : target.shape[1]]
            alpha = source[..., 3] * np.float32(opacity / 255)
            target[:] = cv2.blendLinear(np.ascontiguousarray(source[..., :3]), target, alpha, 1 - alpha)

    def flip_horizontally(self) -> None:
        self.image = cv2.flip(self.image, 1)
        self.boxes = [Box(self.width - box.right, box.top, self.width - box.left, box.bottom) for box in self.boxes]
