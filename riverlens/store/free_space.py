"""Keeps a command that writes bulk data above the floor, below which a station on the same disk deletes its images."""

import shutil
from pathlib import Path

from riverlens.core.errors import RiverlensError
from riverlens.store.files import in_units

_FLOOR_FACTOR = 1.02
"""The station starts to delete images 1% above its floor."""
_MARGIN_BYTES = 50_000_000
"""For what is written between two checks, and for closing the files."""


def require_free_space(directory: Path, floor_bytes: float, consequence: str, required_bytes: int = 0) -> None:
    """Raise `RiverlensError`, with the sentence `consequence`, unless `required_bytes` fit above `floor_bytes`."""
    free_bytes = shutil.disk_usage(directory).free
    minimum_bytes = _FLOOR_FACTOR * floor_bytes + _MARGIN_BYTES + required_bytes
    if free_bytes < minimum_bytes:
        raise RiverlensError(
            f"The disk of {directory} has {in_units(free_bytes)} free, and needs {in_units(minimum_bytes)} to stay "
            f"above store.min_free_gb. {consequence} Free some space, or use another disk."
        )
