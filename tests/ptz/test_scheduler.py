from dataclasses import replace

import pytest

from riverlens.core.boxes import Box
from riverlens.ptz.album import Album
from riverlens.ptz.scheduler import next_shot
from riverlens.ptz.subjects import Subject
from tests.ptz.rig import EXACT, FRAMING

REST = EXACT.position_for(EXACT.aim_at((640, 300), 20))


def ship(key, left, speed=20.0, width=250, bottom=300, **fields):
    return Subject(key, Box(left, bottom - 40, left + width, bottom), (speed, 0.0), **fields)


def shot_of(*ships, **albums):
    return next_shot(
        100, ships, {ship.key: albums.get(ship.key) or Album((1280, 720)) for ship in ships}, FRAMING, REST
    )


def having(subject, *parts):
    album = Album((1280, 720))
    for part in parts:
        assert album.offer(part, subject, True, 0.0)
    return album


def test_the_head_waits_where_the_ship_will_be():
    shot = shot_of(subject := ship("a", 200))
    assert shot.ready == pytest.approx(100 + EXACT.ready_s(REST, shot.position), abs=0.1)
    there = EXACT.local_box(EXACT.aim_of(shot.position), subject.moved(subject.box, shot.ready + 0.6 - 100))
    assert there.centre == pytest.approx((0.5, 0.5), abs=0.01) and 0.65 < there.width < 0.85


def test_a_silent_ship_goes_first_unless_that_would_lose_another():
    silent = ship("silent", 100, unnamed=True)
    assert shot_of(ship("named", 500), silent).key == "silent"
    assert shot_of(ship("named", 1000), silent).key == "named"


def test_the_whole_hull_comes_before_any_bow_and_then_the_stern():
    first, second = ship("a", 500), ship("b", 100)
    assert shot_of(first, second, a=having(first, "whole")).key == "b"
    assert shot_of(first, a=having(first, "whole")).part == "bow"
    assert shot_of(first, a=having(first, "whole", "bow")).part == "stern"


def test_a_second_whole_picture_is_taken_only_from_another_side_and_a_third_never():
    album = having(first := ship("a", 100), "whole", "bow", "stern")
    assert shot_of(first, a=album) is None
    later = ship("a", 400)
    assert shot_of(later, a=album).part == "whole"
    album.offer("whole", later, True, 0.0)
    assert shot_of(ship("a", 750), a=album) is None


def test_a_moored_ship_is_taken_once():
    moored = ship("a", 100, speed=0.0, stopped=True)
    assert shot_of(moored).part == "whole"
    assert shot_of(moored, a=having(moored, "whole")) is None


def test_a_ship_that_another_will_hide_is_left_until_it_is_clear():
    far, near = ship("far", 400, bottom=285), ship("near", 620, speed=-25.0)
    done = having(near, "whole", "bow", "stern")
    assert shot_of(far, near, near=done) is None
    assert (
        shot_of(
            ship("far", 750, bottom=285),
            replace(near, box=near.box.shifted(-300, 0)),
            near=having(ship("near", 320), "whole", "bow", "stern"),
        ).key
        == "far"
    )


def test_a_hull_that_turns_out_longer_is_taken_again():
    album = having(ship("a", 400), "whole", "bow", "stern")
    album.follow(longer := ship("a", 200, width=450), 0.5)
    assert shot_of(longer, a=album).part == "whole"


def test_a_poor_picture_is_kept_only_for_want_of_a_better_one():
    album, subject = Album((1280, 720)), ship("a", 100)
    offers = (False, 0.2), (False, 0.19), (False, 0.05), (True, 0.0), (False, 0.0)
    assert [album.offer("whole", subject, *offer) for offer in offers] == [True, False, True, True, False]


def test_a_moored_ship_that_could_not_be_taken_is_tried_again_an_hour_later():
    album, moored = Album((1280, 720)), ship("a", 100, speed=0.0, stopped=True)
    album.failures["whole"] = 3
    album.follow(moored, 3000)
    assert shot_of(moored, a=album) is None
    album.follow(moored, 700)
    assert shot_of(moored, a=album).part == "whole"


@pytest.mark.parametrize("width", [-5, 0, 3])
def test_a_box_with_nothing_in_it_gets_no_shot(width):
    assert shot_of(ship("a", 400, width=width)) is None
