"""`detect`, `classify` and `embed` on directories and many files, called in-process."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from riverlens.cli.annotated_images import plan_output_paths
from riverlens.cli.classify import classify
from riverlens.cli.detect import detect
from riverlens.cli.embed import embed
from riverlens.cli.image_inputs import ImageInputs
from riverlens.core.boxes import Box
from riverlens.core.errors import RiverlensError
from riverlens.sim.render import true_box
from riverlens.sim.river import Bank

ROTATE_CLOCKWISE = 6
"""The EXIF orientation of an image that is stored rotated counterclockwise."""


@pytest.fixture(scope="module")
def scene(one_ship):
    """An image with one ship, and the ship's box."""
    ships = one_ship.ships_at(one_ship.start + 34)
    view = Bank().view(640)
    return one_ship.scenery.picture(view, ships), true_box(ships[0], view)


@pytest.fixture
def photos(tmp_path, monkeypatch, scene):
    """The relative directory `photos`: two files with one name, of which one has an EXIF rotation, and a bad one."""
    monkeypatch.chdir(tmp_path)
    for name in "monday", "tuesday":
        Path("photos", name).mkdir(parents=True)
    image = Image.fromarray(scene[0][:, :, ::-1])
    image.save("photos/monday/ship.JPG", quality=95)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = ROTATE_CLOCKWISE
    image.transpose(Image.Transpose.ROTATE_90).save("photos/tuesday/ship.JPG", quality=95, exif=exif)
    for name in "monday/truncated.jpg", "monday/._ship.jpg", "notes.txt":
        Path("photos", name).write_text("not an image")
    return Path("photos")


def parse_rows(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_detect_draws_upright_copies_of_a_directory_and_then_reports_the_bad_file(photos, scene, capsys):
    image, expected_box = scene
    originals = {path: path.read_bytes() for path in photos.rglob("*.*")}
    for _ in range(2):  # the second run replaces the copies, and does not take them for inputs
        with pytest.raises(RiverlensError, match=r"^photos/monday/truncated.jpg is not .* Processed 2 of 3 images.$"):
            detect([photos], min_score=0.5, draw=photos / "boxes", as_json=True)
        rows = parse_rows(capsys)
        assert [(row["file"], row["annotated"]) for row in rows] == [
            (f"photos/{day}/ship.JPG", f"photos/boxes/{day}/ship.JPG") for day in ("monday", "tuesday")
        ]
    for row in rows:
        (ship,) = row["ships"]
        box = Box(*ship["box"])
        assert box.iou(expected_box) > 0.7
        copy = cv2.imread(row["annotated"])
        assert copy.shape == image.shape
        bottom_edge = copy[round(box.bottom), round(box.left) + 5 : round(box.right) - 5]
        assert bottom_edge.mean(axis=0) == pytest.approx((0, 220, 255), abs=70)
    assert {path: path.read_bytes() for path in originals} == originals


def test_copies_of_files_with_the_same_name_get_different_paths(photos):
    files = [photos / "monday/ship.JPG", photos / "monday/../tuesday/ship.JPG"]
    assert list(plan_output_paths(files, files, Path("out")).values()) == [
        Path("out/monday/ship.JPG"),
        Path("out/tuesday/ship.JPG"),
    ]
    assert plan_output_paths(files[:1], files[:1], Path("out")) == {files[0]: Path("out/ship.JPG")}
    assert plan_output_paths(files[:1], files[:1], Path("out.png")) == {files[0]: Path("out.png")}


@pytest.mark.parametrize(
    ("argument", "destination", "expected_message"),
    [
        ("photos", "photos", "would overwrite the input"),
        ("photos", "link", "would overwrite the input"),
        ("photos", "backup", "which it did not write"),
        ("photos/monday/ship.JPG", "photos/tuesday/ship.JPG", "which it did not write"),
        ("photos", "out.jpg", "is one file, for 3 images"),
        ("photos", "photos/notes.txt", "is a file"),
    ],
)
def test_draw_overwrites_no_file_but_its_own_copies(photos, argument, destination, expected_message):
    Path("link").symlink_to(photos)
    shutil.copytree(photos, "backup")
    with pytest.raises(RiverlensError, match=expected_message):
        detect([Path(argument)], draw=Path(destination))


def test_embed_names_the_image_of_each_row(photos, capsys):
    with pytest.raises(RiverlensError, match=r"truncated\.jpg"):
        embed([photos], Path("out.npy"), as_json=True)
    expected_images = ["photos/monday/ship.JPG", "photos/tuesday/ship.JPG"]
    assert parse_rows(capsys)[0]["images"] == Path("out.images.txt").read_text().splitlines() == expected_images
    upright, rotated = np.load("out.npy")
    assert upright @ rotated > 0.95
    with pytest.raises(RiverlensError, match="would overwrite the input"):
        embed([photos], photos / "monday/ship.JPG")


def test_embed_keeps_the_earlier_array_if_a_file_argument_is_unreadable(photos):
    np.save("out.npy", [1, 2])
    with pytest.raises(RiverlensError, match=r"missing\.jpg.*out\.npy was not written"):
        embed([Path("missing.jpg"), photos / "monday/ship.JPG"], Path("out.npy"))
    assert np.load("out.npy").tolist() == [1, 2]


def test_classify_gives_a_row_for_each_image(photos, capsys):
    with pytest.raises(RiverlensError, match=r"missing\.jpg: No such file"):
        classify([photos / "tuesday", Path("missing.jpg"), photos / "monday/ship.JPG"], as_json=True)
    rotated, upright = parse_rows(capsys)
    assert (rotated["file"], upright["file"]) == ("photos/tuesday/ship.JPG", "photos/monday/ship.JPG")
    assert rotated["probabilities"] == pytest.approx(upright["probabilities"], abs=0.1)


def test_a_directory_without_images_is_refused(tmp_path):
    with pytest.raises(RiverlensError, match="contains no image"):
        ImageInputs([tmp_path])
