"""How a station did in a period, read from one snapshot of its store."""

import json
import math
import sqlite3
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime, time, timedelta, tzinfo

from riverlens.core.blindness import DEGRADED_REASONS, Notice, Stretch, covered_s, stretches, within
from riverlens.core.clock import EARLIEST_SET_CLOCK, iso, parse_time
from riverlens.core.errors import RiverlensError
from riverlens.core.events import Value
from riverlens.core.site import Site
from riverlens.store.census import usage_of
from riverlens.store.database import connect, recall
from riverlens.store.diary import Hour, PoseNote, hours
from riverlens.store.files import FILE_NAME, size_of
from riverlens.store.lock import is_held
from riverlens.store.outbox import Outbox
from riverlens.store.query import summaries_of

_POSE_KEYS = ("heading_deg", "pitch_deg", "roll_deg", "hfov_deg", "height_m")


class Uptime(Value):
    since: str
    until: str
    """The part of the period from the station's first run to now."""
    period_s: float
    up_s: float
    seeing_s: float
    share: float


class BlindSpell(Value):
    reason: str
    started: str
    ended: str | None
    duration_s: float


class Blind(Value):
    total_s: float
    not_seeing_s: float
    """The part of `total_s` in which ships could not be seen."""
    degraded_s: float
    """The part in which names or times may be missing. It may overlap `not_seeing_s`."""
    by_reason_s: dict[str, float]
    spells: list[BlindSpell]


class Drift(Value):
    first: PoseNote
    last: PoseNote
    change: dict[str, float]
    heading_range_deg: float
    moved: list[str]


class Counts(Value):
    passages: int
    vessels: int
    retracted: int
    crossings: dict[str, dict[str, int]]
    """By line and direction."""
    types: dict[str, int]
    ais: dict[str, int]
    flags: dict[str, int]
    days: dict[str, int]


class Disk(Value):
    used_bytes: int
    database_bytes: int
    images_bytes: int
    frames_bytes: int
    free_bytes: int
    quota_bytes: int
    min_free_bytes: int
    growth_bytes: int | None


class Report(Value):
    station: str
    since: str | None
    until: str
    running: bool
    uptime: Uptime | None
    blind: Blind
    drift: Drift | None
    counts: Counts
    disk: Disk
    bytes_sent: int
    outbox: int


def report(site: Site, since: float | None, until: float | None, now: float) -> Report:
    folder, zone = site.station.data_dir, site.station.zone
    if since is not None and since >= (now if until is None else until):
        raise RiverlensError("The period ends before it begins. Give a --since that is before --until, and past.")
    if not size_of(folder / FILE_NAME):
        raise RiverlensError(f"There is no store in {folder}. Check station.data_dir, or let the station run.")
    first, last = -math.inf if since is None else since, math.inf if until is None else until
    bounds = {"since": "" if since is None else iso(since), "until": "~" if until is None else iso(until)}
    with closing(connect(folder, read_only=True)) as database:
        database.execute("BEGIN")
        noted, last_seen = hours(database), _last_seen(database)
        running = last_seen is not None and is_held(folder)
        spells = within(stretches(_notices(database), last_seen, running, now), first, last)
        born = math.inf if last_seen is None else _first_run(database, noted, last_seen)
        counts, outbox = _counts(database, bounds, zone), Outbox(database).depth()
    # A note from a wrong clock has no place in the order.
    dated = [hour for hour in noted if iso(EARLIEST_SET_CLOCK) <= hour.first <= iso(now)]
    return Report(
        station=site.station.id,
        since=bounds["since"] or None,
        until=iso(now if until is None else until),
        running=running,
        uptime=_uptime(spells, max(first, born), min(last, now)),
        blind=_blind(spells),
        drift=_drift([hour.pose for hour in dated if hour.pose], **bounds),
        counts=counts,
        disk=_disk(site, _between(dated, **bounds)),
        bytes_sent=sum(hour.bytes_sent for hour in _between(noted, **bounds)),
        outbox=outbox,
    )


def _between(noted: Sequence[Hour], since: str, until: str) -> list[Hour]:
    return [hour for hour in noted if since <= hour.first < until]


def _last_seen(database: sqlite3.Connection) -> float | None:
    alive = recall(database, "alive")
    return alive and (alive.get("dated") or alive["time"])


def _first_run(database: sqlite3.Connection, noted: Sequence[Hour], last_seen: float) -> float:
    times = database.execute(
        "SELECT json_extract(payload, '$.time') AS time FROM events "
        "WHERE json_extract(payload, '$.mode') = 'live' AND time >= ? ORDER BY id LIMIT 1",
        (earliest := iso(EARLIEST_SET_CLOCK),),
    ).fetchone()
    known = [*(times or ()), *(hour.first for hour in noted), iso(last_seen)]
    return parse_time(first) if (first := min((text for text in known if text >= earliest), default=None)) else math.inf


def _notices(database: sqlite3.Connection) -> list[Notice]:
    rows = database.execute("SELECT payload FROM events WHERE topic = 'coverage' ORDER BY seq")
    return [
        Notice(
            parse_time(event["time"]),
            event["mode"] == "live",
            event["reason"],
            parse_time(event["started"]),
            event["ended"] and parse_time(event["ended"]),
        )
        for event in (json.loads(payload) for (payload,) in rows)
    ]


def _uptime(spells: Sequence[Stretch], since: float, until: float) -> Uptime | None:
    if until <= since:
        return None
    spells, period_s = within(spells, since, until), round(until - since, 3)
    up_s = round(period_s - covered_s(spell for spell in spells if spell.reason == "downtime"), 3)
    seeing_s = round(period_s - covered_s(spell for spell in spells if spell.reason not in DEGRADED_REASONS), 3)
    share = round(up_s / (until - since), 6)
    return Uptime(since=iso(since), until=iso(until), period_s=period_s, up_s=up_s, seeing_s=seeing_s, share=share)


def _blind(spells: Sequence[Stretch]) -> Blind:
    totals = {name: covered_s(item for item in spells if item.reason == name) for name in {s.reason for s in spells}}
    return Blind(
        total_s=covered_s(spells),
        not_seeing_s=covered_s(spell for spell in spells if spell.reason not in DEGRADED_REASONS),
        degraded_s=covered_s(spell for spell in spells if spell.reason in DEGRADED_REASONS),
        by_reason_s=dict(sorted(totals.items(), key=lambda item: (-item[1], item[0]))),
        spells=[
            BlindSpell(
                reason=reason,
                started=iso(started),
                ended=None if goes_on else iso(ended),
                duration_s=round(ended - started, 3),
            )
            for started, ended, reason, goes_on in spells
        ],
    )


def _drift(poses: Sequence[PoseNote], since: str, until: str) -> Drift | None:
    """From the pose that the period began with."""
    if not (own := [pose for pose in poses if since <= pose.time < until]):
        return None
    own[:0] = [pose for pose in poses if pose.time < since][-1:]
    changes = [{key: getattr(pose, key) - getattr(own[0], key) for key in _POSE_KEYS} for pose in own]
    turns = [(change["heading_deg"] + 180) % 360 - 180 for change in changes]
    return Drift(
        first=own[0],
        last=own[-1],
        change={key: round(value, 2) for key, value in (changes[-1] | {"heading_deg": turns[-1]}).items()},
        heading_range_deg=round(max(turns) - min(turns), 2),
        moved=sorted({pose.moved for pose in poses if pose.moved and since <= pose.moved < until}),
    )


def _counts(database: sqlite3.Connection, bounds: dict[str, str], zone: tzinfo) -> Counts:
    """A passage counts when it started, and a crossing when it was made."""
    table = summaries_of(database)
    rows = database.execute(
        f"SELECT started, vessel, label, ais, flags, retracted FROM {table} "
        "WHERE started >= :since AND started < :until ORDER BY started",
        bounds,
    ).fetchall()
    starts, vessels, labels, states, flag_lists = ([row[n] for row in rows if not row[-1]] for n in range(5))
    flags, crossings = Counter[str](), dict[str, dict[str, int]]()
    for names, count in Counter(flag_lists).items():
        flags.update(dict.fromkeys(json.loads(names), count))
    for line, direction, count in database.execute(
        "SELECT json_extract(value, '$.line'), json_extract(value, '$.direction'), count(*) "
        f"FROM {table} CROSS JOIN events ON events.id = latest CROSS JOIN json_each(payload, '$.crossings') "
        "WHERE NOT retracted AND started < :until "
        "AND json_extract(value, '$.time') >= :since AND json_extract(value, '$.time') < :until GROUP BY 1, 2",
        bounds,
    ):
        crossings.setdefault(line, {})[direction] = count
    return Counts(
        passages=len(starts),
        vessels=len(set(vessels) - {None}),
        retracted=len(rows) - len(starts),
        crossings=crossings,
        types=dict(Counter(labels).most_common()),
        ais=dict(Counter(states).most_common()),
        flags=dict(flags.most_common()),
        days=_days(starts, zone),
    )


def _days(starts: Sequence[str], zone: tzinfo) -> dict[str, int]:
    """Those that have any."""
    days, first = {}, 0
    while first < len(starts):
        day = datetime.fromtimestamp(parse_time(starts[first]), zone).date()
        midnight = iso(datetime.combine(day + timedelta(1), time(), zone).timestamp())
        beyond = bisect_left(starts, midnight, first + 1)
        days[day.isoformat()], first = beyond - first, beyond
    return days


def _disk(site: Site, noted: Sequence[Hour]) -> Disk:
    usage, sizes = usage_of(site.station.data_dir), [hour.used_bytes for hour in noted if hour.used_bytes]
    return Disk(
        used_bytes=usage.used,
        database_bytes=usage.database,
        images_bytes=usage.images,
        frames_bytes=usage.frames,
        free_bytes=usage.free,
        quota_bytes=round(site.store.quota_gb * 1e9),
        min_free_bytes=round(site.store.min_free_gb * 1e9),
        growth_bytes=sizes[-1] - sizes[0] if len(sizes) > 1 else None,
    )
