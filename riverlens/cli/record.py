from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import SiteFile, stop_on_signal


def record(
    site_file: SiteFile,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    seconds: Annotated[float | None, typer.Option(min=1, help="Stop after this long.")] = None,
) -> None:
    """Save both cameras' streams, without re-encoding, with AIS, the head's positions and the calibration."""
    from riverlens.core.site_file import load_site
    from riverlens.daemon import recorder

    recorder.record(load_site(site_file), folder, seconds, stop_on_signal(), lambda: load_site(site_file))
