"""The whole FVessel clip, through pixels: 111 s of the Yangtze at 1920x1080, with true boxes in 2560x1440 pixels."""

import zlib

import pytest

from riverlens.inference.detector import Detector
from tests.in_process import run_command, run_json_command
from tests.servers import running, wait_until

TRUE_MMSIS = {290000000, 380000000}
TRUE_ROW_COUNT = 218
LIVE_TIMEOUT_S = 240
"""Two laps of the clip. An idle machine needs about 15 s."""


@pytest.fixture
def clip(data):
    return data / "fvessel-clip01-full"


@pytest.fixture
def cached_detector(monkeypatch):
    """Run the real detector once for each distinct image and set of arguments."""
    detect, results = Detector.detect, {}

    def detect_once(detector, image, *arguments):
        key = zlib.crc32(image.tobytes()), image.shape, arguments
        if key not in results:
            results[key] = detect(detector, image, *arguments)
        return list(results[key])

    monkeypatch.setattr(Detector, "detect", detect_once)


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("cached_detector")
def test_both_real_ships_are_linked_with_the_surveyed_pose_and_with_a_heading_8_degrees_off(
    clip, tmp_path, monkeypatch
):
    (surveyed,) = run_json_command("eval", "fusion", clip)
    run_command("init", tmp_path / "site.toml", "--fvessel", clip)
    assert "heading_deg = 352" in (tmp_path / "site.toml").read_text()
    assert surveyed["idf1"] >= 98
    scores = [surveyed]
    for heading_deg in 344, 0:
        monkeypatch.setenv("RIVERLENS_GLOBAL_CAMERA__HEADING_DEG", str(heading_deg))
        scores += run_json_command("eval", "fusion", clip, "--site", tmp_path / "site.toml")
    for score in scores:
        assert score["true_rows"] == TRUE_ROW_COUNT
        assert score["idf1"] >= 97
        assert (score["missed_ships"], score["extra_passages"]) == (0, 0)
        assert (score["wrong_mmsi_rows"], score["ever_wrongly_named"]) == (0, 0)


@pytest.mark.timeout(2 * LIVE_TIMEOUT_S)
def test_a_station_publishes_both_real_ships_from_an_rtsp_server(clip, tmp_path, mosquitto):
    simulator_log = tmp_path / "sim.log"
    simulator_arguments = "sim", "--dir", tmp_path, "--recording", clip, "--mqtt", mosquitto.url
    with mosquitto.listening("sim") as received, running(simulator_log, *simulator_arguments):
        wait_until(lambda: "Serving" in simulator_log.read_text(), LIVE_TIMEOUT_S)
        assert 'url = "rtsp://127.0.0.1:' in (tmp_path / "site.toml").read_text()

        def get_linked_mmsis():
            """Only the ships that the camera saw have a crop; AIS alone can also start a passage."""
            seen_events = [event for event in list(received["passages"]) if event["images"]]
            return {event["identity"]["mmsi"] for event in seen_events if event["ais"] == "linked"}

        with running(tmp_path / "run.log", "run", tmp_path / "site.toml") as station:
            wait_until(lambda: get_linked_mmsis() >= TRUE_MMSIS, LIVE_TIMEOUT_S)
        assert station.returncode == 0
    assert get_linked_mmsis() == TRUE_MMSIS
