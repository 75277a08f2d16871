"""One turn of a live station's loop. It is given the time and what the devices sent, and owns no thread."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from riverlens.ais.decoder import Decoder
from riverlens.ais.sentences import SentenceReader, Tally
from riverlens.daemon.attendant import Attendant
from riverlens.daemon.bulletin import Bulletin
from riverlens.daemon.caretaker import Caretaker
from riverlens.daemon.settings import SiteSettings
from riverlens.daemon.station import Station
from riverlens.daemon.timekeeper import Timekeeper
from riverlens.publish.mqtt import Publisher
from riverlens.video.frames import Frame

type Line = tuple[str, str, float]
"""An AIS source, what it sent, and when."""

_FLUSH_S = 2.0
_REPORT_EVERY_S = 0.5
"""Frames that are not analysed change nothing, so most need no report."""


class Duty:
    def __init__(self, station: Station, publisher: Publisher | None, settings: SiteSettings, time: float) -> None:
        self.station, self._publisher = station, publisher
        station.ais.restore_covering_sources(station.site.ais.sources)
        self.tally = Tally()
        self._readers = defaultdict[str, SentenceReader](partial(SentenceReader, self.tally))
        self._decoder = Decoder(self.tally)
        self._bulletin = Bulletin(station, publisher) if publisher else None
        self.caretaker = Caretaker(station)
        self._timekeeper = Timekeeper(station, time)
        self.attendant = Attendant(station, settings, time)
        self._started = self._reported = time

    def hear(self, lines: Iterable[Line]) -> None:
        for source, line, arrived in lines:
            for message in self._readers[source].read(line, arrived):
                self.station.ais.hear(self._decoder.receive_message(message, arrived, source))

    def see(self, frames: Sequence[Frame], time: float) -> bool:
        """Those that have come since the last turn, if any. Returns whether a report is due."""
        if sum(map(self.station.see, frames)):
            return True
        if due := not (frames and time - self._reported < _REPORT_EVERY_S):
            self.station.wait(time, self._started)
        return due

    def report(self, time: float, problems: Mapping[str, str | None]) -> dict[str, str | None]:
        """`problems` has, by source, what its thread reports. It is returned with the store's."""
        self._reported = time
        self._timekeeper.note(time)
        self.caretaker.step(time, self._bytes_sent)
        problems = {**problems, "disk": self.caretaker.problem}
        self.attendant.note(time, problems)
        if self._bulletin:
            self._bulletin.update(time, problems)
        return problems

    def clock_stepped(self, before: float, after: float) -> None:
        self._timekeeper.step(before, after)
        self._started = self._reported = after

    def fail(self, time: float) -> None:
        """A network has failed, and the process is about to exit."""
        self.station.observe("failed_inference", time, True)
        self._sign_off(time)

    def stop(self, time: float) -> None:
        self.station.stop(for_good=False)
        if self._bulletin:
            self._bulletin.update(time)
        self._sign_off(time)

    def _sign_off(self, time: float) -> None:
        self._timekeeper.note(time, always=True)
        if self._publisher:
            self._publisher.flush(_FLUSH_S)
        self.caretaker.finish(time, self._bytes_sent)

    @property
    def _bytes_sent(self) -> int:
        return self._publisher.bytes_sent if self._publisher else 0
