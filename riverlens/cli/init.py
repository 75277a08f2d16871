import logging
from pathlib import Path
from typing import Annotated

import typer

from riverlens.core.errors import RiverlensError

log = logging.getLogger(__name__)


def init(
    path: Annotated[Path, typer.Argument(metavar="[SITE]", help="The file to write.")] = Path("site.toml"),
    station: Annotated[str, typer.Option("--id", help="The station's id.")] = "river",
    url: Annotated[str, typer.Option(help="The global camera's stream.")] = "rtsp://192.0.2.10/Streaming/Channels/101",
    fvessel: Annotated[Path | None, typer.Option(metavar="DIR", help="Take the pose from this FVessel clip.")] = None,
) -> None:
    """Write a commented site file."""
    from riverlens.core.site_file import write_site
    from riverlens.daemon.recording import fvessel_camera

    if path.exists():
        raise RiverlensError(f"{path} exists. Give another name, or delete it first.")
    zone, camera = ("Asia/Shanghai", fvessel_camera(fvessel)) if fvessel else (None, {})
    write_site(path, {"station": {"id": station, "timezone": zone}, "global_camera": {"url": url, **camera}})
    log.info(
        "Wrote %s. %s",
        path,
        f"Next: riverlens replay {path} {fvessel}" if fvessel else f"Edit it, then: riverlens run {path}",
    )
