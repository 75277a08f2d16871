"""A stream's packets, copied to a file as they are."""

import math
import threading
from collections import deque
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import av

from riverlens.core.clock import now
from riverlens.core.errors import RiverlensError
from riverlens.video.live import Stamper

_HELD_BACK_S = 1.0
"""A stream's first packets were held back while it was probed, so only later ones tell its time."""
_WORTH_NOTING_S = 0.01
_LEAST_PACKETS = 2
"""Fewer are no video."""


class Reel:
    """One file on one time line, however often its stream breaks off. Any thread may close it."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._file: av.container.OutputContainer | None = None
        self._format: tuple[Any, ...] = ()
        self._start, self._last_tick, self._packets, self._closed = math.inf, -math.inf, 0, False

    @property
    def start(self) -> float | None:
        """When the first frame was taken; None while there is no video."""
        return self._start if self._packets >= _LEAST_PACKETS else None

    def copy(
        self,
        source: av.container.InputContainer,
        hidden: Callable[[float], bool] = lambda time: False,
        get_delay_s: Callable[[], float] = lambda: 0.0,
    ) -> Generator[float, None, None]:
        """Yields the file's length after each packet. A picture taken at a `hidden` time is left out.

        The copy begins at a keyframe, and goes on at one after each gap. Each packet waits in memory for
        `get_delay_s()` seconds before `hidden` is asked; those that still wait when the copy ends are discarded.
        """
        stream, stamper, opened, resumed = source.streams.video[0], Stamper(), now(), self._packets > 0
        shape = stream.codec_context.name, stream.codec_context.width, stream.codec_context.height, stream.time_base
        if resumed and shape != self._format:
            raise RiverlensError("its size or codec has changed, and one file cannot hold both")
        self._format, zero_tick, key_tick, length_s = shape, None, None, 0.0
        delayed_packets = deque[tuple["av.Packet[Any]", int, float, float, float]]()
        for newest in source.demux(stream):
            if newest.pts is None or newest.time_base is None:
                continue
            arrival_time = now()
            time = stamper.stamp(float(newest.pts * newest.time_base), arrival_time)
            delayed_packets.append((newest, newest.pts, float(newest.time_base), time, arrival_time))
            while delayed_packets and delayed_packets[0][-1] <= arrival_time - get_delay_s():
                packet, tick, tick_s, time, queued_time = delayed_packets.popleft()
                if hidden(time) or (resumed and queued_time - opened < _HELD_BACK_S):
                    key_tick = None
                elif key_tick is None and packet.is_keyframe:
                    key_tick = tick
                if key_tick is not None and tick >= key_tick:
                    if zero_tick is None:
                        zero_tick = tick - (round((time - self._start) / tick_s) if resumed else 0)
                    length_s = (tick - zero_tick) * tick_s
                    if not resumed and time - length_s < self._start - _WORTH_NOTING_S:
                        self._start = time - length_s
                    self._write(packet, tick - zero_tick, zero_tick)
            yield length_s

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._file:
                self._file.close()
            if self.start is None:
                self._path.unlink(missing_ok=True)

    def _write(self, packet: "av.Packet[Any]", shown_tick: int, zero_tick: int) -> None:
        with self._lock:
            if self._closed:
                return
            if self._file is None:
                assert packet.stream is not None
                self._file = av.open(self._path, "w")
                self._file.add_stream_from_template(packet.stream)
            # The file needs decoding times that rise; a camera's need not.
            decoded_tick = int(max(shown_tick if packet.dts is None else packet.dts - zero_tick, self._last_tick + 1))
            packet.dts, packet.pts, packet.stream = decoded_tick, max(shown_tick, decoded_tick), self._file.streams[0]
            self._file.mux(packet)
            self._last_tick, self._packets = decoded_tick, self._packets + 1
