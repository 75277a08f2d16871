"""Simulated ships: true sizes and lasting, distinct looks, built from flat faces.

A hull's frame has metres forward of midships, to port, and above the water.
"""

import colorsys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from random import Random
from typing import Literal

import numpy as np

from riverlens.core.boxes import Array
from riverlens.core.reports import Particulars

Kind = Literal["cargo", "tanker", "passenger", "tug"]
type Colour = tuple[float, float, float]
type Span = tuple[float, float]

KINDS: tuple[Kind, ...] = ("cargo", "cargo", "cargo", "tanker", "tanker", "passenger", "tug")
"""Repeated in about the shares of a European river."""
_LENGTH_M = {"cargo": (55, 110), "tanker": (65, 110), "passenger": (35, 110), "tug": (16, 28)}
_AIS_TYPE = {"cargo": 79, "tanker": 89, "passenger": 69, "tug": 52}
_MARINE_HUES = (0.0, 0.02, 0.07, 0.13, 0.36, 0.47, 0.57, 0.62)
PUSHER_M = 22
_COUPLING_M = 1.0
_GLASS: Colour = (52, 42, 34)
_SYLLABLES = ("AL", "BE", "CA", "DO", "EL", "FI", "GA", "LO", "MA", "NE", "OR", "PA", "RI", "SO", "TE", "VA")


@dataclass(frozen=True)
class Hull:
    seed: int
    kind: Kind
    name: str
    mmsi: int
    length_m: int
    beam_m: int
    draught_m: float
    to_stern_m: int
    """Where the AIS antenna stands."""
    barges: int = 0
    """If any, this is a pusher with barges ahead of it, and the length is the whole convoy's."""
    design: int | None = None
    """The seed of the hull that this one is a sister of."""

    @property
    def particulars(self) -> Particulars:
        to_port = self.beam_m // 2
        antenna = self.length_m - self.to_stern_m, self.to_stern_m, to_port, self.beam_m - to_port
        return Particulars.from_ais(self.name, _AIS_TYPE[self.kind], antenna, self.draught_m)


def make_hull(seed: int, kind: Kind | None = None) -> Hull:
    random = Random(f"hull {seed}")
    kind = kind or random.choice(KINDS)
    length_m = random.randint(*_LENGTH_M[kind])
    return Hull(
        seed=seed,
        kind=kind,
        name="".join(random.sample(_SYLLABLES, 3)),
        mmsi=226_000_000 + seed % 1_000_000,
        length_m=length_m,
        beam_m=int(np.clip(round(length_m / 11 + random.uniform(1, 3)), 7, 12)),
        draught_m=round(random.uniform(1.3, 1.8) if kind == "passenger" else random.uniform(2.0, 3.4), 1),
        to_stern_m=round(length_m * (0.12 if kind in ("cargo", "tanker") else 0.65)),
    )


def sister_of(hull: Hull, seed: int) -> Hull:
    """Built and painted alike. Only the fenders, plates and rust on their sides differ."""
    own = make_hull(seed)
    return replace(hull, seed=seed, name=own.name, mmsi=own.mmsi, design=hull.seed)


@dataclass(frozen=True)
class Shape:
    """Quadrilaterals in groups. A group is a stack of blocks, in drawing order; group 0 is the hull itself."""

    corners: Array  # faces × 4 × 3
    normals: Array  # faces × 3
    colours: Array  # faces × 3
    groups: Array  # faces


class _Yard:
    def __init__(self) -> None:
        self.faces: list[tuple[list[tuple[float, float, float]], tuple[float, float, float], Colour, int]] = []
        self.group = 0

    def sides(self, along: Span, half_beam: float, up: Span, colour: Colour) -> None:
        """A patch of paint on both sides."""
        (aft, fore), (low, high) = along, up
        for side in (1, -1):
            y = side * half_beam
            corners = [(aft, y, low), (fore, y, low), (fore, y, high), (aft, y, high)]
            self.faces.append((corners, (0, side, 0), colour, self.group))

    def block(self, along: Span, half_beam: float, up: Span, colour: Colour, roof: Colour | None = None) -> None:
        (aft, fore), (low, high), y = along, up, half_beam
        self.sides(along, y, up, colour)
        for x, end in ((fore, 1), (aft, -1)):
            self.faces.append(
                ([(x, y, low), (x, -y, low), (x, -y, high), (x, y, high)], (end, 0, 0), colour, self.group)
            )
        top = [(aft, y, high), (fore, y, high), (fore, -y, high), (aft, -y, high)]
        self.faces.append((top, (0, 0, 1), roof or colour, self.group))

    def stack(self, along: Span, half_beam: float, up: Span, colour: Colour) -> None:
        """A block that starts a new group."""
        self.group += 1
        self.block(along, half_beam, up, colour)

    def house(self, random: Random, along: Span, half_beam: float, base: float, storeys: int, trim: Colour) -> None:
        self.group += 1
        paint = _paint(random, (0.0, 0.3), (0.75, 0.97))
        (aft, fore), pitch_m, pane = along, random.uniform(1.5, 3.0), random.uniform(0.4, 0.8)
        for _ in range(storeys):
            self.block((aft, fore), half_beam, (base, base + 2.4), paint)
            self.sides((aft, fore), half_beam, (base + 2.05, base + 2.4), trim)
            for x in np.arange(aft + 0.6, fore - pitch_m, pitch_m).tolist():
                self.sides((x, x + pane * pitch_m), half_beam, (base + 0.95, base + 1.8), _GLASS)
            length = fore - aft
            aft, fore = aft + random.uniform(0.05, 0.25) * length, fore - random.uniform(0.03, 0.2) * length
            base, half_beam = base + 2.4, half_beam * 0.88
        self.block((aft, aft + random.uniform(0.8, 1.8)), 0.6, (base, base + random.uniform(0.8, 1.8)), trim)
        self.block((fore - 0.25, fore), 0.12, (base, base + random.uniform(1.0, 2.2)), (70, 70, 70))


def _paint(random: Random, saturation: Span, value: Span) -> Colour:
    hue = random.gauss(random.choice(_MARINE_HUES), 0.025) % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, random.uniform(*saturation), random.uniform(*value))
    return 255 * blue, 255 * green, 255 * red


def _build_hull(yard: _Yard, random: Random, hull: Hull, deck: float, trim: Colour) -> float:
    """Returns where the bow begins."""
    stern, stem, y = -hull.length_m / 2, hull.length_m / 2, hull.beam_m / 2
    shoulder, sheer = stem - min(1.1 * hull.beam_m, 0.3 * hull.length_m), deck + random.uniform(0.6, 1.5)
    paint = (
        _paint(random, (0.0, 0.2), (0.8, 0.95)) if hull.kind == "passenger" else _paint(random, (0.3, 0.9), (0.15, 0.6))
    )
    plating = _paint(random, (0.1, 0.6), (0.3, 0.55))
    yard.block((stern, shoulder), y, (0, deck), paint, plating)
    yard.faces.append(
        ([(shoulder, y, deck), (stem, 0, sheer), (stem, 0, sheer), (shoulder, -y, deck)], (0, 0, 1), plating, 0)
    )
    bow_paint = trim if random.random() < 0.5 else paint
    for side in (1, -1):
        bow = [(shoulder, side * y, 0), (stem - 2, 0, 0), (stem, 0, sheer), (shoulder, side * y, deck)]
        yard.faces.append((bow, (0.42, side * 0.91, 0), bow_paint, 0))
    yard.sides((stern, shoulder), y, (0, random.uniform(0.25, 0.6)), _paint(random, (0.2, 0.9), (0.08, 0.4)))
    stripe = random.uniform(0.5, 0.85) * deck
    yard.sides((stern, shoulder), y, (stripe, stripe + random.uniform(0.08, 0.2) * deck), trim)
    marks = list(_marks(random, (stern, shoulder), deck))
    if hull.design is not None:
        marks = list(_marks(Random(f"marks {hull.seed}"), (stern, shoulder), deck))
    for along, up, colour in marks:
        yard.sides(along, y, up, colour)
    return shoulder


def _marks(random: Random, side: Span, deck: float) -> Iterator[tuple[Span, Span, Colour]]:
    """Fenders, plates and rust."""
    for _ in range(random.randint(3, 9)):
        x, z = random.uniform(side[0], side[1] - 3), random.uniform(0.3, 0.6) * deck
        yield (x, x + random.uniform(0.6, 3)), (z, z + 0.35 * deck), _paint(random, (0.0, 0.7), (0.05, 0.8))


@lru_cache(maxsize=64)
def shape_of(hull: Hull, voyage: int = 0) -> Shape:
    """The hull as it looks on one voyage. Only its cargo differs between voyages."""
    if hull.barges:
        return _convoy(hull, voyage)
    design = hull.seed if hull.design is None else hull.design
    random, cargo = Random(f"looks {design}"), Random(f"cargo {hull.seed} {voyage}")
    yard, trim = _Yard(), _paint(random, (0.4, 1.0), (0.5, 0.95))
    stern, y, deck = -hull.length_m / 2, hull.beam_m / 2, random.uniform(2.0, 3.2)
    shoulder = _build_hull(yard, random, hull, deck, trim)
    if hull.kind == "passenger":
        yard.house(random, (stern + 3, shoulder - 1), 0.92 * y, deck, random.randint(2, 3), trim)
    elif hull.kind == "tug":
        yard.house(random, (stern + 0.3 * hull.length_m, shoulder), 0.7 * y, deck, random.randint(2, 3), trim)
    else:
        hold = stern + random.uniform(12, 18)
        if hull.to_stern_m:  # a barge has no antenna and no wheelhouse
            yard.house(random, (stern + 2, hold - 1), 0.85 * y, deck, random.randint(2, 3), trim)
        paint, bay_m, high = _paint(random, (0.2, 0.8), (0.35, 0.8)), random.uniform(6, 12), random.uniform(1.0, 2.2)
        carries_boxes = random.random() < 0.35
        for x in np.arange(hold, shoulder - bay_m, bay_m).tolist():
            if hull.kind == "tanker":
                yard.stack((x, x + bay_m), 0.8 * y, (deck, deck + 0.7), paint)
                yard.block((x + 1, x + 2.2), 1.0, (deck + 0.7, deck + 0.9 + high), trim)
                yard.block((x, x + bay_m), 0.3, (deck + 1.3, deck + 1.6), (190, 190, 190))
                continue
            yard.stack((x, x + bay_m - 0.4), 0.85 * y, (deck, deck + (0.8 if carries_boxes else high)), paint)
            for tier in range(cargo.randint(0, 2) if carries_boxes else 0):
                low = deck + 0.8 + 2.4 * tier
                yard.block((x + 0.2, x + bay_m - 0.6), 0.8 * y, (low, low + 2.4), _paint(cargo, (0.3, 0.9), (0.3, 0.8)))
        yard.stack((shoulder, shoulder + 2.5), 1.5, (deck, deck + random.uniform(1.2, 2.2)), trim)
    corners, normals, colours, groups = (np.array(column) for column in zip(*yard.faces, strict=True))
    return Shape(corners, normals, colours, groups)


def _convoy(hull: Hull, voyage: int) -> Shape:
    barge_m = (hull.length_m - PUSHER_M) // hull.barges
    parts = [replace(hull, kind="tug", length_m=PUSHER_M, barges=0)] + [
        replace(hull, seed=hull.seed + 7919 * (voyage + number), kind="cargo", length_m=barge_m, to_stern_m=0, barges=0)
        for number in range(1, hull.barges + 1)
    ]
    shapes, stern, groups = [], -hull.length_m / 2, 0
    for part in parts:
        shape = shape_of(part, voyage)
        corners = shape.corners * (1 - _COUPLING_M / part.length_m, 1, 1) + (stern + part.length_m / 2, 0, 0)
        shapes.append((corners, shape.normals, shape.colours, np.where(shape.groups, shape.groups + groups, 0)))
        stern, groups = stern + part.length_m, groups + shape.groups.max()
    return Shape(*(np.concatenate(column) for column in zip(*shapes, strict=True)))
