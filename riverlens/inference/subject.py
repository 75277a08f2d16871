"""The ship that a photo is of."""

from riverlens.core.boxes import Image, crop
from riverlens.inference.detector import Detector

_LEAST_SCORE = 0.35
_FILLS = 0.7
"""A picture whose ship takes this share of its height is a crop already, and a box would only cut off its ends."""


def subject_of(image: Image, detector: Detector) -> Image:
    """The crop of its largest ship, or all of it."""
    boxes = [ship.box for ship in detector.detect(image, min_score=_LEAST_SCORE)]
    box = max(boxes, key=lambda box: box.area, default=None)
    return crop(image, box) if box and box.height < _FILLS * len(image) else image
