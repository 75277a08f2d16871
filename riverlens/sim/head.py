"""A simulated PTZ head's mechanics: it takes time, has play in its gears, shakes, refocuses, and may park itself."""

import bisect
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Array
from riverlens.ptz.head import Position, scale_to_range
from riverlens.sim.build import LOWEST_DEG, TELE_MM, WIDE_MM, ZOOM_TRAVEL_S, Build

_REACTION_S, _RAMP_S = 0.2, 0.25
_REPEATABLE_DEG = 0.015
_SHAKE_DEG, _SHAKE_HZ, _SHAKE_LIVES = 0.15, 3.0, 5.0
_HUNT_S = 1.5
_DEFOCUS, _DEFOCUS_PER_DOUBLING = 0.002, 0.002
"""Of the picture's width, at a stop."""
_MOVES_KEPT = 50


class Pointing(NamedTuple):
    """The truth about the lens, on its base."""

    pan_deg: float
    tilt_deg: float
    magnification: float
    defocus: float
    """Of the picture's width."""


@dataclass(frozen=True)
class _Move:
    began: float
    takes_s: Array
    motors: tuple[Array, Array]
    """At the start and at the end: pan and tilt in degrees, and zoom 0..1."""
    lens: tuple[Array, Array]
    """The same, beyond the gears."""
    refocus_s: float

    @property
    def ended(self) -> float:
        return self.began + float(self.takes_s.max())

    def at(self, time: float, ends: tuple[Array, Array]) -> Array:
        return ends[0] + np.clip((time - self.began) / np.maximum(self.takes_s, 1e-6), 0, 1) * (ends[1] - ends[0])


class Head:
    def __init__(self, clock: Callable[[], float], build: Build = Build(), seed: int = 0) -> None:  # noqa: B008
        self.build, self.tilt_range = build, build.tilt_range
        self.moves = 0
        """On command."""
        self._clock, self._random, self._lock = clock, Random(f"head {seed}"), threading.RLock()
        self._park = rest = np.array([self._random.uniform(-170, 170), self._random.uniform(-60, 10), 0.1])
        if abs(build.pan_span_deg) < 340:  # the rest position must be between the end stops
            rest[0] *= abs(build.pan_span_deg) / 360
        rest[2] *= build.has_zoom
        self._history = [_Move(-math.inf, np.zeros(3), (rest, rest), (rest, rest), 0.0)]

    def move(self, target: Position, turn_speed: float = 1.0) -> None:
        build, (low, high) = self.build, self.tilt_range
        target = target._replace(zoom=target.zoom * build.has_zoom)
        share = min(max((target.tilt - low) / (high - low), 0), 1)
        tilt_deg = LOWEST_DEG + (1 - share if build.tilt_down_is_high else share) * (build.highest_deg - LOWEST_DEG)
        pan_deg = float(np.interp(target.pan, build.pan_range, (-1, 1))) * build.pan_span_deg / 2
        with self._lock:
            self._move_at(time := self._clock())
            self._begin(time, np.array([pan_deg, tilt_deg, target.zoom]), turn_speed)
            self.moves += 1

    def position(self) -> Position:
        """Of the motors."""
        build, (low, high), move = self.build, self.tilt_range, self._move_at(time := self._clock())
        pan_deg, tilt_deg, zoom = move.at(time, move.motors).tolist()
        share = (tilt_deg - LOWEST_DEG) / (build.highest_deg - LOWEST_DEG)
        return Position(
            scale_to_range(((pan_deg + 180) % 360 - 180) / (build.pan_span_deg / 2), build.pan_range),
            low + (1 - share if build.tilt_down_is_high else share) * (high - low),
            zoom,
        )

    def moving(self) -> bool:
        return (time := self._clock()) < self._move_at(time).ended

    def pointing(self, time: float) -> Pointing:
        """Now, or a moment ago."""
        move, most = self._move_at(time), TELE_MM / WIDE_MM
        pan_deg, tilt_deg, zoom = move.at(time, move.lens).tolist()
        magnification = most**zoom if self.build.zoom_is_geometric else 1 + (most - 1) * zoom
        still_s, settle_s = max(time - move.ended, 0), self.build.settle_s
        if still_s < settle_s:
            swing = math.exp(-_SHAKE_LIVES * still_s / settle_s) * math.sin(2 * math.pi * _SHAKE_HZ * still_s)
            pan_deg, tilt_deg = pan_deg + _SHAKE_DEG * swing, tilt_deg + _SHAKE_DEG / 2 * swing
        defocus = _DEFOCUS + _DEFOCUS_PER_DOUBLING * math.log2(magnification)
        unfocused = min(2 * (1 - still_s / move.refocus_s), 1) if still_s < move.refocus_s else 0
        return Pointing(pan_deg, tilt_deg, magnification, defocus * unfocused)

    def _move_at(self, time: float) -> _Move:
        with self._lock:
            last, idle_s = self._history[-1], self.build.park_after_s
            if idle_s and time > last.ended + idle_s and last.motors[1][2] != self._park[2]:
                self._begin(last.ended + idle_s, self._park, 1.0)
            return self._history[max(bisect.bisect_right(self._history, time, key=lambda move: move.began) - 1, 0)]

    def _begin(self, time: float, target: Array, turn_speed: float) -> None:
        build, began, last = self.build, time + _REACTION_S, self._history[-1]
        motors, lens, target = last.at(began, last.motors), last.at(began, last.lens), target.copy()
        if abs(build.pan_span_deg) == 360:
            target[0] = motors[0] + (target[0] - motors[0] + 180) % 360 - 180  # the short way round
        way = abs(target - motors)
        takes_s = np.array([*(way[:2] / (build.turn_deg_s * turn_speed) + _RAMP_S), way[2] * ZOOM_TRAVEL_S])
        play = np.array([build.backlash_deg / 2] * 2 + [0])
        error = np.array([self._random.gauss(0, _REPEATABLE_DEG) for _ in range(2)] + [0]) * (way > 1e-3)
        refocus_s = build.settle_s * self._random.uniform(0.5, 1) + _HUNT_S * (self._random.random() < build.hunts)
        move = _Move(
            began, takes_s, (motors, target), (lens, lens.clip(target - play, target + play) + error), refocus_s
        )
        self._history = [*self._history[-_MOVES_KEPT:], move]
