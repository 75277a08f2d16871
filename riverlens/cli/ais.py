import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import Json

log = logging.getLogger(__name__)


def ais(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="NMEA logs, decoded CSV or JSON, or directories or archives of them."),
    ],
    timezone: Annotated[str, typer.Option(help="The zone of stamps that name none.")] = "UTC",
    as_json: Json = False,
) -> None:
    """Print the reports of ships in AIS logs."""
    from pydantic_core import to_json

    from riverlens.ais.logs import Logs
    from riverlens.core.clock import zone_named

    logs = Logs(paths, zone_named(timezone))
    rows = (report.row() for _, report in logs if report)
    sys.stdout.writelines(f"{to_json(row).decode() if as_json else _worded(row)}\n" for row in rows)
    sys.stdout.flush()
    log.info("%s.", logs.tally)
    if problem := logs.stamp_problem():
        log.warning("%s", problem)
    if problem := logs.zone_problem():
        log.warning("%s Give the log's zone with --timezone.", problem)
    for warning in logs.get_warnings():
        log.warning("%s", warning)


def _worded(row: dict[str, object]) -> str:
    known = ((key, value) for key, value in row.items() if value is not None)
    return "  ".join(f"{value}" if key in ("time", "mmsi") else f"{key}={value}" for key, value in known)
