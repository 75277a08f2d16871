"""The parts of an embedder's vector, and the choices of them in table 5 of the FGSR paper."""

import numpy as np

from riverlens.core.boxes import Array
from riverlens.core.errors import RiverlensError
from riverlens.inference.embedder import Embedder

PARTS_KEY = "riverlens.parts"
"""In the ONNX metadata: each part's name, in order, with commas between."""
_PART_WIDTH = 256
_GLOBALS, _STRIPES = ("global", "horizontal_global", "vertical_global"), ("horizontal", "vertical")
_CHOICES = {**{name: (name,) for name in (*_GLOBALS, *_STRIPES)}, "globals": _GLOBALS, "stripes": _STRIPES}


def part_columns(embedder: Embedder) -> dict[str, Array]:
    """The vector's columns for each choice, less those that this model lacks or that would repeat another."""
    model = embedder.model
    if PARTS_KEY not in model.metadata:
        raise RiverlensError(f"{model.path} does not name its parts. Export it again, or leave out --parts.")
    names = [name.strip() for name in model.metadata[PARTS_KEY].split(",")]
    owners, values = np.repeat(names, _PART_WIDTH), len(embedder.embed(np.zeros((1, 1, 3), np.uint8)).vector)
    if len(owners) != values or not set(names) <= {*_GLOBALS, *_STRIPES}:
        raise RiverlensError(
            f"{model.path} gives {values} values, which are not the parts {', '.join(names)}. Export it again: "
            f"each {_PART_WIDTH} values need one name of {', '.join((*_GLOBALS, *_STRIPES))}."
        )
    seen, columns = [set(), set(names)], {}
    for title, choice in _CHOICES.items():
        if (present := set(choice) & set(names)) not in seen:
            seen.append(present)
            columns[title] = np.flatnonzero(np.isin(owners, choice))
    return columns
