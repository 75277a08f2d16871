"""Re-identification data sets: a labels.csv with its pictures, or folders in the style of Market-1501."""

import json
import logging
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2

from riverlens.core.boxes import Box, Image, crop
from riverlens.core.directories import list_visible_files
from riverlens.core.errors import RiverlensError
from riverlens.core.tables import Row, read_rows
from riverlens.inference.yolo_folder import PICTURE_SUFFIXES

log = logging.getLogger(__name__)

Split = Literal["train", "query", "gallery"]

_LABELS = "labels.csv"
_MARKET_FOLDERS: dict[str, Split] = {"bounding_box_train": "train", "query": "query", "bounding_box_test": "gallery"}
_MARKET_NAME = re.compile(r"(-1|\d+)_(c\d+)")
_MARKET_JUNK, _MARKET_DISTRACTOR = -1, 0
_SPLITS: dict[str, Split | None] = {"": None, **{split: split for split in _MARKET_FOLDERS.values()}}
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
"""How a spreadsheet saves a long number, such as an MMSI. Many ships would share it."""
_WHOLE_NUMBER = re.compile(r"(\d+|\d{1,3}(?:[ ,.']\d{3})+)(?:[.,]00?)?")


@dataclass(frozen=True)
class Sample:
    path: Path
    identity: str
    """Empty for a distractor, which matches nothing."""
    passage: str
    """Tells apart the passages of one identity. Two identities may share the text."""
    split: Split | None = None
    masks: tuple[Box, ...] = ()
    """In pixels: what would give the identity away, such as the hull's name."""

    def masked(self, image: Image) -> Image:
        """A copy of its picture, with each mask filled with its own mean colour."""
        image = image.copy()
        for box in self.masks:
            corners = (round(box.left), round(box.top)), (round(box.right), round(box.bottom))
            cv2.rectangle(image, *corners, cv2.mean(crop(image, box)), cv2.FILLED)
        return image


def read_reid_folder(path: Path, unknown: bool = False) -> list[Sample]:
    """`path` is the folder, or its CSV file.

    A row with no identity may show a labelled ship, so it is left out. With `unknown` it is a distractor.
    """
    if (labels := path / _LABELS if path.is_dir() else path).is_file():
        samples = _read_labels(labels, unknown)
    elif any((path / name).is_dir() for name in _MARKET_FOLDERS):
        samples = list(_read_market(path))
    else:
        raise RiverlensError(
            f"{path} is not a data set. Give a folder that holds {_LABELS}, as `riverlens dataset` writes it, "
            f"or Market-1501's folders: {', '.join(_MARKET_FOLDERS)}."
        )
    if not any(sample.identity for sample in samples):
        raise RiverlensError(f"{path} has no picture with an identity. Label some, or give another data set.")
    return samples


def _read_labels(path: Path, unknown: bool) -> list[Sample]:
    samples, lines, unnamed, alone = [], dict[Path, int](), 0, 0
    for row in read_rows(path, ("file", "identity")):
        if not (identity := _label(row, "identity")) and not unknown:
            unnamed += 1
            continue
        if not (file := path.parent / _text(row, "file").replace("\\", "/")).is_file():
            raise row.error(f"there is no file {file}. Write its path from the folder of {path.name}")
        if lines.setdefault(file, row.line) != row.line:
            raise row.error(f"{file.name} is also on line {lines[file]}. Remove one of the two")
        if (split := row.text("split").lower()) not in _SPLITS:
            raise row.error(f"split is {split!r}. Write train, query or gallery, or leave it empty")
        passage = _label(row, "passage") or _label(row, "run")
        alone += bool(identity and not passage)
        samples.append(Sample(file, identity, passage or str(file), _SPLITS[split], _masks(row)))
    if unnamed:
        log.info("Rows left out, as they have no identity: %d.", unnamed)
    if alone:
        log.warning("Rows with no passage, each taken as a passage of its own: %d. Scores may be too high.", alone)
    return samples


def _text(row: Row, column: str) -> str:
    if "\ufffd" in (text := row.text(column)):
        raise row.error(f"{column} is not in UTF-8. Save the file as UTF-8 CSV")
    return text


def _label(row: Row, column: str) -> str:
    """A number has one spelling, so that 1234, 1234.0 and 1,234 are one ship."""
    if _ROUNDED.fullmatch(text := unicodedata.normalize("NFKC", _text(row, column))):
        raise row.error(f"{column} is {text!r}. Write all its digits")
    return re.sub(r"\D", "", number[1]) if (number := _WHOLE_NUMBER.fullmatch(text)) else text


def _masks(row: Row) -> tuple[Box, ...]:
    text = row.text("text_boxes_xyxy")
    try:
        boxes = tuple(Box(*map(round, box)) for box in json.loads(text or "[]"))
        if all(box.left <= box.right and box.top <= box.bottom for box in boxes):
            return boxes
    except (OverflowError, TypeError, ValueError):
        pass
    raise row.error(f"text_boxes_xyxy is {text[:40]!r}. Write [[left, top, right, bottom], ...] in pixels")


def _read_market(folder: Path) -> Iterator[Sample]:
    """The camera stands for the passage."""
    for name, split in _MARKET_FOLDERS.items():
        for path in list_visible_files(folder / name) if (folder / name).is_dir() else ():
            if path.suffix.lower() not in PICTURE_SUFFIXES:
                continue
            if not (match := _MARKET_NAME.match(path.name)):
                raise RiverlensError(
                    f"{path} does not begin with an identity and a camera. Name it like 0002_c1s1_000451_03.jpg."
                )
            if (number := int(match[1])) != _MARKET_JUNK:
                yield Sample(path, "" if number == _MARKET_DISTRACTOR else str(number), match[2], split)
