import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import Json, SiteFile

log = logging.getLogger(__name__)


def search(
    site_file: SiteFile,
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="A crop of one ship.")],
    top: Annotated[int, typer.Option(min=1, help="How many ships to list.")] = 5,
    draw: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the crop, its occlusion map and the matches: JPEG or PNG.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the known ships that look most like a picture."""
    from riverlens.core.site_file import load_site
    from riverlens.daemon.lineup import check_name, save_lineup
    from riverlens.daemon.lookup import look_up
    from riverlens.inference.adopted import embedder_file
    from riverlens.inference.embedder import Embedder
    from riverlens.video.frames import read_image

    if draw:
        check_name(draw)
    site, crop = load_site(site_file), read_image(image)
    embedder = Embedder(embedder_file(site.models, site.station.data_dir), site.models.backend)
    looks = embedder.embed(crop)
    matches = look_up(site.station.data_dir, embedder, looks.vector, top)
    if draw:
        save_lineup(draw, crop, looks.occlusion, matches)
    for match in matches:
        print(
            json.dumps(match.ship.model_dump() | {"image": str(match.image)})
            if as_json
            else f"{match.ship.likeness:.2f}  {match.label:<31}  {match.image}"
        )
    if not matches:
        log.info("The gallery has no ship yet. One joins it when its passage ends linked to AIS.")
