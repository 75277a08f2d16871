"""Repairs damaged packet timestamps. All values are ticks of the stream's time base, in decoding order."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Ticks = NDArray[np.int64]

_MAX_REORDERED_PACKETS = 16
"""The longest run of B-frames that H.264 and H.265 encoders write."""
_JUMP_S = 2.0
"""Without B-frames, a larger step between two packets is a gap or damage."""
_MAX_LOOKAHEAD_SEGMENTS = 64
_MAX_RATE_DEVIATION = 0.1
"""Of a displaced run's duration: how far the original timeline may have drifted when it resumes."""
_MAX_STRAY_PACKETS = 2
"""So few packets beyond a jump, at either end of a file, are damaged and not a recording of their own."""
_STRAY_DISTANCE_S = 60.0


class _Segment(NamedTuple):
    """The packets from `start_index` up to `end_index`, between two jumps."""

    start_index: int
    end_index: int
    min_tick: int
    max_tick: int

    @property
    def packet_count(self) -> int:
        return self.end_index - self.start_index


def estimate_interval(ticks: Ticks) -> float:
    """Return the median interval between frames, or 0 if all timestamps are equal. A repeated one spans its run."""
    run_starts = np.flatnonzero(np.diff(ticks, prepend=ticks[:1] - 1))
    unique_ticks, first_indices = np.unique(ticks[run_starts], return_index=True)
    intervals = np.diff(unique_ticks) / np.diff(run_starts, append=len(ticks))[first_indices][:-1]
    return float(np.median(intervals)) if len(intervals) else 0.0


def repair_timestamps(ticks: Ticks, interval: float, tick_s: float, has_b_frames: bool) -> Ticks:
    """Return `ticks` on one timeline. `interval` is the frame interval in ticks, and `tick_s` a tick in seconds.

    Packets with a repeated timestamp, and runs that leave the timeline and return to it, are interpolated. After a
    permanent step back the timeline continues without a gap. A permanent step forward is kept as a gap.
    """
    reorder_count = _MAX_REORDERED_PACKETS if has_b_frames else 0
    tolerance = (reorder_count + 1) * interval if has_b_frames else max(_JUMP_S / tick_s, 2 * interval)
    is_repeated = np.r_[False, np.diff(ticks) == 0]
    # A stopped clock is carried forward, so that the jump at which it resumes is no gap.
    repeat_counts = np.arange(len(ticks)) - np.maximum.accumulate(np.where(is_repeated, 0, np.arange(len(ticks))))
    repaired = ticks + np.round(repeat_counts * interval).astype(np.int64)
    is_valid = ~is_repeated
    if not _is_in_order(repaired, reorder_count, tolerance):
        is_valid &= _align_segments(repaired, interval, tolerance)
    is_valid &= ~_find_stray_ends(repaired, is_valid, max(_STRAY_DISTANCE_S / tick_s, 2 * tolerance))
    if is_valid.any() and not is_valid.all():
        _interpolate_invalid(repaired, is_valid, interval, reorder_count // 2)
    return repaired


def _is_in_order(ticks: Ticks, reorder_count: int, tolerance: float) -> bool:
    """Return whether only B-frames are out of display order, as in an intact stream with any gaps."""
    max_displacement = abs(np.argsort(ticks, kind="stable") - np.arange(len(ticks))).max()
    return bool(max_displacement <= reorder_count and max(ticks[0] - ticks.min(), ticks.max() - ticks[-1]) <= tolerance)


def _align_segments(ticks: Ticks, interval: float, tolerance: float) -> NDArray[np.bool_]:
    """Shift the segments after a permanent step back, in place. Returns which packets lie on the timeline."""
    bounds = [0, *(np.flatnonzero(abs(np.diff(ticks)) > tolerance) + 1).tolist(), len(ticks)]
    segments = [
        _Segment(start, end, int(ticks[start:end].min()), int(ticks[start:end].max()))
        for start, end in itertools.pairwise(bounds)
    ]
    is_valid = np.zeros(len(ticks), bool)
    last_valid: _Segment | None = None
    index, offset = 0, 0
    while index < len(segments):
        upcoming = segments[index : index + _MAX_LOOKAHEAD_SEGMENTS]
        resuming_index = _find_resuming_segment(upcoming, last_valid, interval, tolerance) if last_valid else None
        segment = upcoming[resuming_index or 0]
        index += (resuming_index or 0) + 1
        if resuming_index is None:
            is_step_back = last_valid and segment.min_tick < last_valid.max_tick - tolerance
            following = ticks[segment.end_index :][: 2 * _MAX_REORDERED_PACKETS]
            is_ahead = last_valid and len(following) and segment.min_tick > np.median(following) + tolerance
            if segment.packet_count <= _MAX_REORDERED_PACKETS and (is_step_back or is_ahead):
                continue
            if last_valid and is_step_back:
                elapsed = round((segment.start_index - last_valid.end_index + 1) * interval)
                offset += last_valid.max_tick + elapsed - segment.min_tick
        ticks[segment.start_index : segment.end_index] += offset
        is_valid[segment.start_index : segment.end_index] = True
        last_valid = segment
    return is_valid


def _find_resuming_segment(
    segments: list[_Segment], last_valid: _Segment, interval: float, tolerance: float
) -> int | None:
    """Return the index of the first of `segments` that continues the timeline of `last_valid`, or None."""
    elapsed = (segments[0].start_index - last_valid.end_index) * interval
    previous_max_tick, has_stepped_back = last_valid.max_tick, False
    for index, segment in enumerate(segments):
        has_stepped_back |= segment.min_tick < previous_max_tick - tolerance
        deviation = abs(segment.min_tick - last_valid.max_tick - elapsed)
        if deviation <= tolerance + _MAX_RATE_DEVIATION * elapsed and (has_stepped_back or index == 0):
            return index
        elapsed += segment.max_tick - segment.min_tick + interval
        previous_max_tick = segment.max_tick
    return None


def _find_stray_ends(ticks: Ticks, is_valid: NDArray[np.bool_], min_distance: float) -> NDArray[np.bool_]:
    """Return which packets are alone at an end of the timeline, over `min_distance` ticks from the rest."""
    valid_ticks = np.sort(ticks[is_valid])
    if len(valid_ticks) <= 2 * _MAX_STRAY_PACKETS:
        return np.zeros_like(is_valid)
    first_tick, last_tick = valid_ticks[_MAX_STRAY_PACKETS], valid_ticks[-1 - _MAX_STRAY_PACKETS]
    return (ticks < first_tick - min_distance) | (ticks > last_tick + min_distance)


def _interpolate_invalid(ticks: Ticks, is_valid: NDArray[np.bool_], interval: float, search_radius: int) -> None:
    """Assign each invalid packet, in place, to the widest vacancy within `search_radius` frames of its position."""
    invalid_indices = np.flatnonzero(~is_valid)
    ranks = np.cumsum(is_valid)[invalid_indices]
    valid_ticks = np.sort(ticks[is_valid])
    margins = [(np.count_nonzero(ranks == rank) + 1) * interval for rank in (0, len(valid_ticks))]
    edges = np.r_[valid_ticks[0] - margins[0], valid_ticks, valid_ticks[-1] + margins[1]]
    widths, counts = np.diff(edges), np.zeros(len(edges) - 1, int)
    for rank in ranks.tolist():
        window = slice(max(rank - search_radius, 0), rank + search_radius + 1)
        counts[window.start + np.argmax(widths[window] / (counts[window] + 1))] += 1
    slots = []
    for index in np.flatnonzero(counts):
        spacing = widths[index] / (counts[index] + 1)
        spacing = spacing if spacing < 2 * interval else interval  # a true gap beside the damage stays whole
        slots.append(edges[index + 1] - spacing * np.arange(counts[index], 0, -1))
    # Within a displaced run, the packets' own timestamps still give the display order of B-frames.
    own_ticks = ticks[invalid_indices]
    is_jump = abs(np.diff(own_ticks)) > 2 * (search_radius + 1) * interval
    run_numbers = np.r_[0, np.cumsum(is_jump | (np.diff(ranks) > 0))]
    ticks[invalid_indices[np.lexsort((own_ticks, run_numbers))]] = np.round(np.concatenate(slots))
