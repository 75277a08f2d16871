"""The embedders that a station has adopted: files in its data folder, and a list of them whose last is in use."""

import os
from collections.abc import Sequence
from pathlib import Path

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Models
from riverlens.inference.runtime import Model

_LIST = Path("models/adopted.txt")


def embedder_file(models: Models, data_dir: Path | None) -> Path | None:
    """A site's embedder: the site file's, else the last adopted, else None for the bundled one."""
    if models.embedder or not (data_dir and (files := adopted_files(data_dir))):
        return models.embedder
    if not files[-1].is_file():
        raise RiverlensError(
            f"The adopted embedder {files[-1]} is missing. Restore it, or run `riverlens adopt SITE --back`."
        )
    return files[-1]


def adopted_files(data_dir: Path) -> list[Path]:
    """Oldest first."""
    path = data_dir / _LIST
    names = path.read_text(encoding="utf-8", errors="replace").split() if path.exists() else []
    return [path.parent / name for name in names]


def add_adopted(data_dir: Path, model: Model) -> Path:
    """The copy is on disk before the list names it."""
    copy = (data_dir / _LIST).with_name(f"embedder-{model.id}.onnx")
    _write(copy, model.path.read_bytes())
    _write_list(data_dir, [*(file for file in adopted_files(data_dir) if file != copy), copy])
    return copy


def drop_adopted(data_dir: Path, every: bool) -> Path | None:
    """Takes the last off the list, or all of them, and gives the one that is then last. The files stay."""
    if not (files := adopted_files(data_dir)):
        raise RiverlensError(f"No embedder is adopted in {data_dir}, so there is nothing to go back from.")
    _write_list(data_dir, kept := [] if every else files[:-1])
    return kept[-1] if kept else None


def _write_list(data_dir: Path, files: Sequence[Path]) -> None:
    _write(data_dir / _LIST, "".join(f"{file.name}\n" for file in files).encode())


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with (draft := path.with_name(f".{path.name}.draft")).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
