"""What each of an operator's requests does to passages, vessels and the gallery."""

from collections.abc import Sequence
from typing import NamedTuple

from riverlens.core import corrections as asked
from riverlens.core.errors import RiverlensError
from riverlens.core.events import Correction, Identity
from riverlens.core.words import Said, Word
from riverlens.store.draft import Draft
from riverlens.store.vessels import Vessel

_WEIGHT = {"operator": 3, "ais": 2, "appearance": 1, "none": 0}
"""Of a source, when two records of one passage disagree."""


class Deed(NamedTuple):
    words: str
    """They follow "an operator"."""
    vessel: str | None = None


def rename_passages(draft: Draft, request: asked.RenamePassages) -> Deed:
    passages, label = _standing(draft, request.passages), request.label
    if request.vessel and (request.mmsi or request.name):
        raise RiverlensError("A known vessel has its own name and MMSI. Give either the vessel, or those.")
    if not (request.vessel or request.mmsi or request.name):
        if not label:
            raise RiverlensError("That changes nothing. Give a vessel, an MMSI, a name or a type.")
        for said in passages:
            draft.say(said, said.word.but(label=label))
        return Deed(f"set its type to {label}", passages[-1].vessel)
    vessel = draft.vessel(request.vessel) if request.vessel else _vessel_for(draft, request.mmsi, request.name)
    _assign(draft, passages, vessel, label)
    return Deed(f"said that it was {_title(draft, vessel)}" + (f", of type {label}" if label else ""), vessel.id)


def split(draft: Draft, request: asked.Split) -> Deed:
    vessel = _vessel_for(draft, None, request.name)
    _assign(draft, _standing(draft, request.passages), vessel, None)
    return Deed(f"said that it was another hull, now {_title(draft, vessel)}", vessel.id)


def not_a_ship(draft: Draft, request: asked.NotAShip) -> Deed:
    for said in _standing(draft, request.passages, or_erased=True):
        draft.say(said, said.word.but(retracted=True, identity=_by_operator(said.identity)))
    draft.unfile(request.passages)
    return Deed("said that it was not a ship")


def rename_vessel(draft: Draft, request: asked.RenameVessel) -> Deed:
    old = draft.vessel(request.vessel)
    changes = request.model_dump(include={"name", "mmsi", "label"}, exclude_unset=True)
    if not (changes := {key: value for key, value in changes.items() if value != getattr(old, key)}):
        raise RiverlensError("That changes nothing. Give another name, MMSI or type.")
    title, new = _title(draft, old), old.model_copy(update=changes)
    if "mmsi" in changes:
        others = sorted(set(old.mmsis) - {new.mmsi}) if new.mmsi in old.mmsis else ()
        new = new.model_copy(update={"other_mmsis": tuple(others)})
        _release(draft, new)
    draft.put(new.id, new)
    _restate(draft, draft.passages_of(old.id), old, new)
    nouns = {"name": "name", "mmsi": "MMSI", "label": "type"}
    done = (
        f"set the {nouns[key]} to {value}" if value else f"cleared the {nouns[key]}" for key, value in changes.items()
    )
    return Deed(f"{' and '.join(done)} for {title}", new.id)


def merge_vessels(draft: Draft, request: asked.MergeVessels) -> Deed:
    if request.vessel == request.into:
        raise RiverlensError("A vessel cannot be merged with itself. Choose two different ones.")
    gone, old = draft.vessel(request.vessel), draft.vessel(request.into)
    deed = Deed(f"said that {_title(draft, gone)} is {_title(draft, old)}", old.id)
    mmsi, *others = (*old.mmsis, *gone.mmsis) or (None,)
    name = draft.store.vessels.name_of(old)
    new = Vessel.model_validate(
        {"id": old.id, "mmsi": mmsi, "other_mmsis": sorted(filter(None, others))}
        | {"name": old.name if name else gone.name, "label": old.label or gone.label}
    )
    moving, staying = draft.passages_of(gone.id), draft.passages_of(old.id) if _face(old) != _face(new) else []
    draft.put(gone.id, None)
    draft.put(new.id, new)
    _restate(draft, staying, old, new)
    _restate(draft, moving, gone, new)
    draft.move_filed("vessel", [gone.id], new.id)
    return deed


def merge_passages(draft: Draft, request: asked.MergePassages) -> Deed:
    if request.passage == request.into:
        raise RiverlensError("A passage cannot be merged with itself. Choose two different ones.")
    kept, double = _standing(draft, (request.into, request.passage))
    best = max(kept, double, key=lambda said: (_WEIGHT[said.identity.source], said.vessel is not None))
    if double.own.is_open and not kept.own.is_open:
        kept, double = double, kept
    other = double.afterwards(draft.time, "")
    assert isinstance(other, Correction)
    word = kept.word.but(absorbed=(*kept.word.absorbed, other), label=kept.word.label or double.word.label)
    # AIS may yet name a ship in view, so a guess is not made final.
    if named := not kept.own.is_open or _WEIGHT[best.identity.source] >= _WEIGHT["ais"]:
        borrowed = kept.word.borrowed if best is kept else best.borrowed
        word = word.but(identity=_by_operator(best.identity), sure=best.word.sure, borrowed=borrowed)
        draft.vouched.update(filter(None, [best.vessel]))
    identity = _by_operator(double.identity)
    draft.say(double, double.word.but(retracted=True, merged_into=kept.own.passage, identity=identity))
    draft.say(kept, word)
    draft.hand_pictures(double.own.passage, kept.own.passage)
    draft.unfile([kept.own.passage], but_under=best.vessel if named else None)
    draft.to_file.add(kept.own.passage)
    return Deed("said that two passages were one", best.vessel)


def relabelled(word: Word, was: Vessel | None, vessel: Vessel | None) -> Word:
    """For a passage that changes its vessel. A type that it had from that one does not go along."""
    return word.but(label=vessel and vessel.label) if word.label == (was and was.label) else word


def _standing(draft: Draft, passages: Sequence[str], or_erased: bool = False) -> list[Said]:
    found = draft.passages(passages)
    for own, word in found:
        if word.retracted:
            fix = (
                f"Correct passage {word.merged_into[:8]}, which it is part of"
                if word.merged_into
                else "Undo that first"
            )
            raise RiverlensError(f"Passage {own.passage[:8]} has been retracted. {fix}.")
        if word.erased and not or_erased:
            raise RiverlensError(f"The vessel of passage {own.passage[:8]} was deleted, so it can only be retracted.")
    return found


def _vessel_for(draft: Draft, mmsi: int | None, name: str | None) -> Vessel:
    """The one with that MMSI, or else a new one."""
    store = draft.store
    if mmsi and (owner := store.vessels.owner(mmsi)):
        vessel = draft.vessel(owner)
        if name and name != store.vessels.name_of(vessel):
            raise RiverlensError(
                f"MMSI {mmsi} is known here, as {_title(draft, vessel)}. Leave out the name, or rename that vessel."
            )
        return vessel
    # A restored store counts its corrections again from the backup's.
    unnumbered = store.derive_id("split", store.id, draft.number)
    vessel = Vessel(id=store.vessel_id(mmsi) if mmsi else unnumbered, mmsi=mmsi, name=name)
    draft.put(vessel.id, vessel)
    return vessel


def _release(draft: Draft, vessel: Vessel) -> None:
    """Frees the vessel's new MMSI from one that has no passage, as a link that was dropped leaves behind."""
    if vessel.mmsi is None or (owner := draft.store.vessels.owner(vessel.mmsi)) in (None, vessel.id):
        return
    assert owner
    if draft.store.vessels.in_log(owner):
        title = _title(draft, draft.vessel(owner))
        raise RiverlensError(f"That MMSI belongs to {title}. Merge the two vessels, or clear the other's MMSI first.")
    draft.touch(owner)


def _assign(draft: Draft, passages: Sequence[Said], vessel: Vessel, label: str | None) -> None:
    for said in passages:
        identity = _as(draft, vessel, said.identity).model_copy(update={"confidence": 1.0})
        word = relabelled(said.word, draft.store.vessels.get(said.vessel), vessel)
        word = word.but(identity=identity, sure=True, borrowed=False, label=label or vessel.label or word.label)
        draft.say(said, word)
    draft.move_filed("passage", names := [said.own.passage for said in passages], vessel.id)
    draft.to_file.update(names)
    draft.vouched.add(vessel.id)


def _restate(draft: Draft, passages: Sequence[Said], old: Vessel, new: Vessel) -> None:
    """What is said of a vessel does not make a guess at one of its passages sure, so it files no picture."""
    retyped, renamed = old.label != new.label, (old.id, old.mmsi, old.name) != (new.id, new.mmsi, new.name)
    identities: dict[tuple[int | None, float | None], Identity] = {}
    for said in passages:
        changes, now, flagged = dict[str, object](), said.identity, said.borrowed
        if retyped:
            changes["label"] = new.label
        if renamed and flagged and now.mmsi not in new.mmsis:  # it had borrowed that MMSI, which the log goes on saying
            changes["identity"] = _by_operator(now).model_copy(update={"vessel": new.id})
        elif renamed:
            if (key := (now.mmsi, now.confidence)) not in identities:
                identities[key] = _as(draft, new, now)
            changes |= {"identity": identities[key], "borrowed": False if flagged else said.word.borrowed}
        draft.say(said, said.word.but(**changes))
    draft.vouched.add(new.id)


def _as(draft: Draft, vessel: Vessel, was: Identity) -> Identity:
    """A passage keeps the MMSI that it had, if that is one of the vessel's."""
    ship = draft.store.particulars(mmsi := was.mmsi if was.mmsi in vessel.mmsis else vessel.mmsi)
    name = vessel.name or ship.name
    return Identity(vessel=vessel.id, mmsi=mmsi, eni=ship.eni, name=name, source="operator", confidence=was.confidence)


def _by_operator(identity: Identity) -> Identity:
    return identity.model_copy(update={"source": "operator"})


def _face(vessel: Vessel) -> object:
    """What its passages show of it."""
    return vessel.mmsi, vessel.name, vessel.label


def _title(draft: Draft, vessel: Vessel) -> str:
    parts = draft.store.vessels.name_of(vessel), vessel.mmsi and f"MMSI {vessel.mmsi}"
    return ", ".join(part for part in parts if part) or f"vessel {vessel.id[:8]}"
