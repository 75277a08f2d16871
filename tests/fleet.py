"""Made-up ships whose types follow from their sizes and pictures in known ways."""

import numpy as np

from riverlens.core.reports import TYPE_CODES
from riverlens.models.typed_ships import LOOSE, Pictures, TypedShips

CLASSES = {label: TYPE_CODES[label] for label in ("cargo", "tanker", "tug")}
CODES = np.array([70, 84, 52])


def sizes(types, random):
    """Tugs are short. Cargo ships and tankers are alike."""
    length = np.where(types == 2, random.integers(20, 30, len(types)), random.integers(80, 110, len(types)))
    beam, stern = np.where(types == 2, 8, 11), random.integers(8, 14, len(types))
    draught = random.uniform(2, 3, len(types)).round(1)
    return np.column_stack([length, beam, draught, length - stern, stern, beam - 4, 0 * beam + 4]).astype(np.float32)


def maps(types, random):
    marks = np.random.default_rng(0).normal(size=(3, 256, 1, 1))
    noise = random.normal(size=(len(types), 256, 1, 1)) + random.normal(size=(len(types), 256, 7, 7))
    return (marks[types] + noise).astype(np.float16)


def fleet(count=90, pictures=0, loose=False, seed=1):
    random, types = np.random.default_rng(seed), np.arange(count) % 3
    owners = np.repeat(np.arange(count), pictures)
    shots = Pictures(np.arange(len(owners)), 0 * owners + LOOSE if loose else owners, types[owners], owners)
    inland = np.zeros(count, bool)
    return TypedShips(CLASSES, sizes(types, random), types, CODES[types], inland, shots, maps(types[owners], random))


def table(ships, path):
    rows = (
        f"{226000000 + number},{code},{bow:g},{stern:g},{port:g},{starboard:g},{draught:g}"
        for number, (code, (_, _, draught, bow, stern, port, starboard)) in enumerate(
            zip(ships.codes, ships.measures, strict=True)
        )
    )
    path.write_text("\n".join(["mmsi,ship_type,to_bow,to_stern,to_port,to_starboard,draught", *rows, ""]))
    return path
