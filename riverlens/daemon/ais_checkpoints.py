"""Saves each AIS ship's progress across the count lines, so that a restart loses none of its crossings.

Two kinds of crossing are in no event: that of a ship which only AIS shows, since it is logged as it leaves, and one
that is made while the station is down.
"""

import math

import numpy as np

from riverlens.core.boxes import Box
from riverlens.core.events import Crossing, Direction, PassageEvent, Value
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.traffic import Traffic
from riverlens.daemon.view import View
from riverlens.tracking.course import GateState
from riverlens.tracking.presence import Presence

_KEY = "ais checkpoints"
_SAVE_INTERVAL_S = 10.0
"""Bounds the age of the position from which a crossing's time is interpolated."""
_MAX_DOWNTIME_S = 180.0
"""The time within which `Crossings` counts one MMSI's crossing once."""


class _UnseenPassage(Value):
    started: float
    box: tuple[float, float, float, float]
    """In fractions of the picture."""
    direction: Direction | None
    crossings: tuple[Crossing, ...]


class _Checkpoint(Value):
    mmsi: int
    time: float
    last_event_id: int
    gates: dict[str, GateState]
    unseen_passage: _UnseenPassage | None
    """Set if the ship has crossed a line and has no event yet."""


class AisCheckpoints:
    def __init__(self, logbook: Logbook) -> None:
        self._logbook = logbook
        stored = logbook.store.recall(_KEY) if logbook.mode == "live" else None
        # The store has null for the MMSI of a deleted vessel.
        self._current = [_Checkpoint.model_validate(fields) for fields in stored or () if fields["mmsi"]]
        self._inherited: dict[int, _Checkpoint] = {}
        """From before the restart, by MMSI, until the ship is found again."""
        self._resumed_numbers: set[int] = set()
        self._saved_at = -math.inf
        self._saved_progress: object = None

    def recover(self, view: View, traffic: Traffic) -> None:
        """Log the unseen passages that a kill left unlogged. `view` is new, and has no presences."""
        for checkpoint in self._current:
            unseen = checkpoint.unseen_passage
            if unseen and not self._is_logged(checkpoint):
                box = Box(*np.multiply(unseen.box, view.size * 2).tolist())
                presence = view.roster.add(unseen.started, box, checkpoint.mmsi)
                presence.confidence = 1.0
                crossings = [crossing.model_dump() for crossing in unseen.crossings]
                presence.course.resume(checkpoint.time, checkpoint.time, unseen.direction, crossings)
                traffic.interrupt(view, checkpoint.time, lambda presence: False)
        self._inherited = {item.mmsi: item.model_copy(update={"unseen_passage": None}) for item in self._current}
        self._resumed_numbers.clear()

    def update(self, view: View, time: float) -> None:
        """Resume the ships that were found again, and save all under way. Call it after each step of `view`."""
        presences = {presence.mmsi: presence for presence in view.roster.presences if presence.mmsi}
        self._resume_courses(presences, time)
        under_way = {
            mmsi: presence
            for mmsi, presence in presences.items()
            if not presence.course.stopped or view.roster.is_unseen_passage(presence, view.trusted)
        }
        progress = [
            (mmsi, len(item.course.crossings), view.roster.is_unseen_passage(item, view.trusted))
            for mmsi, item in under_way.items()
        ]
        is_due = abs(time - self._saved_at) >= _SAVE_INTERVAL_S
        if not ((under_way or self._current) and (is_due or progress != self._saved_progress)):
            return
        self._saved_at = time
        self._saved_progress = progress
        checkpoints = {mmsi: self._create_checkpoint(mmsi, item, view, time) for mmsi, item in under_way.items()}
        self._current = list((self._inherited | checkpoints).values())
        if self._logbook.mode == "live":
            with self._logbook.writing():
                self._logbook.store.remember(_KEY, [checkpoint.model_dump() for checkpoint in self._current])

    def _resume_courses(self, presences: dict[int, Presence], time: float) -> None:
        for mmsi, checkpoint in list(self._inherited.items()):
            presence = presences.get(mmsi)
            has_expired = not 0 <= time - checkpoint.time <= _MAX_DOWNTIME_S
            if presence and not has_expired and presence.number not in self._resumed_numbers:
                self._resumed_numbers.add(presence.number)
                presence.course.restore_gates(checkpoint.gates)
            # A presence with no track may yet be merged into one that has.
            if has_expired or (presence and (presence.track or presence.course.crossings)):
                del self._inherited[mmsi]

    def _create_checkpoint(self, mmsi: int, presence: Presence, view: View, time: float) -> _Checkpoint:
        course = presence.course
        unseen_passage = None
        if view.roster.is_unseen_passage(presence, view.trusted):
            unseen_passage = _UnseenPassage(
                started=course.started,
                box=np.divide(presence.box, view.size * 2).tolist(),
                direction=course.direction,
                crossings=tuple(course.crossings),
            )
        return _Checkpoint(
            mmsi=mmsi,
            time=time,
            last_event_id=self._logbook.store.outbox.newest(),
            gates=course.get_gate_states(),
            unseen_passage=unseen_passage,
        )

    def _is_logged(self, checkpoint: _Checkpoint) -> bool:
        """The station may have stopped between the ship's event and the next checkpoint."""
        waiting = (entry.event for entry in self._logbook.backlog)
        if any(isinstance(event, PassageEvent) and event.identity.mmsi == checkpoint.mmsi for event in waiting):
            return True
        query = "SELECT 1 FROM events WHERE id > ? AND json_extract(payload, '$.identity.mmsi') = ?"
        return bool(self._logbook.store.database.execute(query, (checkpoint.last_event_id, checkpoint.mmsi)).fetchone())
