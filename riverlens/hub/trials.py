"""The fleet's threshold, from its own trials across stations."""

import math
from collections import Counter

from riverlens.core.fleet import CropKind
from riverlens.hub.database import Connection, one
from riverlens.hub.whereabouts import Stay
from riverlens.identity.levels import STRANGER_TRIALS, TRIALS_KEPT, TRIALS_OF_ONE_VESSEL, Levels, Trial, levels_from

_RECALLED = 5 * TRIALS_KEPT
"""The latest trials, among which those that count are chosen."""


def levels_at(
    connection: Connection, model: str, crop_kind: CropKind | None, time: float, threshold: float | None
) -> Levels:
    """From the trials of `crop_kind` before `time`. A `threshold` that is given stands."""
    rows = connection.execute(
        "SELECT tried, stranger FROM lookups WHERE tried IS NOT NULL AND model = %s AND ended < %s "
        "AND crop_kind IS NOT DISTINCT FROM %s ORDER BY ended DESC, station, passage LIMIT %s",
        (model, time, crop_kind, _RECALLED if threshold is None else 0),
    )
    trials, of_ship = [], Counter[str]()
    for ship, stranger in rows.fetchall():
        if stranger is not None and of_ship[ship] < TRIALS_OF_ONE_VESSEL:
            of_ship[ship] += 1
            trials.append(Trial(stranger, None, None))
    # The earlier half were made on a much smaller gallery, with fewer look-alikes.
    return levels_from(trials[: min(max(len(trials) // 2, STRANGER_TRIALS), TRIALS_KEPT)], threshold)


def standing(connection: Connection) -> dict[str, Levels]:
    """By model key, what the trials so far have shown of the crop kind that is commonest among the latest."""
    rows = connection.execute("SELECT DISTINCT model FROM lookups WHERE tried IS NOT NULL ORDER BY model")
    query = (
        "SELECT crop_kind FROM (SELECT crop_kind FROM lookups WHERE tried IS NOT NULL AND model = %s "
        f"ORDER BY ended DESC LIMIT {STRANGER_TRIALS}) latest GROUP BY crop_kind ORDER BY count(*) DESC, crop_kind"
    )
    return {
        model: levels_at(connection, model, one(connection, query, [model]), math.inf, None)
        for (model,) in rows.fetchall()
    }


def retry_after(connection: Connection, trial: Stay) -> None:
    """Call it when a trial has come, gone or changed. The passages whose threshold it bears on are looked up again."""
    later = "model = %(model)s AND crop_kind IS NOT DISTINCT FROM %(crop_kind)s AND ended > %(ended)s"
    connection.execute(
        "UPDATE lookups SET due = true WHERE (SELECT threshold FROM hub) IS NULL "
        f"AND NOT due AND tried IS NULL AND {later} "
        f"AND ended <= coalesce((SELECT ended FROM lookups WHERE tried IS NOT NULL AND {later} "
        f"ORDER BY ended OFFSET {_RECALLED} LIMIT 1), 'infinity')",
        trial._asdict(),
    )
