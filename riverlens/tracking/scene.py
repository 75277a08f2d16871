"""What the camera and AIS show at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass

from riverlens.tracking.expected import Expected
from riverlens.tracking.linker import Link
from riverlens.tracking.track import Track
from riverlens.tracking.tracker import Tracker
from riverlens.tracking.vessel_filter import VesselFilter
from riverlens.tracking.water import Water


@dataclass(frozen=True)
class Scene:
    time: float
    tracker: Tracker
    links: Mapping[Track, Link]
    expected: Mapping[int, Expected]
    water: Water
    trusted: bool
    """The camera's pose."""
    blind: bool
    """It is night or foggy, or there is no video."""
    vessel_filter: VesselFilter
