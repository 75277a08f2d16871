import importlib
import os

import numpy as np
import pytest
import torch

from riverlens.core.errors import RiverlensError
from riverlens.export.classifier import export_classifier, load_neuro_fuzzy
from riverlens.export.detector import export_detector, ship_classes
from riverlens.export.embedder import export_embedder, load_fgsr
from riverlens.export.onnx_file import write_onnx
from riverlens.inference.detector import Detector
from riverlens.inference.runtime import BUNDLED, Model
from riverlens.video.frames import read_image
from tests.servers import refusal

COCO = {index: "boat" if index == 8 else f"thing {index}" for index in range(80)}


@pytest.fixture(scope="module")
def ultralytics():
    os.environ.update(YOLO_AUTOINSTALL="false", YOLO_OFFLINE="true", YOLO_VERBOSE="false")
    return importlib.import_module("ultralytics")


@pytest.mark.parametrize("design", ["yolov8n", "yolo26n", "yolov10n", "yolo11n-seg", "rtdetr-l"])
def test_a_coco_detector_exports_with_only_its_boat_class(ultralytics, tmp_path, design):
    torch.manual_seed(0)
    model = (ultralytics.RTDETR if "detr" in design else ultralytics.YOLO)(f"{design}.yaml")
    model.model.names = COCO
    for name, weight in model.model.named_parameters():  # a detector that sees boats faintly and all else surely
        if (
            weight.shape == (80,) and name.endswith(("cv3.0.2.bias", "cv3.1.2.bias", "cv3.2.2.bias"))
        ) or "dec_score_head" in name:
            weight.data = torch.where(torch.arange(80) == 8, 0.0, 9.0) if weight.ndim == 1 else 0 * weight.data
    model.save(tmp_path / "coco.pt")
    assert export_detector(str(tmp_path / "coco.pt"), tmp_path / "coco.onnx")[1] == ["boat"]
    ships = Detector(tmp_path / "coco.onnx").detect(np.full((90, 300, 3), 90, np.uint8))
    assert ships
    assert all(ship.score == pytest.approx(0.5, abs=0.05) for ship in ships)


def test_an_exported_detector_finds_what_ultralytics_finds_with_its_checkpoint(ultralytics, data, tmp_path):
    checkpoint_path = data.parent / "detector/ship-yolo26n.pt"
    export_detector(str(checkpoint_path), tmp_path / "ship.onnx")
    image = read_image(data / "fvessel-clip01/clean_frames/000.jpg")[100:356, :640]
    expected = ultralytics.YOLO(checkpoint_path)(image, imgsz=640, conf=0.5)[0].boxes.data[:, :5].numpy()
    assert len(expected)
    ships = Detector(tmp_path / "ship.onnx").detect(image, min_score=0.5)
    assert np.array([(*ship.box, ship.score) for ship in ships]) == pytest.approx(expected, abs=0.2)


def test_ship_classes_are_found_by_name_or_asked_for():
    assert ship_classes({0: "buoy", 1: "ore carrier", 2: "Fishing Boat"}, ()) == [1, 2]
    assert ship_classes({0: "item"}, ()) == [0]
    assert ship_classes({0: "schiff", 1: "boje"}, ["schiff"]) == [0]
    with pytest.raises(RiverlensError, match="schiff, boje"):
        ship_classes({0: "schiff", 1: "boje"}, ())


@pytest.mark.parametrize(
    ("kind", "checkpoint", "load", "export"),
    [
        ("embedder", BUNDLED / "embedder.onnx", load_fgsr, export_embedder),
        ("classifier", BUNDLED / "classifier.onnx", load_neuro_fuzzy, export_classifier),
    ],
)
def test_the_bundled_models_are_their_checkpoints(tmp_path, kind, checkpoint, load, export):
    export(load(checkpoint), tmp_path / "new.onnx")
    new, bundled = Model(kind, tmp_path / "new.onnx", "onnxruntime"), Model(kind, None, "onnxruntime")
    random = np.random.default_rng(0)
    inputs = {
        name: random.integers(0, 255, shape, np.uint8)
        if name == "crop"
        else random.random([9 if size == "ships" else size for size in shape], np.float32)
        for name, shape in new.input_shapes.items()
    }
    assert new.run(inputs)[0] == pytest.approx(bundled.run(inputs)[0], abs=2e-3)


def test_an_export_that_differs_is_not_written(tmp_path):
    class Untraceable(torch.nn.Module):
        def forward(self, values):
            return values * values.sum().item()

    with pytest.raises(RiverlensError, match="differs"):
        write_onnx(
            Untraceable(), "embedder", [{"x": torch.ones(2)}, {"x": 3 * torch.ones(2)}], ["y"], tmp_path / "a.onnx"
        )
    assert list(tmp_path.iterdir()) == []


def test_a_checkpoint_of_another_kind_is_refused(tmp_path):
    torch.save({"network": {}}, checkpoint := tmp_path / "hulls.pt")
    assert "not an ultralytics checkpoint" in refusal("export", checkpoint, "--out", tmp_path / "a.onnx")
