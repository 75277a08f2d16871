"""Faults that come together, or just at the wrong time."""

import pytest

from riverlens.core.clock import iso
from riverlens.daemon.health import source_states
from tests.disks import fill_disk_on_insert
from tests.faults.watch import Watch
from tests.scene import START, river_of, sailing

FAR_OFF = river_of(("ais", 900, 170, 4.5))
MOORS = river_of(sailing("stranger", (0, -200, 235), (25, -70, 235), (400, -70, 235)))


def spells(watch, reason):
    return [(spell.event, spell.started) for spell in watch.spells if spell.reason == reason]


def test_a_short_pause_between_two_glances_at_a_quiet_river_is_no_blind_spell(tmp_path):
    watch = Watch(tmp_path, FAR_OFF).until(10)
    while watch.now - watch.station.last_frame < 1.5:
        watch.until(watch.time_s + 0.5)
    watch.until(watch.time_s + 4.5, "lost")
    assert (
        not spells(watch, "lost_video") and source_states(watch.station, watch.now, {})["global_camera"].state == "ok"
    )
    assert spells(watch.until(watch.time_s + 1, "lost").finish(), "lost_video")


def test_a_picture_that_stands_still_over_a_step_of_the_clock_has_not_been_frozen_for_the_whole_step(tmp_path):
    watch = Watch(tmp_path, FAR_OFF).until(5).until(10, "frozen")
    watch.step_clock(3600)
    assert not spells(watch.until(20, "frozen"), "lost_video")
    assert spells(watch.until(50, "frozen").finish(), "lost_video") == [("coverage.lost", iso(START + 3610.5))]


@pytest.mark.parametrize("restored", [False, True])
def test_a_kill_just_after_a_spells_event_leaves_it_paired(tmp_path, restored):
    watch = Watch(tmp_path, FAR_OFF).until(5)
    if restored:
        watch.until(15, "lost")
    watch.station.observe("lost_video", watch.now, not restored, since=START + 5)
    watch.restart()
    watch.restart()
    assert spells(watch.finish(), "lost_video") == [(f"coverage.{way}", iso(START + 5)) for way in ("lost", "restored")]


def test_a_moored_ship_goes_on_through_a_kill_a_freeze_a_new_size_and_a_step_ahead(tmp_path):
    watch = Watch(tmp_path, MOORS).until(70)
    watch.restart()
    watch.until(85).until(125, "frozen")
    watch.scale = 2
    watch.until(135).step_clock(3600)
    assert len(watch.until(145).station.traffic.in_view()) == 1
    assert len({event.passage for event in watch.finish().events}) == 1
    assert [event.event for event in watch.events].count("passage.ended") == 1


def test_a_moored_ship_gets_no_negative_duration_if_the_clock_is_set_back_before_the_first_picture(tmp_path):
    watch = Watch(tmp_path, MOORS).until(70)
    watch.restart()
    watch.step_clock(-3600)
    (ended,) = watch.until(90).finish().ended
    assert ended.outcome == "interrupted" and all(event.started <= event.time for event in watch.events)


def test_a_ship_that_moored_while_the_disk_was_full_is_not_left_open_by_a_step_of_the_clock(tmp_path):
    watch = Watch(tmp_path, MOORS)
    fill_disk_on_insert(watch.store.database, "events")
    watch.until(70).step_clock(3600)
    watch.until(80).finish()
    assert "unstored" in watch.events[0].flags and len(watch.ended) == len({item.passage for item in watch.events}) == 1
