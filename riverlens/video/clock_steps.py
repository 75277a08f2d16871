"""Distinguishes a forward step of a recorder's clock from a true gap, by whether the scene moves on across it."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from riverlens.core.boxes import Image
from riverlens.video.frames import Frame

MIN_GAP_S = 5.0
"""Shorter steps do not interrupt a passage, and are left as they are."""
_SAMPLE_INTERVAL_S = 0.45
_MOTION_SAMPLE_COUNT = 4
"""Motion is measured over this many sample intervals on each side of a jump: enough for a slow, distant ship."""
_MAX_KEYFRAME_WAIT_S = 12.0
_THUMBNAIL_SIZE = (480, 270)
_CAPTION_ROW_COUNT = 34
"""An eighth of the thumbnail, at the top and at the bottom, where a burnt-in clock changes."""
_NOISE_LEVEL = 4
"""Of 255. Compression and sensor noise change a thumbnail's pixel by less."""
_MIN_MOTION = 2000
"""The sum of pixel changes, above the noise level, from which something has moved."""
_MAX_CHANGE_FRACTION = 0.5
"""Of that motion. One sample interval of continuous video changes by about a quarter, and a true gap by over all."""


def find_clock_steps(frames: Iterable[Frame], interval_s: float) -> Iterator[tuple[int, float]]:
    """Yield each jump in time across which the scene is continuous: the next frame's index, and the excess seconds.

    Without motion on both sides of a jump nothing shows its true length, so it remains a gap.
    """
    stride = max(round(_SAMPLE_INTERVAL_S / interval_s), 1)
    history = deque[Frame](maxlen=_MOTION_SAMPLE_COUNT * stride + 1)
    remaining = iter(frames)
    for index in itertools.count():
        if (frame := next(remaining, None)) is None:
            return
        if len(history) == history.maxlen and frame.time - history[-1].time > max(MIN_GAP_S, 3 * interval_s):
            remaining, lookahead = itertools.tee(remaining)
            samples = _sample_past_keyframe(frame, lookahead, stride, interval_s)
            del lookahead  # it would retain every later frame
            if _is_continuous(history[0], history[-1], samples):
                yield index, frame.time - history[-1].time - interval_s
            history.clear()
        history.append(frame)


def _sample_past_keyframe(first: Frame, rest: Iterator[Frame], stride: int, interval_s: float) -> list[Frame]:
    """Return every `stride`th frame, at least up to a keyframe: lost packets show only at a keyframe."""
    samples, end_count = list[Frame](), None
    frames = itertools.islice(
        itertools.chain([first], rest), round(_MAX_KEYFRAME_WAIT_S / interval_s) + _MOTION_SAMPLE_COUNT + 1
    )
    for count, frame in enumerate(frames, 1):
        if end_count is None and frame.standalone:
            end_count = max(len(samples), _MOTION_SAMPLE_COUNT) + 1
        if count % stride == 0:
            samples.append(frame)
        if len(samples) == end_count:
            return samples
    return []


def _is_continuous(earlier_frame: Frame, last_frame: Frame, samples: list[Frame]) -> bool:
    """`last_frame` precedes the jump, and `earlier_frame` precedes that by `_MOTION_SAMPLE_COUNT` sample intervals."""
    frames = [earlier_frame, last_frame, *samples]
    if not (samples and all(frame.decode() for frame in frames)):
        return False
    earlier, last, *later = map(_create_thumbnail, frames)
    motion = min(_measure_change(earlier, last), _measure_change(later[0], later[_MOTION_SAMPLE_COUNT]))
    max_change = max(itertools.starmap(_measure_change, itertools.pairwise([last, *later])))
    return motion > _MIN_MOTION and max_change < _MAX_CHANGE_FRACTION * motion


def _create_thumbnail(frame: Frame) -> Image:
    thumbnail = cv2.resize(frame.image, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    return cv2.blur(cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY), (5, 5))[_CAPTION_ROW_COUNT:-_CAPTION_ROW_COUNT]


def _measure_change(first: Image, second: Image) -> float:
    return float(np.maximum(cv2.absdiff(first, second).astype(int) - _NOISE_LEVEL, 0).sum())
