"""The data and the interface of release 71f4d41 work in this one. README.md describes the fixtures."""

import json
import lzma
import re
import shutil
from datetime import datetime

import pytest

from tests.in_process import run_command
from tests.postgres import Postgres
from tests.released.interface import list_command_names, list_event_names
from tests.released.readers import DIRECTORY, extract_fixtures, read_backup, read_command_rows, read_hub, read_store
from tests.servers import refusal

POSE_TOLERANCE = 0.3
"""In degrees or metres. The pose is fitted again from the stored observations; the site file's is 1.2° off."""


def list_differences(expected, actual, path=""):
    """Yield the path of each value of `expected` that `actual` lacks or changes. Added fields are allowed."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            yield from list_differences(value, actual.get(key, "<missing>"), f"{path} > {key}")
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from list_differences(*pair, f"{path}[{index}]")
    elif actual != (pytest.approx(expected, abs=POSE_TOLERANCE) if "calibration > after" in path else expected):
        yield f"{path}: expected {expected!r}, got {actual!r}"


def list_removed_names(names, *kinds):
    released_names = [name for name in (DIRECTORY / "interface.txt").read_text().splitlines() if name.startswith(kinds)]
    assert released_names
    return sorted(set(released_names) - set(names))


@pytest.fixture(scope="module")
def expected():
    return json.loads(lzma.decompress((DIRECTORY / "expected.json.xz").read_bytes()))


def test_the_comparison_allows_added_fields_only():
    released = {"ships": [{"mmsi": 1, "name": None}]}
    assert not list(list_differences(released, {"ships": [{"mmsi": 1, "name": None, "clip": None}], "total": 1}))
    for ships in [], [{"mmsi": 1}], [{"mmsi": 2, "name": None}], released["ships"] * 2:
        assert list(list_differences(released, {"ships": ships}))


def test_a_released_store_opens_whole_and_the_station_keeps_its_routes_topics_and_metrics(tmp_path, expected):
    observed, names = read_store(tmp_path)
    assert list(list_differences(expected["store"], observed)) == []
    assert list_removed_names(names, "station ", "topic ", "metric ") == []
    last_passage, moored_passage = observed["served"]["/api/passages"]["passages"][:2]
    assert (last_passage["outcome"], len(last_passage["crossings"])) == ("interrupted", 1)
    assert observed["served"]["in_view"] == [moored_passage["passage"]]


def test_a_released_backup_restores_whole_with_its_gallery_and_can_be_continued(tmp_path, expected):
    observed = read_backup(tmp_path)
    assert list(list_differences(expected["backup"], observed)) == []
    site_file, first_passage = tmp_path / "site.toml", observed["passages"][0]
    image = tmp_path / "data" / first_passage["images"][0].removeprefix("/api/")
    matches = read_command_rows("search", site_file, image, "--top", 10)
    assert matches[0]["mmsi"] == first_passage["identity"]["mmsi"]
    assert {match["name"] for match in matches} == {"RIBETE", "Étoile 长江 7", "VACARI", "CURLEW", "HERON"}
    (result,) = read_command_rows("backup", site_file, tmp_path / "backup")
    assert result["passages"] == observed["restore"]["passages"]


def test_a_released_recording_replays_with_its_ais_ptz_video_and_calibration(tmp_path):
    extract_fixtures(tmp_path)
    site_file = tmp_path / "recording/site.toml"
    environment = {"RIVERLENS_GLOBAL_CAMERA__DETECT_WIDTH": "640"}  # saves CPU time
    events = read_command_rows("replay", site_file, site_file.parent, "--keep", environment=environment)
    (passage,) = (event for event in events if event["event"] == "passage.ended")
    assert (passage["identity"]["mmsi"], passage["identity"]["name"]) == (226000002, "VACARI")
    (crossing,) = passage["crossings"]
    assert (crossing["line"], crossing["direction"]) == ("bridge", "downstream")
    delay = datetime.fromisoformat(crossing["time"]) - datetime.fromisoformat("2026-06-01T08:03:33Z")
    assert abs(delay.total_seconds()) < 3
    assert "no_close_up" not in passage["flags"]
    (pose,) = read_command_rows("calibrate", site_file, "--dry-run")
    assert pose["count"] >= 2  # the recording shows one ship

    # The PTZ positions and mapping are used: with every pan changed, the same video yields no close-up.
    positions_file = site_file.with_name("ptz.csv")
    positions_file.write_text(re.sub(r"Z,[^,]+", "Z,-0.7", positions_file.read_text()))
    events = read_command_rows("replay", site_file, site_file.parent, environment=environment)
    assert "no_close_up" in [event for event in events if event["event"] == "passage.ended"][-1]["flags"]


def test_a_released_hub_database_opens_whole_and_the_hub_keeps_its_routes(tmp_path, expected):
    with Postgres() as postgres:
        observed, names = read_hub(tmp_path, postgres.url())
    assert list(list_differences(expected["hub"], observed)) == []
    assert list_removed_names(names, "hub ") == []


def test_no_released_command_or_option_is_removed():
    assert list_removed_names(list_command_names(), "command ") == []


def test_no_released_event_field_or_value_is_removed():
    schema = json.loads((DIRECTORY.parents[1] / "docs/events.schema.json").read_text())
    assert list_removed_names(list_event_names(schema), "event ") == []


@pytest.mark.parametrize("backend", ["auto", "tensorrt", "cuda", "onnxruntime"])
def test_every_released_site_key_is_accepted(tmp_path, monkeypatch, backend):
    monkeypatch.setenv("RIVERLENS_MODELS__BACKEND", backend)
    assert run_command("passages", shutil.copy(DIRECTORY / "all_site_keys.toml", tmp_path), "--json") == ""


def test_every_released_hub_key_is_accepted():
    assert "missing-ca.pem" in refusal("hub", DIRECTORY / "all_hub_keys.toml")
