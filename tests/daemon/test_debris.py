"""Ripples and debris that drift across the picture are no passages, and small craft are."""

import numpy as np
import pytest

from riverlens.core.boxes import Box, Detection
from riverlens.sim.river import frame_times
from tests.scene import START, Scene, river_of

NO_POSE = {"latitude": None, "longitude": None, "height_m": None, "heading_deg": None, "pitch_deg": None}


def count_passages(directory, size_px, bottom_px, scores, camera):
    """Move one box across the count line, with `scores` in turn."""

    class DriftScene(Scene):
        def _detect(self, frame):
            frame_index = round(2 * (frame.time - START))
            left_px = 560 + 2.5 * frame_index
            edges = np.array([left_px, bottom_px - size_px[1], left_px + size_px[0], bottom_px])
            box = Box(*(edges + self._random.normal(0, 0.3, 4)).tolist()).clipped(1280, 720)
            return [Detection(box, scores[frame_index % len(scores)])]

    scene = DriftScene(directory, river_of(("stranger", 50, 170, 4.5)), **camera)
    return len(scene.run(heard=[], times=list(frame_times(START, 2, 30))).ended)


@pytest.mark.parametrize("camera", [{}, NO_POSE], ids=["pose", "no pose"])
@pytest.mark.parametrize(
    ("size_px", "bottom_px", "scores", "expected_count"),
    [
        pytest.param((10, 4), 300, [0.7], 0, id="ripple"),
        pytest.param((90, 9), 720, [0.7], 0, id="sliver at the lower edge"),
        pytest.param((30, 10), 300, [0.7, 0.2, 0.3, 0.25], 0, id="confident in single frames"),
        pytest.param((18, 7), 270, [0.6, 0.5, 0.3], 1, id="distant dinghy"),
        pytest.param((80, 18), 520, [0.5], 1, id="kayak"),
        pytest.param((16, 20), 520, [0.5], 1, id="kayak seen end-on"),
        pytest.param((160, 50), 720, [0.7], 1, id="boat cut by the lower edge"),
        pytest.param((200, 40), 300, [0.35], 1, id="ship in haze"),
    ],
)
def test_a_passage_needs_size_and_sustained_confidence(tmp_path, size_px, bottom_px, scores, expected_count, camera):
    assert count_passages(tmp_path, size_px, bottom_px, scores, camera) == expected_count


def test_with_a_pose_a_box_must_have_a_vessels_size_in_metres(tmp_path):
    assert count_passages(tmp_path, (24, 8), 660, [0.7], {}) == 0
