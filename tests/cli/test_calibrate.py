import stat

import cv2
import numpy as np
import pyproj
import pytest

from riverlens.core.site_file import load_site
from riverlens.sim.river import River
from riverlens.sim.save import save_river
from tests.servers import refusal, riverlens, rows_of

SITE = """\
# Our station. Do not touch the mast.
[station]
id = "quai"  # é

[global_camera]
url = "rtsp://192.0.2.10/x"
password = "secret"
latitude = -33.85
longitude = 179.9995
height_m = 10.0    # by eye
heading_deg = 88   # by phone
pitch_deg = -3.0
hfov_deg = 70.0
# roll_deg = 0.0

# The receiver is on the roof.
[ais]
sources = []
"""
PLACES = [(150, 70, 0), (180, -75, 0), (600, 250, 3), (700, -280, 25), (400, 10, 0), (90, -10, 0), (1500, 100, 60)]
"""East, north and up from the water."""


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site.toml").write_text(SITE, encoding="utf-8")
    return tmp_path / "site.toml"


@pytest.fixture
def landmarks(tmp_path):
    """As OpenCV shows them to a camera 12 m up that faces 95°, 6° down, through 60°."""
    focal, axes = 960 / np.tan(np.radians(30)), cv2.Rodrigues(np.radians([0, 95.0, 0]))[0]
    axes = axes @ cv2.Rodrigues(np.radians([-6.0, 0, 0]))[0]
    points = np.array([(east, 12 - up, north) for east, north, up in PLACES], float)
    matrix = np.array([[focal, 0, 960], [0, focal, 540], [0, 0, 1]])
    pixels = cv2.projectPoints(points, cv2.Rodrigues(axes.T)[0], np.zeros(3), matrix, None)[0][:, 0]
    globe = pyproj.Proj(proj="aeqd", lat_0=-33.85, lon_0=179.9995, ellps="WGS84")
    rows = [
        f"{x:.0f},{y:.0f},{latitude:.6f},{longitude:.6f},{up}\n"
        for (x, y), (east, north, up) in zip(pixels, PLACES, strict=True)
        for longitude, latitude in [globe(east, north, inverse=True)]
    ]
    (tmp_path / "marks.csv").write_text("x,y,latitude,longitude,height_m\n" + "".join(rows))
    return tmp_path / "marks.csv"


@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_landmarks_give_the_pose_and_the_file_keeps_everything_else(site, landmarks, mark, ending):
    site.write_bytes((mark + SITE.replace("\n", ending)).encode())
    site.chmod(0o640)
    (result,) = rows_of("calibrate", site, "--landmarks", landmarks, "--size", "1920x1080")
    camera, text = load_site(site).global_camera, site.read_bytes().decode()
    assert (camera.heading_deg, camera.pitch_deg, camera.hfov_deg, camera.height_m) == pytest.approx(
        (95, -6, 60, 12), abs=0.25
    )
    assert (result["after"]["heading_deg"], result["count"]) == (camera.heading_deg, len(PLACES))
    kept = [line for line in SITE.splitlines() if not line.startswith(("l", "h", "pi", "# roll"))] + [
        "# by eye",
        "# by phone",
    ]
    assert all(line + ending in text for line in kept)
    assert (len(text.splitlines()), text.startswith(mark + "#")) == (text.count(ending), True)
    assert text.index("distortion") < text.index("# The receiver")
    assert text.count("roll_deg") == 1
    assert stat.S_IMODE(site.stat().st_mode) == 0o640
    assert {path.name for path in site.parent.iterdir()} == {"site.toml", "marks.csv"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: [*rows[:5], "300" + rows[5][rows[5].index(",") :], *rows[6:]], "line 6: this landmark disagrees"),
        (lambda rows: [rows[0].replace("latitude,longitude", "longitude,latitude"), *rows[1:]], "nowhere near"),
        (lambda rows: rows[:4], "at least 4 landmarks"),
        (lambda rows: [*rows, "2500,700,-33.85,-179.999,0"], "outside a picture of 1920x1080"),
    ],
)
def test_bad_landmarks_are_named_and_change_nothing(site, landmarks, change, words):
    landmarks.write_text("\n".join(change(landmarks.read_text().splitlines())))
    assert words in refusal("calibrate", site, "--landmarks", landmarks, "--size", "1920x1080")
    assert site.read_text(encoding="utf-8") == SITE


def test_calibrate_says_what_it_lacks(site, landmarks):
    assert "--size" in refusal("calibrate", site, "--landmarks", landmarks)
    assert "checked by no ship" in refusal("calibrate", site)
    site.write_text(SITE.replace("pitch_deg", "# pitch_deg"), encoding="utf-8")
    assert "lacks pitch_deg" in refusal("calibrate", site)


def test_a_recording_corrects_a_wrong_heading_and_pitch(tmp_path):
    save_river(River.with_traffic(5, 1780300800.0, ["ais"] * 4, 35), tmp_path, width=640, fps=2)
    site = tmp_path / "site.toml"
    site.write_text(site.read_text().replace("= 41.0", "= 47.0").replace("= -7.25", "= -5.0"))
    result = riverlens("calibrate", site, tmp_path)
    assert "From 4 ships" in result.stdout, result.stderr
    camera = load_site(site).global_camera
    assert (camera.heading_deg, camera.pitch_deg) == (pytest.approx(40, abs=1.5), pytest.approx(-7, abs=0.7))
    assert "# clockwise from true north" in site.read_text()
