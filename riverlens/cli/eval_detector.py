import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riverlens.cli.options import BackendName, Json, ModelFile, SearchWidth

if TYPE_CHECKING:
    from riverlens.inference.detector_score import Score

Classes = Annotated[
    list[str] | None,
    typer.Option(
        "--class", metavar="NAME", help="A class of the labels that is a ship. Default: boat, ship and the like."
    ),
]
_ROWS = (
    ("AP at IoU 0.5", "ap50", ".1%"),
    ("AP at IoU 0.5:0.95", "ap50_95", ".1%"),
    ("Precision", "precision", ".1%"),
    ("Recall", "recall", ".1%"),
    ("Missed ships", "missed", "d"),
    ("False boxes", "false_boxes", "d"),
    ("False boxes per empty frame", "false_per_empty_frame", ".2f"),
)


def eval_detector(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="In YOLO form, with images/ and labels/.")],
    classes: Classes = None,
    width: SearchWidth = 1280,
    model: ModelFile = None,
    backend: BackendName = "auto",
    as_json: Json = False,
) -> None:
    """Score the detector on labelled pictures."""
    from riverlens.inference.detector import Detector
    from riverlens.inference.detector_score import score_detector
    from riverlens.inference.yolo_folder import read_folder
    from riverlens.video.frames import read_image

    detector = Detector(model, backend)
    score = score_detector(detector, read_folder(folder, classes or ()), read_image, width)
    row = {"model": str(detector.model.path), **asdict(score)}
    print(json.dumps(row) if as_json else score_table({model.name if model else "bundled": score}))


def score_table(scores: Mapping[str, "Score"]) -> str:
    """A column for each detector, all scored on the same frames."""
    first = next(iter(scores.values()))
    rows = [(f"Frames {first.frames} ({first.empty_frames} empty), ships {first.ships}", list(scores))]
    for title, field, form in _ROWS:
        values = (getattr(score, field) for score in scores.values())
        rows.append((title, ["-" if value is None else format(value, form) for value in values]))
    return "\n".join(f"{title:<40}" + "".join(f"{cell:>10}" for cell in cells) for title, cells in rows)
