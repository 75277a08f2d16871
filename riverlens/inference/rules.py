"""The type classifier's rules, as its ONNX file carries them."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from pydantic import BaseModel, Field

from riverlens.core.boxes import Array
from riverlens.core.reports import MEASURES
from riverlens.inference.model_file import ID_PATTERN

RULES_KEY = "riverlens.rules"

type Classes = Mapping[str, Sequence[int]]
"""By label, the AIS type codes that declare it."""

RATIOS = ("length/beam", "beam/draught", "length/draught", "to_stern/length", "to_port/beam")
QUANTITIES = (*MEASURES, *RATIOS)
"""What a rule can compare. A tree needs many steps to follow a proportion that one ratio states."""
TERMS = [[(*MEASURES, "1").index(name) for name in f"{quantity}/1".split("/")[:2]] for quantity in QUANTITIES]
"""Each quantity's numerator and denominator, among the measures and then a 1."""


def quantities_of(measures: Array) -> Array:
    """From ships × 7 to ships × 12. NaN is unknown in both."""
    terms = np.column_stack([measures, np.ones(len(measures), measures.dtype)])[:, TERMS]
    return terms[..., 0] / terms[..., 1]


def rounded(threshold: float) -> float:
    """Short enough to read, and fine enough to lie between two whole metres."""
    return float(f"{threshold:.{3 if threshold < 100 else 4}g}")


def declared_label(classes: Classes, code: int | None) -> str | None:
    return next((label for label, codes in classes.items() if code in codes), None)


class Comparison(BaseModel, frozen=True):
    quantity: str
    above: bool
    value: float

    @cached_property
    def column(self) -> int:
        return QUANTITIES.index(self.quantity)

    @cached_property
    def text(self) -> str:
        return f"{self.quantity} {'>' if self.above else '<='} {self.value:g}"

    def words(self, quantities: Sequence[float] | None) -> str:
        """A fuzzy comparison can count although the ship misses it, and then this says so."""
        if quantities is None or ((value := quantities[self.column]) > self.value) == self.above:
            return self.text
        return f"{self.text} (not met: {value:.4g})"


class Condition(BaseModel, frozen=True):
    """A path from a tree's root to a leaf. A label's rule holds when any of its conditions does."""

    label: str
    comparisons: tuple[Comparison, ...]

    def words(self, quantities: Sequence[float] | None = None) -> str:
        """With a ship's quantities, as it applies to that ship."""
        return " and ".join([comparison.words(quantities) for comparison in self.comparisons])


class Rulebook(BaseModel, frozen=True):
    classes: dict[str, tuple[int, ...]]
    conditions: tuple[Condition, ...]
    orness: float
    """The paper's r."""
    embedder: str = Field(default="", pattern=f"^({ID_PATTERN})?$")
    """The id of the embedder whose maps it reads."""
    real_pairs: bool = False
    """Whether it learned from pictures of the very ships whose AIS fields it was given."""
