from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from riverlens.core.boxes import Box
from riverlens.core.errors import RiverlensError
from riverlens.inference.yolo_folder import Picture
from riverlens.models.holdout import split

SHIP = (Box(0.1, 0.1, 0.2, 0.2),)


def at(minute, ships=SHIP, form="%Y%m%dT%H%M%SZ.jpg"):
    time = datetime(2026, 6, 1, 23, tzinfo=UTC) + timedelta(minutes=minute)
    return Picture(Path(time.strftime(form)), ships)


@pytest.mark.parametrize("form", ["%Y%m%dT%H%M%SZ.jpg", "cam_%Y-%m-%d_%H-%M-%S.jpg"])
def test_the_newest_fifth_is_held_out_and_the_quarter_hour_before_it_is_dropped(form):
    frames = [at(minute, form=form) for minute in range(100)]
    assert split(frames[::-1]) == (frames[:65], frames[80:])


def test_an_earlier_run_is_held_out_when_the_newest_has_no_ship():
    frames = [at(10 * number, SHIP if number < 16 else ()) for number in range(20)]
    assert split(frames) == (frames[:11] + frames[17:], frames[12:16])


def test_names_without_times_are_split_in_counting_order_across_folders():
    frames = [Picture(Path("train" if number % 3 else "valid", f"frame{number}.jpg"), SHIP) for number in range(20)]
    assert split(frames[::-1]) == (frames[:13], frames[16:])


def test_one_passage_or_no_ship_is_refused():
    with pytest.raises(RiverlensError, match="15 minutes apart"):
        split([at(number / 10) for number in range(100)] + [at(600, ())])
    with pytest.raises(RiverlensError, match="No frame shows a ship"):
        split([at(60 * hour, ()) for hour in range(20)])
