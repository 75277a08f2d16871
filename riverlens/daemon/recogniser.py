"""From a passage's pictures and its AIS ship to its identity and type, and what the gallery learns from it."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Literal

import cv2
import numpy as np

from riverlens.core import site
from riverlens.core.clock import iso
from riverlens.core.events import Identity, PassageEvent, ShipType
from riverlens.core.reports import Particulars
from riverlens.core.views import Findings
from riverlens.core.words import NO_WORD
from riverlens.daemon.acquaintances import Acquaintances
from riverlens.daemon.curator import Curator
from riverlens.daemon.examiner import Examiner
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.passage import Passage
from riverlens.daemon.photographer import Picture
from riverlens.daemon.revelation import reveal, unmask
from riverlens.identity.decision import CANDIDATES, Like, agree, by_looks, candidates_of, find_length_conflicts, is_new
from riverlens.inference.networks import Networks
from riverlens.store.gallery import get_crop_kind
from riverlens.store.store import CloseUp
from riverlens.tracking.calibration import Calibration

type Elsewhere = Callable[[], set[int | str]]
"""Gives the MMSIs and vessels that are known not to be this hull."""

_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 90]
_MAX_UNVERIFIED_PASSAGES = 10
"""Their crops stay in memory. A pose is usually trusted after two ships."""
_LENGTH_STEP = 1.1
"""A ship is typed again when its measured length has changed by about this ratio."""
_MAX_TYPING_LENGTH_ERROR = 0.2
"""The classifier takes a length as exact, so one with a larger relative error is withheld."""


class Recogniser:
    def __init__(self, networks: Networks, logbook: Logbook, curator: Curator, given: site.Identity) -> None:
        self._networks, self._logbook, self._store = networks, logbook, logbook.store
        self.curator, self.gallery = curator, curator.gallery
        self._known = Acquaintances(self._store, self.gallery, networks.embedder.model.id)
        self.examiner = Examiner(self._store, self._known, given)
        self._late_passages = deque[str]()
        """Enrolled passages whose trial and merge wait until the backlog is stored."""
        self._unverified_passages = deque[Passage](maxlen=_MAX_UNVERIFIED_PASSAGES)
        """Ended passages that would have been enrolled under a trusted pose."""
        logbook.on_stored_late = self._enroll_late_passage

    @property
    def ready(self) -> bool:
        """Whether the gallery is whole. A part of it could lack the true hull, so it gives no candidates."""
        return not self.curator.left

    @property
    def busy(self) -> bool:
        return not self.ready or self.examiner.busy or bool(self._late_passages and not self._logbook.backlog)

    def catch_up(self, passages: Collection[Passage] = ()) -> None:
        """Embeds one more of the gallery's crops, or else makes one more trial."""
        if self.ready:
            self.examiner.step()
        else:
            self.curator.step()
            self.look_up(*passages)

    def mend(self, time: float, passages: Collection[Passage]) -> None:
        """Corrects each passage that the trials have shown to be filed under a borrowed MMSI."""
        if self._late_passages and self.ready and not self._logbook.backlog:
            self._learn_late_passage(self._late_passages.popleft(), time, passages)
        for passage, hull in list(self.examiner.misfiled.items()):
            event = self._store.vessels.passage(passage)
            assert event.identity.vessel
            self._logbook.expel(unmask(event, hull, time))
            self.curator.refile(event.identity.vessel)
            self.examiner.expelled(passage)
            self.look_up(*passages)

    def add_picture(self, passage: Passage, picture: Picture, camera: Literal["local", "global"]) -> CloseUp:
        ending = "" if picture.part == "whole" else f"-{picture.part}"
        name = f"{iso(picture.time)[:10]}/{passage.id}-{len(passage.images) + 1}{ending}.jpg"
        looks, jpeg = self._networks.looks(picture.image), cv2.imencode(".jpg", picture.image, _JPEG)[1].tobytes()
        shot = CloseUp(name, picture.time, camera, self._known.model, looks.vector, jpeg, picture.part, picture.good)
        passage.close_ups.append(shot)
        passage.type_maps[name] = looks.type_map
        self.look_up(passage)
        return shot

    def look_up(self, *passages: Passage) -> None:
        for passage in passages if self.ready else ():
            passage.likes = self._known.like([shot.vector for shot in passage.best_close_ups])
            passage.compared = None

    def identify(self, passage: Passage, ship: Particulars, elsewhere: Elsewhere) -> None:
        """`ship` is the linked ship's static data, empty if there is no link."""
        link = passage.presence
        if passage.earlier and not passage.close_ups and link.mmsi in (None, passage.identity.mmsi):
            return  # nothing new has been seen of it since the restart
        if link.mmsi is None:
            passage.mismatch, passage.compared = False, None
            passage.identity = self._by_looks(passage, passage.unclaimed, elsewhere)
        elif passage.word.identity and self._store.is_mmsi_deleted(link.mmsi):
            passage.identity = Identity()  # it was in view at the deletion, and the store keeps this beneath the word
        else:
            vessel = self._store.vessel_id(link.mmsi)
            known = self._store.vessels.get(vessel)
            self._compare(passage, vessel)
            hull = self._by_looks(passage, True, elsewhere) if passage.mismatch else Identity(vessel=vessel)
            passage.identity = Identity(
                vessel=hull.vessel,
                mmsi=link.mmsi,
                eni=ship.eni,
                name=(known and not passage.mismatch and known.name) or ship.name,
                source="ais",
                confidence=round(link.confidence, 3),
                candidates=hull.candidates,
            )
        self._classify(passage, ship)
        known = self._store.vessels.get(passage.shown_identity.vessel)
        passage.vessel_label = known.label if known else None

    def findings(self, passage: Passage) -> Findings | None:
        """None if there is nothing new to keep."""
        if not (self.ready and passage.close_ups) or passage.word.mutes:
            return None
        vectors, levels = [shot.vector for shot in passage.best_close_ups], self.examiner.levels
        likenesses = {like.candidate.vessel: like.candidate.likeness for like in passage.likes[:CANDIDATES]}
        for vessel in (
            passage.identity.vessel,
            passage.presence.mmsi and self._store.vessels.owner(passage.presence.mmsi),
        ):
            if vessel and vessel not in likenesses and (likeness := self.gallery.likeness(vectors, vessel)) is not None:
                likenesses[vessel] = likeness
        nearest = [
            (image, likeness)
            for vessel, likeness in sorted(likenesses.items(), key=lambda item: -item[1])
            for image in self.gallery.images_like(np.mean(vectors, 0), 1, vessel)
        ]
        return Findings(
            nearest=tuple(nearest), threshold=self._get_threshold(passage), mismatch_below=levels.mismatch_below
        )

    def take_in(self, vessels: Iterable[str], passages: Collection[Passage]) -> None:
        """Call it when an operator has changed these vessels. `passages` are the open ones."""
        for vessel in vessels:
            self.curator.refile(vessel)
            for passage in [item for item in self._unverified_passages if item.identity.vessel == vessel]:
                self._unverified_passages.remove(passage)
        self.examiner.reload()
        for passage in passages:
            passage.likes, passage.compared = [], None
        self.look_up(*passages)

    def to_file(self, passage: Passage) -> list[CloseUp]:
        """Of a passage that is ending, the pictures that join the gallery. A new hull without AIS gets its id here."""
        levels, identity = self.examiner.levels, passage.identity
        if (word := passage.word).mutes or word.sure:
            return []  # the store files by a sure word, since it also has the pictures from before a restart
        if word.identity and not (identity.source == "ais" and identity.vessel == word.identity.vessel):
            return []
        if identity.source == "ais":
            shots = [] if passage.mismatch else passage.labelled_close_ups()
            if identity.vessel in self.gallery.vessels:
                return [shot for shot in shots if shot.image not in passage.unlike]
        else:
            new = self.ready and passage.unclaimed and not identity.vessel and is_new(identity.candidates, levels)
            shots = passage.lone_close_ups() if new else []
        if not (shots and agree([shot.vector for shot in shots], levels.mismatch_below)):
            return []
        if not identity.vessel:
            passage.identity = identity.model_copy(update={"vessel": self._store.derive_id("stranger", passage.id)})
        return shots

    def learn(self, passage: Passage, time: float, others: Collection[Passage]) -> None:
        """Call it once its pictures are filed. `others` are the open passages."""
        assert passage.shown_identity.vessel
        self.curator.refile(passage.shown_identity.vessel)
        if self._logbook.backlog:  # a merge could remove a vessel that an unstored event names
            self._late_passages.append(passage.id)
        else:
            self._learn_identity(passage.id, passage.shown_identity, passage.likes, time, others)

    def defer_enrollment(self, passage: Passage) -> None:
        """Keep an ended passage for `enroll_verified_passages`, if only the pose kept it out of the gallery."""
        if passage.has_confident_link and not passage.has_verified_link and passage.lone_close_ups():
            self._unverified_passages.append(passage)

    def enroll_verified_passages(self, calibration: Calibration, time: float, others: Collection[Passage]) -> None:
        """Enroll each deferred passage whose track agrees with the trusted `calibration`, and drop the rest."""
        while self._unverified_passages and self.ready and not self._logbook.backlog:
            passage = self._unverified_passages.popleft()
            identity, presence = passage.identity, passage.presence
            if not (
                identity.vessel and calibration.agrees_with(identity.mmsi, passage.course.started, presence.last_seen)
            ):
                continue
            ((stored, word),) = self._store.words.said([passage.id])
            if word != NO_WORD or stored.identity.vessel != identity.vessel:
                continue
            passage.is_pose_verified = True
            self.look_up(passage)
            self._compare(passage, identity.vessel)
            if shots := self.to_file(passage):
                with self._logbook.writing():
                    self._store.enroll_images(identity.vessel, [shot.image for shot in shots])
                    self.learn(passage, time, others)
                    self.look_up(*others)

    def _enroll_late_passage(self, event: PassageEvent) -> None:
        if event.identity.vessel and not event.is_open:
            self.curator.refile(event.identity.vessel)
            self._late_passages.append(event.passage)

    def _learn_late_passage(self, passage_id: str, time: float, others: Collection[Passage]) -> None:
        if vectors := self._known.vectors_of(passage_id):
            identity = self._store.vessels.passage(passage_id).identity
            self._learn_identity(passage_id, identity, self._known.like(vectors), time, others)
            self.look_up(*others)

    def _learn_identity(
        self, passage_id: str, ship: Identity, likes: Sequence[Like], time: float, others: Collection[Passage]
    ) -> None:
        """Queue the enrolled passage's trial, and merge an unknown vessel that its AIS link identifies."""
        if (vessel := ship.vessel) is None:
            return
        if ship.source == "operator" and ship.mmsi and self._known.vectors_of(passage_id):
            self.examiner.add(passage_id, vessel)
        if ship.source != "ais":
            return
        merger = reveal(ship, likes, self.examiner.get_threshold, time, self._known, self._store)
        if merger and self._logbook.merge(merger):
            for changed in merger.stranger, merger.linked:
                self.curator.refile(changed)
            self.look_up(*others)
            vessel = merger.kept
        self.examiner.add(passage_id, vessel)

    def _get_threshold(self, passage: Passage) -> float | None:
        """Trials are made on single hulls, so they say nothing of a convoy's crops."""
        return self.examiner.get_threshold("poor" if passage.convoy else get_crop_kind(passage.best_close_ups))

    def _by_looks(self, passage: Passage, may_name: bool, elsewhere: Elsewhere) -> Identity:
        course, others = passage.course, elsewhere() if passage.likes else set()
        away = {
            like.candidate.vessel
            for like in passage.likes
            if others & {like.candidate.vessel, like.candidate.mmsi}
            or not like.history.could_arrive(course.started, course.direction)
        }
        away |= find_length_conflicts(passage.likes, passage.measured_length)
        threshold = self._get_threshold(passage) if may_name else None
        return by_looks(candidates_of(passage.likes, passage.measured_length), threshold, away)

    def _compare(self, passage: Passage, vessel: str) -> None:
        """Holds each of a surely linked ship's pictures against its MMSI's earlier ones."""
        shots, level = passage.labelled_close_ups(), self.examiner.levels.mismatch_below
        if passage.compared == (inputs := (vessel, len(shots), level)):
            return
        passage.compared, passage.unlike, passage.mismatch = inputs, set(), False
        if level is None or not shots or not self.ready:
            return
        camera = shots[0].camera
        alike_views = self._store.vessels.has_whole(vessel, camera)
        if camera == "local" and not alike_views:
            return  # so far it has only been seen from afar, or in parts
        likenesses = {shot.image: self.gallery.likeness([shot.vector], vessel) for shot in shots}
        passage.unlike = {image for image, value in likenesses.items() if value is not None and value < level}
        passage.mismatch = alike_views and all(shot.part == "whole" and shot.image in passage.unlike for shot in shots)

    def _classify(self, passage: Passage, ship: Particulars) -> None:
        # A convoy's length is not a ship's.
        length = None if ship.length_m or passage.convoy else passage.measured_length
        length_m = passage.length_m if length and length.relative_error <= _MAX_TYPING_LENGTH_ERROR else None
        steps = length_m and round(math.log(length_m, _LENGTH_STEP))
        if passage.typed_from != (inputs := (ship, len(passage.type_maps), steps)):
            passage.typed_from = inputs
            # The mean map of a ship's pictures: equation 9 of the neuro-fuzzy paper.
            maps = [passage.type_maps[shot.image] for shot in passage.best_close_ups]
            (answer,) = self._networks.classifier.classify([ship], np.mean(maps, 0) if maps else None, length_m)
            passage.wrong_type = answer.mismatch
            passage.type = ShipType(
                label=answer.label,
                confidence=answer.confidence,
                declared=answer.declared,
                source=answer.source,
                because=answer.because,
            )
