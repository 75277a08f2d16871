"""Pictures, and boxes in them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

type Image = NDArray[Any]
"""Height × width × 3, BGR, uint8."""
type Array = NDArray[Any]

EDGE_SHARE = 0.006
"""A box this near the picture's side, as a share of its width, is taken to be cut off by it."""


class Box(NamedTuple):
    """In pixels."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return max(self.width, 0.0) * max(self.height, 0.0)

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def foot(self) -> tuple[float, float]:
        """The middle of the waterline."""
        return (self.left + self.right) / 2, self.bottom

    def shared_area(self, other: "Box") -> float:
        width = min(self.right, other.right) - max(self.left, other.left)
        height = min(self.bottom, other.bottom) - max(self.top, other.top)
        return max(width, 0.0) * max(height, 0.0)

    def gap_to(self, other: "Box") -> float:
        """Across the picture; negative if they overlap."""
        return max(self.left, other.left) - min(self.right, other.right)

    def iou(self, other: "Box") -> float:
        shared = self.shared_area(other)
        return shared and shared / (self.area + other.area - shared)

    def share_inside(self, other: "Box") -> float:
        """How much of this box the other covers, 0..1."""
        shared = self.shared_area(other)
        return shared and shared / self.area

    def share_along(self, other: "Box") -> float:
        """How much of this box's width the other spans, 0..1."""
        shared = -self.gap_to(other)
        return shared / self.width if shared > 0 else 0.0

    def clipped(self, width: float, height: float) -> "Box":
        return Box(max(self.left, 0.0), max(self.top, 0.0), min(self.right, width), min(self.bottom, height))

    def shifted(self, across: float, down: float) -> "Box":
        return Box(self.left + across, self.top + down, self.right + across, self.bottom + down)

    def grown(self, share: float) -> "Box":
        x, y = share * self.width, share * self.height
        return Box(self.left - x, self.top - y, self.right + x, self.bottom + y)

    def cut_sides(self, picture_width: float) -> tuple[bool, bool]:
        """Whether the ship runs out of the picture on the left, and on the right."""
        margin = EDGE_SHARE * picture_width
        return self.left <= margin, self.right >= picture_width - margin


@dataclass(frozen=True)
class Detection:
    box: Box
    score: float


def crop(image: Image, box: Box) -> Image:
    """A copy of the box's pixels, at least one of them."""
    height, width = image.shape[:2]
    left, top = min(max(int(box.left), 0), width - 1), min(max(int(box.top), 0), height - 1)
    return image[top : max(round(box.bottom), top + 1), left : max(round(box.right), left + 1)].copy()
