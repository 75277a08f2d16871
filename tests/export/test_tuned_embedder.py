import threading
from dataclasses import replace

import cv2
import numpy as np
import pytest

from riverlens.core.boxes import crop
from riverlens.core.errors import RiverlensError
from riverlens.export import tuned_embedder
from riverlens.export.embedder import load_fgsr
from riverlens.export.tuned_embedder import Job, tune_embedder
from riverlens.inference.runtime import BUNDLED
from riverlens.models.fgsr import Design
from riverlens.sim.hulls import make_hull
from riverlens.sim.portrait import portrait
from riverlens.sim.render import Placed, Scenery
from tests.in_process import get_error_message, run_json_command


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    """Four hulls to train on and three to score, each from two cameras."""
    folder, scenery = tmp_path_factory.mktemp("market"), Scenery(0, 0.0, 12.0, 400)
    for number in range(1, 8):
        for camera, heading_deg in (1, 80), (2, 265):
            side = folder / ("bounding_box_train" if number < 5 else ("query", "bounding_box_test")[camera - 1])
            side.mkdir(exist_ok=True)
            ship = Placed(make_hull(number), np.array([0.0, 200]), heading_deg, camera)
            cv2.imwrite(str(side / f"{number:04}_c{camera}s1_000001_00.jpg"), crop(*portrait(ship, scenery, 12, 480)))
    return folder


@pytest.fixture
def job(market, tmp_path):
    return Job(market, tmp_path / "hulls.onnx", Design(), "best", None, 3, None, None, "cpu")


def test_training_goes_on_from_the_bundled_weights_and_scores_both(market, tmp_path):
    before, after = run_json_command("train", "reid", market, "--out", out := tmp_path / "hulls.onnx", "--epochs", 2)
    assert [(row["stage"], row["queries"]) for row in (before, after)] == [("before", 3), ("after", 3)]
    assert (
        run_json_command("eval", "reid", market, "--model", out)[0]["threshold"]
        == after["threshold"]
        != before["threshold"]
    )
    old, new = (load_fgsr(file).fusion.reduce[0][0].weight for file in (BUNDLED / "embedder.onnx", out))
    assert 0 < (new - old).abs().max() < 0.01
    assert list(tmp_path.iterdir()) == [out]
    assert "exists" in get_error_message("train", "reid", market, "--out", out)


def test_the_mgn_baseline_trains_with_the_papers_recipe(market, tmp_path):
    options = "--mgn", "--recipe", "paper", "--start", "random", "--epochs", 1
    run_json_command("train", "reid", market, "--out", out := tmp_path / "mgn.onnx", *options)
    assert load_fgsr(out).design == Design(fusion=False, occlusion=False, branches="mgn")
    parts = [row["parts"] for row in run_json_command("eval", "reid", market, "--model", out, "--parts")]
    assert "horizontal" in parts and "vertical" not in parts


def test_a_stopped_run_goes_on_to_the_same_file(job, monkeypatch):
    tune_embedder(replace(job, out=(unbroken := job.out.with_name("unbroken.onnx"))), threading.Event())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tuned_embedder.Trainer, "_rate_share", stopping(stop := threading.Event()))
        tune_embedder(job, stop)
    assert load_fgsr(job.out.with_name("hulls.onnx.training") / "checkpoint.pt").design == Design()
    with pytest.raises(RiverlensError, match="another recipe"):
        tune_embedder(replace(job, epochs=9), threading.Event())
    tune_embedder(job, threading.Event())
    assert job.out.read_bytes() == unbroken.read_bytes()


def stopping(stop, rate_share=tuned_embedder.Trainer._rate_share):
    return lambda trainer: stop.set() or rate_share(trainer)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,a,,query\n1,b,,gallery", "0 ships to train on"),
        ("1,a,,train\n2,b,,train\n2,c,,query", "both trained on and held out"),
        ("1,a,,train\n2,damaged,,train", "damaged"),
    ],
)
def test_a_bad_data_set_is_refused_before_training(job, tmp_path, rows, message):
    for name in "abc":
        (tmp_path / name).write_bytes(next(job.dataset.glob("query/*")).read_bytes())
    (tmp_path / "damaged").write_text("not a picture")
    (tmp_path / "labels.csv").write_text(f"identity,file,passage,split\n{rows}\n")
    with pytest.raises(RiverlensError, match=message):
        tune_embedder(replace(job, dataset=tmp_path), threading.Event())
    assert not list(tmp_path.glob("hulls*"))


def test_a_start_of_another_design_is_refused(job):
    with pytest.raises(RiverlensError, match="built otherwise"):
        tune_embedder(replace(job, design=Design(stripes=2), start=str(BUNDLED / "embedder.onnx")), threading.Event())
