"""Where an operator's corrections are made. Use it on the station's thread only, between frames."""

from collections.abc import Callable
from typing import Any

from riverlens.core import corrections as asked
from riverlens.core.clock import iso
from riverlens.core.corrections import CorrectionRecord, Request
from riverlens.core.errors import RiverlensError
from riverlens.daemon import amendments
from riverlens.daemon.deletion_scheduler import DeletionScheduler
from riverlens.daemon.station import Station
from riverlens.daemon.undoing import undo
from riverlens.store.draft import Draft
from riverlens.store.errors import is_storage_error
from riverlens.store.journal import Journal
from riverlens.store.vessel_deletion import delete_vessels

_AMENDMENTS: dict[type, Callable[[Draft, Any], amendments.Deed]] = {
    asked.RenamePassages: amendments.rename_passages,
    asked.RenameVessel: amendments.rename_vessel,
    asked.MergeVessels: amendments.merge_vessels,
    asked.MergePassages: amendments.merge_passages,
    asked.Split: amendments.split,
    asked.NotAShip: amendments.not_a_ship,
}
_IMMEDIATE_DELETION_STEP_COUNT = 3
"""These complete a deletion in a small store before its reply: the passages, the mentions and the rewrite."""


class Desk:
    def __init__(self, station: Station) -> None:
        self._station, self._logbook, self._store = station, station.logbook, station.logbook.store
        self.labels = (*station.networks.classifier.labels, "unknown")
        """The types that an operator can give."""
        self.deletion_scheduler = DeletionScheduler(station)

    def correct(self, request: Request, time: float) -> CorrectionRecord:
        """All or nothing: if it raises, the store is unchanged and no event has gone out."""
        if (label := getattr(request, "label", None)) and label not in self.labels:
            raise RiverlensError(f"{label!r} is not a type here. Use one of {', '.join(self.labels)}.")
        logbook, traffic = self._logbook, self._station.traffic
        while logbook.store_waiting():  # or an older answer would be stored after the operator's
            pass
        if logbook.backlog:
            raise _unwritable(logbook.failure)
        traffic.heed()
        # One whose first event could not be stored is not in the log.
        passages = [item for item in traffic.passages.values() if self._store.words.has(item.id)]
        in_view = [item.event("passage.identified", time, logbook.mode, logbook.station) for item in passages]
        try:
            draft = Draft(self._store, iso(time), in_view, mode=logbook.mode, station=logbook.station)
            with draft.transaction():
                number = _carry_out(draft, request)
        except Exception as error:
            if not is_storage_error(error):
                raise
            raise _unwritable(error) from None
        changed = {event.passage for event in draft.events}
        for passage in passages:
            passage.heeded = passage.id not in changed
        traffic.heed()
        self._station.recogniser.take_in(draft.touched, traffic.passages.values())
        if isinstance(request, asked.DeleteVessel):
            self.deletion_scheduler.schedule_work()
            traffic.on_deletion()
            for _ in range(_IMMEDIATE_DELETION_STEP_COUNT):
                self.step()
        logbook.hand_on(draft.events)
        return Journal(self._store.database).record(number)

    def step(self) -> None:
        """Call it on every turn of the station's loop. It removes some more of a deleted vessel's pictures."""
        self.deletion_scheduler.run_step()


def _unwritable(error: Exception | None) -> RiverlensError:
    return RiverlensError(
        f"The store cannot be written, so nothing has changed: {error}. Check its disk, and try again."
    )


def _carry_out(draft: Draft, request: Request) -> int:
    """Returns the correction's number."""
    note = f": {request.note}" if request.note else ""
    if isinstance(request, asked.Undo):
        undo(draft, request.correction)
        draft.announce(f"an operator undid correction {request.correction}{note}")
        return request.correction
    if isinstance(request, asked.DeleteVessel):
        draft.announce(reason := delete_vessels(draft, [draft.vessel(request.vessel)], request.note))
        draft.journal(request.kind, reason, None)
        return draft.number
    deed = _AMENDMENTS[type(request)](draft, request)
    draft.announce(reason := f"an operator {deed.words}{note}")
    draft.journal(request.kind, reason, deed.vessel)
    return draft.number
