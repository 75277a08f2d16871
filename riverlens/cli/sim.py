import dataclasses
import json
import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from riverlens.cli.options import Json, Start, stop_on_signal

log = logging.getLogger(__name__)


_SERVED_SHIPS, _SAVED_SHIPS = 500, 6


def sim(
    recording: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Serve this recording or FVessel clip, over and over.")
    ] = None,
    start: Start = None,
    folder: Annotated[Path, typer.Option("--dir", help="Where the site file and the truth go.")] = Path(
        "riverlens-sim"
    ),
    mqtt: Annotated[str | None, typer.Option(metavar="URL", help="A broker for the site file.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other ships.")] = 1,
    ships: Annotated[
        int | None, typer.Option(min=1, max=1000, help="How many pass. Default: 500, or 6 with --save.")
    ] = None,
    save: Annotated[
        bool, typer.Option("--save", help="Write the river to --dir as a recording, instead of serving it.")
    ] = False,
    score: Annotated[
        bool, typer.Option("--score", help="Score the store in --dir against the truth, instead of serving.")
    ] = False,
    log_files: Annotated[
        list[Path] | None,
        typer.Option("--ais", help="Sail the ships of this AIS log from the Seine at Vernon. May be repeated."),
    ] = None,
    bank: Annotated[Literal["across", "oblique"], typer.Option(help="With --ais: where the camera stands.")] = "across",
    gap: Annotated[float, typer.Option(metavar="SECONDS", min=10, max=3600, help="Between ships, on average.")] = 45.0,
    cutouts: Annotated[
        Path | None, typer.Option(metavar="ZIP", help="Photos of ships on transparent ground, in place of drawn hulls.")
    ] = None,
    quirks: Annotated[
        list[str] | None,
        typer.Option("--quirk", metavar="NAME", help="Give the PTZ this quirk, and no mapping. May be repeated."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Serve a simulated river as RTSP, ONVIF and NMEA, and write a site file for it."""
    from riverlens.core.clock import now
    from riverlens.sim.logged import BANKS, ZONE, overlaid, read_transits
    from riverlens.sim.river import River, usual_roles
    from riverlens.sim.save import save_river
    from riverlens.sim.score import score_folder
    from riverlens.sim.serve import serve_recording, serve_river

    def river(count: int, first_abeam_s: float) -> River:
        if log_files:
            transits = read_transits(log_files, ZONE, BANKS[bank])
            traffic = overlaid(transits, BANKS[bank], seed, round(now()), count, gap)
        else:
            traffic = River.with_traffic(seed, round(now()), usual_roles(seed, count), gap, first_abeam_s)
        return traffic.with_cutouts(cutouts) if cutouts else traffic

    if score:
        result = score_folder(folder)
        print(json.dumps(dataclasses.asdict(result)) if as_json else result)
    elif recording:
        serve_recording(folder, recording, start, mqtt, quirks or (), stop_on_signal())
    elif save:
        save_river(river(ships or _SAVED_SHIPS, 40), folder)
        log.info("Saved. Next: riverlens replay %s %s --keep", folder / "site.toml", folder)
    else:
        serve_river(folder, river(ships or _SERVED_SHIPS, 55), mqtt, quirks or (), stop_on_signal())
