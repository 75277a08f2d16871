"""The copies of images that `detect --draw` writes, with a box around each ship."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2

from riverlens.core.boxes import Detection, Image
from riverlens.core.errors import RiverlensError
from riverlens.inference.yolo_folder import PICTURE_SUFFIXES
from riverlens.store.files import write_whole

_SIGNATURE = b"riverlens detect"
"""Appended to each copy, which viewers ignore. Only a file that ends with it is overwritten."""
_BOX_COLOUR_BGR = (0, 220, 255)
_TEXT_COLOUR_BGR = (0, 0, 0)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_REFERENCE_SIDE_PX = 1280
"""Lines and text scale with an image whose longer side exceeds this, so they stay legible on a screen."""
_LINE_WIDTH_PX = 2
_FONT_SCALE = 0.55
_LABEL_PADDING_PX = 3


def plan_output_paths(arguments: Sequence[Path], input_paths: Sequence[Path], destination: Path) -> dict[Path, Path]:
    """Map each of `input_paths` to its copy's path, or raise RiverlensError if a copy would overwrite another file.

    `destination` is a directory, or the copy of a single image. Paths are kept from below the deepest directory that
    contains all `arguments`, so files with the same name stay apart.
    """
    if destination.suffix.lower() in PICTURE_SUFFIXES and not destination.is_dir():
        if len(input_paths) > 1:
            raise RiverlensError(f"--draw {destination} is one file, for {len(input_paths)} images. Give a directory.")
        output_paths = {input_paths[0]: destination}
    elif destination.exists() and not destination.is_dir():
        raise RiverlensError(f"--draw {destination} is a file. Give a directory.")
    else:
        root = os.path.commonpath(_normalize_path(path if path.is_dir() else path.parent) for path in arguments)
        output_paths = {
            path: _add_missing_suffix(destination / _normalize_path(path).relative_to(root)) for path in input_paths
        }
    resolved_inputs = {path.resolve() for path in input_paths}
    for output_path in output_paths.values():
        if output_path.resolve() in resolved_inputs:
            raise RiverlensError(f"--draw would overwrite the input {output_path}. Give another directory.")
        if output_path.exists() and not _is_annotated_copy(output_path):
            raise RiverlensError(f"--draw would overwrite {output_path}, which it did not write. Give another path.")
    return output_paths


def write_annotated_image(path: Path, image: Image, detections: Sequence[Detection]) -> None:
    """Write a copy of `image` with each detection's box and score, in the format of the suffix of `path`."""
    suffix = path.suffix.lower().replace(".jfif", ".jpg")
    is_encoded, data = cv2.imencode(suffix, _draw_detections(image, detections))
    if not is_encoded:
        raise RiverlensError(f"{path} cannot hold an image of {image.shape[1]}x{image.shape[0]} pixels. Use .png.")
    write_whole(path, data.tobytes() + _SIGNATURE)


def _draw_detections(image: Image, detections: Sequence[Detection]) -> Image:
    canvas = image.copy()
    scale = max(1.0, max(canvas.shape) / _REFERENCE_SIDE_PX)
    font_scale = _FONT_SCALE * scale
    font_thickness = round(scale)
    padding = round(_LABEL_PADDING_PX * scale)
    for detection in reversed(detections):  # the best one's label ends on top
        left, top, right, bottom = map(round, detection.box)
        cv2.rectangle(canvas, (left, top), (right, bottom), _BOX_COLOUR_BGR, round(_LINE_WIDTH_PX * scale))
        label = f"{detection.score:.2f}"
        (text_width, text_height), _ = cv2.getTextSize(label, _FONT, font_scale, font_thickness)
        label_width = text_width + 2 * padding
        label_height = text_height + 2 * padding
        label_left = max(0, min(left, canvas.shape[1] - label_width))
        label_top = max(0, top - label_height)
        label_bottom = label_top + label_height
        cv2.rectangle(canvas, (label_left, label_top), (label_left + label_width, label_bottom), _BOX_COLOUR_BGR, -1)
        origin = (label_left + padding, label_bottom - padding)
        cv2.putText(canvas, label, origin, _FONT, font_scale, _TEXT_COLOUR_BGR, font_thickness, cv2.LINE_AA)
    return canvas


def _normalize_path(path: Path) -> Path:
    """Return `path` absolute and without `..`. Unlike `resolve`, this keeps the names of symbolic links."""
    return Path(os.path.normpath(path.absolute()))


def _add_missing_suffix(path: Path) -> Path:
    return path if path.suffix.lower() in PICTURE_SUFFIXES else path.with_name(f"{path.name}.jpg")


def _is_annotated_copy(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_SIGNATURE)))
        return file.read() == _SIGNATURE
