import json
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import Json, SiteFile


def check(
    site_file: SiteFile,
    picture: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where the picture goes, as .jpg or .png. Default: riverlens-check.jpg."),
    ] = None,
    listen: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, max=900, help="For AIS. What a running station has heard counts.")
    ] = 10,
    as_json: Json = False,
) -> None:
    """Try every connection and the GPU, name the fix for each failure, and save a picture with AIS drawn on it.

    It works beside a running station, and exits with 1 if a test failed.
    """
    from riverlens.core.site_file import load_site
    from riverlens.daemon.check import checkup

    failed = False
    for finding in checkup.check(load_site(site_file), picture, listen):
        print(json.dumps(finding._asdict()) if as_json else finding.line(), flush=True)
        failed |= finding.status == "failed"
    raise typer.Exit(int(failed))
