"""A real, small disk: a tmpfs in a mount namespace of its own."""

import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.servers import RIVERLENS


class Disk:
    def __init__(self, mounted_at, holder):
        self.mounted_at = mounted_at
        self.path = Path(f"/proc/{holder}/root{mounted_at}")
        """As the test reaches it. SQLite cannot be opened this way."""
        self.enter = [
            "nsenter",
            f"--target={holder}",
            "--user",
            "--mount",
            "--preserve-credentials",
            f"--wd={Path.cwd()}",
        ]
        self.riverlens = [*self.enter, *RIVERLENS]

    def run(self, *arguments):
        return subprocess.run([*self.riverlens, *map(str, arguments)], capture_output=True, text=True, check=False)

    def fill(self):
        with suppress(OSError), (self.path / "filler").open("ab", buffering=0) as file:
            while True:
                file.write(bytes(65536))

    def free(self):
        (self.path / "filler").unlink()

    def remount(self, how):
        subprocess.run([*self.enter, "mount", "-o", f"remount,bind,{how}", self.mounted_at], check=True)


@contextmanager
def small_disk(folder, megabytes):
    folder.mkdir()
    script = f'mount -t tmpfs -o size={megabytes}m none "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine lets no user mount a tmpfs in a namespace of their own")
        yield Disk(folder, holder.pid)


def fill_disk_on_insert(database, table, condition="true"):
    """Make each matching insert into `table` fail with SQLITE_FULL, until `DROP TRIGGER full`."""
    database.executescript(
        "CREATE TEMP TABLE filler (content BLOB); PRAGMA temp.max_page_count = 10; "
        f"CREATE TEMP TRIGGER full BEFORE INSERT ON {table} WHEN {condition} "
        "BEGIN INSERT INTO filler VALUES (zeroblob(100000)); END"
    )
