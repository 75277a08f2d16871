from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import Json, SiteFile


def restore(
    site_file: SiteFile,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder from `riverlens backup`.")],
    to: Annotated[Path | None, typer.Option(metavar="DATA_DIR", help="In place of station.data_dir.")] = None,
    as_json: Json = False,
) -> None:
    """Go back to a backup, even while the station runs. The store that was there is kept aside."""
    from riverlens.core.clock import local, parse_time
    from riverlens.core.site_file import load_site
    from riverlens.store import restore

    site = load_site(site_file)
    data_dir, station = (to, None) if to else (site.station.data_dir, site.station.id)
    done = restore.restore(folder, data_dir, site.store.min_free_gb * 1e9, station, site.station.data_dir)
    made = local(parse_time(done.backup_time), site.station.zone)
    print(done.to_json() if as_json else f"{done.data_dir} has the {done.passages} passages of the backup of {made}.")
    if done.repeated_deletions and not as_json:
        print(f"Vessels that were deleted since then, and stay deleted: {done.repeated_deletions}.")
    if done.kept_in and not as_json:
        print(f"The store that was there is in {done.kept_in}. Delete that when you no longer need it.")
