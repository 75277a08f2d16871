"""Names a passage from what other stations had learned by its end.

Nothing depends on when a message arrived: a lookup is made again whenever something that it went by has changed.
One connection at a time may do this work.
"""

from collections.abc import Sequence

from riverlens.core.clock import iso
from riverlens.core.events import Candidate, Origin
from riverlens.core.measurement import combine_measurements
from riverlens.hub.answers import answer
from riverlens.hub.database import Connection, one, put
from riverlens.hub.search import Found, Scope, Shortlist, shortlist, vectors_of
from riverlens.hub.stays import NEAR, doubt_names, follow_news, stay_at, stays_where
from riverlens.hub.trials import levels_at, retry_after
from riverlens.hub.whereabouts import HORIZON_S, Stay, rules_out
from riverlens.identity.decision import (
    LOOKED_UP,
    Like,
    by_looks,
    candidates_of,
    find_length_conflicts,
    select_impostors,
    stands_out,
)
from riverlens.identity.history import PASSAGES_RECALLED, History


def use_threshold(connection: Connection, threshold: float | None) -> None:
    """None leaves it to the trials. After a change every passage is decided again."""
    with connection.transaction():
        if connection.execute(
            "UPDATE hub SET threshold = %s WHERE threshold IS DISTINCT FROM %s", [threshold] * 2
        ).rowcount:
            connection.execute("UPDATE lookups SET due = true WHERE tried IS NULL")


def step(connection: Connection) -> bool:
    """Does one piece of the work, in one transaction. Returns whether there was any."""
    with connection.transaction():
        return follow_news(connection) or _look_up_next(connection)


def settle(connection: Connection, threshold: float | None = None) -> None:
    use_threshold(connection, threshold)
    while step(connection):
        pass


def _look_up_next(connection: Connection) -> bool:
    """Oldest first, as thresholds come from earlier trials. But today's do not wait for a backlog."""
    due = "SELECT station, passage, tried, stranger, best FROM lookups WHERE due"
    row = connection.execute(
        f"({due} AND ended > extract(epoch FROM now())::float8 - {HORIZON_S} ORDER BY ended LIMIT 1) "
        f"UNION ALL ({due} ORDER BY ended LIMIT 1) LIMIT 1"
    ).fetchone()
    if not row:
        return False
    station, passage, tried, earlier_stranger, earlier_best = row
    stay, vectors = stay_at(connection, (station, passage)), vectors_of(connection, station, passage)
    assert stay and stay.model
    result: dict[str, object] = {"station": station, "passage": passage, "ended": stay.ended, "model": stay.model}
    listed = Shortlist([], [], "", 0)
    if vectors and stay.model.endswith(f"/{len(vectors[0])}"):  # or else a later sighting has come, with its news
        listed = shortlist(connection, stay.model, vectors, Scope(stay.ended, station, tried or ""))
        result |= {"signs": listed.signs, "reach": listed.reach, "ships": listed.ships}
    found = listed.ranked()[:LOOKED_UP]
    likes = [_like(connection, hull, stay.ended) for hull in found]
    if tried:
        result["stranger"] = listed.compute_peak_likeness({like.candidate.vessel for like in select_impostors(likes)})
        if result["stranger"] != earlier_stranger:
            retry_after(connection, stay)
    else:
        result |= _decide(connection, stay, found, likes, earlier_best)
    put(connection, "lookups", result | {"due": False})
    answer(connection, stay.key)
    return True


def _like(connection: Connection, hull: Found, before: float) -> Like:
    recent = stays_where(
        connection,
        "ship = %s AND started < %s ORDER BY ended DESC, station, passage LIMIT %s",
        (hull.ship, before, PASSAGES_RECALLED),
    )
    name = next((stay.name for stay in recent if stay.name), None)
    lengths_m = [length for stay in recent if (length := stay.measured_length)]
    candidate = Candidate(vessel=hull.ship, mmsi=recent[0].mmsi, name=name, likeness=hull.likeness)
    return Like(candidate, History(combine_measurements(lengths_m)))


def _decide(
    connection: Connection, stay: Stay, found: Sequence[Found], likes: Sequence[Like], earlier_best: str | None
) -> dict[str, object]:
    assert stay.model
    configured_threshold = one(connection, "SELECT threshold FROM hub")
    threshold = levels_at(connection, stay.model, stay.crop_kind, stay.ended, configured_threshold).threshold
    candidates = candidates_of(likes, stay.measured_length)
    best = hull.vessel if (hull := stands_out(candidates, threshold)) else None
    if best != earlier_best:
        doubt_names(connection, stay, (best, earlier_best))
    excluded = find_length_conflicts(likes, stay.measured_length)
    if best and _is_away(connection, best, stay):
        excluded.add(best)
    identity = by_looks(candidates, threshold, excluded)
    for lesson in found:
        if lesson.ship == identity.vessel:
            origin = Origin(station=lesson.station, passage=lesson.passage, time=iso(lesson.started))
            identity = identity.model_copy(update={"origin": origin})
    return {"best": best, "identity": identity.to_json(), "threshold": threshold}


def _is_away(connection: Connection, ship: str, here: Stay) -> bool:
    """Two silent hulls that would both be named so rule each other out, as a sure passage does."""
    given = here._asdict() | {"ship": ship}
    alike = (
        "(station, passage) IN "
        f"(SELECT station, passage FROM lookups WHERE best = %(ship)s AND ended > %(started)s - {HORIZON_S})"
    )
    known = (
        stay for test in ("ship = %(ship)s", alike) for stay in stays_where(connection, f"{test} AND {NEAR}", given)
    )
    return any(rules_out(stay, here) for stay in known if stay.key != here.key)
