"""Whether AIS from the water in view is being received, judged by source and by area."""

import math
from collections import defaultdict
from dataclasses import dataclass

FEED_DEAD_S = 180.0
"""With no valid sentence for this long, a ship's silence may be the receiver's."""
OUTAGE_S = 45.0
_OUTAGE_GAP_COUNT = 4.0
"""A pause of `OUTAGE_S` and this many times the usual gap was an outage in which ships went unheard."""
_GAP_AVERAGING_COUNT = 20
_NEARBY_SHIP_M = 3000.0
"""A ship that is farther from the camera may have been heard by another receiver of a merged feed."""
RADIO_RANGE_M = 20_000.0
"""The same for a base station, whose mast carries much farther than a ship's antenna."""
_ALONGSIDE_M = 500.0
"""A source that has heard a ship this near to the camera is presumed to cover the view."""
_MIN_IN_VIEW_COUNT = 2
"""Position reports of ships with an open passage that prove that a source covers the view."""
_DISTANT_STATION_TIMEOUT_S = 900.0


@dataclass
class _SourceState:
    last_message_time: float = -math.inf
    last_nearby_time: float = -math.inf
    """Of the last message that shows reception near the camera."""
    last_outage_end: float = -math.inf
    usual_gap_s: float = 0.0
    last_distant_station_time: float = -math.inf
    nearest_ship_m: float | None = None
    in_view_count: int = 0

    def record_nearby_message(self, time: float) -> None:
        gap_s = abs(time - self.last_nearby_time)
        self.last_nearby_time = time
        if gap_s > min(max(OUTAGE_S, _OUTAGE_GAP_COUNT * self.usual_gap_s), FEED_DEAD_S):
            self.last_outage_end = time
        if 1 <= gap_s <= FEED_DEAD_S:
            self.usual_gap_s += (gap_s - self.usual_gap_s) / _GAP_AVERAGING_COUNT


class ReceptionMonitor:
    def __init__(self) -> None:
        self.covering_sources: frozenset[str] = frozenset()
        """The sources that are proven to receive ships in view."""
        self.last_drop_time = -math.inf
        """When the station last had to drop messages."""
        self._sources = defaultdict[str, _SourceState](_SourceState)

    def record_message(self, source: str, time: float) -> None:
        """Record any valid message."""
        self._sources[source].last_message_time = time

    def record_ship_position(self, source: str, time: float, range_m: float, is_in_view: bool) -> None:
        """Record an accepted position at `range_m` from the camera."""
        state = self._sources[source]
        state.nearest_ship_m = min(range_m, state.nearest_ship_m or math.inf)
        state.in_view_count += is_in_view
        if range_m <= _NEARBY_SHIP_M or is_in_view:
            state.record_nearby_message(time)
        if state.in_view_count >= _MIN_IN_VIEW_COUNT:
            self.covering_sources |= {source}

    def record_other_message(self, source: str, time: float, range_m: float | None) -> None:
        """Record a message that is no ship's report. `range_m` is None if it does not state its sender's position."""
        state = self._sources[source]
        if range_m is None:
            # Base stations send most such messages, so in a feed with a distant base station they prove nothing.
            if time - state.last_distant_station_time > _DISTANT_STATION_TIMEOUT_S:
                state.record_nearby_message(time)
        elif range_m <= RADIO_RANGE_M:
            state.record_nearby_message(time)
        else:
            state.last_distant_station_time = time

    def reset_times(self) -> None:
        """Discard all timestamps after a clock step."""
        self.last_drop_time = -math.inf
        for source, state in self._sources.items():
            self._sources[source] = _SourceState(nearest_ship_m=state.nearest_ship_m)

    def is_distant(self, source: str) -> bool:
        """Return whether all the ships that `source` has reported were beyond radio range of the camera."""
        return (self._sources[source].nearest_ship_m or 0.0) > RADIO_RANGE_M

    def get_last_message_time(self) -> float:
        """Return the time of the last message from a covering source, or from any source if none is proven."""
        sources = self.covering_sources or list(self._sources)
        return max((self._sources[source].last_message_time for source in sources), default=-math.inf)

    def get_reception_duration_s(self, time: float, since: float) -> float | None:
        """Return how long one source has received the area without a break, or 0 if not at or after `since`.

        Return None if no source receives the area at `time`.
        """
        durations_s = []
        for source, state in self._sources.items():
            if self._may_cover_view(source) and time - state.last_nearby_time <= FEED_DEAD_S:
                duration_s = state.last_nearby_time - max(state.last_outage_end, self.last_drop_time)
                durations_s.append(max(duration_s, 0.0) if state.last_nearby_time >= since else 0.0)
        return max(durations_s, default=None)

    def _may_cover_view(self, source: str) -> bool:
        if self.covering_sources:
            return source in self.covering_sources
        return (self._sources[source].nearest_ship_m or 0.0) <= _ALONGSIDE_M
