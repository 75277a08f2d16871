"""Fits a camera to things whose places are known, each with errors of its own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riverlens.core.boxes import Array
from riverlens.tracking.camera import Camera, Change

type Misses = Callable[[Camera, Array], Array]
"""From a camera and each thing's own errors (things × k) to its misses (things × m), all in standard deviations."""

ROUGH = Change(8.0, 3.0, 2.0, 0.15, 0.08, 0.25, 3.0, 3.0, 3.0)
"""How far off a camera may be that was placed with a phone and a data sheet."""
_ROUNDS, _PLAIN_ROUNDS, _SETTLED = 20, 2, 2e-3
_TAILS = 4.0
"""Degrees of freedom of the Student's t that every miss follows, so that a wrong link or size moves little."""
_NUDGE = 1e-4


@dataclass(frozen=True)
class Fit:
    change: Change
    covariance: Array
    own: Array
    misses: Array


def fit(camera: Camera, misses: Misses, things: int, own_count: int, camera_fixed: bool = False) -> Fit:
    """Gauss-Newton with reweighting. Each thing's own errors are eliminated first, so the cost is linear in things."""
    scale, shared, own = np.array(ROUGH), np.zeros(len(ROUGH)), np.zeros((things, own_count))

    def changed(values: Array) -> Camera:
        return camera.changed(Change(*(values * scale).tolist()))

    for round_ in range(_ROUNDS):
        rest = misses(now := changed(shared), own)
        by_shared = np.stack([misses(changed(shared + step), own) - rest for step in _NUDGE * np.eye(len(ROUGH))], -1)
        by_own = np.stack([misses(now, own + step) - rest for step in _NUDGE * np.eye(own_count)], -1)
        weights, own_weights = (
            (_TAILS + 1) / (_TAILS + values**2) if round_ >= _PLAIN_ROUNDS else np.ones_like(values)
            for values in (rest, own)
        )
        root = np.sqrt(weights)[..., None]
        both, by_own = root * np.concatenate([by_shared / _NUDGE, rest[..., None]], -1), root * by_own / _NUDGE
        cross = by_own.transpose(0, 2, 1) @ both
        cross[..., -1] += own_weights * own
        solved = np.linalg.solve(by_own.transpose(0, 2, 1) @ by_own + own_weights[..., None] * np.eye(own_count), cross)
        normal = (both.transpose(0, 2, 1) @ both - cross.transpose(0, 2, 1) @ solved).sum(0)[:-1]
        information = normal[:, :-1] + np.eye(len(ROUGH))
        step = -np.linalg.solve(information, normal[:, -1] + shared)
        step *= (not camera_fixed) / max(1.0, float(abs(step).max()))  # the linear model overshoots on long steps
        own_step = -solved[..., -1] - solved[..., :-1] @ step
        shared, own = shared + step, own + own_step
        if round_ > _PLAIN_ROUNDS and max(abs(step).max(), abs(own_step).max() / 20) < _SETTLED:
            break
    covariance = np.linalg.inv(information) * np.outer(scale, scale)
    return Fit(Change(*(shared * scale).tolist()), covariance, own, misses(changed(shared), own))


def pixel_errors(camera: Camera, covariance: Array, points: Array) -> Array:
    """The standard deviation, across and down, of where the camera shows points on the water: their mean."""
    here = camera.pixels(points)
    slopes = np.stack([camera.changed(Change(*step)).pixels(points) - here for step in _NUDGE * np.eye(len(ROUGH))], -1)
    return np.sqrt(((slopes @ covariance) * slopes).sum(-1).reshape(-1, 2).mean(0)) / _NUDGE
