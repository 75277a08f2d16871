"""Tracks' histories as arrays of one size, so that all are weighed at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riverlens.core.boxes import Array
from riverlens.tracking.track import Track, since

_RECENT, _EARLIER, _RECENT_S = 5, 4, 10.0
"""Each end is sampled so many times in its last seconds, and over the rest of its history."""
SAMPLES = _RECENT + _EARLIER
_STALE_END_S = 45.0
"""An end that has not been seen for this long no longer says where the hull is."""


@dataclass(frozen=True)
class Trails:
    """The samples are the left end's, the right end's, and one of the box as it is now."""

    times: Array
    pixels: Array
    counts: Array
    """Shape (..., 2 windows, 2 ends, samples): which samples count for the last seconds, and for the whole way."""
    boxes: Array
    moving: Array
    level_known: Array

    @classmethod
    def of(cls, tracks: Sequence[Track], level_known: Sequence[bool]) -> "Trails":
        samples, counts = [], []
        for track in tracks:
            now = track.last_seen, *track.box.foot
            for end in track.ends:
                last = len(end) - 1
                first = since(end, end[last].time - _RECENT_S) if end else 0
                earlier = sorted({first * step // _EARLIER for step in range(_EARLIER)} - {first})
                recent = sorted({first + (last - first) * step // (_RECENT - 1) for step in range(_RECENT)}) * bool(end)
                spare = SAMPLES - len(earlier) - len(recent)
                samples += [end[index][:3] for index in earlier + recent] + [now] * spare
                fresh = bool(end) and now[0] - end[last].time < _STALE_END_S
                counts += [[0] * len(earlier) + [fresh] * len(recent) + [0] * spare]
                counts += [[1] * (SAMPLES - spare) + [0] * spare]
            samples.append(now)
        table = np.array(samples).reshape(len(tracks), -1, 3)
        return cls(
            table[..., 0],
            table[..., 1:],
            np.array(counts, float).reshape(len(tracks), 2, 2, SAMPLES).swapaxes(1, 2),
            np.array([track.box for track in tracks]),
            np.array([track.moving() for track in tracks]),
            np.array(level_known),
        )


def by_end(samples: Array) -> Array:
    """From rows × samples to rows × 2 ends × each end's samples."""
    return samples[:, :-1].reshape(-1, 2, SAMPLES)
