"""The pictures on which an export is checked, and from which INT8 takes its ranges."""

import logging
from collections.abc import Sequence
from pathlib import Path

from riverlens.core.boxes import Image
from riverlens.core.directories import list_visible_files
from riverlens.core.errors import RiverlensError
from riverlens.core.site_file import load_site
from riverlens.inference.model_file import Kind
from riverlens.inference.yolo_folder import PICTURE_SUFFIXES
from riverlens.store import database
from riverlens.store.store import IMAGES
from riverlens.video.frames import read_image

log = logging.getLogger(__name__)

MOST_PICTURES = 48


def read_pictures(source: Path, kind: Kind) -> list[Image]:
    """From a folder, or a site file's data folder. A station's saved frames are for a detector, and its crops not."""
    folder = load_site(source).station.data_dir if source.suffix == ".toml" else source
    if not folder.is_dir():
        raise RiverlensError(f"{folder} is not a folder. Give --pictures a folder of pictures, or a site file.")
    if (own := folder / ("frames" if kind == "detector" else IMAGES)).is_dir():
        folder = own
    elif database.exists(folder):
        raise RiverlensError(
            f"The station has no pictures in {own} yet. Give --pictures another folder"
            + (", or set global_camera.saved_frames." if kind == "detector" else ".")
        )
    pictures = []
    for path in spread([path for path in list_visible_files(folder) if path.suffix.lower() in PICTURE_SUFFIXES]):
        try:
            pictures.append(read_image(path))
        except (OSError, RiverlensError):
            log.warning("%s cannot be read, and is left out.", path)
    if not pictures:
        raise RiverlensError(f"{folder} has no pictures. Give --pictures a folder of JPEG, PNG or WebP files.")
    return pictures


def spread(paths: Sequence[Path]) -> list[Path]:
    """As many as are needed, evenly from first to last."""
    count = min(len(paths), MOST_PICTURES)
    return [paths[index * len(paths) // count] for index in range(count)]
