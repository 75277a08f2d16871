import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import Json, SiteFile


def dataset(
    site_file: SiteFile,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="It must not exist yet.")],
    as_json: Json = False,
) -> None:
    """Export the close-ups that AIS has labelled, for training and scoring."""
    from riverlens.core.site_file import load_site
    from riverlens.store.dataset import export_dataset

    site = load_site(site_file)
    for tally in map(asdict, export_dataset(site.station.data_dir, folder, site.store.min_free_gb * 1e9)):
        print(
            json.dumps(tally)
            if as_json
            else "{split:<8} {images} close-ups from {passages} passages of {ships} ships".format(**tally)
        )
