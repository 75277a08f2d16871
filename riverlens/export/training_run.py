"""What the `train` commands share: a folder of work in progress, checkpoints, and going on after a stop."""

import logging
import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import torch

from riverlens.core.errors import RiverlensError
from riverlens.export import checkpoints

log = logging.getLogger(__name__)

_SAVE_EVERY_S = 30


class Learner(Protocol):
    step: int
    steps: int
    device: str

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> None: ...


def check_free(out: Path) -> None:
    if out.suffix != ".onnx":
        raise RiverlensError(f"--out must end in .onnx, and {out} does not.")
    if out.exists():
        raise RiverlensError(f"{out} exists. Remove it, or give another name with --out.")


@contextmanager
def checkpoint_for(out: Path, stop: threading.Event) -> Iterator[Path]:
    """In a folder beside `out`, which stays only if the run ends early with some progress."""
    work = out.with_name(f"{out.name}.training").absolute()
    checkpoint = work / "checkpoint.pt"
    work.mkdir(parents=True, exist_ok=True)
    # Both would otherwise make folders of their own in the user's home and in the temporary folder.
    os.environ.update(YOLO_CONFIG_DIR=str(work), TORCHINDUCTOR_CACHE_DIR=str(work))
    try:
        yield checkpoint
        checkpoint.unlink(missing_ok=True)
    finally:
        if not checkpoint.exists():
            shutil.rmtree(work)
        elif stop.is_set():
            log.info("The progress is kept in %s. The same command goes on from there.", work)


def resume(checkpoint: Path, settings: dict[str, Any], learner: Learner) -> dict[str, Any]:
    """Returns all that the checkpoint holds. `settings` are by the option that gives them."""
    with checkpoints.reading(checkpoint, "this training") as saved:
        changed = [name for name, value in settings.items() if saved["settings"][name] != value]
    if changed:
        raise RiverlensError(
            f"An unfinished run had another {' and '.join(changed)}. "
            f"Repeat its command, or remove {checkpoint.parent} to begin again."
        )
    learner.restore(saved)
    log.info("Going on from step %d.", learner.step)
    return saved


def follow(
    learner: Learner, steps: Iterator[float], checkpoint: Path, plan: dict[str, Any], stop: threading.Event
) -> None:
    """Takes the steps, each of which gives its loss. Once `stop` is set, it saves and raises KeyboardInterrupt."""
    log.info("Training on the %s.", "GPU" if learner.device == "cuda" else "CPU")
    losses, since = [], time.monotonic()
    for loss in steps:
        losses.append(loss)
        stopping, spent_s, steps_left = stop.is_set(), time.monotonic() - since, learner.steps - learner.step
        if stopping or spent_s >= _SAVE_EVERY_S or not steps_left:
            torch.save(learner.state() | plan, draft := checkpoint.with_suffix(".part"))
            draft.replace(checkpoint)
            mean_loss, left_s = sum(losses) / len(losses), steps_left * spent_s / len(losses)
            log.info("Step %d of %d: loss %.2f, %.0f s left.", learner.step, learner.steps, mean_loss, left_s)
            losses, since = [], time.monotonic()
        if stopping:
            raise KeyboardInterrupt
