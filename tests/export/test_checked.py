import uuid
import zipfile
from contextlib import closing
from itertools import islice

import cv2
import numpy as np
import pytest
import torch

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Models
from riverlens.export.checked import Job, export_model
from riverlens.export.embedder import export_embedder, load_fgsr
from riverlens.export.sample_pictures import read_pictures
from riverlens.inference.detector import Detector
from riverlens.inference.embedder import Embedder
from riverlens.inference.model_file import PRECISION_KEY
from riverlens.inference.networks import Networks
from riverlens.inference.runtime import BUNDLED, Model
from riverlens.inference.sessions import cpu_has_int8
from riverlens.sim.samples import crops, strips
from riverlens.store.store import Store
from tests.servers import riverlens


def export(*arguments, **options):
    return export_model(Job(*arguments, **options), lambda kind: islice(strips() if kind == "detector" else crops(), 2))


@pytest.fixture(scope="module")
def photos(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    with zipfile.ZipFile(data / "photos/boxed-ships/images.zip") as archive:
        archive.extractall(folder, sorted(name for name in archive.namelist() if name.endswith(".jpg"))[::40])
    return folder


def test_an_fp16_embedder_shares_its_source_s_gallery_and_classifier_but_cannot_be_trained(photos, tmp_path):
    result = riverlens("export", "embedder", "--precision", "fp16", "--pictures", photos, cwd=tmp_path)
    assert "FP16 agrees with PyTorch on 17 pictures" in result.stderr
    networks, bundled = Networks.load(Models(embedder=(out := tmp_path / "embedder-fp16.onnx"))), Embedder()
    assert (networks.embedder.model.id, networks.type_embedder) == (bundled.model.id, None)
    assert networks.looks(crop := next(crops())).vector @ bundled.embed(crop).vector > 0.999
    for use in lambda: load_fgsr(out), lambda: export(str(out), tmp_path / "again.onnx"):
        with pytest.raises(RiverlensError, match="the file that it was made from"):
            use()


def test_an_int8_embedder_whose_vectors_move_is_not_written(photos, tmp_path):
    with pytest.raises(RiverlensError, match="INT8 differs from PyTorch"):
        export("embedder", tmp_path / "out.onnx", precision="int8", pictures=photos)
    assert list(tmp_path.iterdir()) == []


def test_an_int8_detector_is_half_the_size_and_finds_the_same_ships(photos, tmp_path):
    export("detector", out := tmp_path / "out.onnx", precision="int8", pictures=photos)
    assert out.stat().st_size < 0.55 * (BUNDLED / "detector.onnx").stat().st_size
    found, expected = (
        Detector(path).detect(next(strips()), min_score=score) for path, score in ((out, 0.2), (None, 0.5))
    )
    assert expected and all(max(ship.box.iou(other.box) for other in found) > 0.8 for ship in expected)


def test_an_fp32_detector_stays_so_and_gains_int8_again_from_pictures(photos, tmp_path):
    export("detector", exact := tmp_path / "exact.onnx", precision="fp32")
    assert Detector(exact, int8=True).model.precision == "fp32"
    with pytest.raises(RiverlensError, match="INT8 needs --pictures"):
        export(str(exact), tmp_path / "int8.onnx", precision="int8")
    export(str(exact), out := tmp_path / "out.onnx", pictures=photos)
    assert Detector(out, "onnxruntime", int8=True).model.precision == ("int8" if cpu_has_int8() else "fp32")


def test_a_network_that_overflows_in_half_precision_is_refused_in_fp16_and_otherwise_kept_in_fp32(tmp_path):
    network = load_fgsr(BUNDLED / "embedder.onnx")
    with torch.no_grad():  # the same answers, by way of huge values
        layer = network.backbone["layer1"][0]
        for values, factor in (layer.bn1.weight, 2**16), (layer.bn1.bias, 2**16), (layer.bn2.running_mean, 2**16):
            values *= factor
        layer.bn2.running_var *= 2.0**32
    export_embedder(network, source := tmp_path / "source.onnx")
    with pytest.raises(RiverlensError, match="FP16 differs"):
        export(str(source), tmp_path / "out.onnx", precision="fp16")
    export(str(source), tmp_path / "out.onnx")
    model = Model("embedder", tmp_path / "out.onnx", "onnxruntime")
    assert (model.metadata[PRECISION_KEY], model.id) == ("fp32", Embedder(source, "onnxruntime").model.id)


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("classifier", {"precision": "int8"}, "too small"),
        ("embedder", {"kind": "detector"}, "holds the embedder"),
        ("detector", {"class_names": ["boat"]}, "only for a detector's checkpoint"),
        ("detector", {"pictures": BUNDLED}, "has no pictures"),
        ("detector", {"pictures": BUNDLED / "nowhere"}, "not a folder"),
        ("missing.onnx", {}, "no model file"),
        ("types.pt", {"kind": "classifier"}, "not a classifier"),
    ],
)
def test_a_job_that_cannot_be_done_is_refused_with_the_reason(tmp_path, source, options, words):
    with pytest.raises(RiverlensError, match=words):
        export(source, tmp_path / "out.onnx", **options)
    assert list(tmp_path.iterdir()) == []


def test_an_export_never_replaces_a_model(tmp_path):
    (own := tmp_path / "classifier.onnx").write_text("hours of training")
    with pytest.raises(RiverlensError, match="another name"):
        export("classifier", own)
    assert own.read_text() == "hours of training"


def test_a_station_s_crops_never_stand_in_for_its_frames(tmp_path):
    with closing(Store(tmp_path, uuid.uuid4())):
        (tmp_path / "images").mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / "images/a.jpg"), np.zeros((8, 20, 3), np.uint8))
    with pytest.raises(RiverlensError, match="saved_frames"):
        read_pictures(tmp_path, "detector")


def test_a_station_s_frames_check_a_detector_and_its_crops_the_others(tmp_path):
    for name, width in ("frames/images/a.jpg", 80), ("images/2026/a.jpg", 20):
        (path := tmp_path / "data" / name).parent.mkdir(parents=True)
        cv2.imwrite(str(path), np.zeros((8, width, 3), np.uint8))
        path.with_name("cut.jpg").write_bytes(b"\xff\xd8")
    (site := tmp_path / "site.toml").write_text('[station]\nid = "a"\n[global_camera]\nurl = "rtsp://127.0.0.1/a"\n')
    for source in site, tmp_path / "data":
        widths = [[image.shape[1] for image in read_pictures(source, kind)] for kind in ("detector", "embedder")]
        assert widths == [[80], [20]]
