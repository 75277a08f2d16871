"""The rotation and mirroring that a video file's display matrix asks of a player."""

from typing import NamedTuple

import av
import cv2
import numpy as np

from riverlens.core.boxes import Image


class Orientation(NamedTuple):
    """Applied in this order. The eight combinations are the four rotations and their mirror images."""

    is_transposed: bool = False
    is_flipped_horizontally: bool = False
    is_flipped_vertically: bool = False

    def transform_image(self, image: Image) -> Image:
        if self.is_transposed:
            image = cv2.transpose(image)
        if self.is_flipped_horizontally:
            image = cv2.flip(image, 1)
        if self.is_flipped_vertically:
            image = cv2.flip(image, 0)
        return image

    def transform_size(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self.is_transposed else (width, height)


UPRIGHT = Orientation()


def read_orientation(frame: av.VideoFrame) -> Orientation:
    """Return the orientation in the frame's display matrix, to the nearest quarter turn."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return UPRIGHT
    # ISO/IEC 14496-12: the pixel (x, y) is displayed at (a x + c y, b x + d y).
    (a, b), (c, d) = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2].tolist()
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)
