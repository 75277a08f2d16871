"""A live station's duty on drawn boxes and a made-up clock, for faults that would take too long in real time."""

from collections import deque

import numpy as np

from riverlens.core.boxes import Box, Detection
from riverlens.daemon.duty import Duty
from riverlens.daemon.settings import SiteSettings
from riverlens.sim.radio import hear
from riverlens.video.frames import Frame
from riverlens.video.freeze import Freeze
from tests.scene import START, WATER, Scene

_FRAME_S = 0.5
_RIPPLES, _NIGHT = [WATER[::2, ::2] + level for level in range(0, 42, 6)], np.zeros_like(WATER[::2, ::2])


class Watch(Scene):
    def __init__(self, folder, river):
        self.time_s = self.ahead_s = self._shown_s = 0.0
        self.scale, self._folder, self._heard = 1, folder, deque(hear(river))
        self._picture = _RIPPLES[0]
        self.river, self._earlier = river, ([], [])
        self.start()

    @property
    def now(self):
        return START + self.time_s + self.ahead_s

    def start(self):
        super().__init__(self._folder, self.river)
        self.events, self.spells = self._earlier
        self.station.freeze = Freeze()
        self.duty = Duty(self.station, None, SiteSettings(self._folder / "site.toml", {}), self.now)

    def restart(self, down_s=5, clean=False):
        if clean:
            self.duty.stop(self.now)
        self.store.close()
        self.time_s += down_s
        while self._heard and self._heard[0].time <= START + self.time_s:
            self._heard.popleft()
        self.start()

    def step_clock(self, step_s):
        self.ahead_s += step_s
        self.duty.clock_stepped(self.now - step_s, self.now)

    def until(self, time_s, video="ok", ais=True):
        """`video` may be "frozen", "dark" or "lost"."""
        while self.time_s < time_s:
            self.time_s += _FRAME_S
            while self._heard and self._heard[0].time <= START + self.time_s:
                message = self._heard.popleft()
                if ais:
                    self.station.ais.hear(message._replace(time=message.time + self.ahead_s))
            if self.duty.see([] if video == "lost" else [self._frame(video)], self.now):
                self.duty.report(self.now, {})
        return self

    def finish(self):
        self.station.stop(for_good=True)
        self.store.close()
        return self

    def _frame(self, video):
        if video != "frozen":
            self._shown_s = None if video == "dark" else self.time_s
            self._picture = _NIGHT if video == "dark" else _RIPPLES[int(self.time_s / _FRAME_S) % len(_RIPPLES)]
        frame = Frame(self.now, lambda picture=self._picture[:: self.scale, :: self.scale]: picture)
        frame.shown_s = self._shown_s
        return frame

    def _detect(self, frame):
        found = [] if frame.shown_s is None else super()._detect(Frame(START + frame.shown_s))
        return [
            Detection(Box(*(edge * frame.size[0] / WATER.shape[1] for edge in ship.box)), ship.score) for ship in found
        ]
