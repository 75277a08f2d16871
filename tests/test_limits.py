"""What docs/limits.md promises of files."""

import gzip
import struct
import zipfile
import zlib
from contextlib import closing
from datetime import UTC
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from riverlens.ais.logs import Logs
from riverlens.ais.vessel_csv import read_vessels
from riverlens.core.errors import RiverlensError
from riverlens.core.site_file import load_site, update_site
from riverlens.inference.detector import Detector
from riverlens.sim.rtsp import Encoder
from riverlens.video import files
from riverlens.video.files import VideoFile
from riverlens.video.frames import decode_image, read_image
from tests.servers import refusal

SITE = '[station]\nid = "a"\n[global_camera]\nurl = "clip.mp4"\n'
HEADER = "mmsi,to_bow,to_stern,to_port,to_starboard\n"


def read_log(path):
    return list(Logs([path], UTC))


def png_claiming(width, height):
    png = cv2.imencode(".png", np.zeros((8, 8), np.uint8))[1].tobytes()
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def clip(path, size=(64, 48), ticks=range(5)):
    with closing(Encoder(path, size, 10)) as encoder:
        for tick in ticks:
            encoder.add(np.full((size[1], size[0], 3), 90, np.uint8), tick)
    return path


@pytest.mark.parametrize(
    ("read", "most_mb"), [(load_site, 0.25), (read_vessels, 100), (read_image, 100), (Detector, 1000), (read_log, 2000)]
)
def test_a_file_past_its_limit_is_refused(tmp_path, read, most_mb):
    with (path := tmp_path / "large").open("wb") as sparse:
        sparse.truncate(round(most_mb * 1e6) + 1)
    with pytest.raises(RiverlensError, match=f"over {most_mb} MB, the limit"):
        read(path)


@pytest.mark.parametrize(("read", "words"), [(load_site, "over 0.25 MB"), (read_log, "a line of over 1,000,000")])
def test_a_file_with_no_end_is_refused(read, words):
    with pytest.raises(RiverlensError, match=words):
        read(Path("/dev/zero"))


def test_a_gzip_bomb_is_refused_before_any_of_its_lines_is_read(tmp_path):
    sentence = b"!AIVDM,1,1,,B,13aENmgP1CPH`N`NJ2L0Mwwb2@Nj,0*00\n"
    (path := tmp_path / "a.log.gz").write_bytes(gzip.compress(sentence * 200_000) * 100)
    assert "unpacks to over 100 times its size" in refusal("ais", path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEADER + "1" * 200_000, "line 2: a cell is over 131,072"),
        ("\n" * 3_000_000 + HEADER, "has no header"),
        (HEADER + "," * 2_000_000, "a line of over 1,000,000"),
    ],
    ids=["endless cell", "late header", "endless line"],
)
def test_a_table_past_its_limits_is_refused(tmp_path, text, words):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(RiverlensError, match=words):
        read_vessels(path)


def test_a_site_file_of_endless_depth_is_refused(tmp_path):
    (path := tmp_path / "site.toml").write_text(f"{SITE}water = {'[' * 50_000}")
    with pytest.raises(RiverlensError, match="not valid TOML"):
        load_site(path)


def test_the_page_cannot_save_a_site_file_that_would_then_be_refused(tmp_path):
    (path := tmp_path / "site.toml").write_text(SITE)
    with pytest.raises(RiverlensError, match="limit of 250,000 bytes"):
        update_site(path, "global_camera", {"username": "a" * 250_000})
    assert path.read_text() == SITE


@pytest.mark.parametrize("side", [8100, 10_000, 30_000])
def test_a_small_file_of_too_many_pixels_is_refused_by_its_header(tmp_path, side, recwarn):
    (path := tmp_path / "a.png").write_bytes(png_claiming(side, side))
    with pytest.raises(RiverlensError, match="over 65 million pixels"):
        read_image(path)
    assert not recwarn


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tiff", ".bmp"])
def test_each_stated_kind_of_picture_is_read_and_a_stump_of_it_is_not(suffix):
    data = cv2.imencode(suffix, np.full((30, 40, 3), 90, np.uint8))[1].tobytes()
    assert decode_image(data, "a") == pytest.approx(np.full((30, 40, 3), 90), abs=2)
    assert [decode_image(data[:size], "a") for size in range(30)] == [None] * 30


def test_a_zip_bomb_of_cutouts_is_refused(tmp_path):
    crops = pytest.importorskip("riverlens.models.crops")
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.png", b"")
        archive.getinfo("a.png").file_size = 600_000_000
    with pytest.raises(RiverlensError, match="over 500 MB"):
        crops.read_cutouts(path)


@pytest.mark.parametrize(
    ("name", "playlist"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:0.5,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_cannot_make_ffmpeg_open_another_file(tmp_path, name, playlist):
    clip(tmp_path / "other.ts")
    (path := tmp_path / name).write_text(playlist)
    with av.open(path) as unguarded:
        assert len(list(unguarded.decode())) == 5
    with pytest.raises(RiverlensError, match="a playlist will not do"):
        VideoFile(path)


def test_a_videos_name_is_never_taken_for_an_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clip(tmp_path / "other.ts")
    clip(tmp_path / "own.ts", ticks=range(9)).rename(path := Path("concat:other.ts"))
    assert len(list(VideoFile(path).frames(0))) == 9


def test_a_video_with_frames_past_the_limit_is_refused(tmp_path):
    with pytest.raises(RiverlensError, match="8192x4416, over the limit of 36 million"):
        VideoFile(clip(tmp_path / "a.ts", (8192, 4416), range(2)))


def test_frames_that_grow_past_the_limit_midway_are_not_decoded(tmp_path, monkeypatch):
    monkeypatch.setitem(files.FRAME_LIMIT, "max_pixels", "20000")
    parts = clip(tmp_path / "a.ts", ticks=range(80)), clip(tmp_path / "b.ts", (320, 240), range(90, 95))
    (path := tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert [frame.decode() for frame in VideoFile(path).frames(0)] == [True] * 80 + [False] * 5


def test_a_video_that_spans_too_long_is_refused(tmp_path):
    with pytest.raises(RiverlensError, match="over 31 days"):
        VideoFile(clip(tmp_path / "a.mkv", ticks=range(0, 33 * 864_000, 864_000)))
