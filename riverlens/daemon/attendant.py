"""Stands between the station's thread and the page's: snapshots go one way, and errands the other."""

import math
from collections.abc import Mapping
from importlib.metadata import version
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from riverlens.core.boxes import Image
from riverlens.core.clock import iso
from riverlens.core.corrections import CorrectionRecord, DeleteVessel, Request
from riverlens.core.errors import RiverlensError
from riverlens.core.site import Web
from riverlens.daemon import lookout
from riverlens.daemon.alignment_state import AlignmentState
from riverlens.daemon.desk import Desk
from riverlens.daemon.errands import Errands
from riverlens.daemon.health import health
from riverlens.daemon.lookup import most_alike
from riverlens.daemon.settings import SiteSettings
from riverlens.daemon.station import VIDEO_LOST_S, Station
from riverlens.inference.subject import subject_of
from riverlens.publish import metrics
from riverlens.store.filter_validation import get_site_choices
from riverlens.store.reader import Reader
from riverlens.store.store import IMAGE_URL, CloseUp
from riverlens.tracking.calibration import Calibration
from riverlens.web.attendant import (
    About,
    BusyError,
    LandmarkFit,
    LatestCloseUp,
    Live,
    Lookalike,
    Mark,
    Settings,
    SettingsChange,
)
from riverlens.web.server import PageServer

if TYPE_CHECKING:
    from starlette.types import ASGIApp

_WATCHED_S = 2.0
"""After a request for the picture, someone counts as watching for this long."""


class _Snapshot(NamedTuple):
    live: Live
    pictures: dict[int, Image]
    """By frame number. The one before the newest is kept, so that boxes and their picture can be fetched in turn."""
    calibration: Calibration | None
    close_up: bytes | None
    alignment: AlignmentState


class Attendant:
    def __init__(self, station: Station, settings: SiteSettings, time: float) -> None:
        self._station, self._settings = station, settings
        self._desk, self._errands = Desk(station), Errands()
        choices = get_site_choices(station.site, self._desk.labels)
        self._reader = Reader(station.logbook.store.folder, station.site.station.zone, choices)
        self._time, self._watched, self._ended = time, -math.inf, False
        self._problems: Mapping[str, str | None] = {}
        self._pictures: dict[int, Image] = {}
        self._close_up: tuple[str, CloseUp] | None = None
        self._shots_seen: set[str] = set()
        self.note(time)

    def server(self, web: Web) -> PageServer | None:
        """The thread that serves the page, not yet started. None if the page is off."""
        site, password = self._station.site, web.password.get_secret_value()

        def make_app() -> "ASGIApp":
            from riverlens.web.app import station_app

            about = About(
                station=site.station.id,
                timezone=site.station.timezone,
                mode=self._station.logbook.mode,
                version=version("riverlens"),
                has_password=bool(password),
                labels=self._desk.labels,
            )
            return station_app(about, password, self._reader, self)

        return PageServer(web, make_app) if web.address else None

    # On the station's thread.

    def note(self, time: float, problems: Mapping[str, str | None] | None = None) -> None:
        """Sets aside what the page shows. `problems` has, by source, what its thread reports."""
        station, view, frame = self._station, self._station.view, self._station.analysed
        self._time, self._problems = time, problems or {}
        last = max(self._pictures, default=0)
        if frame and frame.image is not self._pictures.get(last):
            self._pictures = ({last: self._pictures[last]} if last else {}) | {last + 1: frame.image}
        wanted = (passage for passage in station.traffic.passages.values() if not passage.word.mutes)
        shots = [(passage.id, shot) for passage in wanted for shot in passage.close_ups[-1:]]
        if new := [item for item in shots if item[1].image not in self._shots_seen]:
            self._close_up = new[-1]
        self._shots_seen, close_up = {shot.image for _, shot in shots}, self._close_up
        live = Live(
            frame=max(self._pictures, default=None),
            frame_time=iso(frame.time) if frame else None,
            ended=self._ended,
            ships=lookout.seen_ships(station),
            ais_ships=lookout.ais_ships(station, frame.time if frame and time - frame.time < VIDEO_LOST_S else time),
            lines=tuple(station.aligner.site.lines),
            plan=lookout.plan_of(view) if view else None,
            close_up=LatestCloseUp(passage=close_up[0], time=iso(close_up[1].time)) if close_up else None,
            health=health(station, time, self._problems),
        )
        self._snapshot = _Snapshot(
            live,
            self._pictures,
            view.calibration if view else None,
            close_up[1].jpeg if close_up else None,
            station.aligner.state,
        )

    def note_the_end(self) -> None:
        """No more frames will come."""
        self._ended = True
        self._note_again()

    def attend(self, time: float, wait_s: float = 0.0) -> None:
        """Call it at every turn of the loop."""
        self._time = time
        # A demo's events must repeat, watched or not.
        if self._station.logbook.mode == "live" and monotonic() - self._watched < _WATCHED_S:
            self._station.pace.rouse(time)
        self._desk.step()
        self._errands.run_one(wait_s)

    def _note_again(self) -> None:
        self.note(self._time, self._problems)

    # On the page's threads.

    def live(self) -> Live:
        return self._snapshot.live

    def picture(self, frame: int | None) -> Image | None:
        self._watched, pictures = monotonic(), self._snapshot.pictures
        return pictures.get(frame if frame in pictures else max(pictures, default=0))

    def close_up(self) -> bytes | None:
        return self._snapshot.close_up

    def metrics(self) -> tuple[bytes, str]:
        live = self.live()
        return metrics.exposition(self._reader.totals(), live.health, len(live.ships)), metrics.CONTENT_TYPE

    def search(self, photo: Image, count: int) -> list[Lookalike]:
        def errand() -> list[Lookalike]:
            networks, recogniser, store = self._station.networks, self._station.recogniser, self._station.logbook.store
            if not recogniser.ready:
                raise BusyError(
                    "The station is still embedding its gallery for a new model. Search when Live shows it ready."
                )
            vector = networks.embedder.embed(subject_of(photo, networks.detector)).vector
            return [
                Lookalike(**dict(ship), image=IMAGE_URL + image.relative_to(store.images).as_posix())
                for ship, image in most_alike(store, recogniser.gallery, vector, count)
            ]

        return self._errands.ask(errand)

    def correct(self, request: Request) -> CorrectionRecord:
        def errand() -> CorrectionRecord:
            record = self._desk.correct(request, self._time)
            if isinstance(request, DeleteVessel):
                self._close_up = None
            self._note_again()
            return record

        return self._errands.ask(errand)

    def settings(self) -> Settings:
        return self._settings.read(self._snapshot.calibration, self._snapshot.alignment)

    def change_settings(self, change: SettingsChange) -> Settings:
        def errand() -> None:
            self._settings.change(change, self._station)
            self._note_again()

        self._errands.ask(errand)
        return self.settings()

    def fit_landmarks(self, marks: list[Mark]) -> LandmarkFit:
        if (picture := self.picture(None)) is None:
            raise RiverlensError("The global camera has given no picture yet. Mend that first.")
        return self._settings.fit(marks, (picture.shape[1], picture.shape[0]))
