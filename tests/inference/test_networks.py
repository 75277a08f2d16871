import cv2
import numpy as np
import pytest

from riverlens.core.boxes import Box, crop
from riverlens.core.errors import RiverlensError
from riverlens.core.site import Models
from riverlens.inference.detector import Detector
from riverlens.inference.embedder import Embedder
from riverlens.inference.networks import Networks
from riverlens.inference.runtime import BUNDLED
from riverlens.inference.sessions import cpu_has_int8
from riverlens.inference.subject import subject_of
from riverlens.sim.hulls import make_hull
from riverlens.sim.render import Placed, Scenery, true_box
from riverlens.sim.river import POSE, Bank


def picture_of(hull, lane_m, course_deg, width=1920):
    ship, view = Placed(hull, lane_m * np.array([0.64, 0.77]), course_deg), Bank().view(width)
    return Scenery(3, POSE.heading_deg, POSE.height_m, 2500).picture(view, [ship]), true_box(ship, view)


@pytest.mark.parametrize("lane_m", [115, 250, 1500])
def test_a_hull_is_one_box_whether_it_fills_the_picture_or_is_far_away(lane_m):
    image, truth = picture_of(make_hull(4, "cargo"), lane_m, 130)
    (ship,) = Detector().detect(image, min_score=0.35)
    assert ship.box.iou(truth) > 0.6


@pytest.mark.parametrize("rows_below_waterline", [-200, -10, 0, 10, 20, 200])
def test_a_hull_is_one_box_wherever_the_far_rows_end(rows_below_waterline):
    image, truth = picture_of(make_hull(4, "cargo"), 330, 130)
    (ship,) = Detector().detect(image, min_score=0.35, far_rows=round(truth.bottom) + rows_below_waterline)
    assert ship.box.iou(truth) > 0.6


@pytest.mark.parametrize("shape", [(1, 1), (3, 5000), (5000, 3)])
def test_a_picture_of_any_shape_is_taken(shape):
    image = np.zeros((*shape, 3), np.uint8)
    assert Detector().detect(image, min_score=0.9) == []
    assert np.linalg.norm(Embedder().embed(image).vector) == pytest.approx(1, abs=1e-4)


def test_both_ships_are_found_in_a_real_frame(data):
    found = Detector().detect(cv2.imread(str(data / "fvessel-clip01/clean_frames/048.jpg")))
    for labelled in Box(308, 683, 747, 767), Box(1355, 647, 1480, 702):
        assert max(ship.box.iou(Box(*np.multiply(labelled, 888 / 2560))) for ship in found) > 0.3


def test_a_hull_going_the_other_way_is_most_like_itself():
    embedder, hulls = Embedder(), [make_hull(seed, "cargo") for seed in range(8)]
    out, back = (
        np.array([embedder.embed(crop(*picture_of(hull, *way))).vector for hull in hulls])
        for way in ((170, 125), (240, 315))
    )
    assert out.shape == (8, 2304)
    assert (back @ out.T).argmax(1).tolist() == list(range(8))


def test_a_photo_is_cut_to_its_ship_and_a_crop_is_left_whole():
    image, truth = picture_of(make_hull(4, "cargo"), 250, 130)
    assert subject_of(image, Detector()).shape[:2] == pytest.approx((truth.height, truth.width), rel=0.3)
    assert subject_of(tight := crop(image, truth), Detector()) is tight


def test_a_model_of_the_wrong_kind_is_named(tmp_path):
    with pytest.raises(RiverlensError, match="holds the embedder, but the detector is needed"):
        Detector(BUNDLED / "embedder.onnx")
    (tmp_path / "a.pt").write_bytes(b"PK\x03\x04")
    with pytest.raises(RiverlensError, match="not an ONNX model"):
        Embedder(tmp_path / "a.pt")


def test_a_station_detects_in_int8_only_when_its_site_says_so():
    default, asked = (Networks.load(Models(backend="onnxruntime", **keys)) for keys in ({}, {"int8": True}))
    assert default.detector.model.precision == "fp32"
    assert asked.detector.model.precision == ("int8" if cpu_has_int8() else "fp32")


def test_the_default_detector_has_the_precision_of_a_default_station():
    station = Networks.load(Models(backend="onnxruntime"))
    assert Detector(backend="onnxruntime").model.precision == station.detector.model.precision
