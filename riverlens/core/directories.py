"""Listing of the files in a directory that a user names."""

from collections.abc import Iterator
from pathlib import Path


def list_visible_files(directory: Path, _ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the files under `directory`, sorted by path, without hidden ones such as macOS's `._name.jpg`.

    Symbolic links are followed, except those that form a cycle.
    """
    if (resolved_directory := directory.resolve()) in _ancestors:
        return
    for path in sorted(directory.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from list_visible_files(path, _ancestors | {resolved_directory})
        else:
            yield path
