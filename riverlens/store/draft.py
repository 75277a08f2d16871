"""One correction while it is being made, inside one transaction, with all that its undoing will need."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from riverlens.core.errors import NotFoundError
from riverlens.core.events import PassageEvent
from riverlens.core.words import NO_WORD, Said, Word, as_correction
from riverlens.store.gallery import file_by_word
from riverlens.store.store import Store
from riverlens.store.vessels import Vessel
from riverlens.store.words import stored

_AMONG = "IN (SELECT value FROM json_each(:ids))"


class Draft:
    def __init__(self, store: Store, time: str, in_view: Iterable[PassageEvent], **envelope: str) -> None:
        """`in_view` has the station's own answers now, which are ahead of the stored ones."""
        self.store, self.time, self._envelope, self._execute = store, time, envelope, store.database.execute
        self._in_view = {event.passage: event for event in in_view}
        self.number: int = self._execute("SELECT coalesce(max(id), 0) + 1 FROM corrections").fetchone()[0]
        self.journals = True
        """False for what is itself never undone."""
        self.events: list[PassageEvent] = []
        self.touched: dict[str, Vessel | None] = {}
        """Vessels, as they were before."""
        self.vouched: set[str] = set()
        self.to_file: set[str] = set()
        """Passages that label the gallery, once they have ended, if the word on them is sure."""
        self.reasons: dict[str, str] = {}
        """By passage, where its event's reason is not the correction's."""
        self._sayings: list[tuple[Said, Said]] = []
        """Before and after."""

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.store.database:
            self._execute("BEGIN IMMEDIATE")
            self._execute("PRAGMA defer_foreign_keys = ON")
            yield
            # Any trial may have had one of these vessels as its rival. Their own are made again first.
            self._execute(
                "UPDATE trials SET stale = max(stale, 1 + EXISTS "
                f"(SELECT 1 FROM passages WHERE id = passage AND +vessel {_AMONG}))",
                {"ids": json.dumps([*self.touched])},
            )

    def passages(self, passages: Sequence[str]) -> list[Said]:
        return [self._fresh(said) for said in self.store.words.said(passages)]

    def passages_of(self, vessel: str, after_event: int = 0) -> list[Said]:
        """Oldest first, without retracted ones."""
        query = "SELECT passage FROM summaries WHERE vessel = ? AND retracted = 0 AND latest > ? ORDER BY started"
        return self.passages([passage for (passage,) in self._execute(query, (vessel, after_event))])

    def vessel(self, vessel: str) -> Vessel:
        if not (known := self.store.vessels.get(vessel)):
            raise NotFoundError(f"There is no vessel {vessel!r}. It may have been merged into another, or deleted.")
        self.touch(vessel)
        return known

    def touch(self, vessel: str | None) -> None:
        if vessel and vessel not in self.touched:
            self.touched[vessel] = self.store.vessels.get(vessel)

    def put(self, vessel: str, facts: Vessel | None) -> None:
        self.touch(vessel)
        self.store.vessels.put(vessel, facts)

    def say(self, before: Said, word: Word, own: PassageEvent | None = None) -> None:
        after = Said(own or before.own, word)
        self.touch(before.vessel)
        self.touch(after.vessel)
        self._sayings.append((before, after))

    def unfile(self, passages: Sequence[str], but_under: str | None = None) -> None:
        self._change_pictures("vessel = iif(vessel = :to, vessel, NULL)", "passage", passages, but_under)

    def move_filed(self, by: str, ids: Sequence[str], vessel: str | None) -> None:
        """Of those vessels or passages, as `by` says, the pictures that are in the gallery."""
        self._change_pictures("vessel = iif(vessel IS NULL, NULL, :to)", by, ids, vessel)

    def hand_pictures(self, passage: str, to: str) -> None:
        self._change_pictures("passage = :to", "passage", [passage], to)

    def announce(self, reason: str) -> None:
        """Stores the words, and the events that give them."""
        events, kept, to_file = list[PassageEvent](), list[Said](), list[PassageEvent]()
        for before, (own, word) in self._sayings:
            if own.is_open and word.retracted:  # only what has ended is retracted
                ais = "unavailable" if own.ais == "pending" else own.ais
                own = own.model_copy(update={"event": "passage.ended", "time": self.time, "ais": ais})
                events.append(before.word.over(own))
                own = as_correction(own, self.time, reason)
            kept.append(said := Said(own, word))
            if own.is_open:
                events.append(word.over(own.model_copy(update={"event": "passage.identified", "time": self.time})))
            else:
                events.append(said.afterwards(self.time, self.reasons.get(own.passage, reason)))
                to_file += events[-1:] if word.sure and not word.mutes and own.passage in self.to_file else ()
        self.store.words.save(kept)
        self.events = self.store.append(events, **self._envelope)
        for event in to_file:
            file_by_word(self.store.database, event)

    def journal(self, kind: str, reason: str, vessel: str | None) -> None:
        """After `announce`."""
        database, number, get = self.store.database, self.number, self.store.vessels.get
        shown = self._sayings[-1][1].own.passage if self._sayings else None
        row = number, self.time, kind, reason, len(self._sayings), shown, vessel, self.store.outbox.newest()
        database.execute("INSERT INTO corrections VALUES (?, ?, ?, ?, ?, ?, ?, NULL, ?)", row)
        database.executemany(
            "INSERT INTO amended_passages VALUES (?, ?, ?, ?)",
            (
                (number, own.passage, stored(word) if self.journals and word != NO_WORD else None, self._goes_on(own))
                for (own, word), _ in self._sayings
            ),
        )
        for name, earlier in self.touched.items():
            texts = [facts and facts.to_json() for facts in (earlier, get(name))]
            database.execute(
                "INSERT INTO amended_vessels VALUES (?, ?, ?, ?, ?, ?)",
                (number, name, *texts, texts[0] != texts[1], name in self.vouched),
            )
        database.execute(
            "INSERT INTO overlaps SELECT old.correction, :new FROM amended_passages new "
            "JOIN amended_passages old USING (passage) WHERE new.correction = :new AND old.correction < :new "
            "UNION SELECT old.correction, :new FROM amended_vessels new JOIN amended_vessels old USING (vessel) "
            "WHERE new.correction = :new AND old.correction < :new AND (new.changed OR old.changed)",
            {"new": number},
        )

    def _goes_on(self, own: PassageEvent) -> bool:
        return own.is_open or own.passage in self._in_view

    def _fresh(self, said: Said) -> Said:
        """Pictures that are not stored yet wait for the passage's next event."""
        now = self._in_view.get(said.own.passage) if said.own.is_open else None
        return Said(now.model_copy(update={"images": said.own.images}), said.word) if now else said

    def _change_pictures(self, change: str, by: str, ids: Sequence[str], to: str | None) -> None:
        given = {"ids": json.dumps(ids), "to": to, "number": self.number}
        if self.journals:
            self._execute(
                "INSERT OR IGNORE INTO amended_pictures SELECT :number, image, passage, vessel FROM close_ups "
                f"WHERE {by} {_AMONG}",
                given,
            )
        self._execute(f"UPDATE close_ups SET {change} WHERE {by} {_AMONG}", given)
