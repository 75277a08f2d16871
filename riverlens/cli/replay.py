from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import AisLogs, FrameRate, Json, RecordingFolder, SiteFile, Start, Video


def replay(
    site_file: SiteFile,
    folder: RecordingFolder = None,
    video: Video = None,
    ais: AisLogs = None,
    start: Start = None,
    fps: FrameRate = None,
    local_video: Annotated[
        Path | None, typer.Option(help="The local camera's video, begun at the same moment.")
    ] = None,
    local_fps: Annotated[float | None, typer.Option(metavar="RATE", help="--fps for --local-video.")] = None,
    tracks: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Write each ship's box in each analysed frame.")
    ] = None,
    publish: Annotated[bool, typer.Option("--publish", help="Publish as <station>-replay.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Add the passages and close-ups to the site's store.")] = False,
    as_json: Json = False,
) -> None:
    """Run the station on recordings, as fast as it can."""
    from riverlens.cli.printing import event_printer
    from riverlens.core.site_file import load_site
    from riverlens.daemon import replay
    from riverlens.daemon.recording import Recording

    site = load_site(site_file)
    recording = Recording.given(folder, video, ais, start, site.station.zone, fps)
    replay.replay(
        site,
        recording,
        event_printer(as_json, site.station.zone),
        local_video=local_video,
        local_fps=local_fps,
        tracks=tracks,
        publish=publish,
        keep=keep,
    )
