"""`riverlens selftest` on the fake GPU: each check passes on correct outputs and fails on the fault that it targets."""

import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from riverlens.cli.main import app
from riverlens.core.clock import iso
from riverlens.core.errors import RiverlensError
from riverlens.core.events import Crossing, Identity, PassageEvent
from riverlens.core.site import Models
from riverlens.core.site_file import write_site
from riverlens.daemon.recording import VIDEO, write_manifest
from riverlens.inference import embedder, gpu, sessions, tensorrt
from riverlens.sim.selftest import accuracy, latency, playback, runner
from riverlens.sim.selftest.context import SIMULATION_START, CheckContext
from riverlens.video import codecs, decoder
from riverlens.video.files import VideoFile
from tests.in_process import run_command, run_json_command
from tests.video.test_coded import clip

ACCURACY_CHECKS = ["loading", "detector", "embedder", "classifier", "detections", "embeddings"]


@pytest.fixture(autouse=True)
def reduce_run_counts(monkeypatch):
    monkeypatch.setattr(sessions, "cuda_problem", lambda: "onnxruntime-gpu is not installed")
    monkeypatch.setattr(gpu, "CAPTURE_AFTER", 0)
    monkeypatch.setattr(accuracy, "REPEAT_COUNT", 1)
    monkeypatch.setattr(accuracy, "CROP_COUNT", 1)
    monkeypatch.setattr(latency, "WARMUP_S", 0)
    monkeypatch.setattr(latency, "MEASUREMENT_S", 0)
    for module in accuracy, embedder:
        monkeypatch.setattr(module, "WORTH_BATCHING", 1)
        monkeypatch.setattr(module, "BATCH", 1)


def make_passage_event(passage="a", mmsi=211000001, crossing_s=30.0):
    return PassageEvent.model_construct(
        event="passage.ended",
        passage=passage,
        started=iso(SIMULATION_START),
        time=iso(SIMULATION_START + 60),
        outcome="passed",
        identity=Identity(mmsi=mmsi),
        type=SimpleNamespace(label="cargo"),
        motion=SimpleNamespace(direction="upstream"),
        crossings=(Crossing(line="bridge", time=iso(SIMULATION_START + crossing_s), direction="upstream"),),
    )


def test_accuracy_checks_pass_until_the_gpu_returns_wrong_outputs(trt, monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "CHECKS", {name: runner.CHECKS[name] for name in ACCURACY_CHECKS})
    context = CheckContext(Models(backend="tensorrt"), tmp_path)
    results = dict(runner.run_checks(context))
    assert [result.status for result in results.values()] == ["ok"] * 6, results
    assert results["loading"].measurements["runtime"] == "TensorRT 10.3.0 on the Fake H100"

    trt.spoil = lambda outputs, _: [-values for values in outputs]
    assert [result.status for _, result in runner.run_checks(context)] == ["ok"] + ["failed"] * 5


def test_a_model_that_cannot_load_ends_the_run_with_status_1_instead_of_using_the_cpu(trt):
    trt.has_kernels_for = lambda graph: False
    result = CliRunner().invoke(app, ["selftest", "--json"])
    (row,) = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, row["check"], row["status"]) == (1, "loading", "failed")
    assert "TensorRT cannot run the detector" in row["message"]


def test_the_report_counts_statuses_and_a_warning_is_not_a_failure(trt, monkeypatch):
    monkeypatch.setattr(runner, "CHECKS", {"replay": lambda context: playback.compare_passages([], [])})
    assert run_command("selftest").splitlines() == [
        "warning  replay         the recording has no passage to compare.",
        "0 ok, 1 warning, 0 failed.",
    ]


@pytest.mark.parametrize(
    ("backend", "message"),
    [("auto", "no NVIDIA GPU"), ("cuda", "no NVIDIA GPU"), ("onnxruntime", '"onnxruntime" is the CPU')],
)
def test_selftest_without_a_gpu_is_an_error(monkeypatch, backend, message):
    monkeypatch.setattr(tensorrt, "has_gpu", lambda: False)
    monkeypatch.setattr(tensorrt, "problem_here", tensorrt.problem_here.__wrapped__)
    with pytest.raises(RiverlensError, match=message):
        run_command("selftest", "--backend", backend)


@pytest.mark.parametrize(("gpu_ms", "expected_status"), [(2, "ok"), (100, "warning"), (300, "failed")])
def test_latency_is_judged_against_the_limit_and_the_cpu(monkeypatch, gpu_ms, expected_status):
    clock = SimpleNamespace(now_s=0.0)

    def make_networks(duration_ms):
        def detect(*arguments):
            clock.now_s += duration_ms / 1000

        return SimpleNamespace(detector=SimpleNamespace(detect=detect))

    monkeypatch.setattr(latency, "time", SimpleNamespace(perf_counter=lambda: clock.now_s))
    monkeypatch.setattr(latency, "render_frame", list)
    context = SimpleNamespace(networks=make_networks(gpu_ms), reference_networks=make_networks(50))
    result = latency.check_frame_latency(context)
    assert result.status == expected_status
    assert result.measurements == pytest.approx({"median_ms": gpu_ms, "p99_ms": gpu_ms, "cpu_median_ms": 50})
    assert latency.check_new_shape_latency(context).status == ("failed" if gpu_ms > 250 else "ok")


def test_the_decoder_check_reports_software_hardware_and_wrong_pixels(monkeypatch, tmp_path):
    context = SimpleNamespace(site_and_recording=(None, SimpleNamespace(video=VideoFile(clip(tmp_path)))))
    monkeypatch.setattr(decoder, "hardware_for", lambda stream: None)
    assert playback.check_decoder(context).status == "warning"

    monkeypatch.setattr(codecs, "HWAccel", lambda *device, **options: None)
    monkeypatch.setattr(decoder, "hardware_for", lambda stream: codecs._nvdec(stream.codec_context))
    result = playback.check_decoder(context)
    assert (result.status, result.measurements) == ("ok", {"decoder": "nvdec", "pixel_difference": 0})

    convert = decoder.Decoder.pixels
    monkeypatch.setattr(
        decoder.Decoder, "pixels", lambda self, frame: convert(self, frame) ^ 4 * (self.name == "nvdec")
    )
    assert playback.check_decoder(context).status == "failed"


@pytest.mark.parametrize(
    ("actual", "expected_status"),
    [
        ([{"passage": "other id", "crossing_s": 30.5}], "ok"),
        ([{"mmsi": None}, {}], "ok"),
        ([{"crossing_s": 33}], "failed"),
        ([{"mmsi": 211000002}], "failed"),
        ([{}, {"passage": "extra"}], "failed"),
        ([], "failed"),
    ],
)
def test_replays_match_only_with_the_same_passages_at_the_same_times(actual, expected_status):
    events = [make_passage_event(**fields) for fields in actual]
    assert playback.compare_passages(events, [make_passage_event()]).status == expected_status


def test_a_user_recording_is_replayed_on_both_backends_without_creating_the_site_store(trt, monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "CHECKS", {"replay": playback.check_replay})
    directory = tmp_path / "recording"
    directory.mkdir()
    clip(tmp_path).rename(directory / VIDEO)
    write_manifest(directory, SIMULATION_START)
    write_site(tmp_path / "site.toml", {"station": {"id": "a", "data_dir": "site-data"}, "global_camera": {"url": "-"}})
    calls = []
    replay = playback.replay

    def record_replay(site, recording, on_event):
        calls.append((site.models.backend, next(recording.video.frames(0)).decoder, recording.video.path.parent))
        replay(site, recording, on_event)

    monkeypatch.setattr(playback, "replay", record_replay)
    monkeypatch.setattr(codecs, "HWAccel", lambda *device, **options: None)
    monkeypatch.setattr(decoder, "hardware_for", lambda stream: codecs._nvdec(stream.codec_context))
    (row,) = run_json_command("selftest", tmp_path / "site.toml", directory)
    assert calls == [("tensorrt", "nvdec", directory), ("onnxruntime", "software", directory)]
    assert row["message"].startswith("the recording has no passage")
    assert not (tmp_path / "site-data").exists()
