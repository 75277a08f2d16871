import numpy as np
import pytest

from riverlens.core.errors import RiverlensError
from riverlens.inference.reid_folder import read_reid_folder


def folder_of(root, *files, labels=None):
    for name in files:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    if labels:
        (root / "labels.csv").write_bytes(labels if isinstance(labels, bytes) else labels.encode())
    return root


def fields(samples):
    return [(sample.identity, sample.passage, sample.split) for sample in samples]


def test_market_drops_junk_and_strays_and_keeps_distractors(tmp_path):
    tests = "-1_c1s1_000401_03.jpg", "0000_c2s1_000151_01.jpg", "0001_c6s3_077467_02.jpg.jpg", "Thumbs.db", "._0001.jpg"
    names = "bounding_box_train/0002_c1s1_000451_03.jpg", "query/0001_c1s1_001051_00.JPG", "gt_bbox/0001_c1s1_1_00.jpg"
    samples = read_reid_folder(folder_of(tmp_path, *names, *(f"bounding_box_test/{name}" for name in tests)))
    assert fields(samples) == [
        ("2", "c1", "train"),
        ("1", "c1", "query"),
        ("", "c2", "gallery"),
        ("1", "c6", "gallery"),
    ]
    with pytest.raises(RiverlensError, match=r"ship\.jpg does not begin with an identity"):
        read_reid_folder(folder_of(tmp_path, "query/ship.jpg"))


def test_a_spreadsheets_file_is_read_and_unknown_rows_only_when_asked_for(tmp_path):
    labels = "\ufeffMy ships\r\nIdentity;File;Run;Split\r\n 河牛 ;i\\a.jpg;7;Query\r\n;;;\r\nN/A;i/b.jpg;8;\r\n"
    folder_of(tmp_path, "i/a.jpg", "i/b.jpg", labels=labels)
    assert fields(read_reid_folder(tmp_path)) == [("河牛", "7", "query")]
    assert fields(read_reid_folder(tmp_path, unknown=True))[1] == ("", "8", None)


@pytest.mark.parametrize("typed", ["1234.0", "1,234", "1\xa0234", "１２３４"])
def test_a_number_is_one_label_however_it_is_typed(tmp_path, typed):
    folder_of(tmp_path, "a.jpg", labels=f"file;identity;passage\na.jpg;{typed};{typed}")
    assert fields(read_reid_folder(tmp_path)) == [("1234", "1234", None)]


def test_rows_with_no_passage_are_each_their_own_with_a_warning(tmp_path, caplog):
    first, second = read_reid_folder(folder_of(tmp_path, "a.jpg", "b.jpg", labels="file,identity\na.jpg,1\nb.jpg,1"))
    assert first.passage != second.passage
    assert "no passage" in caplog.text


def test_a_mask_hides_its_box_and_nothing_else(tmp_path):
    labels = 'file,identity,run,text_boxes_xyxy\na.jpg,1,1,"[[2,1,6,3]]"'
    (sample,) = read_reid_folder(folder_of(tmp_path, "a.jpg", labels=labels))
    image = np.zeros((6, 9, 3), np.uint8)
    image[1, 2:6] = 200
    masked = sample.masked(image)
    assert (masked[1:4, 2:7] == 100).all()
    assert (np.count_nonzero(masked[..., 0]), image.max()) == (15, 200)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"b.jpg,1,1,,", "line 3: there is no file"),
        (b"a.jpg,2,1,,", "also on line 2"),
        (b"c.jpg,2.26E+08,1,,", "Write all its digits"),
        (b"c.jpg,\xba\xd3,1,,", "not in UTF-8"),
        (b"c.jpg,1,1,val,", "split is 'val'"),
        (b'c.jpg,1,1,,"[1,2,3,4]"', "text_boxes_xyxy is"),
        (b'c.jpg,1,1,,"[[90,50,30,10]]"', "text_boxes_xyxy is"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    labels = b"file,identity,passage,split,text_boxes_xyxy\na.jpg,1,1,,\n" + row
    with pytest.raises(RiverlensError, match=cause):
        read_reid_folder(folder_of(tmp_path, "a.jpg", "c.jpg", labels=labels))


def test_a_folder_of_neither_layout_is_refused(tmp_path):
    with pytest.raises(RiverlensError, match="is not a data set"):
        read_reid_folder(folder_of(tmp_path, "a.jpg"))
