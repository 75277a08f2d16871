"""`replay` on video files as phones and recorders write them."""

import shutil
from pathlib import Path

import pytest

from riverlens.core.errors import RiverlensError
from tests.in_process import run_command, run_json_command

INPUT_DIRECTORY = Path(__file__).parents[1] / "inputs"


@pytest.fixture
def site_file(tmp_path):
    path = tmp_path / "site.toml"
    path.write_text((INPUT_DIRECTORY / "site.toml").read_text().replace("[station]", '[station]\ntimezone = "CET"'))
    return path


def test_rotated_video_with_a_utc_time_in_its_name_is_matched_with_ais(site_file, tmp_path):
    video = shutil.copy(INPUT_DIRECTORY / "phone.mp4", tmp_path / "quay_20270108T092000Z.mp4")
    events = run_json_command("replay", site_file, "--video", video, "--ais", INPUT_DIRECTORY / "river.nmea")
    ended = [event for event in events if event["event"] == "passage.ended"]
    assert len(ended) == 2 and not any("not_seen" in event["flags"] for event in ended)
    assert 226003000 in [event["identity"]["mmsi"] for event in ended]


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("replay", [], "Add --fps"),
        ("calibrate", [], "Add --fps"),
        ("replay", ["--fps", 10, "--keep"], "--keep needs. Add --start"),
        ("replay", ["--fps", 10, "--local-video", INPUT_DIRECTORY / "export.hevc"], "Add --local-fps"),
    ],
)
def test_raw_undated_stream_names_the_missing_option(site_file, command, options, message):
    with pytest.raises(RiverlensError, match=message):
        run_command(command, site_file, "--video", INPUT_DIRECTORY / "export.hevc", *options)
