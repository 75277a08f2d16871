"""Accounts for all of a live station's time, across crashes, restarts and steps of the clock."""

import itertools
import json
import logging
from collections.abc import Mapping, Sequence

from riverlens.core.clock import EARLIEST_SET_CLOCK, iso, parse_time
from riverlens.core.events import Blindness, PassageEvent
from riverlens.daemon.redating import last_passage, redate
from riverlens.daemon.station import Station
from riverlens.tracking.coverage import Coverage, Spell

log = logging.getLogger(__name__)

_KEY = "alive"
_ALIVE_EVERY_S = 30.0


class Timekeeper:
    def __init__(self, station: Station, time: float) -> None:
        """Closes what the last run left open, and reports the gap since."""
        self._station, self._logbook = station, station.logbook
        self._noted, self._spells = time, dict[Blindness, float]()
        self._dated: float | None = None
        """The last time at which a station ran with its clock set."""
        self._last_step = time, last_passage(self._logbook.store)
        """When this run began or the clock last jumped, and the last passage before that."""
        if alive := self._logbook.store.recall(_KEY):
            self._dated = alive.get("dated", alive["time"] if _is_set(alive["time"]) else None)
            self._end_passages(alive["time"], time)
            self._end_spells(self._spells_left_open(), alive["time"])
        if _is_set(time):
            self._account_for_gap("downtime", time)
        self.note(time, always=True)

    def note(self, time: float, always: bool = False) -> None:
        """Call it at each turn."""
        station = self._station
        station.observe("unset_clock", time, not _is_set(time))
        if _is_set(time):
            self._dated = time
        if always or abs(time - self._noted) > _ALIVE_EVERY_S or self._spells != station.coverage.open:
            self._noted, self._spells = time, dict(station.coverage.open)
            with self._logbook.writing():
                self._logbook.store.remember(_KEY, {"time": time, "dated": self._dated})

    def step(self, before: float, after: float) -> None:
        """The clock has jumped. No passage or spell may span that, but a moored ship's passage over a jump ahead."""
        station, step_s, was_set = self._station, after - before, _is_set(before)
        log.warning("The clock was set from %s to %s.", iso(before), iso(after))
        self._cut_short(station.start_over(keep_moored=was_set and step_s > 0), before, before)
        station.traffic.crossings.clock_stepped(step_s)
        station.ais.forget()
        spells, station.coverage = station.coverage.open, Coverage()
        if was_set or not _is_set(after):
            self._end_spells(spells, before)
            self._dated = before if was_set else self._dated
            if _is_set(after):
                self._account_for_gap("clock_step", after)
        else:
            self._end_spells({reason: started + step_s for reason, started in spells.items()}, after)
            self._account_for_gap("downtime", self._last_step[0] + step_s, after)
            redate(self._logbook, self._last_step[1], step_s, after)
        self._last_step = after, last_passage(self._logbook.store)
        self.note(after, always=True)

    def _end_passages(self, alive: float, time: float) -> None:
        left_open, crossings = self._logbook.get_open_passages(), self._station.traffic.crossings
        follows_on = _is_set(alive) and time >= max([alive, *(parse_time(event.time) for event in left_open)])
        self._cut_short(self._station.take_up(left_open) if follows_on else left_open, alive, time)
        # The station may have died between a passage's last event and the note of its end.
        for passage in set(crossings.left_open()) - {event.passage for event in left_open}:
            crossings.end(passage, time, interrupted=True)

    def _cut_short(self, events: Sequence[PassageEvent], alive: float, time: float) -> None:
        station, logbook, crossings = self._station, self._logbook, self._station.traffic.crossings
        for event in events:
            made = crossings.of(event.passage) or event.crossings
            ending = {
                "event": "passage.ended",
                "outcome": "interrupted",
                "time": max(event.time, iso(alive), *(crossing.time for crossing in made)),
                "seq": None,
                "ais": "unavailable" if event.ais == "pending" else event.ais,
                "crossings": made,
            }
            logbook.write(event.model_copy(update=ending))
            crossings.end(event.passage, time, interrupted=True)
            if event.identity.vessel:  # an operator's word may have filed its pictures just now
                station.recogniser.curator.refile(event.identity.vessel)

    def _spells_left_open(self) -> dict[Blindness, float]:
        """From the log itself, since a kill may come between a spell's event and any note of it."""
        latest = dict[Blindness, float | None]()
        query = "SELECT payload FROM events WHERE topic = 'coverage' ORDER BY seq DESC"
        unstored_events = [
            entry.event.model_dump() for entry in self._logbook.backlog if entry.event.topic == "coverage"
        ]
        stored_events = (json.loads(payload) for (payload,) in self._logbook.store.database.execute(query))
        for event in itertools.chain(reversed(unstored_events), stored_events):
            if event["mode"] != "live":
                continue
            if event["reason"] in ("downtime", "clock_step"):  # all before it were ended then
                break
            latest.setdefault(event["reason"], None if event.get("ended") else parse_time(event["started"]))
        return {reason: started for reason, started in reversed(latest.items()) if started is not None}

    def _end_spells(self, spells: Mapping[Blindness, float], time: float) -> None:
        for reason, started in spells.items():
            self._logbook.write_spell(Spell(reason, started, max(started, time)), time)

    def _account_for_gap(self, reason: Blindness, until: float, time: float | None = None) -> None:
        if self._dated is not None:
            gap = Spell(reason, self._dated, until) if self._dated <= until else Spell("clock_step", until, until)
            self._logbook.write_spell(gap, time or until)


def _is_set(time: float) -> bool:
    return time >= EARLIEST_SET_CLOCK
