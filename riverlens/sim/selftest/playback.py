"""Checks on a recording: hardware decoding against software, and a whole replay against the CPU's."""

import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from typing import NamedTuple
from unittest.mock import patch

import cv2

from riverlens.core.boxes import Image
from riverlens.core.clock import parse_time
from riverlens.core.events import PassageEvent
from riverlens.core.site import Models
from riverlens.daemon.logbook import Event
from riverlens.daemon.replay import replay
from riverlens.sim.selftest.context import CheckContext, CheckResult
from riverlens.video import decoder
from riverlens.video.files import VideoFile

DECODED_FRAME_COUNT = 150
"""Several keyframe intervals, so that decoder restarts are tested."""
FRAME_STEP = 12
"""A station analyses about every 12th frame of a 25 fps stream."""
MAX_PIXEL_DIFFERENCE = 2.0
"""Mean absolute difference, of 255. Decoding is exact, but conversion to BGR depends on the pixel format."""
MAX_TIME_DIFFERENCE_S = 2.0
"""A score next to its threshold can move a passage's start or end by a few analysed frames."""


class PassageSummary(NamedTuple):
    """The parts of a passage's last event that must not depend on the backend."""

    description: str
    timestamps: tuple[float, ...]
    """Start, last event, and each line crossing."""


def check_decoder(context: CheckContext) -> CheckResult:
    """Compare frames from the hardware decoder with those from the software decoder."""
    _, recording = context.site_and_recording
    with _disable_hardware_decoding():
        expected = list(_decode_frames(recording.video))
    actual = list(_decode_frames(recording.video))
    name = actual[-1][0]
    if name == "software":
        message = "the video was decoded in software; if this GPU has a decoder for its codec, the log gives the cause"
        return CheckResult("warning", message, {"decoder": name})
    if len(actual) != len(expected):
        return CheckResult("failed", f"{name} decoded {len(actual)} of {len(expected)} frames", {"decoder": name})
    difference = max(
        float(cv2.absdiff(image, reference).mean()) for (_, image), (_, reference) in zip(actual, expected, strict=True)
    )
    return CheckResult(
        "ok" if difference <= MAX_PIXEL_DIFFERENCE else "failed",
        f"{name} differs from software by up to {difference:.2f} of 255 in {len(actual)} frames "
        f"(limit: {MAX_PIXEL_DIFFERENCE:g})",
        {"decoder": name, "pixel_difference": difference},
    )


def check_replay(context: CheckContext) -> CheckResult:
    """Replay the recording with the GPU's models and decoder, then on the CPU alone, and compare the passages."""
    actual, elapsed_s = _replay_recording(context, context.models)
    with _disable_hardware_decoding():
        expected, cpu_elapsed_s = _replay_recording(context, context.reference_models)
    result = compare_passages(actual, expected)
    return CheckResult(
        result.status,
        f"{result.message}; {elapsed_s:.1f} s, and {cpu_elapsed_s:.1f} s on the CPU",
        result.measurements | {"elapsed_s": elapsed_s, "cpu_elapsed_s": cpu_elapsed_s},
    )


def compare_passages(actual_events: Iterable[Event], expected_events: Iterable[Event]) -> CheckResult:
    """Require the same passages in both lists of events, with times within MAX_TIME_DIFFERENCE_S."""
    actual = _summarise_passages(actual_events)
    expected = _summarise_passages(expected_events)
    actual_descriptions = [passage.description for passage in actual]
    expected_descriptions = [passage.description for passage in expected]
    if actual_descriptions != expected_descriptions:
        return CheckResult("failed", f"the passages are {actual_descriptions}, but {expected_descriptions} on the CPU")
    if not expected:
        return CheckResult("warning", "the recording has no passage to compare")
    difference_s = max(
        abs(actual_time - expected_time)
        for passage, reference in zip(actual, expected, strict=True)
        for actual_time, expected_time in zip(passage.timestamps, reference.timestamps, strict=True)
    )
    return CheckResult(
        "ok" if difference_s <= MAX_TIME_DIFFERENCE_S else "failed",
        f"passages equal to the CPU's: {len(expected)}, with times within {difference_s:.2f} s "
        f"(limit: {MAX_TIME_DIFFERENCE_S:g} s)",
        {"passage_count": len(expected), "time_difference_s": difference_s},
    )


def _summarise_passages(events: Iterable[Event]) -> list[PassageSummary]:
    last_events = {event.passage: event for event in events if isinstance(event, PassageEvent)}
    summaries = []
    for event in last_events.values():
        crossings = [f"{crossing.line} {crossing.direction}" for crossing in event.crossings]
        fields = event.event, event.identity.mmsi, event.type.label, event.motion.direction, event.outcome, *crossings
        times = event.started, event.time, *(crossing.time for crossing in event.crossings)
        summaries.append(PassageSummary(" ".join(map(str, filter(None, fields))), tuple(map(parse_time, times))))
    return sorted(summaries)


def _replay_recording(context: CheckContext, models: Models) -> tuple[list[Event], float]:
    """Replay into an empty store, and return the events and the elapsed seconds."""
    site, recording = context.site_and_recording
    station = site.station.model_copy(update={"data_dir": context.temporary_directory / "store"})
    events: list[Event] = []
    start_s = time.perf_counter()
    replay(site.model_copy(update={"station": station, "models": models}), recording, events.append)
    return events, time.perf_counter() - start_s


def _decode_frames(video: VideoFile) -> Iterator[tuple[str, Image]]:
    """Yield the decoder's name and the image of every FRAME_STEP-th frame."""
    for frame in islice(video.frames(0), 0, DECODED_FRAME_COUNT, FRAME_STEP):
        if frame.decode():
            yield frame.decoder, frame.image


def _disable_hardware_decoding() -> AbstractContextManager[object]:
    return patch.object(decoder, "hardware_for", return_value=None)
