"""What the store and the gallery share about a picture's vector."""

from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Array

PICTURES_PER_VESSEL = 30
"""A vessel's latest are searched, so that a ferry cannot crowd out every rival."""


class Filed(NamedTuple):
    """A close-up that is filed under a vessel."""

    image: str
    passage: str
    signs: bytes | None
    """Of its vector from the model in use; None if that model has not embedded it."""


def signs(vector: Array) -> bytes:
    """A bit for each value. The share of bits in which two vectors differ estimates the angle between them."""
    return np.packbits(vector > 0).tobytes()
