"""Keeps no-look zones out of a recording of the local camera, as the zones and the head's mapping change."""

import logging
from collections.abc import Callable
from contextlib import suppress

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Site
from riverlens.core.worker import Reconnecting
from riverlens.daemon import head_memory
from riverlens.daemon.alignment_state import AlignmentState
from riverlens.ptz.corrections import Corrections
from riverlens.ptz.framing import Framing
from riverlens.ptz.head import Position
from riverlens.ptz.mapping import HeadMapping
from riverlens.ptz.no_look import NoLook, get_no_look_zones
from riverlens.ptz.zone_exposure import ZoneExposure
from riverlens.store.errors import suppress_storage_errors
from riverlens.store.store import existing_store

log = logging.getLogger(__name__)

_RELOAD_INTERVAL_S = 0.5
_POSITION_DELAY_S = 1.0
"""Added to the lookahead, so that the position which ends it has been polled."""


class PrivacyFilter(Reconnecting):
    """With a no-look zone, a frame is hidden unless it is known to be clear of it."""

    def __init__(self, load_site: Callable[[], Site], frame_size: tuple[int, int]) -> None:
        """`load_site` returns the site as it is now. `frame_size` is the global camera's."""
        super().__init__("Reading the no-look zones")
        self._load_site = load_site
        self._frame_size = frame_size
        self._inputs: object = None
        self._has_zones = True
        self._exposure: ZoneExposure | None = None
        self.reload_zones()

    def serve(self) -> None:
        while not self.stopping.wait(_RELOAD_INTERVAL_S):
            self.reload_zones()
            self.working()

    def reload_zones(self) -> None:
        site = self._load_site()
        mapping = None
        if get_no_look_zones(site.zones):
            site, mapping = self._load_geometry(site)
        zones = get_no_look_zones(site.zones)
        if (zones, mapping) == self._inputs:
            return
        self._inputs = zones, mapping
        self._has_zones = bool(zones)
        framing = Framing(mapping, Corrections.none_yet(mapping), NoLook(zones)) if mapping else None
        self._exposure = ZoneExposure(framing) if framing else None
        if zones and not mapping:
            log.warning(
                "The local camera's aim is not known, so it may face a no-look zone. "
                "It is not recorded until `riverlens calibrate` or the station has measured it."
            )

    def add_position(self, timestamp: float, position: Position) -> None:
        if exposure := self._exposure:
            exposure.add_position(timestamp, position)

    def get_delay_s(self) -> float:
        """Return how long a frame must wait before `is_hidden` can clear it."""
        return exposure.lookahead_s + _POSITION_DELAY_S if (exposure := self._exposure) else 0.0

    def is_hidden(self, frame_time: float) -> bool:
        exposure = self._exposure
        return exposure.may_show_zone(frame_time) if exposure else self._has_zones

    def _load_geometry(self, site: Site) -> tuple[Site, HeadMapping | None]:
        """Return `site` with its zones where they now lie, and the head's mapping if it holds for them."""
        with suppress(RiverlensError), suppress_storage_errors(), existing_store(site.station.data_dir) as store:
            recall = store.recall if store else lambda key: None
            alignment = AlignmentState.load(recall)
            mapping = head_memory.recall_mapping(site, recall, self._frame_size)
            is_stale = mapping and head_memory.get_mapping_id(site, mapping) == recall(head_memory.STALE_MAPPING_KEY)
            return alignment.align_site(site), mapping if alignment.is_verified and not is_stale else None
        return site, None
