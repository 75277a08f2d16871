"""Brings a picture to the size at which the detector searches it: on the CPU, or as orders to a GPU."""

import math

import cv2
import numpy as np

from riverlens.core.boxes import Array, Image

STRIDE = 32
LONGEST_SIDE = 2560
PADDING = (114, 114, 114)

LARGEST_UPLOAD = 2560, 4096
"""Rows and columns. A GPU's buffers are made for this, and the CPU halves what is larger."""
RULERS = [(f"rows_{step}", f"columns_{step}") for step in range(3)]
"""Inputs whose lengths are the picture's size after each step. TensorRT plans by shapes, so values would not do."""
_RULER = np.zeros(LONGEST_SIDE, np.float32)

type Size = tuple[int, int]


def search_scale(image: Image, width: int) -> float:
    """A picture is never enlarged."""
    return min(1.0, width / image.shape[1], LONGEST_SIDE / image.shape[0])


def _steps(image: Image, scale: float) -> list[Size]:
    """Rows and columns after each. Halving is the fast way to average; OpenCV's general one outlasts the detector."""
    rows, columns = image.shape[:2]
    last, steps = (math.ceil(rows * scale - 1e-6), math.ceil(columns * scale - 1e-6)), []
    while rows >= 2 * last[0] and columns >= 2 * last[1]:
        rows, columns = rows // 2, columns // 2
        steps.append((rows, columns))
    return steps if (rows, columns) == last else [*steps, last]


def scaled_and_padded(image: Image, scale: float) -> dict[str, Array]:
    """The stored detector's inputs."""
    for size in _steps(image, scale):
        image = cv2.resize(image, size[::-1])
    rows, columns = image.shape[:2]
    padded = cv2.copyMakeBorder(image, 0, -rows % STRIDE, 0, -columns % STRIDE, cv2.BORDER_CONSTANT, value=PADDING)
    return {"image": padded[None]}


def with_rulers(image: Image, scale: float) -> dict[str, Array]:
    """The inputs of a detector that scales the picture itself."""
    steps = _steps(image, scale)
    while len(steps) > len(RULERS) or image.shape[0] > LARGEST_UPLOAD[0] or image.shape[1] > LARGEST_UPLOAD[1]:
        image = cv2.resize(image, steps.pop(0)[::-1])
    steps = steps or [(image.shape[0], image.shape[1])]
    inputs: dict[str, Array] = {"image": image[None]}
    for names, size in zip(RULERS, steps + steps[-1:] * len(RULERS), strict=False):
        inputs.update((name, _RULER[:length]) for name, length in zip(names, size, strict=True))
    return inputs
