"""Finds two tracks that began on the bow and the stern of one hull while a nearer ship hid its middle."""

from collections.abc import Sequence

from riverlens.core.boxes import Box
from riverlens.tracking.neighbours import same_lane
from riverlens.tracking.presence import Presence
from riverlens.tracking.scene import Scene

JOIN_AFTER_S = 3.0
"""How long two tracks must be parts of one hull before they are joined."""
_HULL_MARGIN = 0.1
"""Of a declared hull's size, for GPS and pose errors."""
_MIN_OVERLAP = 0.8
"""The fraction of a part's width that must lie within the hull."""


def are_parts_of_one_hull(first: Presence, second: Presence, scene: Scene) -> bool:
    """Return whether two unnamed, visible presences move as one within a declared or a detected hull.

    Such tracks compete for one MMSI, so neither is linked and each would count a crossing.
    """
    if first.mmsi or second.mmsi or not (first.track and first.track.moving() and first.moves_as(second)):
        return False
    if not same_lane(first.box, second.box, first.velocity) or scene.water.in_lock(first.box):
        return False
    ships = (scene.expected.get(mmsi) for mmsi in first.alongside & second.alongside)
    hulls = [ship.box.grown(_HULL_MARGIN) for ship in ships if ship and ship.sized]
    # The detector also boxes two ships as one, but only if they are close together.
    if first.box.gap_to(second.box) > max(first.box.width, second.box.width) / 2:
        hulls += [box for box in scene.tracker.moving_boxes if same_lane(box, first.box, first.velocity)]
    return any(_contains_all(hull, (first.box, second.box)) for hull in hulls)


def _contains_all(hull: Box, parts: Sequence[Box]) -> bool:
    return all(part.share_along(hull) > _MIN_OVERLAP for part in parts)
