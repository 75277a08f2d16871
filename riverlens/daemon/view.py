"""The global camera's half of the work: frames to the ships in view, and what they teach of the camera."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from riverlens.core.boxes import Box, Detection
from riverlens.daemon.scene_aligner import CameraMove, SceneAligner
from riverlens.inference.detector import COARSE_WIDTH, Detector
from riverlens.tracking import steadiness
from riverlens.tracking.calibration import Calibration, Lessons
from riverlens.tracking.camera import Camera
from riverlens.tracking.camera_move import measure_displacement, transform_box
from riverlens.tracking.expected import expect
from riverlens.tracking.fleet import Fleet
from riverlens.tracking.linker import Linker
from riverlens.tracking.presence import Presence
from riverlens.tracking.quiet import Quiet
from riverlens.tracking.roster import Changes, Roster
from riverlens.tracking.scene import Scene
from riverlens.tracking.teachers import Teachers
from riverlens.tracking.tracker import KEEP_SCORE, Tracker
from riverlens.tracking.vessel_filter import VesselFilter
from riverlens.tracking.visibility import Visibility, VisibilityClassifier
from riverlens.tracking.water import Water, find_water_error
from riverlens.video.frames import Frame

log = logging.getLogger(__name__)

type Finder = Callable[[Frame], Sequence[Detection]]
"""Stands in for the detector: the ships in a frame, in its pixels."""

_LINK_EVERY_S = 0.39
_VISIBILITY_INTERVAL_S = 1.9
"""Classifying a frame takes 3 ms, and weather changes slowly."""
_CONTRADICTIONS_TO_START_OVER = 2
_MAX_TOLERATED_DISPLACEMENT = 0.01
"""Of the picture's width. Tracks and the calibration follow a smaller move by themselves."""


class View:
    """Lasts as long as the picture keeps its size."""

    def __init__(
        self,
        aligner: SceneAligner,
        finder: Detector | Finder,
        size: tuple[int, int],
        fleet: Fleet | None,
        lessons: Lessons,
    ) -> None:
        self._aligner = aligner
        self.size = size
        self.water_error: str | None = None
        """Why the configured water is unusable, so that the whole image is searched."""
        self._visibility_classifier = VisibilityClassifier()
        self._classified_at = -math.inf
        self.tracker, self.roster = Tracker(*size), Roster(size, aligner.site.lines)
        self.quiet = Quiet()
        self.calibration: Calibration | None = None
        self.linker: Linker | None = None
        self._teachers: Teachers | None = None
        self._fleet: Fleet | None = None
        self._finder = finder
        self._steadiness = steadiness.Steadiness()
        self._linked = self._looked = -math.inf
        self.configure(fleet, lessons)

    def configure(self, fleet: Fleet | None, lessons: Lessons) -> None:
        """Takes up the site's water, zones and pose. Tracks and presences go on."""
        site = self._aligner.site
        self.optics = site.global_camera.optics(*self.size)
        if fleet is not self._fleet:
            self._fleet = fleet
            self.linker = Linker(fleet, lambda box: self.water.in_lock(box)) if fleet else None
            self._teachers = Teachers(fleet, lambda box: self.water.in_lock(box)) if fleet else None
        given, calibration = Camera.of(site.global_camera, self.size), self.calibration
        if given != (calibration and calibration.given):
            calibration = Calibration(given, lessons) if given else None
            for presence in self.roster.presences:
                presence.forget_offsets()
        self._adopt(calibration)

    def find(self, frame: Frame) -> Sequence[Detection]:
        if not isinstance(self._finder, Detector):
            return self._finder(frame)
        strip, width = frame.image[self.water.rows], self._aligner.site.global_camera.detect_width
        return self.water.afloat(self._finder.detect(strip, width, KEEP_SCORE, self._far_rows))

    def see(self, frame: Frame, found: Sequence[Detection]) -> Changes:
        time = frame.time
        if abs(time - self._classified_at) >= _VISIBILITY_INTERVAL_S:
            self._classified_at = time
            self._visibility_classifier.update(frame.image, self.water.rows)
        self.tracker.update(time, found)
        ship_boxes = [track.box for track in self.tracker.tracks]
        self._watch_steadiness(frame, ship_boxes)
        self._align_shapes(frame, ship_boxes)
        changes = self.link(time, blind=self.visibility != "clear")
        last_moved = self.calibration and self.calibration.lessons.moved
        self._learn(time)
        if self.calibration and self.calibration.lessons.moved != last_moved:
            self._aligner.notice_disturbance(time, has_moved=True)
        return changes

    def _watch_steadiness(self, frame: Frame, ship_boxes: list[Box]) -> None:
        if abs(frame.time - self._looked) < steadiness.EVERY_S:
            return
        self._looked = frame.time
        shift = self._steadiness.look(frame.time, frame.image, ship_boxes)
        if shift or self._steadiness.is_disturbed:
            self._aligner.notice_disturbance(frame.time, has_moved=shift is not None)
        if shift and self.calibration:
            self._start_over(self.calibration.after_move(frame.time, *shift))

    def _align_shapes(self, frame: Frame, ship_boxes: list[Box]) -> None:
        if move := self._aligner.update(frame, ship_boxes, self.calibration):
            self._adopt(self.calibration)
            if measure_displacement(move.homography, self.size[0] / self.size[1]) > _MAX_TOLERATED_DISPLACEMENT:
                self._follow_camera_move(frame.time, move)

    def _follow_camera_move(self, time: float, move: CameraMove) -> None:
        transform = partial(transform_box, move.homography, self.size)
        self._steadiness = steadiness.Steadiness()
        self.roster.follow_camera_move(transform, move.noticed_at)
        if self.calibration and move.is_pose_outdated:
            centre = Box(*(side / 2 for side in self.size * 2))
            moved = transform(centre)
            self._start_over(self.calibration.after_move(time, moved.left - centre.left, moved.top - centre.top))

    def go_blind(self) -> None:
        """There has been no picture for so long that no track can be followed on."""
        self.tracker = Tracker(*self.size)

    def link(self, time: float, blind: bool) -> Changes:
        expected = {}
        if self.linker and self._fleet and self.calibration:
            if abs(time - self._linked) >= _LINK_EVERY_S:
                self._linked = time
                self.linker.update(time, [track for track in self.tracker.tracks if track.confirmed], self.calibration)
            wanted = {presence.mmsi for presence in self.roster.presences if presence.mmsi}
            wanted |= {link.mmsi for link in self.linker.links.values() if link.mmsi}
            # Two tracks that compete for one ship may be parts of its hull.
            track_counts = Counter(mmsi for link in self.linker.links.values() for mmsi in link.alongside)
            wanted |= {mmsi for mmsi, track_count in track_counts.items() if track_count > 1}
            expected = expect(time, self._fleet, self.calibration, wanted)
        links = self.linker.links if self.linker else {}
        detector_scale = min(self._aligner.site.global_camera.detect_width / self.size[0], 1.0)
        vessel_filter = VesselFilter(self.calibration, detector_scale)
        scene = Scene(time, self.tracker, links, expected, self.water, self.trusted, blind, vessel_filter)
        return self.roster.update(scene)

    @property
    def visibility(self) -> Visibility:
        return self._visibility_classifier.visibility

    @property
    def trusted(self) -> bool:
        return bool(self.calibration and self.calibration.trusted)

    def ais_ships(self, time: float) -> set[int]:
        """Those that AIS puts on the water in the picture, under way or not."""
        if not (self._fleet and self.calibration):
            return set()
        ships = expect(time, self._fleet, self.calibration, self._fleet.slots)
        boxes = {mmsi: ship.box.clipped(*self.size) for mmsi, ship in ships.items() if ship.in_range}
        return {mmsi for mmsi, box in boxes.items() if box.area and self.water.holds(box)}

    def at_rest(self, presence: Presence) -> bool:
        return presence.course.stopped or self.water.in_lock(presence.box)

    def finish(self) -> None:
        """Learns from the ships that are still in view."""
        if self._teachers and self.calibration:
            self._adopt(self._teachers.finish(self.calibration))

    def _learn(self, time: float) -> None:
        if not (self._teachers and self.calibration and self.linker and self._fleet):
            return
        if self.roster.contradictions >= _CONTRADICTIONS_TO_START_OVER and self.calibration.lessons.witnesses:
            self._start_over(self.calibration.after_move(time))
        taught = self._teachers.update(time, self.roster.presences, self.linker.links, self.calibration)
        if taught is not self.calibration:
            linked = {presence.mmsi: presence for presence in self.roster.presences if presence.mmsi}
            for mmsi, ship in expect(time, self._fleet, taught, linked).items():
                if mmsi in linked:
                    linked[mmsi].rebase_offsets(ship)
            self._adopt(taught)

    def _start_over(self, calibration: Calibration) -> None:
        self.roster.contradictions = 0
        self.go_blind()
        if self._teachers:
            self._teachers.forget()
        self._adopt(calibration)

    def _adopt(self, calibration: Calibration | None) -> None:
        site = self._aligner.site
        camera, self.calibration = site.global_camera, calibration
        self.roster.set_lines(site.lines)
        self.optics = calibration.camera.optics if calibration else self.optics
        height_m = calibration.camera.pose.height_m if calibration else camera.height_m
        water_error = find_water_error(camera.water, self.optics)
        if water_error and water_error != self.water_error:
            log.warning("%s. The whole picture is searched for ships meanwhile.", water_error)
        self.water_error = water_error
        # An upward pitch is usually a sign error, which would put the real water above the horizon.
        is_pitch_suspect = self.optics and self.optics.pitch_deg > 0 and not (calibration and calibration.ships)
        optics = None if water_error or is_pitch_suspect else self.optics
        self.water = Water(None if water_error else camera.water, *self.size, optics, site.zones)
        self._far_rows = self.water.far_rows(optics, height_m, COARSE_WIDTH) if optics and height_m else None
