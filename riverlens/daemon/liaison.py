"""Takes in what a hub sends: its requests to resend, and its answers, which become corrections."""

import logging
from collections import deque

from pydantic import ValidationError

from riverlens.core.clock import iso, parse_time
from riverlens.core.events import Identity, PassageEvent, read_passage_event
from riverlens.core.fleet import Answer, Answers, Resend
from riverlens.core.words import Said
from riverlens.daemon.hearsay import is_name, named_by_hub, reason_for
from riverlens.daemon.station import Station
from riverlens.publish.mqtt import Publisher
from riverlens.publish.sightings import ANSWERED

log = logging.getLogger(__name__)

_FRESH_S = 600.0
"""For this long after a passage, the ships that AIS has heard since say who it was not."""


class Liaison:
    """Use it on the station's thread, between frames."""

    def __init__(self, station: Station, publisher: Publisher, inbox: deque[tuple[str, bytes]]) -> None:
        self._station, self._store, self._publisher, self._inbox = station, station.logbook.store, publisher, inbox
        self._has_warned = False

    def step(self, time: float) -> None:
        for _ in range(len(self._inbox)):
            topic, payload = self._inbox.popleft()
            try:
                if topic == Answers.topic:
                    self._take(Answers.model_validate_json(payload), time)
                elif topic == Resend.topic and (request := Resend.model_validate_json(payload)).store == self._store.id:
                    self._publisher.resend(request)
            except ValidationError as error:
                if not self._has_warned:
                    log.warning("A malformed message on %s is ignored, as others will be: %s", topic, _fault(error))
                self._has_warned = True

    def _take(self, answers: Answers, time: float) -> None:
        """All or nothing. The hub repeats what has not been stored."""
        store, logbook = self._store, self._station.logbook
        latest = {answer.passage: answer for answer in answers.answers if store.words.has(answer.passage)}
        changes = [(said, new) for said in store.words.said([*latest]) if (new := self._heed(said, latest, time))]
        corrections = [
            new.afterwards(iso(time), reason_for(said.own, new.own, latest[said.own.passage]))
            for said, new in changes
            if new.word.over(new.own) != said.word.over(said.own)
        ]
        stored = list[PassageEvent]()
        with logbook.writing():
            with store.database:
                store.words.save([new for _, new in changes])
                numbered = store.append(corrections, mode=logbook.mode, station=logbook.station)
                store.remember(ANSWERED, answers.through)  # last, since it commits
            stored += numbered
        logbook.hand_on(stored)
        self._publisher.wake()

    def _heed(self, said: Said, answers: dict[str, Answer], time: float) -> Said | None:
        """The station's answer with the hub's in it, beneath any operator's word. None if that changes nothing."""
        own, answer = said.own, answers[said.own.passage]
        if own.is_open or said.word.mutes:
            return None
        identity = alone = self._before_the_hub(own) if own.identity.origin else own.identity
        if is_name(named := answer.identity) and (named.mmsi == own.identity.mmsi or self._could_be(named, own, time)):
            vessel = alone.vessel or (self._store.vessel_id(named.mmsi) if named.mmsi else None)
            identity = named_by_hub(own, alone, named.model_copy(update={"vessel": vessel}))
        flags = [flag for flag in own.flags if flag != "two_places" or answer.also_at]
        if answer.also_at and "two_places" not in flags:
            flags.append("two_places")
        new = own.model_copy(update={"identity": identity, "flags": tuple(flags)})
        return Said(new, said.word) if new != own else None

    def _could_be(self, named: Identity, own: PassageEvent, time: float) -> bool:
        if named.mmsi and self._store.is_mmsi_deleted(named.mmsi):
            return False
        fresh = time - parse_time(own.end_time) < _FRESH_S
        return not (fresh and named.mmsi in self._station.ais.elsewhere(parse_time(own.started)))

    def _before_the_hub(self, own: PassageEvent) -> Identity:
        row = self._store.database.execute(
            "SELECT payload FROM events WHERE json_extract(payload, '$.passage') = ? AND +topic = 'passages' "
            "AND json_extract(payload, '$.identity.origin') IS NULL "
            "AND json_extract(payload, '$.identity.source') != 'operator' ORDER BY id DESC",
            (own.passage,),
        ).fetchone()
        identity = read_passage_event(row[0]).identity if row else Identity()
        return Identity() if identity.vessel and not self._store.vessels.get(identity.vessel) else identity


def _fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return ascii(f"{'.'.join(map(str, first['loc']))}: {first['msg']}"[:200])
