"""What `riverlens report` says of a period."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from riverlens.cli.report_text import report_lines
from riverlens.core.clock import iso, parse_time
from riverlens.core.site_file import load_site
from riverlens.store import diary
from riverlens.store.database import sole_writer
from riverlens.store.report import report
from riverlens.tracking.coverage import Spell
from tests.daemon.office import Office
from tests.scene import START, TEACHERS, Scene, event, river_of
from tests.servers import refusal, riverlens, rows_of
from tests.store.keep import ANNA, BERTA, caretaker_of, settle, site_file
from tests.store.test_format_2 import old  # noqa: F401

HOUR = 3600


@pytest.fixture
def office(tmp_path):
    """It first ran at START. Times are in hours from then."""
    with closing(Office(tmp_path / "data")) as office:
        office.site_file = site_file(tmp_path, more='timezone = "Europe/Paris"')
        diary.note(office.store, START, 0, None, None)
        yield office


def at(hours):
    return None if hours is None else START + hours * HOUR


def spell(office, reason, started, ended=None, said=None):
    office.station.logbook.write_spell(Spell(reason, at(started), at(ended)), at(said or ended or started))


def reported(office, since=None, until=None, now=100, alive=None):
    office.store.remember("alive", {"time": at(alive or now), "spells": {}})
    return report(load_site(office.site_file), at(since), at(until), at(now))


def blind_hours(found):
    return found.blind.total_s / HOUR, {name: total / HOUR for name, total in found.blind.by_reason_s.items()}


def test_spells_are_cut_to_the_period_and_overlaps_count_once(office):
    for reason, started, ended in (
        ("darkness", 8, 14),
        ("lost_video", 12, 16),
        ("lost_video", 13, 17),
        ("lost_ais", 18, 19),
    ):
        spell(office, reason, started, ended)
    spell(office, "downtime", 28, 40)
    found = reported(office, 10, 30)
    assert blind_hours(found) == (10, {"lost_video": 5, "darkness": 4, "downtime": 2, "lost_ais": 1})
    assert (found.uptime.share, found.uptime.seeing_s / HOUR, len(found.blind.spells)) == (0.9, 11, 4)


def test_an_open_spell_lasts_until_now_or_until_the_station_stopped(office):
    spell(office, "lost_video", 90)
    with sole_writer(office.folder):
        running = reported(office, alive=99)
    stopped = reported(office, until=200, alive=95)
    assert (running.running, blind_hours(running), running.uptime.share) == (True, (10, {"lost_video": 10}), 1)
    assert (stopped.running, stopped.uptime.share) == (False, 0.95)
    assert [(item.reason, item.ended) for item in stopped.blind.spells] == [
        ("lost_video", iso(at(95))),
        ("downtime", None),
    ]


def test_a_spell_that_a_killed_run_never_ended_stops_with_that_run(office):
    spell(office, "darkness", 10)
    spell(office, "downtime", 12, 13)
    assert blind_hours(reported(office)) == (3, {"darkness": 2, "downtime": 1})


def test_the_time_before_the_first_run_is_no_downtime(office):
    assert reported(office, -1000).uptime.period_s == 100 * HOUR
    assert reported(office, -1000, -500).uptime is None


def test_a_clock_in_1970_or_far_ahead_blinds_no_other_time(office):
    spell(office, "darkness", 1, 2)
    spell(office, "downtime", 10, -START / HOUR + 1)
    spell(office, "unset_clock", -START / HOUR + 1, 12)
    spell(office, "clock_step", 20, 600_000)
    spell(office, "clock_step", 21, 21)
    assert blind_hours(reported(office)) == (4, {"unset_clock": 2, "darkness": 1, "clock_step": 1})


def test_a_passage_counts_when_it_started_and_a_crossing_when_it_was_made(office):
    def crossings(*made):
        return [{"line": line, "direction": way, "time": iso(at(hours))} for line, way, hours in made]

    office.passes(1, ANNA, flags=["moored"], crossings=crossings(("bridge", "up", 1), ("bridge", "down", 5)))
    office.passes(
        2, BERTA, ais="linked", type={"label": "tug"}, crossings=crossings(("lock", "up", 2), ("lock", "up", 9))
    )
    office.passes(3, flags=["convoy", "no_close_up"], filed=False)
    office.correct("not_a_ship", passages=[office.passes(4, ANNA, crossings=crossings(("bridge", "up", 4)))])
    assert reported(office, 2, 6).counts.model_dump() == {
        "passages": 2,
        "vessels": 1,
        "retracted": 1,
        "crossings": {"bridge": {"down": 1}, "lock": {"up": 1}},
        "types": {"tug": 1, "unknown": 1},
        "ais": {"linked": 1, "silent": 1},
        "flags": {"convoy": 1, "no_close_up": 1},
        "days": {"2026-06-01": 2},
    }


def test_the_day_on_which_the_clocks_go_back_has_25_hours(office):
    for time in "2026-10-24T21:59Z", "2026-10-24T22:00Z", "2026-10-25T22:59Z", "2026-10-25T23:00Z":
        office.store.record(event(time, "passage.ended", started=iso(parse_time(time))))
    assert reported(office, now=9000).counts.days == {"2026-10-24": 1, "2026-10-25": 2, "2026-10-26": 1}
    (day,) = rows_of("report", office.site_file, "--since", "2026-10-25", "--until", "2026-10-26")
    assert (parse_time(day["until"]) - parse_time(day["since"]), day["counts"]["passages"]) == (25 * HOUR, 2)


def test_bytes_sent_add_up_across_restarts_and_fall_in_their_own_hour(office):
    for first in 0, 2:
        caretaker = caretaker_of(office.station)
        for minute in range(90):
            caretaker.step(at(first + minute / 60), 10 * (minute + 1))
        caretaker.finish(at(first + 1.5), 1000)
    assert [reported(office, *period).bytes_sent for period in ((0, 1), (1, 2), (0, 9))] == [610, 390, 2000]


def test_drift_is_from_the_pose_that_the_period_began_with_and_passes_north(office):
    for hours, heading_deg, moved in (
        (1, 350, None),
        (2, 359.5, None),
        (4, 2, at(3.5)),
        (5, 0.25, at(3.5)),
        (9, 90, None),
    ):
        keys = {"heading_deg": heading_deg, "pitch_deg": -hours, "roll_deg": 0, "hfov_deg": 70, "height_m": 12}
        calibration = SimpleNamespace(trusted=True, bearing_error_deg=0.1, lessons=SimpleNamespace(moved=moved))
        calibration.camera = SimpleNamespace(keys=keys.copy)
        office.station.view = SimpleNamespace(calibration=calibration)
        settle(caretaker_of(office.station), at(hours))
    found = reported(office, 3, 6)
    assert (found.drift.change["heading_deg"], found.drift.change["pitch_deg"]) == (0.75, -3)
    assert (found.drift.heading_range_deg, found.drift.moved) == (2.5, [iso(at(3.5))])
    assert "heading +0.75°" in "".join(report_lines(found, office.reader.zone))


def test_notes_from_a_wrong_clock_are_neither_end_of_the_drift_or_the_growth(office):
    for time, value in (at(1), 10), (at(2), 13), (60, 13), (at(10**5), 11):
        keys = {"heading_deg": value, "pitch_deg": 0, "roll_deg": 0, "hfov_deg": 70, "height_m": 12}
        diary.note(
            office.store, time, 1, value, diary.PoseNote(**keys, time=iso(time), bearing_error_deg=1, moved=None)
        )
    found = reported(office)
    assert (found.drift.change["heading_deg"], found.disk.growth_bytes, found.bytes_sent) == (3, 3, 4)


def test_a_pose_that_ships_have_checked_is_noted(tmp_path, monkeypatch):
    scene = Scene(tmp_path, river_of(*TEACHERS))
    monkeypatch.setattr(scene.store, "close", lambda: None)
    scene.run()
    caretaker_of(scene.station).finish(at(1), 0)
    (hour,) = diary.hours(scene.store.database)
    assert hour.pose.heading_deg == pytest.approx(scene.station.site.global_camera.heading_deg, abs=2)


def test_it_reads_for_people_and_refuses_a_period_that_runs_backwards(office):
    office.passes(1, ANNA, flags=["no_close_up"])
    spell(office, "lost_ais", 2, 3.5)
    reported(office)
    text = riverlens("report", office.site_file, "--since", "2026-06-01T10:00", "--until", "2026-06-02T10:00").stdout
    for words in "100% of 1 d", "lost AIS", "1 h 30 min", "from 2026-06-01 12:00", "1 no close up", "quota of 20.0 GB":
        assert words in text
    assert "ends before" in refusal("report", office.site_file, "--since", "2026-06-02", "--until", "2026-06-01")


def test_it_reads_an_older_format_as_it_is(old, tmp_path):  # noqa: F811
    counts = report(load_site(site_file(tmp_path, ".")), None, None, at(9)).counts
    assert (counts.passages, counts.retracted, counts.flags) == (1, 1, {"moored": 1})


def test_a_gap_in_which_ships_are_still_counted_is_not_called_blind(office):
    spell(office, "untrusted_pose", 1, 2)
    text = "\n".join(report_lines(reported(office), office.reader.zone))
    assert "it could see the river for 100%" in text
    assert "Blind      no spell" in text
    assert "Degraded   1 h in which" in text
    spell(office, "low_visibility", 3, 5)
    text = "\n".join(report_lines(reported(office), office.reader.zone))
    assert "it could see the river for 98%" in text
    assert "Blind      2 h in all" in text
