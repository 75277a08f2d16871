import json
import tempfile
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import BackendName, Json, RecordingFolder


def selftest(
    site_file: Annotated[
        Path | None, typer.Argument(metavar="[SITE]", help="Test its models. No device is contacted.")
    ] = None,
    recording_directory: RecordingFolder = None,
    backend: BackendName = "auto",
    as_json: Json = False,
) -> None:
    """Check this machine's GPU against its CPU: model outputs, latency, video decoding and a replay.

    The replay is of DIR, or else of a simulated recording. The exit status is 1 if a check failed.
    """
    from riverlens.core.site import Models
    from riverlens.core.site_file import load_site
    from riverlens.daemon.check.findings import Finding
    from riverlens.daemon.recording import Recording
    from riverlens.inference.adopted import embedder_file
    from riverlens.sim.selftest.context import CheckContext
    from riverlens.sim.selftest.runner import run_checks, select_backend

    models = Models()
    user_recording = None
    if site_file:
        site = load_site(site_file)
        models = site.models.model_copy(update={"embedder": embedder_file(site.models, site.station.data_dir)})
        if recording_directory:
            user_recording = site, Recording.in_folder(recording_directory, None, site.station.zone)
    selected_backend = select_backend(models.backend if backend == "auto" else backend)
    models = models.model_copy(update={"backend": selected_backend})
    status_counts = Counter[str]()
    with tempfile.TemporaryDirectory(prefix="riverlens-selftest-") as directory:
        for name, result in run_checks(CheckContext(models, Path(directory), user_recording)):
            line = Finding(name, result.status, result.message).line()
            print(json.dumps({"check": name, **asdict(result)}) if as_json else line, flush=True)
            status_counts[result.status] += 1
    if not as_json:
        print(", ".join(f"{status_counts[status]} {status}" for status in ("ok", "warning", "failed")) + ".")
    raise typer.Exit(int(status_counts["failed"] > 0))
