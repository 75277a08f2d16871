"""Writes `expected.json.xz` and `interface.txt` from what the installed release reads; see README.md."""

import json
import lzma
import tempfile
from pathlib import Path

from tests.postgres import Postgres
from tests.released.interface import list_command_names, list_event_names
from tests.released.readers import DIRECTORY, read_backup, read_hub, read_store


def write_expected():
    with tempfile.TemporaryDirectory() as name, Postgres() as postgres:
        store, station_names = read_store(Path(name, "store"))
        hub, hub_names = read_hub(Path(name, "hub"), postgres.url())
        expected = {"store": store, "backup": read_backup(Path(name, "backup")), "hub": hub}
    (DIRECTORY / "expected.json.xz").write_bytes(lzma.compress(json.dumps(expected, indent=1).encode()))
    event_names = list_event_names(json.loads(Path("docs/events.schema.json").read_text()))
    names = {*list_command_names(), *event_names, *station_names, *hub_names}
    (DIRECTORY / "interface.txt").write_text("".join(f"{name}\n" for name in sorted(names)))


if __name__ == "__main__":
    write_expected()
