"""Ships of known type, with whatever pictures there are: what the type classifier learns from and is scored on."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from riverlens.core.boxes import Array
from riverlens.inference.rules import Classes
from riverlens.inference.type_verdict import NO_MORE_SAID

LOOSE = -1
"""In place of a ship, for a photo of which only the class is known."""
_INLAND_SHARE, _MOST_INLAND_WEIGHT = 0.1, 15.0
"""Stations see rivers, so inland ships are weighted up toward this share of the whole."""


class Pictures(NamedTuple):
    """A value for each picture."""

    maps: Array
    """Its row in the table of maps."""
    ships: Array
    types: Array
    groups: Array
    """Loose photos of one group may show one ship, and are never parted."""

    def where(self, chosen: Array) -> "Pictures":
        return Pictures(*(values[chosen] for values in self))


class Pairs(NamedTuple):
    ships: Array
    maps: Array


@dataclass(frozen=True)
class TypedShips:
    classes: Classes
    measures: Array
    """Ships × 7, NaN where unknown."""
    types: Array
    """Each ship's place among the classes."""
    codes: Array
    """The AIS type code that each declares."""
    inland: Array
    pictures: Pictures
    maps: Array
    """Rows × 256×7×7."""

    def __len__(self) -> int:
        return len(self.types)

    @property
    def complete(self) -> Array:
        return np.isfinite(self.measures[:, :3].sum(1))

    @property
    def untyped(self) -> Array:
        """Inland ships that are `other` only because nobody has set a type. Most are cargo ships."""
        return self.inland & np.isin(self.codes, NO_MORE_SAID)

    def weights(self, balance: float) -> Array:
        """For each ship, with a mean of 1. At a `balance` of 0 a class weighs by its size, and at 1 all weigh alike."""
        weights = np.bincount(self.types)[self.types] ** -float(balance)
        if (lift := _INLAND_SHARE * len(self) / max(self.inland.sum(), 1)) > 1:
            # What is rare at sea says nothing of rivers, so they all weigh alike.
            weights[self.inland] = weights.mean() * min(lift, _MOST_INLAND_WEIGHT)
        return weights / weights.mean()

    def maps_at(self, rows: Array) -> Tensor:
        return torch.from_numpy(self.maps[rows]).float()

    def where(self, ships: Array, groups: Array | None = None) -> "TypedShips":
        """The ships that the mask chooses, with their pictures, and the loose photos of those groups, or all."""
        pictures = self.pictures
        loose = pictures.ships == LOOSE
        wanted = True if groups is None else np.isin(pictures.groups, groups)
        pictures = pictures.where(np.where(loose, wanted, ships[pictures.ships]))
        places = np.append(np.cumsum(ships) - 1, LOOSE)
        return replace(
            self,
            measures=self.measures[ships],
            types=self.types[ships],
            codes=self.codes[ships],
            inland=self.inland[ships],
            pictures=pictures._replace(ships=places[pictures.ships]),
        )

    def split(self, share: float, seed: int) -> tuple["TypedShips", "TypedShips"]:
        """Those to learn from, and `share` of each class to score on. No ship and no photo is on both sides."""
        random, pictures = np.random.default_rng(seed), self.pictures
        pictured = np.isin(np.arange(len(self)), pictures.ships)
        held = _stratified(4 * self.types + 2 * pictured + self.inland, share, random)
        loose = pictures.where(pictures.ships == LOOSE)
        groups, firsts = np.unique(loose.groups, return_index=True)
        held_groups = _stratified(loose.types[firsts], share, random)
        return self.where(~held, groups[~held_groups]), self.where(held, groups[held_groups])

    def pairs(self, random: np.random.Generator) -> Pairs:
        """Each ship with each of its pictures: equation 8.

        A ship with none is lent one loose photo of its class. For a class with none it is any, which tells nothing.
        """
        own, loose = (
            self.pictures.where(side) for side in (self.pictures.ships != LOOSE, self.pictures.ships == LOOSE)
        )
        bare = np.setdiff1d(np.arange(len(self) if len(loose.maps) else 0), own.ships)
        lent = np.zeros(len(bare), int)
        for kind in np.unique(self.types[bare]):
            takers, pool = self.types[bare] == kind, loose.maps[loose.types == kind]
            lent[takers] = random.choice(pool if len(pool) else loose.maps, takers.sum())
        return Pairs(np.append(own.ships, bare), np.append(own.maps, lent))

    def vessel_centred(self) -> "TypedShips":
        """With the mean of each ship's maps in place of its pictures: equation 9."""
        pictures = self.pictures
        if len(ships := np.unique(own := pictures.ships[pictures.ships != LOOSE])) == len(own):
            return self
        loose = pictures.where(pictures.ships == LOOSE)
        means = np.array([self.maps[pictures.maps[pictures.ships == ship]].mean(0, np.float32) for ship in ships])
        columns = (ships, loose.ships), (self.types[ships], loose.types), (ships, loose.groups)
        maps = np.concatenate([means.astype(self.maps.dtype), self.maps[loose.maps]])
        return replace(self, pictures=Pictures(np.arange(len(maps)), *map(np.concatenate, columns)), maps=maps)


def _stratified(strata: Array, share: float, random: np.random.Generator) -> Array:
    """A mask of that share of each stratum. One member of each stays out of it."""
    held = np.zeros(len(strata), bool)
    for stratum in np.unique(strata):
        members = random.permutation(np.flatnonzero(strata == stratum))
        held[members[: min(round(share * len(members)), len(members) - 1)]] = True
    return held
