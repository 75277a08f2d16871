"""A station that is killed, or stopped, at any moment."""

import random
import sqlite3
import time
from contextlib import closing

import pytest

from riverlens.core.clock import parse_time
from tests.faults.rig import Rig, busy_river
from tests.servers import rows_of

KILLS_PER_SHIP = 5
"""Every fifth process runs until it has seen a ship."""


def stored(rig, query):
    with closing(sqlite3.connect(rig.folder / "data/riverlens.sqlite")) as database:
        return database.execute(query).fetchall()


def await_a_write(rig, most_s):
    """Returns just as the station begins to write."""
    journal, deadline = rig.folder / "data/riverlens.sqlite-wal", time.monotonic() + most_s
    before = journal.exists() and journal.stat().st_mtime_ns
    while time.monotonic() < deadline and before == (journal.exists() and journal.stat().st_mtime_ns):
        time.sleep(0.0005)


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("kill_count", [KILLS_PER_SHIP, pytest.param(50, marks=pytest.mark.long)])
def test_kills_lose_no_event_leave_no_passage_open_and_count_no_crossing_twice(tmp_path, kill_count):
    chance = random.Random(9)
    with Rig(tmp_path, busy_river()) as rig:
        for kill_index in range(kill_count):
            with rig.station() as station:
                if kill_index % KILLS_PER_SHIP == KILLS_PER_SHIP - 1:
                    rig.wait_for_a_ship()
                elif kill_index % 3:
                    rig.wait(lambda: "runs on" in rig.log.read_text())
                time.sleep(chance.uniform(0, 3))
                await_a_write(rig, chance.choice((0, 2)))
                assert station.poll() is None, rig.log.read_text()
                station.kill()
        with rig.station() as station:
            rig.wait_for_a_ship()
        assert station.returncode == 0

        assert stored(rig, "PRAGMA integrity_check") == [("ok",)] and not stored(rig, "PRAGMA foreign_key_check")
        events = set(stored(rig, "SELECT topic, seq, json_extract(payload, '$.id') FROM events"))
        with rig.station():
            rig.wait(
                lambda: (
                    events
                    <= {
                        (name, item["seq"], item["id"])
                        for name in ("passages", "coverage")
                        for item in rig.received[name]
                    }
                )
            )
        rig.wait(lambda: rig.received["status"][-1] == b"stopped")

    for (image,) in stored(rig, "SELECT image FROM close_ups"):
        assert (tmp_path / "data/images" / image).read_bytes().endswith(b"\xff\xd9")
    for topic in "passages", "coverage":
        numbers = list(dict.fromkeys(event["seq"] for event in rig.received[topic]))
        assert numbers == list(range(1, len(numbers) + 1))
        assert len({event["id"] for event in rig.received[topic]}) == len(numbers)
    log = rows_of("passages", rig.site)
    assert {event["event"] for event in log} == {"passage.ended"}
    assert sum(event["outcome"] == "interrupted" for event in log) >= max(1, kill_count // 10)
    assert all(event["started"] <= event["time"] for event in log)
    crossed = rig.ships_that_crossed()
    assert len(crossed) == len(set(crossed))
    gaps = [(parse_time(spell["started"]), parse_time(spell["ended"])) for spell in rig.spells("downtime")]
    assert len(set(gaps)) >= kill_count // 2 and all(started <= ended for started, ended in gaps)


def test_a_crossing_made_just_before_a_kill_is_counted_once(tmp_path):
    with Rig(tmp_path, busy_river(gap_s=30)) as rig:
        with rig.station() as station:
            rig.wait_for_a_ship()
            rig.wait(lambda: stored(rig, "SELECT 1 FROM meta WHERE key = 'crossings' AND value LIKE '%middle%'"))
            station.kill()
        with rig.station():
            ended = rig.wait_for_new(lambda event: event["outcome"] == "interrupted" and event["crossings"])
            rig.wait_for_new(lambda event: event["event"] == "passage.ended" and event["passage"] != ended["passage"])
        crossed = rig.ships_that_crossed()
    assert crossed and len(crossed) == len(set(crossed))
