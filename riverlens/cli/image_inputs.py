"""The image files and directories that `detect`, `classify` and `embed` are given."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from riverlens.core.boxes import Image
from riverlens.core.directories import list_visible_files
from riverlens.core.errors import RiverlensError
from riverlens.inference.yolo_folder import PICTURE_SUFFIXES
from riverlens.video.frames import read_image

log = logging.getLogger(__name__)


class ImageInputs:
    """Expands directories, and defers the errors of unreadable files so that the other files are still processed."""

    def __init__(self, arguments: Sequence[Path], output_directory: Path | None = None) -> None:
        """Where `output_directory` is inside a directory in `arguments`, its files are not inputs."""
        self.paths = [
            path
            for argument in arguments
            for path in (_list_images(argument, output_directory) if argument.is_dir() else [argument])
        ]
        self.read_paths: list[Path] = []
        """The paths that `read_images` has yielded."""
        self._error_messages: list[str] = []

    def read_images(self) -> Iterator[tuple[Path, Image]]:
        """Yield each readable image, rotated as its EXIF orientation says."""
        for path in self.paths:
            try:
                image = read_image(path)
            except RiverlensError as error:
                self._error_messages.append(str(error))
            except OSError as error:
                self._error_messages.append(f"{path}: {error.strerror}. Check the path.")
            else:
                self.read_paths.append(path)
                yield path, image

    def raise_deferred_errors(self, outcome: str = "") -> None:
        """Raise one error with a line for each file that `read_images` skipped. `outcome` replaces the count."""
        if self._error_messages:
            outcome = outcome or f"Processed {len(self.read_paths)} of {len(self.paths)} images."
            summary = f" {outcome}" if self.read_paths else ""
            raise RiverlensError("\n".join(self._error_messages) + summary)


def _list_images(directory: Path, output_directory: Path | None) -> list[Path]:
    files = list(list_visible_files(directory))
    if output_directory and directory.resolve() in (resolved_output := output_directory.resolve()).parents:
        files = [path for path in files if resolved_output not in path.parent.resolve().joinpath(path.name).parents]
    images = [path for path in files if path.suffix.lower() in PICTURE_SUFFIXES]
    if not images:
        raise RiverlensError(f"{directory} contains no image. Give JPEG, PNG, WebP, TIFF or BMP files.")
    if other_suffixes := {path.suffix.lower() or path.name for path in files}.difference(PICTURE_SUFFIXES):
        log.info("%s: ignored files that end in %s.", directory, ", ".join(sorted(other_suffixes)[:10]))
    return images
