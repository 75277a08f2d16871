import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import BackendName, FrameRate, Json


def bench(
    site_file: Annotated[
        Path | None, typer.Argument(metavar="[SITE]", help="Use its models and its rate. No device is contacted.")
    ] = None,
    video: Annotated[Path | None, typer.Option(help="Time decoding on this file from your own camera.")] = None,
    fps: FrameRate = None,
    backend: BackendName = "auto",
    as_json: Json = False,
) -> None:
    """Time each stage on this machine, and say how many stations it could carry."""
    from riverlens.core.site import Models
    from riverlens.core.site_file import load_site
    from riverlens.inference.adopted import embedder_file
    from riverlens.sim.bench import bench

    site, models = load_site(site_file) if site_file else None, Models()
    if site:
        models = site.models.model_copy(update={"embedder": embedder_file(site.models, site.station.data_dir)})
    if backend != "auto":
        models = models.model_copy(update={"backend": backend})
    stages, capacity = bench(models, site.global_camera if site else None, video, fps)
    if as_json:
        print(*(json.dumps(row) for row in (*map(asdict, stages), asdict(capacity))), sep="\n")
        return
    print(f"{'Stage':<32}{'Median':>10}{'Mean CPU':>12}{'Calls':>7}")
    for stage in stages:
        print(f"{stage.stage:<32}{stage.median_ms:>7.1f} ms{stage.cpu_ms:>9.1f} ms{stage.calls:>7}")
    print(
        f"\nThe networks ran on {capacity.backend}, and the decoder was {capacity.decoder}.\n"
        f"A station takes {capacity.busy_cores:.0%} of a core with ships in view, {capacity.quiet_cores:.0%} on a "
        f"quiet river, and under {capacity.memory_mb} MB.\n"
        f"With its {capacity.cores} core{'s' * (capacity.cores != 1)}, this machine could carry {capacity.stations} "
        f"busy station{'s' * (capacity.stations != 1)}; the limit is {capacity.limited_by}."
    )
