import dataclasses
import json
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import Json, Start


def eval_fusion(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="FVessel clips, or rivers from `riverlens sim --save`.")
    ],
    site: Annotated[Path | None, typer.Option(help="A site file, in place of each folder's own camera.")] = None,
    start: Start = None,
    true_boxes: Annotated[
        bool, typer.Option("--true-boxes", help="Give the station the true boxes, unnamed, in place of the detector's.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Score the linking of video to AIS: MOFA, IDP, IDR and IDF1."""
    from riverlens.sim.evaluate import evaluate
    from riverlens.sim.fusion import Fusion

    def show(folder: Path | None, score: Fusion) -> None:
        fields = {"folder": folder and str(folder), **score.figures, **dataclasses.asdict(score)}
        print(json.dumps(fields) if as_json else f"{folder or 'In all'}: {score}", flush=True)

    total = Fusion()
    for folder in folders:
        show(folder, score := evaluate(folder, site, start, true_boxes))
        total += score
    if len(folders) > 1:
        show(None, total)
