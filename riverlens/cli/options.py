"""Arguments that several commands take."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from riverlens.core.errors import RiverlensError

SiteFile = Annotated[Path, typer.Argument(metavar="SITE", help="The site file.", show_default=False)]
Images = Annotated[
    list[Path], typer.Argument(metavar="IMAGE...", help="Image files, or directories of them.", show_default=False)
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
ModelFile = Annotated[
    Path | None, typer.Option("--model", help="An ONNX file from `riverlens export`, in place of the bundled one.")
]
SearchWidth = Annotated[
    int, typer.Option("--width", min=320, max=2560, help="A wider image is searched at this width.")
]
BackendName = Annotated[Literal["auto", "tensorrt", "cuda", "onnxruntime"], typer.Option("--backend")]
Start = Annotated[
    str | None, typer.Option(metavar="TIME", help="When the video begins, such as 2022-06-04T12:05:12+08:00.")
]
FrameRate = Annotated[
    float | None, typer.Option("--fps", metavar="RATE", help="The video's frames per second, if it states none.")
]
RecordingFolder = Annotated[
    Path | None, typer.Argument(metavar="[DIR]", help="A folder from `riverlens record`, or an FVessel clip's.")
]
Video = Annotated[Path | None, typer.Option("--video", help="The global camera's video.")]
AisLogs = Annotated[
    list[Path] | None,
    typer.Option("--ais", help="An NMEA, CSV or JSON log, or a directory or archive of them. May be repeated."),
]


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around imports that need it."""
    try:
        yield
    except ImportError as error:
        raise RiverlensError(f"This needs {error.name}. In the checkout, run: pip install '.[{extra}]'") from None


def stop_on_signal() -> threading.Event:
    """Set by Ctrl-C or SIGTERM."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
