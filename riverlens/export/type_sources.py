"""Ships of known type from vessel tables, AIS logs and stations, and photos from folders."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from pathlib import Path
from typing import NamedTuple

import numpy as np

from riverlens.ais.logs import Logs
from riverlens.ais.vessel_csv import read_vessels
from riverlens.core.boxes import Array, Image
from riverlens.core.errors import RiverlensError
from riverlens.core.reports import TYPE_CODES, Particulars
from riverlens.core.site_file import load_site
from riverlens.inference.classifier import measures_array
from riverlens.inference.embedder import Embedder
from riverlens.inference.rules import Classes, declared_label
from riverlens.inference.yolo_folder import PICTURE_SUFFIXES
from riverlens.models.fgsr import PART_WIDTH, TYPE_MAP_SIDE
from riverlens.models.typed_ships import LOOSE, Pictures, TypedShips
from riverlens.store.dataset import heard_ships
from riverlens.video.frames import read_image

log = logging.getLogger(__name__)

LEAST_SHIPS = 5
"""Of a class."""
_PICTURES_A_SHIP = 8
_NEIGHBOURS = 10
"""So many photos in a row of names may show one ship."""
_CLASS = re.compile(r"\s*([^\W\d_][\w -]{0,30}?)\s*=\s*(\d{1,3}(-\d{1,3})?(\s*,\s*\d{1,3}(-\d{1,3})?)*)\s*")


def classes_from(options: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Each option, such as `fishing=30`, takes those codes from the usual classes."""
    owners = {code: label for label, codes in TYPE_CODES.items() for code in codes}
    for option in options:
        if not (match := _CLASS.fullmatch(option)) or match[1].lower() == "unknown":
            raise RiverlensError(
                f"--class {option!r} is not a label with AIS type codes. Write it as fishing=30 or pleasure=36-37,40. "
                "The label cannot be `unknown`."
            )
        for part in match[2].split(","):
            ends = sorted(map(int, part.split("-")))
            owners |= dict.fromkeys(range(ends[0], ends[-1] + 1), match[1].lower())
    labels = dict.fromkeys([*TYPE_CODES, *owners.values()])
    classes = {label: tuple(sorted(code for code in owners if owners[code] == label)) for label in labels}
    return {label: codes for label, codes in classes.items() if codes}


class LoosePhoto(NamedTuple):
    """One of which only the class is known."""

    label: str
    group: str
    type_map: Array


@dataclass
class Gathered:
    """By MMSI. A later source's fields replace an earlier one's."""

    ships: dict[int, Particulars] = field(default_factory=dict)
    inland: set[int] = field(default_factory=set)
    pictures: defaultdict[int, list[Path]] = field(default_factory=lambda: defaultdict(list))

    def add(self, mmsi: int, ship: Particulars, inland: bool = False) -> None:
        self.ships[mmsi] = self.ships[mmsi].updated(ship) if mmsi in self.ships else ship
        if inland or ship.is_inland:
            self.inland.add(mmsi)


def gather(sources: Sequence[Path], pictures: bool = True) -> Gathered:
    """By its name, each is a vessel table (.csv), a site file (.toml) or an AIS log."""
    found = Gathered()
    for source in sources:
        if source.suffix.lower() == ".csv":
            for vessel in read_vessels(source):
                found.add(*vessel)
        elif source.suffix.lower() == ".toml":
            for mmsi, ship, close_ups in heard_ships(load_site(source).station.data_dir, _PICTURES_A_SHIP):
                found.add(mmsi, ship, inland=True)
                found.pictures[mmsi] += close_ups * pictures
        else:
            for _, report in Logs([source], UTC):
                if report and report.particulars:
                    found.add(report.mmsi, report.particulars)
    return found


def folder_photos(folder: Path, classes: Classes, embedder: Embedder) -> Iterator[LoosePhoto]:
    """From a subfolder of crops for each class."""
    subfolders = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__")))
    if strays := [path.name for path in subfolders if path.name.lower() not in classes]:
        raise RiverlensError(f"{folder / strays[0]} is named after no class. The classes are {', '.join(classes)}.")
    files = [
        (subfolder.name.lower(), f"{subfolder.name} {place // _NEIGHBOURS}", path)
        for subfolder in subfolders
        for place, path in enumerate(sorted(subfolder.rglob("[!.]*")))
        if path.suffix.lower() in PICTURE_SUFFIXES
    ]
    if not files:
        raise RiverlensError(f"{folder} has no photos. Put them in a subfolder for each class, such as cargo.")
    log.info("Looking at %d photos.", len(files))
    seen = zip(files, embedder.embed_all(read_image(path) for _, _, path in files), strict=True)
    return (LoosePhoto(label, group, looks.type_map.astype(np.float16)) for (label, group, _), looks in seen)


def map_of(crop: Image, embedder: Embedder) -> Array:
    return embedder.embed(crop).type_map.astype(np.float16)


def read_ships(
    found: Gathered, photos: Path | None, classes: Classes, embedder: Embedder, least: int = LEAST_SHIPS
) -> TypedShips:
    return typed_ships(found, classes, embedder, folder_photos(photos, classes, embedder) if photos else (), least)


def typed_ships(
    found: Gathered, classes: Classes, embedder: Embedder, photos: Iterable[LoosePhoto] = (), least: int = LEAST_SHIPS
) -> TypedShips:
    """Those with a declared type and a length, of the classes that have `least` of them."""
    labels = {mmsi: declared_label(classes, ship.ship_type) for mmsi, ship in found.ships.items() if ship.length_m}
    classes = _filled(classes, labels, least)
    mmsis, names = sorted(mmsi for mmsi, label in labels.items() if label in classes), list(classes)
    types = np.array([names.index(labels[mmsi] or "") for mmsi in mmsis])
    own = [(place, path) for place, mmsi in enumerate(mmsis) for path in found.pictures.get(mmsi, ())]
    photos = [photo for photo in photos if photo.label in classes]
    log.info("%d of %d ships can be used, with %d pictures of their own.", len(mmsis), len(found.ships), len(own))
    groups = {group: len(mmsis) + place for place, group in enumerate(dict.fromkeys(photo.group for photo in photos))}
    rows = [(place, types[place], place) for place, _ in own]
    rows += [(LOOSE, names.index(photo.label), groups[photo.group]) for photo in photos]
    maps = [*(map_of(read_image(path), embedder) for _, path in own), *(photo.type_map for photo in photos)]
    return TypedShips(
        classes,
        measures_array([found.ships[mmsi] for mmsi in mmsis]),
        types,
        np.array([found.ships[mmsi].ship_type for mmsi in mmsis]),
        np.array([mmsi in found.inland for mmsi in mmsis]),
        Pictures(np.arange(len(rows)), *np.array(rows, int).reshape(-1, 3).T),
        np.array(maps, np.float16).reshape(-1, PART_WIDTH, TYPE_MAP_SIDE, TYPE_MAP_SIDE),
    )


def _filled(classes: Classes, labels: Mapping[int, str | None], least: int) -> Classes:
    counts = Counter(labels.values())
    tally = ", ".join(f"{counts[label]} {label}" for label in classes)
    filled = {label: codes for label, codes in classes.items() if counts[label] >= least}
    if len(filled) < 2 or counts.keys().isdisjoint(filled):
        raise RiverlensError(
            f"The ships with a declared type and a length are {tally}. "
            f"Training needs {LEAST_SHIPS} in each of two classes, so add sources. "
            "A vessel table gives the AIS type code, such as 70, in a column named ship_type."
        )
    log.info("The ships with a declared type and a length are %s.", tally)
    if left_out := [label for label in classes if label not in filled]:
        log.warning("With under %d ships, these classes are left out: %s.", least, ", ".join(left_out))
    return filled
