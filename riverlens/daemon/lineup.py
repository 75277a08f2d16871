"""The picture that `riverlens search --draw` saves: the query, where its looks last, and the ranked matches."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from riverlens.core.boxes import Array, Image
from riverlens.core.errors import RiverlensError
from riverlens.daemon.lookup import Found
from riverlens.video.frames import read_image

_WIDTH, _HEIGHT, _CAPTION, _GAP = 520, 200, 34, 8
_COLUMNS = 2
_PAPER, _INK = (32, 32, 32), (240, 240, 240)


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise RiverlensError(f"{path} is not the name of a JPEG or PNG file. End it in .jpg or .png.")


def save_lineup(path: Path, query: Image, occlusion: Array, matches: Sequence[Found]) -> None:
    """`occlusion` is h × w over the whole query, from 0 to 1."""
    query = _fitted(query)
    tiles = [_tile(query, "Query"), _tile(_overlaid(query, occlusion), "Occlusion map: yellow lasts, purple changes")]
    for rank, match in enumerate(matches, 1):
        caption = f"{rank}.  {match.ship.likeness:.2f}  {match.label}"
        try:
            tiles.append(_tile(_fitted(read_image(match.image)), caption))
        except (OSError, RiverlensError):
            tiles.append(_tile(None, f"{caption} (crop lost)"))
    tiles += [_tile(None, "")] * (-len(tiles) % _COLUMNS)
    sheet = np.vstack([np.hstack(tiles[first : first + _COLUMNS]) for first in range(0, len(tiles), _COLUMNS)])
    path.write_bytes(cv2.imencode(path.suffix.lower(), sheet)[1].tobytes())


def _fitted(image: Image) -> Image:
    scale = min(_WIDTH / image.shape[1], _HEIGHT / image.shape[0])
    size = max(round(scale * image.shape[1]), 1), max(round(scale * image.shape[0]), 1)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def _overlaid(image: Image, occlusion: Array) -> Image:
    """On grey, so that the hull's own colours cannot pass for the map's."""
    levels = cv2.resize((255 * occlusion.clip(0, 1)).astype(np.uint8), (image.shape[1], image.shape[0]))
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    return cv2.addWeighted(grey, 0.45, cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS), 0.55, 0)


def _tile(image: Image | None, caption: str) -> Image:
    tile = np.full((_CAPTION + _HEIGHT + _GAP, _WIDTH + 2 * _GAP, 3), _PAPER, np.uint8)
    cv2.putText(tile, caption, (_GAP, _CAPTION - 10), cv2.FONT_HERSHEY_SIMPLEX, 0.55, _INK, 1, cv2.LINE_AA)
    if image is not None:
        tile[_CAPTION : _CAPTION + image.shape[0], _GAP : _GAP + image.shape[1]] = image
    return tile
