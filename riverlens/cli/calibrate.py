import dataclasses
import json
import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from riverlens.cli.options import AisLogs, FrameRate, Json, RecordingFolder, SiteFile, Start, Video
from riverlens.core.errors import RiverlensError

if TYPE_CHECKING:
    from riverlens.daemon.calibrate import Calibrated
    from riverlens.ptz.mapping import HeadMapping

log = logging.getLogger(__name__)


def calibrate(
    site_file: SiteFile,
    folder: RecordingFolder = None,
    video: Video = None,
    ais: AisLogs = None,
    start: Start = None,
    fps: FrameRate = None,
    landmarks: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Fixed points: x, y, latitude, longitude and, if any, height_m."),
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="Of the picture in which the landmarks were found.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the values and keep nothing.")] = False,
    only: Annotated[
        Literal["pose", "ptz"] | None, typer.Option(help="Only the global camera's pose, or only the PTZ's mapping.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the global camera's pose, lens and delay, and the PTZ's mapping.

    With no recording and no landmarks, it takes the pose that the station has learned from ships, and moves the PTZ.
    """
    from riverlens.core.site_file import load_site, update_site
    from riverlens.daemon import calibrate
    from riverlens.daemon.calibrate_head import measure_head
    from riverlens.daemon.recording import Recording

    site, recorded, result = load_site(site_file), folder or video or ais, None
    head = None if only == "pose" or landmarks or recorded else site.local_camera
    if landmarks and recorded:
        raise RiverlensError("Give either --landmarks or a recording.")
    if only == "ptz" and not head:
        raise RiverlensError("--only ptz needs a [local_camera] in the site file, and takes no recording or landmarks.")
    if landmarks:
        if not (sides := re.fullmatch(r"([1-9]\d+)[xX×]([1-9]\d+)", size or "")):
            raise RiverlensError("--landmarks needs the size of their picture, such as --size 2560x1440.")
        result = calibrate.from_landmarks(site, landmarks, (int(sides[1]), int(sides[2])))
    elif recorded:
        result = calibrate.from_recording(site, Recording.given(folder, video, ais, start, site.station.zone, fps))
    elif only != "ptz":
        try:
            result = calibrate.from_store(site)
        except RiverlensError as error:
            if not head:
                raise
            log.info("The pose is left as it is. %s", error)
    if result:
        if not dry_run:
            update_site(site_file, "global_camera", result.after)
        _print_pose(result, site_file, not dry_run, as_json)
    if head:
        _print_head(measure_head(site, head, not dry_run, lambda: load_site(site_file)), not dry_run, as_json)


def _print_pose(result: "Calibrated", site_file: Path, written: bool, as_json: bool) -> None:
    if as_json:
        print(json.dumps(dataclasses.asdict(result) | {"written": written}), flush=True)
        return
    print(f"{'':<12} {'before':>11} {'after':>11}")
    for key, value in result.after.items():
        print(f"{key:<12} {result.before[key]:>11} {value:>11}  ± {result.errors[key]:f}".rstrip("0").rstrip("."))
    print(f"From {result.count} {result.source}. Bearings are good to {result.bearing_error_deg}°.")
    print(f"Wrote {site_file}." if written else f"{site_file} is unchanged.", flush=True)


def _print_head(mapping: "HeadMapping", written: bool, as_json: bool) -> None:
    if as_json:
        print(
            json.dumps(
                {"source": "ptz", "after": mapping.figures(), "error_deg": mapping.error_deg, "written": written}
            )
        )
        return
    for key, value in mapping.figures().items():
        print(f"{key:<18} {value:>8}")
    print(f"The local camera's aim is good to {mapping.error_deg:.2f}° on the bank. Ships correct it on the water.")
    print("Kept in the store, where a running station finds it." if written else "It was not kept.")
