import pytest

from riverlens.core.boxes import Box
from riverlens.core.errors import RiverlensError
from riverlens.inference.yolo_folder import read_folder

ROW, SHIP = "0 0.5 0.5 0.5 0.25\n", Box(0.25, 0.375, 0.75, 0.625)
TWO_CLASSES = {"images/a.jpg": "", "labels/a.txt": "0 0.1 0.1 0.1 0.1\n1 0.5 0.5 0.5 0.25\n"}


@pytest.fixture
def ships_in(tmp_path):
    def read(files, *classes, folder="."):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return [picture.ships for picture in read_folder(tmp_path / folder, classes)]

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff0 0.5 0.5 0.5 0.25\r\n\r\n  \r\n",
        "0.0\t.5  5e-1 0.5 0.25",
        "0 0.5 0.5 0.5 0.25 0.87\n",
        "0 0.25 0.5 0.5 0.375 0.75 0.625\n",
        "0 0.25 0.5 0.5 0.375 0.75 0.625 0.99\n",
        f"# boxes\n{ROW}{ROW}",
    ],
)
def test_rows_as_tools_save_them_give_the_same_box(ships_in, text):
    assert ships_in({"images/a.jpg": "", "labels/a.txt": text}) == [(SHIP,)]


@pytest.mark.parametrize(
    ("image", "label", "folder"),
    [
        ("Images/a.b.JPG", "Labels/a.b.TXT", "."),
        ("images/a.jpg", "labels/a.txt", "images"),
        ("images/train/a.png", "labels/train/a.txt", "."),
        ("images/val/a.png", "labels/val/a.txt", "images/val"),
        ("train/images/a.jpeg", "train/labels/a.txt", "."),
    ],
)
def test_each_layout_pairs_a_picture_with_its_labels(ships_in, image, label, folder):
    litter = {"images/._a.jpg": "\0", "labels/._a.txt": "\0", "labels/gone.txt": "x", "images/Thumbs.db": ""}
    assert ships_in({image: "", label: ROW, **litter}, folder=folder) == [(SHIP,)]


def test_an_empty_or_absent_label_file_means_no_ship_even_if_another_split_has_the_name(ships_in):
    files = {f"{split}/images/a.jpg": "" for split in ("test", "train", "valid")}
    assert ships_in(files | {"train/labels/a.txt": ROW, "valid/labels/a.txt": ""}) == [(), (SHIP,), ()]


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        ({"data.yaml": "\ufeffnc: 2\r\nnames: ['buoy', 'Fishing Boat']\r\n"}, ()),
        ({"data.yaml": "names:\n  0: boat ramp\n  1: no\n"}, ("no",)),
        ({"labels/classes.txt": "\ufeffbuoy\r\nship\r\n\r\n"}, ()),
        ({}, ("1",)),
    ],
)
def test_only_the_ship_classes_count(ships_in, names, classes):
    assert ships_in(TWO_CLASSES | names, *classes) == [(SHIP,)]


def test_one_split_takes_its_class_names_from_the_folder_above(ships_in):
    files = {f"valid/{name}": text for name, text in TWO_CLASSES.items()}
    assert ships_in(files | {"data.yaml": "names: [buoy, ship]"}, folder="valid") == [(SHIP,)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 320 240 50 20", "not pixels"),
        ("0 nan 0.5 0.5 0.5", "not from 0 to 1"),
        ("0 0,5 0,5 0,5 0,25", "decimal point"),
        ("0 0.5 0.5 0.5", "too few"),
        ("0.5 0.5 0.5 0.5 0.9", "whole number"),
        ("0 0.5 0.5 0 0.5", "no area"),
        ("1 0.5 0.5 0.5 0.5", "class 1 has no name"),
    ],
)
def test_a_bad_row_is_refused_with_its_file_line_and_cause(ships_in, row, cause):
    with pytest.raises(RiverlensError, match=rf"a\.txt, line 3: .*{cause}"):
        ships_in({"images/a.jpg": "", "labels/a.txt": f"{ROW}\n{row}", "classes.txt": "ship"})


@pytest.mark.parametrize(
    ("files", "fix"),
    [
        (TWO_CLASSES, "--class. The folder has: 0, 1"),
        (TWO_CLASSES | {"data.yaml": "nc: 2"}, "does not list the classes"),
        (TWO_CLASSES | {"data.yaml": "names: [a"}, "not valid YAML"),
        ({"a.jpg": "", "a.txt": ROW}, "Put the pictures in images/"),
        ({"images/a.jpg": "", "images/a.txt": ROW}, "under labels/"),
        ({"images/a.jpg": "", "labels/a.jpg.txt": ROW}, "belong in a.txt"),
    ],
)
def test_a_folder_that_would_be_misread_is_refused(ships_in, files, fix):
    with pytest.raises(RiverlensError, match=fix):
        ships_in(files)
