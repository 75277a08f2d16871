"""Moves the site's polygons and count lines with the scene. Points are in fractions of the picture."""

from collections.abc import Sequence

import numpy as np

from riverlens.core.boxes import Array
from riverlens.core.site import Line, Point
from riverlens.tracking.camera_move import transform_points

_BORDER_TOLERANCE = 0.005
"""A point this close to a border of the picture was meant to be on it."""
_EXTENSION = 0.6
"""How far beyond a border a shape that touches it goes on: farther than a move that can be followed."""
_DECIMALS = 4
_MIN_EXTENT = 0.02
"""The shortest line, and the thinnest zone, that can still be seen and edited."""


def transform_polygon(points: Sequence[Point], homography: Array, margin: float = 0.0) -> list[Point]:
    """Return the polygon after `homography`, grown by `margin` and clamped to the picture.

    A side on a border stays on it. What leaves the picture collapses onto the border, where a no-look zone still
    covers all that lies beyond.
    """
    moved = transform_points(homography, _extend_polygon(np.array(points)))
    moved += margin * np.sign(moved - (moved.min(0) + moved.max(0)) / 2)
    outline = [
        start + fraction * (end - start)
        for start, end in zip(moved, np.roll(moved, -1, 0), strict=True)
        for fraction in (0.0, *_find_border_crossings(start, end))
    ]
    corners = _round_points(np.array(outline))
    for index in reversed(range(len(corners))):
        if len(corners) > 3 and _is_redundant(corners[index - 1], corners[index], corners[(index + 1) % len(corners)]):
            del corners[index]
    return corners


def thicken_if_collapsed(points: list[Point]) -> list[Point]:
    """Return `points`, or a thin rectangle round them if they have collapsed onto a border."""
    low = np.min(points, axis=0)
    high = np.max(points, axis=0)
    if (high - low).min() >= _MIN_EXTENT:
        return points
    left, top = np.minimum(low, 1 - _MIN_EXTENT)
    right, bottom = np.maximum(high, np.add((left, top), _MIN_EXTENT))
    return _round_points(np.array([(left, top), (right, top), (right, bottom), (left, bottom)]))


def transform_line(line: Line, homography: Array) -> Line | None:
    """Return the part of `line` that is in the picture after `homography`, or None if there is none."""
    ends = np.array(line.points)
    outward = (ends - ends[::-1]) / np.linalg.norm(ends[1] - ends[0])
    is_on_border = (_get_border_normals(ends) * outward > 0).any(1, keepdims=True)
    start, end = transform_points(homography, ends + _EXTENSION * outward * is_on_border)
    candidates = [start + fraction * (end - start) for fraction in (0.0, *_find_border_crossings(start, end), 1.0)]
    inside = [point for point in candidates if abs(point - 0.5).max() < 0.5 + 1e-9]
    if not inside or np.linalg.norm(inside[-1] - inside[0]) < _MIN_EXTENT:
        return None
    first, last = _round_points(np.array([inside[0], inside[-1]]))
    moved = line.model_copy(update={"points": (first, last)})
    if _runs_downward(moved) == _runs_downward(line):
        return moved
    # Left and right are defined from the top end, which a roll can swap on a nearly level line.
    return moved.model_copy(update={"left_to_right": line.right_to_left, "right_to_left": line.left_to_right})


def _runs_downward(line: Line) -> bool:
    (first_x, first_y), (last_x, last_y) = line.points
    return (first_y, -first_x) < (last_y, -last_x)


def _get_border_normals(points: Array) -> Array:
    """Return -1 or 1 for each coordinate that is on the lower or upper border, and 0 for the others."""
    return (points > 1 - _BORDER_TOLERANCE).astype(float) - (points < _BORDER_TOLERANCE)


def _extend_polygon(points: Array) -> Array:
    normals = _get_border_normals(points)
    is_next_side_on_border = (normals * np.roll(normals, -1, 0) > 0).any(1)
    extended = []
    for index, point in enumerate(points):
        outer = point + _EXTENSION * normals[index]
        extended.append(outer if is_next_side_on_border[index - 1] else point)
        extended.append(outer)
        extended.append(outer if is_next_side_on_border[index] else point)
    return np.array(extended)


def _find_border_crossings(start: Array, end: Array) -> list[float]:
    """Return the fractions of the segment, in order, at which it crosses the line of a border."""
    return sorted(
        (border - first) / (last - first)
        for first, last in zip(start, end, strict=True)
        for border in (0, 1)
        if min(first, last) < border < max(first, last)
    )


def _round_points(points: Array) -> list[Point]:
    return [(x, y) for x, y in points.clip(0, 1).round(_DECIMALS).tolist()]


def _is_redundant(before: Point, point: Point, after: Point) -> bool:
    """Return whether `point` lies on the segment between its neighbours."""
    detour = np.linalg.norm(np.diff([before, point, after], axis=0), axis=1).sum() - np.hypot(
        *np.subtract(after, before)
    )
    return bool(detour < 1e-7)
