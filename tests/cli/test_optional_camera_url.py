from contextlib import closing

import numpy as np
import pytest

from riverlens.core.errors import RiverlensError
from riverlens.core.site_file import load_site
from riverlens.sim.rtsp import Encoder
from tests.in_process import run_command, run_json_command
from tests.servers import refusal

STATION_SECTION = '[station]\nid = "quay"\n'


@pytest.fixture
def site_file(tmp_path):
    path = tmp_path / "site.toml"
    path.write_text(STATION_SECTION)
    return path


@pytest.mark.parametrize("camera_section", ["", "[global_camera]\nanalysis_fps = 1\n"])
def test_replay_of_a_video_needs_no_camera_url(site_file, tmp_path, camera_section):
    site_file.write_text(STATION_SECTION + camera_section)
    video, tracks = tmp_path / "river.mp4", tmp_path / "tracks.csv"
    with closing(Encoder(video, (320, 180), 2)) as encoder:
        for index in range(4):
            encoder.add(np.full((180, 320, 3), 100, np.uint8), index)
    events = run_json_command("replay", site_file, "--video", video, "--start", "2026-06-01T08:00Z", "--tracks", tracks)
    assert events == []
    assert tracks.read_text().startswith("time_s,")


@pytest.mark.parametrize("command", ["run", "record"])
def test_a_daemon_command_without_a_camera_url_is_refused_and_creates_nothing(site_file, tmp_path, command):
    output_arguments = [tmp_path / "recording"] if command == "record" else []
    assert "global_camera.url is missing" in refusal(command, site_file, *output_arguments)
    assert list(tmp_path.iterdir()) == [site_file]


def test_check_without_a_camera_url_is_refused(site_file):
    with pytest.raises(RiverlensError, match=r"global_camera\.url is missing"):
        run_command("check", site_file)


def test_the_environment_can_supply_the_whole_camera_section(site_file):
    environment = {
        "RIVERLENS_GLOBAL_CAMERA__USERNAME": "viewer",
        "RIVERLENS_GLOBAL_CAMERA__PASSWORD": "secret",
        "RIVERLENS_GLOBAL_CAMERA__URL": "rtsp://127.0.0.1/1",
    }
    assert load_site(site_file, environment).global_camera.require_url() == "rtsp://viewer:secret@127.0.0.1/1"
