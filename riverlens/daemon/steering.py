"""The photographer that steers the head, and has it measured when its aim is not known."""

import logging
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Protocol

from riverlens.core.errors import RiverlensError
from riverlens.core.events import SourceState
from riverlens.core.site import Site, Zone
from riverlens.daemon import head_memory
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.photographer import Picture, Shooting
from riverlens.inference.detector import Detector
from riverlens.ptz.custody import Custody
from riverlens.ptz.head import Limits, Position
from riverlens.ptz.looking import Steps
from riverlens.ptz.mapping import HeadMapping
from riverlens.ptz.no_look import get_no_look_zones
from riverlens.ptz.scheduler import next_shot
from riverlens.ptz.subjects import Subject
from riverlens.ptz.survey import UnfitHeadError, survey
from riverlens.ptz.survey_cancellation import ZonesChangedError, cancel_on_zone_change
from riverlens.video.frames import Frame

log = logging.getLogger(__name__)

type Survey = Callable[[Limits], Steps[HeadMapping]]

_MISSES_TO_WIDEN, _MISSES_TO_YIELD, _MISSES_TO_DOUBT = 2, 3, 6
_RECALL_EVERY_S = 5.0
"""`riverlens calibrate` may have measured the head meanwhile."""
_SOON_RETRY_S, _SURVEY_RETRY_S = 600.0, 3 * 3600.0
_WATCH_AHEAD_S = 1.0
"""The local camera is decoded only while its frames are asked for, and must first catch up from its last keyframe."""
_UNLOCATED_ZONES_MESSAGE = (
    "parked until the no-look zones are located in the global camera's picture; if daylight does not, draw each again"
)
_STALE_MAPPING_MESSAGE = "parked until it is calibrated again, since the global camera has moved"


class Head(Protocol):
    """A PTZ camera. In a live station none of these may block."""

    @property
    def state(self) -> SourceState: ...

    @property
    def limits(self) -> Limits: ...

    def move(self, position: Position) -> None: ...

    def position(self) -> Position | None: ...

    def frames(self) -> Sequence[Frame]:
        """Of the last seconds."""

    def survey(self, steps: Survey) -> Future[HeadMapping]: ...


class SteeringPhotographer:
    def __init__(self, head: Head, site: Site, logbook: Logbook, detector: Detector) -> None:
        self._head, self._site, self._logbook = head, site, logbook
        self._shooting, self._custody = Shooting(detector), Custody()
        self._survey: Future[HeadMapping] | None = None
        self._survey_problem: str | None = None
        self._is_aligned = True
        self._stale_mapping_id: str | None = None
        self._time = self._recalled = self._next_survey = -math.inf

    @property
    def state(self) -> SourceState:
        state, framing, misses = self._head.state, self._shooting.framing, self._shooting.misses
        if state.state != "ok":
            return state
        if self._are_zones_unlocated():
            return SourceState(state="untrusted", detail=_UNLOCATED_ZONES_MESSAGE)
        if self._is_mapping_stale() and not self._survey:
            detail = f"{_STALE_MAPPING_MESSAGE}. {self._survey_problem or ''}".rstrip(". ")
            return SourceState(state="untrusted", detail=detail)
        if self._survey or not (framing or self._survey_problem):
            return SourceState(state="starting", detail="finding its aim")
        if not framing or misses >= _MISSES_TO_DOUBT:
            return SourceState(
                state="untrusted", detail=self._survey_problem or f"{misses} shots in a row found no ship"
            )
        if not self._custody.is_ours(self._time):
            return SourceState(state="lost", detail="a person, a schedule or a park action is steering it")
        return state

    @property
    def busy(self) -> bool:
        return self._shooting.exposure is not None

    def step(self, frame: Frame, subjects: Sequence[Subject]) -> Picture | None:
        shooting, custody, time = self._shooting, self._custody, frame.time
        self._time, working = time, self._head.state.state == "ok"
        self._keep_calibrated(time, frame.size, working)
        framing, reported, misses = shooting.framing, self._head.position(), shooting.misses
        if not (working and framing) or self._survey or self._are_zones_unlocated() or self._is_mapping_stale():
            custody.forget()
            return shooting.step(frame, subjects, (), cut_short=True)
        if reported:
            custody.hear(time, reported, framing.mapping)
        ours = custody.is_ours(time)
        watching = ours and shooting.exposure and time > shooting.exposure.shot.ready - _WATCH_AHEAD_S
        picture = shooting.step(frame, subjects, self._head.frames() if watching else (), cut_short=not ours)
        if shooting.framing and shooting.framing is not framing:
            framing = shooting.framing
            with self._logbook.writing():
                head_memory.keep_corrections(self._logbook.store, framing)
        if not reported and misses < shooting.misses >= _MISSES_TO_YIELD:
            custody.give_up(time)
        if shooting.exposure or not custody.is_ours(time):
            return picture
        finding, at = shooting.misses >= _MISSES_TO_WIDEN, custody.position
        if shot := next_shot(time, subjects, shooting.albums, framing, at, finding):
            shooting.begin(shot)
            if shot.position != at or not reported:
                self._head.move(framing.mapping.order_for(at, shot.position))
                custody.commanded(time, shot.position, shot.ready)
        return picture

    def reconfigure(self, site: Site) -> None:
        """Drops the shot under way, which may face a new no-look zone."""
        self._site = site
        if framing := self._shooting.framing:
            self._adopt(head_memory.recall_mapping(site, self._logbook.store.recall, framing.size) or framing.mapping)

    def set_alignment(self, site: Site, is_aligned: bool, stale_mapping_id: str | None) -> None:
        """Take up the zones of `site` where they now lie. With a no-look zone, the head is parked while in doubt."""
        self._is_aligned = is_aligned
        if stale_mapping_id != self._stale_mapping_id:
            self._stale_mapping_id = stale_mapping_id
            self._next_survey = -math.inf
        if site.zones != self._site.zones:
            self.reconfigure(site)

    def _are_zones_unlocated(self) -> bool:
        return not self._is_aligned and bool(get_no_look_zones(self._site.zones))

    def _is_mapping_stale(self) -> bool:
        """The head may or may not have moved with the global camera, so only a survey can place the zones for it."""
        framing = self._shooting.framing
        if not (framing and framing.no_look):
            return False
        return head_memory.get_mapping_id(self._site, framing.mapping) == self._stale_mapping_id

    def _keep_calibrated(self, time: float, size: tuple[int, int], working: bool) -> None:
        shooting, store = self._shooting, self._logbook.store
        if self._survey and self._survey.done():
            self._end_survey(self._survey, time)
        mapping = shooting.framing.mapping if shooting.framing else None
        if abs(time - self._recalled) >= _RECALL_EVERY_S or (shooting.framing and shooting.framing.size != size):
            self._recalled, kept = time, head_memory.recall_mapping(self._site, store.recall, size)
            kept = kept if kept and (not mapping or (kept.measured or "") > (mapping.measured or "")) else mapping
            if kept and kept.sized(size) != mapping:
                self._adopt(mapping := kept.sized(size))
        if mapping and mapping.apply_limits(self._head.limits) != mapping:
            self._adopt(mapping)
        if self._are_zones_unlocated():
            return
        wanted = mapping is None or shooting.misses >= _MISSES_TO_DOUBT or self._is_mapping_stale()
        due = not 0 < self._next_survey - time <= _SURVEY_RETRY_S
        if wanted and due and working and not self._survey and self._custody.is_ours(time):
            # Once it has found the river it stays on it.
            may_sweep = not (mapping and mapping.measured)
            self._survey = self._head.survey(partial(self._plan_survey, mapping, may_sweep))

    def _plan_survey(self, known: HeadMapping | None, may_sweep: bool, limits: Limits) -> Steps[HeadMapping]:
        site = self._site
        return cancel_on_zone_change(survey(site, limits, known, may_sweep), site.zones, self._get_located_zones)

    def _get_located_zones(self) -> Sequence[Zone]:
        return () if self._are_zones_unlocated() else self._site.zones

    def _end_survey(self, ended: Future[HeadMapping], time: float) -> None:
        self._survey, self._next_survey = None, time + _SURVEY_RETRY_S
        try:
            mapping = ended.result()
        except ZonesChangedError:
            self._next_survey = time
            return
        except RiverlensError as error:
            if str(error) != self._survey_problem:
                log.warning("local camera: %s", error)
            self._survey_problem = str(error)
            if not isinstance(error, UnfitHeadError):
                self._next_survey = time + _SOON_RETRY_S
            return
        log.info("The local camera is calibrated, to %.2f°.", mapping.error_deg)
        self._adopt(mapping)
        with self._logbook.writing():
            head_memory.keep_mapping(self._site, self._logbook.store, mapping)

    def _adopt(self, mapping: HeadMapping) -> None:
        shooting, self._survey_problem = self._shooting, None
        mapping = mapping.apply_limits(self._head.limits)
        shooting.framing = head_memory.framing_for(self._site, self._logbook.store.recall, mapping)
        shooting.exposure, shooting.misses = None, 0
        self._custody.forget()
