"""A learned calibration for the simulated bank, for tests whose first ship must join the gallery."""

import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from riverlens.store.store import Store
from tests.scene import TEACHERS, Scene, river_of


@cache
def learn_trusted_calibration():
    """Return the value of the store's `calibration` key after two AIS ships."""
    with tempfile.TemporaryDirectory() as directory:
        assert Scene(Path(directory), river_of(*TEACHERS)).run().calibration.trusted
        with closing(Store(Path(directory))) as store:
            return store.recall("calibration")
