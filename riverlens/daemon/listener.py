"""The station's picture of AIS: who is out there, and whether the feed is alive."""

import math
from collections import OrderedDict
from collections.abc import Iterable

from riverlens.core.budget import Budget
from riverlens.core.geometry import Pose
from riverlens.core.reports import Fix, Heard, Particulars
from riverlens.core.urls import redacted
from riverlens.daemon.logbook import Logbook
from riverlens.tracking.fleet import FORGET_S, Fleet
from riverlens.tracking.position_filter import compute_offset_m
from riverlens.tracking.reception import FEED_DEAD_S, OUTAGE_S, RADIO_RANGE_M, ReceptionMonitor
from riverlens.tracking.static_data_filter import StaticDataFilter
from riverlens.tracking.unlocated_ships import AisShipState, Doubt, UnlinkedHull, assess_ship, is_length_compatible

_COVERING_SOURCES_KEY = "ais_covering_sources"
_NO_POSITION_TIMEOUT_S = 750.0
"""A ship that was heard this recently with no position could be any hull. Static data comes every 6 minutes."""
_PASSAGE_TIMEOUT_S = 30.0
"""An MMSI has an open passage for this long after `record_passage`, which spans a gap in the video."""
_MOST_SHIPS = 6000
_SAVES_PER_S, _BURST_SAVES = 0.1, 500
"""Of static data. Each waits for the disk, and stays for good."""


class Listener:
    def __init__(self, logbook: Logbook, pose: Pose | None) -> None:
        self.fleet = Fleet(pose) if pose else None
        self.reception = ReceptionMonitor()
        self._pose = pose
        self._static_filter = StaticDataFilter()
        self._saves, self._unsaved = Budget(_SAVES_PER_S, _BURST_SAVES), set[int]()
        self._ships: OrderedDict[int, AisShipState] = OrderedDict()
        """By MMSI, least recently heard first."""
        self._no_position_times: dict[int, float] = {}
        """When each ship that has not yet given a usable position was last heard."""
        self._passage_times: dict[int, float] = {}
        self._stored_sources: frozenset[str] | None = None
        self._logbook = logbook

    def restore_covering_sources(self, urls: Iterable[str]) -> None:
        """Load which of the configured `urls` are proven to receive ships in view, and store later changes."""
        stored = self._logbook.store.recall(_COVERING_SOURCES_KEY) or ()
        self._stored_sources = frozenset(map(redacted, urls)).intersection(stored)
        self.reception.covering_sources = self._stored_sources

    def hear(self, heard: Heard) -> None:
        time, report, source = heard.time, heard.report, redacted(heard.source)
        self.reception.record_message(source, time)
        while self._ships and abs(time - next(iter(self._ships.values())).last_message_time) > FORGET_S:
            self._forget_oldest()
        if len(self._ships) > _MOST_SHIPS:
            self._forget_oldest()
            self.missed(time)
        if report is None:
            position = heard.transmitter_position
            range_m = self._compute_range_m(Fix(*position, None, None, None)) if position else None
            self.reception.record_other_message(source, time, range_m)
            return
        mmsi = report.mmsi
        ship = self._ships.pop(mmsi, None) or AisShipState(self.particulars(mmsi), time)
        ship.last_message_time = time
        self._ships[mmsi] = ship
        if report.fix:
            self._update_position(mmsi, ship, report.fix, source)
        if report.particulars:
            self._update_static_data(mmsi, ship, report.particulars, source)
        range_m = self._compute_range_m(report.fix) if report.fix else None
        if ship.positions.selected or (range_m or 0.0) > RADIO_RANGE_M:
            self._no_position_times.pop(mmsi, None)
        elif not self.reception.is_distant(source):
            self._no_position_times[mmsi] = time

    def _update_static_data(self, mmsi: int, ship: AisShipState, message: Particulars, source: str) -> None:
        time = ship.last_message_time
        merged = self._static_filter.merge_message(mmsi, ship.static_data, message, time, source)
        # A static message does not say which of two transmitters sent it, so the known values stay.
        ship.static_data = merged.updated(ship.static_data) if ship.positions.has_second_transmitter() else merged
        if self.fleet:
            self.fleet.describe(mmsi, ship.static_data)
        # The store's copy is gone if an operator has deleted the vessel.
        if ship.static_data != self._logbook.store.particulars(mmsi):
            self._unsaved.add(mmsi)
        if mmsi in self._unsaved and self._saves.allows(time):
            self.save(mmsi)

    def _update_position(self, mmsi: int, ship: AisShipState, fix: Fix, source: str) -> None:
        time = ship.last_message_time
        range_m = self._compute_range_m(fix)
        if self._pose is None or self.fleet is None or range_m is None or fix.coarse:
            ship.last_unusable_time = time
            return
        has_passage = self._has_passage(mmsi, time)
        accepted, replaces_history = ship.positions.filter_fix(time, fix, self._pose, has_passage)
        if not accepted:
            ship.last_unusable_time = time
            return
        if replaces_history:
            self.fleet.forget(mmsi)
        for fix_time, accepted_fix in accepted:
            self.fleet.add(mmsi, fix_time, accepted_fix, ship.static_data)
        self.reception.record_ship_position(source, time, range_m, has_passage)
        if self._stored_sources not in (None, self.reception.covering_sources):
            self._stored_sources = self.reception.covering_sources
            with self._logbook.writing():
                self._logbook.store.remember(_COVERING_SOURCES_KEY, sorted(self._stored_sources))

    def _compute_range_m(self, fix: Fix) -> float | None:
        # Receivers with no GPS fix may give 0, 0.
        return abs(compute_offset_m(self._pose, fix)) if self._pose and (fix.latitude or fix.longitude) else None

    def record_passage(self, mmsi: int, time: float) -> None:
        """Record that `mmsi` has an open passage at `time`, and save its static data."""
        self._passage_times = {key: value for key, value in self._passage_times.items() if self._has_passage(key, time)}
        self._passage_times[mmsi] = time
        self.save(mmsi)

    def _has_passage(self, mmsi: int, time: float) -> bool:
        return abs(time - self._passage_times.get(mmsi, -math.inf)) < _PASSAGE_TIMEOUT_S

    def save(self, mmsi: int) -> None:
        """Its static data. In a flood, only that of ships with a passage is stored, as for a deleted one."""
        if mmsi in self._unsaved and not self._logbook.store.is_mmsi_deleted(mmsi):
            self._unsaved.remove(mmsi)
            with self._logbook.writing():
                self._logbook.store.save_particulars(mmsi, self._ships[mmsi].static_data)

    def missed(self, time: float) -> None:
        """Messages were dropped, so a ship's absence from AIS means nothing for a while."""
        self.reception.last_drop_time = time

    def forget(self) -> None:
        """The clock has jumped."""
        while self._ships:
            self._forget_oldest()
        self.reception.reset_times()

    def _forget_oldest(self) -> None:
        gone, _ = self._ships.popitem(last=False)
        self._no_position_times.pop(gone, None)
        self._unsaved.discard(gone)
        if self.fleet:
            self.fleet.forget(gone)

    def move_to(self, pose: Pose | None) -> None:
        """The site's pose has been edited."""
        self._pose = pose
        if self.fleet and pose:
            self.fleet.move_origin(pose)
        else:
            self.fleet = Fleet(pose) if pose else None

    def particulars(self, mmsi: int) -> Particulars:
        # Static data comes a median 13 minutes after the first position, so the last visit's is used meanwhile.
        return self._ships[mmsi].static_data if mmsi in self._ships else self._logbook.store.particulars(mmsi)

    def has_ship_without_position(self, time: float, hull_length_m: float | None) -> bool:
        """Return whether a ship that has never given a usable position could be a hull of that measured length."""
        return any(
            time - message_time < _NO_POSITION_TIMEOUT_S
            and not self._has_passage(mmsi, time)
            and is_length_compatible(self._ships[mmsi].static_data, hull_length_m)
            for mmsi, message_time in self._no_position_times.items()
        )

    def assess_unlocated_ships(self, hull: UnlinkedHull, time: float) -> Doubt:
        """Return whether a ship whose last usable position is elsewhere could be `hull`."""
        doubts = (assess_ship(ship, self._has_passage(mmsi, time), hull, time) for mmsi, ship in self._ships.items())
        return max(doubts, default=Doubt.NONE)

    def live_s(self, time: float) -> float | None:
        """How long the area has been received without a break. None if the sources that cover it are dead."""
        if time - self.reception.get_last_message_time() > FEED_DEAD_S:
            return None
        return self.reception.get_reception_duration_s(time, -math.inf) or 0.0

    def flooded(self, time: float) -> bool:
        return time - self.reception.last_drop_time < OUTAGE_S

    def faltering(self, time: float) -> bool:
        return time - self.reception.get_last_message_time() > FEED_DEAD_S / 2 or self.flooded(time)

    def elsewhere(self, started: float) -> set[int]:
        """The ships that cannot be a silent hull which came into view then: heard since, or last heard too far off."""
        heard = {mmsi for mmsi, ship in self._ships.items() if ship.last_message_time >= started}
        return heard | (self.fleet.out_of_reach(started) if self.fleet else set())
