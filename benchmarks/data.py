"""Where the real captures are."""

import os
from pathlib import Path


def data_folder() -> Path | None:
    if not (name := os.environ.get("RIVERLENS_DATA")):
        print("RIVERLENS_DATA is not set, so the figures on real data and the peers are left out.")
        return None
    if not Path(name).is_dir():
        raise SystemExit(f"RIVERLENS_DATA is {name}, which is not a folder.")
    return Path(name).resolve()
