"""Pictures of the simulated river, from any direction and zoom."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cmp_to_key, lru_cache

import cv2
import numpy as np

from riverlens.core.boxes import Array, Box, Image
from riverlens.core.geometry import Optics, unit_vector
from riverlens.sim.hulls import Hull, shape_of

BACKDROP = Optics(width=3600, height=1700, hfov_deg=104.0, pitch_deg=0.0, principal_point=(0.5, 0.4))
_BANK_PX = 70
_SUBPIXEL_BITS = 4
_NEAREST_M = 5.0
"""A face nearer than this along the camera's heading is not drawn."""
_EDGE_STEPS = 6
"""A face's edge is drawn in this many pieces, so that a lens can bend it."""


@dataclass(frozen=True)
class Placed:
    """A hull on the water."""

    hull: Hull
    centre: Array
    """Metres east and north of the cameras."""
    heading_deg: float
    voyage: int = 0
    level_m: float = 0.0
    """Of its water, above the river's usual level."""
    cutout: Image | None = None
    """A photo with an alpha channel, stood on the keel's line in place of the drawn hull."""


@dataclass(frozen=True)
class View:
    optics: Optics
    heading_deg: float
    height_m: float

    def turned(self, points: Array, frame_heading_deg: float = 0.0) -> Array:
        """To the camera's (right, ahead, up), from those of a frame that faces the given way."""
        sin, cos = unit_vector(self.heading_deg - frame_heading_deg)
        return points @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def _in_front(ship: Placed, view: View, points: Array) -> Array:
    """From the hull's frame to the camera's."""
    east, north = unit_vector(ship.heading_deg)
    to_world = np.array([[east, north, 0], [-north, east, 0], [0, 0, 1]])
    return view.turned(points @ to_world + (*ship.centre, ship.level_m - view.height_m))


def _outlined(corners: Array, view: View) -> Array:
    """Pixels along the edges of quadrilaterals: faces × points × 2."""
    shares = np.linspace(0, 1, _EDGE_STEPS, endpoint=False)[:, None]
    points = corners[:, :, None] + shares * (np.roll(corners, -1, 1) - corners)[:, :, None]
    return view.optics.project(points.reshape(len(corners), 4 * _EDGE_STEPS, 3))


def _faces(ship: Placed, view: View) -> tuple[Array, Array]:
    """The faces turned to the camera, far to near: their outlines, and lit colours (faces × 3)."""
    shape = shape_of(ship.hull, ship.voyage)
    corners = _in_front(ship, view, shape.corners)
    normals = _in_front(ship, view, shape.normals) - _in_front(ship, view, np.zeros(3))
    middles = corners.mean(1)
    group_range = np.bincount(shape.groups, np.hypot(middles[:, 0], middles[:, 1])) / np.bincount(shape.groups)
    group_range[0] = np.inf
    order = np.argsort(-group_range[shape.groups], kind="stable")
    order = order[(((middles * normals).sum(1) < 0) & (corners[..., 1].min(1) > _NEAREST_M))[order]]
    light = 0.86 + 0.14 * normals[order] @ view.turned(np.array([0.5, -0.4, 0.9]))
    return _outlined(corners[order], view), shape.colours[order] * light[:, None]


def _billboard(ship: Placed, cutout: Image, view: View) -> Array:
    """The outline of the cut-out's rectangle, from its top left corner clockwise."""
    half_m, high_m = ship.hull.length_m / 2, ship.hull.length_m * cutout.shape[0] / cutout.shape[1]
    corners = np.array([[(-half_m, 0, high_m), (half_m, 0, high_m), (half_m, 0, 0), (-half_m, 0, 0)]])
    return _outlined(_in_front(ship, view, corners), view)


def true_box(ship: Placed, view: View) -> Box | None:
    """The box on the part of the ship that is in the picture, hidden or not; None when there is none."""
    width, height = view.optics.width, view.optics.height
    pixels = _faces(ship, view)[0] if ship.cutout is None else _billboard(ship, ship.cutout, view)
    starts, ends = pixels.reshape(-1, 2), np.roll(pixels, -1, 1).reshape(-1, 2)
    points = [starts[(starts[:, 0] >= 0) & (starts[:, 0] <= width)]]
    for side in 0, width:
        cut = (starts[:, 0] < side) != (ends[:, 0] < side)
        step = (ends - starts)[cut]
        points.append(starts[cut] + step * (side - starts[cut, :1]) / step[:, :1])
    if not len(inside := np.concatenate(points)):
        return None
    box = Box(*inside.min(0).tolist(), *inside.max(0).tolist()).clipped(width, height)
    return box if box.area else None


class Scenery:
    """Sky, a far bank and water, with the ships drawn over them."""

    def __init__(self, seed: int, heading_deg: float, height_m: float, far_bank_m: float) -> None:
        self.seed, self.heading_deg, self.height_m, self.far_bank_m = seed, heading_deg, height_m, far_bank_m
        self.bank_depression_deg = math.degrees(math.atan2(height_m, far_bank_m))
        self.backdrop = _paint_seeded_backdrop(seed, self.bank_depression_deg).copy()
        shore = float(BACKDROP.pixel(0.0, -self.bank_depression_deg)[1])
        self.bank_rows = shore - _BANK_PX, shore
        """Of the backdrop: what stands still."""
        self._empty_river = lru_cache(maxsize=2)(self._warped)

    def _warped(self, view: View) -> Image:
        # The mapping is smooth, so a coarse grid will do.
        size = view.optics.width, view.optics.height
        grid = np.stack(np.meshgrid(*((np.arange(side // 4) + 0.5) * side / (side // 4) for side in size)), -1)
        rays = replace(view, heading_deg=self.heading_deg).turned(view.optics.rays(grid), view.heading_deg)
        sources = cv2.resize(BACKDROP.project(rays).astype(np.float32), size)
        return cv2.remap(self.backdrop, sources[..., 0], sources[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)

    def picture(self, view: View, ships: Iterable[Placed]) -> Image:
        return draw_ships(self._empty_river(view).copy(), view, ships)


def draw_ships(image: Image, view: View, ships: Iterable[Placed]) -> Image:
    for ship in sorted(ships, key=cmp_to_key(far_first)):
        if ship.cutout is not None:
            _paste(image, ship.cutout, _billboard(ship, ship.cutout, view)[0, ::_EDGE_STEPS])
            continue
        pixels, colours = _faces(ship, view)
        shown = (pixels[..., 0].max(1) > 0) & (pixels[..., 0].min(1) < view.optics.width)
        points = np.round((pixels[shown] - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
        for face, colour in zip(points, colours[shown].tolist(), strict=True):
            cv2.fillConvexPoly(image, face, colour, cv2.LINE_AA, _SUBPIXEL_BITS)
    return image


def hides(first: Placed, second: Placed) -> bool:
    """Whether the first would be in front, were they in line: the second lies beyond its keel's line."""
    across = unit_vector(first.heading_deg + 90) + unit_vector(second.heading_deg + 90) * math.copysign(
        1, math.cos(math.radians(first.heading_deg - second.heading_deg))
    )
    return bool(abs(first.centre @ across) < abs(second.centre @ across))


def far_first(first: Placed, second: Placed) -> int:
    return 1 if hides(first, second) else -1


def _paste(image: Image, cutout: Image, corners: Array) -> None:
    height, width = cutout.shape[:2]
    box = Box(*corners.min(0), *corners.max(0)).clipped(image.shape[1], image.shape[0])
    if (patch := image[int(box.top) : max(int(box.bottom), 0), int(box.left) : max(int(box.right), 0)]).size:
        warp = cv2.getPerspectiveTransform(
            np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32),
            (corners - (int(box.left), int(box.top))).astype(np.float32),
        )
        warped = cv2.warpPerspective(cutout, warp, patch.shape[1::-1])
        alpha = warped[..., 3:] / 255
        patch[:] = alpha * warped[..., :3] + (1 - alpha) * patch


@lru_cache(maxsize=1)
def _paint_seeded_backdrop(seed: int, bank_depression_deg: float) -> Image:
    return paint_backdrop(np.random.default_rng(seed), bank_depression_deg)


def paint_backdrop(random: np.random.Generator, bank_depression_deg: float) -> Image:
    width, height = BACKDROP.width, BACKDROP.height
    shore = round(BACKDROP.pixel(0.0, -bank_depression_deg)[1])

    def noise(rows: int, columns: int, out_rows: int) -> Array:
        grid = random.standard_normal((rows, columns), np.float32)
        return cv2.resize(grid, (width, out_rows), interpolation=cv2.INTER_CUBIC)[..., None]

    def fade(first: tuple[int, int, int], last: tuple[int, int, int], rows: int) -> Array:
        return np.linspace(first + random.normal(0, 7, 3), last + random.normal(0, 7, 3), rows, dtype=np.float32)[
            :, None
        ]

    sky = fade((215, 175, 140), (228, 220, 212), shore) + 7 * noise(9, 14, shore) + 3 * noise(30, 50, shore)
    rows = height - shore
    water = fade((158, 152, 135), (92, 102, 84), rows) + 4 * noise(420, 130, rows) + 3 * noise(40, 12, rows)
    image = np.concatenate([sky, water]).clip(0, 255).astype(np.uint8)
    for x in random.integers(0, width, 1500).tolist():
        radius, shade = int(random.integers(6, 20)), random.uniform(0.75, 1.25)
        centre = x, shore - 8 - radius - int(random.integers(0, 22))
        cv2.circle(image, centre, radius, (74 * shade, 104 * shade, 76 * shade), -1, cv2.LINE_AA)
    image[shore - 14 : shore - 3] = (84, 122, 100)
    image[shore - 3 : shore] = (96, 110, 116)
    image[shore - _BANK_PX : shore] = (image[shore - _BANK_PX : shore] + 5 * noise(35, 1500, _BANK_PX)).clip(0, 255)
    return image
