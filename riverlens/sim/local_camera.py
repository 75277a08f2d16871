"""What the simulated PTZ shows, and the truth about it. None of it goes through the station's own mapping."""

import math
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from riverlens.core.boxes import Array, Image
from riverlens.core.clock import iso
from riverlens.core.geometry import Optics, unit_vector
from riverlens.sim.build import SENSOR_WIDTH_MM, WIDE_MM
from riverlens.sim.head import Head
from riverlens.sim.render import Placed, View, draw_ships, true_box
from riverlens.sim.river import River
from riverlens.sim.surroundings import Surroundings

_WIDE_DISTORTION = -0.05
_ZOOM_CENTRE = 0.506, 0.492
_TONES = np.stack([255 * gain * np.linspace(0, 1, 256) ** 1.12 for gain in (0.95, 1.02, 1.06)], -1).clip(0, 255)
"""No two cameras give the same colours."""
_NOISE_LEVELS = 1.5
_SEEN_BLUR_PX = 1.0


class LocalLens:
    def __init__(self, river: River, head: Head, width: int) -> None:
        self.size = width, round(width * 9 / 32) * 2
        self._river, self._head = river, head
        self._surroundings = Surroundings(river.scenery, head.build.offset_m)

    def view(self, time: float) -> View:
        """Of the frame with that stamp."""
        build, pose = self._head.build, self._river.bank.pose
        pan_deg, tilt_deg, magnification, _ = self._head.pointing(time - build.video_delay_s)
        angles = *build.lean_deg, -build.facing_deg - pan_deg, tilt_deg
        lens = Rotation.from_euler("XY", angles[:2], True) * Rotation.from_euler("ZX", angles[2:], True)
        turn_deg, pitch_deg, roll_deg = lens.as_euler("ZXY", True).tolist()
        hfov_deg = 2 * math.degrees(math.atan(SENSOR_WIDTH_MM / 2 / WIDE_MM / magnification))
        optics = Optics(*self.size, hfov_deg, pitch_deg, roll_deg, None, _ZOOM_CENTRE, _WIDE_DISTORTION)
        return View(optics, pose.heading_deg - turn_deg, pose.height_m + build.offset_m[2])

    def ships(self, time: float) -> list[Placed]:
        """Those of the frame with that stamp, from where this camera stands."""
        build, heading_deg = self._head.build, self._river.bank.pose.heading_deg
        place = build.offset_m[:2] @ unit_vector([heading_deg + 90, heading_deg])
        return [replace(ship, centre=ship.centre - place) for ship in self._river.ships_at(time - build.video_delay_s)]

    def blur_px(self, time: float, voyage: int | None = None) -> float:
        """Of a ship or of the scenery: from its motion in the picture, and from the focus."""
        return math.hypot(*self._smear_px(time, voyage), self._defocus_px(time))

    def picture(self, time: float) -> Image:
        view, ships = self.view(time), self.ships(time)
        image = draw_ships(self._surroundings.picture(view).copy(), view, ships)
        smear = self._smear_px(time, None)
        for ship in ships if smear.max() < _SEEN_BLUR_PX else ():
            if box := true_box(ship, view):
                part = image[int(box.top) : math.ceil(box.bottom), int(box.left) : math.ceil(box.right)]
                part[:] = _blurred(part, self._smear_px(time, ship.voyage))
        image = cv2.LUT(_blurred(image, np.hypot(smear, self._defocus_px(time))), _TONES.astype(np.uint8)[None])
        noise, first = _noise(*self.size), int(time * 1000) % 61
        return stamped(cv2.add(image, noise[first : first + self.size[1]], dtype=cv2.CV_8U), time)

    def _defocus_px(self, time: float) -> float:
        return self._head.pointing(time - self._head.build.video_delay_s).defocus * self.size[0]

    def _smear_px(self, time: float, voyage: int | None) -> Array:
        """Across and down, while the shutter is open."""
        now, pixels = self.view(time), []
        for moment in time, time - self._head.build.shutter_s:
            places = [ship.centre for ship in self.ships(moment) if ship.voyage == voyage]
            point = (*places[0], -now.height_m) if places else (*unit_vector(now.heading_deg), 0)
            view = self.view(moment)
            pixels.append(view.optics.project(view.turned(np.array(point))))
        return abs(pixels[1] - pixels[0])


def stamped(image: Image, time: float) -> Image:
    """With the time and a name burnt in, as a camera leaves its maker."""
    height, scale = image.shape[0], image.shape[1] / 1280
    for text, place in (iso(time)[:19], (0.03, 0.08)), ("Camera 01", (1.4, 0.93)):
        corner = round(place[0] * height), round(place[1] * height)
        cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 255, 255), round(2 * scale))
    return image


def _blurred(image: Image, lengths_px: Array) -> Image:
    if lengths_px.max() < _SEEN_BLUR_PX:
        return image
    kernels = [
        np.clip((length + 1) / 2 - abs(np.arange(-reach, reach + 1)), 0, 1)
        for length in np.clip(lengths_px, 1, 31)
        for reach in [int(length + 1) // 2]
    ]
    return cv2.sepFilter2D(image, -1, *(kernel / kernel.sum() for kernel in kernels))  # type: ignore[call-overload]


@lru_cache(maxsize=2)
def _noise(width: int, height: int) -> Array:
    return np.random.default_rng(0).normal(0, _NOISE_LEVELS, (height + 61, width, 3)).round().astype(np.int8)
