"""`train detector` and `eval detector` on a drawn site, whose fixed hulk the bundled detector takes for a ship."""

import json
import shutil
import threading
from dataclasses import replace

import cv2
import numpy as np
import PIL.Image
import pytest
import torch
from typer.testing import CliRunner

from riverlens.cli import train_detector as command
from riverlens.cli.main import app
from riverlens.core.errors import RiverlensError
from riverlens.export import tuned_detector
from riverlens.export.detector import write_detector
from riverlens.export.tuned_detector import Job, Result, is_better, tune_detector
from riverlens.inference.detector import Detector
from riverlens.inference.detector_score import Score
from riverlens.inference.runtime import BUNDLED
from riverlens.inference.yolo_folder import read_folder
from riverlens.models import train_detector
from riverlens.models.crops import Crops
from riverlens.models.train_detector import Tuner
from riverlens.models.yolo import offline, trainable
from tests.servers import refusal, riverlens, rows_of

SCORE = Score(50, 10, 100, 0.8, 0.5, 0.8, 0.8, missed=20, false_boxes=20, false_per_empty_frame=1.0)


def draw_ship(image, left, top, paint):
    hull = np.array([(0, 24), (130, 20), (120, 40), (4, 40)]) + np.array((left, top))
    cv2.fillPoly(image, [hull], paint)
    image[top + 6 : top + 24, left + 10 : left + 44] = 235
    image[top + 10 : top + 14, left + 13 : left + 42 : 3] = 40
    image[top : top + 6, left + 16 : left + 22] = 30


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    for part in "images", "labels":
        (folder / "data/frames" / part).mkdir(parents=True)
    for hour in range(20):
        image = (random.normal(0, 4, (192, 448, 1)) + np.array((140, 120, 90))).astype(np.uint8)
        image[:50] = 220, 200, 180
        draw_ship(image, 290, 30, (70, 70, 70))
        left, row = int(random.integers(10, 300)), ""
        if hour % 2:
            draw_ship(image, left, 120, (30, 30, 170))
            row = f"0 {(left + 65) / 448} {140 / 192} {130 / 448} {40 / 192}\n"
        cv2.imwrite(str(folder / f"data/frames/images/20260601T{hour:02}0000Z.jpg"), image)
        (folder / f"data/frames/labels/20260601T{hour:02}0000Z.txt").write_text(row)
    (folder / "site.toml").write_text('[station]\nid = "a"\n[global_camera]\nurl = "river.mp4"\n')
    return folder


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(train_detector, "BATCH", 2)
    for name in "YOLO_CONFIG_DIR", "TORCHINDUCTOR_CACHE_DIR":  # so that what training sets is undone
        monkeypatch.setenv(name, "")
        monkeypatch.delenv(name)


def stopping_at(step, monkeypatch):
    stop, train = threading.Event(), Tuner.train

    def interrupted(tuner, crops):
        for loss in train(tuner, crops):
            if tuner.step == step:
                stop.set()
            yield loss

    monkeypatch.setattr(Tuner, "train", interrupted)
    return stop


def test_eval_scores_a_folder_and_turns_pictures_by_their_exif_tag(site, tmp_path):
    shutil.copytree(site / "data/frames", tmp_path, dirs_exist_ok=True)
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    for path in sorted((tmp_path / "images").iterdir())[:10]:
        PIL.Image.open(path).rotate(90, expand=True).save(path, exif=exif, quality=95)
    (row,) = rows_of("eval", "detector", tmp_path)
    assert (row["frames"], row["ships"], row["recall"], row["false_per_empty_frame"]) == (20, 10, 1, 1)
    (tmp_path / "labels/20260601T010000Z.txt").write_text("0 1 2 3 4")
    assert "010000Z.txt, line 1" in refusal("eval", "detector", tmp_path)


def test_an_interrupted_run_goes_on_and_learns_that_the_hulk_is_no_ship(site, tmp_path, monkeypatch):
    site = shutil.copytree(site, tmp_path / "site")
    job = Job(site / "site.toml", tmp_path / "out/ships.onnx", None, None, (), 50, "cpu")
    with pytest.raises(KeyboardInterrupt):
        tune_detector(job, stopping_at(3, monkeypatch))
    assert not job.out.exists()
    with pytest.raises(RiverlensError, match="another --steps"):
        tune_detector(replace(job, steps=9), threading.Event())
    for day in range(2, 9):  # the station goes on saving
        shutil.copy(
            site / "data/frames/images/20260601T000000Z.jpg", site / f"data/frames/images/2026060{day}T000000Z.jpg"
        )

    result = tune_detector(job, stopping_at(1, monkeypatch))  # which would stop a run that began again
    before, after = result.scores["before"], result.scores["after"]
    assert (before.frames, before.false_boxes, after.false_boxes, after.recall, result.better) == (4, 4, 0, 1, True)
    assert list(job.out.parent.iterdir()) == [job.out]
    with pytest.raises(RiverlensError, match="exists"):
        tune_detector(job, threading.Event())


def test_a_restored_run_ends_with_the_weights_of_an_unbroken_one(site):
    crops = Crops(read_folder(site / "data/frames"), 1280)
    whole, first, second = (Tuner(trainable(BUNDLED / "detector.onnx")[0], 0, 3, "cpu") for _ in range(3))
    list(whole.train(crops))
    next(first.train(crops))
    second.restore(first.state())
    assert len(list(second.train(crops))) == 2
    torch.testing.assert_close(second.finish().state_dict(), whole.finish().state_dict(), rtol=0, atol=0)


def test_the_network_recovered_from_the_bundled_file_is_that_file(tmp_path):
    write_detector(*trainable(BUNDLED / "detector.onnx"), tmp_path / "again.onnx")
    image = {"image": np.random.default_rng(0).integers(0, 255, (1, 96, 160, 3), np.uint8)}
    assert np.array_equal(Detector(tmp_path / "again.onnx").model.run(image)[0], Detector().model.run(image)[0])


def test_a_checkpoint_of_many_classes_is_tuned_and_must_also_beat_the_sites_detector(site, tmp_path):
    offline()
    from ultralytics import YOLO

    model = YOLO("yolo26n.yaml")
    model.model.names = {index: "boat" if index == 8 else f"thing {index}" for index in range(80)}
    model.save(tmp_path / "coco.pt")
    job = Job(site / "site.toml", tmp_path / "ships.onnx", tmp_path / "coco.pt", None, (), 1, "cpu")
    result = tune_detector(job, threading.Event())
    assert {stage: score.recall for stage, score in result.scores.items()} == {"before": 0, "in_use": 1, "after": 0}
    assert not Result({"before": replace(SCORE, ap50=0.1), "in_use": SCORE, "after": SCORE}).better


@pytest.mark.parametrize(
    ("change", "better"),
    [
        ({"ap50": 0.85}, True),
        ({"false_boxes": 10}, True),
        ({"ap50": 0.81, "false_boxes": 18}, False),
        ({"ap50": 0.85, "false_boxes": 30}, False),
        ({"ap50": 0.7, "false_boxes": 0}, False),
        ({"recall": 0.7, "missed": 30, "false_boxes": 0}, False),
    ],
)
def test_better_means_a_clear_gain_that_costs_nothing(change, better):
    assert is_better(replace(SCORE, **change), SCORE) is better


@pytest.mark.parametrize("better", [True, False])
def test_only_a_better_detector_is_recommended(monkeypatch, better):
    result = Result({"before": SCORE, "after": replace(SCORE, ap50=0.9 if better else 0.8)})
    monkeypatch.setattr(tuned_detector, "tune_detector", lambda *_: result)
    monkeypatch.setattr(command, "stop_on_signal", threading.Event)
    words, lines = (CliRunner().invoke(app, ["train", "detector", ".", *more]).stdout for more in ([], ["--json"]))
    assert ("[models]" in words, "no better" in words) == (better, not better)
    before, _, verdict = map(json.loads, lines.splitlines())
    assert (before["stage"], before["ap50"], verdict["better"]) == ("before", 0.8, better)


def test_the_command_writes_nothing_outside_the_outputs_folder(site, tmp_path):
    (home := tmp_path / "home").mkdir()
    bare = {"HOME": str(home), "TMPDIR": str(home), "OMP_NUM_THREADS": "1"}
    result = riverlens(
        "train", "detector", site / "site.toml", "--steps", 1, "--out", tmp_path / "a.onnx", "--device", "cpu", env=bare
    )
    assert "no better" in result.stdout, result.stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.onnx", "home"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"start": BUNDLED / "embedder.onnx"}, "holds the embedder"),
        ({"start": BUNDLED / "yolo26n.pt"}, "no model file"),
        ({"cutouts": BUNDLED / "README.md"}, "not a zip"),
        ({"source": BUNDLED / "nothing"}, "neither a folder nor a site file"),
    ],
)
def test_a_refused_run_leaves_nothing_behind(site, tmp_path, change, cause):
    job = Job(site / "data/frames", tmp_path / "ships.onnx", None, None, (), 1, "cpu")
    with pytest.raises(RiverlensError, match=cause):
        tune_detector(replace(job, **change), threading.Event())
    assert list(tmp_path.iterdir()) == []
