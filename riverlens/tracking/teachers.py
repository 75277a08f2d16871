"""Chooses the ships that calibrate the camera, and when each is heard.

A ship that taught the camera would then confirm its own link, so it is heard only after most of its way is judged.
"""

from collections.abc import Callable, Iterable, Mapping

from riverlens.core.boxes import Box
from riverlens.tracking.calibration import Calibration, Witness
from riverlens.tracking.fleet import Fleet
from riverlens.tracking.link_confidence import calibrate_probability
from riverlens.tracking.linker import Link
from riverlens.tracking.presence import Presence
from riverlens.tracking.track import HISTORY_S, Track

_CONFIDENCE = calibrate_probability(0.97)
_EARLY_CONFIDENCE = calibrate_probability(0.99)
_EARLY_TRAVEL, _EARLY_S = 0.4, 60.0
"""An untrusted camera hears a ship once before it leaves: when it has crossed that share of the picture, or by then."""


class Teachers:
    def __init__(self, fleet: Fleet, in_lock: Callable[[Box], bool]) -> None:
        self._fleet, self._in_lock = fleet, in_lock
        self._ships: dict[Track, int] = {}
        """The tracks that could teach at the last update, with their MMSIs."""
        self._heard: dict[Track, float] = {}

    def update(
        self, time: float, presences: Iterable[Presence], links: Mapping[Track, Link], calibration: Calibration
    ) -> Calibration:
        teaching = {item.track: item.mmsi for item in presences if item.track and item.mmsi and _can_teach(item, links)}
        # One whose link has been dropped has nothing to say. One that has left or stopped has said it all.
        due = [
            track
            for track, mmsi in self._ships.items()
            if (track not in teaching or self._is_early(track, time, links[track], calibration))
            and (track not in links or links[track].mmsi == mmsi)
        ]
        for track in due:
            calibration, self._heard[track] = self._hear(track, calibration), time
        self._ships = teaching
        self._heard = {track: when for track, when in self._heard.items() if track in teaching}
        return calibration

    def finish(self, calibration: Calibration) -> Calibration:
        for track in self._ships:
            calibration = self._hear(track, calibration)
        return calibration

    def forget(self) -> None:
        self._ships = {}

    def _is_early(self, track: Track, time: float, link: Link, calibration: Calibration) -> bool:
        if time - self._heard.get(track, track.first_seen) > HISTORY_S:
            return True
        travel_px = max(abs(end[-1].column - end[0].column) if end else 0 for end in track.ends)
        far = travel_px > _EARLY_TRAVEL * track.size[0] or time - track.first_seen > _EARLY_S
        return far and link.confidence >= _EARLY_CONFIDENCE and not calibration.trusted and track not in self._heard

    def _hear(self, track: Track, calibration: Calibration) -> Calibration:
        slot = self._fleet.slots.get(self._ships[track])
        witness = None if slot is None else Witness.of(track, slot, self._fleet, calibration.camera, self._in_lock)
        return calibration.with_witness(witness) if witness else calibration


def _can_teach(presence: Presence, links: Mapping[Track, Link]) -> bool:
    track, ship = presence.track, presence.expected
    linked = track and track in links and links[track].mmsi == presence.mmsi and presence.confidence >= _CONFIDENCE
    return bool(linked and track and track.moving() and ship and ship.under_way and presence.one_hull)
