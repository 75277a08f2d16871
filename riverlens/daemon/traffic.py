"""The passages that are open now: begins them, brings their answers up to date, and ends them."""

from collections.abc import Callable
from functools import partial

from riverlens.core.boxes import crop
from riverlens.core.clock import iso
from riverlens.core.events import EventName, Outcome
from riverlens.core.reports import Particulars
from riverlens.core.words import NO_WORD, Said
from riverlens.daemon.crossings import Crossings
from riverlens.daemon.listener import Listener
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.passage import Passage, WideCrop
from riverlens.daemon.photographer import Photographer, Picture
from riverlens.daemon.recogniser import Recogniser
from riverlens.daemon.subjects import subjects
from riverlens.daemon.unlinked_state import decide_unlinked_state
from riverlens.daemon.view import View
from riverlens.identity.decision import is_convoy
from riverlens.tracking.presence import Presence
from riverlens.tracking.roster import Changes
from riverlens.video.frames import Frame

_LEAST_CROP_PX = 64
_WHOLE_WORTH = 3.0
_BETTER_CROP = 1.5
"""A crop this much better than the one in use replaces it."""
_WIDE_CROP_AFTER_S, _WIDE_CROP_LATEST_S = 4.0, 45.0
"""When to recognise from the global camera: with no working local camera, and with one that has brought nothing."""


class Traffic:
    def __init__(
        self, ais: Listener, logbook: Logbook, recogniser: Recogniser, photographer: Photographer | None
    ) -> None:
        self.passages: dict[int, Passage] = {}
        """By their presence's number."""
        self.on_close_up: Callable[[bytes], None] = lambda jpeg: None
        self.on_deletion: Callable[[], None] = lambda: None
        """For those who hold a close-up, which may be the deleted vessel's."""
        self.crossings = Crossings(logbook)
        self._ais, self._logbook = ais, logbook
        self._recogniser, self._photographer = recogniser, photographer

    def update(self, view: View, time: float, changes: Changes, frame: Frame | None) -> None:
        self._apply(changes, view, time)
        for presence in view.roster.presences:
            if presence.proven:
                self._follow(self._open(presence), view, frame)
        if frame:
            self._photograph(view, frame)
        for passage in self.passages.values():
            self._decide(passage, view, time)
            if passage.announced != passage.answer() and not passage.closed:
                self._announce(passage, "passage.identified" if passage.announced else "passage.started", time)

    def interrupt(self, view: View, time: float, goes_on: Callable[[Presence], bool]) -> None:
        """Ends each passage but those that can go on without a picture."""
        self._apply(view.roster.interrupt(goes_on, view.trusted), view, time)

    def in_view(self) -> list[Passage]:
        """Those that are seen, hidden behind another ship, or placed by AIS."""
        return [passage for passage in self.passages.values() if passage.presence.placed and not passage.word.retracted]

    def heed(self) -> None:
        """Each passage takes up any word that the store has on it."""
        for passage in self.passages.values():
            if not passage.heeded:
                passage.heed(*self._logbook.store.words.said([passage.id]))

    def _apply(self, changes: Changes, view: View, time: float) -> None:
        self.heed()
        for double, kept in changes.merged:
            self._retract(double, kept, time)
        for presence, trip in changes.trips:
            if passage := self.passages.pop(presence.number, None):
                passage.course = trip
                self._end(passage, view, time, "arrived")
        for presence, outcome in changes.ended:
            if passage := self.passages.pop(presence.number, None):
                self._end(passage, view, time, "interrupted" if passage.earlier and not presence.was_seen else outcome)
        for presence, course, outcome in changes.unseen:
            passage = self._new(presence)
            passage.course, passage.not_seen = course, True
            self._follow(passage, view, None)
            self._end(passage, view, time, outcome)
        if view.calibration and view.trusted:
            self._recogniser.enroll_verified_passages(view.calibration, time, self.passages.values())

    def _new(self, presence: Presence) -> Passage:
        store, names = self._logbook.store, (iso(presence.course.started), presence.number, presence.records)
        # A clock that is unset, or set back, gives the same times again.
        name = store.derive_id("passage", *names, *([store.outbox.newest()] if self._logbook.mode == "live" else []))
        presence.records += 1
        # A replay may come upon a passage that the log has already.
        return Passage(name, presence, presence.course, word=store.words.word(name))

    def _open(self, presence: Presence) -> Passage:
        return self.passages.get(presence.number) or self.passages.setdefault(presence.number, self._new(presence))

    def _retract(self, double: Presence, kept: Presence, time: float) -> None:
        """Of two records of one ship, the one that an operator has spoken of goes on, unless that was to retract it."""
        passage, other = self.passages.pop(double.number, None), self.passages.get(kept.number)
        if passage and _standing(passage) > (_standing(other) if other else 0):
            passage.presence, passage.course = kept, kept.course
            self.passages[kept.number], passage = passage, other
        if passage is None:
            return
        self._count(passage)
        self._announce(passage, "passage.ended", time)
        self.crossings.end(passage.id, time, interrupted=False)
        if not (passage.word.retracted or (other and _told_apart(passage, other))):
            own = passage.event("passage.ended", time, self._logbook.mode, self._logbook.station)
            said = Said(own, passage.full_word.but(retracted=True))
            event = said.afterwards(own.time, "it was the same ship or convoy, tracked twice")
            self._logbook.write(event.model_copy(update={"merged_into": self._open(kept).id}))

    def _follow(self, passage: Passage, view: View, frame: Frame | None) -> None:
        presence, track = passage.presence, passage.presence.track
        level_known = presence.expected or not view.water.in_lock(presence.box)
        if view.calibration and level_known:
            passage.motion = passage.measurer.update(presence, view.calibration) or passage.motion
        if not (frame and track and track.last_seen == frame.time):
            return
        if track.box.width >= _LEAST_CROP_PX and not track.obstructed and not passage.local_close_ups:
            worth = track.box.width * (_WHOLE_WORTH if track.whole else 1)
            if passage.wide_crop is None or worth > 1.05 * passage.wide_crop.worth:
                passage.wide_crop = WideCrop(frame.time, crop(frame.image, track.box), track.whole, worth)

    def _photograph(self, view: View, frame: Frame) -> None:
        photographer = self._photographer
        wanted = {number: passage for number, passage in self.passages.items() if not passage.word.mutes}
        taken = photographer and photographer.step(frame, subjects(frame.time, view.roster.presences, wanted))
        working = photographer and photographer.state.state == "ok"
        for passage in wanted.values():
            if taken and taken.passage == passage.id:
                self.on_close_up(self._recogniser.add_picture(passage, taken, "local").jpeg)
            whole = passage.wide_crop and passage.wide_crop.whole
            if passage.course.watched_s >= (_WIDE_CROP_AFTER_S if whole and not working else _WIDE_CROP_LATEST_S):
                self._use_wide_crop(passage)

    def _use_wide_crop(self, passage: Passage) -> None:
        wide = None if passage.word.mutes else passage.wide_crop
        if wide and not passage.local_close_ups and wide.worth > _BETTER_CROP * passage.used_worth:
            passage.used_worth = wide.worth
            picture = Picture(passage.id, wide.time, wide.image, "whole" if wide.whole else "section")
            self.on_close_up(self._recogniser.add_picture(passage, picture, "global").jpeg)

    def _decide(self, passage: Passage, view: View, time: float, is_final: bool = False) -> None:
        presence = passage.presence
        ship = self._ais.particulars(presence.mmsi) if presence.mmsi else Particulars()
        passage.update_pose_trust(view.trusted)
        self._count(passage)
        if presence.mmsi:
            self._ais.record_passage(presence.mmsi, time)
            passage.ais = "linked"
        else:
            passage.ais = decide_unlinked_state(passage, self._ais, view.calibration, time, is_final)
        passage.convoy |= is_convoy(
            ship, passage.measurer.longest_span_m, presence.in_parts_s, passage.course.watched_s
        )
        self._recogniser.identify(passage, ship, partial(self._elsewhere, passage))

    def _count(self, passage: Passage) -> None:
        course = passage.course
        passage.crossings = self.crossings.note(
            passage.id, passage.presence.mmsi, course.started, course.crossings, course.direction
        )

    def _elsewhere(self, passage: Passage) -> set[int | str]:
        """The MMSIs and vessels that are other ships in view, or that AIS has heard too lately or too far away."""
        others = [
            other.shown_identity
            for other in self.passages.values()
            if other is not passage and not other.word.retracted
        ]
        in_view = {name for identity in others for name in (identity.mmsi, identity.vessel) if name}
        return in_view | self._ais.elsewhere(passage.course.started)

    def _end(self, passage: Passage, view: View, time: float, outcome: Outcome | None) -> None:
        self._use_wide_crop(passage)
        self._decide(passage, view, time, is_final=True)
        self._announce(passage, "passage.ended", time, outcome, teaches=True)
        self._recogniser.defer_enrollment(passage)
        self.crossings.end(passage.id, time, outcome == "interrupted")

    def _announce(
        self, passage: Passage, name: EventName, time: float, outcome: Outcome | None = None, teaches: bool = False
    ) -> None:
        logbook, passage.announced = self._logbook, passage.answer()
        gallery = self._recogniser.to_file(passage) if teaches else []
        said = Said(passage.event(name, time, logbook.mode, logbook.station, outcome), passage.full_word)
        if said.word.retracted:
            with logbook.writing(), logbook.store.database:
                logbook.store.words.save([said])  # all of its way, should the retraction be undone
            return
        event = said.afterwards(iso(time), "it has now left the view") if passage.closed else said.word.over(said.own)
        new, findings = passage.close_ups[passage.close_ups_stored :], self._recogniser.findings(passage)
        if logbook.write(event, new, gallery, said, findings):
            passage.close_ups_stored = len(passage.close_ups)
            if gallery or (said.word.sure and not event.is_open):
                self._recogniser.learn(passage, time, self.passages.values())


def _standing(passage: Passage) -> int:
    word = passage.word
    return -1 if word.retracted else (word != NO_WORD) + (word.identity is not None)


def _told_apart(one: Passage, other: Passage) -> bool:
    first, second = one.word.identity, other.word.identity
    return first is not None and second is not None and first.vessel != second.vessel
