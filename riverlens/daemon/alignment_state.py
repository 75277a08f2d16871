"""Where the site file's water, zones and count lines lie in the picture, after the global camera has moved.

The site file keeps each shape as it was drawn. The store keeps how the camera stood then, and how it stands now.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from riverlens.core.boxes import Array
from riverlens.core.events import Value
from riverlens.core.site import DEFAULT_LINE, Line, Point, Site, Zone
from riverlens.tracking.camera import Camera
from riverlens.tracking.shapes import thicken_if_collapsed, transform_line, transform_polygon

STATE_KEY = "scene alignment"
REFERENCES_KEY = "scene references"

type Matrix = list[list[float]]


class _Anchor(Value):
    base_to_picture: Matrix
    """Of the picture on which the shape was drawn."""
    margin: float = 0.0
    """Of the picture's width: the error of the moves since then that only ships measured."""


class AlignmentState(Value):
    base_to_picture: Matrix = np.eye(3).tolist()
    """The homography from the first picture that the station saw to the present one, in fractions."""
    anchors: dict[str, _Anchor] = Field(default_factory=dict)
    """By a shape's points in the site file. A shape that has none was drawn on the present picture."""
    is_verified: bool = True
    """Whether the last check found the shapes to lie right."""
    is_lost: bool = False
    """The camera has moved by an amount that is not known yet."""
    camera: Camera | None = None
    """The last trusted pose that belongs to the present picture."""

    @classmethod
    def load(cls, recall: Callable[[str], Any]) -> "AlignmentState":
        return cls.model_validate(recall(STATE_KEY) or {})

    def align_site(self, site: Site) -> Site:
        """Return `site` with its shapes where they now lie. A line that has left the picture is left out."""
        camera = site.global_camera
        if camera.water:
            camera = camera.model_copy(update={"water": self._align_polygon(camera.water)})
        zones = [zone.model_copy(update={"points": self._align_zone(zone)}) for zone in site.zones]
        lines = [aligned for line in site.lines if (aligned := self._align_line(line))]
        return site.model_copy(update={"global_camera": camera, "zones": zones, "lines": lines})

    def _align_zone(self, zone: Zone) -> list[Point]:
        points = self._align_polygon(zone.points, is_grown=zone.kind == "no_look")
        return points if points is zone.points else thicken_if_collapsed(points)

    def _align_polygon(self, points: list[Point], is_grown: bool = False) -> list[Point]:
        if (move := self._get_move_since_drawn(points)) is None:
            return points
        return transform_polygon(points, move, self.anchors[_get_key(points)].margin if is_grown else 0.0)

    def anchor_shapes(self, site: Site) -> "AlignmentState":
        """Return the state with the new shapes of `site` anchored to the present picture, and no others."""
        present = _Anchor(base_to_picture=self.base_to_picture)
        return self.model_copy(update={"anchors": {key: self.anchors.get(key, present) for key in _get_keys(site)}})

    def apply_move(self, move: Array, error: float = 0.0) -> "AlignmentState":
        """Return the state after the homography `move`, which is good to `error` widths of the picture."""
        anchors = {key: item.model_copy(update={"margin": item.margin + error}) for key, item in self.anchors.items()}
        return AlignmentState(base_to_picture=(move @ self.base_to_picture).tolist(), anchors=anchors)

    def has_new_shape(self, site: Site) -> bool:
        return any(key not in self.anchors for key in _get_keys(site))

    def has_anchored_no_look_zone(self, site: Site) -> bool:
        return any(zone.kind == "no_look" and _get_key(zone.points) in self.anchors for zone in site.zones)

    def _align_line(self, line: Line) -> Line | None:
        if (move := self._get_move_since_drawn(line.points)) is None:
            return line
        return transform_line(line, move) or (line if line == DEFAULT_LINE else None)

    def _get_move_since_drawn(self, points: Sequence[Point]) -> Array | None:
        anchor = self.anchors.get(_get_key(points))
        if anchor is None or anchor.base_to_picture == self.base_to_picture:
            return None
        return np.array(self.base_to_picture) @ np.linalg.inv(anchor.base_to_picture)


def recall_alignment(recall: Callable[[str], Any]) -> dict[str, Any]:
    """Return all that the store holds of the alignment, by key, for use after the store is closed."""
    return {key: recall(key) for key in (STATE_KEY, REFERENCES_KEY)}


def _get_key(points: Sequence[Point]) -> str:
    return json.dumps([(float(x), float(y)) for x, y in points])


def _get_keys(site: Site) -> list[str]:
    shapes = [site.global_camera.water, *(zone.points for zone in site.zones), *(line.points for line in site.lines)]
    return [_get_key(points) for points in shapes if points]
