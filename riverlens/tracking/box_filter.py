"""A Kalman filter on a box's four edges, each measured or not on its own.

A hull is long and slow. For much of its passage one end is out of the picture or behind another ship,
and a filter on centre and size takes that for a change of speed.

In perspective, a hull that nears speeds up across the picture as fast as its box widens. Growth is that one rate.
"""

import math

import numpy as np

from riverlens.core.boxes import Box

LEFT, TOP, RIGHT, BOTTOM, _ACROSS, _DOWN, _GROWTH = range(7)
SIDES = LEFT, RIGHT

_SIDE_ERROR, _ROW_ERROR, _LEAST_ERROR_PX = 0.015, 0.05, 1.5
"""The detector's error at a side as a share of the box's width, and at top and bottom as a share of its height."""
_WANDER_BY_HEIGHT = np.array([0.02, 0.02, 0.02, 0.01, 0.004, 0.001, 0])
_WANDER_BY_SPEED = np.array([0, 0, 0, 0, 0.015, 0.003, 0])
"""How far each part of the state strays in a second, as shares of the box's height and of its speed."""
_USUAL_GROWTH, _GROWTH_WANDER, _GROWTH_MEMORY_S, _MOST_GROWTH = 0.008, 0.0008, 200.0, 0.05
"""Shares a second."""
_USUAL_SPEED = 0.04
"""Of the picture's width, each second: the doubt on a new box's speed."""


def detector_error_px(box: Box, edge: int) -> float:
    return _LEAST_ERROR_PX + (_SIDE_ERROR * box.width if edge in SIDES else _ROW_ERROR * box.height)


class BoxFilter:
    def __init__(self, box: Box, picture_width: int) -> None:
        self._state = np.array([*box, 0.0, 0.0, 0.0])
        speed = max(_USUAL_SPEED * picture_width, 0.5 * box.height)
        edges = (detector_error_px(box, edge) for edge in range(4))
        self._covariance = np.diag(np.square([*edges, speed, 0.15 * speed, _USUAL_GROWTH]))
        self.box = box
        """It may reach beyond the picture."""

    @property
    def velocity(self) -> tuple[float, float]:
        """Pixels a second, rightward and downward."""
        return float(self._state[_ACROSS]), float(self._state[_DOWN])

    @property
    def growth(self) -> float:
        """The share by which it widens each second."""
        return float(self._state[_GROWTH])

    @property
    def speed_doubt(self) -> float:
        return self.doubt_px(_ACROSS)

    def doubt_px(self, edge: int) -> float:
        return math.sqrt(self._covariance[edge, edge])

    def predict(self, step_s: float) -> None:
        across, down, growth = self._state[_ACROSS:].tolist()
        growth, half_width = min(max(growth, -_MOST_GROWTH), _MOST_GROWTH), self.box.width / 2
        move = np.eye(7)
        move[[LEFT, TOP, RIGHT, BOTTOM], [_ACROSS, _DOWN] * 2] = step_s
        move[:_GROWTH, _GROWTH] = np.multiply([-half_width, -self.box.height / 2, half_width, 0, across, down], step_s)
        move[_GROWTH, _GROWTH], self._state[_GROWTH] = math.exp(-step_s / _GROWTH_MEMORY_S), growth
        wander = _WANDER_BY_HEIGHT * max(self.box.height, 4.0) + _WANDER_BY_SPEED * abs(self._state[_ACROSS])
        wander[_GROWTH] = _GROWTH_WANDER
        self._state = move @ self._state
        self._covariance = move @ self._covariance @ move.T + np.diag(wander**2 * step_s)
        self._changed()

    def surprise(self, edge: int, seen: Box) -> float:
        """In standard deviations."""
        return abs(seen[edge] - self.box[edge]) / math.hypot(self.doubt_px(edge), detector_error_px(seen, edge))

    def measure(self, edge: int, seen: Box) -> None:
        gain = self._covariance[edge] / (self._covariance[edge, edge] + detector_error_px(seen, edge) ** 2)
        self._state += gain * (seen[edge] - self._state[edge])
        self._covariance -= np.outer(gain, self._covariance[edge])
        self._changed()

    def place(self, edge: int, value: float, error_px: float) -> None:
        """Moves an edge without taking that for motion."""
        if edge in SIDES:  # the middle of the box moves to where the picture flows at another speed
            self._state[_ACROSS] += self._state[_GROWTH] * (value - self._state[edge]) / 2
        self._state[edge] = value
        self._covariance[edge], self._covariance[:, edge] = 0.0, 0.0
        self._covariance[edge, edge] = error_px**2
        self._changed()

    def set_speed(self, across: float) -> None:
        self.place(_ACROSS, across, 0.1 * abs(across))
        self.place(_GROWTH, 0.0, _USUAL_GROWTH / 2)

    def doubt_speed(self, error: float) -> None:
        self._covariance[[_ACROSS, _GROWTH], [_ACROSS, _GROWTH]] += (
            error**2,
            min(error / max(self.box.width, 1), _MOST_GROWTH) ** 2,
        )

    def expect_manoeuvre(self, seen: Box, step_s: float) -> None:
        """Allows for the change of velocity that would have brought the box there in `step_s`."""
        across, down = (float(there - here) / step_s for there, here in zip(seen.foot, self.box.foot, strict=True))
        for edges, rate, change in (((LEFT, RIGHT), _ACROSS, across), ((TOP, BOTTOM), _DOWN, down)):
            push = np.zeros(7)
            push[[*edges, rate]] = step_s, step_s, 1
            self._covariance += np.outer(push, push) * change**2

    def _changed(self) -> None:
        self.box = Box(*self._state[:4].tolist())
