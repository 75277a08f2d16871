"""How well a detector finds the ships of labelled pictures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from riverlens.core.boxes import Array, Box, Detection, Image
from riverlens.inference.detector import MIN_SCORE, USUAL_WIDTH, Detector
from riverlens.inference.yolo_folder import Picture

IOU_STEPS = tuple(percent / 100 for percent in range(50, 100, 5))
FAINTEST_SCORE = 0.01
"""Average precision ranks every box, and those fainter than this add almost no area to it."""


@dataclass(frozen=True)
class Score:
    """All but the two APs count boxes of at least MIN_SCORE, matched at IoU 0.5. A share of nothing is None."""

    frames: int
    empty_frames: int
    ships: int
    ap50: float | None
    ap50_95: float | None
    precision: float | None
    recall: float | None
    missed: int
    false_boxes: int
    false_per_empty_frame: float | None


def score_detector(
    detector: Detector, pictures: Iterable[Picture], read: Callable[[Path], Image], width: int = USUAL_WIDTH
) -> Score:
    frames = []
    for picture in pictures:
        image = read(picture.path)
        frames.append((detector.detect(image, width, FAINTEST_SCORE), picture.boxes(*image.shape[1::-1])))
    return score_frames(frames)


def score_frames(frames: Sequence[tuple[Sequence[Detection], Sequence[Box]]]) -> Score:
    """Each frame is what was found, and the true boxes."""
    ships, empty = sum(len(truth) for _, truth in frames), [found for found, truth in frames if not truth]
    ranked = [(sorted(found, key=lambda ship: -ship.score), truth) for found, truth in frames]
    scores = np.array([ship.score for found, _ in ranked for ship in found])
    hits = np.array([[hit for found, truth in ranked for hit in _hits(found, truth, iou)] for iou in IOU_STEPS], bool)
    areas = [_precision_sum(row) for row in hits[:, np.argsort(-scores, kind="stable")]]
    reported, right = int((scores >= MIN_SCORE).sum()), int(hits[0, scores >= MIN_SCORE].sum())
    return Score(
        frames=len(frames),
        empty_frames=len(empty),
        ships=ships,
        ap50=_share(areas[0], ships),
        ap50_95=_share(sum(areas), ships * len(areas)),
        precision=_share(right, reported),
        recall=_share(right, ships),
        missed=ships - right,
        false_boxes=reported - right,
        false_per_empty_frame=_share(sum(ship.score >= MIN_SCORE for found in empty for ship in found), len(empty)),
    )


def _hits(best_first: Sequence[Detection], truth: Sequence[Box], min_iou: float) -> list[bool]:
    """Each box claims the unclaimed ship that it overlaps most, so a second box on one ship is false."""
    unclaimed, hits = list(truth), []
    for ship in best_first:
        nearest = max(unclaimed, key=ship.box.iou, default=None)
        hits.append(nearest is not None and ship.box.iou(nearest) >= min_iou)
        if nearest is not None and hits[-1]:
            unclaimed.remove(nearest)
    return hits


def _precision_sum(hits: Array) -> float:
    """Over the hits, the best precision at that recall or beyond: PASCAL VOC's all-point AP times the ships."""
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][hits].sum())


def _share(part: float, whole: int) -> float | None:
    return part / whole if whole else None
