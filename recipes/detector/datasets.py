"""Loads the detector's training photos from $RIVERLENS_DATA, and defines the development split."""

import csv
import json
import os
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from riverlens.core.boxes import Box, Image

ANNOTATED_DATASETS = ("shore-frames", "boxed-ships", "types-roboflow")
"""Archives with YOLO label files."""
MODEL_LABELLED_DATASETS = ("types-godl", "types-web", "reid-river-ptz", "scenery-pexels", "scenery-webcams")
"""Their boxes are in the JSON file that `recipes.detector.label` writes."""
DEVELOPMENT_PREFIXES = ("livecams_pyb3snyw", "boat2_")
"""File name prefixes of one camera and one photo source that are excluded from training."""
SCORING_CAMERA = "HQ002"
"""The SeaShips camera of the scoring set. reid-seaships contains its crops, which must not be trained on."""
ROBOFLOW_BUOY_CLASS = 2


@dataclass(frozen=True)
class Sample:
    """An image and its ships, in pixels."""

    image: Image
    boxes: list[Box]
    uncertain_boxes: list[Box] = field(default_factory=list)
    """Low-confidence model labels: neither ship nor background."""


def get_data_directory() -> Path:
    return Path(os.environ["RIVERLENS_DATA"])


def read_images(dataset: str) -> dict[str, Image]:
    """Return the images of `dataset` by file name."""
    if (directory := get_data_directory() / dataset / "images").is_dir():
        contents = {path.name: path.read_bytes() for path in directory.iterdir()}
    else:
        contents = _read_archive(dataset, "images/")
    return {
        name: np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR))
        for name, content in sorted(contents.items())
    }


def _read_archive(dataset: str, prefix: str) -> dict[str, bytes]:
    with zipfile.ZipFile(get_data_directory() / "photos" / dataset / "images.zip") as archive:
        return {name.removeprefix(prefix): archive.read(name) for name in archive.namelist() if name.startswith(prefix)}


def _load_annotated_samples(dataset: str) -> dict[str, Sample]:
    label_files = _read_archive(dataset, "labels/")
    samples = {}
    for name, image in read_images(dataset).items():
        rows = np.array(label_files[f"{Path(name).stem}.txt"].split(), float).reshape(-1, 5)
        if dataset == "types-roboflow":
            rows = rows[rows[:, 0] != ROBOFLOW_BUOY_CLASS]
        centers = rows[:, 1:3] * image.shape[1::-1]
        sizes = rows[:, 3:] * image.shape[1::-1]
        corners = np.hstack([centers - sizes / 2, centers + sizes / 2])
        samples[name] = Sample(image, [Box(*row).clipped(*image.shape[1::-1]) for row in corners.tolist()])
    return samples


def load_splits(labels_path: Path) -> tuple[dict[str, list[Sample]], dict[str, list[Sample]]]:
    """Return the training and development samples by source: a dataset, or one of the two parts of shore-frames."""
    training: dict[str, list[Sample]] = {}
    development: dict[str, list[Sample]] = {}
    for dataset in ANNOTATED_DATASETS:
        for name, sample in _load_annotated_samples(dataset).items():
            split = development if name.startswith(DEVELOPMENT_PREFIXES) else training
            source = name.split("_")[0] if dataset == "shore-frames" else dataset
            split.setdefault(source, []).append(sample)
    labels = json.loads(labels_path.read_text())
    for dataset in MODEL_LABELLED_DATASETS:
        for name, image in read_images(dataset).items():
            label = labels[f"{dataset}/{name}"]
            sample = Sample(image, [Box(*box) for box in label["boxes"]], [Box(*box) for box in label["doubtful"]])
            is_teacher_miss = not sample.boxes and not dataset.startswith("scenery")
            if not is_teacher_miss:
                training.setdefault(dataset, []).append(sample)
    return training, development


def load_river_crops() -> list[Image]:
    """Return the tight reid-seaships crops that show a whole ship, except those of `SCORING_CAMERA`."""
    images = read_images("reid-seaships")
    with (get_data_directory() / "photos/reid-seaships/labels.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["camera"] != SCORING_CAMERA and row["cut_by_edge"] == "0"]
    return [images[Path(row["file"]).name] for row in rows]
