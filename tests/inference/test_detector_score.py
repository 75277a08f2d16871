import pytest

from riverlens.core.boxes import Box, Detection
from riverlens.inference.detector_score import score_frames

A, B, ELSEWHERE = Box(0, 0, 100, 10), Box(200, 0, 300, 10), Box(500, 0, 600, 10)


def test_boxes_are_ranked_across_frames_and_a_second_box_on_a_ship_is_false():
    score = score_frames(
        [
            ([Detection(A, 0.8), Detection(A, 0.9), Detection(B, 0.1)], [A, B]),
            ([Detection(ELSEWHERE, 0.7), Detection(A, 0.2)], []),
            ([Detection(A, 0.6), Detection(B, 0.5)], [A, B, ELSEWHERE]),
            ([], []),
        ]
    )
    # By score: hit, miss, miss, hit, hit, miss, hit. Precision at the hits is 1, 2/4, 3/5 and 4/7, and 2/4 is
    # raised to the 3/5 that follows it.
    assert score.ap50 == pytest.approx((1 + 3 / 5 + 3 / 5 + 4 / 7) / 5)
    assert (score.precision, score.recall, score.missed, score.false_boxes) == (3 / 5, 3 / 5, 2, 2)
    assert (score.frames, score.empty_frames, score.ships, score.false_per_empty_frame) == (4, 2, 5, 0.5)


@pytest.mark.parametrize(("right", "ap50", "ap50_95"), [(49, 0, 0), (50, 1, 0.1), (72, 1, 0.5), (96, 1, 1)])
def test_a_loose_box_counts_only_at_the_overlaps_that_it_reaches(right, ap50, ap50_95):
    score = score_frames([([Detection(Box(0, 0, right, 10), 0.9)], [A])])
    assert (score.ap50, score.ap50_95) == pytest.approx((ap50, ap50_95))


def test_a_share_of_nothing_is_unknown():
    no_ships, none_found = score_frames([([Detection(A, 0.9)], [])]), score_frames([([], [A])])
    assert (no_ships.ap50, no_ships.recall, no_ships.precision, no_ships.false_per_empty_frame) == (None, None, 0, 1)
    assert (none_found.ap50, none_found.precision, none_found.false_per_empty_frame) == (0, None, None)
