"""The station: timestamped frames and AIS in, events out. It reads no clock and owns no thread."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from riverlens.core.boxes import Detection
from riverlens.core.clock import iso
from riverlens.core.events import Blindness, PassageEvent, Ships
from riverlens.core.site import Site
from riverlens.daemon import lessons, moorings
from riverlens.daemon.ais_checkpoints import AisCheckpoints
from riverlens.daemon.alignment_writer import AlignmentWriter
from riverlens.daemon.curator import Curator
from riverlens.daemon.examples import Examples
from riverlens.daemon.listener import Listener
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.pace import Pace
from riverlens.daemon.photographer import Photographer
from riverlens.daemon.recogniser import Recogniser
from riverlens.daemon.scene_aligner import SceneAligner
from riverlens.daemon.steering import SteeringPhotographer
from riverlens.daemon.traffic import Traffic
from riverlens.daemon.view import Finder, View
from riverlens.inference.networks import Networks
from riverlens.store.store import IMAGES
from riverlens.tracking.coverage import Coverage
from riverlens.tracking.reception import FEED_DEAD_S
from riverlens.tracking.visibility import IMPAIRMENTS, ChangeDebouncer, Visibility
from riverlens.video.frames import Frame
from riverlens.video.freeze import Freeze

VIDEO_LOST_S = 5.0
_INTERRUPTED_S = 25.0
"""After this long with no picture, a ship under way that AIS does not place cannot be told from a new one."""
_CARRIED_S = 180.0
"""Nor can any, after the station itself has skipped this much time."""
_FROZEN_S = 30.0
"""A picture that stays the same for this long is frozen. With a ship under way in it, so is any repeat."""
_BLIND_STEP_S = 2.0
_USUAL_SIZE = 1920, 1080


class Station:
    def __init__(
        self,
        site: Site,
        networks: Networks,
        logbook: Logbook,
        photographer: Photographer | None,
        has_ais: bool,
        finder: Finder | None = None,
    ) -> None:
        self.site, self.networks, self.logbook = site, networks, logbook
        self.photographer, self.has_ais = photographer, has_ais
        self.ais = Listener(logbook, site.global_camera.pose)
        self.coverage = Coverage()
        curator = Curator(logbook.store, networks.embedder, site.station.data_dir / IMAGES)
        self.recogniser = Recogniser(networks, logbook, curator, site.identity)
        while logbook.mode != "live" and self.recogniser.busy:
            self.recogniser.catch_up()
        self.traffic = Traffic(self.ais, logbook, self.recogniser, photographer)
        self.last_frame: float | None = None
        self.analysed: Frame | None = None
        """The last frame that was. Its pixels have been made."""
        self.view: View | None = None
        self.freeze: Freeze | None = Freeze(may_be_synthetic=True)
        self._visibility_debouncer = ChangeDebouncer()
        self._flaw: str | None = None
        self._has_sight, self._offered = False, -math.inf
        most = site.global_camera.saved_frames
        self._examples = Examples(logbook.store.folder / "frames", most) if most else None
        self._finder = finder or networks.detector
        self.pace, self._stepped = Pace(site.global_camera.analysis_fps), -math.inf
        self._lessons = lessons.recall(site, logbook.store)
        self.aligner = SceneAligner(site, logbook.store.recall)
        self._alignment_writer = AlignmentWriter(self.aligner, logbook, photographer)
        self._ais_checkpoints = AisCheckpoints(logbook)
        self._berths: dict[str, Any] = {}
        self._to_resume: list[PassageEvent] = []

    def take_up(self, left_open: list[PassageEvent]) -> list[PassageEvent]:
        """Of the passages that the last run left open, goes on with those of ships at rest. Returns the others."""
        self._berths = self.logbook.store.recall(moorings.KEY) or {}
        self._to_resume = [event for event in left_open if event.passage in self._berths]
        return [event for event in left_open if event.passage not in self._berths]

    def reconfigure(self, site: Site) -> None:
        """Takes up an edit of the water, the zones or the pose. Open passages go on."""
        self.site, self._lessons = site, lessons.recall(site, self.logbook.store)
        self.ais.move_to(site.global_camera.pose)
        self.aligner.configure(site)
        if self.view:
            self.view.configure(self.ais.fleet, self._lessons)
        if isinstance(self.photographer, SteeringPhotographer):
            self.photographer.reconfigure(self.aligner.site)
        self._alignment_writer.apply_changes()

    def see(self, frame: Frame, after_frame: Callable[[float], None] = lambda time: None) -> bool:
        """Offer it every frame. Returns whether this one was analysed.

        While the river is quiet it only glances at a few. If one shows something new, it goes back over those before.
        `after_frame` gets the time of each frame at the site's rate, in order, once the passages are right for it.
        """
        time = self._offered = frame.time
        if self.last_frame is not None and not -VIDEO_LOST_S < time - self.last_frame < _INTERRUPTED_S:
            self.observe("lost_video", time, time > self.last_frame, since=self.last_frame)
            if not (ais_carries := -VIDEO_LOST_S < time - self._stepped < _CARRIED_S) or self._has_sight:
                self._lose_sight(ais_carries)
        if not self.pace.picks(frame):
            return False
        if not frame.decode():
            self._flaw = "its frames cannot be decoded"
            self.go_back(after_frame)
            return False
        if self._is_frozen(frame):
            self._flaw = "it repeats one picture"
            self.pace.passed_over()
            return False
        view = self.view if self.view and self.view.size == frame.size else self._new_view(frame.size, time)
        if view.quiet.has_news(found := view.find(frame)):
            self.go_back(after_frame)
        for calm in self.pace.passed_over():
            after_frame(calm.time)
        self._analyse(frame, view, found)
        after_frame(time)
        return True

    @property
    def last_picture(self) -> float | None:
        """When the camera was last known to work. On a quiet river, `last_frame` is up to 5 s older."""
        return self.last_frame if self._flaw or self.last_frame is None else self._offered

    @property
    def picture_problem(self) -> str | None:
        """Why the video is lost, if frames did come."""
        return self._flaw if "lost_video" in self.coverage.open else None

    def _is_frozen(self, frame: Frame) -> bool:
        tracks = self.view.tracker.tracks if self.view else []
        moving_boxes = [track.box for track in tracks if track.last_seen == self.last_frame and track.moving()]
        if not (self.freeze and self.freeze.repeats(frame, moving_boxes) and self.view and self.analysed):
            return False
        if self.view.visibility != "clear":
            return False
        if frame.time - self.freeze.since > _FROZEN_S:
            self.observe("lost_video", frame.time, True, since=self.freeze.since)
            return True
        return bool(moving_boxes) or not self._has_sight

    def go_back(self, after_frame: Callable[[float], None]) -> None:
        """Analyses the frames that were passed over since the last glance."""
        frames = self.pace.passed_over()
        while frames:
            frame = frames.pop(0)  # so that its pixels are freed
            if (view := self.view) and frame.decode() and frame.size == view.size:
                self._analyse(frame, view, view.find(frame))
                after_frame(frame.time)

    def _analyse(self, frame: Frame, view: View, found: Sequence[Detection]) -> None:
        time = self.last_frame = self._stepped = frame.time
        self.analysed, self._flaw, self._has_sight = frame, None, True
        changes = view.see(frame, found)
        has_camera_moved = self._alignment_writer.apply_changes()
        self.traffic.update(view, time, changes, frame)
        self._ais_checkpoints.update(view, time)
        self._remember(view, always=has_camera_moved)
        quiet = view.quiet.holds(time, found, view.tracker.tracks, view.roster.presences)
        if not quiet or self.recogniser.busy or (self.photographer and self.photographer.busy):
            self.pace.rouse(time)
        if self.recogniser.busy:
            self._catch_up(time)
        if self._examples and self.ais.live_s(time):
            with self.logbook.writing():
                self._examples.offer(frame, view)
        self._watch_coverage(time, view)

    def wait(self, time: float, started: float) -> None:
        """Call it while no frame comes. Ships with AIS are followed meanwhile."""
        last = started if self.last_picture is None else self.last_picture
        if time - last > VIDEO_LOST_S:
            self.observe("lost_video", time, True, since=last)
        self._watch_ais(time)
        if time - (self.last_frame or started) > _INTERRUPTED_S and time - self._stepped >= _BLIND_STEP_S:
            view = self.view or self._new_view(lessons.picture_size(self.logbook.store) or _USUAL_SIZE, time)
            self._lose_sight(ais_carries=time - self._stepped < _CARRIED_S)
            self._stepped = time
            self.traffic.update(view, time, view.link(time, blind=True), None)
            self._ais_checkpoints.update(view, time)

    def stop(self, for_good: bool) -> None:
        """Ends the open passages at the time of the last frame. Unless `for_good`, those of ships at rest stay open."""
        if view := self.view:
            view.finish()
            if (cleared_at := self._visibility_debouncer.changed_at) is not None and view.visibility == "clear":
                self._report_visibility("clear", self._stepped, cleared_at)
            self.traffic.interrupt(
                view, self._stepped, lambda item: not for_good and item.proven and view.at_rest(item)
            )
            self._remember(view, always=True)

    def start_over(self, keep_moored: bool) -> list[PassageEvent]:
        """As a restart would: the picture has changed its size, or the clock has jumped.

        Returns the passages that waited for a first picture to go on, and now cannot.
        """
        given_up = list[PassageEvent]()
        if self.view:
            keep_moored &= not self.logbook.problem  # they go on from what the store has
            self.stop(for_good=not keep_moored)
            self.traffic.passages.clear()
            self.take_up(self.logbook.store.open_passages() if keep_moored else [])
        elif not keep_moored:
            given_up, self._to_resume = self._to_resume, []
        self.view = self.last_frame = None
        if self.freeze:
            self.freeze.reset()
        self._visibility_debouncer = ChangeDebouncer()
        self.pace, self._stepped = Pace(self.site.global_camera.analysis_fps), -math.inf
        return given_up

    def _catch_up(self, time: float) -> None:
        with self.logbook.writing():
            self.recogniser.catch_up(passages := self.traffic.passages.values())
            self.recogniser.mend(time, passages)

    def _lose_sight(self, ais_carries: bool) -> None:
        if view := self.view:
            view.go_blind()
            self.traffic.interrupt(
                view, self._stepped, lambda item: view.at_rest(item) or (ais_carries and item.expected is not None)
            )
        self._has_sight = False
        self.pace.start_over()

    def _new_view(self, size: tuple[int, int], time: float) -> View:
        if self.view:
            self.start_over(keep_moored=True)
        view = self.view = View(self.aligner, self._finder, size, self.ais.fleet, self._lessons)
        self._ais_checkpoints.recover(view, self.traffic)
        for event in self._to_resume:
            passage = moorings.resume(event, self._berths[event.passage], view, time)
            self.traffic.passages[passage.presence.number] = passage
        self._to_resume = []
        return view

    def ships(self, time: float) -> Ships:
        return Ships(time=iso(time), ships=tuple(passage.in_view() for passage in self.traffic.in_view()))

    def observe(
        self, reason: Blindness, time: float, blind: bool, patience_s: float = 0.0, since: float | None = None
    ) -> None:
        if spell := self.coverage.observe(reason, time, blind, patience_s, since):
            self.logbook.write_spell(spell, time)

    def _watch_coverage(self, time: float, view: View) -> None:
        self.observe("lost_video", time, False)
        has_changed = view.visibility != self.reported_visibility
        if (changed_at := self._visibility_debouncer.confirm_change(time, has_changed)) is not None:
            self._report_visibility(view.visibility, time, changed_at)
        self._watch_ais(time)
        if self.has_ais:
            self.observe("untrusted_pose", time, not view.trusted)

    @property
    def reported_visibility(self) -> Visibility:
        """The visibility that the open coverage gaps state."""
        return next((reason for reason in IMPAIRMENTS if reason in self.coverage.open), "clear")

    def _report_visibility(self, visibility: Visibility, time: float, changed_at: float) -> None:
        previous = self.reported_visibility
        if previous != "clear" and (spell := self.coverage.observe(previous, changed_at, blind=False)):
            self.logbook.write_spell(spell, time)
        if visibility != "clear":
            self.observe(visibility, time, True, since=changed_at)

    def _watch_ais(self, time: float) -> None:
        if self.has_ais:
            self.observe("lost_ais", time, self.ais.faltering(time), FEED_DEAD_S / 2)

    def _remember(self, view: View, always: bool = False) -> None:
        if view.calibration and view.calibration.lessons is not self._lessons:
            self._lessons = view.calibration.lessons
            with self.logbook.writing():
                lessons.keep(self.site, self.logbook.store, view.calibration)
        berths = moorings.berths(self.traffic.passages.values(), view)
        if berths.keys() != self._berths.keys() or (always and berths):
            self._berths = berths
            with self.logbook.writing():
                self.logbook.store.remember(moorings.KEY, berths)
