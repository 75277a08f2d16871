import cv2
import numpy as np
import pytest

from riverlens.core.errors import RiverlensError
from riverlens.core.events import Candidate
from riverlens.daemon.lineup import check_name, save_lineup
from riverlens.daemon.lookup import Found
from riverlens.video.frames import read_image

RED, GREEN, BLUE = (0, 0, 255), (0, 255, 0), (255, 0, 0)
LEFT_LASTS = np.array([[1, 1, 0, 0]], np.float32)


def found(path, colour=None, size=(40, 104)):
    if colour:
        cv2.imwrite(str(path), np.full((*size, 3), colour, np.uint8))
    return Found(Candidate(vessel="v", mmsi=226000001, name="ANNA", likeness=0.9), path)


def middles(path, rows):
    """Of each tile, in reading order: the colours at a quarter and at three quarters of its width."""
    sheet = read_image(path)
    return sheet[len(sheet) // rows // 2 :: len(sheet) // rows, sheet.shape[1] // 8 :: sheet.shape[1] // 4].reshape(
        -1, 2, 3
    )


def test_the_query_and_its_map_come_first_then_the_matches_in_order(tmp_path):
    matches = [found(tmp_path / "a.png", GREEN), found(tmp_path / "lost.png"), found(tmp_path / "b.png", BLUE)]
    save_lineup(tmp_path / "out.png", np.full((400, 1040, 3), RED, np.uint8), LEFT_LASTS, matches)
    query, (lasts, changes), first, lost, third, blank = middles(tmp_path / "out.png", 3)
    assert [tuple(tile[0]) for tile in (query, first, lost, third)] == [RED, GREEN, tuple(blank[0]), BLUE]
    assert lasts[1] > lasts[0] and changes[1] < changes[0]  # yellow, and purple


def test_any_shape_of_crop_is_drawn_and_the_name_sets_the_format(tmp_path):
    matches = [found(tmp_path / "tall.png", GREEN, (3000, 1))]
    save_lineup(tmp_path / "out.JPG", np.zeros((1, 3000, 3), np.uint8), LEFT_LASTS, matches)
    assert (tmp_path / "out.JPG").read_bytes().startswith(b"\xff\xd8")
    with pytest.raises(RiverlensError, match="End it in"):
        check_name(tmp_path / "out.pdf")
