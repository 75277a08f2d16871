"""All that a PTZ can be turned to: the global camera's scenery in front, and other banks on the three other sides."""

from functools import cached_property, lru_cache

import cv2
import numpy as np

from riverlens.core.boxes import Array, Image
from riverlens.core.geometry import Optics
from riverlens.sim.render import BACKDROP, Scenery, View, paint_backdrop

_GRID = 16
"""The mapping is smooth, so it is worked out every so many pixels."""
_GRAINS = 3.0, 12.0, 40.0
"""How many times finer than the backdrop's pixels the detail is that only a zoom shows."""
_GRAIN_PX, _GRAIN_LEVELS = 512, 7.0
_DRIFT_PX = 60.0
"""Waves and clouds do not stay put, so in each view they are up to this far from where the global camera has them."""


class Surroundings:
    def __init__(self, scenery: Scenery, offset_m: tuple[float, float, float]) -> None:
        self._scenery, self._offset_m = scenery, np.array(offset_m)
        self._random = np.random.default_rng([scenery.seed, 1])
        self.picture = lru_cache(maxsize=1)(self._picture)

    @cached_property
    def _other_bank(self) -> Image:
        return paint_backdrop(self._random, self._scenery.bank_depression_deg)

    @cached_property
    def _grain(self) -> Array:
        noise = cv2.GaussianBlur(self._random.standard_normal((_GRAIN_PX, _GRAIN_PX), np.float32), (0, 0), 1.6)
        return noise * _GRAIN_LEVELS / noise.std()

    def _picture(self, view: View) -> Image:
        """The empty river."""
        scenery, size = self._scenery, (view.optics.width, view.optics.height)
        grid = np.stack(np.meshgrid(*(np.linspace(0, side, side // _GRID + 1) for side in size)), -1)
        rays = View(view.optics, scenery.heading_deg, 0).turned(view.optics.rays(grid), view.heading_deg)
        sides = np.round(np.arctan2(rays[..., 0], rays[..., 1]) / (np.pi / 2)).astype(int) % 4
        image = None
        for side in np.unique(sides).tolist():
            part = self._side(View(view.optics, 90 * side, 0).turned(rays), side, view.optics)
            shown = cv2.resize((sides == side).astype(np.uint8), size, interpolation=cv2.INTER_NEAREST)
            image = part if image is None else cv2.copyTo(part, shown, image)
        assert image is not None
        return image

    def _side(self, rays: Array, side: int, optics: Optics) -> Image:
        """`rays` are in that side's own frame."""
        scenery, offset_m = self._scenery, self._offset_m * (side == 0)
        to_bank = (scenery.far_bank_m - offset_m[1]) / np.maximum(rays[..., 1], 1e-3)
        to_water = (scenery.height_m + offset_m[2]) / np.maximum(-rays[..., 2], 1e-9)
        places = BACKDROP.project(offset_m + rays * np.minimum(to_bank, to_water)[..., None])
        sources = _enlarged(np.minimum(places, (np.inf, BACKDROP.height - 1)).clip((-np.inf, 0)), optics)
        columns, rows = cv2.split(sources)
        top, shore = scenery.bank_rows
        on_bank = cv2.inRange(rows, top, shore)  # type: ignore[call-overload]
        drifted = cv2.add(columns, self._random.uniform(-_DRIFT_PX, _DRIFT_PX) + 700 * side)  # type: ignore[call-overload]
        cv2.copyTo(columns + 700 * side, on_bank, drifted)
        backdrop = self._other_bank if side else scenery.backdrop
        image = cv2.remap(backdrop, drifted, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        band = np.flatnonzero(cv2.reduce(on_bank, 1, cv2.REDUCE_MAX))
        for fineness in _GRAINS if len(band) else ():
            if optics.focal_px[0] > 0.7 * fineness * BACKDROP.focal_px[0]:
                strip, corner = slice(band[0], band[-1] + 1), places.min((0, 1)) * fineness // _GRAIN_PX * _GRAIN_PX
                fine = sources[strip] * np.float32(fineness) - corner.astype(np.float32)
                grain = cv2.remap(self._grain, fine, None, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)  # type: ignore[call-overload]
                cv2.add(image[strip], cv2.merge([grain] * 3), image[strip], on_bank[strip], cv2.CV_8U)
        return image


def _enlarged(places: Array, optics: Optics) -> Array:
    """From the grid, whose corners are the picture's, to each pixel's middle."""
    across, down = (places.shape[1] - 1) / optics.width, (places.shape[0] - 1) / optics.height
    columns, rows = (
        _interpolation(np.arange(count, dtype=np.float32) * step + step / 2, nodes)
        for count, step, nodes in ((optics.width, across, places.shape[1]), (optics.height, down, places.shape[0]))
    )
    return cv2.merge([rows @ places[..., axis].astype(np.float32) @ columns.T for axis in (0, 1)])


def _interpolation(at: Array, nodes: int) -> Array:
    return np.maximum(1 - abs(at[:, None] - np.arange(nodes)), 0).astype(np.float32)
