"""Tries the gallery on the station's own AIS-labelled passages, to learn what a likeness is worth here."""

import itertools
import zlib
from collections import Counter, defaultdict, deque
from dataclasses import replace

from riverlens.core.events import Candidate
from riverlens.core.fleet import CropKind
from riverlens.core.site import Identity
from riverlens.daemon.acquaintances import Acquaintances
from riverlens.identity.decision import candidates_of, select_impostors
from riverlens.identity.levels import TRIALS_KEPT, TRIALS_OF_ONE_VESSEL, Levels, Trial, levels_from
from riverlens.store.store import Store

_REPEATED = 4
"""With each new trial, so many old ones are made again, since a larger gallery has more look-alikes."""
_MAJORITY = 3
"""So many other passages of an MMSI outvote one that is like none of them."""
_BATCH = 25
"""Trials to a transaction, since each waits for the disk."""


class Examiner:
    def __init__(self, store: Store, known: Acquaintances, given: Identity) -> None:
        self._stored, self._known, self._given = store.vessels, known, given
        self.reload()

    def reload(self) -> None:
        """Call it when an operator has changed the gallery. Old trials count until they have been made again."""
        self._vessels = dict(reversed(list(itertools.islice(self._stored.labelled(TRIALS_OF_ONE_VESSEL), TRIALS_KEPT))))
        """By passage, oldest first: those that are tried."""
        kept = self._stored.trials(self._known.model)
        self._trials = {passage: Trial(*scores) for passage, scores in kept.items() if passage in self._vessels}
        self._waiting = deque(passage for passage in self._vessels if passage not in kept)
        self._waiting += self._stored.stale_trials(self._known.model)
        self._unsaved: dict[str, Trial] = {}
        self._dropped = [passage for passage in kept if passage not in self._vessels]
        self._crop_kinds = self._known.read_crop_kinds(self._vessels)
        self._update_levels()
        self.misfiled: dict[str, Candidate | None] = {}
        """Passages that do not show their MMSI's hull, each with the known one that it shows. Left in the gallery,
        each hull would pass for the other.
        """

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._unsaved)

    def get_threshold(self, crop_kind: CropKind | None) -> float | None:
        """Return the likeness at which crops of `crop_kind` name a ship, or None while they have too few trials."""
        levels = self._levels_by_kind.get(crop_kind)
        return levels.threshold if levels else self._given.threshold

    def add(self, passage: str, vessel: str) -> None:
        """Call it once the passage's pictures are filed by a sure link or an operator's word."""
        self._vessels[passage] = vessel
        self._crop_kinds |= self._known.read_crop_kinds([passage])
        if Counter(self._vessels.values())[vessel] > TRIALS_OF_ONE_VESSEL:
            self._drop(next(old for old, owner in self._vessels.items() if owner == vessel))
        elif len(self._vessels) > TRIALS_KEPT:
            self._drop(next(iter(self._vessels)))
        stalest = (old for old in self._trials if old not in self._waiting)
        self._waiting += [passage, *itertools.islice(stalest, _REPEATED)]

    def step(self) -> None:
        """Makes one trial at most. If the store cannot be written it raises, and a later step tries that again."""
        if self._waiting and (passage := self._waiting.popleft()) in self._vessels:
            is_new = self._trials.pop(passage, None) is None
            trial, rival = self._try(passage, self._vessels[passage])
            self._trials[passage] = self._unsaved[passage] = trial
            twin = rival if rival and self.levels.like_a_return(rival.likeness) else None
            if self.levels.unlike_itself(trial) and (twin or self._outvoted(passage)) and not self._spoken(passage):
                self.misfiled[passage] = twin
            elif twin and is_new:
                self._repeat(twin.vessel)  # one of its passages may be this hull's
        if self._unsaved and (len(self._unsaved) >= _BATCH or not self._waiting):
            self._update_levels()
            self._stored.save_trials(self._known.model, self._unsaved, self._dropped)
            self._unsaved, self._dropped = {}, []

    def expelled(self, passage: str) -> None:
        """Call it once a misfiled passage's pictures have left the gallery."""
        if hull := self.misfiled[passage]:
            self._repeat(hull.vessel)
        self._drop(passage)

    def _outvoted(self, passage: str) -> bool:
        """Not if an operator has vouched for the vessel: a repainted hull's new looks would outvote its old ones."""
        return self._stored.seen_alike(passage) >= _MAJORITY and not self._stored.vouched(self._vessels[passage])

    def _spoken(self, passage: str) -> bool:
        return self._stored.passage(passage).identity.source == "operator"

    def _repeat(self, vessel: str) -> None:
        self._waiting += [old for old, owner in self._vessels.items() if owner == vessel and old not in self._waiting]

    def _drop(self, passage: str) -> None:
        for table in self._vessels, self._trials, self._unsaved, self._crop_kinds, self.misfiled:
            table.pop(passage, None)
        self._dropped.append(passage)

    def _update_levels(self) -> None:
        """Set `levels` from all trials, but for its threshold and trial count: those are the commonest crop kind's."""
        trials_by_kind = defaultdict[CropKind | None, list[Trial]](list)
        for passage, trial in self._trials.items():
            trials_by_kind[self._crop_kinds.get(passage)].append(trial)
        self._levels_by_kind = {
            kind: levels_from(trials, self._given.threshold) for kind, trials in trials_by_kind.items()
        }
        pooled = levels_from(self._trials.values(), self._given.threshold, self._given.mismatch_below)
        commonest = max(self._levels_by_kind.values(), key=lambda levels: levels.stranger_trials, default=pooled)
        self.levels: Levels = replace(pooled, threshold=commonest.threshold, stranger_trials=commonest.stranger_trials)

    def _try(self, passage: str, vessel: str) -> tuple[Trial, Candidate | None]:
        """With the best other vessel."""
        known, gallery = self._known, self._known.gallery
        if not (vectors := known.vectors_of(passage)):
            return Trial(None, None, None), None
        impostors = select_impostors(known.like(vectors, without=vessel))
        rival = next(iter(candidates_of(impostors, self._stored.passage(passage).measured_length)), None)
        naming_vectors = vectors + known.read_superseded_vectors(passage)
        others = [other for other in self._vessels.values() if other != vessel]
        trial = Trial(
            gallery.compute_peak_likeness(naming_vectors, (like.candidate.vessel for like in impostors)),
            gallery.likeness(vectors, vessel, without_passage=passage),
            gallery.likeness(vectors, others[zlib.crc32(passage.encode()) % len(others)]) if others else None,
        )
        return trial, rival
