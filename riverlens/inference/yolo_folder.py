"""Folders of pictures with their boxes in YOLO form, as labelling tools, Roboflow and ultralytics write them."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from riverlens.core.boxes import Box
from riverlens.core.directories import list_visible_files
from riverlens.core.errors import RiverlensError
from riverlens.core.sized import read_at_most

log = logging.getLogger(__name__)

SHIP_WORDS = ("ship", "boat", "vessel", "barge", "ferry", "tanker", "tug", "yacht", "carrier")
_MOST_TEXT_BYTES = 1_000_000
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff")
_NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt")
_SPLITS = ("train", "val", "valid", "test")
_OVERHANG = 0.1
"""Of the picture. Tools let a box run a little over the edge; a value farther out is no fraction."""


@dataclass(frozen=True)
class Picture:
    path: Path
    ships: tuple[Box, ...]
    """In fractions of the picture, turned upright by its EXIF tag."""

    def boxes(self, width: float, height: float) -> list[Box]:
        return [Box(s.left * width, s.top * height, s.right * width, s.bottom * height) for s in self.ships]


def read_folder(folder: Path, class_names: Sequence[str] = ()) -> list[Picture]:
    """Every picture under an `images` folder, with the ships of its twin under `labels`. Splits are pooled."""
    if not folder.is_dir():
        raise RiverlensError(f"{folder} is not a folder. Give the one that holds images/ and labels/.")
    folder = Path(os.path.abspath(folder))  # noqa: PTH100  # resolving a linked images/ would lose its labels/
    # One split of the images/val + labels/val layout has its labels and class names above it.
    root = next((part.parent for part in (folder, folder.parent) if part.name.lower() == "images"), folder)
    root = folder if any(path.name.lower() == "images" for path in folder.iterdir()) else root
    files = list(list_visible_files(root))
    labels = {key: path for path in files if path.suffix.lower() == ".txt" and (key := _key(path, root, "labels"))}
    keys = {path: key for path in files if folder in path.parents and (key := _key(path, root, "images"))}
    pictures = {path: key for path, key in keys.items() if path.suffix.lower() in PICTURE_SUFFIXES}
    if not pictures:
        raise RiverlensError(
            f"{folder} has no JPEG, PNG, WebP, TIFF or BMP file under images/. "
            "Put the pictures in images/ and their boxes in labels/."
        )
    above = [root.parent] if root.name.lower() in _SPLITS else []
    names = _class_names([root, *sorted({path.parent for path in labels.values()}), *above])
    rows = {path: _read_labels(labels[key], names) for path, key in pictures.items() if key in labels}
    misplaced = (path for path in (*labels.values(), *keys) if path.suffix.lower() == ".txt")
    if not rows and any(path.name not in _NAME_FILES for path in misplaced):
        example = next(iter(pictures))
        raise RiverlensError(
            f"No picture in {folder} has a label file. The boxes of {example.relative_to(root)} belong in "
            f"{example.stem}.txt, at the same place under labels/."
        )
    names = names or {number: str(number) for number in sorted({row[0] for own in rows.values() for row in own})}
    ships = ship_classes(names, class_names, "folder") if names else []
    if others := [name for number, name in names.items() if number not in ships]:
        log.info("Ships: %s. Not ships: %s.", ", ".join(names[number] for number in ships), ", ".join(others))
    if unlabelled := len(pictures) - len(rows):
        log.info("Pictures with no label file, taken to show no ship: %d of %d.", unlabelled, len(pictures))
    if strays := [path for path in keys if path not in pictures and path.suffix.lower() != ".txt"]:
        log.info("Files left out, as not JPEG, PNG, WebP, TIFF or BMP: %d, such as %s.", len(strays), strays[0].name)
    return [
        Picture(path, tuple(dict.fromkeys(box for number, box in rows.get(path, ()) if number in ships)))
        for path in pictures
    ]


def ship_classes(names: dict[int, str], wanted: Sequence[str], owner: str = "model") -> list[int]:
    if wanted:
        found = [index for index, name in names.items() if name in wanted] if set(wanted) <= set(names.values()) else []
    else:
        found = [
            index
            for index, name in names.items()
            if len(names) == 1 or any(word in name.lower() for word in SHIP_WORDS)
        ]
    if not found:
        raise RiverlensError(
            f"Name the classes that are ships with --class. The {owner} has: {', '.join(names.values())}."
        )
    return found


def _key(path: Path, root: Path, kind: str) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """What a picture and its label file share: the path before and after the `kind` folder."""
    parts = path.relative_to(root).with_suffix("").parts
    places = [place for place, part in enumerate(parts[:-1]) if part.lower() == kind]
    return (parts[: places[-1]], parts[places[-1] + 1 :]) if places else None


def _lines(path: Path) -> list[str]:
    return re.split(r"\r\n?|\n", _content(path).decode("utf-8-sig", "replace"))


def _content(path: Path) -> bytes:
    return read_at_most(path, _MOST_TEXT_BYTES, "a file of labels or class names")


def _class_names(folders: Sequence[Path]) -> dict[int, str]:
    """From the first file of names in `folders`; empty if there is none."""
    path = next((folder / name for folder in folders for name in _NAME_FILES if (folder / name).is_file()), None)
    if path is None:
        return {}
    if path.suffix == ".txt":
        return dict(enumerate(filter(None, map(str.strip, _lines(path)))))
    try:
        names = yaml.load(_content(path), yaml.BaseLoader)["names"]  # all text, so a class "no" is not False
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return {int(number): name.strip() for number, name in pairs}
    except (yaml.YAMLError, RecursionError) as error:
        raise RiverlensError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Correct it.") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise RiverlensError(f"{path} does not list the classes. Add a line such as: names: [ship, buoy]") from None


def _read_labels(path: Path, names: dict[int, str]) -> list[tuple[int, Box]]:
    rows = []
    for line, text in enumerate(_lines(path), 1):
        if words := text.partition("#")[0].split():
            try:
                rows.append(_row(words, names))
            except ValueError as error:
                raise RiverlensError(f"{path}, line {line}: {error}.") from None
    return rows


def _row(words: list[str], names: dict[int, str]) -> tuple[int, Box]:
    """A class, then a box's centre and size or a polygon's corners, then perhaps a confidence."""
    number, *values = map(_number, words)
    if len(values) < 4:
        raise ValueError("it has too few numbers. Write the class, the box's centre x and y, its width and its height")
    if number < 0 or not number.is_integer():
        raise ValueError(f"the class is {words[0]}. Begin the row with a whole number, counted from 0")
    if names and number not in names:
        raise ValueError(f"class {words[0]} has no name. Classes count from 0, and are: {', '.join(names.values())}")
    values = values[: len(values) // 2 * 2]
    if outside := [value for value in values if not -_OVERHANG <= value <= 1 + _OVERHANG]:
        raise ValueError(f"{outside[0]:g} is not from 0 to 1. Write fractions of the picture's size, not pixels")
    if len(values) == 4:
        x, y, width, height = values
        box = Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    else:
        box = Box(min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    if not (box := box.clipped(1.0, 1.0)).area:
        raise ValueError("its box has no area inside the picture. Correct the row or remove it")
    return int(number), box


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise ValueError(
            f"{word[:30]!r} is not a number. Write numbers with a decimal point and spaces between them, in UTF-8"
        ) from None
