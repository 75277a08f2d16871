"""All that is known of one passage so far."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from riverlens.core.boxes import Array, Image
from riverlens.core.clock import iso, parse_time
from riverlens.core.events import (
    AisState,
    Crossing,
    EventName,
    Flag,
    Identity,
    Mode,
    Motion,
    Outcome,
    PassageEvent,
    ShipInView,
    ShipType,
)
from riverlens.core.measurement import Measurement
from riverlens.core.words import NO_WORD, Said, Word
from riverlens.identity.decision import Like
from riverlens.store.gallery import best_of
from riverlens.store.store import IMAGE_URL, CloseUp
from riverlens.tracking.course import Course
from riverlens.tracking.linker import SURE
from riverlens.tracking.measure import ShipMeasurer
from riverlens.tracking.presence import Presence

_MIN_TRUSTED_LINK_S = 5.0
"""A link must hold this long under a trusted pose, so that the linker has judged it again."""


class WideCrop(NamedTuple):
    time: float
    image: Image
    whole: bool
    worth: float
    """Its width in pixels, and more if it is whole."""


@dataclass
class Passage:
    id: str
    presence: Presence

    course: Course
    ais: AisState = "pending"
    identity: Identity = field(default_factory=Identity)
    type: ShipType = field(default_factory=ShipType)
    motion: Motion = field(default_factory=Motion)
    measurer: ShipMeasurer = field(default_factory=ShipMeasurer)
    crossings: tuple[Crossing, ...] = ()
    """Its course's, but for any that an interrupted passage has counted."""
    convoy: bool = False
    not_seen: bool = False
    close_ups: list[CloseUp] = field(default_factory=list)
    type_maps: dict[str, Array] = field(default_factory=dict)
    """By close-up's image."""
    wide_crop: WideCrop | None = None
    """The best view from the global camera, in case the local one gets none."""
    used_worth: float = 0.0
    likes: list[Like] = field(default_factory=list)
    unlike: set[str] = field(default_factory=set)
    """Its images that do not look like its MMSI's earlier ones."""
    mismatch: bool = False
    compared: object = None
    """The inputs behind those two."""
    wrong_type: bool = False
    """Whether the linked ship's declared type is ruled out."""
    typed_from: object = None
    """The inputs behind `type`, so that the classifier runs only when they change."""
    announced: object = None
    close_ups_stored: int = 0
    earlier: PassageEvent | None = None
    """Its latest event from before the station restarted."""
    word: Word = NO_WORD
    """An operator's. `identity` and `type` stay the station's own."""
    vessel_label: str | None = None
    """The type that an operator has given its vessel."""
    heeded: bool = True
    """False while the store may know of a later word."""
    closed: bool = False
    """An operator's retraction has ended it in the log, though it is still followed."""
    is_pose_verified: bool = False
    """Whether its link has held under a trusted pose."""
    _untrusted_linked_s: float = 0.0

    def update_pose_trust(self, is_trusted: bool) -> None:
        """Call it at each frame."""
        linked_s = self.presence.linked_s
        self._untrusted_linked_s = min(self._untrusted_linked_s, linked_s) if is_trusted else linked_s
        self.is_pose_verified = linked_s - self._untrusted_linked_s >= _MIN_TRUSTED_LINK_S

    @property
    def has_confident_link(self) -> bool:
        return self.presence.mmsi is not None and self.presence.confidence >= SURE

    @property
    def has_verified_link(self) -> bool:
        """Whether its link may label the gallery, or show its AIS data to be false."""
        return self.has_confident_link and self.is_pose_verified

    @property
    def full_word(self) -> Word:
        return self.word.but(label=self.vessel_label) if self.vessel_label and not self.word.label else self.word

    @property
    def shown_identity(self) -> Identity:
        return self.word.identity_over(self.identity)

    @property
    def shown_type(self) -> ShipType:
        return self.full_word.type_over(self.type, self.identity)

    def heed(self, said: Said) -> None:
        """Takes up what the store has, after a correction or a restart."""
        own, self.word = said
        self.identity, self.closed, self.heeded, self.vessel_label = own.identity, not own.is_open, True, None
        if self.earlier:
            self.earlier, self.course.started = self.earlier if self.close_ups else own, parse_time(own.started)
            self.type, self.mismatch = own.type, "appearance_mismatch" in own.flags
            self.typed_from = self.compared = None
        if self.word.mutes:
            del self.close_ups[self.close_ups_stored :]
        self.announced = self.answer()

    @property
    def local_close_ups(self) -> list[CloseUp]:
        return [shot for shot in self.close_ups if shot.camera == "local"]

    @property
    def best_close_ups(self) -> list[CloseUp]:
        return best_of(self.close_ups)

    @property
    def images(self) -> tuple[str, ...]:
        shots = sorted(self.close_ups, key=lambda shot: (shot.part != "whole", not shot.good))
        local, wide = (
            [IMAGE_URL + shot.image for shot in shots if shot.camera == camera] for camera in ("local", "global")
        )
        return (*local, *(self.earlier.images if self.earlier else ()), *wide)

    @property
    def measured_length(self) -> Measurement | None:
        return self.measurer.length_m or (self.earlier.measured_length if self.earlier else None)

    @property
    def length_m(self) -> int | None:
        return round(length.value) if (length := self.measured_length) else None

    @property
    def unclaimed(self) -> bool:
        """No AIS ship is, or is about to be, taken for it."""
        return self.ais in ("silent", "unavailable")

    def lone_close_ups(self) -> list[CloseUp]:
        """Good pictures of one hull alone. A convoy's barges change."""
        return [shot for shot in self.best_close_ups if shot.good] if self.presence.one_hull and not self.convoy else []

    def labelled_close_ups(self) -> list[CloseUp]:
        """Those that show its MMSI's hull, if the link is sure and the MMSI honest."""
        return self.lone_close_ups() if self.has_verified_link else []

    def flags(self, ending: bool) -> tuple[Flag, ...]:
        had_one = self.earlier and self.earlier.images and "no_close_up" not in self.earlier.flags
        no_close_up = not (self.local_close_ups or had_one)
        flags: dict[Flag, bool] = {
            "moored": self.course.moored,
            "convoy": self.convoy,
            "appearance_mismatch": self.mismatch,
            "type_mismatch": self.wrong_type and self.has_verified_link and not self.convoy,
            "no_close_up": no_close_up and (ending or bool(self.images)),
            "not_seen": self.not_seen,
        }
        return tuple(flag for flag, raised in flags.items() if raised)

    def answer(self) -> object:
        """What `passage.identified` announces. A confidence that drifts is no news."""
        identity, kind = self.shown_identity, self.shown_type
        candidates = identity.source == "none" and [candidate.vessel for candidate in identity.candidates]
        return (
            self.ais,
            identity.vessel,
            identity.mmsi,
            identity.name,
            identity.eni,
            identity.source,
            candidates,
            kind.label,
            kind.declared,
            kind.source,
            self.full_word.flags_over(self.flags(False), self.identity),
        )

    def event(
        self, name: EventName, time: float, mode: Mode, station: str, outcome: Outcome | None = None
    ) -> PassageEvent:
        """The station's own answer."""
        return PassageEvent(
            mode=mode,
            station=station,
            time=iso(time),
            event=name,
            passage=self.id,
            started=iso(self.course.started),
            outcome=outcome,
            ais=self.ais,
            identity=self.identity,
            type=self.type,
            motion=self._directed_motion(),
            measured_length_m=self.length_m,
            length_error_m=math.ceil(10 * length.error) / 10 if (length := self.measured_length) else None,
            crossings=self.crossings,
            flags=self.flags(name == "passage.ended"),
            images=self.images,
        )

    def in_view(self) -> ShipInView:
        left, top, right, bottom = (
            round(side / size, 4) for side, size in zip(self.presence.box, self.presence.size * 2, strict=True)
        )
        return ShipInView(
            passage=self.id,
            box=(left, top, right, bottom),
            ais=self.ais,
            identity=self.shown_identity,
            type=self.shown_type,
            motion=self._directed_motion(),
        )

    def _directed_motion(self) -> Motion:
        return self.motion.model_copy(update={"direction": self.course.direction})
