"""The store's upkeep, a small step between two frames."""

import logging
import math
from collections.abc import Iterator
from time import monotonic

from riverlens.core.clock import iso
from riverlens.daemon.backlog_file import BacklogFile
from riverlens.daemon.pruner import Pruner
from riverlens.daemon.redating import apply_time_shifts
from riverlens.daemon.station import Station
from riverlens.store import diary
from riverlens.store.files import NO_ROOM
from riverlens.store.mending import damage, is_damage, mend
from riverlens.store.scrubbing import is_scrub_running
from riverlens.store.succession import waits

log = logging.getLogger(__name__)

_STEP_S = 0.02
"""Of real time. No further piece of work is begun after this."""
_LAST_STEP_S = 1.5
"""A stop must be over in 5 s."""
_TRY_S, _ROUND_S, _NOTE_S, _HOUR_S, _DAY_S = 2.0, 30.0, 600.0, 3600.0, 86400.0
_LONGEST_TURN_S = 600.0
"""More between two steps is a jump of the clock, and counts as this much."""


class Caretaker:
    def __init__(self, station: Station) -> None:
        self._station, self._logbook, self._store = station, station.logbook, station.logbook.store
        self._backlog_file = BacklogFile(self._store, self._logbook.backlog)
        self._backlog_file.load_backlog()
        while self._logbook.store_waiting():
            pass
        self._backlog_file.save_backlog()
        self._pruner = Pruner(self._store, station.site.store, station.recogniser.curator.refile)
        self.restore_waits = False
        """A restored store is ready to take this one's place, for which the station must start over."""
        self._time: float | None = None
        self._run_s = 0.0
        """How long it has been stepped for, which only grows."""
        self._done_at: dict[float, float] = {}
        self._bytes_noted, self._mended = 0, False
        self._round: Iterator[None] | None = None
        self._storing: Iterator[None] | None = None

    @property
    def problem(self) -> str | None:
        """Why the store cannot keep to its limits."""
        return self._pruner.problem

    @property
    def busy(self) -> bool:
        """Work is under way, with which the next step goes on."""
        return bool(self._round or self._storing)

    def step(self, time: float, bytes_sent: int) -> None:
        """`bytes_sent` is this process's running total."""
        last, self._time = time if self._time is None else self._time, time
        self._run_s += min(max(time - last, 0), _LONGEST_TURN_S)
        if time // _HOUR_S != last // _HOUR_S:
            self._note(last, bytes_sent)
        if self._due(_TRY_S):
            can_move_store = not (self._store.database.read_only or is_scrub_running())
            self.restore_waits = can_move_store and waits(self._store.folder)
            if self._logbook.problem or self._logbook.backlog.time_shifts or self._store.database.read_only:
                self._storing = self._storing or self._store_backlog(bytes_sent)
        if not self._round and self._due(_ROUND_S):
            if self._due(_HOUR_S):
                self._pruner.look_afresh()
            if self._due(_DAY_S):
                self._pruner.new_day()
            self._round = self._pruner.round()
        if self._due(_NOTE_S):
            self._note(time, bytes_sent)
        self._storing, self._round = _advanced(self._storing, _STEP_S), _advanced(self._round, _STEP_S)
        if not self._storing:
            self._backlog_file.save_backlog()

    def finish(self, time: float, bytes_sent: int) -> None:
        """Call it last, when nothing more will be sent."""
        backlog, self._mended = self._logbook.backlog, True
        if backlog and not _advanced(self._store_backlog(bytes_sent), _LAST_STEP_S) and backlog:
            backlog.give_up_pictures()
            _advanced(self._store_backlog(bytes_sent), _LAST_STEP_S / 3)
        self._backlog_file.save_backlog()
        if backlog and self._backlog_file.is_saved:
            log.warning("Events that could not be stored, and are kept for the next start: %d.", len(backlog))
        elif backlog:
            log.error("Events that could not be stored, and are not in the log: %d.", len(backlog))
        self._note(time, bytes_sent)

    def _due(self, period_s: float) -> bool:
        if due := self._run_s - self._done_at.get(period_s, -math.inf) >= period_s:
            self._done_at[period_s] = self._run_s
        return due

    def _store_backlog(self, bytes_sent: int) -> Iterator[None]:
        logbook, store = self._logbook, self._store
        with logbook.writing():
            store.recover()
        while logbook.store_waiting():
            yield
        if self._time is not None:
            apply_time_shifts(logbook, self._time)
        if logbook.failure and is_damage(logbook.failure) and not self._mended:
            self._mended = True
            with logbook.writing():
                mend(store.database, store.folder, damage(store.database) or str(logbook.failure))
        if isinstance(logbook.failure, OSError) and logbook.failure.errno not in NO_ROOM:
            logbook.backlog.give_up_pictures()  # their folder is at fault, which must not keep the records out
        if not logbook.backlog:
            self._note(self._time or 0, bytes_sent)
            if not logbook.problem:
                log.info("The store can be written again.")

    def _note(self, time: float, bytes_sent: int) -> None:
        usage, unnoted = self._pruner.usage, max(bytes_sent - self._bytes_noted, 0)
        with self._logbook.writing():
            diary.note(self._store, time, unnoted, usage.used if usage else None, self._pose(time))
            self._bytes_noted += unnoted

    def _pose(self, time: float) -> diary.PoseNote | None:
        if not ((view := self._station.view) and (calibration := view.calibration) and calibration.trusted):
            return None
        moved = calibration.lessons.moved
        return diary.PoseNote(
            **calibration.camera.keys(),
            time=iso(time),
            bearing_error_deg=round(calibration.bearing_error_deg, 2),
            moved=None if moved is None else iso(moved),
        )


def _advanced(work: Iterator[None] | None, for_s: float) -> Iterator[None] | None:
    """What is left of it."""
    if work:
        until = monotonic() + for_s
        for _ in work:
            if monotonic() >= until:
                return work
    return None
