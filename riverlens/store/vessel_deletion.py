"""The transaction that deletes a vessel. `erasure` then removes its files and redacts older rows in batches."""

import json
import sqlite3
from collections.abc import Iterable, Sequence

from riverlens.core.events import Identity
from riverlens.core.words import anonymous
from riverlens.store.database import fold
from riverlens.store.draft import Draft
from riverlens.store.erasure import doom, ids_of, passages_to_erase
from riverlens.store.redaction import Redaction, exclude_names
from riverlens.store.store import Store
from riverlens.store.vessels import Vessel

_IN_LIST = "IN (SELECT value FROM json_each(?))"


def delete_vessels(
    draft: Draft,
    vessels: Sequence[Vessel],
    note: str = "",
    extra_passages: Iterable[str] = (),
    extra_mmsis: Iterable[int] = (),
) -> str:
    """Delete `vessels` within `draft`, and return the correction's reason.

    `extra_passages` and `extra_mmsis` are known to be theirs from a later state of the store.
    """
    store = draft.store
    draft.journals = False
    vessel_ids = [vessel_id for vessel in vessels for vessel_id in ids_of(store.database, vessel.id)]
    mmsis = [*(mmsi for vessel in vessels for mmsi in vessel.mmsis), *extra_mmsis]
    passages = list(dict.fromkeys([*passages_to_erase(store.database, vessel_ids, mmsis), *extra_passages]))
    redaction = _build_redaction(store, vessels, vessel_ids, mmsis, passages)
    for said in draft.passages(passages):
        absorbed = tuple(map(anonymous, said.word.absorbed))
        draft.say(said, said.word.but(identity=Identity(source="operator"), sure=False, absorbed=absorbed, erased=True))
    _redact_other_passages(draft, redaction, set(passages))
    draft.move_filed("vessel", vessel_ids, None)
    draft.unfile(passages)
    for vessel in vessels:
        draft.put(vessel.id, None)
    doom(store.database, redaction, passages)
    add_tombstones(draft, [*vessel_ids, *map(store.derive_mmsi_tombstone, redaction.mmsis)])
    # In this note, a name that another vessel has too means the deleted one.
    longer_names = exclude_names(redaction.kept_names, redaction.names)
    note = Redaction(mmsis=redaction.mmsis, names=redaction.names, kept_names=longer_names).redact_note(note)
    return "an operator deleted its vessel, with the pictures" + (f": {note}" if note else "")


def add_tombstones(draft: Draft, tombstones: Iterable[str]) -> None:
    """Journal each id as that of a deleted vessel, with no other field."""
    draft.touched |= {tombstone: Vessel(id=tombstone) for tombstone in tombstones}


def _redact_other_passages(draft: Draft, redaction: Redaction, erased_passages: set[str]) -> None:
    """Give a new event to each passage that is in view, borrowed the MMSI, or has the name in its latest reason.

    A hub and other subscribers then replace their copy too.
    """
    database = draft.store.database
    database.create_function(
        "is_redacted", 1, lambda reason: bool(reason) and redaction.redact_reason(reason) != reason
    )
    rows = database.execute(
        "SELECT DISTINCT passages.id FROM amended_passages JOIN passages ON passages.id = passage "
        "JOIN events ON events.id = latest WHERE correction IN (SELECT id FROM corrections WHERE is_redacted(reason)) "
        "AND is_redacted(json_extract(payload, '$.reason'))"
    )
    passages_with_reason = {passage for (passage,) in rows}
    rows = database.execute(
        f"SELECT passage FROM summaries WHERE mmsi {_IN_LIST} UNION SELECT id FROM passages WHERE open",
        (json.dumps([*redaction.mmsis]),),
    )
    passages = passages_with_reason | {passage for (passage,) in rows}
    for said in draft.passages(sorted(passages - erased_passages)):
        own = redaction.redact_value(said.own)
        override = redaction.redact_value(said.word)
        if said.identity.mmsi in redaction.mmsis:  # or a ship in view would get the MMSI again in the next frame
            identity = redaction.redact_value(said.identity).model_copy(update={"source": "operator"})
            override = override.but(identity=identity, borrowed=said.borrowed)
        if (own, override) != said or own.passage in passages_with_reason:
            draft.reasons[own.passage] = "an operator deleted another vessel, which this passage had mentioned"
            draft.say(said, override, own)


def _build_redaction(
    store: Store, vessels: Sequence[Vessel], vessel_ids: list[str], mmsis: list[int], passages: list[str]
) -> Redaction:
    """Collect the present and former names and MMSIs. A former MMSI that another ship now has stays that ship's."""
    database = store.database
    versions = [*vessels, *_list_journalled_versions(database, vessel_ids)]
    former_mmsis = {mmsi for version in versions for mmsi in version.mmsis} - {*mmsis}
    all_mmsis = {*mmsis, *(mmsi for mmsi in former_mmsis if not _is_mmsi_in_use(store, mmsi, passages))}
    names = {version.name for version in versions}
    for static_data in map(store.particulars, all_mmsis):
        names |= {static_data.name, static_data.eni}
    identity_rows = database.execute(
        "SELECT DISTINCT json_extract(payload, '$.identity.vessel', '$.identity.mmsi', '$.identity.name', "
        f"'$.identity.eni') FROM events WHERE json_extract(payload, '$.passage') {_IN_LIST}",
        (json.dumps(passages),),
    )
    for vessel_id, mmsi, *texts in (json.loads(row) for (row,) in identity_rows):
        if vessel_id in vessel_ids or mmsi in all_mmsis:
            names.update(texts)
    known_names = frozenset(filter(None, names))
    return Redaction(
        vessels=frozenset(vessel_ids),
        mmsis=frozenset(all_mmsis),
        names=known_names,
        kept_names=_find_kept_names(database, vessel_ids, all_mmsis, known_names),
    )


def _find_kept_names(
    database: sqlite3.Connection, vessel_ids: list[str], mmsis: set[int], names: frozenset[str]
) -> frozenset[str]:
    """Return the other ships' names that contain one of `names`. A former name counts only if it is a longer one."""
    vessels_parameter = json.dumps(vessel_ids)
    current_rows = database.execute(
        f"SELECT name FROM vessels WHERE id NOT {_IN_LIST} "
        f"UNION SELECT json_extract(fields, '$.name') FROM particulars WHERE mmsi NOT {_IN_LIST}",
        (vessels_parameter, json.dumps([*mmsis])),
    )
    former_rows = database.execute(
        "SELECT DISTINCT json_extract(later, '$.name') FROM amended_vessels WHERE vessel IN (SELECT id FROM vessels) "
        f"AND vessel NOT {_IN_LIST}",
        (vessels_parameter,),
    )
    other_names = {name for (name,) in current_rows if name}
    other_names |= exclude_names((name for (name,) in former_rows if name), names)
    folded_names = set(map(fold, names))
    return frozenset(other for other in other_names if any(name in fold(other) for name in folded_names))


def _list_journalled_versions(database: sqlite3.Connection, vessel_ids: list[str]) -> list[Vessel]:
    rows = database.execute(
        f"SELECT earlier, later FROM amended_vessels WHERE vessel {_IN_LIST}", (json.dumps(vessel_ids),)
    )
    return [Vessel.model_validate_json(text) for row in rows for text in row if text]


def _is_mmsi_in_use(store: Store, mmsi: int, erased_passages: list[str]) -> bool:
    query = f"SELECT 1 FROM summaries WHERE mmsi = ? AND passage NOT {_IN_LIST}"
    return bool(
        store.vessels.owner(mmsi) or store.database.execute(query, (mmsi, json.dumps(erased_passages))).fetchone()
    )
