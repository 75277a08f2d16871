import numpy as np
import pytest

from riverlens.core.boxes import Box
from riverlens.core.reports import Fix, Heard, Report
from riverlens.sim.radio import hear
from riverlens.sim.river import POSE, frame_times
from riverlens.sim.score import score
from tests.scene import START, TEACHERS, WATER, Scene, mmsis, river_of


def test_ships_that_meet_keep_their_passages_names_and_lengths(tmp_path):
    scene = Scene(tmp_path, river := river_of(("ais", 55, 170, 4.2), ("ais", 56, 235, -4.8))).run()
    result = score(river, scene.events)
    assert (result.logged, result.named_by_ais, result.extra_passages, result.wrong_names) == (2, 2, 0, 0)
    for event in scene.ended:
        assert event.measured_length_m == pytest.approx(
            river.voyages[event.identity.mmsi % 1000].hull.length_m, rel=0.1
        )
        assert (event.outcome, len(event.crossings)) == ("transit", 1)
    assert [event.seq for event in scene.events] == list(range(1, len(scene.events) + 1))


@pytest.mark.parametrize("error", [{}, {"heading_deg": 46.0}, {"pitch_deg": -4.0}])
def test_a_silent_ship_does_not_take_the_name_of_the_one_that_follows(tmp_path, error):
    scene = Scene(tmp_path, river_of(*TEACHERS, ("stranger", 220, 170, 4.5), ("ais", 252, 170, 4.5)), **error).run()
    assert mmsis(scene) == [0, 1, None, 3]
    assert {event.identity.mmsi for event in scene.events if event.passage == scene.ended[2].passage} == {None}


def test_silence_is_announced_in_view_and_the_ship_is_measured_by_its_waterline(tmp_path):
    scene = Scene(tmp_path, river_of(*TEACHERS, ("stranger", 220, 170, 4.5))).run()
    assert next(event for event in scene.events if event.ais == "silent").is_open
    assert (scene.ended[2].ais, scene.ended[2].motion.speed_kn) == ("silent", pytest.approx(8.7, rel=0.15))
    assert [spell.event for spell in scene.spells if spell.reason == "untrusted_pose"] == [
        "coverage.lost",
        "coverage.restored",
    ]


def test_an_unchecked_pose_accuses_nobody_and_a_checked_one_outlasts_a_restart(tmp_path):
    stranger = river_of(("stranger", 50, 170, 4.5))
    assert [event.ais for event in Scene(tmp_path, stranger).run().ended] == ["unavailable"]
    Scene(tmp_path, river_of(*TEACHERS)).run()
    assert [event.ais for event in Scene(tmp_path, stranger).run().ended] == ["silent"]
    assert [event.ais for event in Scene(tmp_path, stranger, heading_deg=45.0).run().ended] == ["unavailable"]


def test_a_dead_feed_accuses_nobody_and_is_reported(tmp_path):
    river = river_of(*TEACHERS, ("ais", 620, 170, 4.5))
    scene = Scene(tmp_path, river).run(heard=[item for item in hear(river) if item.time < START + 190])
    assert "silent" not in {event.ais for event in scene.events}
    assert [spell.event for spell in scene.spells if spell.reason == "lost_ais"] == ["coverage.lost"]


def test_a_transponder_with_no_position_could_be_the_hull(tmp_path):
    river = river_of(*TEACHERS, ("stranger", 220, 170, 4.5))
    lost = [
        Heard(time, Report(time, 226000999, Fix(None, None, None, None, None))) for time in frame_times(START, 0.1, 300)
    ]
    assert (
        Scene(tmp_path, river).run(heard=sorted([*hear(river), *lost], key=lambda item: item.time)).ended[2].ais
        == "ambiguous"
    )


def test_a_moored_ship_behind_lends_no_name_and_a_quay_is_no_passage(tmp_path):
    river, place = river_of(("stranger", 50, 170, 4.5)), POSE.to_globe(np.array([250.0, 300.0]))
    moored = [
        Heard(time, Report(time, 226000999, Fix(*place, 0.0, None, None))) for time in frame_times(START, 0.05, 120)
    ]
    scene = Scene(tmp_path, river, lambda _, boxes: [*boxes, Box(1000, 235, 1150, 255)]).run(heard=moored)
    assert mmsis(scene) == [None]


def test_a_ship_whose_track_breaks_is_still_one_passage(tmp_path):
    def stuck_then_jumping(time_s, boxes):
        return (
            []
            if 45 < time_s < 50
            else [box._replace(top=box.top + 60, bottom=box.bottom + 60) if time_s < 50 else box for box in boxes]
        )

    scene = Scene(tmp_path, river_of(("ais", 55, 170, 4.2)), stuck_then_jumping).run()
    assert mmsis(scene) == [0]
    assert len(scene.ended[0].crossings) == 1
    assert all(
        event.merged_into == scene.ended[0].passage for event in scene.events if event.event == "passage.retracted"
    )


def test_a_bow_that_was_tracked_apart_from_its_hull_is_retracted(tmp_path):
    def in_two_at_first(time_s, boxes):
        if not 38 < time_s < 50:
            return boxes if time_s >= 50 else []
        return [
            part for box in boxes for part in (box._replace(left=box.right - 60), box._replace(right=box.right - 150))
        ]

    scene = Scene(tmp_path, river_of(("stranger", 55, 170, 4.2)), in_two_at_first).run()
    (kept,), (retracted,) = scene.ended, [event for event in scene.events if event.event == "passage.retracted"]
    assert (retracted.merged_into, len(kept.crossings)) == (kept.passage, 1)


def test_a_track_that_passes_to_a_ship_coming_the_other_way_gives_two_passages(tmp_path):
    # Both in one lane, and boxed as one while they meet at the picture's side.
    def as_one(_, boxes):
        return [Box(*np.min(boxes, 0)[:2], *np.max(boxes, 0)[2:])] if boxes else []

    scene = Scene(tmp_path, river_of(("ais", 50, 170, 4.5), ("ais", 92, 170, -4.5)), as_one).run()
    assert mmsis(scene) == [0, 1]
    assert [[crossing.direction for crossing in event.crossings] for event in scene.ended] == [
        ["left_to_right"],
        ["right_to_left"],
    ]


def test_ais_carries_a_passage_over_a_gap_in_the_video(tmp_path):
    times = [time for time in frame_times(START, 2, 130) if not 40 < time - START < 70]
    (event,) = Scene(tmp_path, river_of(("ais", 55, 170, 4.2))).run(times=times).ended
    assert (event.outcome, len(event.crossings)) == ("transit", 1)


def test_a_gap_in_the_video_interrupts_the_passage_of_a_ship_without_ais(tmp_path):
    times = [time for time in frame_times(START, 2, 130) if not 45 < time - START < 110]
    (event,) = Scene(tmp_path, river_of(("stranger", 55, 170, 4.2))).run(times=times).ended
    assert (event.outcome, event.time) == ("interrupted", "2026-06-01T08:00:45.000Z")


def test_darkness_is_reported_with_its_start_and_end(tmp_path):
    scene = Scene(tmp_path, river_of(("ais", 55, 170, 4.2))).run(
        picture=lambda time_s: WATER // 20 if 10 <= time_s < 70 else WATER
    )
    assert [(spell.started[14:19], spell.ended) for spell in scene.spells if spell.reason == "darkness"] == [
        ("00:10", None),
        ("00:10", "2026-06-01T08:01:10.000Z"),
    ]


def test_events_go_out_flagged_when_the_store_cannot_be_written(tmp_path):
    scene = Scene(tmp_path, river_of(("ais", 55, 170, 4.2)))
    scene.store.database.execute("PRAGMA query_only = ON")
    assert mmsis(scene.run()) == [0]
    assert all("unstored" in event.flags and event.seq is None and event.id for event in scene.events)
