"""An operator's word on a passage. It lies over the station's own answer, which goes on changing beneath it."""

from typing import NamedTuple

from riverlens.core.events import Correction, Flag, Identity, PassageEvent, Retraction, ShipType, Value

_LACKS: tuple[Flag, ...] = ("no_close_up", "not_seen")
"""True of two passages together only if true of both."""


class Word(Value):
    identity: Identity | None = None
    sure: bool = False
    """Whether it was said of this very passage, and not of its whole vessel. Only then does it label the gallery."""
    borrowed: bool | None = None
    """Whether it is flagged `appearance_mismatch`. None leaves that to the station."""
    label: str | None = None
    retracted: bool = False
    merged_into: str | None = None
    absorbed: tuple[Correction, ...] = ()
    """The other records of this passage."""
    erased: bool = False

    @property
    def mutes(self) -> bool:
        """Whether no more pictures are wanted."""
        return self.retracted or self.erased

    def but(self, **changes: object) -> "Word":
        return self.model_copy(update=changes)

    def identity_over(self, own: Identity) -> Identity:
        if (said := self.identity) is None:
            return own
        if said.mmsi and said.mmsi == own.mmsi and not (said.name and said.eni):  # static data comes late
            return said.model_copy(update={"name": said.name or own.name, "eni": said.eni or own.eni})
        return said

    def type_over(self, own: ShipType, identity: Identity) -> ShipType:
        """`identity` is the station's own too."""
        if self._disowns(identity):
            own = own.model_copy(update={"declared": None})
        return ShipType(label=self.label, declared=own.declared, source="operator") if self.label else own

    def flags_over(self, own: tuple[Flag, ...], identity: Identity) -> tuple[Flag, ...]:
        denied = {"appearance_mismatch": self.borrowed is False, "type_mismatch": self.label or self._disowns(identity)}
        flags = tuple(flag for flag in own if not denied.get(flag))
        return (*flags, "appearance_mismatch") if self.borrowed and "appearance_mismatch" not in own else flags

    def over(self, own: PassageEvent) -> PassageEvent:
        for other in self.absorbed:
            own = _joined(own, other)
        return own.model_copy(
            update={
                "identity": self.identity_over(own.identity),
                "type": self.type_over(own.type, own.identity),
                "flags": self.flags_over(own.flags, own.identity),
                "images": () if self.erased or self.merged_into else own.images,
            }
        )

    def _disowns(self, own: Identity) -> bool:
        """Whether what AIS declared was about another ship."""
        return self.identity is not None and self.identity.mmsi != own.mmsi


NO_WORD = Word()


class Said(NamedTuple):
    own: PassageEvent
    word: Word

    @property
    def identity(self) -> Identity:
        return self.word.identity_over(self.own.identity)

    @property
    def vessel(self) -> str | None:
        return (self.word.identity or self.own.identity).vessel

    @property
    def borrowed(self) -> bool:
        return "appearance_mismatch" in self.own.flags if self.word.borrowed is None else self.word.borrowed

    def afterwards(self, time: str, reason: str) -> Correction | Retraction:
        """The event that gives this answer for a passage that has ended."""
        answer = self.word.over(as_correction(self.own, time, reason))
        assert isinstance(answer, Correction)
        if not self.word.retracted:
            return answer
        return Retraction.model_validate(
            vars(answer) | {"event": "passage.retracted", "merged_into": self.word.merged_into}
        )


def anonymous[Event: PassageEvent](event: Event) -> Event:
    """A `reason` may name the ship too."""
    blank = {"identity": Identity(), "images": (), "reason": ""}
    return event.model_copy(update={key: value for key, value in blank.items() if hasattr(event, key)})


def as_correction(event: PassageEvent, time: str, reason: str) -> Correction:
    changes = {"event": "passage.corrected", "time": time, "ended": event.end_time, "reason": reason}
    return Correction.model_validate(vars(event) | changes)


def _joined(event: PassageEvent, other: Correction) -> PassageEvent:
    """A crossing that both records have was one crossing."""
    made = {(crossing.line, crossing.direction) for crossing in event.crossings}
    more = [crossing for crossing in other.crossings if (crossing.line, crossing.direction) not in made]
    changes: dict[str, object] = {
        "started": min(event.started, other.started),
        "crossings": tuple(sorted((*event.crossings, *more), key=lambda crossing: crossing.time)),
        "images": (*event.images, *other.images),
        "flags": tuple(flag for flag in event.flags if flag not in _LACKS or flag in other.flags),
    }
    if not event.measured_length_m:
        changes |= {"measured_length_m": other.measured_length_m, "length_error_m": other.length_error_m}
    if isinstance(event, Correction) and other.ended > event.ended:
        changes |= {"ended": other.ended, "outcome": other.outcome or event.outcome}
    return event.model_copy(update=changes)
