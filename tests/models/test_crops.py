import zipfile

import cv2
import numpy as np
import pytest

from riverlens.core.boxes import Box
from riverlens.core.errors import RiverlensError
from riverlens.inference.yolo_folder import Picture
from riverlens.models.crops import HEIGHT, WIDTH, Crops, read_cutouts


def test_boxes_stay_on_the_ship_through_scaling_cutting_and_mirroring(tmp_path):
    image = np.zeros((450, 1280, 3), np.uint8)
    image[270:360, 128:448] = 255
    cv2.imwrite(str(tmp_path / "a.png"), image)
    crops = Crops([Picture(tmp_path / "a.png", (Box(0.1, 0.6, 0.35, 0.8),))], 1280)
    for number in range(20):
        crop, (box,) = crops[number]
        assert crop.shape == (HEIGHT, WIDTH, 3)
        grey, (x, y) = cv2.blur(crop, (3, 3)).mean(2), map(int, box.centre)
        ship = (grey > (grey[y, x] + grey.min()) / 2) & (crop != 114).any(2)
        left, top, width, height = cv2.boundingRect(cv2.medianBlur(ship.astype(np.uint8), 5))
        assert box.iou(Box(left, top, left + width, top + height)) > 0.8


def test_cutouts_are_pasted_and_labelled_on_empty_frames_only(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((300, 600, 3), np.uint8))
    cutout = np.zeros((40, 90, 4), np.uint8)
    cutout[10:30, 5:85] = 255
    with zipfile.ZipFile(tmp_path / "ships.zip", "w") as archive:
        archive.writestr("ship.png", cv2.imencode(".png", cutout)[1].tobytes())
        archive.writestr("__MACOSX/._ship.png", "not a picture")
    (trimmed,) = cutouts = read_cutouts(tmp_path / "ships.zip")
    assert trimmed.shape == (20, 80, 4)
    crops = Crops(
        [Picture(tmp_path / "a.png", (Box(0.4, 0.4, 0.6, 0.6),)), Picture(tmp_path / "a.png", ())], 600, cutouts
    )
    assert {len(crops[number][1]) for number in range(0, 20, 2)} == {1}
    pasted = [(image, box) for image, boxes in map(crops.__getitem__, range(1, 20, 2)) for box in boxes]
    assert len(pasted) > 5
    for image, box in pasted:
        assert image[box.top : box.bottom, box.left : box.right].mean() > np.percentile(image, 20) + 3
    with pytest.raises(RiverlensError, match="transparent"):
        read_cutouts(tmp_path)
